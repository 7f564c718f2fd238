// Window attributes shared by PyTorch's convolution, pooling and unfold operators.

#ifndef VERIFYOP_SERVER_DIALECTS_TORCH_WINDOWS_H_
#define VERIFYOP_SERVER_DIALECTS_TORCH_WINDOWS_H_

#include "absl/status/statusor.h"
#include "engines/ops/window.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/conv_matmul.h"

namespace verifyop::core {

// Checks that inputs[0] is [N, C, spatial...] or [C, spatial...], with `spatial_rank` spatial axes.
absl::Status CheckTorchRank(const OpLowering& op, int spatial_rank);

// Reads kernel_size, stride, dilation and padding for the last `spatial_rank` axes of x. The stride
// defaults to kernel_size.
absl::StatusOr<Windows> ReadTorchWindows(OpLowering& op, const Shape& x, int spatial_rank);

// Reads stride, dilation, groups, padding and, if `transposed`, output_padding.
absl::StatusOr<ConvBuilder> ReadTorchConv(OpLowering& op, const Value& x, const Value& weight,
                                          const Value& bias, bool transposed);

// The attributes of ATen's convolution, and those that all pooling with a kernel has.
AttributeDefs MakeConvolutionAttributes();
AttributeDefs MakePoolAttributes();

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_TORCH_WINDOWS_H_
