// Examines each node on exact inputs.

#ifndef VERIFYOP_SERVER_PREDICT_NODE_INSPECTION_H_
#define VERIFYOP_SERVER_PREDICT_NODE_INSPECTION_H_

#include <vector>

#include "absl/status/status.h"
#include "server/predict/mixed_simulator.h"
#include "tensor/prediction.h"

namespace verifyop::core {

// Sets `own_error`, `overflow_peak` and `flush_error` in the `predictions` of `simulated_nodes`.
absl::Status InspectNodes(const MixedPrecisionSimulator& simulator, const NodeSet& simulated_nodes,
                          const KernelVariant& variant, std::vector<NodePrediction>& predictions);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_PREDICT_NODE_INSPECTION_H_
