#include "client/cli/search/fault_report.h"

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/graph/subgraph.h"
#include "client/cli/reports/saving.h"
#include "client/cli/sweep/command_backend.h"
#include "verifyop/recorder.h"

namespace verifyop::cli {
namespace {

std::string_view DescribeFaultKind(IsolatedFault::Kind kind) {
  using enum IsolatedFault::Kind;
  switch (kind) {
    case kGroup:
      return "These nodes fail only together, as when a runtime fuses them: the submodels with "
             "fewer of them pass.";
    case kDeclinedParts:
      return "No submodel with fewer of these nodes fails, but some were declined or could not be "
             "judged.";
    case kOnlyInContext:
      return "It fails only as a part of the saved submodel, not alone.";
    case kNotReproducible:
      return "The failure is intermittent: the same submodel passed when it ran again.";
    case kUnfinished:
      return "The search stopped, so a smaller submodel may fail too.";
    case kSingleUnit:
      break;
  }
  return "";
}

// Adds the files that the back end needs to repeat `run` to the saved case in `directory`.
absl::Status SaveTrialFiles(const SubmodelRun& run, const SubmodelRunner& runner,
                            const std::filesystem::path& directory) {
  if (!run.ran.log.empty()) {
    ABSL_RETURN_IF_ERROR(WriteReport(directory / "device.log", run.ran.log));
  }
  if (run.is_complete_case) {
    ABSL_RETURN_IF_ERROR(WriteReport(directory / "trial.json", FormatTrialJson(run.trial)));
    ABSL_RETURN_IF_ERROR(runner.WriteModelFiles(run, directory));
    if (run.is_done()) return absl::OkStatus();
  }
  // The trial has other tensor files than the case.
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path trial_directory,
                        WriteTrial(run.trial, directory));
  return runner.WriteModelFiles(run, trial_directory);
}

}  // namespace

SubgraphCheck ReportFault(IsolatedFault fault, const GraphChecker& checker,
                          const SubmodelRunner& runner, const SubmodelJudge& judge,
                          const Client& client) {
  SubgraphCheck check = std::move(fault.evidence.failure.check);
  Result& result = check.result;
  judge.Diagnose(check);
  check.subgraph.judged_nodes = judge.MakeUnitsCheck(fault.units, {}).subgraph.judged_nodes;
  check.fails_only_together = fault.kind == IsolatedFault::Kind::kGroup;
  if (fault.kind != IsolatedFault::Kind::kSingleUnit) {
    result.detail_lines = Details(result);
    result.detail_lines.emplace(result.detail_lines.begin(), DescribeFaultKind(fault.kind));
  }

  const std::string& output_directory = checker.flags().save_failures;
  Recorder recorder(output_directory.empty() ? "verifyop-failures" : output_directory);
  const Graph& graph = checker.graph();
  const SubmodelRun& run = fault.evidence.run;
  SaveWithReferences(client, check.subgraph.status.ok() ? check.test_case : run.trial.item,
                     graph.nodes[GetComputeNodes(graph, check.subgraph).back()].name, recorder,
                     result);
  if (result.save_error.empty())
    result.save_error = SaveTrialFiles(run, runner, result.saved_to).message();
  return check;
}

}  // namespace verifyop::cli
