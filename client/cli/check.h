// `verifyop check`.

#ifndef VERIFYOP_CLIENT_CLI_CHECK_H_
#define VERIFYOP_CLIENT_CLI_CHECK_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/cases/case_file.h"
#include "client/cli/run_flags.h"
#include "verifyop/client.h"

namespace verifyop::cli {

struct CheckFlags : RunFlags {
  std::vector<std::string> cases;
  files::CaseFlags case_flags;
  std::string save_reference;
};

// Returns the exit status.
absl::StatusOr<int> RunCheck(const CheckFlags& flags, const ClientOptions& connection);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_CHECK_H_
