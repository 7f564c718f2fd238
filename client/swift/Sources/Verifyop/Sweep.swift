import Foundation

/// One case for the device to run.
public struct Trial {
  public let op: Op
  public let inputs: [Tensor?]
  /// The indices of the inputs that are model constants, such as weights.
  public let constantInputs: [Int]
  /// The back end overwrites these. Their marker bytes reveal the elements that it does not write.
  public var outputs: [Tensor]
  /// A model with the inputs "input_N", the constant ones as initializers, and outputs "actual_N".
  public let onnxModel: Data

  init(_ json: Json) {
    op = Op(json["op"])
    inputs = json["inputs"].list.map { Tensor($0) }
    constantInputs = json["constantInputs"].list.map(\.int)
    outputs = zip(json["outputs"].list, json["markers"].bytes).compactMap {
      Tensor($0, fillByte: $1)
    }
    onnxModel = json["onnxModel"].bytes
  }
}

/// Thrown by a back end. Any other error counts as a crash.
public enum TrialError: Error {
  /// The back end does not support the case.
  case declined
  case timedOut
}

/// Failing cases with a common cause.
public struct SweepFailure: Sendable {
  public let kind: String
  public let smallestCase: String
  public let needs: [String]
  /// The smallest case's result, or the error that it threw.
  public let detail: String
}

public struct SweptOp: Sendable {
  public let name: String
  public let passedCount: Int
  public let declinedCount: Int
  public let failures: [SweepFailure]

  /// Whether some cases passed and none failed.
  public var passes: Bool { passedCount > 0 && failures.isEmpty }

  init(_ json: Json, details: [Int: String]) {
    name = json["op"].string
    passedCount = json["counts"]["passed"].int
    declinedCount = json["counts"]["declined"].int
    failures = json["failures"].list.map {
      SweepFailure(
        kind: $0["kind"].string, smallestCase: $0["smallestCase"].string,
        needs: $0["needs"].list.map(\.string), detail: details[$0["id"].int] ?? "")
    }
  }
}

extension Client {
  /// Runs the server's cases of one operator through `backend`, and shrinks each failure.
  /// A `caseCount` of 0 selects the server's default.
  public func sweep(
    _ dialect: String, _ op: String, caseCount: Int = 0, seed: UInt64 = 0, dtype: String? = nil,
    opset: Int = 0, backend: (inout Trial) throws -> Void
  ) throws -> SweptOp {
    let plan = encodeArithmetic().merging([
      "dialect": .string(dialect), "ops": .list([.string(op)]), "cases": .int(caseCount),
      "seed": .int(seed), "dtype": .enumValue("DATA_TYPE", dtype), "opset": .int(opset),
    ]) { $1 }
    var request: [String: Json] = ["plan": .object(plan), "device": device.encode()]
    var details: [Int: String] = [:]
    var lastError: (any Error)?
    while true {
      let reply = try connection.post("v1/sweep", request)
      let evidence = reply["evidence"]
      if evidence.isPresent {
        details[evidence["failureId"].int] =
          try lastError.map { "\($0)" } ?? CheckResult(evidence["verdict"]).description
      }
      if reply["finished"].isPresent { return SweptOp(reply["finished"], details: details) }
      guard reply["state"].isPresent, !reply["done"].bool else {
        throw NotCheckedError(description: "the sweep of \(op) ended without a result")
      }
      (request["state"], request["status"], request["actual"]) = (reply["state"], nil, nil)
      guard reply["next"].isPresent else { continue }
      var trial = Trial(reply["next"])
      do {
        try backend(&trial)
        lastError = nil
        request["status"] = .enumValue("RUN_STATUS", "done")
        request["actual"] = .list(trial.outputs.map { $0.encode(isOutput: true) })
      } catch {
        lastError = error
        let status = (error as? TrialError).map { $0 == .declined ? "declined" : "hung" }
        request["status"] = .enumValue("RUN_STATUS", status ?? "crashed")
      }
    }
  }
}
