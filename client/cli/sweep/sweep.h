// `verifyop sweep`.

#ifndef VERIFYOP_CLIENT_CLI_SWEEP_SWEEP_H_
#define VERIFYOP_CLIENT_CLI_SWEEP_SWEEP_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/run_flags.h"
#include "verifyop/client.h"

namespace verifyop::cli {

struct SweepFlags {
  SweepOptions options;
  std::string command;
  double run_timeout_seconds = 60;
  bool json = false;
  GateFlags gate;
  // For each operator of a model, why some of its nodes are not among `options.templates`.
  std::map<std::string, std::string> unswept_ops;
};

// Returns the exit status.
absl::StatusOr<int> RunSweep(const SweepFlags& flags, const Client& client);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SWEEP_SWEEP_H_
