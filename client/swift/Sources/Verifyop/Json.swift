import Foundation

/// A JSON value. As in protobuf's JSON mapping, a missing field has its default value.
enum Json: Codable, Sendable {
  case missing
  case bool(Bool)
  case number(Double)
  case string(String)
  case list([Json])
  case object([String: Json])

  init(from decoder: any Decoder) throws {
    let container = try decoder.singleValueContainer()
    if let value = try? container.decode(String.self) {
      self = .string(value)
    } else if let value = try? container.decode(Bool.self) {
      self = .bool(value)
    } else if let value = try? container.decode(Double.self) {
      self = .number(value)
    } else if let values = try? container.decode([Json].self) {
      self = .list(values)
    } else if container.decodeNil() {
      self = .missing
    } else {
      self = .object(try container.decode([String: Json].self))
    }
  }

  func encode(to encoder: any Encoder) throws {
    var container = encoder.singleValueContainer()
    switch self {
    case .missing: try container.encodeNil()
    case .bool(let value): try container.encode(value)
    case .number(let value) where value.isFinite: try container.encode(value)
    case .number(let value):
      try container.encode(value.isNaN ? "NaN" : value > 0 ? "Infinity" : "-Infinity")
    case .string(let value): try container.encode(value)
    case .list(let values): try container.encode(values)
    case .object(let fields): try container.encode(fields.filter(\.value.isPresent))
    }
  }

  /// Protobuf writes a 64-bit integer as a string.
  static func int(_ value: some BinaryInteger) -> Json { .string(String(value)) }

  /// Protobuf's name of an enum value, such as PRECISION_F16 for "f16".
  static func enumValue(_ prefix: String, _ name: String?) -> Json {
    name.map { .string("\(prefix)_\($0.uppercased())") } ?? .missing
  }

  func getEnumName(_ prefix: String) -> String? {
    isPresent ? String(string.dropFirst(prefix.count + 1)) : nil
  }

  var isPresent: Bool { if case .missing = self { false } else { true } }
  var bool: Bool { if case .bool(let value) = self { value } else { false } }
  var string: String { if case .string(let value) = self { value } else { "" } }
  var double: Double { if case .number(let value) = self { value } else { Double(string) ?? 0 } }
  var int: Int { Int(string) ?? Int(exactly: double) ?? 0 }
  var bytes: Data { Data(base64Encoded: string) ?? Data() }
  var list: [Json] { if case .list(let values) = self { values } else { [] } }
  var fields: [String: Json] { if case .object(let fields) = self { fields } else { [:] } }

  subscript(name: String) -> Json { fields[name] ?? .missing }
}
