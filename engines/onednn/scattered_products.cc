#include "engines/onednn/scattered_products.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/onednn/kernels.h"

namespace verifyop::core {
namespace {

// Adds `products`, one tap's for each input position, to the output plane `y`. Both pointers are at
// index 0 of the axes from `axis` on.
void ScatterTap(const Conv& conv, const Shape& tap, size_t axis, const float* products, float* y) {
  const Shape& x_shape = conv.params().x;
  const Window& window = conv.params().windows[axis - 2];
  const int64_t stride = window.stride;
  const int64_t offset = window.GetInputIndex(0, tap[axis - 2]);
  // Returns the number of input positions that this tap adds to an index below `index`.
  const auto count_positions_below = [&](int64_t index) {
    return std::clamp<int64_t>((index - offset + stride - 1) / stride, 0, x_shape[axis]);
  };
  const int64_t begin = count_positions_below(0);
  const int64_t end = count_positions_below(conv.shape()[axis]);
  if (axis + 1 == x_shape.size()) {
    for (int64_t i = begin; i < end; ++i) y[offset + i * stride] += products[i];
    return;
  }
  for (int64_t i = begin; i < end; ++i) {
    ScatterTap(conv, tap, axis + 1, products + i * ElementCount(x_shape, axis + 1),
               y + (offset + i * stride) * ElementCount(conv.shape(), axis + 1));
  }
}

}  // namespace

// The direct kernels vectorise across output channels, and reorder the weights first.
bool ShouldScatterProducts(const Conv& conv) {
  constexpr int64_t kMinInputChannelCount = 32;  // The terms that one scattered sum must have.
  constexpr int64_t kMaxFewChannelCount = 7;
  constexpr int64_t kMinRowLength = 16;
  constexpr int64_t kMaxProductCount = int64_t{1} << 22;
  const ConvParams& params = conv.params();
  return params.transposed && params.groups == 1 && params.x[1] >= kMinInputChannelCount &&
         params.x.back() >= kMinRowLength &&
         ElementCount(params.w, 1) <= kMaxProductCount / ElementCount(params.x, 2) &&
         (conv.shape()[1] <= kMaxFewChannelCount ||
          ElementCount(params.w) > ElementCount(params.x));
}

absl::StatusOr<Tensor> ScatterProducts(const Conv& conv, TensorSpan inputs, OneDnnCall& call) {
  const ConvParams& params = conv.params();
  const Shape kernel = conv.kernel_shape();
  const int64_t tap_count = ElementCount(kernel);
  const int64_t position_count = ElementCount(params.x, 2);
  const int64_t plane_size = ElementCount(conv.shape(), 2);
  const int64_t channel_count = conv.shape()[1];
  const bool has_bias = inputs.size() > 2 && inputs[2].present();
  const MatMulParams factors = {.x = {params.x[1], channel_count * tap_count},
                                .w = {params.x[1], position_count},
                                .transpose_x = true};
  ABSL_ASSIGN_OR_RETURN(const PrimitivePtr matmul, MatMul::Create(factors));
  Tensor result = Tensor::Allocate(DType::kF32, conv.shape());
  for (int64_t sample = 0; sample < params.x[0]; ++sample) {
    const float* x = static_cast<const float*>(inputs[0].data()) + sample * ElementCount(factors.w);
    const std::array operands = {inputs[1].WithShape(factors.x),
                                 Tensor::Borrow(DType::kF32, factors.w, x)};
    ABSL_ASSIGN_OR_RETURN(const Tensor products,
                          RunKernel(dynamic_cast<const MatMul&>(*matmul), operands, call));
    const auto scatter_channels = [&](int /*shard*/, int64_t first, int64_t count) {
      for (int64_t channel = first; channel < first + count; ++channel) {
        float* y = static_cast<float*>(result.mutable_data()) +
                   (sample * channel_count + channel) * plane_size;
        std::fill_n(y, plane_size, has_bias ? static_cast<float>(inputs[2].At(channel)) : 0);
        for (int64_t tap = 0; tap < tap_count; ++tap) {
          ScatterTap(conv, Unravel(tap, kernel), 2,
                     static_cast<const float*>(products.data()) +
                         (channel * tap_count + tap) * position_count,
                     y);
        }
      }
    };
    ForEachBlock(channel_count, tap_count * position_count, scatter_channels);
  }
  return result;
}

}  // namespace verifyop::core
