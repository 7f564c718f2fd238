#include "engines/program/finite_values.h"

#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/blocks.h"
#include "engines/ops/matmul.h"
#include "engines/ops/softmax.h"
#include "engines/program/narrowing.h"
#include "engines/program/slices.h"

namespace verifyop::core {
namespace {

constexpr int64_t kMinUnscannedCount = int64_t{1} << 16;

// Returns whether `row` has a finite element, and no non-finite one but -infinity.
template <typename Float>
bool IsMaskedRow(const Float* row, int64_t length) {
  return RunVectorized([=] {
    constexpr Float kLargest = std::numeric_limits<Float>::max();
    int has_finite = 0;
    int has_invalid = 0;
#pragma omp simd reduction(| : has_finite, has_invalid)
    for (int64_t i = 0; i < length; ++i) {
      has_finite |= row[i] >= -kLargest ? 1 : 0;
      has_invalid |= row[i] <= kLargest ? 0 : 1;
    }
    return has_finite != 0 && has_invalid == 0;
  });
}

// Returns whether the only non-finite values of `x` are masks that leave an element in each row.
bool HasOnlyMasks(const Tensor& x, const RowSpec& rows) {
  std::atomic<bool> has_only_masks = true;
  ForEachBlock(rows.count, rows.length, [&](int /*shard*/, int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row) {
      const int64_t offset = row * rows.length;
      if (x.dtype() == DType::kF32
              ? !IsMaskedRow(static_cast<const float*>(x.data()) + offset, rows.length)
              : !IsMaskedRow(static_cast<const double*>(x.data()) + offset, rows.length))
        has_only_masks = false;
    }
  });
  return has_only_masks;
}

const Softmax* GetPlainSoftmax(const Primitive& primitive) {
  const auto* softmax = dynamic_cast<const Softmax*>(&primitive);
  return softmax != nullptr && !softmax->logarithm() ? softmax : nullptr;
}

bool AreInputsValid(const Primitive& primitive, TensorSpan inputs) {
  if (const Softmax* softmax = GetPlainSoftmax(primitive); softmax && !inputs[0].known_stats())
    return HasOnlyMasks(inputs[0], softmax->rows());
  const bool is_matmul = dynamic_cast<const MatMul*>(&primitive) != nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    // Every factor of a matrix product reaches the result, which is checked too.
    if (is_matmul && i < 2 && inputs[i].size() >= kMinUnscannedCount) continue;
    if (!ComputeMagnitudeStats(inputs[i]).all_finite) return false;
  }
  return true;
}

// Returns a bound that proves the result of valid `inputs` finite, if one is cheaper than a scan.
std::optional<MagnitudeStats> BoundResultStats(const Primitive& primitive, TensorSpan inputs) {
  if (GetPlainSoftmax(primitive) != nullptr) return MagnitudeStats{.max_abs = 1};
  if (GetPlainMatMul(&primitive) == nullptr ||
      ElementCount(primitive.shape()) < 2 * (inputs[0].size() + inputs[1].size()))
    return std::nullopt;
  const MagnitudeStats x = ComputeMagnitudeStats(inputs[0]);
  const MagnitudeStats w = ComputeMagnitudeStats(inputs[1]);
  const double bound = 2 * static_cast<double>(primitive.fan_in()) * x.max_abs * w.max_abs;
  if (!x.all_finite || !w.all_finite || bound >= kF32.max) return std::nullopt;
  return MagnitudeStats{.max_abs = bound};
}

// Checks each slice while it is in the cache.
class FiniteValueEngine final : public Engine {
 public:
  FiniteValueEngine(Engine& engine, bool may_bound_stats)
      : engine_(engine), may_bound_stats_(may_bound_stats) {}

  const MagnitudeStats& result_stats() const { return result_stats_; }

  bool is_accelerator() const override { return engine_.is_accelerator(); }

  std::string GetDescription(const Primitive& primitive) const override {
    return engine_.GetDescription(primitive);
  }

  absl::StatusOr<Tensor> Run(const Primitive& primitive, TensorSpan inputs) override {
    if (!AreInputsValid(primitive, inputs))
      return UnimplementedError("an input holds NaN or infinity");
    const std::optional<MagnitudeStats> bound =
        may_bound_stats_ ? BoundResultStats(primitive, inputs) : std::nullopt;
    ABSL_ASSIGN_OR_RETURN(Tensor result, engine_.Run(primitive, inputs));
    const MagnitudeStats stats = bound ? *bound : ComputeMagnitudeStats(result);
    // Some kernels saturate where others overflow.
    if (!stats.all_finite || stats.max_abs == GetFloatFormat(result.dtype()).max)
      return UnimplementedError("the result holds NaN, infinity or the largest number");
    const std::scoped_lock lock(mutex_);
    result_stats_.Merge(stats);
    return result;
  }

 private:
  Engine& engine_;
  bool may_bound_stats_;
  std::mutex mutex_;
  MagnitudeStats result_stats_;
};

}  // namespace

absl::StatusOr<Tensor> RunOnFiniteValues(const Primitive& primitive, TensorSpan inputs,
                                         Engine& engine, DType dtype, bool may_bound_stats) {
  FiniteValueEngine checked(engine, may_bound_stats);
  ABSL_ASSIGN_OR_RETURN(const Tensor result, RunInSlices(primitive, inputs, checked, dtype));
  return result.WithKnownStats(checked.result_stats());
}

}  // namespace verifyop::core
