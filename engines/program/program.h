// A short program of primitives: the lowered form of an operator or of a model's subgraph.

#ifndef VERIFYOP_ENGINES_PROGRAM_PROGRAM_H_
#define VERIFYOP_ENGINES_PROGRAM_PROGRAM_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/arithmetic.h"
#include "engines/ops/primitive.h"
#include "engines/tensor.h"

namespace verifyop::core {

// The result of one of a program's steps. A default Value is an omitted input.
struct Value {
  int step = -1;
  DType dtype = DType::kF32;  // As in the framework; engines may use a wider type.
  Shape shape;

  bool present() const { return step >= 0; }
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return ElementCount(shape); }
};

// Either an input tensor, or a primitive applied to the results of earlier steps.
struct ProgramStep {
  Value result;

  Tensor input_tensor;
  Tolerance uncertainty;

  PrimitivePtr primitive;
  std::vector<int> inputs;  // Step indices; -1 for an omitted input.
  // The format that the framework rounds this step's factors to, at any claimed precision.
  std::optional<FloatFormat> factor_format;
  std::optional<FloatFormat> sum_format;  // Likewise, for its running sums.
  // Whether the result is never stored whole. Its value is lazy; see streaming.h.
  bool is_streamed = false;

  // Returns the entries of `by_step`, which is indexed by step, for this step's inputs.
  std::vector<Tensor> SelectInputs(const std::vector<Tensor>& by_step) const;
  ArithmeticModel AdjustArithmetic(ArithmeticModel claimed) const;
};

class Program {
 public:
  Value AddInput(Tensor tensor, Tolerance uncertainty = {});
  // Fails if the result's shape overflows.
  absl::StatusOr<Value> AddStep(PrimitivePtr primitive, const std::vector<Value>& inputs,
                                DType dtype);

  const std::vector<ProgramStep>& steps() const { return steps_; }
  ProgramStep& step(int index) { return steps_[index]; }

  // For each step, whether `results` depend on it.
  std::vector<bool> FindLiveSteps(const std::vector<Value>& results) const;
  // Returns the approximate operation count of all steps.
  double EstimateWork() const;

 private:
  std::vector<ProgramStep> steps_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_PROGRAM_H_
