// Elementwise functions, on oneDNN's eltwise and binary primitives.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/onednn/kernels.h"
#include "engines/ops/broadcast.h"

namespace verifyop::core {
namespace {

using enum ElementwiseFunction;
using Algorithm = dnnl::algorithm;

struct EltwiseParams {
  Algorithm algorithm;
  double alpha = 0;
  double beta = 0;
};

std::optional<EltwiseParams> GetEltwiseParams(const MapParams& params) {
  const double alpha = params.alpha;
  const double beta = params.beta;
  const auto only_if = [](bool condition, EltwiseParams eltwise) {
    return condition ? std::optional(eltwise) : std::nullopt;
  };
  // clang-format off
  switch (params.function) {
    case kNeg:         return EltwiseParams{Algorithm::eltwise_linear, -1};
    case kAbs:         return EltwiseParams{Algorithm::eltwise_abs};
    case kAffine:      return EltwiseParams{Algorithm::eltwise_linear, alpha, beta};
    case kSquare:      return EltwiseParams{Algorithm::eltwise_square};
    case kSqrt:        return EltwiseParams{Algorithm::eltwise_sqrt};
    case kExp:         return EltwiseParams{Algorithm::eltwise_exp};
    case kTanh:        return EltwiseParams{Algorithm::eltwise_tanh};
    case kSigmoid:     return EltwiseParams{Algorithm::eltwise_logistic};
    case kRelu:        return EltwiseParams{Algorithm::eltwise_relu};
    case kLeakyRelu:   return EltwiseParams{Algorithm::eltwise_relu, alpha};
    case kElu:         return EltwiseParams{Algorithm::eltwise_elu, alpha};
    case kHardSigmoid: return EltwiseParams{Algorithm::eltwise_hardsigmoid, alpha, beta};
    case kHardSwish:   return EltwiseParams{Algorithm::eltwise_hardswish, 1.0 / 6, 0.5};
    case kGelu:        return EltwiseParams{Algorithm::eltwise_gelu_erf};
    case kGeluTanh:    return EltwiseParams{Algorithm::eltwise_gelu_tanh};
    case kSwish:       return EltwiseParams{Algorithm::eltwise_swish, alpha};
    case kMish:        return EltwiseParams{Algorithm::eltwise_mish};
    case kSoftplus:    return EltwiseParams{Algorithm::eltwise_soft_relu, 1};
    case kLog:         return only_if(alpha == 0, {Algorithm::eltwise_log});
    case kClamp:       return only_if(alpha <= beta, {Algorithm::eltwise_clip_v2, alpha, beta});
    default:           return std::nullopt;
  }
  // clang-format on
}

std::optional<Algorithm> GetBinaryAlgorithm(ElementwiseFunction function) {
  // clang-format off
  switch (function) {
    case kAdd: return Algorithm::binary_add;
    case kSub: return Algorithm::binary_sub;
    case kMul: return Algorithm::binary_mul;
    case kMulAdd: return Algorithm::binary_mul;  // Followed by an addition.
    case kDiv: return Algorithm::binary_div;
    case kMin: return Algorithm::binary_min;
    case kMax: return Algorithm::binary_max;
    default:   return std::nullopt;
  }
  // clang-format on
}

bool FitsF32(double parameter) {
  return parameter == 0 ||
         (std::abs(parameter) >= kF32.min_normal && std::abs(parameter) <= kF32.max);
}

float ClampToFloat(double parameter) {
  return static_cast<float>(std::clamp(parameter, -kF32.max, kF32.max));
}

absl::StatusOr<Tensor> RunEltwise(const EltwiseParams& eltwise, const Tensor& x, const Shape& shape,
                                  OneDnnCall& call) {
  const dnnl::memory::desc flat = MakeLayout({x.size()});
  const dnnl::eltwise_forward::primitive_desc descriptor(
      call.engine(), dnnl::prop_kind::forward_inference, eltwise.algorithm, flat, flat,
      ClampToFloat(eltwise.alpha), ClampToFloat(eltwise.beta), call.attributes());
  call.BindArgument(DNNL_ARG_SRC, x, flat);
  return call.Execute(descriptor, shape);
}

// `a` has the result's shape, and `b` broadcasts to it.
absl::StatusOr<Tensor> RunBinary(Algorithm algorithm, const Tensor& a, const Tensor& b,
                                 const Shape& b_shape, const Shape& shape, OneDnnCall& call) {
  // oneDNN's optimised kernels support few broadcast patterns, so merge adjacent axes that are both
  // broadcast or both not.
  Shape merged_a_shape = {1};
  Shape merged_b_shape = {1};
  const Shape b_sizes = PadToRank(b_shape, shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (merged_a_shape.back() > 1 && (merged_b_shape.back() == 1) != (b_sizes[axis] == 1)) {
      merged_a_shape.push_back(1);
      merged_b_shape.push_back(1);
    }
    merged_a_shape.back() *= shape[axis];
    merged_b_shape.back() *= b_sizes[axis];
  }
  if (merged_a_shape.size() > 1 && merged_b_shape[0] > 1) {  // oneDNN's channel axis is 1.
    merged_a_shape.insert(merged_a_shape.begin(), 1);
    merged_b_shape.insert(merged_b_shape.begin(), 1);
  }
  const dnnl::binary::primitive_desc descriptor(
      call.engine(), algorithm, MakeLayout(merged_a_shape), MakeLayout(merged_b_shape),
      MakeLayout(merged_a_shape), call.attributes());
  call.BindArgument(DNNL_ARG_SRC_0, a, MakeLayout(merged_a_shape));
  call.BindArgument(DNNL_ARG_SRC_1, b, MakeLayout(merged_b_shape));
  return call.Execute(descriptor, shape);
}

}  // namespace

bool HasKernel(const Map& map) {
  return GetEltwiseParams(map.params()) || GetBinaryAlgorithm(map.params().function);
}

absl::StatusOr<Tensor> RunKernel(const Map& map, TensorSpan inputs, OneDnnCall& call) {
  const MapParams& params = map.params();
  const Shape& shape = map.shape();
  if (const std::optional<EltwiseParams> eltwise = GetEltwiseParams(params)) {
    // Clamp bounds outside the range of f32 are harmless, since no input reaches them.
    if (params.function != kClamp && !(FitsF32(eltwise->alpha) && FitsF32(eltwise->beta)))
      return UnimplementedError("a parameter of ", map.name(), " is outside the range of f32");
    return RunEltwise(*eltwise, inputs[0], shape, call);
  }

  const std::optional<Algorithm> binary = GetBinaryAlgorithm(params.function);
  if (!binary) return UnimplementedError("oneDNN has no ", map.name());
  const bool commutes = params.function != kSub && params.function != kDiv;
  const size_t first = commutes && inputs[0].size() < inputs[1].size() ? 1 : 0;
  if (inputs[first].size() != ElementCount(shape))
    return UnimplementedError("oneDNN broadcasts only the second operand");
  ABSL_ASSIGN_OR_RETURN(Tensor y, RunBinary(*binary, inputs[first], inputs[1 - first],
                                            params.operands[1 - first].shape, shape, call));
  if (params.function != kMulAdd) return y;
  return RunBinary(Algorithm::binary_add, y, inputs[2], params.operands[2].shape, shape, call);
}

}  // namespace verifyop::core
