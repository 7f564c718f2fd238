#include "client/report/heat_map.h"

#include <array>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace verifyop {
namespace {

using Colour = std::array<double, 3>;  // Red, green, blue.

constexpr int kSteps = 63;                         // On each side of 0.
constexpr int kNonFiniteIndex = (2 * kSteps) + 1;  // The last index of the palette.

Colour BlendColours(const Colour& from, const Colour& to, double fraction) {
  return {std::lerp(from[0], to[0], fraction), std::lerp(from[1], to[1], fraction),
          std::lerp(from[2], to[2], fraction)};
}

Colour GetColour(int index, ColourMap colour_map) {
  constexpr Colour kWhite = {250, 250, 250};
  if (index == kNonFiniteIndex) return {230, 0, 230};
  const double level = static_cast<double>(index - kSteps) / kSteps;
  if (colour_map == ColourMap::kValues) {
    return BlendColours(kWhite, level < 0 ? Colour{15, 75, 160} : Colour{175, 85, 0},
                        std::fabs(level));
  }
  return level > 0 ? BlendColours({250, 140, 110}, {140, 0, 20}, level)
                   : BlendColours({165, 180, 190}, kWhite, -level);
}

void AppendWords(std::string& bytes, std::initializer_list<size_t> words) {
  for (const size_t word : words) {
    for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(word >> shift);
  }
}

// BMP with a palette: every browser shows it, and it needs no compressor.
std::string EncodeBitmap(std::span<const float> levels, size_t columns, ColourMap colour_map) {
  constexpr size_t kColourCount = kNonFiniteIndex + 1;
  constexpr size_t kPixelDataOffset = 54 + (4 * kColourCount);
  constexpr size_t kOnePlaneOfEightBits = 0x80001;
  const size_t rows = levels.size() / columns;
  const size_t row_bytes = (columns + 3) / 4 * 4;
  std::string bytes = "BM";
  AppendWords(bytes, {kPixelDataOffset + (rows * row_bytes), 0, kPixelDataOffset});
  AppendWords(bytes, {40, columns, rows, kOnePlaneOfEightBits, 0, 0, 0, 0, kColourCount, 0});
  for (int index = 0; index <= kNonFiniteIndex; ++index) {
    const Colour colour = GetColour(index, colour_map);
    for (const double channel : {colour[2], colour[1], colour[0], 0.0}) {
      bytes += static_cast<char>(std::lround(channel));
    }
  }
  for (size_t row = rows; row-- > 0;) {
    for (const float level : levels.subspan(row * columns, columns)) {
      bytes += static_cast<char>(std::isnan(level) ? kNonFiniteIndex
                                                   : kSteps + std::lround(level * kSteps));
    }
    bytes.append(row_bytes - columns, '\0');
  }
  return bytes;
}

std::string FormatImageTag(std::string_view css_class, const std::string& bitmap) {
  return absl::StrCat("<img alt=\"\" class=\"", css_class, "\" src=\"data:image/bmp;base64,",
                      absl::Base64Escape(bitmap), "\">");
}

}  // namespace

std::string DrawHeatMap(std::span<const float> levels, int columns, ColourMap colour_map) {
  return FormatImageTag("plot", EncodeBitmap(levels, columns, colour_map));
}

std::string DrawColourBar(ColourMap colour_map) {
  std::vector<float> levels;
  for (int step = -kSteps; step <= kSteps; ++step)
    levels.push_back(static_cast<float>(step) / kSteps);
  return FormatImageTag("key", EncodeBitmap(levels, levels.size(), colour_map));
}

}  // namespace verifyop
