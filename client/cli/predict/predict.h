// `verifyop model --simulate`.

#ifndef VERIFYOP_CLIENT_CLI_PREDICT_PREDICT_H_
#define VERIFYOP_CLIENT_CLI_PREDICT_PREDICT_H_

#include "absl/status/statusor.h"
#include "client/cli/model/model.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// Returns the exit status. Requires `flags.simulate.precision`.
absl::StatusOr<int> RunPrediction(const ModelFlags& flags, const Client& client);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_PREDICT_PREDICT_H_
