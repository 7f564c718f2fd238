// Runs a request's program with some nodes on simulated kernels, and the others like its reference.

#ifndef VERIFYOP_SERVER_PREDICT_MIXED_SIMULATOR_H_
#define VERIFYOP_SERVER_PREDICT_MIXED_SIMULATOR_H_

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/program/simulation.h"
#include "server/judge/reference.h"
#include "server/predict/step_ranges.h"
#include "server/verify/lower_request.h"

namespace verifyop::core {

// For each node of a request, whether it is in the set.
using NodeSet = std::vector<bool>;

// Unlike those that give a noise floor, the simulated kernels here overflow to infinity. A step
// that only moves elements passes on the precision of its input. Refers to its constructor's
// arguments.
class MixedPrecisionSimulator {
 public:
  struct RunMode {
    bool isolates_nodes = false;  // Whether each node reads the reference's values.
    // Called for each step whose result may differ from the reference.
    std::function<void(const ProgramStep&, const Tensor& result)> visit_step;
  };

  MixedPrecisionSimulator(const LoweredRequest& lowered, const ReferenceResult& reference);

  const std::vector<ProgramStep>& steps() const { return reference_.program.steps(); }
  const Tensor& reference(int step) const { return reference_.values[step]; }
  const StepRange& range(int step) const { return ranges_[step]; }
  size_t node_count() const { return lowered_.nodes.size(); }
  size_t GetNode(const ProgramStep& step) const { return lowered_.step_nodes[step.result.step]; }
  // Whether `step` is the last that its node computes.
  bool EndsNode(const ProgramStep& step) const {
    return last_steps_[GetNode(step)] == step.result.step;
  }
  // Whether the result of `step` depends on the precision that it runs in.
  bool DependsOnPrecision(const ProgramStep& step) const;

  // Returns the relative error of each of `lowered.expected_values`.
  absl::StatusOr<std::vector<double>> Run(const NodeSet& simulated_nodes,
                                          const KernelVariant& variant, const RunMode& mode) const;
  // Returns the largest of those errors, each as the root mean square over `variants`.
  absl::StatusOr<double> MeasureOutputError(const NodeSet& simulated_nodes,
                                            std::span<const KernelVariant> variants) const;
  // Returns the relative error of `actual` as the result of `step`.
  double MeasureError(const Tensor& actual, int step) const;

  // Computes `step` on `inputs` as the reference was computed.
  absl::StatusOr<Tensor> RunUnsimulated(const ProgramStep& step, TensorSpan inputs) const;

 private:
  // Returns `value`, the result of `step`, as a kernel of `variant` reads it.
  Tensor RoundOperand(const Tensor& value, int step, const KernelVariant& variant) const;
  absl::StatusOr<Tensor> RunSimulated(const ProgramStep& step, std::vector<Tensor> inputs,
                                      const KernelVariant& variant) const;

  const LoweredRequest& lowered_;
  const ReferenceResult& reference_;
  RunOptions engine_options_;
  ProgramSimulator simulator_;
  std::vector<StepRange> ranges_;    // By step.
  std::vector<int> last_consumers_;  // By step.
  std::vector<int> last_steps_;      // By node.
};

// If `step` is a normalisation, returns the largest squared deviation in each row of its input `x`.
// Otherwise returns nothing.
std::vector<double> ComputeSquarePeaks(const ProgramStep& step, const Tensor& x);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_PREDICT_MIXED_SIMULATOR_H_
