// Convolution, matrix products and im2col, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_CONV_MATMUL_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_CONV_MATMUL_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/ops/window.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Returns validated, unpadded windows for the last kernel.size() axes of `x`.
absl::StatusOr<Windows> MakeWindows(const Shape& x, const Ints& kernel, const Ints& strides,
                                    const Ints& dilations);

// Records the pads of `windows` as the derived attributes pads_begin and pads_end.
void SetDerivedPads(OpLowering& op, const Windows& windows);

// Collects the operands and windows of a convolution, in the layouts of ConvParams.
struct ConvBuilder {
  // Validates the ranks, and builds unpadded windows from the attributes named by `strides` and
  // `dilations`.
  static absl::StatusOr<ConvBuilder> FromAttributes(OpLowering& op, Value x, Value w, Value bias,
                                                    std::string_view strides,
                                                    std::string_view dilations);

  size_t spatial_rank() const { return windows.size(); }
  int64_t input_size(size_t axis) const { return x.shape[axis + 2]; }
  // For a transposed convolution: the output size along `axis` before cropping.
  int64_t uncropped_size(size_t axis) const {
    return windows[axis].GetCoveredSize(input_size(axis));
  }
  // For a transposed convolution: crops the output along `axis` to [begin, begin + size).
  void CropOutput(size_t axis, int64_t begin, int64_t size);
  // Crops both ends equally, as TensorFlow's SAME does. An odd remainder is cropped at the end.
  void CenterCropOutput(size_t axis, int64_t size);

  absl::StatusOr<Value> Lower(OpLowering& op) const;

  Value x;
  Value w;
  Value bias;
  Windows windows;
  int64_t groups = 1;
  bool transposed = false;
};

struct MatMulBuilder {
  Value x;
  Value w;
  Value bias;  // Broadcasts to [batch..., M, N].
  bool transpose_x = false;
  bool transpose_w = false;

  // Follows numpy.matmul: batch axes broadcast, and the axis added to a vector is removed again.
  absl::StatusOr<Value> Lower(OpLowering& op) const;
};

// im2col: extracts `windows` from `x` [N, C, spatial...] as [N, C, kernel..., positions...],
// transposed by `order`. Padding is zero.
absl::StatusOr<Value> ExtractPatches(OpLowering& op, const Value& x, const Windows& windows,
                                     const Ints& order);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_CONV_MATMUL_H_
