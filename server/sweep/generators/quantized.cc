#include "server/sweep/generators/quantized.h"

#include <algorithm>
#include <cmath>
#include <string>

namespace verifyop::core::sweep {

namespace {

constexpr double kDataScale = 0x1p-5;
constexpr double kWeightScale = 0x1p-7;

constexpr NamePatterns kOpsWithWeights = "conv2d depthwiseconv2d transposeconv fullyconnected";
// The kernels of these operators require the same quantization on all tensors.
constexpr NamePatterns kQuantizationPreservingOps =
    "maximum minimum reducem* averagepool2d maxpool2d resize* reshape squeeze expanddims "
    "transpose *slice split* *pack concatenation *pad* *tospace* spaceto* gather* broadcastto "
    "tile reverse* select* embedding*";
// The other operators that the converter quantizes. Some unlisted ones accept int8, but as plain
// integers.
constexpr NamePatterns kRequantizingOps =
    "add sub mul mean sum squareddifference batchmatmul logistic *softmax tanh l2normalization "
    "*relu* elu gelu hardswish abs exp log rsqrt arg* *equal less greater *quantize";

Quantization ChooseAffineQuantization(CaseBuilder& builder, const std::string& name, double scale) {
  return {{scale},
          {std::get<int64_t>(builder.chooser().ChooseOption(name + " zero point", {0, 11, -128}))}};
}

// Quantizes `weights` symmetrically, and `bias` with scale = weight scale * data scale.
void QuantizeWeights(CaseBuilder& builder, OperandSpec& weights, OperandSpec* bias) {
  const int64_t axis = builder.MatchesOp("depthwise*") ? 3 : 0;
  Floats scales(builder.chooser().ChooseBool("a scale for each filter") ? weights.shape[axis] : 1);
  for (size_t i = 0; i < scales.size(); ++i)
    scales[i] = kWeightScale * (1 - static_cast<double>(i % 5) / 8);
  weights.quantization = {scales, Ints(scales.size()), axis};
  if (bias == nullptr) return;
  for (double& scale : scales) scale *= kDataScale;
  bias->dtype = DType::kI32;
  bias->quantization = {scales, Ints(scales.size())};
}

// Chooses an output scale just large enough that few results saturate. A larger scale would hide
// faults, because the allowance is one quantization step.
Quantization ChooseOutputQuantization(CaseBuilder& builder, const Quantization& input) {
  if (builder.MatchesOp(kQuantizationPreservingOps)) return input;
  if (builder.MatchesOp("logistic softmax")) return {{0x1p-8}, {-128}};
  if (builder.MatchesOp("tanh l2normalization")) return {{0x1p-7}, {0}};
  if (builder.MatchesOp("logsoftmax")) return {{0x1p-4}, {127}};
  double scale_ratio = builder.MatchesOp("add sub mul squareddifference batchmatmul") ? 4 : 1.25;
  if (builder.MatchesOp(kOpsWithWeights)) {
    const Shape& weights = builder.operands()[1].shape;
    scale_ratio *= std::sqrt(static_cast<double>(ElementCount(weights)) /
                             static_cast<double>(weights[builder.MatchesOp("depthwise*") ? 3 : 0]));
  } else if (builder.MatchesOp("sum batchmatmul")) {
    scale_ratio *= std::get<double>(builder.chooser().ChooseOption("output range", {2.0, 16.0}));
  }
  return ChooseAffineQuantization(builder, "output", static_cast<float>(scale_ratio * kDataScale));
}

}  // namespace

bool QuantizeBuiltin(CaseBuilder& builder) {
  if (!builder.MatchesOp(kOpsWithWeights) && !builder.MatchesOp(kQuantizationPreservingOps) &&
      !builder.MatchesOp(kRequantizingOps))
    return false;
  const Quantization data = ChooseAffineQuantization(builder, "input", kDataScale);
  std::vector<OperandSpec>& operands = builder.operands();
  if (!std::ranges::all_of(operands, IsValidShape, &OperandSpec::shape)) return false;
  for (OperandSpec& operand : operands) {
    if (operand.fill == FillKind::kAbsent || !IsFloat(operand.dtype) ||
        builder.MatchesOp("quantize"))
      continue;
    operand.dtype = DType::kI8;
    operand.quantization = data;
    if (operand.fill == FillKind::kPositive) operand.bound = data.zero_points[0] + 1;
    if (operand.fill != FillKind::kLiteral)
      operand.fill =
          operand.fill == FillKind::kPositive ? FillKind::kBytesFromBound : FillKind::kBytes;
  }
  if (builder.MatchesOp(kOpsWithWeights)) {
    const size_t bias = builder.FindInput("bias").value_or(operands.size());
    QuantizeWeights(builder, operands[1], bias < operands.size() ? &operands[bias] : nullptr);
  }
  if (builder.MatchesOp("dequantize")) return true;
  builder.output_quantization() = ChooseOutputQuantization(builder, data);
  builder.output_count() = std::max(builder.output_count(), 1);
  return true;
}

void QuantizeOperands(CaseBuilder& builder) {
  if (!builder.FindInput("*zero_point")) return;
  const bool is_signed = builder.chooser().ChooseBool("signed");
  const DType byte_dtype = is_signed ? DType::kI8 : DType::kU8;
  const OpDef& def = builder.target().def;
  std::vector<OperandSpec>& operands = builder.operands();
  for (size_t index = 0; index < def.inputs.size(); ++index) {
    const std::string name(def.GetInputName(index));
    if (name.ends_with("scale")) {
      // The output scale is larger, because a sum of products has a wider range than its factors.
      builder.SetArgument(name, name.starts_with('y') ? 0x1p-4 : 0x1p-6);
    } else if (name.ends_with("zero_point")) {
      builder.SetArgument(name, builder.chooser().ChooseCount(name + " off centre by", 0, 9) +
                                    (is_signed ? 0 : 128));
      operands[index].dtype = byte_dtype;
    } else if (index < operands.size() && operands[index].fill != FillKind::kAbsent &&
               !builder.MatchesOp("quantize*")) {
      const bool is_bias = name == "B" && builder.MatchesOp("qlinearconv");
      operands[index].fill = FillKind::kBytes;
      operands[index].dtype = is_bias ? DType::kI32 : byte_dtype;
    }
  }
  builder.KeepDefaults("axis");
}

}  // namespace verifyop::core::sweep
