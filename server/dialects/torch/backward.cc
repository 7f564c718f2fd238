// The gradient operators of the Core ATen set. Each returns all of its outputs, whatever its
// output_mask.

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/conv.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/views.h"
#include "server/dialects/torch/arguments.h"
#include "server/dialects/torch/operators.h"
#include "server/dialects/torch/windows.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

absl::Status CheckShape(const OpLowering& op, size_t index, const Shape& expected) {
  if (!op.input(index).present() || op.input(index).shape == expected) return absl::OkStatus();
  return InvalidArgumentError(op.DescribeInput(index), " must have shape ", ToString(expected));
}

// Adds `updates` into zeros that have `size` elements along `axis`. `indices` broadcast to
// `updates`.
absl::StatusOr<Value> SumByIndex(OpLowering& op, const Value& updates,
                                 const absl::StatusOr<Value>& indices, int64_t axis, int64_t size) {
  ABSL_RETURN_IF_ERROR(indices.status());
  Shape shape = updates.shape;
  shape[axis] = size;
  ABSL_ASSIGN_OR_RETURN(const Value zeros, MakeUniformValue(op, 0, updates.dtype, shape));
  ABSL_ASSIGN_OR_RETURN(const Value all_indices, BroadcastExactly(op, *indices, updates.shape));
  return ScatterElements(op, zeros, all_indices, updates, axis, Reduction::kSum);
}

// Returns the gradient of the weight, given the tensor that `conv` slides its windows over and the
// tensor that has an element for each window.
absl::StatusOr<Value> ComputeWeightGradient(OpLowering& op, const ConvBuilder& conv,
                                            const Value& image, const Value& per_window) {
  const int64_t rank = image.rank();
  const int64_t term_count = per_window.shape[0] * ElementCount(per_window.shape, 2);
  // [channels, kernel..., batch, positions...]
  const Ints order = Concat(Concat(MakeAxisRange(1, rank), {0}), MakeAxisRange(rank, 2 * rank - 2));
  MatMulBuilder product = {.transpose_w = true};
  ABSL_ASSIGN_OR_RETURN(product.w, ExtractPatches(op, image, conv.windows, order));
  ABSL_ASSIGN_OR_RETURN(
      product.w, Reshape(op, product.w, {conv.groups, ElementCount(conv.w.shape, 1), term_count}));
  ABSL_ASSIGN_OR_RETURN(product.x, SwapAxes(op, per_window, 0, 1));
  ABSL_ASSIGN_OR_RETURN(
      product.x, Reshape(op, product.x, {conv.groups, conv.w.shape[0] / conv.groups, term_count}));
  ABSL_ASSIGN_OR_RETURN(const Value y, product.Lower(op));
  return Reshape(op, y, conv.w.shape);
}

LoweringResult LowerConvolutionBackward(OpLowering& op) {
  const Value& gradient = op.input(0);
  const Value& x = op.input(1);
  ABSL_ASSIGN_OR_RETURN(const ConvBuilder conv,
                        ReadTorchConv(op, x, op.input(2), {}, op.GetFlag("transposed")));
  ABSL_ASSIGN_OR_RETURN(
      const PrimitivePtr forward,
      Conv::Create({x.shape, conv.w.shape, conv.windows, conv.groups, conv.transposed}));
  ABSL_RETURN_IF_ERROR(CheckShape(op, 0, forward->shape()));
  ConvBuilder adjoint = conv;
  adjoint.x = gradient;
  adjoint.transposed = !conv.transposed;
  Ints pads;
  for (size_t axis = 0; axis < conv.spatial_rank(); ++axis) {
    Window& window = adjoint.windows[axis];
    if (adjoint.transposed) {
      adjoint.CropOutput(axis, window.begin, conv.input_size(axis));
    } else {
      // output_padding may make these negative, which a convolution does not take.
      pads.insert(pads.end(), {std::exchange(window.begin, 0), std::exchange(window.end, 0)});
    }
  }
  if (!pads.empty()) {
    ABSL_ASSIGN_OR_RETURN(adjoint.x, PadByPairs(op, gradient, 2, pads));
  }
  std::vector<Value> outputs(3);
  ABSL_ASSIGN_OR_RETURN(outputs[0], adjoint.Lower(op));
  ABSL_ASSIGN_OR_RETURN(outputs[1], conv.transposed ? ComputeWeightGradient(op, conv, gradient, x)
                                                    : ComputeWeightGradient(op, conv, x, gradient));
  ABSL_ASSIGN_OR_RETURN(
      outputs[2], ReduceOver(op, gradient, Concat({0}, MakeAxisRange(2, x.rank())), Reduction::kSum,
                             /*keep_dims=*/false));
  return outputs;
}

// The operands of a normalisation's gradient. The statistics and the weight broadcast to `x`.
struct NormGradient {
  // Returns the gradients of x, the weight and the bias. The last two are summed over
  // `parameter_axes`, and reshaped to `parameter_shape`.
  LoweringResult Lower(OpLowering& op, const Ints& axes, const Ints& parameter_axes,
                       const Shape& parameter_shape) const {
    const auto reduce = [&](const absl::StatusOr<Value>& terms, const Ints& over,
                            Reduction reduction) -> absl::StatusOr<Value> {
      ABSL_RETURN_IF_ERROR(terms.status());
      return ReduceOver(op, *terms, over, reduction, /*keep_dims=*/true);
    };
    // Kernels sum gradient * x and subtract the mean afterwards, so this form cancels as much.
    const absl::StatusOr<Value> normalized =
        Apply(op, kMulAdd, {x, rstd, Apply(op, kMul, {Apply(op, kNeg, {mean}), rstd})});
    const absl::StatusOr<Value> scaled =
        weight.present() ? Apply(op, kMul, {gradient, weight}) : gradient;
    const absl::StatusOr<Value> projection =
        Apply(op, kMulAdd,
              {normalized, reduce(Apply(op, kMul, {scaled, normalized}), axes, Reduction::kMean),
               reduce(scaled, axes, Reduction::kMean)});
    std::vector<Value> outputs(3);
    ABSL_ASSIGN_OR_RETURN(
        outputs[0],
        Apply(op, kMulAdd, {scaled, rstd, Apply(op, kMul, {projection, Apply(op, kNeg, {rstd})})},
              x.dtype));
    ABSL_ASSIGN_OR_RETURN(outputs[1], reduce(Apply(op, kMul, {gradient, normalized}),
                                             parameter_axes, Reduction::kSum));
    ABSL_ASSIGN_OR_RETURN(outputs[2], reduce(gradient, parameter_axes, Reduction::kSum));
    for (size_t i = 0; i < outputs.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(outputs[i],
                            Reshape(op, outputs[i], i == 0 ? op.input(1).shape : parameter_shape));
    }
    return outputs;
  }

  // Reads the first five inputs with these shapes.
  static absl::StatusOr<NormGradient> Read(OpLowering& op, const Shape& data_shape,
                                           const Shape& statistics_shape,
                                           const Shape& weight_shape) {
    ABSL_RETURN_IF_ERROR(CheckShape(op, 0, op.input(1).shape));
    NormGradient operands;
    ABSL_ASSIGN_OR_RETURN(operands.gradient, Reshape(op, op.input(0), data_shape));
    ABSL_ASSIGN_OR_RETURN(operands.x, Reshape(op, op.input(1), data_shape));
    ABSL_ASSIGN_OR_RETURN(operands.mean, Reshape(op, op.input(2), statistics_shape));
    ABSL_ASSIGN_OR_RETURN(operands.rstd, Reshape(op, op.input(3), statistics_shape));
    ABSL_ASSIGN_OR_RETURN(operands.weight, Reshape(op, op.input(4), weight_shape));
    return operands;
  }

  Value gradient;
  Value x;
  Value mean;
  Value rstd;
  Value weight;
};

LoweringResult LowerLayerNormBackward(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadNormalizedAxes(op, 1));
  const Shape& shape = op.input(1).shape;
  const int64_t row_count = ElementCount({shape.begin(), shape.begin() + axes[0]});
  const int64_t length = ElementCount(shape, axes[0]);
  ABSL_ASSIGN_OR_RETURN(const NormGradient operands,
                        NormGradient::Read(op, {row_count, length}, {row_count, 1}, {length}));
  return operands.Lower(op, {1}, {0}, PermuteDims(shape, axes));
}

LoweringResult LowerGroupNormBackward(OpLowering& op) {
  const Shape& shape = op.input(1).shape;
  ABSL_ASSIGN_OR_RETURN(const int64_t groups, op.GetSize("group", 1));
  if (shape.size() < 2 || shape[1] % groups != 0)
    return op.InvalidAttributeError("group",
                                    "it must divide the channels of " + op.DescribeInput(1));
  const int64_t width = shape[1] / groups;
  ABSL_ASSIGN_OR_RETURN(const NormGradient operands,
                        NormGradient::Read(op, {shape[0], groups, width, ElementCount(shape, 2)},
                                           {shape[0], groups, 1, 1}, {groups, width, 1}));
  return operands.Lower(op, {2, 3}, {0, 3}, {shape[1]});
}

LoweringResult LowerEmbeddingBackward(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t row_count, op.GetSize("num_weights", 0));
  ABSL_ASSIGN_OR_RETURN(const int64_t last_axis, ResolveAxis(-1, op.input(0).rank()));
  const int64_t count = op.input(1).size();
  ABSL_ASSIGN_OR_RETURN(const Value indices, Reshape(op, op.input(1), {count, 1}));
  ABSL_ASSIGN_OR_RETURN(Value rows,
                        Reshape(op, op.input(0), {count, op.input(0).shape[last_axis]}));
  if (op.GetFlag("scale_grad_by_freq")) {
    ABSL_ASSIGN_OR_RETURN(Value counts, MakeUniformValue(op, 1, DType::kI32, indices.shape));
    ABSL_ASSIGN_OR_RETURN(counts, SumByIndex(op, counts, indices, 0, row_count));
    ABSL_ASSIGN_OR_RETURN(rows, Apply(op, kDiv, {rows, GatherElements(op, counts, indices, 0)}));
  }
  const absl::StatusOr<Value> is_padding =
      Apply(op, kEqual, {indices, static_cast<double>(op.GetInt("padding_idx"))});
  ABSL_ASSIGN_OR_RETURN(rows, Apply(op, kSelect, {is_padding, 0.0, rows}));
  return SumByIndex(op, rows, indices, 0, row_count);
}

absl::Status CheckPooledImages(const OpLowering& op) {
  ABSL_RETURN_IF_ERROR(CheckTorchRank(op, 2));
  const Shape& shape = op.input(0).shape;
  const Shape& image = op.input(1).shape;
  if (image.size() == shape.size() && std::equal(shape.begin(), shape.end() - 2, image.begin()))
    return absl::OkStatus();
  return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                              " may differ only in their last two sizes");
}

LoweringResult LowerMaxPoolBackward(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(CheckPooledImages(op));
  ABSL_RETURN_IF_ERROR(CheckShape(op, 2, op.input(0).shape));
  const Shape& shape = op.input(1).shape;
  ABSL_ASSIGN_OR_RETURN(Value y, FlattenAxes(op, op.input(0), -2, -1));
  ABSL_ASSIGN_OR_RETURN(y, SumByIndex(op, y, FlattenAxes(op, op.input(2), -2, -1), y.rank() - 1,
                                      ElementCount(shape, shape.size() - 2)));
  return Reshape(op, y, shape);
}

// The windows of an average pooling along one axis.
struct AveragedAxis {
  // Returns the input indices [first, end) of the window at `position`, with its padding.
  std::pair<int64_t, int64_t> GetPaddedRange(int64_t position) const {
    if (!window) return {position * size / count, ((position + 1) * size + count - 1) / count};
    const int64_t first = window->GetInputIndex(position, 0);
    return {first, std::min(first + window->kernel, size + window->end)};
  }

  double GetDivisor(int64_t position) const {
    const auto [first, end] = GetPaddedRange(position);
    return static_cast<double>(counts_padding ? end - first
                                              : std::min(end, size) - std::max<int64_t>(first, 0));
  }

  // Adds each element of `gradient` to the elements in its window, after dividing it if `divides`.
  absl::StatusOr<Value> Spread(OpLowering& op, Value gradient, int64_t axis, bool divides) const {
    const Ints trailing(gradient.rank() - axis - 1, 1);
    if (divides) {
      const absl::StatusOr<Value> divisors =
          AddLazyConstant(op, Concat({count}, trailing), DType::kI64,
                          std::bind_front(&AveragedAxis::GetDivisor, *this));
      ABSL_ASSIGN_OR_RETURN(gradient, Apply(op, kDiv, {gradient, divisors}));
    }
    const int64_t tap_count = window ? window->kernel : (size + count - 1) / count + 1;
    ABSL_ASSIGN_OR_RETURN(gradient, RepeatInterleave(op, gradient, axis, tap_count));
    // A tap outside the input goes to an additional element, which is then removed.
    const absl::StatusOr<Value> indices = AddLazyConstant(
        op, Concat({gradient.shape[axis]}, trailing), DType::kI64, [*this, tap_count](int64_t tap) {
          const auto [first, end] = GetPaddedRange(tap / tap_count);
          const int64_t index = first + tap % tap_count;
          return static_cast<double>(index >= 0 && index < std::min(end, size) ? index : size);
        });
    ABSL_ASSIGN_OR_RETURN(gradient, SumByIndex(op, gradient, indices, axis, size + 1));
    return Slice(op, gradient, {{axis, 0, size}});
  }

  int64_t size = 0;              // Of the input.
  int64_t count = 0;             // Of windows.
  std::optional<Window> window;  // Absent if the pooling is adaptive.
  bool counts_padding = false;
};

LoweringResult LowerAveragePoolBackward(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(CheckPooledImages(op));
  Value y = op.input(0);
  const Shape& shape = op.input(1).shape;
  ABSL_RETURN_IF_ERROR(RequireFloat(y));
  if (y.size() == 0) return MakeUniformValue(op, 0, y.dtype, shape);
  ABSL_ASSIGN_OR_RETURN(const Windows windows, op.HasAttribute("kernel_size")
                                                   ? ReadTorchWindows(op, shape, 2)
                                                   : Windows());
  const bool overrides_divisor = op.HasAttribute("divisor_override");
  if (overrides_divisor) {
    ABSL_ASSIGN_OR_RETURN(y,
                          Apply(op, kDiv, {y, static_cast<double>(op.GetInt("divisor_override"))}));
  }
  for (const int pooled_axis : {0, 1}) {
    const int64_t axis = y.rank() - 2 + pooled_axis;
    AveragedAxis averaged = {shape[axis], y.shape[axis]};
    bool fits = IsValidShape({averaged.size, averaged.count});
    if (!windows.empty()) {
      averaged.window = windows[pooled_axis];
      averaged.counts_padding = op.GetFlag("count_include_pad");
      const int64_t partial_count =
          averaged.count - windows[pooled_axis].GetOutputSize(averaged.size);
      fits = partial_count == 0 || (partial_count == 1 && op.GetFlag("ceil_mode"));
    }
    if (!fits)
      return InvalidArgumentError(op.DescribeInput(0), " is not the pooled shape of ",
                                  op.DescribeInput(1));
    ABSL_ASSIGN_OR_RETURN(y, averaged.Spread(op, y, axis, !overrides_divisor));
  }
  return y;
}

}  // namespace

OpTable MakeTorchBackwardOps() {
  const auto make_ignored = [](std::initializer_list<const char*> names) {
    AttributeDefs attributes;
    for (const char* name : names) attributes.emplace_back(name, kIgnored);
    return attributes;
  };
  return {
      {"aten.convolution_backward",
       {"grad_output", "input", "weight"},
       MakeConvolutionAttributes() + make_ignored({"bias_sizes", "output_mask"}),
       LowerConvolutionBackward},
      {"aten.native_layer_norm_backward",
       {"grad_out", "input", "mean", "rstd", "weight?", "bias?"},
       AttributeDefs{{"normalized_shape", kInts, kRequired}, {"output_mask", kIgnored}},
       LowerLayerNormBackward},
      {"aten.native_group_norm_backward",
       {"grad_out", "input", "mean", "rstd", "weight?"},
       AttributeDefs{{"group", kInt, kRequired}} + make_ignored({"N", "C", "HxW", "output_mask"}),
       LowerGroupNormBackward},
      {"aten.embedding_dense_backward",
       {"grad_output", "indices"},
       {{"num_weights", kInt, kRequired},
        {"padding_idx", kInt, -1},
        {"scale_grad_by_freq", kFlag, false}},
       LowerEmbeddingBackward},
      WithShapeOnlyInputs(
          {1}, {"aten.max_pool2d_with_indices_backward",
                {"grad_output", "input", "indices"},
                make_ignored({"kernel_size", "stride", "padding", "dilation", "ceil_mode"}),
                LowerMaxPoolBackward}),
      WithShapeOnlyInputs(
          {1}, {"aten.avg_pool2d_backward",
                {"grad_output", "input"},
                MakePoolAttributes() +
                    AttributeDefs{{"count_include_pad", kFlag, true}, {"divisor_override", kInt}},
                LowerAveragePoolBackward}),
      WithShapeOnlyInputs({1}, {"aten._adaptive_avg_pool2d_backward",
                                {"grad_output", "input"},
                                {},
                                LowerAveragePoolBackward}),
  };
}

}  // namespace verifyop::core
