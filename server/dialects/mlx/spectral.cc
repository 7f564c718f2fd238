// MLX's Fourier and Hadamard transforms.

#include "server/dialects/steps/spectral.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/mlx/operators.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/promotion.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

LoweringResult LowerHadamardTransform(OpLowering& op) {
  constexpr int64_t kMaxSize = int64_t{1} << 24;
  ABSL_ASSIGN_OR_RETURN(const Value x, PromoteToFloat(op, op.input(0)));
  const int64_t size = x.rank() > 0 ? x.shape.back() : 0;
  if (!std::has_single_bit(static_cast<uint64_t>(size)) || size > kMaxSize)
    return UnimplementedError("the last size of ", op.DescribeInput(0),
                              " must be a power of two, up to 2^24");
  // The matrix is a Kronecker power of [[1, 1], [1, -1]], so it is applied in small factors.
  constexpr int64_t kMaxFactorSize = 64;
  Value y = x;
  for (int64_t inner = 1; inner < size; inner *= kMaxFactorSize) {
    const int64_t order = std::min(size / inner, kMaxFactorSize);
    ABSL_ASSIGN_OR_RETURN(const Value factor,
                          AddLazyConstant(op, {order, order}, x.dtype, [order](int64_t index) {
                            const auto shared_bits = static_cast<uint64_t>((index / order) & index);
                            return std::popcount(shared_bits) % 2 == 0 ? 1.0 : -1.0;
                          }));
    ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, {x.size() / (order * inner), order, inner}));
    ABSL_ASSIGN_OR_RETURN(y, (MatMulBuilder{factor, y}).Lower(op));
  }
  const double scale =
      op.HasAttribute("scale") ? op.GetFloat("scale") : 1 / std::sqrt(static_cast<double>(size));
  return Apply(op, {ElementwiseFunction::kAffine, scale}, {Reshape(op, y, x.shape)});
}

}  // namespace

OpTable MakeMlxSpectralOps() {
  return MakeStandardFftOps({.input = "a", .axis = "axis", .axes = "axes"}) +
         OpTable{
             WithComplexInputs(
                 {"stft",
                  {"x", "window?"},
                  {{"n_fft", kInt, 2048},
                   {"hop_length", kInt},
                   {"win_length", kInt},
                   {"center", kFlag, true},
                   {"pad_mode", kString, "reflect", {"reflect", "constant", "edge", "symmetric"}},
                   MakeFftNormAttribute(),
                   {"onesided", kFlag}},
                  [](OpLowering& op) { return LowerShortTimeTransform(op, ReadFftNorm(op)); }}),
             {"hadamard_transform", {"a"}, {{"scale", kFloat}}, LowerHadamardTransform}};
}

}  // namespace verifyop::core
