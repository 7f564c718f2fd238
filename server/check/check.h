// The only entry point of a check: lowers, computes, judges, diagnoses and aggregates.

#ifndef VERIFYOP_SERVER_CHECK_CHECK_H_
#define VERIFYOP_SERVER_CHECK_CHECK_H_

#include <optional>

#include "absl/status/statusor.h"
#include "server/report/report.h"
#include "server/verify/request.h"
#include "server/verify/resources.h"

namespace verifyop::core {

// Thread-safe and deterministic. The report's tensors may alias the request's memory. A caller that
// has already lowered the first interpretation may pass it as `lowered`.
absl::StatusOr<Report> CheckAndDiagnose(const Request& request, const CheckResources& resources,
                                        std::optional<LoweredRequest> lowered = std::nullopt);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_CHECK_CHECK_H_
