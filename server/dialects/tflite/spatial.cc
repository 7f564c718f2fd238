// TFLite's convolutions, matrix products and pooling.

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/images.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/tflite/builtins.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Returns the letters that identify the spatial axes in option names, as in stride_h.
std::string_view GetAxisLetters(int spatial_rank) { return spatial_rank == 3 ? "dhw" : "hw"; }
std::string MakeStrideOptionName(char letter) { return std::string("stride_") + letter; }
std::string MakeDilationOptionName(char letter) {
  return std::string("dilation_") + letter + "_factor";
}

AttributeDefs MakeWindowOptions(int spatial_rank, bool dilated) {
  AttributeDefs options = {{"padding", kString, "SAME", {"SAME", "VALID"}}};
  for (const char letter : GetAxisLetters(spatial_rank)) {
    options.emplace_back(MakeStrideOptionName(letter), kInt, 1);
    if (dilated) options.emplace_back(MakeDilationOptionName(letter), kInt, 1);
  }
  return options;
}

absl::StatusOr<WindowParams> ReadWindowParams(const OpLowering& op, int spatial_rank) {
  WindowParams window_params = {.same_padding = op.AttributeEquals("padding", "SAME")};
  for (const char letter : GetAxisLetters(spatial_rank)) {
    ABSL_ASSIGN_OR_RETURN(window_params.strides.emplace_back(),
                          op.GetSize(MakeStrideOptionName(letter), 1));
    ABSL_ASSIGN_OR_RETURN(window_params.dilations.emplace_back(),
                          op.HasAttribute(MakeDilationOptionName(letter))
                              ? op.GetSize(MakeDilationOptionName(letter), 1)
                              : 1);
  }
  return window_params;
}

// With quantized weights (inputs[1]), kernels may dynamically quantize the float input x
// (inputs[index]), with one scale shared across `scale_axes`.
absl::StatusOr<Value> AllowDynamicQuantization(OpLowering& op, const Value& x, size_t index,
                                               const Ints& scale_axes) {
  const std::vector<Quantization>& quantization = op.context().input_quantization;
  if (!quantization[1].present() || quantization[index].present()) return x;
  return AllowInt8Rounding(op, x, scale_axes);
}

absl::StatusOr<Value> ReadBias(const OpLowering& op, size_t index) {
  if (IsFloat(op.input(index).dtype)) return op.input(index);
  return InvalidArgumentError(op.DescribeInput(index),
                              " has an integer dtype, and needs its quantization");
}

// `order` transposes the filter to the layout of ConvParams. A transposed convolution takes the
// output shape as inputs[0] and the data as inputs[2].
OpDef MakeConvOp(std::string name, const Ints& order, bool transposed,
                 const AttributeDefs& extra_options = {}) {
  const int spatial_rank = static_cast<int>(order.size()) - 2;
  const auto lower = [=](OpLowering& op) -> LoweringResult {
    const size_t input_index = transposed ? 2 : 0;
    ABSL_ASSIGN_OR_RETURN(const WindowParams window_params, ReadWindowParams(op, spatial_rank));
    ABSL_ASSIGN_OR_RETURN(const Value x,
                          AllowDynamicQuantization(op, op.input(input_index), input_index,
                                                   MakeAxisRange(1, op.input(input_index).rank())));
    ABSL_ASSIGN_OR_RETURN(const Value w, Permute(op, op.input(1), order));
    ABSL_ASSIGN_OR_RETURN(const Value bias, ReadBias(op, transposed ? 3 : 2));
    if (!transposed) return window_params.Convolve(op, x, w, bias);
    ABSL_ASSIGN_OR_RETURN(const Ints shape, op.ReadInputInts(0));
    return window_params.ConvolveTransposed(op, x, w, bias, shape);
  };
  using Names = std::vector<std::string>;
  return WithFusedActivation(
      {std::move(name),
       transposed ? Names{"output_shape", "filter", "input", "bias?"}
                  : Names{"input", "filter", "bias?"},
       MakeWindowOptions(spatial_rank, !transposed || spatial_rank == 3) + extra_options, lower});
}

LoweringResult LowerFullyConnected(OpLowering& op) {
  const Value& x = op.input(0);
  const Value& w = op.input(1);
  const bool keep_num_dims = op.GetFlag("keep_num_dims");
  if (w.rank() != 2) return InvalidArgumentError(op.DescribeInput(1), " must be a matrix");
  MatMulBuilder product = {.w = w, .transpose_w = true};
  ABSL_ASSIGN_OR_RETURN(product.x,
                        keep_num_dims ? x : ReshapeWithInferredDim(op, x, {-1, w.shape[1]}));
  ABSL_ASSIGN_OR_RETURN(product.x, AllowDynamicQuantization(op, product.x, 0, {-1}));
  ABSL_ASSIGN_OR_RETURN(product.bias, ReadBias(op, 2));
  return product.Lower(op);
}

LoweringResult LowerBatchMatMul(OpLowering& op) {
  if (op.input(0).rank() < 2 || op.input(1).rank() < 2)
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                                " must have rank 2 or more");
  ABSL_ASSIGN_OR_RETURN(
      const Value x, AllowDynamicQuantization(op, op.input(0), 0, {op.GetFlag("adj_x") ? -2 : -1}));
  return MatMulBuilder{x, op.input(1), {}, op.GetFlag("adj_x"), op.GetFlag("adj_y")}.Lower(op);
}

absl::StatusOr<Value> LowerPool(OpLowering& op, const Value& x, PoolKind pooling) {
  ABSL_ASSIGN_OR_RETURN(const WindowParams window_params, ReadWindowParams(op, 2));
  ABSL_ASSIGN_OR_RETURN(const int64_t height, op.GetSize("filter_height", 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t width, op.GetSize("filter_width", 1));
  return window_params.Pool(op, x, {height, width}, pooling);
}

LoweringResult LowerL2Pool(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value squares,
                        Apply(op, ElementwiseFunction::kSquare, {op.input(0)}));
  return Apply(op, ElementwiseFunction::kSqrt,
               {LowerPool(op, squares, PoolKind::kMeanExcludePadding)});
}

OpDef MakePoolOp(std::string name, std::function<LoweringResult(OpLowering&)> lower) {
  const AttributeDefs filter = {{"filter_height", kInt, kRequired},
                                {"filter_width", kInt, kRequired}};
  return WithFusedActivation(
      {std::move(name), {"input"}, filter + MakeWindowOptions(2, false), std::move(lower)});
}

}  // namespace

OpTable MakeTfLiteSpatialOps() {
  const AttributeDef bias_type = {"quantized_bias_type", kIgnored};
  const AttributeDef asymmetric = {"asymmetric_quantize_inputs", kIgnored};
  const auto make_pool_lowering = [](PoolKind pooling) {
    return [pooling](OpLowering& op) { return LowerPool(op, op.input(0), pooling); };
  };
  return WithQuantizationSupport({
      MakeConvOp("CONV_2D", {0, 3, 1, 2}, false, {bias_type}),
      // TFLite's kernel also derives depth_multiplier from the shapes.
      MakeConvOp("DEPTHWISE_CONV_2D", {3, 0, 1, 2}, false, {{"depth_multiplier", kIgnored}}),
      MakeConvOp("TRANSPOSE_CONV", {3, 0, 1, 2}, true, {bias_type}),
      MakeConvOp("CONV_3D", {4, 3, 0, 1, 2}, false),
      MakeConvOp("CONV_3D_TRANSPOSE", {4, 3, 0, 1, 2}, true),
      WithFusedActivation({"FULLY_CONNECTED",
                           {"input", "filter", "bias?"},
                           {{"keep_num_dims", kFlag, false},
                            {"weights_format", kString, "DEFAULT", {"DEFAULT"}},
                            asymmetric,
                            bias_type},
                           LowerFullyConnected}),
      {"BATCH_MATMUL",
       {"x", "y"},
       {{"adj_x", kFlag, false}, {"adj_y", kFlag, false}, asymmetric},
       LowerBatchMatMul},
      MakePoolOp("AVERAGE_POOL_2D", make_pool_lowering(PoolKind::kMeanExcludePadding)),
      MakePoolOp("MAX_POOL_2D", make_pool_lowering(PoolKind::kMax)),
      MakePoolOp("L2_POOL_2D", LowerL2Pool),
  });
}

}  // namespace verifyop::core
