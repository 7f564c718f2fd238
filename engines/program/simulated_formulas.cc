#include "engines/program/simulated_formulas.h"

#include <algorithm>
#include <numbers>
#include <vector>

#include "engines/ops/kernel_constants.h"
#include "engines/ops/normalize.h"
#include "engines/ops/reduce.h"
#include "engines/ops/running_reduction.h"
#include "engines/ops/softmax.h"

namespace verifyop::core {
namespace {

// Kernels add a correction to a power of two. The correction is subnormal before the result is.
double SimulateExp(double x, const Rounder& round) {
  const double exponent = round(x * round(std::numbers::log2e));
  const double power = std::exp2(std::rint(exponent));
  const double result = std::exp2(exponent);
  return round(std::abs(result - power) < round.flush_below ? power : result);
}

// Vector units refine an estimate with a Newton step.
double SimulateReciprocal(double x, const Rounder& round) {
  const double estimate = round(1 / x);
  return round(estimate * round(2 - round(x * estimate)));
}

double SimulateSigmoid(double x, const Rounder& round) {
  const double exponential = SimulateExp(-std::abs(x), round);
  return round((x < 0 ? exponential : 1) * SimulateReciprocal(round(1 + exponential), round));
}

// Cancels near 0.
double SimulateTanh(double x, const Rounder& round) {
  return round(1 - round(2 / round(1 + SimulateExp(2 * x, round))));
}

// Formula 7.1.26 of Abramowitz and Stegun. Its polynomial cancels, and so does the result near 0.
double SimulateErf(double x, const Rounder& round) {
  const double t = SimulateReciprocal(round(1 + round(round(0.3275911) * std::abs(x))), round);
  double polynomial = 0;
  for (const double coefficient :
       {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592})
    polynomial = round(round(polynomial + round(coefficient)) * t);
  return std::copysign(1.0, x) * round(1 - round(polynomial * SimulateExp(-round(x * x), round)));
}

double SimulateSoftplus(double x, const Rounder& round) {
  return round(std::max(x, 0.0) + round(std::log(round(1 + SimulateExp(-std::abs(x), round)))));
}

double SimulateElu(double x, double alpha, double exponent, const Rounder& round) {
  return x < 0 ? round(round(alpha) * round(SimulateExp(exponent, round) - 1)) : x;
}

double SimulateAffine(double x, double alpha, double beta, const Rounder& round) {
  return round(round(round(alpha) * x) + round(beta));
}

// Returns the rounder for the operations within a row formula.
Rounder MakeIntermediateRounder(const KernelVariant& variant) {
  const FloatFormat& values = variant.arithmetic.values;
  return {variant.fuses && values != kF64 ? kF32 : values, variant};
}

// A running sum in the accumulator format of a variant, which it holds multiplied by `scale`.
struct SumAccumulator {
  explicit SumAccumulator(const KernelVariant& variant)
      : format(variant.arithmetic.sums),
        scale(variant.grid_scale),
        flush_below(variant.flushes_results ? format.min_normal * scale : 0),
        truncates(variant.arithmetic.may_truncate && variant.truncates_factors) {}

  double Add(double total, double term) const {
    total += term * scale;
    total = truncates ? format.Truncate(total) : format.Round(total);
    return std::abs(total) < flush_below ? 0.0 : total;
  }

  FloatFormat format;
  double scale;
  double flush_below;
  bool truncates;
};

double SimulateRowSum(std::span<const double> terms, const KernelVariant& variant) {
  constexpr int64_t kStride = 16;
  if (variant.lane_count == 1)
    return SimulateSum(terms, 0, variant.sum_order == 2 ? kStride : 1, variant);
  const SumAccumulator accumulator(variant);
  std::vector<double> totals(variant.lane_count);
  RunVectorized([=, totals = totals.data(), lane_count = variant.lane_count] {
    for (int64_t first = 0; first < std::ssize(terms); first += lane_count) {
      const int64_t count = std::min(lane_count, std::ssize(terms) - first);
#pragma omp simd
      for (int64_t lane = 0; lane < count; ++lane)
        totals[lane] = accumulator.Add(totals[lane], terms[first + lane]);
    }
  });
  for (double& total : totals) total /= accumulator.scale;
  return SimulateSum(totals, 0, 1, variant);
}

void SimulateSoftmaxRow(bool logarithm, std::span<const double> x, const KernelVariant& variant,
                        std::span<double> y) {
  const Rounder round = MakeIntermediateRounder(variant);
  const double largest = ComputeMax(x);
  ForEachLane(std::ssize(x), [=](int64_t i) { y[i] = SimulateExp(round(x[i] - largest), round); });
  const double total = SimulateRowSum(y, variant);
  // Some kernels subtract largest + log(total) as one number.
  const double shift = logarithm ? round(largest + round(std::log(total))) : 0;
  const double reciprocal = round(1 / total);
  for (size_t i = 0; i < x.size(); ++i) y[i] = logarithm ? x[i] - shift : y[i] * reciprocal;
}

void SimulateNormalizeRow(const NormalizeParams& params, std::span<const double> x,
                          const KernelVariant& variant, std::span<double> y) {
  const Rounder round = MakeIntermediateRounder(variant);
  const Rounder round_sum(variant.arithmetic.sums, variant);
  const auto count = static_cast<double>(x.size());
  const auto compute_mean_square = [&](double centre) {
    std::vector<double> squares(x.size());
    ForEachLane(std::ssize(x), [=, squares = squares.data()](int64_t i) {
      const double deviation = round(x[i] - centre);
      squares[i] = deviation * deviation;
    });
    if (!variant.fuses) {
      ForEachLane(std::ssize(x),
                  [=, squares = squares.data()](int64_t i) { squares[i] = round_sum(squares[i]); });
    }
    return round_sum(SimulateRowSum(squares, variant) / count);
  };
  const double mean = params.centred ? round(SimulateRowSum(x, variant) / count) : 0;
  double variance = compute_mean_square(mean);
  if (params.centred && variant.reorders) {
    const double max_error = kOnePassFraction * (variance + params.epsilon);
    variance +=
        std::max(-max_error,
                 std::min(compute_mean_square(0) - round_sum(mean * mean) - variance, max_error));
  }
  const double factor = round(1 / std::sqrt(round_sum(variance + round_sum(params.epsilon))));
  if (params.factor_only) {
    y[0] = factor;
  } else if (variant.reorders) {
    ForEachLane(std::ssize(y), [=, shift = round(mean * factor)](int64_t i) {
      y[i] = round(x[i] * factor) - shift;
    });
  } else {
    ForEachLane(std::ssize(y), [=](int64_t i) { y[i] = round(x[i] - mean) * factor; });
  }
}

void SimulateProductScan(std::span<const double> x, const KernelVariant& variant,
                         std::span<double> y) {
  const Rounder round = MakeIntermediateRounder(variant);
  for (size_t i = 0; i < x.size(); ++i) y[i] = i == 0 ? x[0] : round(y[i - 1] * x[i]);
}

void SimulateLogSumExpScan(std::span<const double> x, const KernelVariant& variant,
                           std::span<double> y) {
  const Rounder round = MakeIntermediateRounder(variant);
  const Rounder round_sum(variant.arithmetic.sums, variant);
  double total = -kInf;
  for (size_t i = 0; i < x.size(); ++i) {
    // Equal infinities have no difference.
    const double distance = total == x[i] ? 0 : round(std::abs(total - x[i]));
    const double increment = round(std::log1p(round(std::exp(-distance))));
    y[i] = total = round_sum(std::max(total, x[i]) + increment);
  }
}

}  // namespace

double SimulateSum(std::span<const double> terms, double start, int64_t stride,
                   const KernelVariant& variant) {
  const SumAccumulator accumulator(variant);
  // There is no vector loop, but the baseline x86-64 has no instruction that rounds.
  return RunVectorized([=] {
    double total = start * accumulator.scale;
    for (int64_t offset = 0; offset < stride; ++offset) {
      for (int64_t k = offset; k < std::ssize(terms); k += stride)
        total = accumulator.Add(total, terms[k]);
    }
    return total / accumulator.scale;
  });
}

std::optional<double> SimulateActivation(const MapParams& params, double x,
                                         const KernelVariant& variant) {
  using enum ElementwiseFunction;
  const Rounder round(variant.arithmetic.values, variant);
  // Hardware that has f32 for its sums also evaluates tanh and erf in it.
  const Rounder round_within(variant.arithmetic.sums, variant);
  const auto tanh = [&](double argument) { return round(SimulateTanh(argument, round_within)); };
  const auto erf = [&](double argument) { return round(SimulateErf(argument, round_within)); };
  switch (params.function) {
    case kAffine:
      return SimulateAffine(x, params.alpha, params.beta, round);
    case kExp:
      return SimulateExp(x, round);
    case kErf:
      return erf(x);
    case kTanh:
      return tanh(x);
    case kSigmoid:
      return SimulateSigmoid(x, round);
    case kSoftplus:
      return SimulateSoftplus(x, round);
    case kElu:
      return SimulateElu(x, params.alpha, x, round);
    case kSelu:
      return round(params.beta) * SimulateElu(x, params.alpha, x, round);
    case kCelu:
      return SimulateElu(x, params.alpha, round(x / params.alpha), round);
    case kHardSigmoid:
      return std::clamp(SimulateAffine(x, params.alpha, params.beta, round), 0.0, 1.0);
    case kHardSwish:
      return round(x * round(1.0 / 6)) * std::clamp(round(x + 3), 0.0, 6.0);
    case kSwish:
      return x * SimulateSigmoid(SimulateAffine(x, params.alpha, 0, round), round);
    case kMish:
      return x * tanh(SimulateSoftplus(x, round));
    case kGelu:
      return round(x / 2) * round(1 + erf(round(x / round(std::numbers::sqrt2))));
    case kGeluTanh: {
      const double cubic = round(x + SimulateAffine(round(x * x * x), kGeluCubic, 0, round));
      return round(x / 2) * round(1 + tanh(SimulateAffine(cubic, kRootTwoOverPi, 0, round)));
    }
    default:
      return std::nullopt;
  }
}

bool HasRowFormula(const Primitive& primitive) {
  if (const auto* reduce = dynamic_cast<const Reduce*>(&primitive))
    return reduce->reduction() == Reduction::kSum || reduce->reduction() == Reduction::kMean;
  return dynamic_cast<const Softmax*>(&primitive) != nullptr ||
         dynamic_cast<const Normalize*>(&primitive) != nullptr ||
         dynamic_cast<const RunningProduct*>(&primitive) != nullptr ||
         dynamic_cast<const RunningLogSumExp*>(&primitive) != nullptr;
}

void SimulateRow(const RowWisePrimitive& primitive, std::span<const double> x,
                 const KernelVariant& variant, std::span<double> y) {
  if (const auto* softmax = dynamic_cast<const Softmax*>(&primitive))
    return SimulateSoftmaxRow(softmax->logarithm(), x, variant, y);
  if (const auto* normalize = dynamic_cast<const Normalize*>(&primitive))
    return SimulateNormalizeRow(normalize->params(), x, variant, y);
  if (dynamic_cast<const RunningProduct*>(&primitive) != nullptr)
    return SimulateProductScan(x, variant, y);
  if (dynamic_cast<const RunningLogSumExp*>(&primitive) != nullptr)
    return SimulateLogSumExpScan(x, variant, y);
  const bool is_mean = dynamic_cast<const Reduce&>(primitive).reduction() == Reduction::kMean;
  const Rounder round = MakeIntermediateRounder(variant);
  y[0] = round(SimulateRowSum(x, variant)) / (is_mean ? static_cast<double>(x.size()) : 1);
}

}  // namespace verifyop::core
