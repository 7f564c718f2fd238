// ggml's convolutions, im2col and col2im. The kernel is the first operand, and
// arguments are numbered from the last axis: s0 is the stride along the width.

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/ggml/tensors.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using ggml::kRank;
using ggml::ReadInput;
using ggml::ReshapeResult;

absl::StatusOr<Windows> ReadWindows(OpLowering& op, const Shape& x, const Shape& kernel,
                                    size_t spatial_rank) {
  Windows windows(spatial_rank);
  for (size_t ggml_axis = 0; ggml_axis < spatial_rank; ++ggml_axis) {
    Window& window = windows[spatial_rank - 1 - ggml_axis];
    window.kernel = kernel[kernel.size() - 1 - ggml_axis];
    ABSL_ASSIGN_OR_RETURN(window.stride, op.GetSize(absl::StrCat("s", ggml_axis), 1));
    ABSL_ASSIGN_OR_RETURN(window.dilation, op.GetSize(absl::StrCat("d", ggml_axis), 1));
    const std::string pad = absl::StrCat("p", ggml_axis);
    ABSL_ASSIGN_OR_RETURN(window.begin,
                          op.HasAttribute(pad) ? op.GetSize(pad, 0) : window.kernel / 2);
    window.end = window.begin;
    ABSL_RETURN_IF_ERROR(window.Validate(x[x.size() - 1 - ggml_axis]));
  }
  return windows;
}

// Returns inputs[index] with a separate channel axis. ggml folds the channels of a 3-D operand into
// its first axis: [a * C, D, H, W] represents [a, C, D, H, W].
absl::StatusOr<Value> ReadConvOperand(OpLowering& op, size_t index, size_t spatial_rank) {
  if (spatial_rank < 3) return ReadInput(op, index, spatial_rank + 2);
  ABSL_ASSIGN_OR_RETURN(const Value folded, ReadInput(op, index, kRank));
  const std::string_view name = op.HasAttribute("IC") ? "IC" : "n_channels";
  ABSL_ASSIGN_OR_RETURN(const int64_t channels, op.GetSize(name, 1));
  if (folded.shape[0] % channels != 0)
    return op.InvalidAttributeError(
        name, "it does not divide the first axis of " + op.DescribeInput(index));
  return Reshape(
      op, folded,
      {folded.shape[0] / channels, channels, folded.shape[1], folded.shape[2], folded.shape[3]});
}

struct ConvVariant {
  size_t spatial_rank = 2;
  bool depthwise = false;
  bool direct = false;  // Whether the kernel bypasses the f16 im2col.
};

LoweringResult LowerConv(OpLowering& op, ConvVariant variant) {
  ConvBuilder conv;
  ABSL_ASSIGN_OR_RETURN(conv.w, ReadConvOperand(op, 0, variant.spatial_rank));
  ABSL_ASSIGN_OR_RETURN(conv.x, ReadConvOperand(op, 1, variant.spatial_rank));
  ABSL_ASSIGN_OR_RETURN(conv.windows,
                        ReadWindows(op, conv.x.shape, conv.w.shape, variant.spatial_rank));
  if (variant.depthwise) conv.groups = conv.x.shape[1];
  op.SetFactorFormat(variant.direct || conv.w.dtype == DType::kBF16 ? GetFloatFormat(conv.w.dtype)
                                                                    : kF16);
  ABSL_ASSIGN_OR_RETURN(const Value y, conv.Lower(op));
  Shape shape = y.shape;
  for (const auto& [name, size] : {std::pair{"n_batch", shape[0]}, {"n_channels_out", shape[1]}}) {
    if (op.HasAttribute(name) && op.GetInt(name) != size)
      return op.InvalidAttributeError(name, absl::StrCat("the inputs give ", size));
  }
  if (variant.spatial_rank == 3) shape = {shape[0] * shape[1], shape[2], shape[3], shape[4]};
  return ReshapeResult(op, y, shape);
}

LoweringResult LowerConvTranspose(OpLowering& op, size_t spatial_rank,
                                  std::string_view stride_name) {
  if (spatial_rank == 1 && (op.GetInt("p0") != 0 || op.GetInt("d0") != 1)) {
    return op.InvalidAttributeError(op.GetInt("p0") != 0 ? "p0" : "d0",
                                    "conv_transpose_1d requires p0 = 0 and d0 = 1");
  }
  ConvBuilder conv = {.transposed = true};
  ABSL_ASSIGN_OR_RETURN(conv.w, ReadInput(op, 0, spatial_rank + 2));
  ABSL_ASSIGN_OR_RETURN(conv.x, ReadInput(op, 1, spatial_rank + 2));
  ABSL_ASSIGN_OR_RETURN(const int64_t stride, op.GetSize(stride_name, 1));
  ABSL_ASSIGN_OR_RETURN(conv.windows,
                        MakeWindows(conv.x.shape, {conv.w.shape.begin() + 2, conv.w.shape.end()},
                                    Ints(spatial_rank, stride), Ints(spatial_rank, 1)));
  op.SetFactorFormat(GetFloatFormat(conv.w.dtype));
  ABSL_ASSIGN_OR_RETURN(const Value y, conv.Lower(op));
  return ReshapeResult(op, y, y.shape);
}

// Only the kernel's shape is read.
LoweringResult LowerIm2Col(OpLowering& op, int64_t spatial_rank) {
  ABSL_ASSIGN_OR_RETURN(const Value kernel, ReadConvOperand(op, 0, spatial_rank));
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadConvOperand(op, 1, spatial_rank));
  if (kernel.shape[1] != x.shape[1]) {
    return InvalidArgumentError(op.DescribeInput(0), " has ", kernel.shape[1], " channels, but ",
                                op.DescribeInput(1), " has ", x.shape[1]);
  }
  ABSL_ASSIGN_OR_RETURN(const Windows windows,
                        ReadWindows(op, x.shape, kernel.shape, spatial_rank));
  const Ints positions = MakeAxisRange(2 + spatial_rank, 2 + 2 * spatial_rank);
  ABSL_ASSIGN_OR_RETURN(const Value y, ExtractPatches(op, x, windows,
                                                      Concat(Concat({0}, positions),
                                                             MakeAxisRange(1, 2 + spatial_rank))));
  Shape shape = Concat({y.shape.begin(), y.shape.begin() + 1 + spatial_rank},
                       {ElementCount(y.shape, 1 + spatial_rank)});
  if (spatial_rank == 3) shape = {shape[0] * shape[1], shape[2], shape[3], shape[4]};
  return ReshapeResult(op, y, shape, ParseDType(op.GetString("dst_type")).value_or(DType::kF32));
}

// a is [positions, channels * taps].
LoweringResult LowerCol2Im1D(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 0, 2));
  Window window;
  ABSL_ASSIGN_OR_RETURN(window.stride, op.GetSize("s0", 1));
  ABSL_ASSIGN_OR_RETURN(window.begin, op.GetSize("p0", 0));
  window.end = window.begin;
  ABSL_ASSIGN_OR_RETURN(const int64_t channels, op.GetSize("oc", 1));
  if (a.size() == 0 || a.shape[1] % channels != 0)
    return op.InvalidAttributeError("oc", "it must divide the rows of " + op.DescribeInput(0));
  window.kernel = a.shape[1] / channels;
  const int64_t length = IsValidShape({a.shape[0], window.stride})
                             ? window.GetCoveredSize(a.shape[0]) - 2 * window.begin
                             : 0;
  if (length < 1) return InvalidArgumentError("attributes.s0 and p0 give no valid output length");
  ABSL_ASSIGN_OR_RETURN(Value y, Transpose(op, a, {1, 0}));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, Concat({1}, y.shape)));
  ABSL_ASSIGN_OR_RETURN(y, Col2Im(op, y, {length}, {window}));
  return ReshapeResult(op, y, y.shape, y.dtype);
}

// inputs[0] is [sequences, channels, length], and the result [sequences, tokens, channels].
LoweringResult LowerSsmConv(OpLowering& op) {
  ConvBuilder conv;
  ABSL_ASSIGN_OR_RETURN(conv.x, ReadInput(op, 0, 3));
  ABSL_ASSIGN_OR_RETURN(const Value kernel, ReadInput(op, 1, 2));
  conv.groups = conv.x.shape[1];
  if (kernel.shape[0] != conv.groups)
    return InvalidArgumentError(op.DescribeInput(1), " must have a row for each of the ",
                                conv.groups, " channels of inputs[0]");
  ABSL_ASSIGN_OR_RETURN(conv.w, Reshape(op, kernel, {conv.groups, 1, kernel.shape[1]}));
  ABSL_ASSIGN_OR_RETURN(conv.windows, MakeWindows(conv.x.shape, {kernel.shape[1]}, {1}, {1}));
  ABSL_ASSIGN_OR_RETURN(Value y, conv.Lower(op));
  ABSL_ASSIGN_OR_RETURN(y, Transpose(op, y, {0, 2, 1}));
  return ReshapeResult(op, y, y.shape, y.dtype);
}

AttributeDefs MakeWindowAttributes(int spatial_rank) {
  AttributeDefs defs;
  for (const auto& [letter, fallback] : {std::pair{"s", 1}, {"p", 0}, {"d", 1}}) {
    for (int ggml_axis = 0; ggml_axis < spatial_rank; ++ggml_axis)
      defs.emplace_back(absl::StrCat(letter, ggml_axis), kInt, fallback);
  }
  return defs;
}

OpDef MakeConvOp(std::string name, ConvVariant variant, AttributeDefs attributes = {}) {
  if (attributes.empty()) attributes = MakeWindowAttributes(static_cast<int>(variant.spatial_rank));
  return {std::move(name), {"a", "b"}, std::move(attributes), [variant](OpLowering& op) {
            return LowerConv(op, variant);
          }};
}

}  // namespace

OpTable MakeGgmlConvolutionOps() {
  const AttributeDefs folded_3d = MakeWindowAttributes(3) + AttributeDefs{{"IC", kInt, kRequired}};
  const AttributeDefs direct_3d =
      MakeWindowAttributes(3) +
      AttributeDefs{{"n_channels", kInt, kRequired}, {"n_batch", kInt}, {"n_channels_out", kInt}};
  const AttributeDefs half_padded = {{"s0", kInt, 1}, {"d0", kInt, 1}};
  const AttributeDefs dst_type_attribute = {
      {"dst_type", kString, kRequired, {"f32", "f16", "bf16"}}};
  return {
      MakeConvOp("conv_1d", {.spatial_rank = 1}),
      MakeConvOp("conv_1d_ph", {.spatial_rank = 1}, half_padded),
      MakeConvOp("conv_1d_dw", {.spatial_rank = 1, .depthwise = true}),
      MakeConvOp("conv_1d_dw_ph", {.spatial_rank = 1, .depthwise = true}, half_padded),
      MakeConvOp("conv_2d", {}),
      MakeConvOp("conv_2d_direct", {.direct = true}),
      MakeConvOp("conv_2d_dw", {.depthwise = true}),
      MakeConvOp("conv_2d_dw_direct", {.depthwise = true, .direct = true}),
      MakeConvOp("conv_3d", {.spatial_rank = 3}, folded_3d),
      MakeConvOp("conv_3d_direct", {.spatial_rank = 3, .direct = true}, direct_3d),
      {"conv_transpose_1d",
       {"a", "b"},
       MakeWindowAttributes(1),
       [](OpLowering& op) { return LowerConvTranspose(op, 1, "s0"); }},
      {"conv_transpose_2d_p0",
       {"a", "b"},
       {{"stride", kInt, 1}},
       [](OpLowering& op) { return LowerConvTranspose(op, 2, "stride"); }},
      {"im2col",
       {"a", "b"},
       MakeWindowAttributes(2) + AttributeDefs{{"is_2D", kFlag, kRequired}} + dst_type_attribute,
       [](OpLowering& op) { return LowerIm2Col(op, op.GetFlag("is_2D") ? 2 : 1); }},
      {"im2col_3d",
       {"a", "b"},
       folded_3d + dst_type_attribute,
       [](OpLowering& op) { return LowerIm2Col(op, 3); }},
      {"col2im_1d",
       {"a"},
       {{"s0", kInt, 1}, {"oc", kInt, kRequired}, {"p0", kInt, 0}},
       LowerCol2Im1D},
      {"ssm_conv", {"sx", "c"}, {}, LowerSsmConv},
  };
}

}  // namespace verifyop::core
