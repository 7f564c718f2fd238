#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/model/depth_chart.h"
#include "client/cli/predict/prediction_summary.h"
#include "client/cli/reports/terminal.h"

namespace verifyop::cli {
namespace {

std::string DescribePredictedNode(const PredictedNode& node) {
  return absl::StrCat("node ", QuoteName(node.node->name), "  ", node.node->op.name);
}

// The worst outputs come first.
std::vector<std::string> ListOutputErrors(std::vector<PredictedOutput> outputs) {
  std::ranges::stable_sort(outputs, std::greater(), &PredictedOutput::relative_error);
  std::vector<std::string> lines;
  for (const PredictedOutput& output : outputs) {
    lines.push_back(absl::StrCat(
        QuoteName(output.name), "  ", FormatRelativeError(output.relative_error), ", and ",
        FormatRelativeError(output.max_relative_error), " on the worst simulated kernels"));
    if (output.device_relative_error)
      absl::StrAppend(&lines.back(), "; its dump has ",
                      FormatRelativeError(*output.device_relative_error));
  }
  return lines;
}

template <typename Describe>
std::vector<std::string> DescribeFirstNode(std::span<const PredictedNode> nodes,
                                           const Describe& describe) {
  if (nodes.empty()) return {};
  std::vector<std::string> lines = {
      absl::StrCat(DescribePredictedNode(nodes[0]), "  ", describe(nodes[0]))};
  if (nodes.size() > 1) lines.push_back("and " + FormatCount(nodes.size() - 1, "later node"));
  return lines;
}

std::vector<std::string> ListContributors(std::span<const PredictedNode> contributors) {
  std::vector<std::string> lines;
  lines.reserve(contributors.size());
  for (const PredictedNode& node : contributors) {
    lines.push_back(absl::StrFormat("%8s  %s", FormatRelativeError(node.output_error.value_or(0)),
                                    DescribePredictedNode(node)));
  }
  return lines;
}

ReportSection MakeMixedPrecisionSection(const PredictionSummary& summary, size_t max_lines) {
  if (!summary.mixed_precision) return {};
  const MixedPrecision& mixed = *summary.mixed_precision;
  std::map<std::string, int> op_counts;
  std::vector<std::string> lines;
  for (const uint32_t index : mixed.f32_nodes) {
    ++op_counts[summary.nodes[index].node->op.name];
    lines.push_back(DescribePredictedNode(summary.nodes[index]));
  }
  lines = TruncateLines(std::move(lines), max_lines);
  const auto format_count = [](std::string* text, const auto& entry) {
    absl::StrAppend(text, entry.second, " ", entry.first);
  };
  lines.insert(
      lines.begin(),
      absl::StrFormat(
          "With %s in f32 (%s), the simulated error is %s. They do %.3g%% of the arithmetic.",
          FormatCount(mixed.f32_nodes.size(), "node"), absl::StrJoin(op_counts, ", ", format_count),
          FormatRelativeError(mixed.relative_error), 100 * mixed.operation_fraction));
  return {"Keep in f32", std::move(lines)};
}

}  // namespace

std::string FormatPredictionConclusion(const PredictionSummary& summary) {
  const std::string_view precision = Name(summary.precision);
  const std::string error = FormatRelativeError(summary.relative_error);
  if (!summary.overflows.empty())
    return absl::StrCat("The model overflows in ", precision, ", and its expected error is ", error,
                        ".");
  return absl::StrCat(
      "The expected error in ", precision, " is ", error, ", ",
      summary.relative_error <= summary.error_goal ? "within" : "above", " the goal of ",
      FormatRelativeError(summary.error_goal),
      summary.unpredicted_outputs.empty() ? "." : ", but that is not the whole model.");
}

std::vector<ReportSection> MakePredictionSections(const PredictionSummary& summary,
                                                  size_t max_lines) {
  const auto describe_overflow = [](const PredictedNode& node) {
    return absl::StrFormat("needs a value of %.3g", node.overflow_peak);
  };
  const auto describe_flush = [](const PredictedNode& node) {
    return absl::StrCat("is off by ", FormatRelativeError(node.flush_error),
                        " on a device that flushes subnormal values to zero");
  };
  std::vector<std::string> unpredicted;
  unpredicted.reserve(summary.unpredicted_outputs.size());
  for (const auto& [name, reason] : summary.unpredicted_outputs)
    unpredicted.push_back(absl::StrCat(QuoteName(name), ": ", reason));
  std::vector<ReportSection> sections = {
      {"Expected relative RMS error", TruncateLines(ListOutputErrors(summary.outputs), max_lines)},
      {"Outputs that cannot be simulated", TruncateLines(std::move(unpredicted), max_lines)},
      {"First overflow", DescribeFirstNode(summary.overflows, describe_overflow)},
      {"First flush", DescribeFirstNode(summary.flushes, describe_flush)},
      {"Largest contributions: the output's error from each node alone",
       ListContributors(summary.contributors)},
      MakeMixedPrecisionSection(summary, max_lines)};
  std::erase_if(sections, [](const ReportSection& section) { return section.lines.empty(); });
  return sections;
}

std::string FormatPredictionText(const PredictionSummary& summary) {
  constexpr size_t kMaxLines = 8;
  return absl::StrCat(FormatBold(summary.survives() ? "PASS" : "FAIL"), "  ",
                      ToPrintable(summary.model), "  ", FormatCount(summary.nodes.size(), "node"),
                      " simulated\n  ", FormatPredictionConclusion(summary), "\n",
                      FormatTextSections(MakePredictionSections(summary, kMaxLines)));
}

}  // namespace verifyop::cli
