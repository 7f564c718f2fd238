#include "server/dialects/mlx/group_quantizer.h"

#include <algorithm>
#include <cmath>

#include "engines/ops/rounding.h"

namespace verifyop::core {
namespace {

struct GroupScale {
  float scale = 0;
  float bias = 0;
  uint8_t code = 0;  // Of a mini-float scale.
};

// The extreme of larger magnitude becomes the bias, and the scale is adjusted to make 0 exact.
GroupScale ComputeAffineScale(std::span<const double> x, int bits, double relative_error) {
  constexpr float kMinScale = 1e-7F;
  const auto low = static_cast<float>(std::ranges::min(x));
  const auto high = static_cast<float>(std::ranges::max(x));
  const float step = std::max((high - low) / static_cast<float>((1 << bits) - 1), kMinScale);
  if (bits == 1) return {step, low};
  const bool starts_at_low = std::abs(low) > std::abs(high);
  const float edge = starts_at_low ? low : high;
  const float scale = starts_at_low ? step : -step;
  const auto edge_code = static_cast<float>(std::rint(edge / scale * relative_error));
  return edge_code == 0 ? GroupScale{scale, 0} : GroupScale{edge / edge_code, edge};
}

// A power-of-two scale is rounded up, so that the largest weight does not saturate.
GroupScale ComputeMiniFloatScale(std::span<const double> x, const GroupFormat& format,
                                 double relative_error) {
  const MiniFloatFormat codes = GetMiniFloatFormat(format.code_dtype);
  const MiniFloatFormat scales = GetMiniFloatFormat(format.scale_dtype);
  double largest = 0;
  for (const double weight : x) largest = std::fmax(largest, std::abs(weight));
  const double exact = largest / codes.Decode(static_cast<uint8_t>(codes.max_code()));
  const uint8_t code =
      scales.Encode(exact / format.scale_factor * relative_error, /*saturate=*/true,
                    scales.is_exponent_only() ? RoundingMode::kUp : RoundingMode::kNearestEven);
  return {static_cast<float>(scales.Decode(code) * format.scale_factor), 0, code};
}

uint64_t EncodeWeight(const GroupFormat& format, double quotient) {
  if (format.is_affine()) {
    return static_cast<uint64_t>(
        std::fmin(std::fmax(std::rint(quotient), 0), (1 << format.bits) - 1));
  }
  return GetMiniFloatFormat(format.code_dtype).Encode(quotient, /*saturate=*/true);
}

}  // namespace

void GroupQuantizer::QuantizeRow(std::span<const double> x, double scale_error, double code_error,
                                 std::span<double> y) const {
  const GroupScale group = format_.is_affine() ? ComputeAffineScale(x, format_.bits, scale_error)
                                               : ComputeMiniFloatScale(x, format_, scale_error);
  if (part_ != Part::kWords) {
    const float scale = format_.is_affine() ? group.scale : static_cast<float>(group.code);
    y[0] = part_ == Part::kBias ? group.bias : scale;
    return;
  }
  uint64_t pending = 0;
  int pending_bits = 0;
  for (auto word = y.begin(); const double weight : x) {
    const float quotient =
        group.scale == 0 ? 0 : (static_cast<float>(weight) - group.bias) / group.scale;
    pending |= EncodeWeight(format_, quotient * code_error) << pending_bits;
    pending_bits += format_.bits;
    if (pending_bits < 32) continue;
    *word++ = static_cast<uint32_t>(pending);
    pending >>= 32;
    pending_bits -= 32;
  }
}

void GroupQuantizer::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  QuantizeRow(x, 1, 1, y);
}

void GroupQuantizer::ComputeErrorBoundRow(const RowErrorQuery& row,
                                          std::span<double> errors) const {
  // GPUs divide inexactly, and break ties away from zero.
  constexpr double kQuotientRoundoffs = 8;
  const bool is_float = format_.is_affine() && part_ != Part::kWords;
  std::ranges::fill(errors, is_float ? kQuotientRoundoffs * kF32.roundoff * std::abs(row.y[0]) : 0);
  if (row.bound_kind != BoundKind::kUncapped) return;
  if (!std::isfinite(ComputeSum(row.x)) || ComputeMax(row.propagated_errors) > 0) {
    std::ranges::fill(errors, kInf);
    return;
  }
  // On the CPU, the mini-float modes compute in the dtype of the weights.
  const double margin =
      std::max(kQuotientRoundoffs * kF32.roundoff,
               format_.is_affine() ? 0 : 2 * GetFloatFormat(rows().dtype).roundoff);
  ScratchBuffer alternative(errors.size());
  for (const double scale_error : {1 - margin, 1.0, 1 + margin}) {
    for (const double code_error : {1 - margin, 1 + margin}) {
      QuantizeRow(row.x, scale_error, code_error, alternative);
      for (size_t i = 0; i < errors.size(); ++i) {
        if (alternative[i] != row.y[i]) errors[i] = kInf;
      }
    }
  }
}

}  // namespace verifyop::core
