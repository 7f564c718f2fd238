import Foundation

/// An attribute's value. Literals convert to it.
public enum Attribute: Sendable {
  case int(Int)
  case float(Double)
  case bool(Bool)
  case string(String)
  case ints([Int])
  case floats([Double])
  case tensor(Tensor)
  /// Any other structure, as JSON text.
  case json(String)

  init?(_ json: Json) {
    guard let (kind, value) = json.fields.first else { return nil }
    switch kind {
    case "intValue": self = .int(value.int)
    case "floatValue": self = .float(value.double)
    case "boolValue": self = .bool(value.bool)
    case "stringValue": self = .string(value.string)
    case "ints": self = .ints(value["values"].list.map(\.int))
    case "floats": self = .floats(value["values"].list.map(\.double))
    default: self = Tensor(value).map(Attribute.tensor) ?? .json(value.string)
    }
  }

  func encode() -> Json {
    switch self {
    case .int(let value): .object(["intValue": .int(value)])
    case .float(let value): .object(["floatValue": .number(value)])
    case .bool(let value): .object(["boolValue": .bool(value)])
    case .string(let value): .object(["stringValue": .string(value)])
    case .ints(let values): .object(["ints": .object(["values": .list(values.map(Json.int))])])
    case .floats(let values):
      .object(["floats": .object(["values": .list(values.map(Json.number))])])
    case .tensor(let tensor): .object(["tensor": tensor.encode()])
    case .json(let text): .object(["json": .string(text)])
    }
  }
}

extension Attribute: ExpressibleByIntegerLiteral, ExpressibleByFloatLiteral,
  ExpressibleByBooleanLiteral, ExpressibleByStringLiteral, ExpressibleByArrayLiteral
{
  public init(integerLiteral value: Int) { self = .int(value) }
  public init(floatLiteral value: Double) { self = .float(value) }
  public init(booleanLiteral value: Bool) { self = .bool(value) }
  public init(stringLiteral value: String) { self = .string(value) }

  /// The server accepts integers where it expects floats.
  public init(arrayLiteral values: Double...) {
    let integers = values.compactMap { Int(exactly: $0) }
    self = integers.count == values.count ? .ints(integers) : .floats(values)
  }
}

/// An operator, with the name and attributes that its framework uses.
public struct Op: Sendable {
  public var dialect: String
  public var name: String
  public var attributes: [String: Attribute]
  /// For ONNX, where 0 means the newest.
  public var opset: Int

  public init(
    _ dialect: String, _ name: String, _ attributes: [String: Attribute] = [:], opset: Int = 0
  ) {
    self.dialect = dialect
    self.name = name
    self.attributes = attributes
    self.opset = opset
  }

  init(_ json: Json) {
    self.init(
      json["dialect"].string, json["op"].string,
      json["attributes"].fields.compactMapValues { Attribute($0) }, opset: json["opset"].int)
  }

  func encode() -> Json {
    .object([
      "dialect": .string(dialect), "op": .string(name), "opset": .int(opset),
      "attributes": .object(attributes.mapValues { $0.encode() }),
    ])
  }
}
