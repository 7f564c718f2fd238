#include "server/sweep/generators/window_generator.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core::sweep {
namespace {

constexpr WindowAttributeNames kKernelNames = {
    "kernel_shape kernel_size* pool_size ksize* block_shape", "k", "filter_"};
constexpr WindowAttributeNames kStrideNames = {"strides stride", "s", "stride_"};
constexpr WindowAttributeNames kDilationNames = {
    "dilation dilations dilation_rate rates kernel_dilation", "d", "dilation_"};
constexpr WindowAttributeNames kSymmetricPadNames = {"padding", "p", "none"};

constexpr NamePatterns kPaddingModeNames = "auto_pad pad_type padding";
constexpr NamePatterns kExplicitPaddingModes = "NOTSET custom EXPLICIT";

ImageBatchLayout ChooseWindowInputLayout(CaseBuilder& builder) {
  if (builder.MatchesOp("tensorflow/avgpool tensorflow/maxpool transposeconv fold unfold "
                        "torch/im2col extractimagepatches"))
    return ImageBatchLayout::ChooseLayout(builder, 2, 2);
  return ImageBatchLayout::ChooseLayout(builder, 1, builder.MatchesOp("im2col") ? 2 : 3);
}

}  // namespace

WindowGenerator::WindowGenerator(CaseBuilder& builder, WindowOpKind op_kind)
    : builder_(builder), op_kind_(op_kind), layout_(ChooseWindowInputLayout(builder)) {}

void WindowGenerator::ChooseWindows() {
  ChoosePaddingMode();
  for (int64_t axis = 0; axis < layout_.spatial_rank; ++axis) ChooseWindow(axis);
  SetPerAxis(kKernelNames, kernel());
  SetPerAxis(kStrideNames, CollectField(&Window::stride));
  if (HasProperty(kDilationNames)) SetPerAxis(kDilationNames, CollectField(&Window::dilation));
  if (has_explicit_padding_) SetPads();
}

Ints WindowGenerator::ComputeOutputDims() const {
  Ints sizes(windows_.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes[axis] = windows_[axis].GetOutputSize(spatial_dims_[axis]);
  return sizes;
}

Ints WindowGenerator::ComputeTransposedDims(const Ints& output_padding) const {
  Ints sizes;
  for (size_t axis = 0; axis < windows_.size(); ++axis) {
    const Window& window = windows_[axis];
    const int64_t last_window_size =
        has_same_padding_ ? 1 : window.extent() - window.begin - window.end;
    sizes.push_back((spatial_dims_[axis] - 1) * window.stride + last_window_size +
                    output_padding[axis]);
  }
  return sizes;
}

Ints WindowGenerator::ChooseOutputPadding() {
  Ints output_padding;
  for (const Window& window : windows_)
    output_padding.push_back(builder_.chooser().ChooseCount(
        MakeAxisName("output_padding", output_padding.size()), 0, window.stride - 1));
  return output_padding;
}

Ints WindowGenerator::CollectField(int64_t Window::* field) const {
  Ints values;
  for (const Window& window : windows_) values.push_back(window.*field);
  return values;
}

bool WindowGenerator::HasProperty(const WindowAttributeNames& names) const {
  if (&names != &kStrideNames && builder_.MatchesOp("ggml/convtranspose*")) return false;
  return builder_.HasArgument(names.list) ||
         builder_.HasArgument(absl::StrCat(names.ggml_prefix, "0 ", names.tflite_prefix, "w*"));
}

void WindowGenerator::ChoosePaddingMode() {
  const AttributeDef* mode_attribute = builder_.FindAttribute(kPaddingModeNames);
  if (mode_attribute == nullptr || mode_attribute->type != AttributeType::kString) {
    has_same_padding_ = mode_attribute != nullptr && !mode_attribute->choices.empty() &&
                        builder_.chooser().ChooseBool("padding is same");
    if (has_same_padding_) builder_.SetArgument("padding", "same");
    has_explicit_padding_ =
        !has_same_padding_ && (HasProperty(kSymmetricPadNames) || builder_.HasArgument("pads"));
    return;
  }
  const std::string mode =
      builder_.ChooseEnum(kPaddingModeNames, {kExplicitPaddingModes, "VALID valid"});
  has_explicit_padding_ = MatchesAnyPattern(mode, kExplicitPaddingModes);
  has_same_padding_ = !has_explicit_padding_ && !MatchesAnyPattern(mode, "VALID valid");
  if (MatchesAnyPattern(mode, "SAME_LOWER same_lower"))
    extra_padding_side_ = ExtraPadSide::kAtBegin;
}

void WindowGenerator::ChooseWindow(size_t axis) {
  ChoiceSource& chooser = builder_.chooser();
  Window& window = windows_.emplace_back();
  window.kernel = chooser.ChooseSize(MakeAxisName("kernel", axis), 4);
  window.stride = chooser.ChooseCount(MakeAxisName("stride", axis), 1, 4);
  if (HasProperty(kDilationNames))
    window.dilation = chooser.ChooseCount(MakeAxisName("dilation", axis), 1, 3);
  if (has_explicit_padding_) {
    const bool symmetric = builder_.MatchesOp("torch/* ggml/* mlx/*");
    // Frameworks reject a pooling window that can contain only padding.
    const int64_t max_value =
        op_kind_ != WindowOpKind::kPooling
            ? 3
            : std::min<int64_t>(3, symmetric ? window.kernel / 2 : window.kernel - 1);
    window.begin =
        chooser.ChooseCount(MakeAxisName(symmetric ? "pad" : "leading pad", axis), 0, max_value);
    window.end = symmetric ? window.begin
                           : chooser.ChooseCount(MakeAxisName("trailing pad", axis), 0, max_value);
  }
  const int64_t min_extra_size =
      std::max<int64_t>(window.extent() - 1 - window.begin - window.end, 0);
  const bool any_input_fits = op_kind_ == WindowOpKind::kTransposed || has_same_padding_;
  spatial_dims_.push_back(chooser.ChooseSize(MakeAxisName("cells", axis), 8) +
                          (any_input_fits ? 0 : min_extra_size));
  if (has_same_padding_) RecordImpliedPads(window, axis);
}

void WindowGenerator::RecordImpliedPads(Window window, size_t axis) {
  window.PadSame(op_kind_ == WindowOpKind::kTransposed ? window.stride : spatial_dims_[axis],
                 extra_padding_side_);
  builder_.chooser().RecordImpliedCount(MakeAxisName("leading pad", axis), window.begin);
  builder_.chooser().RecordImpliedCount(MakeAxisName("trailing pad", axis), window.end);
}

void WindowGenerator::SetPerAxis(const WindowAttributeNames& names, const Ints& values) {
  const bool for_all_axes = builder_.MatchesOp("tensorflow/*") && !builder_.MatchesOp("*1d*");
  builder_.SetArgument(names.list, for_all_axes ? layout_.ExpandToAllAxes(values, 1) : values);
  constexpr std::array kAxisSuffixes = {"w*", "h*", "d*"};
  for (size_t reversed_axis = 0; reversed_axis < values.size(); ++reversed_axis) {
    builder_.SetArgument(absl::StrCat(names.ggml_prefix, reversed_axis, " ", names.tflite_prefix,
                                      kAxisSuffixes[reversed_axis]),
                         values[values.size() - 1 - reversed_axis]);
  }
}

void WindowGenerator::SetPads() {
  Ints begins = CollectField(&Window::begin);
  Ints ends = CollectField(&Window::end);
  if (builder_.MatchesOp("torch/* ggml/* mlx/*")) return SetPerAxis(kSymmetricPadNames, begins);
  if (builder_.MatchesOp("onnx/*")) return builder_.SetArgument("pads", Concat(begins, ends));
  if (builder_.MatchesOp("tensorflow/*")) {
    begins = layout_.ExpandToAllAxes(begins, 0);
    ends = layout_.ExpandToAllAxes(ends, 0);
  }
  builder_.SetArgument("pad explicit_paddings", InterleaveValues(begins, ends));
}

}  // namespace verifyop::core::sweep
