// Discrete Fourier transforms, for any dialect. Complex data has a last axis of size 2, which holds
// the real and the imaginary part. Real data has no such axis.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_FOURIER_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_FOURIER_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "engines/ops/dft.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// The divisor of a transform of length n.
enum class DftScaling : uint8_t {
  kBackward,     // n for an inverse transform, and 1 for a forward one.
  kForward,      // n for a forward transform, and 1 for an inverse one.
  kOrthonormal,  // sqrt(n)
};

struct DftOptions {
  DftKind kind = DftKind::kComplex;
  bool inverse = false;
  // The input is cropped or padded with zeros to fit. By default the size m of the axis, or
  // 2 * (m - 1) for kOneSidedToReal.
  std::optional<int64_t> length;
  DftScaling scaling = DftScaling::kBackward;
};

// Transforms `axis` of `x`. A negative axis counts from the end, without the complex axis.
absl::StatusOr<Value> DftAlong(OpLowering& op, const Value& x, int64_t axis,
                               const DftOptions& options);

// Replaces `axis`, which must be in range, with [frames, frame_length]. Frames start `frame_step`
// apart, and only whole ones are kept. A short-time transform is this, a window and DftAlong().
absl::StatusOr<Value> ExtractFrames(OpLowering& op, const Value& x, int64_t axis,
                                    int64_t frame_length, int64_t frame_step);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_FOURIER_H_
