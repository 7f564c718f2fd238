// `verifyop model --run`.

#ifndef VERIFYOP_CLIENT_CLI_SEARCH_SEARCH_H_
#define VERIFYOP_CLIENT_CLI_SEARCH_SEARCH_H_

#include "absl/status/statusor.h"
#include "client/cli/model/model.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// Returns the exit status.
absl::StatusOr<int> RunModelSearch(const ModelFlags& flags, const Client& client);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SEARCH_SEARCH_H_
