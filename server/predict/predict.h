// Predicts the rounding error of a subgraph without a device.

#ifndef VERIFYOP_SERVER_PREDICT_PREDICT_H_
#define VERIFYOP_SERVER_PREDICT_PREDICT_H_

#include "absl/status/statusor.h"
#include "server/report/report.h"
#include "server/verify/request.h"
#include "server/verify/resources.h"

namespace verifyop::core {

// Like EstimateRequestCost(), for PredictErrors().
RequestCost EstimatePredictionCost(const LoweredRequest& lowered, const SimulationOptions& options);

// Returns a report with a prediction and no outputs. Requires `request.simulation`.
absl::StatusOr<Report> PredictErrors(const Request& request, const CheckResources& resources);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_PREDICT_PREDICT_H_
