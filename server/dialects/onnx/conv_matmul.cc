// ONNX: convolutions and matrix products.

#include "server/dialects/steps/conv_matmul.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using onnx::GetExtraPadSide;
using onnx::IsSamePadding;

absl::StatusOr<ConvBuilder> ReadConvolution(OpLowering& op, const Value& x, const Value& w,
                                            const Value& bias) {
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv,
                        ConvBuilder::FromAttributes(op, x, w, bias, "strides", "dilations"));
  ABSL_ASSIGN_OR_RETURN(conv.groups, op.GetSize("group", 1));
  if (op.HasAttribute("kernel_shape") &&
      op.GetIntList("kernel_shape") != Ints(w.shape.begin() + 2, w.shape.end())) {
    return op.InvalidAttributeError("kernel_shape",
                                    "it does not fit the weight of shape " + ToString(w.shape));
  }
  ABSL_RETURN_IF_ERROR(onnx::ReadPads(op, conv.windows));
  return conv;
}

LoweringResult LowerConv(OpLowering& op) {
  return onnx::AddConv(op, op.input(0), op.input(1), op.input(2));
}

// Where the excess elements go when SAME requires a larger output than the kernel covers.
enum class ExcessOutputMode : uint8_t { kAtEnd, kDropped, kSplit };

// Returns the transposed convolution `conv` with its output cropped to `sizes`.
ConvBuilder CropToOutputSizes(ConvBuilder conv, const Ints& sizes, const Ints& output_padding,
                              ExtraPadSide extra_side, ExcessOutputMode excess_mode) {
  for (size_t axis = 0; axis < conv.spatial_rank(); ++axis) {
    const int64_t total = conv.uncropped_size(axis) + output_padding[axis] - sizes[axis];
    Window split;
    split.SplitPadding(
        excess_mode == ExcessOutputMode::kSplit ? total : std::max<int64_t>(total, 0), extra_side);
    conv.CropOutput(
        axis, split.begin,
        sizes[axis] +
            (excess_mode == ExcessOutputMode::kDropped ? std::min<int64_t>(total, 0) : 0));
  }
  return conv;
}

// Formats the pads and output_padding that reproduce the crops of `conv`, or "" if none do.
std::string FormatExplicitPadding(const ConvBuilder& conv) {
  Ints begins;
  Ints ends;
  Ints output_padding;
  for (const Window& window : conv.windows) {
    if (window.begin < 0) return "";
    begins.push_back(window.begin);
    ends.push_back(std::max<int64_t>(window.end, 0));
    output_padding.push_back(ends.back() - window.end);
  }
  return absl::StrCat("pads=", ToString(Concat(begins, ends)),
                      " and output_padding=", ToString(output_padding),
                      ", without auto_pad or output_shape");
}

// If the output size is specified instead of the pads, the ONNX specification and its runtimes
// differ on which side an odd crop goes, and on ExcessOutputMode. Declares each distinct crop as an
// interpretation, and returns the selected one.
ConvBuilder SelectOutputCrop(OpLowering& op, const ConvBuilder& conv, const Ints& sizes,
                             const Ints& output_padding) {
  std::vector<ConvBuilder> candidates;
  SpecAmbiguity ambiguity;
  const auto add_candidate = [&](ExtraPadSide extra_side, ExcessOutputMode excess_mode,
                                 const char* description, const char* reason) {
    ConvBuilder candidate = CropToOutputSizes(conv, sizes, output_padding, extra_side, excess_mode);
    if (std::ranges::contains(candidates, candidate.windows, &ConvBuilder::windows)) return;
    ambiguity.interpretations.push_back({description, FormatExplicitPadding(candidate)});
    ambiguity.reason = reason;
    candidates.push_back(std::move(candidate));
  };
  const ExtraPadSide extra_side = GetExtraPadSide(op);
  add_candidate(extra_side, ExcessOutputMode::kAtEnd, "follows the current ONNX text", "");
  if (op.opset() < 11) {
    add_candidate(
        extra_side == ExtraPadSide::kAtEnd ? ExtraPadSide::kAtBegin : ExtraPadSide::kAtEnd,
        ExcessOutputMode::kAtEnd, "crops the odd cell on the side that the opset 1 text names",
        "Before opset 11, ONNX's text and its runtimes crop an odd cell on different sides");
  }
  if (!op.HasAttribute("output_shape")) {
    const char* reason =
        "SAME asks for more cells than this kernel reaches, and ONNX does not say where they go";
    add_candidate(extra_side, ExcessOutputMode::kDropped, "leaves the extra cells out", reason);
    add_candidate(extra_side, ExcessOutputMode::kSplit, "puts extra cells on both sides", reason);
  }
  return candidates[op.SelectInterpretation(std::move(ambiguity))];
}

LoweringResult LowerConvTranspose(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv,
                        ReadConvolution(op, op.input(0), op.input(1), op.input(2)));
  conv.transposed = true;
  ABSL_ASSIGN_OR_RETURN(const Ints output_padding,
                        op.ResolvePerAxis("output_padding", conv.spatial_rank(), 0));
  Ints sizes;
  if (op.HasAttribute("output_shape")) {
    // ONNX Runtime also accepts an output_shape that starts with the batch and channel sizes.
    const size_t leading_dim_count =
        op.GetIntList("output_shape").size() == conv.spatial_rank() + 2 ? 2 : 0;
    ABSL_ASSIGN_OR_RETURN(
        sizes, op.ResolvePerAxis("output_shape", conv.spatial_rank() + leading_dim_count, 1));
    sizes.erase(sizes.begin(), sizes.begin() + static_cast<int64_t>(leading_dim_count));
  } else if (IsSamePadding(op)) {
    for (size_t axis = 0; axis < conv.spatial_rank(); ++axis)
      sizes.push_back(conv.input_size(axis) * conv.windows[axis].stride);
  } else {
    for (size_t axis = 0; axis < conv.spatial_rank(); ++axis)
      conv.windows[axis].end -= output_padding[axis];
    return conv.Lower(op);
  }
  return SelectOutputCrop(op, conv, sizes, output_padding).Lower(op);
}

// Returns the earlier node that dequantized input `index`, or null.
const OpSpec* FindDequantizer(const OpLowering& op, size_t index) {
  const std::vector<const OpSpec*>& producers = op.context().input_producers;
  const OpSpec* producer = index < producers.size() ? producers[index] : nullptr;
  return producer != nullptr && producer->op == "DequantizeLinear" ? producer : nullptr;
}

// Returns input 0. By default, ONNX Runtime fuses a product of float activations and a dequantized
// matrix into a MatMulNBits, which rounds the activations to 8 bits.
absl::StatusOr<Value> ReadActivations(OpLowering& op) {
  constexpr int64_t kDefaultBlockSize = 32;  // For scales per tensor or per channel.
  const OpSpec* dequantizer = FindDequantizer(op, 1);
  if (dequantizer == nullptr || FindDequantizer(op, 0) != nullptr || op.input(1).rank() != 2)
    return op.input(0);
  const auto attribute = dequantizer->attributes.find("block_size");
  const int64_t* block_size = attribute == dequantizer->attributes.end()
                                  ? nullptr
                                  : std::get_if<int64_t>(&attribute->second);
  return AllowBlockOrRowInt8Rounding(
      op, op.input(0), block_size != nullptr && *block_size > 0 ? *block_size : kDefaultBlockSize);
}

LoweringResult LowerMatMul(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, ReadActivations(op));
  return MatMulBuilder{x, op.input(1)}.Lower(op);
}

LoweringResult LowerGemm(OpLowering& op) {
  MatMulBuilder product = {
      op.input(0), op.input(1), {}, op.GetFlag("transA"), op.GetFlag("transB")};
  if ((product.x.rank() != 2 && op.opset() < 29) || product.w.rank() != 2 ||
      op.input(2).rank() > product.x.rank()) {
    return InvalidArgumentError(op.DescribeInput(1), " must have rank 2, as must ",
                                op.DescribeInput(0), " before opset 29, and C no more than A");
  }
  const auto apply_scale = [&](const Value& x, double factor) -> absl::StatusOr<Value> {
    return factor == 1 || !x.present() ? x : Apply(op, {ElementwiseFunction::kAffine, factor}, {x});
  };
  const double alpha = op.GetFloat("alpha");
  if (alpha == 1 && !op.GetFlag("transA") && !op.GetFlag("transB")) {
    ABSL_ASSIGN_OR_RETURN(product.x, ReadActivations(op));
  }
  ABSL_ASSIGN_OR_RETURN(const Value c, apply_scale(op.GetFloat("beta") == 0 ? Value() : op.input(2),
                                                   op.GetFloat("beta")));
  if (alpha == 1) product.bias = c;
  ABSL_ASSIGN_OR_RETURN(Value y, product.Lower(op));
  ABSL_ASSIGN_OR_RETURN(y, apply_scale(y, alpha));
  return alpha == 1 ? y : ScaleAndShift(op, y, {}, c);
}

LoweringResult LowerCol2Im(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints image_shape, op.ReadInputInts(1));
  ABSL_ASSIGN_OR_RETURN(const Ints kernel, op.ReadInputInts(2));
  if (!IsValidShape(image_shape) || kernel.size() != image_shape.size())
    return InvalidArgumentError(
        "image_shape ", ToString(image_shape), " and block_shape ", ToString(kernel),
        " must have the same length, and image_shape must be a valid shape");
  ABSL_ASSIGN_OR_RETURN(const Ints strides, op.ResolvePerAxis("strides", image_shape.size(), 1));
  ABSL_ASSIGN_OR_RETURN(const Ints dilations,
                        op.ResolvePerAxis("dilations", image_shape.size(), 1));
  ABSL_ASSIGN_OR_RETURN(Windows windows, MakeWindows(image_shape, kernel, strides, dilations));
  ABSL_RETURN_IF_ERROR(onnx::ReadPads(op, windows));
  return Col2Im(op, op.input(0), image_shape, windows);
}

}  // namespace

absl::StatusOr<Value> onnx::AddConv(OpLowering& op, const Value& x, const Value& w,
                                    const Value& bias) {
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv, ReadConvolution(op, x, w, bias));
  for (size_t axis = 0; axis < conv.spatial_rank() && IsSamePadding(op); ++axis) {
    conv.windows[axis].PadSame(conv.input_size(axis), GetExtraPadSide(op));
  }
  return conv.Lower(op);
}

OpTable MakeOnnxConvMatMulOps() {
  const AttributeDefs conv = onnx::MakeConvAttributes();
  const AttributeDefs gemm = {{"alpha", kFloat, 1.0},
                              {"beta", kFloat, 1.0},
                              {"transA", kFlag, false},
                              {"transB", kFlag, false}};
  const AttributeDefs col2im = {{"dilations", kInts, 1}, {"pads", kInts, 0}, {"strides", kInts, 1}};
  const AttributeDefs transposed = {{"output_padding", kInts, 0}, {"output_shape", kInts}};
  return {
      {"Conv", {"X", "W", "B?"}, conv, LowerConv, 1},
      {"ConvTranspose", {"X", "W", "B?"}, conv + transposed, LowerConvTranspose, 1},
      {"Col2Im", {"input", "image_shape", "block_shape"}, col2im, LowerCol2Im, 18},
      {"Gemm", {"A", "B", "C?"}, gemm, LowerGemm, 7},
      {"MatMul", {"A", "B"}, {}, LowerMatMul, 1},
  };
}

}  // namespace verifyop::core
