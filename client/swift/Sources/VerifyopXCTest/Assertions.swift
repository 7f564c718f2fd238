@_exported import Verifyop
import XCTest

/// Fails the test, with the finding, unless the verdict on `output` is MATCH.
public func assertMatches(
  _ output: any TensorConvertible, _ op: Op, _ inputs: (any TensorConvertible)?...,
  client: Client = .shared, file: StaticString = #filePath, line: UInt = #line
) {
  if let message = findMismatch(output, op, inputs, client: client) {
    XCTFail("\(op.dialect) \(op.name): \(message)", file: file, line: line)
  }
}

private func findMismatch(
  _ output: any TensorConvertible, _ op: Op, _ inputs: [(any TensorConvertible)?], client: Client
) -> String? {
  do {
    let result = try client.check(outputs: [output], op, inputs: inputs)
    return result.matches ? nil : result.description
  } catch {
    return "\(error)"
  }
}
