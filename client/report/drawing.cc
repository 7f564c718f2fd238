#include "client/report/drawing.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/report/heat_map.h"

namespace verifyop {
namespace {

constexpr int kWidth = 1000;  // In SVG user units.
constexpr int kHeight = 300;
constexpr int kMaxCurves = 4;

using Levels = std::vector<float>;  // From -1 to 1, or NaN for a value that is not finite.

float GetMaxFiniteMagnitude(const std::vector<float>& values) {
  float peak = 0;
  for (const float value : values) {
    if (std::isfinite(value)) peak = std::max(peak, std::fabs(value));
  }
  return peak;
}

Levels ToValueLevels(std::vector<float> values, float peak) {
  for (float& value : values) {
    value = std::isfinite(value) ? std::clamp(value / peak, -1.0F, 1.0F) : NAN;
  }
  return values;
}

// Maps `ratios` to levels on a log scale. A ratio above 1 gets a minimum level, so it is visible.
Levels ToErrorLevels(std::vector<float> ratios, double decades) {
  for (float& ratio : ratios) {
    const double level = std::clamp(std::log10(ratio) / decades, -1.0, 1.0);
    ratio = static_cast<float>(level > 0 ? std::max(level, 0.02) : level);
  }
  return ratios;
}

std::string DrawCurve(std::span<const float> levels, int index) {
  std::string path;
  std::string gaps;
  char command = 'M';
  for (size_t i = 0; i < levels.size(); ++i) {
    const double x = kWidth * (static_cast<double>(i) + 0.5) / static_cast<double>(levels.size());
    if (std::isnan(levels[i])) {
      absl::StrAppendFormat(&gaps, "M%.1f 0V%d", x, kHeight);
      command = 'M';
      continue;
    }
    absl::StrAppendFormat(&path, "%c%.1f %.0f", command, x, kHeight * (0.5 - (0.48 * levels[i])));
    if (command == 'M') path += "h0";  // A lone point is drawn as a dot.
    command = 'L';
  }
  return absl::StrFormat(R"(<path class="curve c%d" d="%s"/><path class="gap" d="%s"/>)", index,
                         path, gaps);
}

std::string DrawCurves(const Levels& levels, const Picture& picture, const std::vector<int>& rows) {
  std::string svg = absl::StrFormat(
      R"(<svg class="plot" viewBox="0 0 %d %d" preserveAspectRatio="none"><path class="axis" d="M0 %dH%d"/>)",
      kWidth, kHeight, kHeight / 2, kWidth);
  for (size_t i = rows.size(); i-- > 0;) {
    const auto start = static_cast<size_t>(rows[i]) * picture.columns;
    svg += DrawCurve(std::span(levels).subspan(start, picture.columns), static_cast<int>(i));
  }
  return svg + "</svg>";
}

// Returns up to `kMaxCurves` row indices, by decreasing maximum error.
std::vector<int> FindWorstRows(const Picture& picture) {
  std::vector<int> rows;
  std::vector<float> worst(picture.rows, 0);
  for (int row = 0; row < picture.rows; ++row) {
    rows.push_back(row);
    for (int column = 0; column < picture.columns; ++column) {
      const float ratio = picture.error_over_allowance[(row * picture.columns) + column];
      worst[row] = std::max(worst[row], std::isnan(ratio) ? INFINITY : ratio);
    }
  }
  std::ranges::stable_sort(rows, [&](int a, int b) { return worst[a] > worst[b]; });
  rows.resize(std::min(picture.rows, kMaxCurves));
  return rows;
}

std::string FormatFigure(std::string_view title, std::string_view body, std::string_view legend) {
  return absl::StrFormat("<figure><figcaption>%s</figcaption>%s<small>%s</small></figure>\n", title,
                         body, legend);
}

// Returns text such as "0.3", "30" or "10k".
std::string FormatRatio(double ratio) {
  return ratio >= 1000 ? absl::StrFormat("%.4gk", ratio / 1000) : absl::StrFormat("%.3g", ratio);
}

std::string DrawHistogram(const Picture& picture) {
  const std::vector<double>& edges = picture.histogram_edges;
  if (edges.empty() || picture.histogram.size() != edges.size() + 1) return "";
  const double max_log_count = std::log1p(static_cast<double>(std::ranges::max(picture.histogram)));
  std::string bars;
  for (size_t i = 0; i < picture.histogram.size(); ++i) {
    const bool last = i == edges.size();
    const int64_t count = picture.histogram[i];
    absl::StrAppendFormat(
        &bars, R"(<div class="%s"><b>%s</b><i style="height:%.1f%%"></i><span>%s%s</span></div>)",
        last || edges[i] > 1 ? "out" : "in", count > 0 ? absl::StrCat(count) : "",
        count > 0 ? 75 * std::log1p(static_cast<double>(count)) / max_log_count : 0.0,
        last ? "&gt;" : "≤", FormatRatio(edges[last ? i - 1 : i]));
  }
  return FormatFigure("Elements by error over allowance",
                      absl::StrCat(R"(<div class="plot bars">)", bars, "</div>"),
                      "Heights are logarithmic. Red bins are outside the allowance.");
}

std::string DescribeAxes(const Picture& picture, const Shape& shape) {
  const auto split =
      shape.begin() + std::clamp<int64_t>(picture.first_column_axis, 0, std::ssize(shape));
  const std::string outer = ToString(Shape(shape.begin(), split));
  const std::string inner = ToString(Shape(split, shape.end()));
  std::string text =
      absl::StrCat(picture.planes.empty() ? "Rows" : "In the map of the whole tensor, rows",
                   " run over ", outer, " and columns over ", inner, ". ");
  if (picture.signal) {
    text = absl::StrCat("Curves run over ", inner, ". ");
    if (picture.rows > 1)
      absl::StrAppend(&text, "They are the worst of ", outer, ", the very worst in blue. ");
  }
  if (int64_t{picture.rows} * picture.columns < ElementCount(shape)) {
    text += "Each point shows the worst element of the block that it covers. ";
  }
  return absl::StrCat("<p class=\"axes\">", text, "Magenta marks NaN and infinity.</p>\n");
}

bool IsValidGrid(const Picture& picture) {
  const size_t point_count = picture.reference.size();
  return point_count > 0 && picture.rows > 0 && picture.actual.size() == point_count &&
         picture.error_over_allowance.size() == point_count &&
         static_cast<size_t>(int64_t{picture.rows} * picture.columns) == point_count;
}

// The reference and the device share one scale, capped so that outliers cannot dominate it.
float GetValueScale(const Picture& picture) {
  const float reference_peak = GetMaxFiniteMagnitude(picture.reference);
  const float actual_peak = GetMaxFiniteMagnitude(picture.actual);
  return reference_peak > 0 ? std::clamp(actual_peak, reference_peak, 4 * reference_peak)
                            : std::max(actual_peak, 1e-30F);
}

// Returns text such as "[0,12,:,:]".
std::string FormatPlaneIndex(const Shape& index) {
  return absl::StrCat("[",
                      absl::StrJoin(index, ",",
                                    [](std::string* text, int64_t position) {
                                      *text += position < 0 ? ":" : absl::StrCat(position);
                                    }),
                      "]");
}

// Draws the reference, the device's output and the error of each plane of a feature map.
std::string DrawPlaneFigures(const std::vector<Picture>& planes, double decades,
                             std::string_view error_legend) {
  std::string references;
  std::string actuals;
  std::string errors;
  for (const Picture& plane : planes) {
    const float peak = GetValueScale(plane);
    const auto append = [&](std::string& html, const Levels& levels, ColourMap colour_map) {
      absl::StrAppend(&html, "<div>", DrawHeatMap(levels, plane.columns, colour_map),
                      FormatPlaneIndex(plane.plane_index),
                      colour_map == ColourMap::kValues ? absl::StrFormat(" ±%.3g", peak) : "",
                      "</div>");
    };
    append(references, ToValueLevels(plane.reference, peak), ColourMap::kValues);
    append(actuals, ToValueLevels(plane.actual, peak), ColourMap::kValues);
    append(errors, ToErrorLevels(plane.error_over_allowance, decades), ColourMap::kErrors);
  }
  const auto format_figure = [](std::string_view title, std::string_view images,
                                std::string_view legend) {
    return FormatFigure(absl::StrCat(title, ", worst channels"),
                        absl::StrCat("<div class=\"planes\">", images, "</div>"), legend);
  };
  const std::string value_legend = absl::StrCat("− ", DrawColourBar(ColourMap::kValues), " +");
  return format_figure("Reference", references, value_legend) +
         format_figure("Device", actuals, value_legend) +
         format_figure("Error over allowance", errors, error_legend);
}

}  // namespace

std::string DrawFigures(const Picture& picture, const Shape& shape) {
  if (!IsValidGrid(picture) || !std::ranges::all_of(picture.planes, IsValidGrid)) return "";
  const float peak = GetValueScale(picture);
  const bool as_curves = picture.signal;
  const std::vector<int> rows = FindWorstRows(picture);
  const auto draw = [&](const Levels& levels, ColourMap colour_map) {
    return as_curves ? DrawCurves(levels, picture, rows)
                     : DrawHeatMap(levels, picture.columns, colour_map);
  };
  const std::string value_legend =
      as_curves ? absl::StrFormat("%.3g to %.3g", -peak, peak)
                : absl::StrFormat("%.3g %s %.3g", -peak, DrawColourBar(ColourMap::kValues), peak);
  const double decades = std::ceil(
      std::log10(std::clamp(GetMaxFiniteMagnitude(picture.error_over_allowance), 50.0F, 5e7F)));
  const std::string error_legend =
      absl::StrFormat("10<sup>-%g</sup> %s 10<sup>%g</sup> times. %s is outside the allowance.",
                      decades, as_curves ? "to" : DrawColourBar(ColourMap::kErrors), decades,
                      as_curves ? "Above the line" : "Red");
  const std::string value_figures =
      picture.planes.empty()
          ? FormatFigure("Reference",
                         draw(ToValueLevels(picture.reference, peak), ColourMap::kValues),
                         value_legend) +
                FormatFigure("Device",
                             draw(ToValueLevels(picture.actual, peak), ColourMap::kValues),
                             value_legend)
          : DrawPlaneFigures(picture.planes, decades, error_legend);
  return absl::StrCat(
      "<div class=\"figures\">\n", value_figures,
      FormatFigure(
          picture.planes.empty() ? "Error over allowance" : "Error over allowance, whole tensor",
          draw(ToErrorLevels(picture.error_over_allowance, decades), ColourMap::kErrors),
          error_legend),
      DrawHistogram(picture), "</div>\n", DescribeAxes(picture, shape));
}

}  // namespace verifyop
