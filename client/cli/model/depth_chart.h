// Plots relative errors against the depth of nodes, as SVG that fits any page width.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_DEPTH_CHART_H_
#define VERIFYOP_CLIENT_CLI_MODEL_DEPTH_CHART_H_

#include <span>
#include <string>
#include <string_view>

namespace verifyop::cli {

struct ChartPoint {
  int depth = 0;
  double error = 0;
  std::string label = {};  // Plain text, shown on hover.
  std::string_view colour = "#0f4ba0";
  std::string anchor = {};  // If set, the point is larger, and links to the element with this id.
};

// Returns a <figure> with a dot for each of `points`, and a line through the largest of `line` at
// each depth. `caption` and `legend` are HTML.
std::string DrawDepthChart(std::string_view caption, std::span<const ChartPoint> points,
                           std::span<const ChartPoint> line, std::string_view legend);

// Returns text such as "0.42%", "3.1e-07" or "infinite".
std::string FormatRelativeError(double error);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_DEPTH_CHART_H_
