// ONNX: operators on densely packed codes.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "engines/ops/code_packing.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/bit_cast.h"
#include "server/dialects/steps/blocks.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

absl::StatusOr<CodeLayout> ReadCodeLayout(const OpLowering& op, int64_t code_count,
                                          DType code_dtype, DType word_dtype) {
  if (code_dtype != DType::kU8 || (word_dtype != DType::kU8 && word_dtype != DType::kU32))
    return InvalidArgumentError("the codes must be u8, and the words u8 or u32");
  if (!IsValidShape({code_count}))
    return InvalidArgumentError("count is ", code_count, ", which is negative or too large");
  const bool has_bits = op.HasAttribute("bits");
  if (op.HasAttribute("radix") == has_bits || op.HasAttribute("group_size") == has_bits)
    return InvalidArgumentError("either bits, or both radix and group_size, must be set");
  if (has_bits && (op.GetInt("bits") < 1 || op.GetInt("bits") > 8))
    return op.InvalidAttributeError("bits", "it must be from 1 to 8");
  CodeLayout layout = {.code_count = code_count,
                       .radix = has_bits ? 1 << op.GetInt("bits") : op.GetInt("radix"),
                       .word_bits = GetBitWidth(word_dtype)};
  if (layout.radix < 2 || layout.radix > 256)
    return op.InvalidAttributeError("radix", "it must be from 2 to 256");
  ABSL_ASSIGN_OR_RETURN(layout.group_size, has_bits ? 1 : op.GetSize("group_size", 1));
  int64_t number_count = 1;
  for (int64_t digit = 0; digit < layout.group_size; ++digit, number_count *= layout.radix) {
    if (number_count > std::numeric_limits<int64_t>::max() / layout.radix)
      return op.InvalidAttributeError("group_size", "radix^group_size must be below 2^63");
  }
  layout.group_bits = std::bit_width(static_cast<uint64_t>(number_count - 1));
  return layout;
}

absl::StatusOr<Value> AddCodePacking(OpLowering& op, int64_t axis, const CodeLayout& layout,
                                     bool unpacks, DType dtype) {
  Ints order = MakeAxisRange(0, op.input(0).rank());
  std::swap(order[axis], order.back());
  ABSL_ASSIGN_OR_RETURN(const Value x, Transpose(op, op.input(0), order));
  Shape shape(x.shape.begin(), x.shape.end() - 1);
  ABSL_ASSIGN_OR_RETURN(
      Value y,
      op.AddStep(std::make_shared<CodePacking>(ElementCount(shape), layout, unpacks), {x}, dtype));
  shape.push_back(y.shape[1]);
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, shape));
  return Transpose(op, y, order);
}

LoweringResult LowerPackCodes(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", x.rank()));
  ABSL_ASSIGN_OR_RETURN(const DType dtype, onnx::ReadDType(op, "output_type"));
  ABSL_ASSIGN_OR_RETURN(const CodeLayout layout, ReadCodeLayout(op, x.shape[axis], x.dtype, dtype));
  return AddCodePacking(op, axis, layout, /*unpacks=*/false, dtype);
}

LoweringResult LowerUnpackCodes(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", x.rank()));
  ABSL_ASSIGN_OR_RETURN(const int64_t count, op.ReadInputInt(1));
  ABSL_ASSIGN_OR_RETURN(const CodeLayout layout, ReadCodeLayout(op, count, DType::kU8, x.dtype));
  if (x.shape[axis] != layout.word_count())
    return InvalidArgumentError(op.DescribeInput(0), " must have ", layout.word_count(),
                                " words along axis ", axis);
  return AddCodePacking(op, axis, layout, /*unpacks=*/true, DType::kU8);
}

// ggml uses these formats only for activations, so no tensor has them as its block format. A block
// has its scale at offset 0, its signed bytes at offset 4, and sums that decoding ignores.
struct ActivationFormat {
  BlockFormatInfo info;
  DType scale_dtype;
};
constexpr auto kActivationFormats = std::to_array<ActivationFormat>(
    {{{"q8_1", 32, 36}, DType::kF16}, {{"q8_k", 256, 292}, DType::kF32}});

absl::StatusOr<Value> UnpackActivationBlocks(OpLowering& op, const Value& blocks,
                                             const ActivationFormat& format) {
  if (blocks.dtype != DType::kU8) return InvalidArgumentError(op.DescribeInput(0), " must be u8");
  const auto read_field = [&](int64_t offset, DType dtype, int64_t count) -> absl::StatusOr<Value> {
    ABSL_ASSIGN_OR_RETURN(const Value bytes,
                          Slice(op, blocks, {{1, offset, offset + count * SizeOf(dtype)}}));
    return ReinterpretAs(op, bytes, dtype, {blocks.shape[0], count});
  };
  return Apply(op, ElementwiseFunction::kMul,
               {read_field(0, format.scale_dtype, 1),
                read_field(4, DType::kI8, format.info.values_per_block)},
               DType::kF32);
}

LoweringResult LowerDequantizePacked(OpLowering& op) {
  std::string_view name = op.GetString("format");
  if (!absl::ConsumePrefix(&name, "gguf:")) name = "";
  const BlockFormat format = ParseBlockFormat(name).value_or(BlockFormat::kNone);
  const auto* activation_format = std::ranges::find(
      kActivationFormats, name, [](const ActivationFormat& row) { return row.info.name; });
  const bool has_activation_format = activation_format != kActivationFormats.end();
  if (format == BlockFormat::kNone && !has_activation_format)
    return UnimplementedError("attributes.format is ", ToString(op.GetAttribute("format")),
                              ", which is not a supported format");
  ABSL_ASSIGN_OR_RETURN(const DType dtype, onnx::ReadDType(op, "output_dtype"));
  if (!IsFloat(dtype)) return op.InvalidAttributeError("output_dtype", "it must be a float type");
  const Shape shape = op.GetIntList("shape");
  const BlockFormatInfo& info =
      has_activation_format ? activation_format->info : GetBlockFormatInfo(format);
  if (shape.empty() || !IsValidShape(shape) || shape.back() % info.values_per_block != 0)
    return op.InvalidAttributeError("shape", "its last axis must hold whole blocks");
  ABSL_ASSIGN_OR_RETURN(
      Value y, Reshape(op, op.input(0),
                       {ElementCount(shape) / info.values_per_block, info.bytes_per_block}));
  ABSL_ASSIGN_OR_RETURN(y, has_activation_format ? UnpackActivationBlocks(op, y, *activation_format)
                                                 : Unpack(op, y, format));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, shape));
  return Cast(op, y, dtype);
}

}  // namespace

OpTable MakeOnnxPackingOps() {
  const AttributeDefs codes = {
      {"axis", kAxis, -1}, {"bits", kInt}, {"group_size", kInt}, {"radix", kInt}};
  const AttributeDefs blocks = {
      {"format", kString, kRequired}, {"output_dtype", kInt, 1}, {"shape", kInts, kRequired}};
  return {
      {"DequantizePacked", {"x"}, blocks, LowerDequantizePacked, 29},
      {"Pack", {"X"}, codes + AttributeDefs{{"output_type", kInt, 2}}, LowerPackCodes, 29},
      {"Unpack", {"X", "count"}, codes, LowerUnpackCodes, 29},
  };
}

}  // namespace verifyop::core
