// Runs a program on simulated kernels, so that rounding errors pass through the real operators.

#ifndef VERIFYOP_ENGINES_PROGRAM_SIMULATION_H_
#define VERIFYOP_ENGINES_PROGRAM_SIMULATION_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/program/program.h"
#include "engines/program/run.h"
#include "engines/program/simulated_kernels.h"
#include "tensor/approximation.h"

namespace verifyop::core {

// A simulated output is read in segments of this many consecutive elements.
inline constexpr int64_t kSegmentLength = 32;
// A longer program is simulated whole: reads of lazy tensors nest, and could overflow the stack.
inline constexpr int64_t kMaxLazyStepCount = 48;

// Returns `count` variants that cover the choices of a correct kernel. They depend on nothing but
// the arguments, so the same request always gets the same answer.
std::vector<KernelVariant> ListKernelVariants(const ArithmeticModel& arithmetic, int count,
                                              bool may_flush_results);

// Simulates the steps that one output depends on. It refers to its constructor's arguments.
class ProgramSimulator {
 public:
  // `term_norms` is indexed by step. If `samples_output`, the simulator evaluates lazily whatever a
  // sample of the output does not need in full. The kernels use `approximations` where they can.
  ProgramSimulator(const Program& program, const Value& output, TensorSpan term_norms,
                   const RunOptions& options, bool samples_output,
                   ApproximationSet approximations = {});

  // The number of segments of the output that are cheap to read.
  int64_t segment_count() const { return segment_count_; }

  // Returns the output as `variant` computes it.
  absl::StatusOr<Tensor> Run(const KernelVariant& variant) const;
  // Like Run(), but the sum of products `step` omits its last `channel_count` channels.
  absl::StatusOr<Tensor> RunWithoutLastChannels(const KernelVariant& variant, int step,
                                                int64_t channel_count) const;
  // Returns the result of one step, which is not an input, on `inputs`. A caller that runs the
  // steps itself can give each its own `variant`.
  absl::StatusOr<Tensor> RunStep(const ProgramStep& step, std::vector<Tensor> inputs,
                                 const KernelVariant& variant) const;

 private:
  // Sets `stored_` for reading `segment_count_` segments. Returns the operation count of one run.
  double PlanStorage();
  bool IsLargeSum(const ProgramStep& step) const;

  const Program& program_;
  int output_step_;
  TensorSpan term_norms_;
  const RunOptions& options_;
  ApproximationSet approximations_;
  int64_t segment_count_;
  std::vector<bool> live_;    // By step.
  std::vector<bool> stored_;  // By step. The other results are lazy.
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_SIMULATION_H_
