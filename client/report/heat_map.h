// Renders 2-D arrays as inline HTML images.

#ifndef VERIFYOP_CLIENT_REPORT_HEAT_MAP_H_
#define VERIFYOP_CLIENT_REPORT_HEAT_MAP_H_

#include <cstdint>
#include <span>
#include <string>

namespace verifyop {

enum class ColourMap : uint8_t {
  kValues,  // Blue through white to brown.
  kErrors,  // Greys up to 0, then reds.
};

// Returns an <img> with one pixel per element of the row-major `levels`, each in [-1, 1] or NaN.
std::string DrawHeatMap(std::span<const float> levels, int columns, ColourMap colour_map);

// Returns an <img> of `colour_map`, for a legend.
std::string DrawColourBar(ColourMap colour_map);

}  // namespace verifyop

#endif  // VERIFYOP_CLIENT_REPORT_HEAT_MAP_H_
