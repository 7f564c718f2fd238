#include <algorithm>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "base/errors.h"
#include "client/cli/graph/model_file.h"
#include "client/cli/model/model.h"
#include "client/cli/model/names.h"
#include "client/cli/model/op_info.h"
#include "client/cli/model/quantized.h"
#include "client/cli/session.h"
#include "client/report/outcome.h"

namespace verifyop::cli {
namespace {

// Appends the selected tensors of `graph` and of its branches to `tensors`, each name after
// `prefix`. Erases the patterns that match from `unmatched_patterns`.
void CollectTensorsToExpose(const Graph& graph, const std::string& prefix,
                            const std::vector<std::string>& only,
                            std::set<std::string>& unmatched_patterns,
                            std::vector<std::string>& tensors) {
  const std::set<std::string> internal_tensors = QuantizedGroups(graph).ListInternalTensors();
  for (const GraphNode& node : graph.nodes) {
    for (const auto& [branch_prefix, branch] : ListBranches(node))
      CollectTensorsToExpose(*branch, prefix + branch_prefix, only, unmatched_patterns, tensors);
    for (const std::string& name : node.outputs) {
      bool selected = only.empty() && !internal_tensors.contains(name);
      for (const std::string& pattern : only) {
        if (!MatchesNodePattern(pattern, node, prefix) &&
            !MatchesNamePattern(pattern, prefix + name))
          continue;
        selected = true;
        unmatched_patterns.erase(pattern);
      }
      if (selected && !name.empty() && !node.is_weight &&
          !std::ranges::contains(graph.outputs, name))
        tensors.push_back(prefix + name);
    }
  }
}

absl::StatusOr<std::vector<std::string>> SelectTensorsToExpose(
    const Graph& graph, const std::vector<std::string>& only) {
  std::set<std::string> unmatched_patterns(only.begin(), only.end());
  std::vector<std::string> tensors;
  CollectTensorsToExpose(graph, "", only, unmatched_patterns, tensors);
  if (!unmatched_patterns.empty())
    return InvalidArgumentError("--only ", QuoteName(*unmatched_patterns.begin()),
                                " matches no operator, node or tensor");
  return tensors;
}

}  // namespace

absl::StatusOr<int> RunExpose(const ExposeFlags& flags, const ClientOptions& connection) {
  ABSL_ASSIGN_OR_RETURN(Graph graph, ReadModelFile(flags.model));
  if (flags.only.empty()) {
    // Prefer a private server, so that the command works offline.
    absl::StatusOr<Session> session = OpenSession({});
    if (!session.ok()) session = OpenSession(connection);
    ABSL_RETURN_IF_ERROR(session.status());
    ABSL_RETURN_IF_ERROR(LoadOpInfo(session->client, graph));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> tensors,
                        SelectTensorsToExpose(graph, flags.only));
  ABSL_ASSIGN_OR_RETURN(const size_t added_count,
                        WriteModelWithOutputs(flags.model, tensors, flags.output_path));
  absl::PrintF(
      "Wrote %s, with %d more outputs.\n"
      "This can change fusion: a runtime does not fuse nodes across an output, so a fault in a "
      "fused\n"
      "kernel may vanish. If it does, expose fewer tensors with --only.\n",
      ToPrintable(flags.output_path), added_count);
  return 0;
}

}  // namespace verifyop::cli
