// TimeChecks URL SECONDS COUNT: prints the median milliseconds of a check of COUNT square roots.

import Foundation
import Verifyop

let arguments = CommandLine.arguments
let client = Client(Connection(url: arguments[1]))
let x = (0..<Int(arguments[3])!).map { _ in Float.random(in: 0..<1) }
let y = x.map { $0.squareRoot() }
var times: [Double] = []
// The first check is left out.
while times.count < 4 || times.dropFirst().reduce(0, +) < 1000 * Double(arguments[2])! {
  let start = Date()
  let result = try client.check(outputs: [y], Op("onnx", "Sqrt"), inputs: [x])
  precondition(result.matches, "\(result)")
  times.append(1000 * Date().timeIntervalSince(start))
}
print(times.dropFirst().sorted()[(times.count - 1) / 2])
