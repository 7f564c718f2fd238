import VerifyopXCTest
import XCTest

private let environment = ProcessInfo.processInfo.environment
private let op = Op("onnx", "ConvTranspose", ["strides": [2]])
private let x = Tensor([1, 2, 3] as [Float], shape: [1, 1, 3])
private let w = Tensor([1, 10] as [Float], shape: [1, 1, 2])
private let y: [Float] = [1, 10, 2, 20, 3, 30]

/// The driver expects these to fail, and reads their messages.
final class FailingTests: XCTestCase {
  func testWrongOutputPrintsTheFinding() {
    let client = Client(Connection(url: environment["TEST_URL"]!))
    assertMatches([1, 12, 23, 30, 0, 0] as [Float], op, x, w, client: client)
  }

  func testInvalidUrlFails() {
    assertMatches(y, op, x, w, client: Client(Connection(url: "127.0.0.1")))
  }
}

final class PassingTests: XCTestCase {
  override func setUp() { Client.shared = Client(Connection(url: environment["TEST_URL"]!)) }

  func testCorrectOutputPasses() { assertMatches(y, op, x, w) }

  func testDtypesStridesAndQuantizationAreSent() {
    let halves = ([1, 0, 2] as [Float16]).withUnsafeBufferPointer {
      Tensor($0.baseAddress!, shape: [2], strides: [2])
    }
    assertMatches([1, 2] as [Int64], Op("onnx", "Cast", ["to": 7]), halves)
    assertMatches([true, false], Op("onnx", "Less"), [1.0, 3.0], [2.0, 2.0])
    let quantization = Quantization(scales: [0.5], zeroPoints: [1])
    let quantized = Tensor([-3, 5] as [Int8], quantization: quantization)
    assertMatches([-2, 2] as [Float], Op("tflite", "DEQUANTIZE"), quantized)
    assertMatches([2.0], Op("onnx", "Clip"), [5.0], nil, Tensor([2.0], shape: []))
    assertMatches([-0.5, 2.0], Op("onnx", "LeakyRelu", ["alpha": 0.25]), [-2.0, 2.0])
  }

  func testPrecisionIsDeclared() throws {
    let input = (1...256).map { Float($0) / 7 }
    let rounded = input.map { Float(Float16($0 * 0.3)) }
    var client = Client.shared
    let result = try client.check(
      outputs: [rounded], Op("onnx", "Mul"), inputs: [input, [Float(0.3)]])
    XCTAssertEqual(result.verdict, "IMPRECISE")
    client.precision = "f16"
    assertMatches(rounded, Op("onnx", "Mul"), input, [Float(0.3)], client: client)
  }

  func testHundredMegabytesAreSent() {
    let count = 12_500_001
    assertMatches(
      [Float](repeating: -1.5, count: count), Op("onnx", "Neg"),
      [Float](repeating: 1.5, count: count))
  }

  func testSweepFindsAndShrinksAFault() throws {
    func sweepIdentity(maxBytes: Int) throws -> SweptOp {
      try Client.shared.sweep("onnx", "Identity", caseCount: 20) { trial in
        let bytes = trial.inputs[0]!.data!.prefix(maxBytes)
        trial.outputs[0].data!.replaceSubrange(0..<bytes.count, with: bytes)
      }
    }
    XCTAssertTrue(try sweepIdentity(maxBytes: .max).passes)
    XCTAssertEqual(try sweepIdentity(maxBytes: 32).failures.first?.kind, "UNWRITTEN")
    let declined = try Client.shared.sweep("onnx", "Neg", caseCount: 2) { _ in
      throw TrialError.declined
    }
    XCTAssertFalse(declined.passes)
    XCTAssertEqual(Tensor(y).toArray(of: Float.self), y)
  }
}
