#include "client/cli/model/model_gate.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/model/model_reports.h"

namespace verifyop::cli {
namespace {

// The error of a few elements may be far below the roundoff by chance.
double GetMinBaselineError(const Result& result) {
  constexpr int64_t kMinStableElementCount = 32;
  const auto is_small = [](const Output& output) {
    return output.diff && output.diff->elements < kMinStableElementCount;
  };
  if (result.precision <= Precision::kF32 || std::ranges::none_of(result.outputs, is_small))
    return 0;
  return result.precision == Precision::kBF16 ? 0x1p-8 : 0x1p-11;
}

class GateCaseLister {
 public:
  GateCaseLister(const ModelSummary& summary, Device device)
      : summary_(summary),
        graph_(*summary.graph),
        file_name_(std::filesystem::path(summary.model).filename()),
        device_(std::move(device)) {}

  std::vector<GateCase> Run() && {
    std::map<const SubgraphCheck*, int64_t> inner_node_counts;
    for (const SubgraphCheck* failure : summary_.failures) inner_node_counts[failure] = 0;
    for (const NodeOutcome& node : summary_.nodes) {
      if (node.check != nullptr) inner_node_counts[node.check] += node.ends_check ? 0 : 1;
    }
    for (const auto& [check, inner_node_count] : inner_node_counts)
      AddCheck(*check, inner_node_count);
    for (const NodeOutcome& node : summary_.nodes) {
      if (node.check == nullptr && !node.is_given) AddUnjudgedNode(node);
    }
    AddModelResults();
    return std::move(cases_);
  }

 private:
  std::string MakeCaseName(const std::string& node) const {
    return absl::StrCat(file_name_, node.starts_with('/') ? "" : "/", node);
  }

  // The keys are the names under which the JSON lists a failure and a match.
  void AddCheck(const SubgraphCheck& check, int64_t inner_node_count) {
    const Result& result = check.result;
    const std::string& name = graph_.nodes[GetComputeNodes(graph_, check.subgraph).back()].name;
    device_ = result.device;
    cases_.push_back({.outcome = {MakeCaseName(name), result},
                      .baseline_key = ToValidUtf8(
                          result.matches() ? graph_.nodes[check.subgraph.last].name : name),
                      .relative_error = std::sqrt(GetMaxMetric(result, &Diff::nmse)),
                      .node_count = inner_node_count,
                      .min_baseline_error = GetMinBaselineError(result)});
  }

  void AddUnjudgedNode(const NodeOutcome& node) {
    const std::string name = MakeCaseName(node.node->name);
    GateCase& item =
        cases_.emplace_back(node.verdict == Verdict::kError
                                ? GateCase{{name, {.error = node.reason, .device = device_}}}
                                : MakeUnjudgedCase(name, node.reason, device_));
    item.baseline_key = ToValidUtf8(node.node->name);
  }

  void AddModelResult(const std::string& subject, Verdict verdict, const std::string& description) {
    Result result = MakeSyntheticResult(verdict, description, device_);
    result.outputs.clear();  // With no output, no entry of --known accepts it.
    cases_.push_back({{absl::StrCat(file_name_, ": ", subject), std::move(result)}});
  }

  void AddModelResults() {
    const bool has_check = std::ranges::any_of(
        summary_.nodes, [](const NodeOutcome& node) { return node.check != nullptr; });
    const bool diverges = summary_.runtime == Verdict::kMismatch && summary_.first_wrong == nullptr;
    if (!has_check || diverges)
      AddModelResult("runtime", summary_.runtime, FormatConclusion(summary_));
    for (const TensorComparison& comparison : summary_.comparisons)
      AddModelResult("conversion of " + comparison.tensor, comparison.verdict, comparison.summary);
    for (const std::string& name : summary_.missing_outputs)
      AddModelResult("output " + name, Verdict::kNotJudged, "The output has no dumped values.");
    for (const std::string& problem : summary_.problems)
      AddModelResult("error", Verdict::kError, problem);
  }

  const ModelSummary& summary_;
  const Graph& graph_;
  std::string file_name_;
  Device device_;
  std::vector<GateCase> cases_;
};

}  // namespace

std::vector<GateCase> ListGateCases(const ModelSummary& summary, const Device& device) {
  return GateCaseLister(summary, device).Run();
}

}  // namespace verifyop::cli
