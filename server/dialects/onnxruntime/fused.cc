// ONNX Runtime: activations, convolutions and matrix products with fused neighbours.

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/onnxruntime/shared.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core::onnxruntime {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// Adds input 1, a vector along the last axis of input 0, if it is present.
absl::StatusOr<Value> AddInputBias(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  ABSL_RETURN_IF_ERROR(CheckInputShape(op, 1, {x.rank() > 0 ? x.shape.back() : 1}));
  return ScaleAndShift(op, x, {}, op.input(1));
}

OpDef MakeBiasActivationOp(std::string name, std::vector<std::string> inputs,
                           ElementwiseFunction activation) {
  return {std::move(name), std::move(inputs), {}, [activation](OpLowering& op) -> LoweringResult {
            return Apply(op, activation, {AddInputBias(op)});
          }};
}

LoweringResult LowerBiasSplitGelu(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, AddInputBias(op));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> halves, SplitEvenly(op, x, -1, 2));
  return Apply(op, kMul, {halves[0], Apply(op, kGelu, {halves[1]})});
}

LoweringResult LowerBiasAdd(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(CheckInputShape(op, 2, op.input(0).shape));
  return Apply(op, kAdd, {AddInputBias(op), op.input(2)});
}

LoweringResult LowerFusedConv(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value y, onnx::AddConv(op, op.input(0), op.input(1), op.input(2)));
  ABSL_RETURN_IF_ERROR(CheckInputShape(op, 3, y.shape));
  ABSL_ASSIGN_OR_RETURN(y, ScaleAndShift(op, y, {}, op.input(3)));
  if (!op.HasAttribute("activation")) return y;
  const std::string& activation = op.GetString("activation");
  const bool is_clip = activation == "Clip";
  if (!is_clip && activation != "HardSigmoid" && activation != "LeakyRelu")
    return AddStandardOp(op, activation, {y}, Attributes());
  const Floats parameters = op.HasAttribute("activation_params")
                                ? std::get<Floats>(op.GetAttribute("activation_params"))
                                : Floats();
  const size_t parameter_count = activation == "LeakyRelu" ? 1 : 2;
  if (parameters.size() != parameter_count)
    return InvalidArgumentError("attributes.activation_params has ", parameters.size(),
                                " values, but ", activation, " takes ", parameter_count);
  if (parameter_count == 1) return Apply(op, {kLeakyRelu, parameters[0]}, {y});
  return Apply(op, {is_clip ? kClamp : kHardSigmoid, parameters[0], parameters[1]}, {y});
}

LoweringResult LowerFusedGemm(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value y, AddStandardOp(op, "Gemm", op.context().inputs));
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (op.HasAttribute("activation_" + name)) parameters[name] = op.GetFloat("activation_" + name);
  }
  return AddStandardOp(op, op.GetString("activation"), {y}, parameters);
}

// With the flag `attribute`, moves the first axis of input `index` behind its batch axes.
absl::StatusOr<Value> ReadBatchTransposedInput(OpLowering& op, size_t index,
                                               std::string_view attribute) {
  const Value& x = op.input(index);
  if (!op.GetFlag(attribute)) return x;
  if (x.rank() < 3 || op.input(0).rank() != op.input(1).rank())
    return op.InvalidAttributeError(attribute, "A and B must have the same rank, of 3 or more");
  return Transpose(op, x, Concat(MakeAxisRange(1, x.rank() - 1), {0, x.rank() - 1}));
}

LoweringResult LowerFusedMatMul(OpLowering& op) {
  MatMulBuilder product = {.transpose_x = op.GetFlag("transA"),
                           .transpose_w = op.GetFlag("transB")};
  ABSL_ASSIGN_OR_RETURN(product.x, ReadBatchTransposedInput(op, 0, "transBatchA"));
  ABSL_ASSIGN_OR_RETURN(product.w, ReadBatchTransposedInput(op, 1, "transBatchB"));
  if (op.GetFloat("alpha") == 1) return product.Lower(op);
  return Apply(op, {kAffine, op.GetFloat("alpha")}, {product.Lower(op)});
}

}  // namespace

OpTable MakeFusedOps() {
  const AttributeDefs conv = {
      {"activation",
       kString,
       Attribute(),
       {"Relu", "Tanh", "Sigmoid", "HardSwish", "LeakyRelu", "Clip", "HardSigmoid"}},
      {"activation_params", kFloats}};
  const AttributeDefs product = {
      {"alpha", kFloat, 1.0}, {"transA", kFlag, false}, {"transB", kFlag, false}};
  const AttributeDefs gemm = {{"activation",
                               kString,
                               kRequired,
                               {"Relu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "Sigmoid",
                                "Softplus", "Softsign", "Tanh", "ThresholdedRelu"}},
                              {"activation_alpha", kFloat},
                              {"activation_beta", kFloat},
                              {"activation_gamma", kFloat},
                              {"beta", kFloat, 1.0}};
  const AttributeDefs batch = {{"transBatchA", kFlag, false}, {"transBatchB", kFlag, false}};
  return {
      MakeElementwiseOp("Gelu", {"X"}, kGelu),
      MakeElementwiseOp("QuickGelu", {"X"}, kSwish, {{"alpha", kFloat, double{1.702F}}}),
      MakeBiasActivationOp("BiasGelu", {"A", "B"}, kGelu),
      MakeBiasActivationOp("FastGelu", {"X", "bias?"}, kGeluTanh),
      {"BiasSplitGelu", {"X", "bias"}, {}, LowerBiasSplitGelu},
      {"BiasAdd", {"X", "bias", "skip"}, {}, LowerBiasAdd},
      {"FusedConv", {"X", "W", "B?", "Z?"}, onnx::MakeConvAttributes() + conv, LowerFusedConv},
      {"FusedGemm", {"A", "B", "C?"}, product + gemm, LowerFusedGemm},
      {"FusedMatMul", {"A", "B"}, product + batch, LowerFusedMatMul},
  };
}

}  // namespace verifyop::core::onnxruntime
