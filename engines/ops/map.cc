#include "engines/ops/map.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/blocks.h"
#include "engines/ops/broadcast.h"
#include "engines/ops/special_functions.h"

namespace verifyop::core {
namespace {

// Doubles hold integers exactly below this.
constexpr double kExactIntegerLimit = 0x1p53;

// Returns whether all results are then within `range`.
bool TruncateAll(double* values, int64_t count, const IntegerRange range) {
  return RunVectorized([=] {
    double outside = 0;
#pragma omp simd reduction(+ : outside)
    for (int64_t i = 0; i < count; ++i) {
      values[i] = std::trunc(values[i]);
      outside += values[i] >= range.lowest && values[i] <= range.highest ? 0.0 : 1.0;
    }
    return outside == 0;
  });
}

double WrapToRange(double value, const IntegerRange& range) {
  if (!std::isfinite(value)) return 0;
  const double period = range.highest - range.lowest + 1;
  const double remainder = std::fmod(value, period);
  return remainder < range.lowest    ? remainder + period
         : remainder > range.highest ? remainder - period
                                     : remainder;
}

void RoundToMiniFloat(DType dtype, MiniFloatRounding rounding, std::span<double> values) {
  using enum MiniFloatRounding::Overflow;
  const MiniFloatFormat format = GetMiniFloatFormat(dtype);
  VisitDType(dtype, [&]<typename T>(T) {
    if constexpr (sizeof(T) == 1) {
      for (double& x : values) {
        const bool saturate = rounding.overflow == kSaturate ||
                              (rounding.overflow == kSaturateFinite && std::isfinite(x));
        x = static_cast<double>(std::bit_cast<T>(format.Encode(x, saturate, rounding.mode)));
      }
    }
  });
}

// Returns whether the cast of `x` to a mini-float `format` is undefined.
bool IsMiniFloatCastUndefined(const MiniFloatFormat& format, MiniFloatRounding rounding, double x) {
  if (std::isnan(x)) return format.specials == MiniFloatFormat::Specials::kNone;
  using enum MiniFloatRounding::Overflow;
  if (!format.is_exponent_only()) return std::isinf(x) && rounding.overflow == kSaturateFinite;
  // On underflow, ONNX's specification gives NaN, but its reference gives the smallest value.
  return std::signbit(x) || (rounding.overflow == kNonFinite && x < std::ldexp(1.0, -format.bias));
}

// Sets [low, high] to the interval of values that a kernel may hold for each `x`. On entry `high`
// holds the propagated errors. Returns the largest interval width.
double ComputeOperandIntervals(const double* x, int64_t count, const FloatFormat format,
                               double* low, double* high) {
  return RunVectorized([=] {
    double widest = 0;
#pragma omp simd reduction(max : widest)
    for (int64_t i = 0; i < count; ++i) {
      const double below = x[i] - high[i];
      const double above = x[i] + high[i];
      const double down = format.RoundFinite(below);
      const double up = format.RoundFinite(above);
      const double lower_bound = down < below ? down : below;
      const double upper_bound = up > above ? up : above;
      low[i] = lower_bound > 0 && lower_bound < format.min_normal ? 0.0 : lower_bound;
      high[i] = upper_bound < 0 && upper_bound > -format.min_normal ? 0.0 : upper_bound;
      const double width = high[i] - low[i];
      widest = width > widest ? width : widest;
    }
    return widest;
  });
}

// Raises each of `max_errors` to the distance between `perturbed` and `y`.
void UpdateMaxErrors(const double* perturbed, const double* y, int64_t count, double if_unbounded,
                     double* max_errors) {
  ForEachLane(count, [=](int64_t i) {
    const double distance = std::abs(perturbed[i] - y[i]);
    const bool is_equal = perturbed[i] == y[i] || (std::isnan(perturbed[i]) && std::isnan(y[i]));
    const double error = distance <= kF64.max ? distance : is_equal ? 0.0 : if_unbounded;
    max_errors[i] = error > max_errors[i] ? error : max_errors[i];
  });
}

// Converts `errors` from roundoffs to absolute errors. If `is_estimate`, they are capped, so that
// an output of tiny values is rechecked against the exact bound.
void ScaleRoundoffErrors(const double* a, const double* y, int64_t count, double roundoff,
                         double underflow, bool is_estimate, double* errors) {
  const double no_cap = is_estimate ? 0 : kInf;
  ForEachLane(count, [=](int64_t i) {
    const double error =
        roundoff * errors[i] + (errors[i] > 0 && std::abs(y[i]) < underflow ? underflow : 0.0);
    const double scale = std::abs(a[i]) > std::abs(y[i]) ? std::abs(a[i]) : std::abs(y[i]);
    const double cap = no_cap + kAllowanceCap * scale;
    errors[i] = error <= kF64.max ? (error < cap ? error : cap) : 0.0;
  });
}

}  // namespace

// The broadcast operand values of consecutive output elements.
class Map::OperandBatch {
 public:
  OperandBatch(const Map& map, TensorSpan inputs, int64_t first, size_t count)
      : values_(count * map.def_.arity),
        operands_{.alpha = map.params_.alpha,
                  .beta = map.params_.beta,
                  .count = static_cast<int64_t>(count)} {
    operands_.values.fill(values_.data());
    for (int i = 0; i < map.def_.arity; ++i) {
      const std::span<double> operand_values = std::span(values_).subspan(i * count, count);
      map.ReadOperand(i, inputs[i], first, operand_values);
      operands_.values[i] = operand_values.data();
    }
  }

  std::span<double> values() { return values_; }
  const OperandArrays& operands() const { return operands_; }

 private:
  ScratchBuffer values_;
  OperandArrays operands_;
};

absl::StatusOr<PrimitivePtr> Map::Create(MapParams params) {
  const FunctionDef& def = GetFunctionDef(params.function);
  if (std::ssize(params.operands) != def.arity)
    return InvalidArgumentError(def.name, " takes ", def.arity, " operands");
  Shape shape;
  for (const MapParams::Operand& operand : params.operands) {
    ABSL_ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, operand.shape));
  }
  return PrimitivePtr(new Map(std::move(params), std::move(shape)));
}

Map::Map(MapParams params, Shape shape)
    : Primitive(std::move(shape)),
      params_(std::move(params)),
      reads_floats_(std::ranges::any_of(params_.operands,
                                        [](const MapParams::Operand& operand) {
                                          return IsFloat(operand.dtype) ||
                                                 IsMiniFloat(operand.dtype);
                                        })),
      def_(GetFunctionDef(params_.function == ElementwiseFunction::kMul && !reads_floats_ &&
                                  !IsFloat(params_.dtype) && SizeOf(params_.dtype) == 4
                              ? ElementwiseFunction::kMul32
                              : params_.function)) {
  for (const MapParams::Operand& operand : params_.operands) {
    views_.emplace_back(this->shape(), GetBroadcastStrides(operand.shape, this->shape().size()), 0,
                        ElementCount(operand.shape));
  }
}

DType Map::reference_dtype() const {
  const bool narrow_integer = !IsFloat(params_.dtype) && SizeOf(params_.dtype) < 8;
  return narrow_integer ? params_.dtype : DType::kF64;
}

void Map::ReadOperand(int operand, const Tensor& tensor, int64_t first,
                      std::span<double> out) const {
  views_[operand].ComputeReference({&tensor, 1}, first, out);
}

void Map::Evaluate(const OperandArrays& operands, double* values) const {
  def_.evaluate(operands, values);
  const std::span<double> results(values, operands.count);
  if (params_.dtype == DType::kBool) {
    ForEachLane(operands.count, [=](int64_t i) { values[i] = values[i] != 0 ? 1.0 : 0.0; });
  } else if (IsMiniFloat(params_.dtype)) {
    RoundToMiniFloat(params_.dtype, params_.mini_float_rounding, results);
  } else if (!IsFloat(params_.dtype)) {
    const IntegerRange range = GetIntegerRange(params_.dtype);
    if (TruncateAll(values, operands.count, range)) return;
    // A float that does not fit is undefined. For a sub-byte result, ONNX's reference gives 0.
    const bool wraps = !reads_floats_ || !IsSubByte(params_.dtype);
    for (double& y : results)
      y = wraps || (y >= range.lowest && y <= range.highest) ? WrapToRange(y, range) : 0;
  } else if (params_.function == ElementwiseFunction::kCast) {
    const FloatFormat format = GetFloatFormat(params_.dtype);
    ForEachLane(operands.count, [=](int64_t i) { values[i] = RoundToFormat(format, values[i]); });
  }
}

void Map::ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const {
  Evaluate(OperandBatch(*this, inputs, first, values.size()).operands(), values.data());
}

void Map::SimulateNaiveKernel(TensorSpan inputs, const ArithmeticModel& arithmetic, int64_t first,
                              std::span<double> values) const {
  OperandBatch batch(*this, inputs, first, values.size());
  for (int operand = 0; operand < def_.arity; ++operand) {
    if (!IsFloat(params_.operands[operand].dtype)) continue;
    for (double& x : batch.values().subspan(operand * values.size(), values.size()))
      x = RoundToFormat(arithmetic.values, x);
  }
  Evaluate(batch.operands(), values.data());
  for (size_t i = 0; i < values.size() && IsFloat(params_.dtype); ++i) {
    values[i] = RoundToFormat(
        arithmetic.values,
        EvaluateNaively(params_.function, batch.values()[i], values[i], arithmetic.values));
  }
}

void Map::MarkUndefined(const OperandArrays& operands, double* errors) const {
  ScratchBuffer raw(operands.count);
  def_.evaluate(operands, raw.data());
  const bool drops_nan = params_.nan_rule == NanRule::kUnspecified && MayDropNan(params_.function);
  const bool integer = IsInteger(params_.dtype);
  const IntegerRange range = reads_floats_ ? GetIntegerRange(params_.dtype)
                                           : IntegerRange{-kExactIntegerLimit, kExactIntegerLimit};
  const auto mark = [&](const double* values, const auto& undefined) {
    ForEachLane(operands.count,
                [=](int64_t i) { errors[i] = undefined(values[i]) ? kInf : errors[i]; });
  };
  if (drops_nan || integer) mark(raw.data(), [](double y) { return std::isnan(y); });
  for (int64_t i = 0; i < operands.count && params_.function == ElementwiseFunction::kZeta; ++i) {
    if (ComputeZetaReflectionError(operands.values[0][i], operands.values[1][i],
                                   std::min(operands.roundoff, kF32.roundoff)) >
        kMaxZetaReflectionError)
      errors[i] = kInf;
  }
  if (IsMiniFloat(params_.dtype)) {
    mark(raw.data(), [format = GetMiniFloatFormat(params_.dtype), this](double x) {
      return IsMiniFloatCastUndefined(format, params_.mini_float_rounding, x);
    });
    return;
  }
  if (integer)
    mark(raw.data(), [=](double y) { return y <= range.lowest - 1 || y >= range.highest + 1; });
  for (int i = 0; i < def_.arity && !reads_floats_ && !IsFloat(params_.dtype); ++i)
    mark(operands.values[i], [](double x) { return std::abs(x) >= kExactIntegerLimit; });
}

bool Map::HasUniqueResult(TensorSpan inputs) const {
  std::atomic<bool> determined = true;
  ForEachBlock(ElementCount(shape()), 1, [&](int /*shard*/, int64_t first, int64_t count) {
    ScratchBuffer errors(count, 0);
    MarkUndefined(OperandBatch(*this, inputs, first, count).operands(), errors.data());
    if (ComputeMax(errors) > 0) determined = false;
  });
  return determined;
}

void Map::ComputeFunctionErrors(const ErrorQuery& query, const OperandArrays& operands,
                                double* errors) const {
  if (params_.function == ElementwiseFunction::kRequantize) {
    // Fixed-point kernels round twice. Even truncation is off only half the time.
    std::fill_n(errors, operands.count, query.bound_kind == BoundKind::kRms ? 0.75 : 1);
  } else if (def_.error_in_roundoffs == nullptr || (!reads_floats_ && !IsFloat(params_.dtype))) {
    std::fill_n(errors, operands.count, 0);
  } else {
    def_.error_in_roundoffs(operands, errors);
    // A hard swish may be computed as (x / 6) * (x + 3), where x / 6 underflows before the result.
    const double underflow = query.arithmetic.values.min_normal *
                             (params_.function == ElementwiseFunction::kHardSwish ? 3 : 1);
    ScaleRoundoffErrors(operands.values[0], operands.results, operands.count, operands.roundoff,
                        underflow, query.result.present(), errors);
  }
}

// Evaluates the function at each corner of the box formed by the operands' intervals, which also
// covers discontinuities, as in floor or a comparison.
void Map::AddOperandErrors(const ErrorQuery& query, int64_t first, const OperandArrays& operands,
                           double* errors) const {
  const int64_t count = operands.count;
  ScratchBuffer endpoints(2 * count * def_.arity);
  const auto endpoint = [&](int operand, int side) {
    return &endpoints[(2 * operand + side) * count];
  };
  unsigned inexact_mask = 0;  // Bit i is set if operand i's interval has nonzero width.
  for (int i = 0; i < def_.arity; ++i) {
    const bool converted = IsFloat(params_.operands[i].dtype) || IsFloat(params_.dtype);
    const FloatFormat format = converted ? query.arithmetic.values : kF64;
    const Tensor& input_errors = query.input_errors[i];
    if (CanAssumeExact(query, i, format)) continue;
    ReadOperand(i, input_errors, first, {endpoint(i, 1), static_cast<size_t>(count)});
    for (int64_t k = 0; k < count && query.bound_kind == BoundKind::kUncapped; ++k) {
      if (std::isinf(endpoint(i, 1)[k])) errors[k] = kInf;  // An undefined operand.
    }
    if (ComputeOperandIntervals(operands.values[i], count, format, endpoint(i, 0), endpoint(i, 1)) >
        0)
      inexact_mask |= 1U << i;
  }
  if (inexact_mask == 0) return;
  if (params_.function == ElementwiseFunction::kDiv && query.bound_kind == BoundKind::kUncapped &&
      IsFloat(params_.dtype) && (inexact_mask & 2U) != 0) {
    // The corners of a divisor's interval miss the pole within it.
    ForEachLane(count, [=, low = endpoint(1, 0), high = endpoint(1, 1)](int64_t i) {
      errors[i] = low[i] < 0 && high[i] > 0 ? kInf : errors[i];
    });
  }

  ScratchBuffer max_errors(count, 0);
  bool use_slope_bound = def_.max_slope > 0;
  if (use_slope_bound) {
    ForEachLane(count,
                [max_errors = max_errors.data(), slope = def_.max_slope, x = operands.values[0],
                 low = endpoint(0, 0), high = endpoint(0, 1)](int64_t i) {
                  max_errors[i] = slope * SimdMax(x[i] - low[i], high[i] - x[i]);
                });
    use_slope_bound = !AnyLane(
        count, [errors, max_errors = max_errors.data(), roundoff = operands.roundoff](int64_t i) {
          return !(max_errors[i] <= SimdMax(errors[i], roundoff));
        });
  }
  if (!use_slope_bound) {
    std::ranges::fill(max_errors, 0);
    ScratchBuffer perturbed(count);
    for (unsigned corner_mask = 0; corner_mask <= inexact_mask; ++corner_mask) {
      if ((corner_mask & ~inexact_mask) != 0) continue;
      OperandArrays corner = operands;
      for (int i = 0; i < def_.arity; ++i) {
        if ((inexact_mask >> i & 1) != 0)
          corner.values[i] = endpoint(i, static_cast<int>(corner_mask >> i & 1));
      }
      Evaluate(corner, perturbed.data());
      UpdateMaxErrors(perturbed.data(), operands.results, count,
                      GetUndefinedBound(query.bound_kind), max_errors.data());
    }
  }
  const bool takes_max_error = params_.function == ElementwiseFunction::kRequantize;
  if (takes_max_error) {
    ForEachLane(count, [=, max_errors = max_errors.data()](int64_t i) {
      errors[i] = SimdMax(max_errors[i], errors[i]);
    });
  } else {
    ForEachLane(count,
                [=, max_errors = max_errors.data()](int64_t i) { errors[i] += max_errors[i]; });
  }
}

void Map::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                            std::span<double> errors) const {
  const OperandBatch batch(*this, query.inputs, first, errors.size());
  OperandArrays operands = batch.operands();
  ScratchBuffer results(errors.size());
  if (query.result.present() && def_.error_in_roundoffs != nullptr) {
    query.result.Read(first, results);
  } else {
    Evaluate(operands, results.data());
  }
  operands.results = results.data();
  operands.roundoff = GetInternalRoundoff(query.arithmetic);
  ComputeFunctionErrors(query, operands, errors.data());
  AddOperandErrors(query, first, operands, errors.data());
  if (params_.function == ElementwiseFunction::kSin ||
      params_.function == ElementwiseFunction::kCos) {
    for (double& error : errors) error = CapError(error, 1, query.bound_kind);
  }
  if (query.bound_kind == BoundKind::kUncapped) MarkUndefined(operands, errors.data());
}

}  // namespace verifyop::core
