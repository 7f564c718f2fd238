#include <cmath>
#include <cstdint>

#include "client/cli/model/model_reports.h"
#include "verifyop/json_writer.h"

namespace verifyop::cli {
namespace {

std::string FormatNodeJson(const ModelSummary& summary, const NodeOutcome& node) {
  json::Members members = {{"name", json::String(node.node->name)},
                           {"op", json::String(node.node->op.name)},
                           {"depth", json::Number(int64_t{node.depth})},
                           {"verdict", json::String(node.status())}};
  if (node.check == nullptr) {
    members.emplace_back("reason", json::String(node.reason));
  } else if (!node.ends_check) {
    members.emplace_back("judged_at",
                         json::String(summary.graph->nodes[node.check->subgraph.last].name));
  } else {
    const Result& result = node.check->result;
    members.emplace_back("error_over_allowance",
                         json::Number(GetMaxMetric(result, &Diff::max_error_over_allowance)));
    members.emplace_back("relative_error",
                         json::Number(std::sqrt(GetMaxMetric(result, &Diff::nmse))));
  }
  return json::Object(members);
}

std::string FormatCheckJson(const ModelSummary& summary, const SubgraphCheck& check) {
  std::vector<std::string> names;
  names.reserve(check.subgraph.judged_nodes.size());
  for (const size_t index : check.subgraph.judged_nodes)
    names.push_back(summary.graph->nodes[index].name);
  const Node& last = summary.graph->nodes[GetComputeNodes(*summary.graph, check.subgraph).back()];
  return json::Object({{"node", json::String(last.name)},
                       {"op", json::String(last.op.name)},
                       {"nodes", json::Strings(names)},
                       {"fails_only_together", check.fails_only_together ? "true" : "false"},
                       {"result", ToJson(check.result)}});
}

std::string FormatComparisonJson(const TensorComparison& comparison) {
  std::vector<std::string> findings;
  findings.reserve(comparison.findings.size());
  for (const Finding& finding : comparison.findings) {
    findings.push_back(json::Object(
        {{"kind", json::String(finding.kind)}, {"summary", json::String(finding.summary)}}));
  }
  return json::Object({{"tensor", json::String(comparison.tensor)},
                       {"verdict", json::String(Name(comparison.verdict))},
                       {"summary", json::String(comparison.summary)},
                       {"findings", json::Array(findings)}});
}

}  // namespace

std::string FormatModelErrorJson(std::string_view model, std::string_view error) {
  return ToValidUtf8(
             json::Object({{"model", json::String(model)}, {"error", json::String(error)}})) +
         "\n";
}

std::string FormatModelJson(const ModelSummary& summary) {
  const auto format_check = [&](const SubgraphCheck* element) {
    return element != nullptr ? FormatCheckJson(summary, *element) : "null";
  };
  const auto format_node = [&](const NodeOutcome& element) {
    return FormatNodeJson(summary, element);
  };
  return ToValidUtf8(json::Object(
             {{"model", json::String(summary.model)},
              {"verdict", json::String(Name(summary.verdict))},
              {"runtime", json::String(Name(summary.runtime))},
              {"conversion", json::String(Name(summary.conversion))},
              {"summary", json::String(FormatConclusion(summary))},
              {"runs", summary.run_count ? json::Number(int64_t{*summary.run_count}) : "null"},
              {"first_wrong", format_check(summary.first_wrong)},
              {"failures", FormatJsonArray(summary.failures, format_check)},
              {"comparisons", FormatJsonArray(summary.comparisons, FormatComparisonJson)},
              {"missing_outputs", json::Strings(summary.missing_outputs)},
              {"unused", json::Strings(summary.unused)},
              {"problems", json::Strings(summary.problems)},
              {"gate", summary.gate_cases ? FormatGateJson(*summary.gate_cases) : "null"},
              {"nodes", FormatJsonArray(summary.nodes, format_node)}})) +
         "\n";
}

}  // namespace verifyop::cli
