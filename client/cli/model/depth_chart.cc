#include "client/cli/model/depth_chart.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/report/outcome.h"

namespace verifyop::cli {
namespace {

// Positions are percentages of the plot, so that its text keeps its size on a narrow screen.
class ChartScale {
 public:
  ChartScale(std::span<const ChartPoint> points, std::span<const ChartPoint> line) {
    for (const std::span<const ChartPoint> series : {points, line}) {
      for (const ChartPoint& point : series) {
        max_depth_ = std::max(max_depth_, point.depth);
        if (point.error == 0) continue;
        const double exponent = std::clamp(std::log10(point.error), kMinExponent, kMaxExponent);
        min_exponent_ = std::min(min_exponent_, static_cast<int>(std::floor(exponent)));
        max_exponent_ = std::max(max_exponent_, static_cast<int>(std::ceil(exponent)));
      }
    }
    min_exponent_ = std::min(min_exponent_, max_exponent_ - 2);
  }

  double ToX(int depth) const { return 100.0 * depth / max_depth_; }
  double ToY(double error) const {
    const double fraction = (max_exponent_ - std::log10(error)) / (max_exponent_ - min_exponent_);
    return 100 * std::clamp(fraction, 0.0, 1.0);
  }

  std::string DrawAxes() const {
    std::string svg;
    for (int exponent = min_exponent_; exponent <= max_exponent_; ++exponent) {
      const char* prefix = exponent == min_exponent_ ? "≤" : exponent == kMaxExponent ? "≥" : "";
      absl::StrAppendFormat(
          &svg,
          R"(<line x2="100%%" y1="%1$.1f%%" y2="%1$.1f%%" stroke="#d9dee5"/><text x="-8" y="%1$.1f%%" dy="4" text-anchor="end">%2$s%3$s</text>)",
          ToY(std::pow(10, exponent)), prefix, exponent == 0 ? "1" : absl::StrCat("1e", exponent));
    }
    int step = 1;
    for (int round = 0; max_depth_ / step > 6; ++round)
      step = round % 3 == 1 ? step * 5 / 2 : 2 * step;
    for (int depth = 0; depth <= max_depth_; depth += step) {
      absl::StrAppendFormat(&svg,
                            R"(<text x="%.1f%%" y="100%%" dy="20" text-anchor="middle">%d</text>)",
                            ToX(depth), depth);
    }
    return svg + R"(<text x="50%" y="100%" dy="36" text-anchor="middle">Depth</text>)";
  }

 private:
  static constexpr double kMinExponent = -9;
  static constexpr double kMaxExponent = 1;

  int max_depth_ = 1;
  int min_exponent_ = kMaxExponent;
  int max_exponent_ = kMinExponent;
};

std::string DrawChartLine(std::span<const ChartPoint> line, const ChartScale& scale) {
  std::map<int, double> largest_errors;
  for (const ChartPoint& point : line)
    largest_errors[point.depth] = std::max(largest_errors[point.depth], point.error);
  std::string path;
  for (const auto& [depth, error] : largest_errors) {
    if (error == 0) continue;
    absl::StrAppendFormat(&path, "%c%.2f %.2fh0", path.empty() ? 'M' : 'L', scale.ToX(depth),
                          scale.ToY(error));
  }
  if (path.empty()) return "";
  return absl::StrFormat(
      R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none" overflow="visible"><path d="%s" stroke="#e08a2e" stroke-width="%d"/></svg>)",
      path, largest_errors.size() == 1 ? 12 : 2);
}

std::string DrawChartPoint(const ChartPoint& point, const ChartScale& scale) {
  const std::string circle = absl::StrFormat(
      R"(<circle cx="%.2f%%" cy="%.2f%%" r="%g" fill="%s"><title>%s: %s</title></circle>)",
      scale.ToX(point.depth), scale.ToY(point.error), point.anchor.empty() ? 2.5 : 6, point.colour,
      EscapeMarkup(point.label), FormatRelativeError(point.error));
  return point.anchor.empty() ? circle
                              : absl::StrCat("<a href=\"#", point.anchor, "\">", circle, "</a>");
}

}  // namespace

std::string DrawDepthChart(std::string_view caption, std::span<const ChartPoint> points,
                           std::span<const ChartPoint> line, std::string_view legend) {
  const ChartScale scale(points, line);
  std::string svg = scale.DrawAxes() + DrawChartLine(line, scale);
  // The linked points are drawn last, so that they are on top.
  for (const bool is_linked : {false, true}) {
    for (const ChartPoint& point : points) {
      if (point.anchor.empty() != is_linked) svg += DrawChartPoint(point, scale);
    }
  }
  return absl::StrFormat(
      R"(<figure><figcaption>%s</figcaption><div style="margin:14px 10px 44px 48px"><svg width="100%%" height="200" display="block" overflow="visible" font-size="12" fill="#5b6675">%s</svg></div><p class="axes">%s</p></figure>)"
      "\n",
      caption, svg, legend);
}

std::string FormatRelativeError(double error) {
  if (!std::isfinite(error)) return "infinite";
  if (error < 1e-3 || error >= 100) return absl::StrFormat("%.2g", error);
  return error < 0.1 ? absl::StrFormat("%.2g%%", 100 * error)
                     : absl::StrFormat("%.0f%%", 100 * error);
}

}  // namespace verifyop::cli
