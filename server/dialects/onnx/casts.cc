// ONNX: conversions between dtypes.

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/bit_cast.h"
#include "server/dialects/steps/elementwise.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

LoweringResult LowerCastTo(OpLowering& op, DType dtype) {
  const Value& x = op.input(0);
  // ONNX's description of the 4-bit types rounds a float, where other integer casts truncate it.
  if (IsInteger(dtype) && IsSubByte(dtype) && (IsFloat(x.dtype) || IsMiniFloat(x.dtype)))
    return Apply(op, ElementwiseFunction::kRound, {x}, dtype);
  MiniFloatRounding rounding = {onnx::GetMiniFloatOverflow(op, dtype)};
  if (dtype == DType::kF8E8M0 && !op.AttributeEquals("round_mode", "nearest"))
    rounding.mode =
        op.AttributeEquals("round_mode", "up") ? RoundingMode::kUp : RoundingMode::kDown;
  return CastWithRounding(op, x, dtype, rounding);
}

LoweringResult LowerCast(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const DType dtype, onnx::ReadDType(op, "to"));
  return LowerCastTo(op, dtype);
}

LoweringResult LowerCastLike(OpLowering& op) { return LowerCastTo(op, op.input(1).dtype); }

LoweringResult LowerBitCast(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const DType dtype, onnx::ReadDType(op, "to"));
  if (GetBitWidth(dtype) != GetBitWidth(x.dtype)) {
    return op.InvalidAttributeError(
        "to", absl::StrCat(Name(dtype), " does not have the bit width of ", Name(x.dtype)));
  }
  return ReinterpretAs(op, x, dtype, x.shape);
}

}  // namespace

OpTable MakeOnnxCastOps() {
  const AttributeDefs to = {{"to", kInt, kRequired}};
  const AttributeDefs rounding = {{"saturate", kFlag, true},
                                  {"round_mode", kString, "up", {"up", "down", "nearest"}}};
  return {
      {"Cast", {"input"}, to + rounding, LowerCast, 6},
      WithShapeOnlyInputs({1}, {"CastLike", {"input", "target_type"}, rounding, LowerCastLike, 15}),
      WithComplexInputs({"BitCast", {"input"}, to, LowerBitCast, 26}),
  };
}

}  // namespace verifyop::core
