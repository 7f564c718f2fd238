#include "engines/program/approximations.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engines/blocks.h"
#include "engines/ops/conv.h"
#include "engines/ops/deviations.h"
#include "engines/ops/map.h"
#include "engines/ops/reduce.h"
#include "engines/ops/softmax.h"

namespace verifyop::core {
namespace {

// A table's linear interpolation errs by spacing^2 / 8 times the function's curvature.
constexpr double kMaxTableError = 0x1p-7;

// By how much the output transform of F(6x6, 3x3) amplifies the rounding of one transformed sum.
struct WinogradGain {
  double mean;    // Over a tile.
  double corner;  // At the tile's worst element.
};
// With the interpolation points 0, 1, 2 and 1/2, which are the best known.
constexpr WinogradGain kHalfPrecisionGain = {21, 46};
// With the points 0, 1, 2 and 3, which only a wider format can afford.
constexpr WinogradGain kFullPrecisionGain = {965, 5109};

const MapParams* GetMapParams(const ProgramStep& step) {
  const auto* map = dynamic_cast<const Map*>(step.primitive.get());
  return map != nullptr ? &map->params() : nullptr;
}

bool IsWinogradCandidate(const ProgramStep& step) {
  const auto* conv = dynamic_cast<const Conv*>(step.primitive.get());
  return conv != nullptr && ElementCount(conv->kernel_shape()) > 1 &&
         std::ranges::all_of(conv->params().windows,
                             [](const Window& window) { return window.stride == 1; });
}

// Returns the largest knot spacing, a power of two, that keeps a table for `step` within
// kMaxTableError, or nullopt if `step` is not an activation.
std::optional<double> GetKnotSpacing(const ProgramStep& step) {
  using enum ElementwiseFunction;
  const MapParams* params = GetMapParams(step);
  switch (params != nullptr ? params->function : kCast) {
    case kSigmoid:
    case kSoftplus:
      return 0.5;
    case kTanh:
    case kErf:
    case kGelu:
    case kGeluTanh:
    case kMish:
      return 0.25;
    case kSwish:
      return 0.25 / std::max(std::abs(params->alpha), 1.0);
    default:
      return std::nullopt;
  }
}

// The error of a function in units of its polynomial's error, at the operand x with the result y.
struct PolynomialGain {
  double constant = 0;
  double per_operand = 0;  // Times |x|.
  double per_result = 0;   // Times |y|.
};

std::optional<PolynomialGain> GetPolynomialGain(const ProgramStep& step) {
  using enum ElementwiseFunction;
  if (const auto* softmax = dynamic_cast<const Softmax*>(step.primitive.get()))
    return softmax->logarithm() ? PolynomialGain{.constant = 2} : PolynomialGain{.per_result = 2};
  if (const auto* reduce = dynamic_cast<const Reduce*>(step.primitive.get());
      reduce != nullptr && reduce->reduction() == Reduction::kLogSumExp)
    return PolynomialGain{.constant = 2};
  const MapParams* params = GetMapParams(step);
  switch (params != nullptr ? params->function : kCast) {
    case kExp:
    case kExp2:
    case kSigmoid:
    case kSwish:
      return PolynomialGain{.per_result = 1};
    case kLog:
    case kLog2:
    case kLog10:
    case kSoftplus:
    case kTanh:
    case kErf:
      return PolynomialGain{.constant = 1};
    case kElu:
    case kSelu:
    case kCelu:
      return PolynomialGain{.constant = std::abs(params->alpha) * std::max(params->beta, 1.0)};
    case kGelu:
    case kGeluTanh:
    case kMish:
      return PolynomialGain{.per_operand = 0.5};
    default:
      return std::nullopt;
  }
}

Tensor MakePolynomialBound(const PolynomialGain& gain, const StepTensors& tensors) {
  const Tensor operand = gain.per_operand > 0 ? tensors.first_input : Tensor();
  return Tensor::MakeLazy(tensors.result.shape(), [=, result = tensors.result](
                                                      int64_t first, std::span<double> bounds) {
    ScratchBuffer x(bounds.size());
    ReadOrZero(operand, first, x);
    result.Read(first, bounds);
    for (size_t i = 0; i < bounds.size(); ++i) {
      const double units =
          gain.constant + gain.per_operand * std::abs(x[i]) + gain.per_result * std::abs(bounds[i]);
      bounds[i] = SanitizeError(kPolynomialError * units, BoundKind::kPerElement);
    }
  });
}

// Returns the standard deviation of one transformed sum, relative to its term norm.
double GetTransformedSumError(const ProgramStep& step, const ArithmeticModel& arithmetic) {
  // The weight is rounded once, the input four times and the sum three times in the transforms.
  constexpr double kTransformRoundingCount = 8;
  constexpr double kMeanSigmaPerRoundoff = 0.75 * std::numbers::inv_sqrt3;
  const auto& conv = dynamic_cast<const Conv&>(*step.primitive);
  const int64_t channel_count = conv.params().x[1] / conv.params().groups;
  return kMeanSigmaPerRoundoff *
         std::hypot(std::sqrt(kTransformRoundingCount) * arithmetic.factors.roundoff,
                    std::sqrt(static_cast<double>(channel_count) / 2) * arithmetic.sums.roundoff);
}

WinogradGain GetWinogradGain(const ArithmeticModel& arithmetic) {
  return arithmetic.factors.roundoff > kF32.roundoff ? kHalfPrecisionGain : kFullPrecisionGain;
}

enum class PlaneStatistic : uint8_t { kRms, kMax };

// Returns a lazy tensor whose elements are `factor` times `statistic` of their plane of
// `term_norm`. The transforms mix the errors of a tile, whose size and position are unknown.
Tensor BroadcastPlaneNorms(const Tensor& term_norm, PlaneStatistic statistic, double factor) {
  const int64_t plane_size = std::max<int64_t>(ElementCount(term_norm.shape(), 2), 1);
  const Tensor plane_norms = Materialize(
      DType::kF64, {term_norm.size() / plane_size}, plane_size,
      [&](int64_t first_plane, std::span<double> norms) {
        std::vector<double> plane(plane_size);
        for (double& norm : norms) {
          term_norm.Read(first_plane++ * plane_size, plane);
          norm = factor * (statistic == PlaneStatistic::kMax
                               ? ComputeMax(plane)
                               : std::sqrt(Dot(plane, plane) / static_cast<double>(plane_size)));
        }
      });
  return Tensor::MakeLazy(term_norm.shape(), [=](int64_t first, std::span<double> values) {
    while (!values.empty()) {
      const int64_t count = std::min<int64_t>(std::ssize(values), plane_size - first % plane_size);
      std::ranges::fill(values.first(count), plane_norms.At(first / plane_size));
      values = values.subspan(count);
      first += count;
    }
  });
}

// Adds the error of interpolating linearly between the knots (k + phase) * spacing.
Tensor AddTableError(const MapParams& params, const StepTensors& tensors, double spacing,
                     double phase) {
  return Tensor::MakeLazy(tensors.result.shape(), [=](int64_t first, std::span<double> values) {
    const size_t count = values.size();
    ScratchBuffer x(3 * count);  // The operands, the knots below them, and the knots above.
    ScratchBuffer y(3 * count);
    tensors.first_input.Read(first, std::span(x).first(count));
    for (size_t i = 0; i < count; ++i) {
      x[count + i] = (std::floor(x[i] / spacing - phase) + phase) * spacing;
      x[2 * count + i] = x[count + i] + spacing;
    }
    GetFunctionDef(params.function)
        .evaluate({.values = {x.data(), x.data(), x.data()},
                   .alpha = params.alpha,
                   .beta = params.beta,
                   .count = std::ssize(x)},
                  y.data());
    tensors.result.Read(first, values);
    for (size_t i = 0; i < count; ++i) {
      const double error =
          std::lerp(y[count + i], y[2 * count + i], (x[i] - x[count + i]) / spacing) - y[i];
      if (std::isfinite(error)) values[i] += error;
    }
  });
}

}  // namespace

bool CanUseApproximation(const ProgramStep& step, Approximation approximation) {
  if (!IsFloat(step.result.dtype)) return false;
  switch (approximation) {
    case Approximation::kWinograd:
      return IsWinogradCandidate(step);
    case Approximation::kTableActivations:
      return GetKnotSpacing(step).has_value();
    case Approximation::kPolynomialExp:
      return GetPolynomialGain(step).has_value();
  }
  return false;
}

ApproximationSet ListUsableApproximations(const Program& program, const Value& output) {
  using enum Approximation;
  const std::vector<bool> live = program.FindLiveSteps({output});
  ApproximationSet usable;
  for (const ProgramStep& step : program.steps()) {
    for (const Approximation approximation : {kWinograd, kTableActivations, kPolynomialExp}) {
      if (live[step.result.step] && CanUseApproximation(step, approximation))
        usable.insert(approximation);
    }
  }
  return usable;
}

Tensor MakeApproximationBound(const ProgramStep& step, Approximation approximation,
                              const StepTensors& tensors, const ArithmeticModel& arithmetic) {
  if (approximation == Approximation::kPolynomialExp)
    return MakePolynomialBound(GetPolynomialGain(step).value_or(PolynomialGain()), tensors);
  if (approximation == Approximation::kTableActivations) {
    return Tensor::MakeLazy(step.result.shape, [](int64_t /*first*/, std::span<double> bounds) {
      std::ranges::fill(bounds, kMaxTableError);
    });
  }
  const double relative_bound =
      kSigmaCount * GetWinogradGain(arithmetic).corner * GetTransformedSumError(step, arithmetic);
  return BroadcastPlaneNorms(tensors.term_norm, PlaneStatistic::kMax,
                             std::min(relative_bound, kAllowanceCap));
}

Tensor SimulateApproximation(const ProgramStep& step, Approximation approximation,
                             const StepTensors& tensors, const KernelVariant& variant) {
  const KernelVariant kernel = SpecializeVariant(variant, step);
  const uint64_t seed = ~kernel.seed;  // Independent of the step's rounding errors.
  if (approximation == Approximation::kPolynomialExp) {
    return AddNoise(tensors.result,
                    MakeApproximationBound(step, approximation, tensors, kernel.arithmetic), seed,
                    /*is_systematic=*/kernel.fuses);
  }
  if (approximation == Approximation::kTableActivations) {
    return AddTableError(*GetMapParams(step), tensors, GetKnotSpacing(step).value_or(1),
                         kernel.grid_scale - 1);
  }
  const double deviation =
      GetWinogradGain(kernel.arithmetic).mean * GetTransformedSumError(step, kernel.arithmetic);
  return AddNoise(
      tensors.result,
      BroadcastPlaneNorms(tensors.term_norm, PlaneStatistic::kRms, std::numbers::sqrt3 * deviation),
      seed);
}

}  // namespace verifyop::core
