// Generators for ONNX's casts and linear quantizers. If the sweep's dtype is a sub-byte integer or
// a mini-float, they convert to and from it.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {
namespace {

int64_t GetOnnxCode(DType dtype) { return GetDTypeInfo(dtype).onnx_code; }

void GenerateOnnxCast(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const DType dtype = builder.target().dtype;
  const bool is_to_narrow = !IsFloat(dtype) && chooser.ChooseBool("to the narrow dtype");
  if (!is_to_narrow || !IsMiniFloat(dtype)) builder.KeepDefaults("saturate");
  if (!is_to_narrow || dtype != DType::kF8E8M0) builder.KeepDefaults("round_mode");
  builder.AddRuntimeInput(0, builder.ChooseShape(),
                          dtype == DType::kF8E8M0 ? FillKind::kPositive : FillKind::kData);
  // A float that is out of an integer's range has no defined result, but an integer wraps.
  if (is_to_narrow) builder.operands()[0].dtype = IsMiniFloat(dtype) ? DType::kF32 : DType::kI32;

  if (builder.MatchesOp("castlike")) {
    builder.AddRuntimeInput(1, {1});
    if (!is_to_narrow && !IsFloat(dtype)) builder.operands()[1].dtype = DType::kF32;
  } else if (is_to_narrow) {
    builder.SetArgument("to", GetOnnxCode(dtype));
  } else {
    // FLOAT, FLOAT16, INT32, INT64, BOOL and DOUBLE.
    builder.SetArgument("to", chooser.ChooseOption("to", {1, 10, 6, 7, 9, 11}));
  }
}

void GenerateOnnxBitCast(CaseBuilder& builder) {
  const DType from = builder.target().dtype;
  std::vector<Attribute> codes;
  for (size_t i = 0; i < kDTypeInfos.size(); ++i) {
    const auto to = static_cast<DType>(i + 1);
    if (IsInteger(to) && GetBitWidth(to) == GetBitWidth(from)) codes.emplace_back(GetOnnxCode(to));
  }
  // Integers from 2^53 up cannot be checked.
  if (codes.empty() || from == DType::kF64) codes = {GetOnnxCode(from)};
  builder.SetArgument("to", builder.chooser().ChooseOption("to", codes));
}

// Chooses one scale for the tensor, for each index of an axis or for each block of an axis, and
// returns the shape of the scales.
Shape ChooseScaleShape(CaseBuilder& builder, const Shape& shape) {
  const auto granularity = std::get<std::string>(
      builder.chooser().ChooseOption("scale for each", {"tensor", "index", "block"}));
  builder.KeepDefaults("axis");
  if (granularity == "tensor" || !builder.HasArgument("axis")) return {};
  const int64_t axis = builder.ChooseAxis("axis", std::ssize(shape));
  if (granularity == "index" || !builder.HasArgument("block_size")) return {shape[axis]};
  const Attribute option = builder.chooser().ChooseOption("block_size", {2, 3, 16, 32, 128});
  const int64_t block_size = std::get<int64_t>(option);
  builder.SetArgument("block_size", block_size);
  return WithAxisSize(shape, axis, (shape[axis] + block_size - 1) / block_size);
}

void GenerateOnnxLinearQuantizer(CaseBuilder& builder) {
  const DType dtype = builder.target().dtype;
  const DType real_dtype = IsFloat(dtype) ? dtype : DType::kF32;
  const DType stored_dtype = !IsFloat(dtype)                          ? dtype
                             : builder.chooser().ChooseBool("signed") ? DType::kI8
                                                                      : DType::kU8;
  const bool quantizes = builder.MatchesOp("quantizelinear");
  const Shape shape = builder.ChooseShape();
  const Shape scale_shape = ChooseScaleShape(builder, shape);
  builder.AddRuntimeInput(0, shape, quantizes ? FillKind::kData : FillKind::kBytes);
  builder.AddConstantInput("?_scale", scale_shape, FillKind::kScales);
  builder.AddConstantInput("?_zero_point", scale_shape, FillKind::kIndices);
  std::vector<OperandSpec>& operands = builder.operands();
  operands[0].dtype = quantizes ? real_dtype : stored_dtype;
  operands[1].dtype = real_dtype;
  operands[1].bound = IsSubByte(dtype) ? 2 : 32;
  operands[2].dtype = stored_dtype;
  // The zero point of a mini-float is always 0.
  operands[2].bound = IsMiniFloat(dtype) ? 1 : int64_t{1} << (GetBitWidth(stored_dtype) - 1);
  if (!IsMiniFloat(dtype)) builder.KeepDefaults("saturate");
}

}  // namespace

CaseGenerators GetOnnxConversionGenerators() {
  return {
      {"onnx/cast onnx/castlike", GenerateOnnxCast},
      {"onnx/bitcast", GenerateOnnxBitCast},
      {"onnx/quantizelinear onnx/dequantizelinear", GenerateOnnxLinearQuantizer},
  };
}

}  // namespace verifyop::core::sweep
