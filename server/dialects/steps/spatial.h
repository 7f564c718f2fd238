// Pooling and resizing, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_SPATIAL_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_SPATIAL_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/ops/pool.h"
#include "engines/ops/resample.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// How pooling treats a last window that extends beyond the padded input.
enum class PartialWindowMode : uint8_t {
  kDropped,
  kKeptIfStartsInInput,  // Ceil mode: kept, unless it would start beyond the input.
  kKept,                 // Ceil mode without that exception.
};

// Pools the last windows.size() axes of `x`. Pooling::kMaxIndex returns i64.
absl::StatusOr<Value> PoolOver(OpLowering& op, const Value& x, const Windows& windows,
                               PoolKind pooling,
                               PartialWindowMode partial_window = PartialWindowMode::kDropped);

// Pools x's last axes to `sizes`.
absl::StatusOr<Value> AdaptivePool(OpLowering& op, const Value& x, const Shape& sizes,
                                   PoolKind pooling);

// The mapping from output index p to an input coordinate, where r is the scale.
enum class CoordinateMode : uint8_t {
  kHalfPixel,     // (p + 0.5) / r - 0.5
  kAsymmetric,    // p / r
  kAlignCorners,  // p * (input_size - 1) / (size - 1), and 0 if the size is 1.
};

// `size` is the output size. `scale` defaults to size / input_size.
AxisSampling MakeSampling(CoordinateMode coordinate_mode, int64_t input_size, int64_t size,
                          std::optional<double> scale = std::nullopt);

// Returns floor(input_size * scale). Fails if `scale` is not positive or the result overflows.
absl::StatusOr<int64_t> ComputeScaledSize(int64_t input_size, double scale);

struct ResizedAxis {
  int64_t axis = 0;  // In range, and not negative.
  AxisSampling sampling;
  double filter_scale = 1;  // For antialiasing: max(1 / scale, 1).
};

// Integer inputs are interpolated in f32, and the result may be rounded in either direction.
absl::StatusOr<Value> Resize(OpLowering& op, Value x, std::vector<ResizedAxis> axes,
                             const ResampleOptions& options);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_SPATIAL_H_
