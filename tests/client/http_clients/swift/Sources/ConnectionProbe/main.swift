// connection_probe.cc, for the Swift client.

import Foundation
import Verifyop

let environment = ProcessInfo.processInfo.environment
let connection = Connection(
  url: environment["VERIFYOP_SERVER"]!, token: environment["VERIFYOP_TOKEN"] ?? "",
  timeoutSeconds: environment["VERIFYOP_TIMEOUT"].flatMap(Double.init), unreachableSeconds: 0.2,
  busySeconds: 3)
let zeros = [Float](repeating: 0, count: Int(CommandLine.arguments[1])!)
do {
  print(try Client(connection).check(outputs: [zeros], Op("onnx", "Neg"), inputs: [zeros]).verdict)
} catch {
  print(error)
}
