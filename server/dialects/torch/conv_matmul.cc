// PyTorch's functional convolutions, matrix products, unfold and fold.

#include "server/dialects/steps/conv_matmul.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/torch/operators.h"
#include "server/dialects/torch/windows.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Returns inputs[0] as [N, C, spatial...]. PyTorch allows the batch axis to be omitted.
absl::StatusOr<Value> ReadBatchedInput(OpLowering& op, int spatial_rank) {
  ABSL_RETURN_IF_ERROR(CheckTorchRank(op, spatial_rank));
  return Reshape(op, op.input(0), PadToRank(op.input(0).shape, spatial_rank + 2));
}

absl::StatusOr<Value> RemoveAddedBatchAxis(OpLowering& op, const Value& y, int spatial_rank) {
  if (op.input(0).rank() == spatial_rank + 2) return y;
  return Reshape(op, y, {y.shape.begin() + 1, y.shape.end()});
}

absl::Status ReadPadding(OpLowering& op, const Shape& x, Windows& windows) {
  if (op.AttributeEquals("padding", "valid")) return absl::OkStatus();
  if (op.AttributeEquals("padding", "same")) {
    for (size_t axis = 0; axis < windows.size(); ++axis) {
      if (windows[axis].stride != 1)
        return op.InvalidAttributeError("stride", "padding \"same\" needs strides of 1");
      windows[axis].PadSame(x[axis + 2], ExtraPadSide::kAtEnd);
    }
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const Ints padding, op.ResolvePerAxis("padding", windows.size(), 0));
  for (size_t axis = 0; axis < windows.size(); ++axis)
    windows[axis].begin = windows[axis].end = padding[axis];
  return absl::OkStatus();
}

absl::Status ReadOutputPadding(OpLowering& op, Windows& windows) {
  ABSL_ASSIGN_OR_RETURN(const Ints output_padding,
                        op.ResolvePerAxis("output_padding", windows.size(), 0));
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    if (output_padding[axis] >= std::max(windows[axis].stride, windows[axis].dilation)) {
      return op.InvalidAttributeError("output_padding",
                                      "each value must be below the stride or the dilation");
    }
    windows[axis].end -= output_padding[axis];
  }
  return absl::OkStatus();
}

LoweringResult LowerConv(OpLowering& op, int spatial_rank, bool transposed) {
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadBatchedInput(op, spatial_rank));
  ABSL_ASSIGN_OR_RETURN(const ConvBuilder conv,
                        ReadTorchConv(op, x, op.input(1), op.input(2), transposed));
  ABSL_ASSIGN_OR_RETURN(const Value y, conv.Lower(op));
  return RemoveAddedBatchAxis(op, y, spatial_rank);
}

LoweringResult LowerUnfold(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadBatchedInput(op, 2));
  ABSL_ASSIGN_OR_RETURN(const Windows windows, ReadTorchWindows(op, x.shape, 2));
  ABSL_ASSIGN_OR_RETURN(const Value patches, ExtractPatches(op, x, windows, MakeAxisRange(0, 6)));
  const Shape& s = patches.shape;
  ABSL_ASSIGN_OR_RETURN(const Value y,
                        Reshape(op, patches, {s[0], s[1] * s[2] * s[3], s[4] * s[5]}));
  return RemoveAddedBatchAxis(op, y, 2);
}

LoweringResult LowerFold(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadBatchedInput(op, 1));
  ABSL_ASSIGN_OR_RETURN(const Ints output_size, op.ResolvePerAxis("output_size", 2, 1));
  ABSL_ASSIGN_OR_RETURN(const Windows windows, ReadTorchWindows(op, output_size, 2));
  ABSL_ASSIGN_OR_RETURN(const Value y, Col2Im(op, x, output_size, windows));
  return RemoveAddedBatchAxis(op, y, 1);
}

LoweringResult LowerMatMul(OpLowering& op) {
  return MatMulBuilder{op.input(0), op.input(1)}.Lower(op);
}

// mm and bmm do not broadcast.
LoweringResult LowerFixedRankMatMul(OpLowering& op, int rank) {
  const Value& a = op.input(0);
  const Value& b = op.input(1);
  if (a.rank() != rank || b.rank() != rank || (rank == 3 && a.shape[0] != b.shape[0])) {
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                                " must have rank ", rank, " and the same batch size");
  }
  return LowerMatMul(op);
}

// Computes beta * input + alpha * matmul(a, b). If beta is 0, `input` is ignored, even its NaNs.
LoweringResult LowerAddMatMul(OpLowering& op, int rank) {
  if (op.input(1).rank() != rank || op.input(2).rank() != rank)
    return InvalidArgumentError(op.DescribeInput(1), " and ", op.DescribeInput(2),
                                " must have rank ", rank);
  const auto apply_scale = [&](const Value& x, std::string_view name) {
    // A coefficient is converted to the dtype of the tensors.
    const double scale = IsFloat(x.dtype) ? op.GetFloat(name) : std::trunc(op.GetFloat(name));
    return scale == 1 ? x : Apply(op, {ElementwiseFunction::kAffine, scale}, {x});
  };
  MatMulBuilder product = {.w = op.input(2)};
  ABSL_ASSIGN_OR_RETURN(product.x, apply_scale(op.input(1), "alpha"));
  ABSL_ASSIGN_OR_RETURN(product.bias,
                        op.GetFloat("beta") == 0 ? Value() : apply_scale(op.input(0), "beta"));
  return product.Lower(op);
}

LoweringResult LowerLinear(OpLowering& op) {
  if (op.input(1).rank() > 2)
    return InvalidArgumentError(op.DescribeInput(1), " must be a matrix or a vector");
  return MatMulBuilder{.x = op.input(0), .w = op.input(1), .bias = op.input(2), .transpose_w = true}
      .Lower(op);
}

}  // namespace

absl::Status CheckTorchRank(const OpLowering& op, int spatial_rank) {
  if (op.input(0).rank() == spatial_rank + 1 || op.input(0).rank() == spatial_rank + 2)
    return absl::OkStatus();
  return InvalidArgumentError(op.DescribeInput(0), " must have rank ", spatial_rank + 1, " or ",
                              spatial_rank + 2);
}

absl::StatusOr<ConvBuilder> ReadTorchConv(OpLowering& op, const Value& x, const Value& weight,
                                          const Value& bias, bool transposed) {
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv,
                        ConvBuilder::FromAttributes(op, x, weight, bias, "stride", "dilation"));
  ABSL_ASSIGN_OR_RETURN(conv.groups, op.GetSize("groups", 1));
  conv.transposed = transposed;
  ABSL_RETURN_IF_ERROR(ReadPadding(op, x.shape, conv.windows));
  if (transposed) {
    ABSL_RETURN_IF_ERROR(ReadOutputPadding(op, conv.windows));
  }
  return conv;
}

AttributeDefs MakeConvolutionAttributes() {
  return {{"stride", kInts, 1},         {"padding", kInts, 0},        {"dilation", kInts, 1},
          {"transposed", kFlag, false}, {"output_padding", kInts, 0}, {"groups", kInt, 1}};
}

absl::StatusOr<Windows> ReadTorchWindows(OpLowering& op, const Shape& x, int spatial_rank) {
  const auto read = [&](std::string_view name, const Ints& default_value) {
    return op.HasAttribute(name) && !op.GetIntList(name).empty()
               ? op.ResolvePerAxis(name, spatial_rank, 1)
               : default_value;
  };
  ABSL_ASSIGN_OR_RETURN(const Ints kernel, op.ResolvePerAxis("kernel_size", spatial_rank, 1));
  ABSL_ASSIGN_OR_RETURN(const Ints strides, read("stride", kernel));
  ABSL_ASSIGN_OR_RETURN(const Ints dilations, read("dilation", Ints(spatial_rank, 1)));
  ABSL_ASSIGN_OR_RETURN(Windows windows, MakeWindows(x, kernel, strides, dilations));
  ABSL_RETURN_IF_ERROR(ReadPadding(op, x, windows));
  return windows;
}

OpTable MakeTorchConvMatMulOps() {
  const AttributeDefs window = {{"stride", kInts, 1}, {"dilation", kInts, 1}};
  const AttributeDefs forward = {{"padding", kInts, 0, {"valid", "same"}}, {"groups", kInt, 1}};
  const AttributeDefs transposed = {
      {"padding", kInts, 0}, {"output_padding", kInts, 0}, {"groups", kInt, 1}};
  const AttributeDefs unfold = {{"kernel_size", kInts, kRequired}, {"padding", kInts, 0}};
  const AttributeDefs coefficients = {{"beta", kFloat, 1}, {"alpha", kFloat, 1}};
  OpTable table = {
      {"fold",
       {"input"},
       AttributeDefs{{"output_size", kInts, kRequired}} + unfold + window,
       LowerFold},
      {"addmm",
       {"input", "mat1", "mat2"},
       coefficients,
       [](OpLowering& op) { return LowerAddMatMul(op, 2); }},
      {"baddbmm",
       {"input", "batch1", "batch2"},
       coefficients,
       [](OpLowering& op) { return LowerAddMatMul(op, 3); }},
      {"unfold", {"input"}, unfold + window, LowerUnfold},
      {"im2col", {"input"}, unfold + window, LowerUnfold},
      {"convolution",
       {"input", "weight", "bias?"},
       MakeConvolutionAttributes(),
       [](OpLowering& op) {
         return LowerConv(op, std::max(op.input(1).rank() - 2, 1), op.GetFlag("transposed"));
       }},
      {"matmul", {"input", "other"}, {}, LowerMatMul},
      {"mm", {"input", "mat2"}, {}, [](OpLowering& op) { return LowerFixedRankMatMul(op, 2); }},
      {"bmm", {"input", "mat2"}, {}, [](OpLowering& op) { return LowerFixedRankMatMul(op, 3); }},
      {"linear", {"input", "weight", "bias?"}, {}, LowerLinear},
  };
  for (const int spatial_rank : {1, 2, 3}) {
    table.push_back(
        {absl::StrCat("conv", spatial_rank, "d"),
         {"input", "weight", "bias?"},
         window + forward,
         [spatial_rank](OpLowering& op) { return LowerConv(op, spatial_rank, false); }});
    table.push_back({absl::StrCat("conv_transpose", spatial_rank, "d"),
                     {"input", "weight", "bias?"},
                     window + transposed,
                     [spatial_rank](OpLowering& op) { return LowerConv(op, spatial_rank, true); }});
  }
  return table;
}

}  // namespace verifyop::core
