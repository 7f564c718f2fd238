#include "server/dialects/onnx/shared.h"

#include "absl/status/status_macros.h"
#include "base/errors.h"

namespace verifyop::core::onnx {

absl::StatusOr<DType> ReadDType(const OpLowering& op, std::string_view name) {
  if (const auto dtype = FindDType(&DTypeInfo::onnx_code, op.GetInt(name))) return *dtype;
  return UnimplementedError("attributes.", name, " is ", op.GetInt(name),
                            ", which is not the code of a supported numeric type");
}

MiniFloatRounding::Overflow GetMiniFloatOverflow(const OpLowering& op, DType dtype) {
  using enum MiniFloatRounding::Overflow;
  if (!op.GetFlag("saturate")) return kNonFinite;
  // Before opset 24, the specification maps infinity to NaN in these formats. Runtimes saturate it.
  const bool is_fnuz = dtype == DType::kF8E4M3FNUZ || dtype == DType::kF8E5M2FNUZ;
  return is_fnuz && op.opset() < 24 ? kSaturateFinite : kSaturate;
}

absl::StatusOr<Ints> ReadIntsFromAttributeOrInput(OpLowering& op, std::string_view name,
                                                  size_t index) {
  if (op.HasAttribute(name)) return op.GetIntList(name);
  return op.input(index).present() ? op.ReadInputInts(index) : Ints();
}

AttributeDef MakeAutoPadAttribute() {
  return {"auto_pad",
          AttributeType::kString,
          "NOTSET",
          {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}};
}

bool IsSamePadding(const OpLowering& op) {
  return op.AttributeEquals("auto_pad", "SAME_UPPER") ||
         op.AttributeEquals("auto_pad", "SAME_LOWER");
}

ExtraPadSide GetExtraPadSide(const OpLowering& op) {
  return op.AttributeEquals("auto_pad", "SAME_UPPER") ? ExtraPadSide::kAtEnd
                                                      : ExtraPadSide::kAtBegin;
}

absl::Status ReadPads(OpLowering& op, Windows& windows) {
  ABSL_ASSIGN_OR_RETURN(const Ints pads, op.ResolvePerAxis("pads", 2 * windows.size(), 0));
  if (op.HasAttribute("auto_pad") && !op.AttributeEquals("auto_pad", "NOTSET") &&
      pads != Ints(pads.size(), 0))
    return op.InvalidAttributeError(
        "pads", "it cannot be combined with auto_pad " + op.GetString("auto_pad"));
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    windows[axis].begin = pads[axis];
    windows[axis].end = pads[axis + windows.size()];
  }
  return absl::OkStatus();
}

AttributeDefs MakeConvAttributes() {
  using enum AttributeType;
  return {MakeAutoPadAttribute(),  {"dilations", kInts, 1}, {"group", kInt, 1},
          {"kernel_shape", kInts}, {"pads", kInts, 0},      {"strides", kInts, 1}};
}

}  // namespace verifyop::core::onnx
