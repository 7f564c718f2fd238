import Foundation

/// Labels for reports and metrics. The model and the OS version default to this device's.
public struct Device: Sendable {
  public var model: String
  public var osVersion: String
  public var runtime: String
  public var runtimeVersion: String
  public var backend: String

  public init(
    model: String? = nil, osVersion: String? = nil, runtime: String = "",
    runtimeVersion: String = "", backend: String = ""
  ) {
    let detected = detectDevice()
    self.model = model ?? detected.model
    self.osVersion = osVersion ?? detected.osVersion
    self.runtime = runtime
    self.runtimeVersion = runtimeVersion
    self.backend = backend
  }

  func encode() -> Json {
    .object([
      "model": .string(model), "osVersion": .string(osVersion), "runtime": .string(runtime),
      "runtimeVersion": .string(runtimeVersion), "backend": .string(backend),
    ])
  }
}

/// Returns the labels that the other clients give the same device.
private func detectDevice() -> (model: String, osVersion: String) {
  var system = utsname()
  uname(&system)
  #if os(Linux)
    return ("Linux \(decodeCString(system.machine))", decodeCString(system.release))
  #else
    #if os(macOS) || targetEnvironment(simulator) || targetEnvironment(macCatalyst)
      // A simulator runs its kernels on the Mac, whose uname() gives only the architecture.
      var size = MemoryLayout.size(ofValue: system.machine)
      sysctlbyname("hw.model", &system.machine, &size, nil, 0)
      let osName = "macOS"
    #else
      let osName = "iOS"
    #endif
    var versionSize = MemoryLayout.size(ofValue: system.release)
    sysctlbyname("kern.osproductversion", &system.release, &versionSize, nil, 0)
    return (decodeCString(system.machine), "\(osName) \(decodeCString(system.release))")
  #endif
}

private func decodeCString(_ characters: some Any) -> String {
  withUnsafeBytes(of: characters) { String(decoding: $0.prefix { $0 != 0 }, as: UTF8.self) }
}
