#include "server/dialects/steps/conv_matmul.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "engines/ops/conv.h"
#include "engines/ops/copy.h"
#include "engines/ops/matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

Ints CollectWindowField(const Windows& windows, int64_t Window::* field) {
  Ints values;
  for (const Window& window : windows) values.push_back(window.*field);
  return values;
}

// Appends the caller's input shapes to `status`, since the primitive's layouts may differ.
absl::Status InvalidOperandsError(const OpLowering& op, const absl::Status& status) {
  return InvalidArgumentError(status.message(), "; got ", op.DescribeInput(0), " and ",
                              op.DescribeInput(1));
}

}  // namespace

absl::StatusOr<Windows> MakeWindows(const Shape& x, const Ints& kernel, const Ints& strides,
                                    const Ints& dilations) {
  Windows windows;
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    windows.push_back(
        {.kernel = kernel[axis], .stride = strides[axis], .dilation = dilations[axis]});
    ABSL_RETURN_IF_ERROR(windows.back().Validate(x[x.size() - kernel.size() + axis]));
  }
  return windows;
}

void SetDerivedPads(OpLowering& op, const Windows& windows) {
  op.SetDerivedAttribute("pads_begin", CollectWindowField(windows, &Window::begin));
  op.SetDerivedAttribute("pads_end", CollectWindowField(windows, &Window::end));
}

absl::StatusOr<ConvBuilder> ConvBuilder::FromAttributes(OpLowering& op, Value x, Value w,
                                                        Value bias, std::string_view strides,
                                                        std::string_view dilations) {
  if (x.rank() < 3 || x.rank() > 5 || w.rank() != x.rank()) {
    return InvalidOperandsError(
        op, InvalidArgumentError("the input and the weight must have the same rank, from 3 to 5"));
  }
  const Ints kernel(w.shape.begin() + 2, w.shape.end());
  ABSL_ASSIGN_OR_RETURN(const Ints stride_values, op.ResolvePerAxis(strides, kernel.size(), 1));
  ABSL_ASSIGN_OR_RETURN(const Ints dilation_values, op.ResolvePerAxis(dilations, kernel.size(), 1));
  ABSL_ASSIGN_OR_RETURN(Windows windows,
                        MakeWindows(x.shape, kernel, stride_values, dilation_values));
  return ConvBuilder{std::move(x), std::move(w), std::move(bias), std::move(windows)};
}

void ConvBuilder::CropOutput(size_t axis, int64_t begin, int64_t size) {
  windows[axis].begin = begin;
  windows[axis].end = uncropped_size(axis) - begin - size;
}

void ConvBuilder::CenterCropOutput(size_t axis, int64_t size) {
  CropOutput(axis, std::max<int64_t>(0, uncropped_size(axis) - size) / 2, size);
}

absl::StatusOr<Value> ConvBuilder::Lower(OpLowering& op) const {
  const bool widened_integers = x.dtype == DType::kI32 && w.dtype == DType::kI32;
  if ((!IsFloat(x.dtype) || !IsFloat(w.dtype)) && !widened_integers) {
    return InvalidArgumentError("the input is ", Name(x.dtype), " and the weight ", Name(w.dtype),
                                ", but both must be floats");
  }
  absl::StatusOr<PrimitivePtr> conv = Conv::Create({x.shape, w.shape, windows, groups, transposed});
  if (!conv.ok()) return InvalidOperandsError(op, conv.status());
  const int64_t channels = (*conv)->shape()[1];
  if (bias.present() && bias.shape != Shape{channels}) {
    return InvalidArgumentError("the bias has shape ", ToString(bias.shape), ", but there are ",
                                channels, " output channels");
  }
  SetDerivedPads(op, windows);
  return op.AddStep(std::move(conv), {x, w, bias});
}

absl::StatusOr<Value> MatMulBuilder::Lower(OpLowering& op) const {
  if (x.rank() == 0 || w.rank() == 0)
    return InvalidOperandsError(op, InvalidArgumentError("an operand is a scalar"));
  if (IsFloat(x.dtype) != IsFloat(w.dtype))
    return InvalidOperandsError(op, InvalidArgumentError("one operand is ", Name(x.dtype),
                                                         " and the other ", Name(w.dtype)));
  const size_t rank = std::max({x.rank(), w.rank(), 2});
  // Primitives read their inputs by flat index, so the operands need no Reshape step.
  const MatMulParams params = {.x = PadToRank(x.shape, rank),
                               .w = PadToRank(w.rank() == 1 ? Shape{w.size(), 1} : w.shape, rank),
                               .bias = bias.present() ? PadToRank(bias.shape, rank) : Shape(),
                               .transpose_x = transpose_x && x.rank() > 1,
                               .transpose_w = transpose_w && w.rank() > 1};
  absl::StatusOr<PrimitivePtr> matmul = MatMul::Create(params);
  if (!matmul.ok()) return InvalidOperandsError(op, matmul.status());
  ABSL_ASSIGN_OR_RETURN(Value product, op.AddStep(std::move(matmul), {x, w, bias}));
  ABSL_ASSIGN_OR_RETURN(product, WrapIntegerOverflow(op, product));
  Shape shape = product.shape;
  if (x.rank() == 1) shape.erase(shape.end() - 2);
  if (w.rank() == 1) shape.pop_back();
  return Reshape(op, product, std::move(shape));
}

absl::StatusOr<Value> ExtractPatches(OpLowering& op, const Value& x, const Windows& windows,
                                     const Ints& order) {
  SetDerivedPads(op, windows);
  ABSL_ASSIGN_OR_RETURN(
      const Value padded,
      op.AddStep(Pad::Create(x.shape, Concat({0, 0}, CollectWindowField(windows, &Window::begin)),
                             Concat({0, 0}, CollectWindowField(windows, &Window::end))),
                 {x}));
  const Shape padded_strides = DenseStrides(padded.shape);
  Shape sizes = Concat({x.shape[0], x.shape[1]}, CollectWindowField(windows, &Window::kernel));
  Shape strides = padded_strides;
  for (size_t axis = 2; axis < x.shape.size(); ++axis) {
    const Window& window = windows[axis - 2];
    sizes.push_back(window.GetOutputSize(x.shape[axis]));
    if (sizes.back() == 0) {
      return InvalidArgumentError("dilated kernel size ", window.extent(),
                                  " exceeds padded input size ", padded.shape[axis]);
    }
    // Ignore the dilation or stride of a size-1 axis: it is unused, and could overflow the product.
    strides[axis] *= window.kernel > 1 ? window.dilation : 1;
    strides.push_back(padded_strides[axis] * (sizes.back() > 1 ? window.stride : 1));
  }
  return AddStridedView(op, padded, sizes, strides, order);
}

}  // namespace verifyop::core
