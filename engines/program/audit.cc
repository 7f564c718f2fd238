#include "engines/program/audit.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "absl/strings/str_format.h"
#include "engines/blocks.h"
#include "engines/program/random.h"

namespace verifyop::core {
namespace {

// Returns a sample count that covers a small `primitive` fully, and costs a few percent of a large
// one's run time.
int64_t GetAuditSampleCount(const Primitive& primitive) {
  const double work_budget = std::max(4096.0, primitive.work() / 4096);
  const auto fan_in = static_cast<double>(std::max<int64_t>(primitive.fan_in(), 16));
  return static_cast<int64_t>(std::clamp(work_budget / fan_in, 16.0, 256.0));
}

}  // namespace

std::vector<int64_t> SampleElementIndices(const Shape& shape, int64_t count) {
  const int64_t size = ElementCount(shape);
  std::vector<int64_t> sample(std::min(size, count));
  if (size <= count) {
    std::iota(sample.begin(), sample.end(), 0);
    return sample;
  }
  uint64_t draw_count = 0;
  for (int64_t& index : sample) {
    for (const int64_t axis_size : shape) {
      const uint64_t draw = SplitMix64(++draw_count);
      const auto uniform_index = static_cast<int64_t>((draw >> 3) % axis_size);
      index = index * axis_size + (draw % 8 == 0   ? 0
                                   : draw % 8 == 1 ? axis_size - 1
                                                   : uniform_index);
    }
  }
  sample.front() = 0;
  sample.back() = size - 1;
  std::ranges::sort(sample);
  sample.erase(std::ranges::unique(sample).begin(), sample.end());
  return sample;
}

AuditReport AuditEngineResult(const Primitive& primitive, TensorSpan inputs, const Tensor& result) {
  const bool is_f64 = result.dtype() == DType::kF64;
  const std::vector<Tensor> no_input_errors(inputs.size());
  const ErrorQuery query = {inputs, no_input_errors,
                            GetArithmeticModel(is_f64 ? Precision::kF64 : Precision::kF32)};
  ErrorQuery estimate_query = query;
  estimate_query.result = result;
  const FloatFormat& format = query.arithmetic.values;

  const auto exceeds_bound = [&](int64_t index, double expected) {
    if (!std::isfinite(expected)) return true;
    const double error = std::abs(result.At(index) - expected);
    const auto is_within_bound = [&](const ErrorQuery& bound_query) {
      double bound = 0;
      primitive.ComputeErrorBound(bound_query, index, {&bound, 1});
      return error <= 2 * bound + format.min_normal;  // The definition rounds too.
    };
    // Most elements are so close that the costly bounds are not needed.
    return !(error <= 32 * format.Ulp(expected) || is_within_bound(estimate_query) ||
             is_within_bound(query));
  };

  const std::vector<int64_t> sample =
      SampleElementIndices(result.shape(), GetAuditSampleCount(primitive));
  std::vector<std::optional<double>> expected_on_mismatch(sample.size());  // Indexed like `sample`.
  ForEachBlock(std::ssize(sample), primitive.fan_in(),
               [&](int /*shard*/, int64_t first, int64_t count) {
                 for (int64_t i = first; i < first + count; ++i) {
                   double expected = 0;
                   primitive.ComputeReference(inputs, sample[i], {&expected, 1});
                   if (!exceeds_bound(sample[i], expected)) continue;
                   expected_on_mismatch[i] = expected;
                   return;
                 }
               });
  for (int64_t i = 0; i < std::ssize(sample); ++i) {
    if (!expected_on_mismatch[i]) continue;
    return {i + 1, absl::StrFormat("its %s gives %.9g at %s where the definition gives %.9g",
                                   primitive.name(), result.At(sample[i]),
                                   ToString(Unravel(sample[i], result.shape())),
                                   *expected_on_mismatch[i])};
  }
  return {std::ssize(sample)};
}

}  // namespace verifyop::core
