// Runs a shell command as the back end of a sweep or a search.
// Each trial is passed to it as a case directory.

#ifndef VERIFYOP_CLIENT_CLI_SWEEP_COMMAND_BACKEND_H_
#define VERIFYOP_CLIENT_CLI_SWEEP_COMMAND_BACKEND_H_

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "verifyop/sweep.h"

namespace verifyop::cli {

// Adds files to a trial's directory.
using TrialFileWriter = std::function<absl::Status(const std::filesystem::path& directory)>;

// Runs `command` on a temporary directory. If it is done, replaces `trial.item.actual`.
Ran RunTrialCommand(const std::string& command, std::chrono::duration<double> timeout, Trial& trial,
                    const TrialFileWriter& write_more_files = {});

// Writes `trial` to a new subdirectory of `root`, and returns that.
absl::StatusOr<std::filesystem::path> WriteTrial(const Trial& trial,
                                                 const std::filesystem::path& root);

// Returns the content of trial.json.
std::string FormatTrialJson(const Trial& trial);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SWEEP_COMMAND_BACKEND_H_
