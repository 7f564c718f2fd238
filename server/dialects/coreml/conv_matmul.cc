// Core ML's MIL: convolutions, matrix products and sliding windows.

#include "server/dialects/steps/conv_matmul.h"

#include <algorithm>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/einsum.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

absl::StatusOr<ConvBuilder> ReadConvolution(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv,
                        ConvBuilder::FromAttributes(op, op.input(0), op.input(1), op.input(2),
                                                    "strides", "dilations"));
  ABSL_ASSIGN_OR_RETURN(conv.groups, op.GetSize("groups", 1));
  if (op.AttributeEquals("pad_type", "custom")) {
    ABSL_ASSIGN_OR_RETURN(const Ints pad, op.ResolvePerAxis("pad", 2 * conv.spatial_rank(), 0));
    for (size_t axis = 0; axis < conv.spatial_rank(); ++axis) {
      conv.windows[axis].begin = pad[2 * axis];
      conv.windows[axis].end = pad[2 * axis + 1];
    }
  }
  return conv;
}

LoweringResult LowerConv(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv, ReadConvolution(op));
  for (size_t axis = 0; axis < conv.spatial_rank(); ++axis) {
    if (op.AttributeEquals("pad_type", "same"))
      conv.windows[axis].PadSame(conv.input_size(axis), ExtraPadSide::kAtEnd);
    if (op.AttributeEquals("pad_type", "same_lower"))
      conv.windows[axis].PadSame(conv.input_size(axis), ExtraPadSide::kAtBegin);
  }
  return conv.Lower(op);
}

std::string FormatExplicitPadding(const ConvBuilder& conv) {
  Ints pad;
  for (const Window& window : conv.windows) {
    if (window.begin < 0 || window.end <= -window.stride) return "";
    pad.insert(pad.end(), {window.begin, std::max<int64_t>(window.end, 0)});
  }
  return absl::StrCat("pad_type=\"custom\" with pad=", ToString(pad));
}

// `output_shape` should select among the sizes that a forward convolution maps back to the input
// size. For any other size, MIL does not specify which output elements are cropped, so each
// distinct crop is one interpretation.
ConvBuilder ChooseCrop(OpLowering& op, const ConvBuilder& conv, const Ints& sizes) {
  std::vector<ConvBuilder> crops;
  SpecAmbiguity ambiguity = {
      "output_shape does not agree with the padding, and MIL does not say which cells it drops or "
      "adds"};
  const auto add_candidate = [&](const char* description,
                                 int64_t (*compute_begin_crop)(int64_t excess)) {
    ConvBuilder crop = conv;
    for (size_t axis = 0; axis < conv.spatial_rank(); ++axis) {
      const Window& window = conv.windows[axis];
      const int64_t excess = conv.uncropped_size(axis) - window.begin - window.end - sizes[axis];
      const bool is_consistent = excess <= 0 && excess > -window.stride;
      crop.CropOutput(axis, window.begin + (is_consistent ? 0 : compute_begin_crop(excess)),
                      sizes[axis]);
    }
    if (std::ranges::contains(crops, crop.windows, &ConvBuilder::windows)) return;
    ambiguity.interpretations.push_back({description, FormatExplicitPadding(crop)});
    crops.push_back(std::move(crop));
  };
  add_candidate("keeps the start of the result", [](int64_t /*excess*/) { return int64_t{0}; });
  add_candidate("keeps the centre of the result", [](int64_t excess) { return excess / 2; });
  add_candidate("keeps the end of the result", [](int64_t excess) { return excess; });
  add_candidate("keeps the centre, with the odd cell dropped at the start",
                [](int64_t excess) { return excess - excess / 2; });
  return crops[op.SelectInterpretation(std::move(ambiguity))];
}

LoweringResult LowerConvTranspose(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(ConvBuilder conv, ReadConvolution(op));
  conv.transposed = true;
  Ints sizes;
  if (op.HasAttribute("output_shape")) {
    ABSL_ASSIGN_OR_RETURN(sizes, op.ResolvePerAxis("output_shape", conv.spatial_rank() + 2, 1));
    if (sizes[0] != conv.x.shape[0] || sizes[1] % conv.groups != 0 ||
        sizes[1] / conv.groups != conv.w.shape[1]) {
      return op.InvalidAttributeError(
          "output_shape", absl::StrCat("its batch size and channel count must match ",
                                       op.DescribeInput(0), " and ", op.DescribeInput(1)));
    }
    sizes.erase(sizes.begin(), sizes.begin() + 2);
  }
  if (op.AttributeEquals("pad_type", "same")) {
    for (size_t axis = 0; axis < conv.spatial_rank(); ++axis) {
      conv.CenterCropOutput(
          axis, sizes.empty() ? conv.input_size(axis) * conv.windows[axis].stride : sizes[axis]);
    }
  } else if (!sizes.empty()) {
    conv = ChooseCrop(op, conv, sizes);
  }
  return conv.Lower(op);
}

// From iOS 17, a product may mix integer and float operands. It is then computed in floats.
absl::StatusOr<Value> LowerMixedProduct(OpLowering& op, MatMulBuilder product) {
  const DType dtype = IsFloat(product.x.dtype) ? product.x.dtype : product.w.dtype;
  for (Value* operand : {&product.x, &product.w, &product.bias}) {
    if (!operand->present() || IsFloat(operand->dtype) || !IsFloat(dtype)) continue;
    ABSL_ASSIGN_OR_RETURN(*operand, Cast(op, *operand, dtype));
  }
  return product.Lower(op);
}

LoweringResult LowerMatMul(OpLowering& op) {
  return LowerMixedProduct(
      op, {op.input(0), op.input(1), {}, op.GetFlag("transpose_x"), op.GetFlag("transpose_y")});
}

LoweringResult LowerLinear(OpLowering& op) {
  if (op.input(1).rank() != 2)
    return InvalidArgumentError(op.DescribeInput(1), " must be a matrix");
  return LowerMixedProduct(
      op, {.x = op.input(0), .w = op.input(1), .bias = op.input(2), .transpose_w = true});
}

// MIL takes only two equations, with any labels.
LoweringResult LowerEinsum(OpLowering& op) {
  std::string equation = absl::StrReplaceAll(op.GetString("equation"), {{" ", ""}});
  std::string labels;
  for (char& character : equation) {
    if (!absl::ascii_isalpha(character)) continue;
    if (!labels.contains(character)) labels += character;
    character = static_cast<char>('a' + labels.find(character));
  }
  if (equation != "abcd,adce->abce" && equation != "abc,cbd->abd")
    return op.InvalidAttributeError("equation",
                                    "MIL supports only nchw,nwhu->nchu and chw,whr->chr");
  return Einsum(op, equation, op.context().inputs);
}

LoweringResult LowerSlidingWindows(OpLowering& op) {
  const Value& x = op.input(0);
  if (op.GetInt("axis") < -x.rank() || op.GetInt("axis") >= x.rank())
    return op.InvalidAttributeError("axis", "it is out of range for " + op.DescribeInput(0));
  const int64_t axis = (op.GetInt("axis") + x.rank()) % x.rank();
  Window window;
  ABSL_ASSIGN_OR_RETURN(window.kernel, op.GetSize("size", 1));
  ABSL_ASSIGN_OR_RETURN(window.stride, op.GetSize("stride", 1));
  if (window.kernel > x.shape[axis])
    return op.InvalidAttributeError(
        "size", absl::StrCat("it exceeds axis ", axis, " of ", op.DescribeInput(0)));
  Shape sizes = x.shape;
  Shape strides = DenseStrides(x.shape);
  sizes.insert(sizes.begin() + axis, window.GetOutputSize(x.shape[axis]));
  sizes[axis + 1] = window.kernel;
  strides.insert(strides.begin() + axis, strides[axis] * std::min(window.stride, x.shape[axis]));
  return AddStridedView(op, x, sizes, strides, MakeAxisRange(0, x.rank() + 1));
}

}  // namespace

OpTable MakeCoreMlConvMatMulOps() {
  const AttributeDefs name_attribute = {{"name", kIgnored}};
  const AttributeDefs conv =
      AttributeDefs{
          {"strides", kInts, 1}, {"pad", kInts, 0}, {"dilations", kInts, 1}, {"groups", kInt, 1}} +
      name_attribute;
  const AttributeDefs forward = {
      {"pad_type", kString, "valid", {"valid", "custom", "same", "same_lower"}}};
  const AttributeDefs transposed = {{"pad_type", kString, "valid", {"valid", "custom", "same"}},
                                    {"output_shape", kInts}};
  const AttributeDefs matmul = {{"transpose_x", kFlag, false}, {"transpose_y", kFlag, false}};
  const AttributeDefs windows = {
      {"axis", kAxis, kRequired}, {"size", kInt, kRequired}, {"stride", kInt, 1}};
  return {
      {"conv", {"x", "weight", "bias?"}, conv + forward, LowerConv},
      {"conv_transpose", {"x", "weight", "bias?"}, conv + transposed, LowerConvTranspose},
      {"matmul", {"x", "y"}, matmul + name_attribute, LowerMatMul},
      {"linear", {"x", "weight", "bias?"}, name_attribute, LowerLinear},
      {"einsum",
       {"values..."},
       AttributeDefs{{"equation", kString, kRequired}} + name_attribute,
       LowerEinsum},
      {"sliding_windows", {"x"}, windows + name_attribute, LowerSlidingWindows},
  };
}

}  // namespace verifyop::core
