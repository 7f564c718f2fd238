// ONNX: deformable and causal convolutions.

#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/grid_sample.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// Samples the input at each tap's displaced position, and multiplies the samples by the weights.
class DeformConvLowering {
 public:
  explicit DeformConvLowering(OpLowering& op) : op_(op), x_(op.input(0)), w_(op.input(1)) {}

  absl::StatusOr<Value> Lower() {
    ABSL_RETURN_IF_ERROR(ReadGeometry());
    ABSL_ASSIGN_OR_RETURN(Value samples, SampleInput());
    ABSL_ASSIGN_OR_RETURN(const Value mask, Reshape(op_, op_.input(4),
                                                    {x_.shape[0] * offset_groups_, 1, tap_count(),
                                                     position_count()}));
    ABSL_ASSIGN_OR_RETURN(samples, ScaleAndShift(op_, samples, mask, {}));
    const int64_t depth = w_.shape[1] * tap_count();
    const int64_t rows = w_.shape[0] / groups_;
    MatMulBuilder product;
    ABSL_ASSIGN_OR_RETURN(product.x, Reshape(op_, w_, {groups_, rows, depth}));
    ABSL_ASSIGN_OR_RETURN(product.w,
                          Reshape(op_, samples, {x_.shape[0], groups_, depth, position_count()}));
    ABSL_ASSIGN_OR_RETURN(product.bias, Reshape(op_, op_.input(3), {groups_, rows, 1}));
    ABSL_ASSIGN_OR_RETURN(const Value y, product.Lower(op_));
    return Reshape(op_, y, Concat({x_.shape[0], w_.shape[0]}, positions_));
  }

 private:
  int64_t rank() const { return std::ssize(windows_); }
  int64_t tap_count() const { return ElementCount(kernel_); }
  int64_t position_count() const { return ElementCount(positions_); }

  absl::Status ReadGeometry() {
    ABSL_RETURN_IF_ERROR(RequireFloat(x_));
    ABSL_ASSIGN_OR_RETURN(const ConvBuilder conv,
                          ConvBuilder::FromAttributes(op_, x_, w_, {}, "strides", "dilations"));
    windows_ = conv.windows;
    kernel_.assign(w_.shape.begin() + 2, w_.shape.end());
    if (op_.HasAttribute("kernel_shape") && op_.GetIntList("kernel_shape") != kernel_)
      return op_.InvalidAttributeError("kernel_shape", "it must fit " + op_.DescribeInput(1));
    ABSL_RETURN_IF_ERROR(onnx::ReadPads(op_, windows_));
    for (int64_t axis = 0; axis < rank(); ++axis)
      positions_.push_back(windows_[axis].GetOutputSize(conv.input_size(axis)));
    ABSL_ASSIGN_OR_RETURN(groups_, op_.GetSize("group", 1));
    ABSL_ASSIGN_OR_RETURN(offset_groups_, op_.GetSize("offset_group", 1));
    const int64_t channels = x_.shape[1];
    if (x_.size() == 0 || channels % groups_ != 0 || channels / groups_ != w_.shape[1] ||
        w_.shape[0] % groups_ != 0 || channels % offset_groups_ != 0 ||
        !IsValidShape({offset_groups_, tap_count(), rank()})) {
      return InvalidArgumentError(op_.DescribeInput(0), " and ", op_.DescribeInput(1),
                                  " do not fit group ", groups_, " and offset_group ",
                                  offset_groups_);
    }
    for (const size_t index : {2, 4}) {
      const int64_t count = offset_groups_ * tap_count() * (index == 2 ? rank() : 1);
      const Shape shape = Concat({x_.shape[0], count}, positions_);
      if (op_.input(index).present() && op_.input(index).shape != shape)
        return InvalidArgumentError(op_.DescribeInput(index), " must be ", ToString(shape));
    }
    return absl::OkStatus();
  }

  // Returns GridSample's coordinates, as [N * offset groups, taps, positions, axes].
  absl::StatusOr<Value> MakeGrid() {
    ABSL_ASSIGN_OR_RETURN(Value offsets, Reshape(op_, op_.input(2),
                                                 {x_.shape[0] * offset_groups_, tap_count(), rank(),
                                                  position_count()}));
    ABSL_ASSIGN_OR_RETURN(offsets, Transpose(op_, offsets, {0, 1, 3, 2}));
    const Shape sizes(x_.shape.begin() + 2, x_.shape.end());
    const auto get_undisplaced = [sizes, windows = windows_,
                                  shape =
                                      Concat(Concat(kernel_, positions_), {rank()})](int64_t i) {
      const Shape coordinates = Unravel(i, shape);
      const int64_t axis = coordinates.back();
      const int64_t index =
          windows[axis].GetInputIndex(coordinates[sizes.size() + axis], coordinates[axis]);
      return static_cast<double>(2 * index + 1) / static_cast<double>(sizes[axis]) - 1;
    };
    const auto get_pixel_size = [sizes](int64_t axis) {
      return 2 / static_cast<double>(sizes[axis]);
    };
    ABSL_ASSIGN_OR_RETURN(
        const Value grid,
        Apply(op_, kMulAdd,
              {offsets, AddLazyConstant(op_, {rank()}, DType::kF64, get_pixel_size),
               AddLazyConstant(op_, {tap_count(), position_count(), rank()}, DType::kF64,
                               get_undisplaced)},
              x_.dtype));
    return Reverse(op_, grid, 3);
  }

  // Returns [N * offset groups, channels per offset group, taps, positions].
  absl::StatusOr<Value> SampleInput() {
    ABSL_ASSIGN_OR_RETURN(const Value grid, MakeGrid());
    GridSampleParams params = {.x = x_.shape, .filter = {Interpolation::kLinear}};
    params.x[0] *= offset_groups_;
    params.x[1] /= offset_groups_;
    params.grid = Concat(Concat({params.x[0], tap_count() * position_count()}, Ints(rank() - 1, 1)),
                         {rank()});
    ABSL_ASSIGN_OR_RETURN(const Value samples, op_.AddStep(GridSample::Create(params), {x_, grid}));
    return Reshape(op_, samples, {params.x[0], params.x[1], tap_count(), position_count()});
  }

  OpLowering& op_;
  const Value& x_;
  const Value& w_;
  Windows windows_;
  Shape kernel_;
  Shape positions_;
  int64_t groups_ = 1;
  int64_t offset_groups_ = 1;
};

LoweringResult LowerDeformConv(OpLowering& op) { return DeformConvLowering(op).Lower(); }

LoweringResult LowerCausalConv(OpLowering& op) {
  const Value& x = op.input(0);
  const Value& w = op.input(1);
  if (x.rank() != 3 || w.rank() != 3 || w.shape[0] != x.shape[1] || w.shape[1] != 1) {
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                                " must be [B, C, L] and [C, 1, K]");
  }
  ConvBuilder conv = {.w = w, .bias = op.input(2), .groups = x.shape[1]};
  ABSL_ASSIGN_OR_RETURN(conv.windows,
                        MakeWindows(x.shape, {w.shape[2]}, {1},
                                    {op.HasAttribute("dilation") ? op.GetInt("dilation") : 1}));
  const int64_t history = conv.windows[0].extent() - 1;
  const Value& past = op.input(3);
  if (const Shape shape = {x.shape[0], x.shape[1], history}; past.present() && past.shape != shape)
    return InvalidArgumentError(op.DescribeInput(3), " must be ", ToString(shape));
  ABSL_ASSIGN_OR_RETURN(
      conv.x, past.present() ? ConcatAlong(op, {past, x}, 2) : PadByPairs(op, x, 2, {history, 0}));
  ABSL_ASSIGN_OR_RETURN(const Value state, Slice(op, conv.x, {{2, x.shape[2]}}));
  ABSL_ASSIGN_OR_RETURN(Value y, x.size() == 0 ? x : conv.Lower(op));
  if (!op.AttributeEquals("activation", "none")) {
    ABSL_ASSIGN_OR_RETURN(y, Apply(op, {kSwish, 1}, {y}));
  }
  return OpOutputs({y, state});
}

}  // namespace

OpTable MakeOnnxConvVariantOps() {
  AttributeDefs deformable = onnx::MakeConvAttributes() + AttributeDefs{{"offset_group", kInt, 1}};
  std::erase_if(deformable, [](const AttributeDef& def) { return def.name == "auto_pad"; });
  const std::vector<std::string> causal_inputs = {"input", "weight", "bias?", "past_state?"};
  const AttributeDef activation = {"activation", kString, "none", {"none", "silu", "swish"}};
  return {
      {"CausalConvWithState", causal_inputs, {activation}, LowerCausalConv, 27},
      {"CausalConvWithState",
       causal_inputs,
       {activation, {"dilation", kInt, 1}},
       LowerCausalConv,
       29},
      {"DeformConv", {"X", "W", "offset", "B?", "mask?"}, deformable, LowerDeformConv, 19},
  };
}

}  // namespace verifyop::core
