// Keras's convolution layers and Dense.

#include "server/dialects/steps/conv_matmul.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/keras/layers.h"
#include "server/dialects/steps/images.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

enum class ConvLayerKind : uint8_t { kConv, kTransposed, kDepthwise, kSeparable };

absl::StatusOr<Value> ReadBias(const OpLowering& op, size_t index) {
  const Value& bias = op.input(index);
  if (!op.HasAttribute("use_bias") || op.GetFlag("use_bias") == bias.present()) return bias;
  return op.InvalidAttributeError("use_bias", absl::StrCat("inputs[", index, "] (bias) is ",
                                                           bias.present() ? "given" : "missing"));
}

absl::StatusOr<Value> ReadKernel(OpLowering& op, int spatial_rank, ConvLayerKind kind) {
  const Shape& shape = op.input(1).shape;
  const bool depthwise = kind >= ConvLayerKind::kDepthwise;
  ABSL_ASSIGN_OR_RETURN(Value w,
                        TransposeKernelToConvLayout(op, op.input(1), spatial_rank, depthwise));
  ABSL_RETURN_IF_ERROR(
      CheckMatchesWeights(op, "kernel_size", {shape.begin(), shape.begin() + spatial_rank}));
  ABSL_RETURN_IF_ERROR(CheckMatchesWeights(
      op, depthwise ? "depth_multiplier" : "filters",
      {shape[kind == ConvLayerKind::kTransposed ? spatial_rank : spatial_rank + 1]}));
  return w;
}

// Applies the pointwise (1x1) stage of a separable convolution.
absl::StatusOr<Value> ApplyPointwiseConv(OpLowering& op, const Value& x, const Value& bias) {
  const int spatial_rank = x.rank() - 2;
  ABSL_ASSIGN_OR_RETURN(const Value w, TransposeKernelToConvLayout(op, op.input(2), spatial_rank));
  ABSL_RETURN_IF_ERROR(CheckMatchesWeights(op, "filters", {w.shape[0]}));
  const WindowParams pointwise = {
      .strides = Ints(spatial_rank, 1), .dilations = Ints(spatial_rank, 1), .channels_last = false};
  return pointwise.Convolve(op, x, w, bias);
}

void SetForwardPadding(const OpLowering& op, ConvBuilder& conv) {
  for (size_t axis = 0; axis < conv.spatial_rank(); ++axis) {
    Window& window = conv.windows[axis];
    if (op.AttributeEquals("padding", "same"))
      window.PadSame(conv.input_size(axis), ExtraPadSide::kAtEnd);
    if (op.AttributeEquals("padding", "causal")) window.begin = window.extent() - 1;
  }
}

// output_padding=None gives a different output size from output_padding=0.
absl::Status SetTransposedCrop(OpLowering& op, ConvBuilder& conv) {
  Ints output_padding;
  if (op.HasAttribute("output_padding")) {
    ABSL_ASSIGN_OR_RETURN(output_padding,
                          op.ResolvePerAxis("output_padding", conv.spatial_rank(), 0));
  }
  for (size_t axis = 0; axis < conv.spatial_rank(); ++axis) {
    const Window& window = conv.windows[axis];
    if (!output_padding.empty() && output_padding[axis] >= window.stride)
      return op.InvalidAttributeError("output_padding", "each value must be below the stride");
    const int64_t last_start = (conv.input_size(axis) - 1) * window.stride;
    if (op.AttributeEquals("padding", "same")) {
      conv.CenterCropOutput(
          axis, last_start + (output_padding.empty() ? window.stride
                                                     : window.extent() % 2 + output_padding[axis]));
    } else {
      conv.CropOutput(
          axis, 0,
          last_start + (output_padding.empty() ? std::max(window.extent(), window.stride)
                                               : window.extent() + output_padding[axis]));
    }
  }
  return absl::OkStatus();
}

LoweringResult LowerConv(OpLowering& op, int spatial_rank, ConvLayerKind kind) {
  if (op.input(0).rank() != spatial_rank + 2)
    return InvalidArgumentError(op.DescribeInput(0), " must have rank ", spatial_rank + 2);
  const bool separable = kind == ConvLayerKind::kSeparable;
  ABSL_ASSIGN_OR_RETURN(const Value bias, ReadBias(op, separable ? 3 : 2));
  const bool channels_last = op.AttributeEquals("data_format", "channels_last");
  ABSL_ASSIGN_OR_RETURN(const Value x,
                        channels_last ? ToChannelsFirst(op, op.input(0)) : op.input(0));
  ABSL_ASSIGN_OR_RETURN(const Value w, ReadKernel(op, spatial_rank, kind));
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv,
                        ConvBuilder::FromAttributes(op, x, w, separable ? Value() : bias, "strides",
                                                    "dilation_rate"));
  ABSL_ASSIGN_OR_RETURN(conv.groups, op.GetSize("groups", 1));
  if (kind != ConvLayerKind::kConv && conv.groups != 1)
    return op.InvalidAttributeError("groups", "this layer supports only groups = 1");
  if (kind >= ConvLayerKind::kDepthwise) conv.groups = op.input(1).shape[spatial_rank];
  conv.transposed = kind == ConvLayerKind::kTransposed;
  if (conv.transposed) {
    ABSL_RETURN_IF_ERROR(SetTransposedCrop(op, conv));
  } else {
    SetForwardPadding(op, conv);
  }
  ABSL_ASSIGN_OR_RETURN(Value y, conv.Lower(op));
  if (separable) {
    ABSL_ASSIGN_OR_RETURN(y, ApplyPointwiseConv(op, y, bias));
  }
  return channels_last ? ToChannelsLast(op, y) : y;
}

LoweringResult LowerDense(OpLowering& op) {
  if (op.input(1).rank() != 2)
    return InvalidArgumentError(op.DescribeInput(1), " must be a matrix");
  ABSL_ASSIGN_OR_RETURN(const Value bias, ReadBias(op, 2));
  ABSL_RETURN_IF_ERROR(CheckMatchesWeights(op, "units", {op.input(1).shape[1]}));
  return MatMulBuilder{op.input(0), op.input(1), bias}.Lower(op);
}

OpDef MakeConvOp(std::string name, int spatial_rank, ConvLayerKind kind) {
  std::vector<std::string> paddings = {"valid", "same"};
  if (spatial_rank == 1 && kind != ConvLayerKind::kTransposed) paddings.emplace_back("causal");
  OpDef op_def = {std::move(name),
                  {"inputs", "kernel", "bias?"},
                  {{"kernel_size", kInts},
                   {"strides", kInts, 1},
                   {"padding", kString, "valid", paddings},
                   MakeKerasDataFormatAttribute(),
                   {"dilation_rate", kInts, 1},
                   {"groups", kInt, 1}},
                  [=](OpLowering& op) { return LowerConv(op, spatial_rank, kind); }};
  if (kind != ConvLayerKind::kDepthwise) op_def.attributes.emplace_back("filters", kInt);
  if (kind >= ConvLayerKind::kDepthwise) op_def.attributes.emplace_back("depth_multiplier", kInt);
  if (kind == ConvLayerKind::kTransposed) op_def.attributes.emplace_back("output_padding", kInts);
  if (kind == ConvLayerKind::kSeparable)
    op_def.inputs = {"inputs", "depthwise_kernel", "pointwise_kernel", "bias?"};
  return WithKerasActivation(std::move(op_def));
}

}  // namespace

OpTable MakeKerasConvMatMulOps() {
  OpTable table = {WithKerasActivation({"Dense",
                                        {"inputs", "kernel", "bias?"},
                                        {{"units", kInt}, MakeQuantizationConfigAttribute()},
                                        LowerDense})};
  for (const int spatial_rank : {1, 2, 3}) {
    const std::string conv = absl::StrCat("Conv", spatial_rank, "D");
    table.push_back(MakeConvOp(conv, spatial_rank, ConvLayerKind::kConv));
    table.push_back(MakeConvOp(conv + "Transpose", spatial_rank, ConvLayerKind::kTransposed));
    if (spatial_rank == 3) continue;
    table.push_back(MakeConvOp("Depthwise" + conv, spatial_rank, ConvLayerKind::kDepthwise));
    table.push_back(MakeConvOp("Separable" + conv, spatial_rank, ConvLayerKind::kSeparable));
  }
  return WithCommonLayerAttributes(WithAttributes(
      std::move(table), AttributeDefs{{"use_bias", kFlag}} +
                            MakeTrainingAttributes({"kernel", "depthwise", "pointwise", "bias"})));
}

}  // namespace verifyop::core
