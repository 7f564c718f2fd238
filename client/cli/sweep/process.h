// Runs the user's --run command, with a timeout.

#ifndef VERIFYOP_CLIENT_CLI_SWEEP_PROCESS_H_
#define VERIFYOP_CLIENT_CLI_SWEEP_PROCESS_H_

#include <chrono>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace verifyop::cli {

struct ProcessResult {
  std::optional<int> exit_status;
  std::optional<int> signal;  // Neither is set after a timeout or an interrupt.
  std::string output;         // The last 64 KiB of stdout and stderr.
};

// While an instance exists, SIGINT, SIGTERM and SIGHUP stop the command instead of this process.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();

  static bool WasInterrupted();
};

// Runs `command` in the shell. `argument` is passed unparsed as "$1", which is appended unless
// `command` uses it. After `timeout`, kills the command's process group.
absl::StatusOr<ProcessResult> RunCommand(const std::string& command, const std::string& argument,
                                         std::chrono::duration<double> timeout);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SWEEP_PROCESS_H_
