// Chooses sliding-window parameters, and sets them as the dialect's attributes.

#ifndef VERIFYOP_SERVER_SWEEP_GENERATORS_WINDOW_GENERATOR_H_
#define VERIFYOP_SERVER_SWEEP_GENERATORS_WINDOW_GENERATOR_H_

#include <cstdint>
#include <string_view>

#include "engines/ops/window.h"
#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {

// The attribute names of one window property: patterns for the list form, and the prefixes of
// ggml's and TFLite's per-axis attributes.
struct WindowAttributeNames {
  NamePatterns list;
  std::string_view ggml_prefix;
  std::string_view tflite_prefix;
};

class WindowGenerator {
 public:
  enum class WindowOpKind : uint8_t { kConvolution, kTransposed, kPooling };

  WindowGenerator(CaseBuilder& builder, WindowOpKind op_kind);

  ImageBatchLayout& layout() { return layout_; }
  const Ints& spatial_dims() const { return spatial_dims_; }
  Ints kernel() const { return CollectField(&Window::kernel); }

  // Chooses the windows and input dimensions that fit them, and sets the attributes.
  void ChooseWindows();
  Ints ComputeOutputDims() const;

  // Returns the spatial output dimensions of a transposed convolution. Several output sizes
  // correspond to one input size, and `output_padding` selects among them.
  Ints ComputeTransposedDims(const Ints& output_padding) const;
  Ints ChooseOutputPadding();
  bool has_explicit_padding() const { return has_explicit_padding_; }

 private:
  Ints CollectField(int64_t Window::* field) const;
  bool HasProperty(const WindowAttributeNames& names) const;
  void ChoosePaddingMode();
  void ChooseWindow(size_t axis);
  void RecordImpliedPads(Window window, size_t axis);
  void SetPerAxis(const WindowAttributeNames& names, const Ints& values);
  void SetPads();

  CaseBuilder& builder_;
  WindowOpKind op_kind_;
  ImageBatchLayout layout_;
  Windows windows_;
  Ints spatial_dims_;
  bool has_explicit_padding_ = false;
  bool has_same_padding_ = false;
  ExtraPadSide extra_padding_side_ = ExtraPadSide::kAtEnd;
};

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_GENERATORS_WINDOW_GENERATOR_H_
