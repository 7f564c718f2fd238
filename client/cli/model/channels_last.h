// Dumps whose channel axis is last, as Qualcomm's tools write them for a channels-first model.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_CHANNELS_LAST_H_
#define VERIFYOP_CLIENT_CLI_MODEL_CHANNELS_LAST_H_

#include <span>

#include "absl/status/status.h"
#include "client/cli/model/graph_checker.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// Returns an error that names --channels-last if most failures among `checks`, which `checker` ran
// without that flag, disappear with it.
absl::Status RejectUndeclaredChannelsLast(const GraphChecker& checker,
                                          std::span<const SubgraphCheck> checks,
                                          const Client& client);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_CHANNELS_LAST_H_
