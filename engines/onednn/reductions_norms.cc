// Softmax, normalisation and reductions along the last axis.

#include <array>

#include "base/errors.h"
#include "engines/onednn/kernels.h"

namespace verifyop::core {
namespace {

// Indexed by Reduction. Omits the product, whose intermediate values underflow in oneDNN.
constexpr std::array kReductionAlgorithms = {
    dnnl::algorithm::reduction_sum, dnnl::algorithm::reduction_mean, dnnl::algorithm::reduction_max,
    dnnl::algorithm::reduction_min};

dnnl::memory::desc MakeRowLayout(const RowWisePrimitive& primitive) {
  return MakeLayout({primitive.rows().count, primitive.rows().length});
}

// If squares of `x` overflow or underflow in f32, oneDNN's result is finite but wrong.
bool SquaresFitF32(const Tensor& x, double epsilon) {
  return ComputeMagnitudeStats(x).max_abs < 0x1p48 && epsilon > 0x1p-80;
}

}  // namespace

bool HasKernel(const Normalize& normalize) { return !normalize.params().factor_only; }

bool HasKernel(const Reduce& reduce) {
  return static_cast<size_t>(reduce.reduction()) < kReductionAlgorithms.size();
}

absl::StatusOr<Tensor> RunKernel(const Softmax& softmax, TensorSpan inputs, OneDnnCall& call) {
  const dnnl::memory::desc matrix = MakeRowLayout(softmax);
  const dnnl::softmax_forward::primitive_desc descriptor(
      call.engine(), kInference,
      softmax.logarithm() ? dnnl::algorithm::softmax_log : dnnl::algorithm::softmax_accurate,
      matrix, matrix, /*axis=*/1, call.attributes());
  call.BindArgument(DNNL_ARG_SRC, inputs[0], matrix);
  return call.Execute(descriptor, softmax.shape());
}

absl::StatusOr<Tensor> RunKernel(const Normalize& normalize, TensorSpan inputs, OneDnnCall& call) {
  const NormalizeParams& params = normalize.params();
  if (!HasKernel(normalize)) return UnimplementedError("oneDNN gives no inverse deviation");
  if (!SquaresFitF32(inputs[0], params.epsilon))
    return UnimplementedError("the variance could leave the range of f32");
  const dnnl::memory::desc matrix = MakeRowLayout(normalize);
  const dnnl::layer_normalization_forward::primitive_desc descriptor(
      call.engine(), kInference, matrix, matrix, static_cast<float>(params.epsilon),
      params.centred ? dnnl::normalization_flags::none : dnnl::normalization_flags::rms_norm,
      call.attributes());
  call.BindArgument(DNNL_ARG_SRC, inputs[0], matrix);
  return call.Execute(descriptor, normalize.shape());
}

absl::StatusOr<Tensor> RunKernel(const Reduce& reduce, TensorSpan inputs, OneDnnCall& call) {
  if (!HasKernel(reduce)) {
    return UnimplementedError("oneDNN mapping supports the reductions sum, mean, max and min; got ",
                              reduce.name());
  }
  // oneDNN's per-row overhead is many times the float64 definition's cost for a short row.
  constexpr RowSpec kShortRowThreshold = {.count = 1 << 10, .length = 64};
  if (reduce.rows().count >= kShortRowThreshold.count &&
      reduce.rows().length < kShortRowThreshold.length)
    return UnimplementedError("oneDNN has no optimised kernel for many short rows");
  const dnnl::memory::desc matrix = MakeRowLayout(reduce);
  const dnnl::reduction::primitive_desc descriptor(
      call.engine(), kReductionAlgorithms[static_cast<size_t>(reduce.reduction())], matrix,
      MakeLayout(reduce.shape()), 0, 0, call.attributes());
  call.BindArgument(DNNL_ARG_SRC, inputs[0], matrix);
  return call.Execute(descriptor, reduce.shape());
}

}  // namespace verifyop::core
