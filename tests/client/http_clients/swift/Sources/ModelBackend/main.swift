// Runs ONNX models of unary f32 operators. Its Abs is wrong: it ignores the last element.

import Foundation
import Verifyop

/// Returns the length-delimited fields `number` of a protobuf message that has no fixed-size field.
func readFields(_ message: Data, _ number: Int) -> [Data] {
  var rest = message
  func readVarint() -> Int {
    let byte = Int(rest.removeFirst())
    return byte < 128 ? byte : byte - 128 + readVarint() << 7
  }
  var fields: [Data] = []
  while !rest.isEmpty {
    let (tag, value) = (readVarint(), readVarint())
    guard tag & 7 == 2 else { continue }
    if tag >> 3 == number { fields.append(rest.prefix(value)) }
    rest = rest.dropFirst(value)
  }
  return fields
}

runModelTrial(CommandLine.arguments[1]) { model, inputs in
  var values = inputs.mapValues { $0.toArray(of: Float.self) }
  let graph = readFields(try Data(contentsOf: model), 7)[0]
  for node in readFields(graph, 1) {
    let words = [1, 2, 4].map { String(decoding: readFields(node, $0)[0], as: UTF8.self) }
    let x = values[words[0]]!
    switch words[2] {
    case "Neg": values[words[1]] = x.map { -$0 }
    case "Tanh": values[words[1]] = x.map { tanh($0) }
    case "Abs": values[words[1]] = x.dropLast().map { abs($0) } + x.suffix(1)
    default: throw TrialError.declined
    }
  }
  let shape = inputs["input_0"]!.shape!
  return readFields(graph, 12).indices.map { index -> any TensorConvertible in
    let output = values["actual_\(index)"]!
    guard shape.count == 2 else { return output }
    // As Core ML does, leave gaps between the elements.
    return Tensor(
      data: Tensor(output.flatMap { [$0, .nan] }).data, dtype: "f32", shape: shape,
      strides: [2 * shape[1], 2])
  }
}
