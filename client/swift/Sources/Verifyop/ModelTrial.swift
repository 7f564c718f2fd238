import Foundation

/// Serves one run of `verifyop model --run` or `verifyop sweep --run`, and exits with the status
/// that they expect.
///
/// `backend` gets the model in `directory` and its inputs, by name. It returns the outputs
/// "actual_0", "actual_1" and so on. It throws `TrialError.declined` for an unsupported model.
public func runModelTrial(
  _ directory: String,
  backend: (_ model: URL, _ inputs: [String: Tensor]) throws -> [any TensorConvertible]
) -> Never {
  let directory = URL(fileURLWithPath: directory)
  let (model, inputs) = exitOnError(.setupFailed) { try readModelTrial(directory) }
  let outputs = exitOnError(.crashed) { try backend(model, inputs) }
  exitOnError(.setupFailed) {
    for (index, output) in outputs.enumerated() {
      try output.toTensor().writeNpy(to: directory.appendingPathComponent("actual_\(index).npy"))
    }
  }
  exit(0)
}

private enum ExitStatus: Int32 {
  case crashed = 1
  case declined = 77
  case setupFailed = 125
}

private func exitOnError<T>(_ status: ExitStatus, _ action: () throws -> T) -> T {
  do {
    return try action()
  } catch {
    print(error)
    exit((error as? TrialError == .declined ? .declined : status).rawValue)
  }
}

private func readModelTrial(_ directory: URL) throws -> (URL, [String: Tensor]) {
  let names = try FileManager.default.contentsOfDirectory(atPath: directory.path)
  guard let modelName = names.filter({ $0.hasPrefix("model.") }).min() else {
    throw NotCheckedError(description: "\(directory.path) has no model file")
  }
  let text = try Data(contentsOf: directory.appendingPathComponent("trial.json"))
  // The model has these as initializers.
  let constantNames = try JSONDecoder().decode(Json.self, from: text)["constant_inputs"].list.map {
    "input_\($0.int).npy"
  }
  var inputs: [String: Tensor] = [:]
  for name in names where name.hasPrefix("input_") && !constantNames.contains(name) {
    inputs[String(name.dropLast(4))] = try Tensor(npy: directory.appendingPathComponent(name))
  }
  return (directory.appendingPathComponent(modelName), inputs)
}
