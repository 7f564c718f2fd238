// Searches for a small set of nodes to keep in f32.

#ifndef VERIFYOP_SERVER_PREDICT_F32_SELECTION_H_
#define VERIFYOP_SERVER_PREDICT_F32_SELECTION_H_

#include <span>

#include "absl/status/statusor.h"
#include "server/predict/contributions.h"
#include "server/predict/mixed_simulator.h"
#include "tensor/prediction.h"

namespace verifyop::core {

struct F32SelectionProblem {
  NodeSet simulated_nodes;  // The others are in f32 already.
  // The nodes of `simulated_nodes` that depend on the precision, by descending contribution.
  std::span<const NodeContribution> ranking;
  double error_goal = 0;
  std::span<const KernelVariant> search_variants;
  std::span<const KernelVariant> confirmation_variants;
};

// Moves to f32 nearly the shortest prefix of `problem.ranking` that meets the goal. The result's
// error is that of a simulation of the whole set on `problem.confirmation_variants`.
absl::StatusOr<MixedPrecision> SelectF32Nodes(const MixedPrecisionSimulator& simulator,
                                              const F32SelectionProblem& problem);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_PREDICT_F32_SELECTION_H_
