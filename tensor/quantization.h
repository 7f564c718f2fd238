// How a tensor of integers represents real values.

#ifndef VERIFYOP_TENSOR_QUANTIZATION_H_
#define VERIFYOP_TENSOR_QUANTIZATION_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "tensor/dtype.h"

namespace verifyop {

// ggml's formats, which keep the scales inside each block. Enumerator values match the proto.
enum class BlockFormat : uint8_t {
  kNone,
  kQ8_0,
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ2_K,
  kQ3_K,
  kQ4_K,
  kQ5_K,
  kQ6_K,
  kIQ4_NL,
  kIQ4_XS,
  kMXFP4,
  kNVFP4,
  kIQ1_S,
  kIQ1_M,
  kIQ2_XXS,
  kIQ2_XS,
  kIQ2_S,
  kIQ3_XXS,
  kIQ3_S,
  kTQ1_0,
  kTQ2_0,
  kPTQ1_0,
  kQ1_0,
  kQ2_0,
};

struct BlockFormatInfo {
  std::string_view name;
  int64_t values_per_block;
  int64_t bytes_per_block;
};

// In the order of BlockFormat.
inline constexpr std::array<BlockFormatInfo, 27> kBlockFormatInfos = {{
    {"", 1, 1},           {"q8_0", 32, 34},     {"q4_0", 32, 18},    {"q4_1", 32, 20},
    {"q5_0", 32, 22},     {"q5_1", 32, 24},     {"q2_k", 256, 84},   {"q3_k", 256, 110},
    {"q4_k", 256, 144},   {"q5_k", 256, 176},   {"q6_k", 256, 210},  {"iq4_nl", 32, 18},
    {"iq4_xs", 256, 136}, {"mxfp4", 32, 17},    {"nvfp4", 64, 36},   {"iq1_s", 256, 50},
    {"iq1_m", 256, 56},   {"iq2_xxs", 256, 66}, {"iq2_xs", 256, 74}, {"iq2_s", 256, 82},
    {"iq3_xxs", 256, 98}, {"iq3_s", 256, 110},  {"tq1_0", 256, 54},  {"tq2_0", 256, 66},
    {"ptq1_0", 128, 28},  {"q1_0", 128, 18},    {"q2_0", 64, 18},
}};

inline constexpr auto kBlockFormatNames = GetRowNames(kBlockFormatInfos);

constexpr const BlockFormatInfo& GetBlockFormatInfo(BlockFormat format) {
  return kBlockFormatInfos[static_cast<size_t>(format)];
}

constexpr std::string_view Name(BlockFormat format) { return GetBlockFormatInfo(format).name; }

// `name` is ggml's name in lower case.
constexpr std::optional<BlockFormat> ParseBlockFormat(std::string_view name) {
  for (size_t i = 0; i < kBlockFormatNames.size(); ++i) {
    if (kBlockFormatNames[i] == name) return static_cast<BlockFormat>(i);
  }
  return std::nullopt;
}

// The mapping from stored integers to real values: scale * (stored - zero_point).
struct Quantization {
  bool present() const { return !scales.empty() || block_format != BlockFormat::kNone; }

  std::vector<double> scales;        // One for the tensor, or one for each index of `axis`.
  std::vector<int64_t> zero_points;  // As many as `scales`; none means 0.
  int64_t axis = 0;
  // Replaces the other fields. The tensor is then u8, and its last axis counts the bytes of a row.
  BlockFormat block_format = BlockFormat::kNone;
  // If positive, each run of `block_size` indices of `axis` shares a scale. `scales` is then
  // row-major in the tensor's shape, with the size of `axis` divided by `block_size`, rounding up.
  int64_t block_size = 0;
};

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_QUANTIZATION_H_
