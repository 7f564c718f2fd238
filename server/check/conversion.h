// Completes a check of a model's conversion.

#ifndef VERIFYOP_SERVER_CHECK_CONVERSION_H_
#define VERIFYOP_SERVER_CHECK_CONVERSION_H_

#include "server/verify/request.h"
#include "server/verify/resources.h"
#include "server/verify/verify.h"

namespace verifyop::core {

// Fills `verification.report.source_reports` from `request.conversion`. Then clears the verdicts
// and findings of the outputs, which describe the source's tensors and not the device's. Returns
// early if the check is cancelled.
void CompareExpectedTensors(const Request& request, const CheckResources& resources,
                            VerificationResult& verification);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_CHECK_CONVERSION_H_
