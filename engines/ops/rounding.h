// Helpers shared by all error models. docs/error-models.md has the derivations.

#ifndef VERIFYOP_ENGINES_OPS_ROUNDING_H_
#define VERIFYOP_ENGINES_OPS_ROUNDING_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "absl/container/fixed_array.h"
#include "engines/arithmetic.h"
#include "engines/ops/primitive.h"
#include "engines/ops/sum.h"
#include "engines/simd_loops.h"

namespace verifyop::core {

inline constexpr double kInf = std::numeric_limits<double>::infinity();

// An uninitialised buffer. Large ones are on the heap, because reads of lazy tensors nest deeply.
using ScratchBuffer = absl::FixedArray<double, 16>;

// How a maximum, or a function built on one, handles NaN.
enum class NanRule : uint8_t {
  kUnspecified,  // Kernels may keep or drop it.
  kPropagates,
};

// The value range of an integer dtype, or the finite range of a mini-float.
struct IntegerRange {
  double lowest;
  double highest;
};
IntegerRange GetIntegerRange(DType dtype);

// The bound of an element that the framework leaves undefined.
inline double GetUndefinedBound(BoundKind bound_kind) {
  return bound_kind == BoundKind::kUncapped ? kInf : 0;
}

// Returns `error`, limited to kAllowanceCap * `scale` unless `bound_kind` is kUncapped.
inline double CapError(double error, double scale, BoundKind bound_kind) {
  return bound_kind == BoundKind::kUncapped ? error : SimdMin(kAllowanceCap * scale, error);
}

// Maps an overflowed `error` to GetUndefinedBound(), since an infinite allowance would accept any
// value, and NaN to 0.
inline double SanitizeError(double error, BoundKind bound_kind) {
  return error <= kF64.max ? error : std::isnan(error) ? 0 : GetUndefinedBound(bound_kind);
}

// As above, for a result of `dtype`. Integer arithmetic does not round, so only the operands'
// propagated errors remain, as whole numbers.
inline double SanitizeError(double error, BoundKind bound_kind, DType dtype) {
  const bool is_float = IsFloat(dtype) || IsMiniFloat(dtype);
  return SanitizeError(is_float ? error : std::max(std::ceil(error - 0.01), 0.0), bound_kind);
}

// Returns the roundoff of the steps inside a function. No hardware evaluates one in bf16: kernels
// use f32, and round a few times at most.
inline double GetInternalRoundoff(const ArithmeticModel& arithmetic) {
  return std::min(arithmetic.values.roundoff, 0x1p-10);
}

// Returns the absolute error of a logarithm computed with `roundoff`. Table-based f32
// implementations, like oneDNN's, reach 62 roundoffs.
inline double ComputeLogError(double roundoff) {
  return 8 * roundoff + 64 * std::min(roundoff, kF32.roundoff);
}

// Returns a power of two near `largest`, as a divisor that keeps squares in range.
inline double GetPowerOfTwoScale(double largest) {
  return largest > kF64.min_normal ? std::ldexp(1.0, std::ilogb(largest)) : 1;
}

// Rounds `x` to `format`. Returns infinity on overflow.
inline double RoundToFormat(const FloatFormat& format, double x) {
  return format.Overflows(x) ? std::copysign(kInf, x) : format.Round(x);
}

// Returns the error of a kernel's copy of `x` in `format`. An exact value rounds to nearest; if
// `is_computed`, it has `propagated_error` and may round either way.
inline double ComputeOperandError(double x, bool is_computed, double propagated_error,
                                  const FloatFormat& format) {
  const double magnitude = std::abs(x);
  const double ulp = format.Ulp(magnitude + propagated_error);
  const double rounding = is_computed ? ulp / 2 : std::abs(std::rint(x / ulp) * ulp - x);
  const double flushed = magnitude < format.min_normal ? magnitude : 0;
  const double error = propagated_error + (rounding > flushed ? rounding : flushed);
  return magnitude <= kF64.max ? error : 0.0;
}

// Returns whether an estimate may treat `input` as exact: it has no propagated error, and its dtype
// is no more precise than `format`.
inline bool CanAssumeExact(const ErrorQuery& query, size_t input, const FloatFormat& format) {
  return query.result.present() && !query.input_errors[input].present() &&
         GetFloatFormat(query.inputs[input].dtype()).roundoff >= format.roundoff;
}

// Replaces the propagated `errors` of `x` with ComputeOperandError().
void AddOperandRounding(std::span<const double> x, bool is_computed, FloatFormat format,
                        std::span<double> errors);

// Reads as Tensor::Read does. An absent tensor reads as zeros.
void ReadOrZero(const Tensor& tensor, int64_t first, std::span<double> values, int64_t stride = 1);

// Returns `arithmetic` without the narrow factors and truncation of matrix units, which plain sums
// do not use.
ArithmeticModel ToPlainSumArithmetic(ArithmeticModel arithmetic);

// Returns a fast model of a plain sum of `term_count` independent terms, if `query` requests an
// estimate.
std::optional<SumErrorModel> MakeSumErrorEstimate(const ErrorQuery& query, int64_t term_count,
                                                  const ArithmeticModel& arithmetic);

// The error of adding up `terms`, their own rounding included; by `estimate` if there is one.
double ComputePlainSumError(std::span<const double> terms, const ArithmeticModel& arithmetic,
                            BoundKind bound_kind, const std::optional<SumErrorModel>& estimate);
double SimulateNaivePlainSum(std::span<const double> terms, const ArithmeticModel& arithmetic);

double ComputeSum(std::span<const double> terms);
// Returns the maximum of `values`: NaN if any is NaN, and -infinity if it is empty.
double ComputeMax(std::span<const double> values);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_ROUNDING_H_
