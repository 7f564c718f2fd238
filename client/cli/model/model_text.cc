#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/model/model_reports.h"
#include "client/cli/reports/terminal.h"

namespace verifyop::cli {
namespace {

constexpr size_t kMaxSectionLines = 8;

std::string FormatRuntimeClause(const ModelSummary& summary) {
  const bool has_inconclusive_node =
      std::ranges::contains(summary.nodes, Verdict::kInconclusive, &NodeOutcome::verdict);
  switch (summary.runtime) {
    case Verdict::kMatch:
      return "The runtime is right";
    case Verdict::kMismatch:
      return summary.first_wrong != nullptr
                 ? "The runtime is wrong"
                 : "The runtime is wrong, at a node that more dumps would show";
    case Verdict::kImprecise:
      return "The runtime is less precise than claimed";
    case Verdict::kInconclusive:
      if (summary.first_wrong != nullptr) return "The runtime is less precise than claimed";
      if (has_inconclusive_node && summary.run_count)
        return "These inputs cannot show whether the runtime is right";
      return has_inconclusive_node
                 ? "These dumps cannot show whether the runtime is right"
                 : "The runtime is right as far as it was checked, but that is not the whole model";
    default:
      return summary.only_shapes_match
                 ? "The runtime gives the right shapes, but no values were judged"
                 : "The runtime was not judged";
  }
}

std::string_view FormatConversionClause(const ModelSummary& summary) {
  switch (summary.conversion) {
    case Verdict::kMatch:
      return "; the conversion is right";
    case Verdict::kMismatch:
      return "; the conversion is wrong";
    case Verdict::kImprecise:
      return "; the source computed in a coarser precision than the graph";
    case Verdict::kInconclusive:
      return "; the conversion cannot be judged";
    default:
      return "";
  }
}

// Returns one line per distinct reason among the nodes with `status`.
std::vector<std::string> ListUncheckedNodes(const ModelSummary& summary, std::string_view status) {
  std::vector<std::string> reasons;
  std::map<std::string, std::vector<std::string>> names;
  for (const NodeOutcome& node : summary.nodes) {
    if (node.status() != status) continue;
    if (!names.contains(node.reason)) reasons.push_back(node.reason);
    names[node.reason].push_back(QuoteName(node.node->name));
  }
  for (std::string& reason : reasons) {
    const std::vector<std::string>& nodes = names[reason];
    reason = absl::StrCat(nodes[0],
                          nodes.size() > 1 ? " and " + FormatCount(nodes.size() - 1, "other") : "",
                          ": ", reason);
  }
  return reasons;
}

ReportSection MakeConversionSection(const ModelSummary& summary, size_t max_lines) {
  ReportSection section = {"The graph, against what it should give"};
  std::vector<TensorComparison> order = summary.comparisons;
  std::ranges::stable_sort(order, {}, [](const TensorComparison& element) {
    return element.verdict == Verdict::kMatch;
  });
  for (const TensorComparison& comparison : order) {
    section.lines.push_back(absl::StrCat(Name(comparison.verdict), "  ", comparison.summary));
    for (const Finding& finding : comparison.findings)
      section.lines.push_back(absl::StrCat("  ", finding.kind, "  ", finding.summary));
  }
  section.lines = TruncateLines(std::move(section.lines), max_lines);
  return section;
}

std::string FormatCheckHeadline(const ModelSummary& summary, const SubgraphCheck& check) {
  return absl::StrCat(FormatVerdict(check.result.verdict), "  ",
                      ToPrintable(FormatNodeRange(summary, check)), "  ",
                      ToPrintable(Subject(check.result)));
}

void AppendFailures(const ModelSummary& summary, std::string& text) {
  if (summary.failures.empty()) return;
  const SubgraphCheck& first = *summary.failures.front();
  absl::StrAppend(&text, "\n",
                  FormatBold(summary.first_wrong != nullptr ? "First wrong" : "First undecided"),
                  "\n  ", FormatCheckHeadline(summary, first), "\n");
  for (const std::string& line : Details(first.result))
    absl::StrAppend(&text, "    ", ToPrintable(line), "\n");
  std::vector<std::string> others;
  for (const SubgraphCheck* check : std::span(summary.failures).subspan(1)) {
    const std::vector<Finding>& findings = check->result.findings;
    others.push_back(FormatCheckHeadline(summary, *check) +
                     (findings.empty() ? "" : "  " + findings[0].kind) +
                     (check->fails_only_together ? ", only together" : ""));
    if (!check->result.saved_to.empty())
      others.back() += "  " + ToPrintable(check->result.saved_to);
  }
  if (others.empty()) return;
  absl::StrAppend(
      &text, "\n",
      FormatBold(summary.run_count ? "Others" : "Others, each on the device's own inputs"), "\n  ",
      absl::StrJoin(TruncateLines(others, kMaxSectionLines), "\n  "), "\n");
}

}  // namespace

std::string FormatCount(size_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::vector<std::string> TruncateLines(std::vector<std::string> lines, size_t max_lines) {
  if (lines.size() <= max_lines + 1) return lines;
  const size_t omitted_count = lines.size() - max_lines;
  lines.resize(max_lines);
  lines.push_back(absl::StrCat("and ", omitted_count, " more, which --json lists"));
  return lines;
}

std::string FormatConclusion(const ModelSummary& summary) {
  return absl::StrCat(FormatRuntimeClause(summary), FormatConversionClause(summary), ".");
}

std::string FormatNodeCounts(const ModelSummary& summary) {
  std::vector<std::string> parts;
  for (const std::string_view status : {"MATCH", "IMPRECISE", "MISMATCH", "INCONCLUSIVE", "GIVEN",
                                        "NOT_JUDGED", "UNSUPPORTED", "ERROR"}) {
    const auto count = std::ranges::count(summary.nodes, status, &NodeOutcome::status);
    if (count > 0) parts.push_back(absl::StrCat(count, " ", status));
  }
  return absl::StrCat(FormatCount(summary.nodes.size(), "node"), parts.empty() ? "" : ": ",
                      absl::StrJoin(parts, ", "));
}

std::string FormatNodeRange(const ModelSummary& summary, const SubgraphCheck& check) {
  const std::vector<size_t> nodes = GetComputeNodes(*summary.graph, check.subgraph);
  const std::string last = QuoteName(summary.graph->nodes[nodes.back()].name);
  if (nodes.size() == 1) return "node " + last;
  return absl::StrCat("nodes ", QuoteName(summary.graph->nodes[nodes[0]].name), " to ", last);
}

std::vector<ReportSection> MakeReportSections(const ModelSummary& summary, size_t max_lines) {
  std::vector<ReportSection> sections = {
      MakeConversionSection(summary, max_lines),
      {"Random, so taken as given", TruncateLines(ListUncheckedNodes(summary, "GIVEN"), max_lines)},
      {"Unsupported", TruncateLines(ListUncheckedNodes(summary, "UNSUPPORTED"), max_lines)},
      {"Not judged", TruncateLines(ListUncheckedNodes(summary, "NOT_JUDGED"), max_lines)},
      {"Could not be checked", TruncateLines(ListUncheckedNodes(summary, "ERROR"), max_lines)},
      {"Outputs with no dumped values", TruncateLines(summary.missing_outputs, max_lines)},
      {summary.run_count ? "Errors" : "Dumps that cannot be used",
       TruncateLines(summary.problems, max_lines)},
      {"Not used, because no node gives a tensor of that name",
       TruncateLines(summary.unused, max_lines)}};
  if (summary.gate_cases) {
    sections.insert(sections.begin(),
                    {"Compared with the known failures and the baseline",
                     TruncateLines(FormatGateLines(*summary.gate_cases), max_lines)});
  }
  std::erase_if(sections, [](const ReportSection& section) { return section.lines.empty(); });
  return sections;
}

std::string FormatModelText(const ModelSummary& summary) {
  std::string text = absl::StrCat(
      FormatVerdict(summary.verdict), "  ", ToPrintable(summary.model), "  ",
      FormatNodeCounts(summary), "\n  ", FormatConclusion(summary),
      summary.run_count ? " The search took " + FormatCount(*summary.run_count, "run") + "." : "",
      "\n");
  AppendFailures(summary, text);
  return text + FormatTextSections(MakeReportSections(summary, kMaxSectionLines));
}

std::string FormatTextSections(std::span<const ReportSection> sections) {
  std::string text;
  for (const ReportSection& section : sections) {
    absl::StrAppend(&text, "\n", FormatBold(section.heading), "\n");
    for (const std::string& line : section.lines)
      absl::StrAppend(&text, "  ", ToPrintable(line), "\n");
  }
  return text;
}

}  // namespace verifyop::cli
