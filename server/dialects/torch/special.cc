// PyTorch's transcendental functions, and torch.special. All return floats for integer inputs.

#include <cmath>
#include <functional>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/torch/arguments.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

using UnaryLowering = absl::StatusOr<Value> (*)(OpLowering&, const Value&);

OpDef MakeComposedOp(std::string name, UnaryLowering lower, const AttributeDefs& attributes = {}) {
  return {std::move(name), {"input"}, attributes, [lower](OpLowering& op) -> LoweringResult {
            ABSL_ASSIGN_OR_RETURN(const Value x, PromoteToFloat(op, op.input(0)));
            return lower(op, x);
          }};
}

DType GetFloatDType(DType dtype) { return IsFloat(dtype) ? dtype : DType::kF32; }

// x * log(y), which is 0 where x is 0, unless y is NaN.
absl::StatusOr<Value> MultiplyByLog(OpLowering& op, const Value& x, const ElementwiseOperand& y,
                                    DType dtype, ElementwiseFunction logarithm) {
  dtype = GetFloatDType(dtype);
  const absl::StatusOr<Value> is_zero =
      Apply(op, kAnd, {Apply(op, kEqual, {x, 0.0}), Apply(op, kNot, {Apply(op, kIsNan, {y})})});
  return Apply(op, kSelect,
               {is_zero, 0.0, Apply(op, kMul, {x, Apply(op, logarithm, {y}, dtype)}, dtype)},
               dtype);
}

absl::StatusOr<Value> LowerEntropy(OpLowering& op, const Value& x) {
  const absl::StatusOr<Value> entropy = Apply(op, kNeg, {MultiplyByLog(op, x, x, x.dtype, kLog)});
  return Apply(op, kSelect, {Apply(op, kLess, {x, 0.0}), -kInf, entropy});
}

absl::StatusOr<Value> LowerLogit(OpLowering& op, const Value& x) {
  const double eps = op.HasAttribute("eps") ? op.GetFloat("eps") : -1;
  // The lower limit takes precedence if eps exceeds 0.5.
  const absl::StatusOr<Value> p =
      eps < 0
          ? x
          : Apply(op, kSelect, {Apply(op, kLess, {x, eps}), eps, Apply(op, kMin, {x, 1 - eps})});
  return Apply(op, kLog, {Apply(op, kDiv, {p, Apply(op, kSub, {1.0, p})})});
}

absl::StatusOr<Value> LowerNdtr(OpLowering& op, const Value& x) {
  return Apply(op, {kAffine, 0.5, 0.5},
               {Apply(op, kErf, {Apply(op, kDiv, {x, std::numbers::sqrt2})})});
}

absl::StatusOr<Value> LowerPolygamma(OpLowering& op, const Value& x) {
  ABSL_ASSIGN_OR_RETURN(const int64_t order, op.GetSize("n", 0));
  if (order == 0) return Apply(op, kDigamma, {x});
  const auto exponent = static_cast<double>(order + 1);
  return Apply(op, {kAffine, (order % 2 == 0 ? -1 : 1) * std::tgamma(exponent)},
               {Apply(op, kZeta, {exponent, x})});
}

absl::StatusOr<Value> LowerSphericalBesselJ0(OpLowering& op, const Value& x) {
  const absl::StatusOr<Value> y = Apply(op, kSinc, {Apply(op, kDiv, {x, std::numbers::pi})});
  return Apply(op, kSelect, {Apply(op, kIsInf, {x}), 0.0, y});
}

}  // namespace

OpTable MakeTorchSpecialOps() {
  OpTable table = {
      MakeComposedOp("entr", LowerEntropy),
      MakeComposedOp("logit", LowerLogit, {{"eps", kFloat}}),
      MakeComposedOp("ndtr", LowerNdtr),
      MakeComposedOp("polygamma", LowerPolygamma, {{"n", kInt, kRequired}}),
      MakeComposedOp("spherical_bessel_j0", LowerSphericalBesselJ0),
      MakeTensorOrScalarOp("xlogy", std::bind_back(MultiplyByLog, kLog)),
      MakeTensorOrScalarOp("xlog1py", std::bind_back(MultiplyByLog, kLog1p)),
  };
  using NamedFormulas = std::vector<std::pair<const char*, ElementwiseFormula>>;
  // clang-format off
  for (const auto& [name, formula] : NamedFormulas{
           {"sqrt", kSqrt}, {"rsqrt", kRsqrt}, {"reciprocal", kReciprocal}, {"exp", kExp},
           {"exp2", kExp2}, {"expm1", kExpm1}, {"log", kLog}, {"log2", kLog2}, {"log10", kLog10},
           {"log1p", kLog1p}, {"sin", kSin}, {"cos", kCos}, {"tan", kTan}, {"asin", kAsin},
           {"acos", kAcos}, {"atan", kAtan}, {"sinh", kSinh}, {"cosh", kCosh}, {"tanh", kTanh},
           {"asinh", kAsinh}, {"acosh", kAcosh}, {"atanh", kAtanh}, {"sigmoid", kSigmoid},
           {"sinc", kSinc}, {"erf", kErf}, {"erfc", kErfc}, {"erfcx", kErfcx}, {"erfinv", kErfInv},
           {"ndtri", kNdtri}, {"log_ndtr", kLogNdtr}, {"lgamma", kLogGamma}, {"digamma", kDigamma},
           {"bessel_j0", {kBesselJ, 0}}, {"bessel_j1", {kBesselJ, 1}},
           {"bessel_y0", {kBesselY, 0}}, {"bessel_y1", {kBesselY, 1}},
           {"i0", {kBesselI, 0}}, {"i1", {kBesselI, 1}},
           {"i0e", {kBesselI, 0, 1}}, {"i1e", {kBesselI, 1, 1}},
           {"modified_bessel_k0", {kBesselK, 0}}, {"modified_bessel_k1", {kBesselK, 1}},
           {"scaled_modified_bessel_k0", {kBesselK, 0, 1}},
           {"scaled_modified_bessel_k1", {kBesselK, 1, 1}},
           {"deg2rad", {kAffine, std::numbers::pi / 180}},
           {"rad2deg", {kAffine, 180 / std::numbers::pi}}})
    table.push_back(MakeFloatResultOp(name, "input", formula));
  const NamedFormulas binary_formulas = {
      {"atan2", kAtan2}, {"copysign", kCopySign}, {"hypot", kHypot}, {"logaddexp", kLogAddExp},
      {"igamma", {kIncompleteGamma, 0}}, {"igammac", {kIncompleteGamma, 1}}, {"zeta", kZeta}};
  // clang-format on
  for (const auto& [name, formula] : binary_formulas) {
    table.push_back(MakeTensorOrScalarOp(
        name, [formula](OpLowering& op, const Value& a, const ElementwiseOperand& b, DType dtype) {
          return Apply(op, formula, {a, b}, GetFloatDType(dtype));
        }));
  }
  return table;
}

}  // namespace verifyop::core
