// Passes a large output part by part, so that no reference, intermediate result or error bound is
// ever stored whole.

#ifndef VERIFYOP_SERVER_VERIFY_PARTS_H_
#define VERIFYOP_SERVER_VERIFY_PARTS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "server/report/report.h"
#include "server/verify/lower_request.h"
#include "server/verify/resources.h"

namespace verifyop::core {

// The steps of one part have at most this many elements in all, if the program divides that finely.
inline constexpr int64_t kMaxPartElementCount = int64_t{1} << 22;

// Returns the report of a MATCH if each part of the output is one without a simulation. Returns
// nullopt if the request must be verified whole: it is small, does not divide, needs whole results
// for its reply, or has a part that does not pass.
absl::StatusOr<std::optional<Report>> PassInParts(const Request& request,
                                                  const LoweredRequest& lowered,
                                                  const CheckResources& resources,
                                                  int64_t max_element_count = kMaxPartElementCount);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_VERIFY_PARTS_H_
