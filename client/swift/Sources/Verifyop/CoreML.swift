#if canImport(CoreML)
  import CoreML

  @available(iOS 15.4, macOS 12.3, *)
  extension MLMultiArray: TensorConvertible {
    public func toTensor() -> Tensor {
      // A data type's raw value is a flag for its kind, plus its number of bits.
      let isFloat = dataType.rawValue & 0x10000 != 0
      return Tensor(
        data: withUnsafeBytes { Data($0) }, dtype: "\(isFloat ? "f" : "i")\(dataType.rawValue & 0xff)",
        shape: shape.map(\.intValue), strides: strides.map(\.intValue))
    }
  }
#endif
