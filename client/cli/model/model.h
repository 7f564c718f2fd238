// `verifyop model` and `verifyop expose`.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_MODEL_H_
#define VERIFYOP_CLIENT_CLI_MODEL_MODEL_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/run_flags.h"
#include "verifyop/client.h"

namespace verifyop::cli {

struct SimulateFlags {
  std::optional<Precision> precision;  // If set, the error is predicted, and no device is judged.
  double error_goal = 0.01;
  std::vector<std::string> f32_patterns;  // For operators or nodes.
};

struct ModelFlags : RunFlags {
  std::string model;
  std::string run_command;  // If set, it runs submodels in a search, and there are no dumps.
  double run_timeout_seconds = 60;
  std::string json_path;  // Also gets the JSON report.
  // Each element is a directory, an archive or [NAME=]TENSOR.
  std::vector<std::string> inputs;
  std::vector<std::string> dumps;  // May also contain the inputs.
  std::vector<std::string> expected;
  bool channels_last = false;  // The layout of `inputs` and `dumps`.
  SimulateFlags simulate;
};

// Returns the exit status.
absl::StatusOr<int> RunModel(const ModelFlags& flags, const Client& client);

struct ExposeFlags {
  std::string model;
  std::string output_path;
  std::vector<std::string> only;  // Patterns for operators, nodes or tensors.
};

// Uses `connection` only if the command was installed without a server.
absl::StatusOr<int> RunExpose(const ExposeFlags& flags, const ClientOptions& connection);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_MODEL_H_
