// Searches a back end for faults, using cases that the server generates.
//
//   verifyop::SweepReport report = client.Sweep({"onnx", {"Conv"}}, [](verifyop::Trial& trial) {
//     if (!Supports(trial.item.op)) return verifyop::Ran::Declined();
//     RunOnDevice(trial.item.op, trial.item.inputs, trial.buffers);
//     return verifyop::Ran::Done();
//   });
//   if (!report.passed()) std::cerr << report;

#ifndef VERIFYOP_SWEEP_H_
#define VERIFYOP_SWEEP_H_

#include <cmath>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "verifyop/case.h"
#include "verifyop/result.h"

namespace verifyop {

// One case for the device to run. Nothing in it outlives the callback, unless it is copied.
struct Trial {
  // `item.actual` has each output's dtype and shape, and views `buffers`. A back end that makes
  // its own outputs replaces these tensors instead.
  Case item;
  // One buffer per output, prefilled with a marker that reveals unwritten elements.
  std::vector<void*> buffers;
  // The indices of the inputs that would be constants in a model, such as weights.
  std::vector<int> constant_inputs;
  // ONNX only: a model with static shapes. Its inputs are "input_N", the constant ones as
  // initializers, and its outputs "actual_N".
  std::string onnx_model;
};

// The result of running a trial. The first four statuses match the proto enum.
struct Ran {
  enum class Status : uint8_t { kDone = 1, kDeclined, kCrashed, kHung, kStopped };

  static Ran Done() { return {}; }
  // The back end does not support this case.
  static Ran Declined(std::string reason = {}) { return {Status::kDeclined, std::move(reason)}; }
  static Ran Crashed(std::string description) { return {Status::kCrashed, std::move(description)}; }
  static Ran Hung(std::string description) { return {Status::kHung, std::move(description)}; }
  // The test harness failed. The sweep ends with `reason` as its error.
  static Ran Stopped(std::string reason) { return {Status::kStopped, std::move(reason)}; }

  Status status = Status::kDone;
  std::string detail = {};
  std::string log = {};  // Saved with a failure.
};

// Runs a trial on the device. An exception counts as a crash.
using Backend = std::function<Ran(Trial&)>;

// A group of failing cases with a common cause.
struct SweepFailure {
  std::string kind;                // A finding's kind, "CRASH" or "HANG".
  std::string smallest_case;       // "ConvTranspose(f32[1,1,2], f32[1,1,1], strides=[2])"
  std::vector<std::string> needs;  // "batch = 1025 (1024 passes)"
  int first_case = 0;              // Counted from 1.
  int cases = 0;
  bool fully_shrunk = true;
  // The result of the smallest case, including the directory in which it was saved. After a crash
  // or a hang, `result.error` describes how the run ended.
  Result result;
};

// sweep.proto documents each field.
struct SweepCounts {
  int cases() const { return passed + failed + declined + inconclusive + skipped; }
  // The geometric mean of the relative RMS errors of the measured cases.
  std::optional<double> relative_error() const {
    return measured > 0 ? std::optional(std::exp2(log_error_sum / measured)) : std::nullopt;
  }

  int passed = 0;
  int failed = 0;
  int declined = 0;
  int inconclusive = 0;
  int skipped = 0;
  int exact = 0;
  int extra_runs = 0;
  int reduced = 0;
  int measured = 0;
  double log_error_sum = 0;
  int judged_templates = 0;
};

struct SweptOp {
  std::string op;
  SweepCounts counts;
  std::vector<SweepFailure> failures;
  std::string why_declined;  // The first reason given.
  int omitted_cases = 0;     // Planned, but not run.
};

// A node of a model. Its cases have its attributes and shapes, and other values.
struct SweepTemplate {
  struct Input {
    Tensor tensor;  // If it has values, of at most 256 elements, every case has them.
    bool constant = false;
    double min_value = 0;  // The range of its values in the model.
    double max_value = 0;
  };

  Op op;
  std::vector<Input> inputs;
  std::vector<Tensor> outputs;  // Each has a dtype and a shape, and no values.
};

struct SweepOptions {
  std::string dialect;
  std::vector<std::string> ops = {};  // Empty selects all operators.
  int cases = 0;                      // Per operator. 0: 200 if `ops` are named, else 25.
  uint64_t seed = 0;
  int opset = 0;  // ONNX only. 0 means 21, or the first that has the operator.
  Precision precision = Precision::kOfTensors;
  std::optional<DType> dtype = {};  // Of the float tensors. By default what `precision` stores.
  Device device = {};
  // Where failures are saved: by default the client's `save_dir`, or else "verifyop-failures".
  std::string save_dir = {};
  std::function<void(const SweptOp&)> on_op = {};  // Called as each operator is finished.
  ApproximationSet approximations = {};  // The lossy algorithms that the back end may use.
  // If set, the cases are made from these, and `cases` is the number for each; 0 means 3.
  std::vector<SweepTemplate> templates = {};
};

struct SweepReport {
  // The only outcome that passes a test.
  bool passed() const { return error.empty() && counts.failed == 0; }

  // Set if the sweep stopped early or judged no case.
  std::string error;
  std::vector<SweptOp> ops;
  SweepCounts counts;
};

// "200 cases: 150 passed (60 of them exactly), 42 failed, 8 declined"
std::string ToString(const SweepCounts& counts);

// Returns one sentence per line: the finding, the smallest case, its trigger conditions and the
// directory in which it is saved.
std::vector<std::string> Details(const SweepFailure& failure);

// Returns the Details() of each failure, followed by the counts.
std::string Describe(const SweepReport& report);
std::ostream& operator<<(std::ostream& stream, const SweepReport& report);

// Both return a single-line JSON object.
std::string ToJson(const SweptOp& op);
std::string ToJson(const SweepReport& report);

}  // namespace verifyop

#endif  // VERIFYOP_SWEEP_H_
