#include "server/dialects/tflite/fixed_point.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/spatial.h"

namespace verifyop::core {
namespace {

using enum ElementwiseFunction;

// An int16 lookup table has one linear segment for each run of kSegmentLength inputs.
constexpr int kSegmentLength = 128;
constexpr int kSegmentCount = 512;
constexpr int kInt16Offset = 32768;

// Returns the function that the int16 kernel of `builtin` reads from a table over its input range.
std::optional<ElementwiseFunction> FindTabulatedFunction(const OpLowering& op,
                                                         std::string_view builtin) {
  if (builtin == "EXP") return kExp;
  if (builtin == "LOG") return kLog;
  if (builtin == "RSQRT") return kRsqrt;
  if (builtin == "GELU") return op.GetFlag("approximate") ? kGeluTanh : kGelu;
  return std::nullopt;
}

// Returns the error bound of each segment of the table of `function`. Zero points are 0 in int16.
Floats ComputeSegmentErrors(ElementwiseFunction function, double input_scale, double output_scale) {
  Floats x(kSegmentCount * kSegmentLength + 1);
  // The tables of log and rsqrt repeat the limit at 0 for negative inputs.
  const double min_input = function == kLog || function == kRsqrt ? 0 : -kInt16Offset;
  for (int i = 0; i < std::ssize(x); ++i)
    x[i] = input_scale * std::max<double>(i - kInt16Offset, min_input);
  Floats y(x.size());
  GetFunctionDef(function).evaluate(
      {.values = {x.data(), x.data(), x.data()}, .count = std::ssize(x)}, y.data());
  for (double& value : y)
    value = std::clamp(value, -kInt16Offset * output_scale, kInt16Offset * output_scale);

  Floats errors(kSegmentCount);
  double next_deviation = 0;
  for (int64_t segment = kSegmentCount - 1; segment >= 0; --segment) {
    const double* samples = &y[segment * kSegmentLength];
    const double slope = (samples[kSegmentLength] - samples[0]) / kSegmentLength;
    double deviation = 0;
    for (int i = 1; i < kSegmentLength; ++i)
      deviation = std::max(deviation, std::abs(samples[0] + i * slope - samples[i]));
    // Each entry is biased by half the deviation of the segment that it starts. The entries are up
    // to one input step from their nominal positions, and are scaled and rounded.
    errors[segment] =
        deviation + std::max(deviation, next_deviation) / 2 + std::abs(slope) + 2 * output_scale;
    next_deviation = deviation;
  }
  return errors;
}

absl::StatusOr<Value> ComputeTableError(OpLowering& op, ElementwiseFunction function) {
  const Value errors = op.AddConstant(Tensor::FromValues(
      DType::kF32, {kSegmentCount},
      ComputeSegmentErrors(function, op.context().input_quantization[0].scales[0],
                           op.context().output_quantization[0].scales[0])));
  ABSL_ASSIGN_OR_RETURN(
      const Value segments,
      Apply(op, kFloorDiv,
            {Apply(op, kAdd, {op.input(0), kInt16Offset}, DType::kI32), kSegmentLength}));
  return GatherAlong(op, errors, segments, 0);
}

// Each exponential has an absolute error, mostly because its table ends at exp(-10), which is 1.5
// steps. The denominator adds those of the whole row, and the largest of `y` is its reciprocal.
absl::StatusOr<Value> ComputeSoftmaxError(OpLowering& op, const Value& y) {
  constexpr double kTermError = 2.5 * 0x1p-15;
  constexpr double kRelativeError = 0x1p-12;  // Of interpolating in the two tables.
  const auto row_length = static_cast<double>(y.shape.back());
  return Apply(
      op, kMulAdd,
      {Apply(op, {kAffine, kTermError * row_length, kTermError}, {y}),
       ReduceOver(op, y, {-1}, Reduction::kMax, true), Apply(op, {kAffine, kRelativeError}, {y})});
}

// The kernel rounds its coordinate step to 10 fractional bits, so the coordinates drift along each
// axis. Returns the effect of that drift on `y`, the exact resize of the images `x`.
absl::StatusOr<Value> ComputeResizeError(OpLowering& op, const Value& x, const Value& y) {
  constexpr double kOne = 1024;
  std::vector<ResizedAxis> axes;
  for (const int64_t axis : {1, 2}) {
    const int64_t size = y.shape[axis];
    const int64_t inset = op.GetFlag("align_corners") && size > 1 ? 1 : 0;
    const double step = std::round(kOne * static_cast<double>(x.shape[axis] - inset) /
                                   static_cast<double>(size - inset));
    const double offset = op.GetFlag("half_pixel_centers") ? std::floor(step / 2) / kOne - 0.5 : 0;
    axes.push_back({axis, {.size = size, .step = step / kOne, .post_offset = offset}});
  }
  const absl::StatusOr<Value> drifted = Resize(op, x, std::move(axes), {{Interpolation::kLinear}});
  return Apply(op, kAbs, {Apply(op, kSub, {drifted, y})});
}

// The kernel of MEAN rounds the input's zero point to a whole step of the output. Returns by how
// much that error exceeds its average, which the judge allows for any reduction.
double ComputeMeanOffsetError(const Quantization& input, double output_scale) {
  constexpr double kAverageError = 0.25;
  if (input.zero_points.empty()) return 0;
  const double steps = static_cast<double>(input.zero_points[0]) * input.scales[0] / output_scale;
  return (std::abs(steps - std::round(steps)) - kAverageError) * output_scale;
}

}  // namespace

absl::StatusOr<Value> AllowFixedPointError(OpLowering& op, std::string_view builtin, const Value& x,
                                           const Value& y) {
  const LoweringContext& context = op.context();
  if (!op.IsOutputRequested(0) || context.output_quantization[0].scales.empty()) return y;
  // QuantizeOutput() reports an invalid scale.
  if (!(context.output_quantization[0].scales[0] > 0)) return y;
  const size_t data_index = builtin == "TRANSPOSE_CONV" ? 2 : 0;
  const DType dtype = op.input(data_index).dtype;
  if (context.input_quantization[data_index].scales.empty()) return y;
  if (builtin == "RESIZE_BILINEAR" && IsSignedInteger(dtype))
    return AllowAbsoluteError(op, y, ComputeResizeError(op, x, y));
  if (builtin == "MEAN") {
    const double error = ComputeMeanOffsetError(context.input_quantization[0],
                                                context.output_quantization[0].scales[0]);
    return error > 0 ? AllowAbsoluteError(op, y, error) : y;
  }
  if (dtype != DType::kI16) return y;

  if (builtin == "TANH" || builtin == "LOGISTIC")
    return AllowAbsoluteError(op, y, kInt16ActivationError);
  if (builtin == "SOFTMAX") return AllowAbsoluteError(op, y, ComputeSoftmaxError(op, y));
  if (const std::optional<ElementwiseFunction> function = FindTabulatedFunction(op, builtin))
    return AllowAbsoluteError(op, y, ComputeTableError(op, *function));
  // A 64-bit accumulator is rescaled by a multiplier of only 15 bits.
  constexpr auto kWideAccumulatorOps = std::to_array<std::string_view>(
      {"BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"});
  if (std::ranges::contains(kWideAccumulatorOps, builtin))
    return AllowAbsoluteError(op, y, Apply(op, {kAffine, 0x1p-15}, {y}));
  return y;
}

}  // namespace verifyop::core
