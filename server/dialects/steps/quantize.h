// Quantization and dequantization steps, for any dialect. A quantized operator lowers to
// DequantizeInput(), its float steps, and QuantizeOutput().

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_QUANTIZE_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_QUANTIZE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engines/ops/function.h"
#include "engines/ops/map.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// real = (stored - zero_point) * scale
struct AffineQuantization {
  Value scale;
  Value zero_point;  // Absent means 0.

  // Shapes `scale` and `zero_point` to broadcast against `x`. Each is a scalar or a vector along
  // `axis`. If `block` > 0, each has x's shape, but one value per `block` elements of `axis`.
  absl::StatusOr<AffineQuantization> AlignTo(OpLowering& op, const Value& x, int64_t axis,
                                             int64_t block = 0) const;
};

// x - zero_point, as i32. It is i64 if `x` is, and f32 if `x` is a mini-float.
absl::StatusOr<Value> SubtractZeroPoint(OpLowering& op, const Value& x, const Value& zero_point);

absl::StatusOr<Value> Dequantize(OpLowering& op, const Value& x, const AffineQuantization& affine,
                                 DType dtype = DType::kF32);

// To an integer `dtype`, saturates, and `rounding` is kQuantize, kQuantizeAway or kRequantize. To a
// mini-float, rounds to nearest even and applies `overflow`.
absl::StatusOr<Value> Quantize(
    OpLowering& op, const Value& x, const AffineQuantization& affine, DType dtype,
    ElementwiseFunction rounding,
    MiniFloatRounding::Overflow overflow = MiniFloatRounding::Overflow::kSaturate);

// Returns input `index`, dequantized to f32 if it has affine or block quantization.
absl::StatusOr<Value> DequantizeInput(OpLowering& op, size_t index);

// Quantizes `y` with the parameters of the caller's output `index`, if it has any. `dtype` is used
// if the caller sent no tensor for that output.
absl::StatusOr<Value> QuantizeOutput(
    OpLowering& op, const Value& y, size_t index, DType dtype,
    ElementwiseFunction rounding = ElementwiseFunction::kRequantize);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_QUANTIZE_H_
