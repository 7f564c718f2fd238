// Parses the command line, and runs the command that it names.

#ifndef VERIFYOP_CLIENT_CLI_FLAGS_COMMAND_LINE_H_
#define VERIFYOP_CLIENT_CLI_FLAGS_COMMAND_LINE_H_

#include "absl/status/statusor.h"

namespace verifyop::cli {

inline constexpr int kExitError = 2;

// Returns the exit status.
absl::StatusOr<int> RunCommandLine(int argc, char** argv);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_FLAGS_COMMAND_LINE_H_
