// A primitive that runs a program once for each index of a sequence, and carries a state.

#ifndef VERIFYOP_ENGINES_PROGRAM_RECURRENCE_H_
#define VERIFYOP_ENGINES_PROGRAM_RECURRENCE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engines/ops/primitive.h"
#include "engines/ops/row_cache.h"
#include "engines/program/program.h"

namespace verifyop::core {

struct RecurrenceParams {
  Program body;
  // The body's value for each input: the states, then a slice of each sequence, then the constants.
  std::vector<Value> arguments;
  std::vector<Value> results;  // The next states, then the outputs.
  size_t state_count = 0;
  size_t sequence_count = 0;
  int64_t iteration_count = 0;
  bool reverse = false;
};

// Inputs: the initial states, the sequences and the constants. The result is a vector: the final
// states, then each output of all iterations.
//
// An error bound would grow exponentially with the iteration count even where the real error
// decays. So it has none, and a program that holds a recurrence is always simulated.
class Recurrence final : public Primitive {
 public:
  // Computes one step of the body. The result may be lazy.
  using StepFn = absl::FunctionRef<absl::StatusOr<Tensor>(
      const ProgramStep& step, std::vector<Tensor> inputs, int64_t iteration)>;

  static absl::StatusOr<PrimitivePtr> Create(RecurrenceParams params);

  const Program& body() const { return params_.body; }

  std::string_view name() const override { return "recurrence"; }
  int64_t fan_in() const override;
  bool rounds_sum() const override { return true; }
  double work() const override;
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;

  // Runs every iteration with `compute_step`, and writes the whole result to `values`.
  absl::Status RunIterations(TensorSpan inputs, StepFn compute_step,
                             std::span<double> values) const;

 private:
  Recurrence(RecurrenceParams params, int64_t size);

  RecurrenceParams params_;
  mutable RowCache cache_;
};

// Returns the primitive of `step` if it is a recurrence, or else null.
inline const Recurrence* GetRecurrence(const ProgramStep& step) {
  return dynamic_cast<const Recurrence*>(step.primitive.get());
}

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_RECURRENCE_H_
