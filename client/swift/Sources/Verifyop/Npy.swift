import Foundation

/// The subset of NumPy's format that a trial's directory has: version 1.0, little-endian and
/// row-major.
extension Tensor {
  private static let npyPreamble = Data([0x93] + "NUMPY".utf8 + [1, 0])

  /// A dtype that NumPy lacks is read as unsigned integers.
  init(npy file: URL) throws {
    let bytes = try Data(contentsOf: file)
    let header = bytes.dropFirst(10).prefix { $0 != UInt8(ascii: "\n") }
    // The words are "descr", its value, "fortran_order", "False", "shape" and the sizes.
    let words = String(decoding: header, as: UTF8.self).split { " {}':,()<|".contains($0) }
    guard bytes.starts(with: Self.npyPreamble), words.count >= 5,
      let size = Int(words[1].dropFirst())
    else { throw NotCheckedError(description: "\(file.path) is not a .npy file") }
    let kind = words[1].prefix(1)
    self.init(
      data: Data(bytes.dropFirst(10 + header.count + 1)),
      dtype: kind == "b" ? "bool" : "\(kind == "V" ? "u" : kind)\(8 * size)",
      shape: words[5...].compactMap { Int($0) })
  }

  /// A tensor with no shape takes that of the file that it replaces, if their sizes are equal.
  func writeNpy(to file: URL) throws {
    let values = packValues()
    let count = values.count / elementBytes
    var sizes = shape ?? [count]
    if shape == nil, let expected = try? Tensor(npy: file).shape, expected.reduce(1, *) == count {
      sizes = expected
    }
    let isNumpyDtype = dtype.dropFirst() == "\(8 * elementBytes)"
    let kind = dtype == "bool" ? "b" : isNumpyDtype ? dtype.prefix(1) : "u"
    let shapeText = sizes.map { "\($0)," }.joined()
    let header = Data(
      "{'descr': '<\(kind)\(elementBytes)', 'fortran_order': False, 'shape': (\(shapeText))}\n".utf8)
    let headerSize = Data([UInt8(header.count % 256), UInt8(header.count / 256)])
    try (Self.npyPreamble + headerSize + header + values).write(to: file)
  }

  /// Core ML pads the rows of its outputs.
  private func packValues() -> Data {
    guard let data, let shape, !strides.isEmpty else { return data ?? Data() }
    let elementBytes = elementBytes
    let offsets = zip(shape, strides).reduce([0]) { offsets, axis in
      offsets.flatMap { offset in (0..<axis.0).map { offset + $0 * axis.1 } }
    }
    return offsets.reduce(into: Data()) {
      $0.append(data.dropFirst($1 * elementBytes).prefix(elementBytes))
    }
  }
}
