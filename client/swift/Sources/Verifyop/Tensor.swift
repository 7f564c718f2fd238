import Foundation

/// A Swift type that is stored as one of verifyop's dtypes.
public protocol TensorElement: BitwiseCopyable {
  static var dtype: String { get }
}

extension TensorElement where Self: FixedWidthInteger {
  public static var dtype: String { "\(isSigned ? "i" : "u")\(bitWidth)" }
}

extension TensorElement where Self: BinaryFloatingPoint {
  public static var dtype: String { "f\(8 * MemoryLayout<Self>.size)" }
}

extension Bool: TensorElement { public static var dtype: String { "bool" } }
extension Double: TensorElement {}
extension Float: TensorElement {}
#if !(os(macOS) && arch(x86_64))
  extension Float16: TensorElement {}
#endif
extension Int: TensorElement {}
extension Int8: TensorElement {}
extension Int16: TensorElement {}
extension Int32: TensorElement {}
extension Int64: TensorElement {}
extension UInt8: TensorElement {}
extension UInt16: TensorElement {}
extension UInt32: TensorElement {}
extension UInt64: TensorElement {}

/// `scale * (stored - zeroPoint)`, for the tensor or along `axis`; or ggml's `blockFormat`.
public struct Quantization: Sendable {
  public var scales: [Double]
  public var zeroPoints: [Int]
  public var axis: Int
  public var blockSize: Int
  public var blockFormat: String?

  public init(
    scales: [Double] = [], zeroPoints: [Int] = [], axis: Int = 0, blockSize: Int = 0,
    blockFormat: String? = nil
  ) {
    self.scales = scales
    self.zeroPoints = zeroPoints
    self.axis = axis
    self.blockSize = blockSize
    self.blockFormat = blockFormat
  }

  init(_ json: Json) {
    self.init(
      scales: json["scales"].list.map(\.double), zeroPoints: json["zeroPoints"].list.map(\.int),
      axis: json["axis"].int, blockSize: json["blockSize"].int,
      blockFormat: json["blockFormat"].getEnumName("BLOCK_FORMAT")?.lowercased())
  }

  func encode() -> Json {
    .object([
      "scales": .list(scales.map(Json.number)), "zeroPoints": .list(zeroPoints.map(Json.int)),
      "axis": .int(axis), "blockSize": .int(blockSize),
      "blockFormat": .enumValue("BLOCK_FORMAT", blockFormat),
    ])
  }
}

/// A copy of a tensor's values, and their layout.
public struct Tensor: Sendable {
  /// Little-endian elements. If nil, this is an output of which only the shape is known.
  public var data: Data?
  /// Such as "f32", or "bf16" for bits that are stored as `UInt16`.
  public var dtype: String
  /// If nil, an input is a vector, and an output takes the operator's shape.
  public var shape: [Int]?
  /// In elements. Empty means densely packed.
  public var strides: [Int]
  public var quantization: Quantization?

  public init(
    data: Data?, dtype: String, shape: [Int]? = nil, strides: [Int] = [],
    quantization: Quantization? = nil
  ) {
    self.data = data
    self.dtype = dtype
    self.shape = shape
    self.strides = strides
    self.quantization = quantization
  }

  public init<Element: TensorElement>(
    _ values: [Element], shape: [Int]? = nil, dtype: String = Element.dtype,
    quantization: Quantization? = nil
  ) {
    self.init(
      data: values.withUnsafeBytes { Data($0) }, dtype: dtype, shape: shape,
      quantization: quantization)
  }

  /// Reads from `pointer` up to the last element that `shape` and `strides` reach.
  public init<Element: TensorElement>(
    _ pointer: UnsafePointer<Element>, shape: [Int], strides: [Int], dtype: String = Element.dtype
  ) {
    let count = shape.contains(0) ? 0 : zip(shape, strides).reduce(1) { $0 + ($1.0 - 1) * $1.1 }
    let data = Data(buffer: UnsafeBufferPointer(start: pointer, count: count))
    self.init(data: data, dtype: dtype, shape: shape, strides: strides)
  }

  public func toArray<Element: TensorElement>(of type: Element.Type) -> [Element] {
    let data = data ?? Data()
    return Array(unsafeUninitializedCapacity: data.count / MemoryLayout<Element>.stride) {
      $1 = data.copyBytes(to: $0) / MemoryLayout<Element>.stride
    }
  }

  /// A proto with no data is filled with `fillByte`.
  init?(_ json: Json, fillByte: UInt8 = 0) {
    guard let dtype = json["dtype"].getEnumName("DATA_TYPE")?.lowercased() else { return nil }
    let shape = json["shape"].list.map(\.int)
    self.init(data: json["data"].bytes, dtype: dtype, shape: shape)
    if !json["data"].isPresent {
      data = Data(repeating: fillByte, count: shape.reduce(elementBytes, *))
    }
    if json["quantization"].isPresent { quantization = Quantization(json["quantization"]) }
  }

  /// A dtype's name has its number of bits. Narrower dtypes occupy one byte.
  var elementBytes: Int {
    max(1, (Int(dtype.drop { !$0.isNumber }.prefix(while: \.isNumber)) ?? 8) / 8)
  }

  func encode(isStreamed: Bool = false, isOutput: Bool = false) -> Json {
    let byteCount = data?.count ?? 0
    return .object([
      "dtype": .enumValue("DATA_TYPE", dtype),
      "shape": .list((shape ?? [byteCount / elementBytes]).map(Json.int)),
      "flat": .bool(shape == nil && isOutput),
      "strides": .list(strides.map(Json.int)),
      "quantization": quantization?.encode() ?? .missing,
      isStreamed ? "streamedBytes" : "data":
        data.map { isStreamed ? .int(byteCount) : .string($0.base64EncodedString()) } ?? .missing,
    ])
  }
}

/// A value that a check accepts as a tensor.
public protocol TensorConvertible {
  func toTensor() -> Tensor
}

extension Tensor: TensorConvertible {
  public func toTensor() -> Tensor { self }
}

extension Array: TensorConvertible where Element: TensorElement {
  public func toTensor() -> Tensor { Tensor(self) }
}
