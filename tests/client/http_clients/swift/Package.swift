// swift-tools-version: 6.0

import PackageDescription

// The test driver copies this package, and the client as ../verifyop, out of the checkout.
let package = Package(
  name: "ClientTests",
  platforms: [.macOS(.v13)],
  dependencies: [.package(path: "../verifyop")],
  targets: [
    .executableTarget(
      name: "ConnectionProbe", dependencies: [.product(name: "Verifyop", package: "verifyop")]),
    .executableTarget(
      name: "ModelBackend", dependencies: [.product(name: "Verifyop", package: "verifyop")]),
    .testTarget(
      name: "ClientTests", dependencies: [.product(name: "VerifyopXCTest", package: "verifyop")])
  ]
)
