// The first and last stages of `verifyop model`, which all of its modes share.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_MODEL_RUN_H_
#define VERIFYOP_CLIENT_CLI_MODEL_MODEL_RUN_H_

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"
#include "client/cli/model/dump_binding.h"
#include "client/cli/model/graph_checker.h"
#include "client/cli/model/model.h"
#include "client/cli/model/summary.h"
#include "client/cli/reports/gate.h"
#include "verifyop/client.h"

namespace verifyop::cli {

struct LoadedModel {
  Graph source_graph;  // As it is in the file.
  Graph graph;         // With each control-flow node replaced by the nodes that it runs.
  BoundDumps bound_dumps;
  Gate gate;
};

// Reads the model and the tensors that `flags` names.
absl::StatusOr<LoadedModel> LoadModel(const ModelFlags& flags, const Client& client);

// Prints `summary` and writes the reports that `checker.flags()` names. Returns the exit status.
absl::StatusOr<int> ReportModel(const GraphChecker& checker, ModelSummary summary,
                                const Gate& gate);

// Reports that checking could not start: as JSON with `flags.json`, else by returning `error`.
absl::StatusOr<int> ReportModelError(const ModelFlags& flags, const absl::Status& error);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_MODEL_RUN_H_
