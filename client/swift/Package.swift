// swift-tools-version: 6.0

import PackageDescription

let package = Package(
  name: "Verifyop",
  platforms: [.iOS(.v15), .macOS(.v12)],
  products: [
    .library(name: "Verifyop", targets: ["Verifyop"]),
    .library(name: "VerifyopXCTest", targets: ["VerifyopXCTest"]),
  ],
  targets: [
    .target(name: "Verifyop"),
    .target(name: "VerifyopXCTest", dependencies: ["Verifyop"]),
  ]
)
