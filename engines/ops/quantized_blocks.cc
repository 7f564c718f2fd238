#include "engines/ops/quantized_blocks.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.h"
#include "engines/ops/block_formats.h"

namespace verifyop::core {
namespace {

constexpr int64_t kCacheBlockLength = 32;

enum class BlockScaleRule : uint8_t {
  kMagnitude,  // The largest magnitude maps to the highest level.
  kExtreme,    // The first value of the largest magnitude maps to the lowest level.
  kRange,      // The minimum maps to the lowest level, and the maximum to the highest.
  kFitted,     // Like kExtreme, on kNonLinearLevels. The stored scale is then fitted to the levels.
};

// Maps a block to levels, so that value = scale * level + offset.
struct BlockQuantizer {
  double GetOffset(std::span<const double> x) const {
    return rule == BlockScaleRule::kRange ? std::ranges::min(x) : 0;
  }

  double ComputeScale(std::span<const double> x) const {
    if (rule == BlockScaleRule::kRange) return (std::ranges::max(x) - GetOffset(x)) / highest;
    const double extreme = std::ranges::max(x, {}, [](double value) { return std::abs(value); });
    return rule == BlockScaleRule::kMagnitude ? std::abs(extreme) / highest : extreme / lowest;
  }

  double RoundToLevel(double position) const {
    if (rule == BlockScaleRule::kMagnitude) return std::round(position);
    if (rule != BlockScaleRule::kFitted) return std::min(std::floor(position + 0.5), highest);
    const auto is_nearer_to_lower = [=](double lower, double upper) {
      return position < (lower + upper) / 2;
    };
    const auto level = std::ranges::adjacent_find(kNonLinearLevels, is_nearer_to_lower);
    return level == kNonLinearLevels.end() ? highest : *level;
  }

  // `position_error` and `scale_error` stand for the rounding of a kernel's f32 arithmetic. They
  // are relative to the largest level and to the scale.
  void Quantize(std::span<const double> x, std::span<double> y, double position_error = 0,
                double scale_error = 0) const {
    const double offset = GetOffset(x);
    double scale = ComputeScale(x);
    for (size_t i = 0; i < x.size(); ++i)
      y[i] = RoundToLevel(scale == 0 ? 0 : (x[i] - offset) / scale + position_error * highest);
    if (rule == BlockScaleRule::kFitted && scale != 0) {
      // Least squares, with each value's square as its weight.
      double correlation = 0;
      double energy = 0;
      for (size_t i = 0; i < x.size(); ++i) {
        correlation += x[i] * x[i] * y[i] * x[i];
        energy += x[i] * x[i] * y[i] * y[i];
      }
      scale = correlation / energy;
    }
    scale = RoundToFormat(kF16, scale * (1 + scale_error));
    for (double& value : y) value = static_cast<float>(scale * value + RoundToFormat(kF16, offset));
  }

  BlockFormat format;
  BlockScaleRule rule;
  double lowest;
  double highest;
  double max_step = 1;  // Between adjacent levels.
};

constexpr auto kBlockQuantizers = std::to_array<BlockQuantizer>({
    {BlockFormat::kQ8_0, BlockScaleRule::kMagnitude, -127, 127},
    {BlockFormat::kQ4_0, BlockScaleRule::kExtreme, -8, 7},
    {BlockFormat::kQ5_0, BlockScaleRule::kExtreme, -16, 15},
    {BlockFormat::kQ4_1, BlockScaleRule::kRange, 0, 15},
    {BlockFormat::kQ5_1, BlockScaleRule::kRange, 0, 31},
    {BlockFormat::kIQ4_NL, BlockScaleRule::kFitted, kNonLinearLevels.front(),
     kNonLinearLevels.back(), 24},
});

const BlockQuantizer* FindBlockQuantizer(BlockFormat format) {
  const auto found = std::ranges::find(kBlockQuantizers, format, &BlockQuantizer::format);
  return found == kBlockQuantizers.end() ? nullptr : &*found;
}

}  // namespace

void UnpackBlocks::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  DecodeBlock(format_, x, y);
}

// Bytes are exact, or undefined if an index that selected them was out of range.
void UnpackBlocks::ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const {
  std::ranges::fill(errors, row.propagated_errors[0]);
}

void OptionalBlockQuantize::ComputeReferenceRow(std::span<const double> x,
                                                std::span<double> y) const {
  std::ranges::copy(x, y.begin());
}

// The bound is half the block's quantization step, plus the rounding of that step to f16.
void OptionalBlockQuantize::ComputeErrorBoundRow(const RowErrorQuery& row,
                                                 std::span<double> errors) const {
  double step = 0;
  for (const double x : row.x) step = std::max(step, std::abs(x) / 127);
  const double step_error = step > 0 ? std::min(kF16.Ulp(step) / 2 / step, 1.0) : 0;
  for (size_t i = 0; i < errors.size(); ++i) {
    const double magnitude = std::abs(row.x[i]);
    errors[i] = row.errors[i] + std::min(magnitude, step / 2) + step_error * magnitude;
  }
}

absl::StatusOr<PrimitivePtr> RoundToBlocks::Create(int64_t block_count, BlockFormat format) {
  if (FindBlockQuantizer(format) == nullptr) {
    return UnimplementedError("quantizing to ", Name(format),
                              " is not supported, only to q8_0, q4_0, q4_1, q5_0, q5_1 and iq4_nl");
  }
  return PrimitivePtr(new RoundToBlocks(block_count, format));
}

void RoundToBlocks::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  FindBlockQuantizer(format_)->Quantize(x, y);
}

// Only a value or a scale that is within f32 rounding of a tie may round the other way.
void RoundToBlocks::ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const {
  const BlockQuantizer& quantizer = *FindBlockQuantizer(format_);
  if (!std::ranges::all_of(row.x, [](double x) { return std::isfinite(x); })) {
    std::ranges::fill(errors, GetUndefinedBound(row.bound_kind));
    return;
  }
  // Inexact values can change the scale, and with it every level.
  if (const double max_error = ComputeMax(row.errors); max_error > 0) {
    const double step = std::abs(quantizer.ComputeScale(row.x)) * quantizer.max_step;
    std::ranges::fill(errors, step + 2 * max_error);
    return;
  }
  constexpr double kRoundingError = 8 * kF32.roundoff;
  std::ranges::fill(errors, 0);
  for (const double position_error : {-kRoundingError, kRoundingError}) {
    for (const double scale_error : {-kRoundingError, kRoundingError}) {
      std::array<double, kCacheBlockLength> y;
      quantizer.Quantize(row.x, y, position_error, scale_error);
      for (size_t i = 0; i < y.size(); ++i)
        errors[i] = std::max(errors[i], std::abs(y[i] - row.y[i]));
    }
  }
}

}  // namespace verifyop::core
