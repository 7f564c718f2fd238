// The formulas that kernels use for activations, softmax and normalisation, with every operation
// rounded.

#ifndef VERIFYOP_ENGINES_PROGRAM_SIMULATED_FORMULAS_H_
#define VERIFYOP_ENGINES_PROGRAM_SIMULATED_FORMULAS_H_

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>

#include "engines/arithmetic.h"
#include "engines/ops/map.h"
#include "engines/ops/row_wise.h"
#include "engines/program/simulated_kernels.h"

namespace verifyop::core {

// Rounds to `format` on the grid of a KernelVariant. It never overflows.
struct Rounder {
  Rounder(const FloatFormat& format, const KernelVariant& variant)
      : format(format),
        grid_scale(variant.grid_scale),
        flush_below(variant.flushes_results ? format.min_normal : 0) {}

  double operator()(double x) const {
    const double rounded = format.Round(x * grid_scale) / grid_scale;
    return std::abs(x) < flush_below ? 0.0 : format.Round(x) == x ? x : rounded;
  }

  FloatFormat format;
  double grid_scale;
  double flush_below;
};

// Adds `terms` to `start` in the accumulator format of `variant`: terms 0, stride, 2 * stride...
// first, then 1, stride + 1...
double SimulateSum(std::span<const double> terms, double start, int64_t stride,
                   const KernelVariant& variant);

// Returns the unary function of `params` at `x`, or nullopt for every `x` if it has no formula.
std::optional<double> SimulateActivation(const MapParams& params, double x,
                                         const KernelVariant& variant);

// Returns whether SimulateRow() supports `primitive`.
bool HasRowFormula(const Primitive& primitive);
// Writes the result of `primitive` for the row `x` to `y`, before its final rounding.
void SimulateRow(const RowWisePrimitive& primitive, std::span<const double> x,
                 const KernelVariant& variant, std::span<double> y);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_SIMULATED_FORMULAS_H_
