#include "client/cli/search/search.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/graph/model_file.h"
#include "client/cli/model/model_run.h"
#include "client/cli/model/reference_values.h"
#include "client/cli/search/model_search.h"
#include "client/cli/sweep/process.h"
#include "client/cli/tensor_files/bytes.h"

namespace verifyop::cli {
namespace {

// Gives each input the dtype that the model declares, because a runtime accepts no other.
absl::Status ConvertInputsToDeclaredDTypes(const Graph& graph, TensorMap& inputs) {
  for (auto& [name, input] : inputs) {
    const DType dtype = graph.declared.at(name).dtype.value_or(input.dtype);
    ABSL_ASSIGN_OR_RETURN(
        input, files::AnnotateStatus("the input " + QuoteName(name), ConvertToDType(input, dtype)));
    input.uncertainty = {};  // The device gets these very values, even if they came from text.
  }
  return absl::OkStatus();
}

bool IsWrong(const SubgraphCheck& check) {
  return check.result.verdict == Verdict::kMismatch || check.result.verdict == Verdict::kImprecise;
}

// Whether `check` is a fault that spans the nodes of a branch or a loop.
bool IsControlFlowFault(const SubgraphCheck& check, const LoadedModel& model) {
  const Graph& source = model.source_graph;
  const std::vector<size_t>& nodes = check.subgraph.judged_nodes;
  return IsWrong(check) && check.subgraph.status.ok() &&
         std::ranges::any_of(nodes, [&](size_t node) {
           return !source.producers.contains(model.graph.nodes[node].outputs.back());
         });
}

// Searches the nodes of each such fault again, without their control flow. A fault that needs the
// control flow stays as it is.
absl::Status SearchInsideControlFlow(const GraphChecker& checker, const LoadedModel& model,
                                     const Client& client, SearchResult& result) {
  for (SubgraphCheck& check : std::exchange(result.checks, {})) {
    SearchResult inner;
    if (IsControlFlowFault(check, model) && !result.stop_reason) {
      ABSL_ASSIGN_OR_RETURN(SubmodelWriter writer,
                            OpenSubmodelWriter(checker.flags().model, model.graph));
      const GraphUnits units(model.graph, model.bound_dumps.inputs);
      UnitSet scope;
      std::ranges::set_intersection(units.all(), check.subgraph.judged_nodes,
                                    std::back_inserter(scope));
      inner = SearchModel(checker, units, scope, std::move(writer), client);
      result.run_count += inner.run_count;
      result.stop_reason = inner.stop_reason;
    }
    if (std::ranges::any_of(inner.checks, IsWrong)) {
      std::ranges::move(inner.checks, std::back_inserter(result.checks));
    } else {
      result.checks.push_back(std::move(check));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<SearchResult> SearchLoadedModel(const ModelFlags& flags, const Client& client,
                                               LoadedModel& model) {
  ABSL_ASSIGN_OR_RETURN(SubmodelWriter writer, OpenSubmodelWriter(flags.model, model.source_graph));
  ABSL_RETURN_IF_ERROR(ConvertInputsToDeclaredDTypes(model.graph, model.bound_dumps.inputs));
  BoundDumps inputs = {.inputs = model.bound_dumps.inputs};
  const GraphChecker checker(model.graph, flags, client, inputs);
  const InterruptGuard interrupt_guard;
  const GraphUnits units(model.source_graph, inputs.inputs);
  SearchResult result = SearchModel(checker, units, units.all(), std::move(writer), client);
  ABSL_RETURN_IF_ERROR(SearchInsideControlFlow(checker, model, client, result));
  if (std::ranges::any_of(result.checks, &SubgraphCheck::judged)) return result;
  if (result.stop_reason) return absl::UnknownError("the search stopped: " + *result.stop_reason);
  return absl::UnknownError("the search judged no node" +
                            (result.checks.empty() ? "" : ": " + result.checks[0].result.error));
}

}  // namespace

absl::StatusOr<int> RunModelSearch(const ModelFlags& flags, const Client& client) {
  absl::StatusOr<LoadedModel> model = LoadModel(flags, client);
  const absl::StatusOr<SearchResult> result =
      model.ok() ? SearchLoadedModel(flags, client, *model) : model.status();
  if (!result.ok()) return ReportModelError(flags, result.status());

  BoundDumps& bound_dumps = model->bound_dumps;
  for (const auto& [name, tensor] : result->device_tensors)
    bound_dumps.dumps[name] = {.name = name, .tensor = tensor};
  if (result->stop_reason)
    bound_dumps.problems.push_back("the search stopped: " + *result->stop_reason);
  const GraphChecker checker(model->graph, flags, client, bound_dumps);
  ModelSummary summary = SummarizeModel(checker, result->checks, bound_dumps);
  summary.run_count = result->run_count;
  // If a node was not run, its own reason explains why an output is missing.
  if (std::ranges::contains(summary.nodes, nullptr, &NodeOutcome::check) ||
      summary.first_wrong != nullptr)
    summary.missing_outputs.clear();
  ABSL_ASSIGN_OR_RETURN(const int exit_status, ReportModel(checker, summary, model->gate));
  const auto is_saved = [](const SubgraphCheck& check) { return check.result.save_error.empty(); };
  return std::ranges::all_of(result->checks, is_saved) ? exit_status : 2;
}

}  // namespace verifyop::cli
