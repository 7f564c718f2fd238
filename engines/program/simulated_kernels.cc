#include "engines/program/simulated_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/ops/conv.h"
#include "engines/ops/determinant.h"
#include "engines/ops/deviations.h"
#include "engines/ops/dft.h"
#include "engines/ops/kernel_constants.h"
#include "engines/ops/map.h"
#include "engines/ops/pool.h"
#include "engines/ops/reduce.h"
#include "engines/ops/row_cache.h"
#include "engines/program/random.h"
#include "engines/program/run.h"
#include "engines/program/simulated_formulas.h"

namespace verifyop::core {
namespace {

template <typename F>
Tensor TransformEach(const Tensor& tensor, const F& transform) {
  return tensor.MapLazily([transform](std::span<double> values) {
    for (double& value : values) value = transform(value);
  });
}

// Returns the lazy error bound of `step` on exact `inputs`.
Tensor MakeOwnErrorBound(const ProgramStep& step, const std::vector<Tensor>& inputs,
                         const ArithmeticModel& arithmetic) {
  return Tensor::MakeLazy(step.result.shape, [=, primitive = step.primitive,
                                              no_errors = std::vector<Tensor>(inputs.size())](
                                                 int64_t first, std::span<double> bounds) {
    primitive->ComputeErrorBound({inputs, no_errors, arithmetic}, first, bounds);
  });
}

void RoundFactors(std::vector<Tensor>& inputs, const KernelVariant& variant) {
  const FloatFormat format = variant.arithmetic.factors;
  if (format == variant.arithmetic.values) return;
  const bool truncates = variant.truncates_factors && format == kTf32;
  const double flush_below = variant.flushes_operands ? format.min_normal : 0;
  for (Tensor& factor : std::span(inputs).first(std::min<size_t>(inputs.size(), 2))) {
    factor = MapElements(factor, [=](double x) {
      return std::abs(x) < flush_below ? 0.0 : truncates ? format.Truncate(x) : format.Round(x);
    });
  }
}

// Returns the error of a Winograd or FFT kernel for `step`, relative to the term norm.
double GetTransformError(const ProgramStep& step, const KernelVariant& variant) {
  const bool is_conv = dynamic_cast<const Conv*>(step.primitive.get()) != nullptr;
  return is_conv && variant.uses_transforms && variant.arithmetic.sums != kF64 ? kTransformError
                                                                               : 0;
}

// Replaces `sum.x` with the products.
double SimulateSumOfProducts(SumTerms& sum, int64_t stored_part_count,
                             const KernelVariant& variant) {
  const Rounder round_product(variant.arithmetic.sums, variant);
  double* terms = sum.x.data();
  ForEachLane(std::ssize(sum.x), [=, w = sum.w.data()](int64_t k) { terms[k] *= w[k]; });
  if (!variant.fuses)
    ForEachLane(std::ssize(sum.x), [=](int64_t k) { terms[k] = round_product(terms[k]); });
  double total = variant.reorders ? sum.bias : 0;
  if (stored_part_count > 1 && !variant.fuses) {
    const Rounder round(variant.arithmetic.values, variant);
    const size_t length = sum.x.size() / stored_part_count;
    for (int64_t part = 0; part < stored_part_count; ++part) {
      const auto terms = std::span(sum.x).subspan(part * length, length);
      total = round(total + round(SimulateSum(terms, 0, 1, variant)));
    }
  } else {
    const std::array strides = {int64_t{1}, sum.order_strides[0], sum.order_strides[1]};
    total = SimulateSum(sum.x, total, std::max<int64_t>(strides[variant.sum_order], 1), variant);
  }
  return total + (variant.reorders ? 0 : sum.bias);
}

Tensor SimulateSums(const ProgramStep& step, std::vector<Tensor> inputs,
                    const KernelVariant& variant) {
  RoundFactors(inputs, variant);
  inputs.resize(3);
  const auto* conv = dynamic_cast<const Conv*>(step.primitive.get());
  return Tensor::MakeLazy(
      step.result.shape,
      [=, primitive = std::static_pointer_cast<const SumOfProducts>(step.primitive),
       stores_taps = conv != nullptr && conv->params().transposed,
       transform_error = GetTransformError(step, variant)](int64_t first, std::span<double> out) {
        TermLayout layout;
        SumTerms sum;
        std::vector<double> x;
        std::vector<TermLayout::Tap> previous_taps;
        for (double& y : out) {
          primitive->GetTermLayout(first, layout);
          // The elements of a matrix product's row share x, which may be costly to read.
          if (!std::ranges::equal(layout.taps, previous_taps, {}, &TermLayout::Tap::x,
                                  &TermLayout::Tap::x))
            layout.GatherX(inputs[0], x);
          previous_taps = layout.taps;
          layout.Gather({}, inputs[1], inputs[2], sum);
          sum.x = x;
          if (variant.rounds_results) {
            y = SimulateSumOfProducts(sum, stores_taps ? std::ssize(layout.taps) : 1, variant);
            if (transform_error > 0)
              y +=
                  transform_error * std::sqrt(Dot(sum.x, sum.x)) * DrawUniform(variant.seed, first);
          } else {
            y = EvaluateSum(sum);
          }
          ++first;
        }
      });
}

Tensor SimulateRows(const ProgramStep& step, const Tensor& input, const KernelVariant& variant) {
  return Tensor::MakeLazy(
      step.result.shape,
      [=, primitive = std::static_pointer_cast<const RowWisePrimitive>(step.primitive),
       cache = std::make_shared<RowCache>()](int64_t first, std::span<double> values) {
        const int64_t width = primitive->shape()[1];
        cache->Read(RowCache::PassKind::kNaiveKernel, {}, width, first, values,
                    [&](int64_t row, std::span<double> rows) {
                      std::vector<double> x(primitive->rows().length);
                      for (; !rows.empty(); rows = rows.subspan(width), ++row) {
                        input.Read(row * std::ssize(x), x);
                        SimulateRow(*primitive, x, variant, rows.first(width));
                      }
                    });
      });
}

// Simulates a linear `step` whose naive kernel adds sequentially. Scaling its input scales the
// grid.
Tensor SimulateSequentialSums(const ProgramStep& step, const Tensor& input,
                              const KernelVariant& variant) {
  ArithmeticModel unbounded = variant.arithmetic;
  unbounded.values.max = unbounded.sums.max = kF64.max;
  const double scale = variant.grid_scale;
  return Tensor::MakeLazy(step.result.shape, [=, primitive = step.primitive,
                                              scaled = MapElements(input, [scale](double x) {
                                                return x * scale;
                                              })](int64_t first, std::span<double> values) {
    primitive->SimulateNaiveKernel({&scaled, 1}, unbounded, first, values);
    for (double& value : values) value /= scale;
  });
}

Tensor SimulateMap(const ProgramStep& step, const MapParams& params,
                   const std::vector<Tensor>& inputs, const KernelVariant& variant) {
  Tensor exact = ComputeReferenceLazily(step.primitive, inputs);
  if (GetFunctionDef(params.function).error_in_roundoffs == nullptr) return exact;
  const FloatFormat& format = variant.arithmetic.values;
  if (variant.fuses || format.roundoff <= kF32.roundoff) {
    // The error of an f32 polynomial varies slowly with its argument, so it may be systematic.
    const ArithmeticModel wide =
        GetArithmeticModel(format == kF64 ? Precision::kF64 : Precision::kF32);
    return AddNoise(exact, MakeOwnErrorBound(step, inputs, wide), variant.seed, variant.fuses);
  }
  if (!SimulateActivation(params, 0, variant))
    return AddNoise(exact, MakeOwnErrorBound(step, inputs, variant.arithmetic), variant.seed);
  return TransformEach(inputs[0],
                       [=](double x) { return *SimulateActivation(params, x, variant); });
}

// Returns the result of a floating-point `step`, before its final rounding.
Tensor SimulateFloatStep(const ProgramStep& step, const std::vector<Tensor>& inputs,
                         const KernelVariant& variant) {
  const Primitive* primitive = step.primitive.get();
  if (const auto* map = dynamic_cast<const Map*>(primitive))
    return SimulateMap(step, map->params(), inputs, variant);
  if (HasRowFormula(*primitive)) return SimulateRows(step, inputs[0], variant);
  const auto* pool = dynamic_cast<const Pool*>(primitive);
  if (pool != nullptr && pool->params().pooling == PoolKind::kMax)
    return ComputeReferenceLazily(step.primitive, inputs);
  if (pool != nullptr || dynamic_cast<const RunningSum*>(primitive) != nullptr)
    return SimulateSequentialSums(step, inputs[0], variant);
  Tensor amplitudes = MakeOwnErrorBound(step, inputs, variant.arithmetic);
  // These bounds span kSigmaCount deviations of many roundings.
  if (dynamic_cast<const Dft*>(primitive) != nullptr ||
      dynamic_cast<const Determinant*>(primitive) != nullptr)
    amplitudes = MapElements(amplitudes, [](double bound) { return kRmsFraction * bound; });
  return AddNoise(ComputeReferenceLazily(step.primitive, inputs), amplitudes, variant.seed);
}

}  // namespace

bool AppliesFunction(const ProgramStep& step, ElementwiseFunction function) {
  const auto* map = dynamic_cast<const Map*>(step.primitive.get());
  return map != nullptr && map->params().function == function;
}

KernelVariant SpecializeVariant(KernelVariant variant, const ProgramStep& step) {
  variant.arithmetic = step.AdjustArithmetic(variant.arithmetic);
  variant.seed = SplitMix64(variant.seed + 1) + step.result.step;
  return variant;
}

Tensor AddNoise(Tensor values, Tensor amplitudes, uint64_t seed, bool is_systematic) {
  const Shape shape = values.shape();
  return Tensor::MakeLazy(
      shape, [=, values = std::move(values), amplitudes = std::move(amplitudes)](
                 int64_t first, std::span<double> out) {
        ScratchBuffer amplitude(out.size());
        amplitudes.Read(first, amplitude);
        values.Read(first, out);
        for (int64_t i = 0; i < std::ssize(out); ++i) {
          if (std::isfinite(amplitude[i]))
            out[i] += amplitude[i] * DrawUniform(seed, is_systematic ? 0 : first + i);
        }
      });
}

Tensor SimulateInput(const ProgramStep& step, const KernelVariant& variant) {
  Tensor input = step.input_tensor;
  if (!IsFloat(input.dtype())) return input;
  if (variant.rounds_results && !step.uncertainty.is_zero()) {
    const auto get_bound = [bound = step.uncertainty](double x) { return bound.Evaluate(x); };
    return AddNoise(input, MapElements(input, get_bound), SpecializeVariant(variant, step).seed);
  }
  const FloatFormat format = variant.arithmetic.values;
  const bool flushes = variant.flushes_operands && format == kF16;
  if (!flushes &&
      GetCoarserFormat(format, GetFloatFormat(input.dtype())) == GetFloatFormat(input.dtype()))
    return input;
  return MapElements(input,
                     [=](double x) { return flushes ? format.RoundOrFlush(x) : format.Round(x); });
}

Tensor SimulateStep(const ProgramStep& step, std::vector<Tensor> inputs,
                    const KernelVariant& variant) {
  const KernelVariant kernel = SpecializeVariant(variant, step);
  const bool is_float = IsFloat(step.result.dtype) && !step.primitive->is_copy();
  const bool is_sum =
      is_float && dynamic_cast<const SumOfProducts*>(step.primitive.get()) != nullptr;
  // A DFT that is computed as a matrix product rounds its input as a factor.
  if (dynamic_cast<const Dft*>(step.primitive.get()) != nullptr) RoundFactors(inputs, kernel);
  if (!kernel.rounds_results) {
    return is_sum ? SimulateSums(step, std::move(inputs), kernel)
                  : ComputeReferenceLazily(step.primitive, std::move(inputs));
  }
  if (is_float) {
    const Tensor unrounded = is_sum ? SimulateSums(step, std::move(inputs), kernel)
                                    : SimulateFloatStep(step, inputs, kernel);
    return MapElements(unrounded, Rounder(kernel.arithmetic.values, kernel));
  }
  if (AppliesFunction(step, ElementwiseFunction::kRequantize)) {
    const auto get_amplitude = [](int64_t /*first*/, std::span<double> amplitudes) {
      std::ranges::fill(amplitudes, kDoubleRoundingError);
    };
    inputs[0] =
        AddNoise(inputs[0], Tensor::MakeLazy(inputs[0].shape(), get_amplitude), kernel.seed);
  }
  return ComputeReferenceLazily(step.primitive, std::move(inputs));
}

absl::StatusOr<Tensor> SimulateLargeSum(const ProgramStep& step, std::vector<Tensor> inputs,
                                        const Tensor& term_norm, const KernelVariant& variant,
                                        const ComputeFn& compute) {
  const KernelVariant kernel = SpecializeVariant(variant, step);
  RoundFactors(inputs, kernel);
  for (Tensor& input : inputs)
    input = input.ConvertTo(kernel.arithmetic.sums == kF64 ? DType::kF64 : DType::kF32);
  ABSL_ASSIGN_OR_RETURN(const Tensor sums, compute(*step.primitive, inputs));
  if (!kernel.rounds_results) return sums;
  // Each partial sum is rounded once. Their mean square is y^2 / 3 + term_norm^2 / 6.
  const double accumulation_error =
      kernel.arithmetic.sums.roundoff * std::sqrt(static_cast<double>(step.primitive->fan_in()));
  const Tensor amplitudes = Tensor::MakeLazy(
      sums.shape(),
      [=, transform_error = GetTransformError(step, kernel)](int64_t first, std::span<double> out) {
        const TensorBlock y(sums, first, std::ssize(out));
        term_norm.Read(first, out);
        for (int64_t i = 0; i < std::ssize(out); ++i) {
          out[i] = accumulation_error * std::sqrt(y[i] * y[i] / 3 + out[i] * out[i] / 6) +
                   transform_error * out[i];
        }
      });
  return MapElements(AddNoise(sums, amplitudes, kernel.seed),
                     Rounder(kernel.arithmetic.values, kernel));
}

}  // namespace verifyop::core
