import Foundation

/// The server's verdict, such as "MATCH" or "MISMATCH", the kinds of its findings, and its text.
public struct CheckResult: Sendable, CustomStringConvertible {
  public let verdict: String
  public let findingKinds: [String]
  public let detailLines: [String]

  public var matches: Bool { verdict == "MATCH" }
  public var description: String { ([verdict] + detailLines).joined(separator: "\n  ") }

  init(_ json: Json) throws {
    guard let verdict = json["verdict"].getEnumName("VERDICT") else {
      throw NotCheckedError(description: "the reply has no verdict")
    }
    self.verdict = verdict
    findingKinds = json["findings"].list.compactMap { $0["kind"].getEnumName("FINDING_KIND") }
    detailLines = json["detailLines"].list.map(\.string)
  }
}

/// Checks outputs on a server.
public struct Client: Sendable {
  /// The client of assertions that name none. Set it before any test runs.
  nonisolated(unsafe) public static var shared = Client()

  public var connection: Connection
  public var device: Device
  /// The arithmetic that the device claims, such as "f16". By default, the narrowest float dtype.
  public var precision: String?
  /// The lossy algorithms that the device may use, such as "winograd".
  public var approximations: [String]

  public init(
    _ connection: Connection = Connection(), device: Device = Device(), precision: String? = nil,
    approximations: [String] = []
  ) {
    self.connection = connection
    self.device = device
    self.precision = precision
    self.approximations = approximations
  }

  /// Judges `outputs`. A nil skips a tensor. Throws `NotCheckedError` if there is no verdict.
  public func check(
    outputs: [(any TensorConvertible)?], _ op: Op, inputs: [(any TensorConvertible)?]
  ) throws -> CheckResult {
    var parts: [Data] = []
    func encodeTensors(_ values: [(any TensorConvertible)?], isOutput: Bool) -> Json {
      .list(
        values.map { value in
          guard let tensor = value?.toTensor() else { return .object([:]) }
          // The server may need the values of a small tensor before it admits a request.
          guard let data = tensor.data, data.count > 64 << 10 else {
            return tensor.encode(isOutput: isOutput)
          }
          parts.append(data)
          return tensor.encode(isStreamed: true, isOutput: isOutput)
        })
    }
    var request = encodeArithmetic()
    request["op"] = op.encode()
    request["inputs"] = encodeTensors(inputs, isOutput: false)
    request["actual"] = encodeTensors(outputs, isOutput: true)
    request["device"] = device.encode()
    request["omitReferences"] = .bool(true)
    return try CheckResult(connection.post("v1/verify", request, parts: parts))
  }

  func encodeArithmetic() -> [String: Json] {
    [
      "precision": .enumValue("PRECISION", precision),
      "approximations": approximations.isEmpty
        ? .missing : .list(approximations.map { .enumValue("APPROXIMATION", $0) }),
    ]
  }
}
