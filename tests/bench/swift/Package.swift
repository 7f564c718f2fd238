// swift-tools-version: 6.0

import PackageDescription

// interfaces.py copies this package, and the client as ../verifyop, out of the checkout.
let package = Package(
  name: "TimeChecks",
  platforms: [.macOS(.v13)],
  dependencies: [.package(path: "../verifyop")],
  targets: [
    .executableTarget(
      name: "TimeChecks", dependencies: [.product(name: "Verifyop", package: "verifyop")])
  ]
)
