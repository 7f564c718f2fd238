// Binds the user's tensor dumps to the model's tensor names.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_DUMP_BINDING_H_
#define VERIFYOP_CLIENT_CLI_MODEL_DUMP_BINDING_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"
#include "client/cli/model/dumps.h"
#include "client/cli/model/model.h"

namespace verifyop::cli {

struct BoundDumps {
  TensorMap inputs;
  std::map<std::string, Dump> dumps;     // From the device.
  std::map<std::string, Dump> expected;  // From the source framework.
  std::vector<std::string> unused;       // Origins of dumps that match no node output.
  std::vector<std::string> uncompared;   // Origins of the --expect tensors among `unused`.
  std::vector<std::string> problems;     // Errors of ambiguous or unreadable dumps.
};

// Returns an error unless every required input of `graph` is present and matches its declaration.
absl::StatusOr<BoundDumps> BindDumps(const Graph& graph, const ModelFlags& flags);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_DUMP_BINDING_H_
