// MLX's matrix products and convolutions.

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/mlx/gathered_product.h"
#include "server/dialects/mlx/operators.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/einsum.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/numpy_formulas.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/steps/views.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

LoweringResult LowerMatMul(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> operands, PromoteValues(op, op.context().inputs));
  return MatMulBuilder{operands[0], operands[1]}.Lower(op);
}

LoweringResult LowerAddMatMul(OpLowering& op) {
  const auto scale = [&](size_t index, std::string_view name) {
    return Apply(op, {kAffine, op.GetFloat(name)}, {op.input(index)});
  };
  MatMulBuilder product = {.w = op.input(2)};
  ABSL_ASSIGN_OR_RETURN(product.x, scale(1, "alpha"));
  ABSL_ASSIGN_OR_RETURN(product.bias, scale(0, "beta"));
  return product.Lower(op);
}

LoweringResult LowerOuter(OpLowering& op) {
  return Apply(
      op, kMul,
      {Reshape(op, op.input(0), {op.input(0).size(), 1}), FlattenToVector(op, op.input(1))});
}

LoweringResult LowerGatherMatMul(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const BatchIndices indices, BatchIndices::Read(op, 2));
  MatMulBuilder product;
  ABSL_ASSIGN_OR_RETURN(product.x, GatherMatrices(op, op.input(0), indices.left));
  ABSL_ASSIGN_OR_RETURN(product.w, GatherMatrices(op, op.input(1), indices.right));
  return product.Lower(op);
}

// Inserts `dilation` - 1 zeros between the elements along `axis`.
absl::StatusOr<Value> DilateAxis(OpLowering& op, const Value& x, int64_t axis, int64_t dilation) {
  if (dilation == 1 || x.shape[axis] == 0) return x;
  ABSL_ASSIGN_OR_RETURN(Value y, Unsqueeze(op, x, {axis + 1}));
  ABSL_ASSIGN_OR_RETURN(y, PadByPairs(op, y, axis + 1, {0, dilation - 1}));
  ABSL_ASSIGN_OR_RETURN(y, FlattenAxes(op, y, axis, axis + 1));
  return PadByPairs(op, y, axis, {0, 1 - dilation});
}

// Reads the input [N, spatial..., Ci] and the weight [Co, kernel..., Ci / groups].
// `spatial_rank` 0 accepts any.
absl::StatusOr<ConvBuilder> ReadConv(OpLowering& op, int spatial_rank, std::string_view dilation) {
  const int rank = op.input(0).rank();
  if (rank < 3 || op.input(1).rank() != rank || (spatial_rank != 0 && rank != spatial_rank + 2)) {
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                                " must both have two more axes than the convolution");
  }
  ABSL_ASSIGN_OR_RETURN(const Value x, ToChannelsFirst(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(const Value w, ToChannelsFirst(op, op.input(1)));
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv,
                        ConvBuilder::FromAttributes(op, x, w, {}, "stride", dilation));
  ABSL_ASSIGN_OR_RETURN(conv.groups, op.GetSize("groups", 1));
  // conv_general also takes all leading pads followed by all trailing pads, which may crop.
  const size_t count = conv.spatial_rank();
  const bool is_asymmetric = spatial_rank == 0 && op.GetIntList("padding").size() == 2 * count;
  constexpr int64_t kMinPad = -(int64_t{1} << 40);
  ABSL_ASSIGN_OR_RETURN(const Ints pads,
                        op.ResolvePerAxis("padding", is_asymmetric ? 2 * count : count,
                                          spatial_rank == 0 ? kMinPad : 0));
  for (size_t axis = 0; axis < count; ++axis) {
    conv.windows[axis].begin = pads[axis];
    conv.windows[axis].end = pads[pads.size() - count + axis];
  }
  return conv;
}

LoweringResult FinishConv(OpLowering& op, const ConvBuilder& conv) {
  ABSL_ASSIGN_OR_RETURN(const Value y, conv.Lower(op));
  return ToChannelsLast(op, y);
}

LoweringResult LowerConv(OpLowering& op, int spatial_rank) {
  ABSL_ASSIGN_OR_RETURN(const ConvBuilder conv, ReadConv(op, spatial_rank, "dilation"));
  return FinishConv(op, conv);
}

LoweringResult LowerConvTranspose(OpLowering& op, int spatial_rank) {
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv, ReadConv(op, spatial_rank, "dilation"));
  ABSL_ASSIGN_OR_RETURN(const Ints output_padding,
                        op.ResolvePerAxis("output_padding", spatial_rank, 0));
  for (int axis = 0; axis < spatial_rank; ++axis) conv.windows[axis].end -= output_padding[axis];
  conv.transposed = true;
  // From [Co, Ci / groups, kernel...] to [Ci, Co / groups, kernel...].
  ABSL_ASSIGN_OR_RETURN(conv.w, UnflattenAxis(op, conv.w, 0, {conv.groups, -1}));
  ABSL_ASSIGN_OR_RETURN(conv.w, SwapAxes(op, conv.w, 1, 2));
  ABSL_ASSIGN_OR_RETURN(conv.w, FlattenAxes(op, conv.w, 0, 1));
  return FinishConv(op, conv);
}

LoweringResult LowerConvGeneral(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv, ReadConv(op, 0, "kernel_dilation"));
  ABSL_ASSIGN_OR_RETURN(const Ints dilations,
                        op.ResolvePerAxis("input_dilation", conv.spatial_rank(), 1));
  for (int64_t axis = 0; axis < std::ssize(dilations); ++axis) {
    ABSL_ASSIGN_OR_RETURN(conv.x, DilateAxis(op, conv.x, axis + 2, dilations[axis]));
    Window& window = conv.windows[axis];
    const Ints crops = {std::min<int64_t>(window.begin, 0), std::min<int64_t>(window.end, 0)};
    if (crops == Ints{0, 0}) continue;
    ABSL_ASSIGN_OR_RETURN(conv.x, PadByPairs(op, conv.x, axis + 2, crops));
    window.begin -= crops[0];
    window.end -= crops[1];
  }
  if (op.GetFlag("flip")) {
    ABSL_ASSIGN_OR_RETURN(conv.w, ReverseAxes(op, conv.w, MakeAxisRange(2, conv.w.rank())));
  }
  return FinishConv(op, conv);
}

}  // namespace

absl::StatusOr<BatchIndices> BatchIndices::Read(OpLowering& op, size_t first_index) {
  const auto read_indices = [&](size_t operand) -> absl::StatusOr<Value> {
    const Shape& shape = op.input(operand).shape;
    if (shape.size() < 2)
      return InvalidArgumentError(op.DescribeInput(operand), " must have rank 2 or more");
    const Value& indices = op.input(first_index + operand);
    return indices.present() ? indices : MakeIota(op, {shape.begin(), shape.end() - 2});
  };
  BatchIndices indices;
  ABSL_ASSIGN_OR_RETURN(indices.left, read_indices(0));
  ABSL_ASSIGN_OR_RETURN(indices.right, read_indices(1));
  return indices;
}

absl::StatusOr<Value> GatherMatrices(OpLowering& op, const Value& matrices, const Value& indices) {
  if (!matrices.present()) return matrices;
  ABSL_ASSIGN_OR_RETURN(Value batch, Reshape(op, matrices, PadToRank(matrices.shape, 3)));
  ABSL_ASSIGN_OR_RETURN(batch, FlattenAxes(op, batch, 0, -3));
  return GatherAlong(op, batch, indices, 0, 0, /*wraps_negative=*/false);
}

OpTable MakeMlxProductOps() {
  const std::vector<std::string> a_b = {"a", "b"};
  const std::vector<std::string> conv_inputs = {"input", "weight"};
  const AttributeDefs conv = {{"stride", kInts, 1}, {"padding", kInts, 0}, {"groups", kInt, 1}};
  const AttributeDefs dilated = conv + AttributeDefs{{"dilation", kInts, 1}};
  OpTable table = {
      {"matmul", a_b, {}, LowerMatMul},
      {"addmm", {"c", "a", "b"}, {{"alpha", kFloat, 1}, {"beta", kFloat, 1}}, LowerAddMatMul},
      {"outer", a_b, {}, LowerOuter},
      {"gather_mm",
       {"a", "b", "lhs_indices?", "rhs_indices?"},
       {{"sorted_indices", kIgnored}},
       LowerGatherMatMul},
      {"einsum",
       {"operands..."},
       {{"subscripts", kString, kRequired}},
       [](OpLowering& op) { return Einsum(op, op.GetString("subscripts"), op.context().inputs); }},
      {"cross",
       a_b,
       {{"axis", kAxis, -1}},
       [](OpLowering& op) {
         return CrossProduct(op, op.input(0), op.input(1), op.GetInt("axis"));
       }},
      {"conv_general", conv_inputs,
       conv + AttributeDefs{{"kernel_dilation", kInts, 1},
                            {"input_dilation", kInts, 1},
                            {"flip", kFlag, false}},
       LowerConvGeneral},
  };
  for (const int rank : {1, 2, 3}) {
    table.push_back(
        {absl::StrCat("conv", rank, "d"), conv_inputs, dilated, std::bind_back(LowerConv, rank)});
    table.push_back({absl::StrCat("conv_transpose", rank, "d"), conv_inputs,
                     dilated + AttributeDefs{{"output_padding", kInts, 0}},
                     std::bind_back(LowerConvTranspose, rank)});
  }
  return table;
}

}  // namespace verifyop::core
