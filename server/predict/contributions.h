// Ranks nodes by the error that each causes in the outputs, in a bounded number of runs.

#ifndef VERIFYOP_SERVER_PREDICT_CONTRIBUTIONS_H_
#define VERIFYOP_SERVER_PREDICT_CONTRIBUTIONS_H_

#include <cstddef>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace verifyop::core {

inline constexpr int kMaxGroupSplitCount = 24;
inline constexpr int kMeasuredNodeCount = 8;
inline constexpr int kMaxRankingRunCount = 2 * kMaxGroupSplitCount + kMeasuredNodeCount;

struct NodeContribution {
  size_t node = 0;
  double own_error = 0;      // Of the node's result, on exact inputs.
  double output_error = 0;   // Of the outputs, if only this node is simulated.
  bool is_measured = false;  // If not, `output_error` is an estimate.
};

// Returns the error of the outputs if only the given nodes are simulated.
using GroupErrorFunction =
    absl::FunctionRef<absl::StatusOr<double>(std::span<const NodeContribution>)>;

// Returns `nodes`, which must be in graph order, by descending `output_error`. Independent errors
// add in quadrature, so a group's error bounds each member's: the group with the largest error is
// split repeatedly, and the members of a group that remains share its error by their `own_error`.
absl::StatusOr<std::vector<NodeContribution>> RankContributions(std::vector<NodeContribution> nodes,
                                                                GroupErrorFunction measure);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_PREDICT_CONTRIBUTIONS_H_
