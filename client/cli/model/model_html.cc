#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/model/depth_chart.h"
#include "client/cli/model/model_reports.h"
#include "client/cli/model/node_table.h"
#include "client/cli/model/simulation.h"
#include "client/report/html.h"

namespace verifyop::cli {
namespace {

constexpr size_t kMaxDrawnFailures = 10;
constexpr size_t kMaxListedFailures = 500;

std::string_view GetVerdictColour(Verdict verdict) {
  if (verdict == Verdict::kMatch) return "#1a7f4b";
  return verdict == Verdict::kMismatch ? "#c0232c" : "#946200";
}

// Returns the flag's precision, or else the lowest that a check inferred from the dumps.
Precision GetClaimedPrecision(const GraphChecker& checker, const ModelSummary& summary) {
  Precision precision = checker.flags().precision;
  for (const NodeOutcome& node : summary.nodes) {
    if (node.check != nullptr) precision = std::max(precision, node.check->result.precision);
  }
  return precision;
}

class ModelPage {
 public:
  ModelPage(const GraphChecker& checker, const ModelSummary& summary)
      : checker_(checker),
        summary_(summary),
        precision_(GetClaimedPrecision(checker, summary)),
        accumulated_errors_(MeasureAccumulatedErrors(checker, precision_)) {
    for (size_t i = 0; i < std::min(summary.failures.size(), kMaxListedFailures); ++i)
      anchors_[summary.failures[i]] = absl::StrCat("failure-", i + 1);
    if (!accumulated_errors_.ok()) return;
    for (const AccumulatedError& error : *accumulated_errors_)
      errors_by_node_[&summary.graph->nodes[error.node]] = error;
  }

  std::string Format() const {
    std::string html = absl::StrFormat(
        "<p class=\"finding\"><span class=\"verdict %1$s\">%1$s</span> %2$s <a href=\"#nodes\">All "
        "nodes</a></p>\n",
        Name(summary_.verdict), EscapeMarkup(FormatConclusion(summary_)));
    html += FormatHtmlPanel("Error against depth", DrawAccumulatedErrors() + DrawOwnErrors());
    html += FormatFailures();
    constexpr size_t kMaxSectionLines = 100;
    html += FormatHtmlSections(MakeReportSections(summary_, kMaxSectionLines));
    html += FormatHtmlPanel("Nodes", FormatNodes(), "nodes");
    return FormatHtmlPage(absl::StrCat(summary_.model, ", ", FormatNodeCounts(summary_)), html);
  }

 private:
  std::string GetAnchor(const NodeOutcome& node) const {
    const auto anchor = anchors_.find(node.check);
    return anchor == anchors_.end() ? "" : anchor->second;
  }

  static std::optional<double> GetOwnError(const NodeOutcome& node) {
    if (node.check == nullptr || !node.ends_check) return std::nullopt;
    return std::sqrt(GetMaxMetric(node.check->result, &Diff::nmse));
  }

  ChartPoint MakePoint(const NodeOutcome& node, double error) const {
    return {node.depth, error,
            absl::StrCat(node.status(), " ", node.node->op.name, " ", node.node->name),
            GetVerdictColour(node.verdict), GetAnchor(node)};
  }

  std::string DrawAccumulatedErrors() const {
    if (!accumulated_errors_.ok()) {
      return absl::StrCat("<p>The accumulated error could not be computed: ",
                          EscapeMarkup(accumulated_errors_.status().message()), "</p>\n");
    }
    std::vector<ChartPoint> points;
    std::vector<ChartPoint> noise_floor;
    for (const NodeOutcome& node : summary_.nodes) {
      const auto error = errors_by_node_.find(node.node);
      if (error == errors_by_node_.end()) continue;
      points.push_back(MakePoint(node, error->second.device_error));
      noise_floor.push_back({node.depth, error->second.simulated_error});
    }
    if (points.empty()) return "";
    return DrawDepthChart(
        "Accumulated error", points, noise_floor,
        absl::StrCat("Each dot is a dump's relative RMS error against the reference computed from "
                     "the model's inputs. The orange line is the noise floor: the error of correct "
                     "simulated ",
                     Name(precision_),
                     " kernels. A fault lifts the dots after it above the line."));
  }

  // It omits the ratio of error to allowance, which is near 1 for any correctly rounded sum.
  std::string DrawOwnErrors() const {
    std::vector<ChartPoint> points;
    for (const NodeOutcome& node : summary_.nodes) {
      if (const std::optional<double> error = GetOwnError(node))
        points.push_back(MakePoint(node, *error));
    }
    return DrawDepthChart(
        "Each node's own error", points, {},
        "Each dot is the relative RMS error of a node, or of a stretch that ends there, on the "
        "inputs that it was given. Green matches, red is wrong, and brown is imprecise or "
        "inconclusive. A large dot links to its failure.");
  }

  // Only these checks compute pictures, so that matching nodes do not.
  Result FetchPictures(const SubgraphCheck& failure) const {
    SubgraphCheck recheck = failure;
    checker_.SendCheck(recheck, {.want_pictures = true, .purpose = Purpose::kReplay});
    Result result = failure.result;
    for (size_t i = 0; i < std::min(result.outputs.size(), recheck.result.outputs.size()); ++i)
      result.outputs[i].picture = std::move(recheck.result.outputs[i].picture);
    return result;
  }

  std::string FormatFailures() const {
    std::string html;
    for (size_t i = 0; i < anchors_.size(); ++i) {
      const SubgraphCheck& failure = *summary_.failures[i];
      html += FormatHtmlSection({FormatNodeRange(summary_, failure),
                                 i < kMaxDrawnFailures ? FetchPictures(failure) : failure.result},
                                /*open=*/i == 0, anchors_.at(&failure));
    }
    if (anchors_.size() < summary_.failures.size())
      absl::StrAppend(&html, "<p>", summary_.failures.size() - anchors_.size(),
                      " more do not match.</p>\n");
    return html;
  }

  NodeTableCell MakeVerdictCell(const NodeOutcome& node) const {
    // By increasing severity. The others sort before these.
    constexpr auto kStatuses = std::to_array<std::string_view>(
        {"MATCH", "GIVEN", "NOT_JUDGED", "UNSUPPORTED", "INCONCLUSIVE", "IMPRECISE", "ERROR"});
    std::string html = absl::StrFormat(R"(<span class="verdict %1$s" title="%2$s">%1$s</span>)",
                                       node.status(), EscapeMarkup(node.reason));
    if (const std::string anchor = GetAnchor(node); !anchor.empty()) {
      const std::vector<Finding>& findings = node.check->result.findings;
      html = absl::StrFormat(R"(<a href="#%s">%s<br>%s</a>)", anchor, html,
                             findings.empty() ? "Details" : EscapeMarkup(findings[0].kind));
    }
    return {html,
            static_cast<double>(std::ranges::find(kStatuses, node.status()) - kStatuses.begin())};
  }

  std::string FormatNodes() const {
    constexpr auto kHeadings =
        std::to_array<std::string_view>({"Verdict", "Own error", "Accumulated", "Noise floor"});
    std::vector<NodeTableRow> rows;
    rows.reserve(summary_.nodes.size());
    for (const NodeOutcome& node : summary_.nodes) {
      NodeTableRow& row = rows.emplace_back(
          node.node, std::vector{MakeVerdictCell(node), MakeErrorCell(GetOwnError(node))});
      row.cells.resize(kHeadings.size(), MakeErrorCell(std::nullopt));
      if (const auto error = errors_by_node_.find(node.node); error != errors_by_node_.end()) {
        row.cells[2] = MakeErrorCell(error->second.device_error);
        row.cells[3] = MakeErrorCell(error->second.simulated_error);
      }
    }
    return FormatNodeTable(kHeadings, rows);
  }

  const GraphChecker& checker_;
  const ModelSummary& summary_;
  Precision precision_;
  absl::StatusOr<std::vector<AccumulatedError>> accumulated_errors_;
  std::map<const GraphNode*, AccumulatedError> errors_by_node_;
  std::map<const SubgraphCheck*, std::string> anchors_;  // The element id of each listed failure.
};

}  // namespace

std::string FormatHtmlPanel(std::string_view heading, std::string_view body,
                            std::string_view anchor) {
  return absl::StrFormat("<details open%s><summary><b>%s</b></summary>\n%s</details>\n",
                         anchor.empty() ? "" : absl::StrCat(" id=\"", anchor, "\""),
                         EscapeMarkup(heading), body);
}

std::string FormatHtmlSections(std::span<const ReportSection> sections) {
  std::string html;
  for (const ReportSection& section : sections) {
    std::string body;
    for (const std::string& line : section.lines)
      absl::StrAppend(&body, "<p>", EscapeMarkup(line), "</p>\n");
    html += FormatHtmlPanel(section.heading, body);
  }
  return html;
}

std::string FormatModelHtml(const GraphChecker& checker, const ModelSummary& summary) {
  return ModelPage(checker, summary).Format();
}

}  // namespace verifyop::cli
