#include "engines/ops/rounding.h"

#include <vector>

namespace verifyop::core {
namespace {

SumTerms MakePlainSum(std::span<const double> terms) {
  return {.x = {terms.begin(), terms.end()}, .w = std::vector<double>(terms.size(), 1)};
}

}  // namespace

IntegerRange GetIntegerRange(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  if (IsMiniFloat(dtype)) {
    const MiniFloatFormat format = GetMiniFloatFormat(dtype);
    const double largest = format.Decode(static_cast<uint8_t>(format.max_code()));
    return {-largest, largest};
  }
  const double value_count = std::ldexp(1.0, GetBitWidth(dtype));
  return !IsSignedInteger(dtype) ? IntegerRange{0, value_count - 1}
                                 : IntegerRange{-value_count / 2, value_count / 2 - 1};
}

void AddOperandRounding(std::span<const double> x, bool is_computed, FloatFormat format,
                        std::span<double> errors) {
  if (is_computed) {
    ForEachLane(std::ssize(x),
                [=](int64_t i) { errors[i] = ComputeOperandError(x[i], true, errors[i], format); });
  } else {
    ForEachLane(std::ssize(x),
                [=](int64_t i) { errors[i] = ComputeOperandError(x[i], false, 0, format); });
  }
}

void ReadOrZero(const Tensor& tensor, int64_t first, std::span<double> values, int64_t stride) {
  if (tensor.present()) return tensor.Read(first, values, stride);
  std::ranges::fill(values, 0.0);
}

ArithmeticModel ToPlainSumArithmetic(ArithmeticModel arithmetic) {
  arithmetic.factors = arithmetic.values;
  arithmetic.may_truncate = false;
  return arithmetic;
}

std::optional<SumErrorModel> MakeSumErrorEstimate(const ErrorQuery& query, int64_t term_count,
                                                  const ArithmeticModel& arithmetic) {
  if (!query.result.present()) return std::nullopt;
  return SumErrorModel(term_count, /*stored_part_count=*/1, ToPlainSumArithmetic(arithmetic));
}

double ComputePlainSumError(std::span<const double> terms, const ArithmeticModel& arithmetic,
                            BoundKind bound_kind, const std::optional<SumErrorModel>& estimate) {
  const double term_norm = estimate ? std::sqrt(Dot(terms, terms)) : kInf;
  if (!estimate || !std::isfinite(term_norm))
    return ComputeSumErrorBound(MakePlainSum(terms), ToPlainSumArithmetic(arithmetic), bound_kind);
  const double total = ComputeSum(terms);
  return CapError(estimate->Evaluate(total, term_norm), std::max(std::abs(total), term_norm),
                  bound_kind);
}

double SimulateNaivePlainSum(std::span<const double> terms, const ArithmeticModel& arithmetic) {
  ArithmeticModel plain = ToPlainSumArithmetic(arithmetic);
  plain.values = plain.sums;  // The caller may divide the sum before it is stored.
  return SimulateNaiveSum(MakePlainSum(terms), plain);
}

double ComputeSum(std::span<const double> terms) {
  return SumLanes(std::ssize(terms), [=](int64_t k) { return terms[k]; });
}

double ComputeMax(std::span<const double> values) {
  const int64_t count = std::ssize(values);
  // NaN maps to infinity here, so a second pass is needed only if the maximum is infinite.
  const double largest = MaxLanes(count, [=](int64_t k) { return SimdMin(values[k], kInf); });
  const bool nan =
      largest == kInf && AnyLane(count, [=](int64_t k) { return std::isnan(values[k]); });
  return nan ? std::numeric_limits<double>::quiet_NaN() : largest;
}

}  // namespace verifyop::core
