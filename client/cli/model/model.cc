#include "client/cli/model/model.h"

#include <algorithm>
#include <cstdio>

#include "absl/status/status_macros.h"
#include "client/cli/graph/model_file.h"
#include "client/cli/model/channels_last.h"
#include "client/cli/model/control_flow.h"
#include "client/cli/model/model_gate.h"
#include "client/cli/model/model_reports.h"
#include "client/cli/model/model_run.h"
#include "client/cli/model/op_info.h"
#include "client/cli/reports/saving.h"

namespace verifyop::cli {
namespace {

// Returns whether the first wrong check, which must be one of `checks`, is saved or need not be.
bool SaveFirstWrongCheck(const ModelSummary& summary, const ModelFlags& flags, const Client& client,
                         std::vector<SubgraphCheck>& checks) {
  if (summary.first_wrong == nullptr || flags.save_failures.empty()) return true;
  SubgraphCheck& check = checks[summary.first_wrong - checks.data()];
  const Graph& graph = *summary.graph;
  Recorder recorder(flags.save_failures);
  SaveWithReferences(client, check.test_case,
                     graph.nodes[GetComputeNodes(graph, check.subgraph).back()].name, recorder,
                     check.result);
  return check.result.save_error.empty();
}

}  // namespace

absl::StatusOr<LoadedModel> LoadModel(const ModelFlags& flags, const Client& client) {
  LoadedModel model;
  ABSL_ASSIGN_OR_RETURN(model.gate, Gate::Read(flags.gate, BaselineKind::kModel));
  ABSL_ASSIGN_OR_RETURN(model.graph, ReadModelFile(flags.model));
  ABSL_ASSIGN_OR_RETURN(model.bound_dumps, BindDumps(model.graph, flags));
  ABSL_RETURN_IF_ERROR(LoadOpInfo(client, model.graph));
  model.source_graph = model.graph;
  ABSL_RETURN_IF_ERROR(
      InlineExecutedNodes(client, model.bound_dumps, flags.precision, model.graph));
  return model;
}

absl::StatusOr<int> ReportModel(const GraphChecker& checker, ModelSummary summary,
                                const Gate& gate) {
  const ModelFlags& flags = checker.flags();
  std::vector<GateCase> cases = ListGateCases(summary, flags.device);
  gate.Apply(cases);
  if (gate.has_expectations()) summary.gate_cases = cases;
  std::fputs((flags.json ? FormatModelJson(summary) : FormatModelText(summary)).c_str(), stdout);
  if (!flags.json_path.empty()) {
    ABSL_RETURN_IF_ERROR(WriteReport(flags.json_path, FormatModelJson(summary)));
  }
  if (!flags.report.empty()) {
    ABSL_RETURN_IF_ERROR(WriteReport(flags.report, FormatModelHtml(checker, summary)));
  }
  ABSL_ASSIGN_OR_RETURN(const int gate_status, gate.Finish(cases));
  return gate.has_expectations() ? gate_status : summary.GetExitStatus();
}

absl::StatusOr<int> ReportModelError(const ModelFlags& flags, const absl::Status& error) {
  const std::string json = FormatModelErrorJson(flags.model, error.message());
  // The file must not keep the result of an earlier run.
  if (!flags.json_path.empty()) WriteReport(flags.json_path, json).IgnoreError();
  if (!flags.json) return error;
  std::fputs(json.c_str(), stdout);
  return 2;
}

absl::StatusOr<int> RunModel(const ModelFlags& flags, const Client& client) {
  absl::StatusOr<LoadedModel> model = LoadModel(flags, client);
  if (!model.ok()) return ReportModelError(flags, model.status());
  const GraphChecker checker(model->graph, flags, client, model->bound_dumps);
  std::vector<SubgraphCheck> checks = checker.Run();
  if (const absl::Status layout = RejectUndeclaredChannelsLast(checker, checks, client);
      !layout.ok())
    return ReportModelError(flags, layout);
  const ModelSummary summary = SummarizeModel(checker, checks, model->bound_dumps);
  const bool is_saved = SaveFirstWrongCheck(summary, flags, client, checks);
  ABSL_ASSIGN_OR_RETURN(const int exit_status, ReportModel(checker, summary, model->gate));
  return is_saved ? exit_status : 2;
}

}  // namespace verifyop::cli
