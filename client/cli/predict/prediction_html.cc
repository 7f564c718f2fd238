#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/model/depth_chart.h"
#include "client/cli/model/node_table.h"
#include "client/cli/predict/prediction_summary.h"
#include "client/report/html.h"

namespace verifyop::cli {
namespace {

std::string DrawPredictedErrors(const PredictionSummary& summary) {
  std::vector<ChartPoint> points;
  for (const PredictedNode& node : summary.nodes) {
    if (!node.accumulated_error) continue;
    ChartPoint& point = points.emplace_back(node.depth, *node.accumulated_error,
                                            absl::StrCat(node.node->op.name, " ", node.node->name));
    if (node.overflow_peak > 0) point.colour = "#c0232c";
  }
  return DrawDepthChart(
      "Accumulated error", points, {},
      "Each dot is the expected relative RMS error of a node's result. A red one overflows.");
}

std::string FormatPredictedNodes(const PredictionSummary& summary) {
  constexpr auto kHeadings =
      std::to_array<std::string_view>({"Notes", "Own error", "Accumulated", "Contribution"});
  std::vector<bool> is_kept(summary.nodes.size());
  if (summary.mixed_precision) {
    for (const uint32_t index : summary.mixed_precision->f32_nodes) is_kept[index] = true;
  }
  std::vector<NodeTableRow> rows;
  rows.reserve(summary.nodes.size());
  for (const PredictedNode& node : summary.nodes) {
    NodeTableCell notes;
    for (const auto& [applies, text] :
         {std::pair<bool, const char*>{node.overflow_peak > 0, "Overflows. "},
          {is_kept[rows.size()], "Keep in f32. "},
          {node.flush_error > 0, "Flushes."}}) {
      notes.sort_key = 2 * notes.sort_key + (applies ? 1 : 0);
      if (applies) notes.html += text;
    }
    rows.push_back({node.node,
                    {std::move(notes), MakeErrorCell(node.own_error),
                     MakeErrorCell(node.accumulated_error), MakeErrorCell(node.output_error)}});
  }
  return FormatNodeTable(kHeadings, rows);
}

}  // namespace

std::string FormatPredictionHtml(const PredictionSummary& summary) {
  constexpr size_t kMaxLines = 20;
  const std::string body = absl::StrCat(
      absl::StrFormat("<p class=\"finding\"><span class=\"verdict %s\">%s</span> %s</p>\n",
                      summary.survives() ? "MATCH" : "MISMATCH",
                      summary.survives() ? "PASS" : "FAIL",
                      EscapeMarkup(FormatPredictionConclusion(summary))),
      FormatHtmlPanel("Error against depth", DrawPredictedErrors(summary)),
      FormatHtmlSections(MakePredictionSections(summary, kMaxLines)),
      FormatHtmlPanel("Nodes", FormatPredictedNodes(summary)));
  return FormatHtmlPage(absl::StrCat(summary.model, ", simulated in ", Name(summary.precision)),
                        body);
}

}  // namespace verifyop::cli
