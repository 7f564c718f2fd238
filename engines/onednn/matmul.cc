#include <utility>

#include "base/errors.h"
#include "engines/blocks.h"
#include "engines/onednn/kernels.h"
#include "engines/ops/broadcast.h"
#include "engines/ops/copy.h"

namespace verifyop::core {
namespace {

dnnl::memory::desc MakeMatrixLayout(Shape shape, bool transposed) {
  Shape strides = DenseStrides(shape);
  if (transposed) {
    std::swap(shape[shape.size() - 2], shape.back());
    std::swap(strides[shape.size() - 2], strides.back());
  }
  return MakeLayout(shape, strides);
}

#ifdef __x86_64__
constexpr bool kHasTunedGemm = true;
#else
constexpr bool kHasTunedGemm = false;
#endif

// With one weight matrix for all rows, sgemm packs it as it goes, and is up to
// three times as fast as the matmul primitive on plain layouts.
bool IsSingleGemm(const MatMulParams& params) {
  const size_t row_axis = params.x.size() - 2;
  return ElementCount(params.w) == ElementCount(params.w, row_axis) &&
         (!params.transpose_x || ElementCount(params.x) == ElementCount(params.x, row_axis));
}

// For a result of few columns, packing x costs sgemm a third of its time. The matmul primitive
// reads x in place, which is faster with AVX-512.
bool HasLargeNarrowResult(const MatMul& matmul) {
  constexpr int64_t kMaxColumnCount = 64;
  constexpr double kMinWork = 1 << 24;
  return matmul.shape().back() <= kMaxColumnCount && matmul.work() >= kMinWork &&
         !matmul.params().transpose_x && !matmul.params().transpose_w &&
         HasIsa(dnnl::cpu_isa::avx512_core);
}

Tensor RunGemm(const MatMul& matmul, TensorSpan inputs, bool has_bias) {
  const MatMulParams& params = matmul.params();
  const Shape& shape = matmul.shape();
  Tensor result = Tensor::Allocate(DType::kF32, shape);
  if (has_bias) {
    const StridedView broadcast_bias(shape, GetBroadcastStrides(params.bias, shape.size()), 0,
                                     inputs[2].size());
    result = Materialize(DType::kF32, shape, 1, [&](int64_t first, std::span<double> values) {
      broadcast_bias.ComputeReference(inputs.subspan(2), first, values);
    });
  }
  dnnl::error::wrap_c_api(
      dnnl_sgemm(params.transpose_x ? 'T' : 'N', params.transpose_w ? 'T' : 'N',
                 result.size() / shape.back(), shape.back(), matmul.fan_in(), 1,
                 static_cast<const float*>(inputs[0].data()), params.x.back(),
                 static_cast<const float*>(inputs[1].data()), params.w.back(), has_bias ? 1 : 0,
                 static_cast<float*>(result.mutable_data()), shape.back()),
      "sgemm");
  return result;
}

}  // namespace

absl::StatusOr<Tensor> RunKernel(const MatMul& matmul, TensorSpan inputs, OneDnnCall& call) {
  const MatMulParams& params = matmul.params();
  const bool has_bias = inputs.size() > 2 && inputs[2].present();
  if (kHasTunedGemm && IsSingleGemm(params) && !HasLargeNarrowResult(matmul))
    return RunGemm(matmul, inputs, has_bias);
  // oneDNN's overhead for each matrix is the float64 definition's cost for four short sums.
  if (ElementCount(matmul.shape()) >= 1024 && matmul.fan_in() < 64 &&
      ElementCount(matmul.shape(), params.x.size() - 2) < 4)
    return UnimplementedError("oneDNN has no optimised kernel for many small matrices");
  const dnnl::memory::desc x = MakeMatrixLayout(params.x, params.transpose_x);
  const dnnl::memory::desc w = MakeMatrixLayout(params.w, params.transpose_w);
  const dnnl::memory::desc bias = has_bias ? MakeLayout(params.bias) : dnnl::memory::desc();
  const dnnl::matmul::primitive_desc descriptor(call.engine(), x, w, bias,
                                                MakeLayout(matmul.shape()), call.attributes());
  call.BindArgument(DNNL_ARG_SRC, inputs[0], x);
  call.BindArgument(DNNL_ARG_WEIGHTS, inputs[1], w);
  if (has_bias) call.BindArgument(DNNL_ARG_BIAS, inputs[2], bias);
  return call.Execute(descriptor, matmul.shape());
}

}  // namespace verifyop::core
