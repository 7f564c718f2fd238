#include <omp.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/blocks.h"
#include "engines/onednn/kernels.h"
#include "engines/onednn/scattered_products.h"
#include "engines/ops/copy.h"

namespace verifyop::core {
namespace {

using Desc = dnnl::memory::desc;

// oneDNN's logical order is [groups, Co/groups, Ci/groups, taps...] in both directions.
Desc MakeWeightLayout(const ConvParams& params) {
  Shape shape = params.w;
  shape[0] /= params.groups;
  shape.insert(shape.begin(), params.groups);
  Shape strides = DenseStrides(shape);
  if (params.transposed) {
    std::swap(shape[1], shape[2]);
    std::swap(strides[1], strides[2]);
  }
  const int skipped = params.groups == 1 ? 1 : 0;
  return MakeLayout({shape.begin() + skipped, shape.end()},
                    {strides.begin() + skipped, strides.end()});
}

dnnl::primitive_desc MakeConvDescriptor(const ConvParams& params, const Desc& x, const Desc& w,
                                        const Desc& bias, const Desc& y, const OneDnnCall& call) {
  Shape strides;
  Shape dilations;
  Shape begins;
  Shape ends;
  for (const Window& window : params.windows) {
    strides.push_back(window.stride);
    dilations.push_back(window.dilation - 1);
    begins.push_back(window.begin);
    ends.push_back(window.end);
  }
  if (params.transposed) {
    return dnnl::deconvolution_forward::primitive_desc(
        call.engine(), kInference, dnnl::algorithm::deconvolution_direct, x, w, bias, y, strides,
        dilations, begins, ends, call.attributes());
  }
  return dnnl::convolution_forward::primitive_desc(
      call.engine(), kInference, dnnl::algorithm::convolution_direct, x, w, bias, y, strides,
      dilations, begins, ends, call.attributes());
}

// The channels that one AVX2 vector holds.
constexpr int64_t kChannelBlock = 8;

Desc MakeBlockedLayout(const Shape& shape) {
  return {shape, dnnl::memory::data_type::f32, dnnl::memory::format_tag::nChw8c};
}

// oneDNN defaults to channels-last. With AVX2, the channel-blocked layout is faster for 2-D
// convolutions, especially to reorder.
bool ShouldUseBlockedLayout(const Conv& conv, int64_t input_channels, int64_t output_channels) {
  constexpr double kMinWork = 1e6;
  const ConvParams& params = conv.params();
  return dnnl::get_effective_cpu_isa() == dnnl::cpu_isa::avx2 && !params.transposed &&
         params.windows.size() == 2 && conv.work() >= kMinWork && output_channels > kChannelBlock &&
         output_channels % kChannelBlock == 0 &&
         (input_channels % kChannelBlock == 0 || params.x[1] < kChannelBlock);
}

// Returns the multiply-adds of a kernel that also computes padded or cropped terms.
double CountDenseWork(const Conv& conv) {
  const ConvParams& params = conv.params();
  return static_cast<double>(ElementCount(params.transposed ? params.x : conv.shape())) *
         static_cast<double>(ElementCount(params.w, 1));
}

// Direct kernels are unrolled over the last axis of the window, once for each padded position, and
// generating a tap takes up to 0.4 microseconds.
bool HasTooManyUnrolledTaps(const ConvParams& params) {
  constexpr int64_t kMaxTapCount = 1 << 17;
  const Window& window = params.windows.back();
  const int64_t padding = params.transposed ? 2 * window.extent() : window.begin + window.end;
  return window.kernel * (padding / window.stride) > kMaxTapCount;
}

// Returns UNIMPLEMENTED if the kernel of `descriptor` is slower than the float64 definition, or
// needs more memory than admission control reserved.
absl::Status CheckConvKernel(const Conv& conv, const dnnl::primitive_desc& descriptor) {
  const ConvParams& params = conv.params();
  ABSL_RETURN_IF_ERROR(CheckOptimizedKernel(descriptor, CountDenseWork(conv)));
  if (HasTooManyUnrolledTaps(params) && !UsesKernel(descriptor, "gemm"))
    return UnimplementedError("oneDNN has no optimised kernel for a window this wide");
  constexpr size_t kMiB = size_t{1} << 20;
  const size_t operand_bytes = sizeof(float) * (ElementCount(params.x) + ElementCount(params.w) +
                                                ElementCount(conv.shape()));
  const size_t bytes = descriptor.src_desc().get_size() + descriptor.weights_desc().get_size() +
                       descriptor.dst_desc().get_size() + descriptor.scratchpad_desc().get_size();
  if (bytes > omp_get_max_threads() * (24 * kMiB) + 5 * operand_bytes)
    return UnimplementedError("oneDNN would need ", bytes / kMiB, " MiB for these shapes");
  return absl::OkStatus();
}

absl::StatusOr<dnnl::primitive_desc> ChooseLayouts(const Conv& conv, const Desc& w,
                                                   const Desc& bias, const OneDnnCall& call) {
  const ConvParams& params = conv.params();
  const auto make_descriptor = [&](const Desc& x, const Desc& y) {
    return MakeConvDescriptor(params, x, w, bias, y, call);
  };
  const bool depthwise = params.groups == params.x[1] && params.groups == conv.shape()[1];
  const int64_t input_channels = params.x[1] / (depthwise ? 1 : params.groups);
  const int64_t output_channels = conv.shape()[1] / (depthwise ? 1 : params.groups);
  const auto make_plain = [&] {
    return make_descriptor(MakeLayout(params.x), MakeLayout(conv.shape()));
  };
  // Other layouts need a reorder each way, which is faster only if the channels fill a vector.
  const bool prefers_plain = output_channels < kChannelBlock;
  if (prefers_plain) {
    if (dnnl::primitive_desc plain = make_plain(); CheckConvKernel(conv, plain).ok()) return plain;
  } else if (ShouldUseBlockedLayout(conv, input_channels, output_channels)) {
    dnnl::primitive_desc blocked = make_descriptor(
        input_channels < kChannelBlock ? MakeLayout(params.x) : MakeBlockedLayout(params.x),
        MakeBlockedLayout(conv.shape()));
    if (CheckConvKernel(conv, blocked).ok()) return blocked;
  }
  dnnl::primitive_desc descriptor =
      make_descriptor(MakeAnyLayout(params.x), MakeAnyLayout(conv.shape()));
  if (!prefers_plain && !CheckConvKernel(conv, descriptor).ok()) descriptor = make_plain();
  ABSL_RETURN_IF_ERROR(CheckConvKernel(conv, descriptor));
  return descriptor;
}

absl::Status Convolve(const Conv& conv, TensorSpan inputs, OneDnnCall& call,
                      absl::FunctionRef<void*()> allocate) {
  const bool has_bias = inputs.size() > 2 && inputs[2].present();
  const Desc w = MakeWeightLayout(conv.params());
  const Desc bias = has_bias ? MakeLayout({conv.shape()[1]}) : Desc();
  ABSL_ASSIGN_OR_RETURN(const dnnl::primitive_desc descriptor,
                        ChooseLayouts(conv, MakeAnyLayout(w.get_dims()), bias, call));
  call.BindArgument(DNNL_ARG_SRC, inputs[0], MakeLayout(conv.params().x), descriptor.src_desc());
  call.BindArgument(DNNL_ARG_WEIGHTS, inputs[1], w, descriptor.weights_desc());
  if (has_bias) call.BindArgument(DNNL_ARG_BIAS, inputs[2], bias);
  call.ExecuteInto(descriptor, MakeLayout(conv.shape()), allocate);
  return absl::OkStatus();
}

// Computes a forward `conv` on a copy of its input that includes the padding of the last axis.
absl::StatusOr<Tensor> ConvolvePaddedCopy(const Conv& conv, TensorSpan inputs, OneDnnCall& call) {
  ConvParams params = conv.params();
  Shape begins(params.x.size());
  Shape ends(params.x.size());
  begins.back() = std::exchange(params.windows.back().begin, 0);
  ends.back() = std::exchange(params.windows.back().end, 0);
  ABSL_ASSIGN_OR_RETURN(const PrimitivePtr pad, Pad::Create(params.x, begins, ends));
  params.x = pad->shape();
  std::vector<Tensor> operands(inputs.begin(), inputs.end());
  operands[0] = Materialize(DType::kF32, params.x, 1, [&](int64_t first, std::span<double> values) {
    pad->ComputeReference(inputs.first(1), first, values);
  });
  ABSL_ASSIGN_OR_RETURN(const PrimitivePtr unpadded, Conv::Create(std::move(params)));
  return RunKernel(dynamic_cast<const Conv&>(*unpadded), operands, call);
}

}  // namespace

absl::StatusOr<Tensor> RunKernel(const Conv& conv, TensorSpan inputs, OneDnnCall& call) {
  const ConvParams& params = conv.params();
  for (const Window& window : params.windows) {
    // oneDNN's kernels use 32-bit indices, and some unroll over the padding.
    constexpr int64_t kLimit = int64_t{1} << 16;
    if (window.begin < 0 || window.end <= -window.stride ||
        std::max({window.begin, window.end, window.stride, window.extent()}) > kLimit) {
      return UnimplementedError("oneDNN has no ", conv.name(), " with stride ", window.stride,
                                ", kernel extent ", window.extent(), " and pads ", window.begin,
                                ", ", window.end);
    }
  }
  // The definition skips padded and cropped terms, but is about this many times slower on the rest.
  constexpr double kLibrarySpeedup = 32;
  if (CountDenseWork(conv) > 0x1p24 + kLibrarySpeedup * conv.work())
    return UnimplementedError("oneDNN has no optimised kernel for windows that are mostly padding");
  if (ShouldScatterProducts(conv)) return ScatterProducts(conv, inputs, call);
  if (const Window& window = params.windows.back();
      !params.transposed && HasTooManyUnrolledTaps(params) &&
      window.begin + window.end <= 2 * params.x.back())
    return ConvolvePaddedCopy(conv, inputs, call);

  // Split the batch into chunks, so that the reordered copies are small and stay in cache.
  constexpr int64_t kElementsPerChunk = 1 << 20;
  const int64_t x_sample_size = ElementCount(params.x, 1);
  const int64_t y_sample_size = ElementCount(conv.shape(), 1);
  const int64_t samples_per_chunk = std::max<int64_t>(
      std::max(kElementsPerChunk, 4 * inputs[1].size()) / std::max(x_sample_size, y_sample_size),
      1);
  const int64_t chunk_count = std::max<int64_t>(params.x[0] / samples_per_chunk, 1);
  Tensor result;
  for (int64_t chunk = 0; chunk < chunk_count; ++chunk) {
    const int64_t first = params.x[0] * chunk / chunk_count;
    ConvParams chunk_params = params;
    chunk_params.x[0] = params.x[0] * (chunk + 1) / chunk_count - first;
    std::vector<Tensor> operands(inputs.begin(), inputs.end());
    operands[0] =
        Tensor::Borrow(DType::kF32, chunk_params.x,
                       static_cast<const float*>(inputs[0].data()) + first * x_sample_size);
    ABSL_ASSIGN_OR_RETURN(const PrimitivePtr chunk_conv, Conv::Create(std::move(chunk_params)));
    const auto allocate = [&] {
      if (!result.present()) result = Tensor::Allocate(DType::kF32, conv.shape());
      return static_cast<float*>(result.mutable_data()) + first * y_sample_size;
    };
    ABSL_RETURN_IF_ERROR(
        Convolve(dynamic_cast<const Conv&>(*chunk_conv), operands, call, allocate));
  }
  return result;
}

}  // namespace verifyop::core
