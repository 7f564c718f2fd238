#include "engines/ops/blend.h"

#include <cmath>

namespace verifyop::core {

void AccumulateTaps(const TapBatch& taps, const Tensor& x, std::span<double> results) {
  ScratchBuffer tap_values(results.size());
  taps.Read(x, tap_values);
  ForEachLane(std::ssize(results),
              [results, weights = taps.weights.data(), tap_values = tap_values.data()](int64_t i) {
                const double term = weights[i] * tap_values[i];
                results[i] += weights[i] == 0 ? 0.0 : term;
              });
}

TapStats::TapStats(const ErrorQuery& query, const FloatFormat& format, bool interpolates,
                   size_t count)
    : query(query),
      format(format),
      interpolates(interpolates),
      low(count, kInf),
      high(count, -kInf),
      undefined(count, 0),
      errors(count, 0) {}

void TapStats::AddRounding(Operands& operands) const {
  if (!CanAssumeExact(query, 0, format))
    AddOperandRounding(operands.values, query.input_errors[0].present(), format, operands.errors);
}

template <typename GetIndex>
void TapStats::AddOperands(const Operands& operands, const double* weights, GetIndex get_index) {
  ForEachLane(std::ssize(errors),
              [=, x = operands.values.data(), operand_errors = operands.errors.data(),
               interpolates = interpolates, low = low.data(), high = high.data(),
               undefined = undefined.data(), total = errors.data()](int64_t i) {
                const double value = x[get_index(i)];
                const double error = operand_errors[get_index(i)];
                const double sum = total[i] + std::abs(weights[i]) * error;
                low[i] = SimdMin(value, low[i]);
                high[i] = SimdMax(value, high[i]);
                undefined[i] += (std::isnan(value) ? kInf : 0.0) + (error == kInf ? kInf : 0.0);
                total[i] = interpolates ? sum : SimdMax(error, total[i]);
              });
}

void TapStats::CacheInputs(int64_t begin, int64_t end) {
  cache_begin_ = begin;
  Operands& operands = cache_.emplace(end - begin);
  query.inputs[0].Read(begin, operands.values);
  if (query.input_errors[0].present()) query.input_errors[0].Read(begin, operands.errors);
  AddRounding(operands);
}

void TapStats::AddTaps(const TapBatch& taps) {
  if (cache_) {
    return AddOperands(*cache_, taps.weights.data(),
                       [indices = taps.indices.data(), begin = cache_begin_](int64_t i) {
                         return indices[i] - begin;
                       });
  }
  Operands operands(errors.size());
  taps.Read(query.inputs[0], operands.values);
  if (query.input_errors[0].present()) taps.Read(query.input_errors[0], operands.errors);
  AddRounding(operands);
  AddOperands(operands, taps.weights.data(), [](int64_t i) { return i; });
}

}  // namespace verifyop::core
