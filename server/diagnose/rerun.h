// Hypotheses that rerun the operator with a modified spec or input.

#ifndef VERIFYOP_SERVER_DIAGNOSE_RERUN_H_
#define VERIFYOP_SERVER_DIAGNOSE_RERUN_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/diagnose/diagnosis_context.h"
#include "server/diagnose/spec_changes.h"

namespace verifyop::core {

// Admission control covers only the original request. Returns whether the size and cost of
// `modified` are within a fixed factor of those of its program, `admitted`.
bool IsWithinAdmittedCost(const Program& modified, const Program& admitted);

// A modified program and its result for the output under diagnosis.
class ModifiedRun {
 public:
  ModifiedRun(DiagnosisContext& context, Program program, const Value& output);

  // Returns nullopt if the request that `edit` makes is invalid, has an empty output or is too
  // expensive.
  static std::optional<ModifiedRun> Create(DiagnosisContext& context, const RequestEdit& edit);

  const Shape& shape() const { return output_.shape; }

  // Returns the result at `indices`, or nullopt if its shape is not the output's or the budget has
  // run out.
  std::optional<Floats> ReadSample(const std::vector<int64_t>& indices);

  // Screens the result on a few elements before computing and confirming all of it.
  // `make_hypothesis` converts the result to a hypothesis with the output's shape.
  std::optional<PredictionFit> TestAgainstOutput(
      const std::function<Hypothesis(const Tensor&)>& make_hypothesis);
  // Tests the unmodified result as the prediction.
  std::optional<PredictionFit> TestAgainstOutput(int fitted_parameter_count = 0);

 private:
  const Tensor& ComputeFullResult();

  DiagnosisContext& context_;
  Program program_;
  Value output_;
  Tensor full_result_;
};

// Returns a lazy tensor for each step of `program`, evaluated by the float64 definitions or, if
// `arithmetic` is set, by simulated naive kernels.
std::vector<Tensor> EvaluateLazily(const Program& program,
                                   const std::optional<ArithmeticModel>& arithmetic = std::nullopt);
// Returns the cost of one element of `output` under EvaluateLazily(), in WorkBudget units. It is
// infinite if `output` is too deep to evaluate lazily, in which case the tensor has no values.
double EstimateLazyElementCost(const Program& program, const Value& output);

// An input that is data, not a parameter.
struct DataInput {
  std::string key;          // In Request::inputs.
  std::string description;  // "inputs[1] (W)"
  int index = 0;            // Among its node's inputs.
  Tensor tensor;
};
// Detectors test pairs of inputs, so this returns at most 16: of more, the last that failing
// elements read.
std::vector<DataInput> ListDataInputs(const DiagnosisContext& context);

// Tests the request with `tensor` in place of an input.
std::optional<PredictionFit> TestWithInput(DiagnosisContext& context, const DataInput& input,
                                           const Tensor& tensor);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_RERUN_H_
