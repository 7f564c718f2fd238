// ggml's elementwise operators, gated units and conversions.

#include "server/dialects/steps/elementwise.h"

#include <cmath>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/ggml/tensors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/blocks.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;
using ggml::MakeOp;
using ggml::ReadInput;
using ggml::WithQuantizedInputs;

struct Activation {
  ElementwiseFormula formula;
  bool uses_f16_table = false;  // Whether the CPU kernel uses an f16 lookup table.

  absl::StatusOr<Value> operator()(OpLowering& op, const Value& x) const {
    if (!uses_f16_table) return Apply(op, formula, {x});
    ABSL_ASSIGN_OR_RETURN(const Value y, Apply(op, formula, {AllowRoundingTo(op, x, kF16)}));
    return AllowRoundingTo(op, y, kF16);
  }
};

OpDef MakeUnaryOp(std::string name, const Activation& activation) {
  return MakeOp(std::move(name), {}, activation);
}

// b is tiled to a's shape. The result has the type of a, unless the attribute `type` names another.
LoweringResult LowerBinary(OpLowering& op, ElementwiseFunction function) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(const Value b, ReadInput(op, 1));
  ABSL_ASSIGN_OR_RETURN(const Value y, Apply(op, function, {a, ggml::RepeatToShape(op, b, a.shape)},
                                             GetDTypeAttribute(op, "type", a.dtype)));
  return op.HasAttribute("type") ? y : ggml::ConvertToInputType(op, y, 0);
}

OpDef MakeBinaryOp(std::string name, ElementwiseFunction function, AttributeDefs attributes = {}) {
  return {std::move(name), {"a", "b"}, std::move(attributes), [function](OpLowering& op) {
            return LowerBinary(op, function);
          }};
}

// The CPU kernel subtracts 1 from the exponential, so the error is absolute.
absl::StatusOr<Value> LowerExpm1(OpLowering& op, const Value& a) {
  return Apply(op, kSub, {Apply(op, kExp, {a}), 1.0});
}

// The attributes are the arguments of ggml_xielu, before it applies softplus to the alphas.
absl::StatusOr<Value> LowerXielu(OpLowering& op, const Value& a) {
  const auto read_softplus = [&](std::string_view name) {
    const double x = op.GetFloat(name);
    return AllowAbsoluteError(op, MakeScalar(op, x > 20 ? x : std::log1p(std::exp(x)), DType::kF64),
                              4 * kF32.roundoff);
  };
  const double beta = op.GetFloat("beta");
  const absl::StatusOr<Value> linear = Apply(op, {kAffine, beta}, {a});
  ABSL_ASSIGN_OR_RETURN(const Value clamped, Apply(op, kMin, {a, op.GetFloat("eps")}));
  return Apply(
      op, kSelect,
      {Apply(op, kGreater, {a, 0.0}),
       Apply(op, kMulAdd, {Apply(op, kSquare, {a}), read_softplus("alpha_p"), linear}, a.dtype),
       Apply(op, kMulAdd,
             {Apply(op, kSub, {LowerExpm1(op, clamped), a}),
              Apply(op, kAdd, {read_softplus("alpha_n"), beta}), linear},
             a.dtype)});
}

// Returns the two operands of a gated unit: both inputs, or the halves of a single input's last
// axis.
absl::StatusOr<std::vector<Value>> ReadGatedOperands(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(const Value b, ReadInput(op, 1));
  if (!b.present()) return SplitEvenly(op, a, -1, 2);
  if (a.shape == b.shape) return std::vector{a, b};
  return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                              " must have the same shape");
}

OpTable MakeGatedOps(const std::string& name, const Activation& activation) {
  const auto lower = [activation](size_t gate_index) {
    return [=](OpLowering& op) -> LoweringResult {
      ABSL_ASSIGN_OR_RETURN(const std::vector<Value> operands, ReadGatedOperands(op));
      return Apply(op, kMul, {activation(op, operands[gate_index]), operands[1 - gate_index]});
    };
  };
  return {{name, {"a"}, {}, lower(0)},
          {name + "_swapped", {"a"}, {}, lower(1)},
          {name + "_split", {"a", "b"}, {}, lower(0)}};
}

// Computes swish(min(gate, limit)) * (clamp(value, -limit, limit) + value_offset).
LoweringResult LowerClampedSwiglu(OpLowering& op, double alpha, double value_offset) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> operands, ReadGatedOperands(op));
  const double limit = op.GetFloat("limit");
  const absl::StatusOr<Value> gate =
      Apply(op, {kSwish, alpha}, {Apply(op, kMin, {operands[0], limit})});
  const absl::StatusOr<Value> value = Apply(op, {kClamp, -limit, limit}, {operands[1]});
  return Apply(op, kMul, {gate, Apply(op, kAdd, {value, value_offset})});
}

// Only b's shape and type are read. Blocks are copied as they are to a tensor of their own format.
LoweringResult LowerCopy(OpLowering& op) {
  const BlockFormat format = ggml::GetBlockFormat(op, 1);
  ABSL_ASSIGN_OR_RETURN(Value y, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(const Value b, ggml::ReadPackedInput(op, 1));
  Shape shape = b.shape;
  if (format != BlockFormat::kNone) {
    ABSL_ASSIGN_OR_RETURN(shape, GetUnpackedShape(b.shape, b.dtype, format));
  }
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, shape));
  const bool copies_blocks = format != BlockFormat::kNone && format == ggml::GetBlockFormat(op, 0);
  return copies_blocks ? y : ggml::ConvertToInputType(op, y, 1);
}

}  // namespace

OpTable MakeGgmlElementwiseOps() {
  const Activation gelu = {kGeluTanh, true};
  const Activation gelu_quick = {{kSwish, 1.702}, true};
  const Activation silu = {{kSwish, 1}};
  OpTable table = {
      WithQuantizedInputs(MakeBinaryOp("add", kAdd)),
      WithQuantizedInputs(
          MakeBinaryOp("add_cast", kAdd, {{"type", kString, kRequired, {"f32", "f16", "bf16"}}})),
      MakeBinaryOp("sub", kSub),
      MakeBinaryOp("mul", kMul),
      MakeBinaryOp("div", kDiv),
      MakeUnaryOp("gelu", gelu),
      MakeUnaryOp("gelu_quick", gelu_quick),
      MakeUnaryOp("silu", silu),
      MakeUnaryOp("elu", {{kElu, 1}}),
      MakeUnaryOp("hardsigmoid", {{kHardSigmoid, 1.0 / 6, 0.5}}),
      MakeOp("expm1", {}, LowerExpm1),
      MakeOp("xielu",
             {{"alpha_n", kFloat, kRequired},
              {"alpha_p", kFloat, kRequired},
              {"beta", kFloat, kRequired},
              {"eps", kFloat, kRequired}},
             LowerXielu),
      MakeOp("step", {},
             [](OpLowering& op, const Value& a) { return Apply(op, kGreater, {a, 0.0}, a.dtype); }),
      MakeElementwiseOp("leaky_relu", {"a"}, kLeakyRelu,
                        {{"negative_slope", kFloat, kRequired}, {"inplace", kIgnored}}),
      MakeElementwiseOp("clamp", {"a"}, kClamp,
                        {{"min", kFloat, kRequired}, {"max", kFloat, kRequired}}),
      MakeElementwiseOp("scale", {"a"}, kAffine, {{"s", kFloat, 1}}),
      MakeElementwiseOp("scale_bias", {"a"}, kAffine, {{"s", kFloat, 1}, {"b", kFloat, 0}}),
      {"swiglu_oai",
       {"a", "b?"},
       {{"alpha", kFloat, kRequired}, {"limit", kFloat, kRequired}},
       [](OpLowering& op) { return LowerClampedSwiglu(op, op.GetFloat("alpha"), 1); }},
      {"swiglu_clamp",
       {"a", "b?"},
       {{"limit", kFloat, kRequired}},
       [](OpLowering& op) { return LowerClampedSwiglu(op, 1, 0); }},
      {.name = "cpy",
       .inputs = {"a", "b"},
       .lower = LowerCopy,
       .supports_quantization = true,
       .shape_only_inputs = {1}},
      WithQuantizedInputs(MakeOp("cast",
                                 {{"type", kString, kRequired, {"f32", "f16", "bf16", "i32"}}},
                                 [](OpLowering& op, const Value& a) {
                                   return Cast(op, a, GetDTypeAttribute(op, "type", {}));
                                 })),
  };
  // clang-format off
  for (const auto& [name, function] : {std::pair
           {"abs", kAbs}, {"ceil", kCeil}, {"cos", kCos}, {"exp", kExp}, {"floor", kFloor},
           {"gelu_erf", kGelu}, {"hardswish", kHardSwish}, {"log", kLog}, {"neg", kNeg},
           {"relu", kRelu}, {"round", kRoundAway}, {"sgn", kSign}, {"sigmoid", kSigmoid},
           {"sin", kSin}, {"softplus", kSoftplus}, {"sqr", kSquare}, {"sqrt", kSqrt},
           {"tanh", kTanh}, {"trunc", kTrunc}})
    table.push_back(MakeUnaryOp(name, {function}));
  // clang-format on
  return std::move(table) + MakeGatedOps("reglu", {kRelu}) + MakeGatedOps("geglu", gelu) +
         MakeGatedOps("geglu_erf", {kGelu}) + MakeGatedOps("geglu_quick", gelu_quick) +
         MakeGatedOps("swiglu", silu);
}

}  // namespace verifyop::core
