// Each command's flags, and the groups that several share.

#ifndef VERIFYOP_CLIENT_CLI_FLAGS_COMMANDS_H_
#define VERIFYOP_CLIENT_CLI_FLAGS_COMMANDS_H_

#include <functional>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/status/statusor.h"
#include "client/cli/model/model.h"
#include "client/cli/run_flags.h"

namespace verifyop::cli {

struct Command {
  const CLI::App& parser;
  // To be called after parsing. Returns the exit status.
  std::function<absl::StatusOr<int>(const ClientOptions&)> run;
};

// A function that takes `connection` also registers the connection flags.
Command AddCheckCommand(CLI::App& app, ClientOptions& connection);
Command AddSweepCommand(CLI::App& app, ClientOptions& connection);
Command AddModelCommand(CLI::App& app, ClientOptions& connection);
Command AddExposeCommand(CLI::App& app, ClientOptions& connection);

void AddConnectionFlags(CLI::App& command, ClientOptions& options);
void AddRunFlags(CLI::App& command, RunFlags& flags);
CLI::Option* AddRunTimeoutFlag(CLI::App& command, double& seconds);
void AddPrecisionFlag(CLI::App& command, Precision& precision);
// Throws CLI::ValidationError if `name` is not that of a precision.
Precision ParsePrecisionFlag(const std::string& name);
void AddApproximationFlag(CLI::App& command, ApproximationSet& approximations);
void AddDeviceFlags(CLI::App& command, Device& device);
void AddOverrideFlags(CLI::App& command, RunFlags& flags, const char* group);
void AddGateFlags(CLI::App& command, GateFlags& flags);
void AddBaselineFlag(CLI::App& command, GateFlags& flags);
// To be called after the command's other flags are added.
void AddSimulateFlags(CLI::App& command, SimulateFlags& flags);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_FLAGS_COMMANDS_H_
