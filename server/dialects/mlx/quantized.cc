// MLX's quantized weights: quantize, dequantize and the products.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/mlx/gathered_product.h"
#include "server/dialects/mlx/group_quantizer.h"
#include "server/dialects/mlx/operators.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/steps/views.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// `global_scale_index` is the index of the input global_scale.
absl::StatusOr<GroupFormat> ReadGroupFormat(OpLowering& op, size_t global_scale_index) {
  GroupFormat format;
  if (op.AttributeEquals("mode", "mxfp4")) format = {32, 4, DType::kF4E2M1, DType::kF8E8M0};
  if (op.AttributeEquals("mode", "mxfp8")) format = {32, 8, DType::kF8E4M3FN, DType::kF8E8M0};
  if (op.AttributeEquals("mode", "nvfp4")) format = {16, 4, DType::kF4E2M1, DType::kF8E4M3FN};
  const auto read_choice = [&](std::string_view name, int64_t default_value,
                               const Ints& affine_choices) -> absl::StatusOr<int64_t> {
    if (!op.HasAttribute(name)) return default_value;
    const Ints choices = format.is_affine() ? affine_choices : Ints{default_value};
    if (std::ranges::contains(choices, op.GetInt(name))) return op.GetInt(name);
    return op.InvalidAttributeError(
        name, absl::StrCat("the mode ", op.GetString("mode"), " takes one of ", ToString(choices)));
  };
  ABSL_ASSIGN_OR_RETURN(format.group_size,
                        read_choice("group_size", format.group_size, {32, 64, 128}));
  ABSL_ASSIGN_OR_RETURN(const int64_t bits,
                        read_choice("bits", format.bits, {1, 2, 3, 4, 5, 6, 8}));
  format.bits = static_cast<int>(bits);
  if (op.input(global_scale_index).present()) {
    if (!op.AttributeEquals("mode", "nvfp4"))
      return op.InvalidAttributeError("mode", "only nvfp4 takes a global_scale");
    constexpr double kMaxScaleTimesMaxCode = 448 * 6;
    ABSL_ASSIGN_OR_RETURN(const double global_scale, op.ReadInputFloat(global_scale_index));
    format.scale_factor = global_scale / kMaxScaleTimesMaxCode;
  }
  return format;
}

// Splits `words` [..., groups, words] into u8 codes [..., groups, group_size].
absl::StatusOr<Value> UnpackCodes(OpLowering& op, const Value& words, const GroupFormat& format) {
  const auto make_table = [&](auto get_entry) {
    return AddLazyConstant(op, {format.group_size}, DType::kU32, [=](int64_t index) {
      return static_cast<double>(get_entry(index * format.bits));
    });
  };
  // Returns the words that hold bit `bit_index` of each code.
  const auto gather_words = [&](int bit_index) -> absl::StatusOr<Value> {
    ABSL_ASSIGN_OR_RETURN(const Value indices,
                          make_table([=](int64_t offset) { return (offset + bit_index) / 32; }));
    return GatherAlong(op, words, indices, words.rank() - 1);
  };
  const auto mask = static_cast<double>((1 << format.bits) - 1);
  absl::StatusOr<Value> codes = Apply(
      op, kShiftRight, {gather_words(0), make_table([](int64_t offset) { return offset % 32; })});
  if (32 % format.bits != 0) {
    // Some codes continue in the next word. For the others, the final mask removes this term.
    const absl::StatusOr<Value> rest =
        Apply(op, kBitwiseAnd, {gather_words(format.bits - 1), mask});
    const absl::StatusOr<Value> shifts =
        make_table([](int64_t offset) { return std::min<int64_t>(32 - offset % 32, 8); });
    codes = Apply(op, kBitwiseOr, {codes, Apply(op, kShiftLeft, {rest, shifts})});
  }
  return Apply(op, kBitwiseAnd, {codes, mask}, DType::kU8);
}

// Returns the `mini_float` values whose bit patterns are the u8 `codes`.
absl::StatusOr<Value> DecodeMiniFloats(OpLowering& op, const Value& codes, DType mini_float) {
  if (codes.dtype != DType::kU8)
    return InvalidArgumentError("the scales are ", Name(codes.dtype),
                                ", but must be u8 in this mode");
  Floats values(size_t{1} << GetBitWidth(mini_float));
  for (size_t code = 0; code < values.size(); ++code)
    values[code] = GetMiniFloatFormat(mini_float).Decode(static_cast<uint8_t>(code));
  return GatherAlong(
      op, op.AddConstant(Tensor::FromValues(DType::kF32, {std::ssize(values)}, values)), codes, 0);
}

struct PackedWeights {
  // Reads the words, the scales and the biases from inputs[first_index] on.
  static absl::StatusOr<PackedWeights> Read(OpLowering& op, size_t first_index,
                                            size_t global_scale_index) {
    PackedWeights weights = {op.input(first_index), op.input(first_index + 1),
                             op.input(first_index + 2)};
    ABSL_ASSIGN_OR_RETURN(weights.format, ReadGroupFormat(op, global_scale_index));
    const auto& [words, scales, biases, format] = weights;
    if (words.dtype != DType::kU32 || words.rank() < 2 ||
        words.shape.back() % format.word_count() != 0) {
      return InvalidArgumentError(op.DescribeInput(first_index), " must be a u32 matrix with ",
                                  format.word_count(), " words for each group");
    }
    Shape group_shape = words.shape;
    group_shape.back() /= format.word_count();
    if (scales.shape != group_shape || biases.present() != format.is_affine() ||
        (biases.present() && biases.shape != group_shape)) {
      return InvalidArgumentError(
          "groups of ", format.group_size, " with ", format.bits, " bits in ",
          op.DescribeInput(first_index), " need scales of shape ", ToString(group_shape),
          format.is_affine() ? " and biases of that shape" : " and no biases");
    }
    return weights;
  }

  absl::StatusOr<Value> Dequantize(OpLowering& op, DType dtype) const {
    const Shape column_shape = Concat(scales.shape, {1});
    ABSL_ASSIGN_OR_RETURN(Value y, Reshape(op, words, Concat(scales.shape, {format.word_count()})));
    ABSL_ASSIGN_OR_RETURN(y, UnpackCodes(op, y, format));
    ABSL_ASSIGN_OR_RETURN(const Value column, Reshape(op, scales, column_shape));
    if (format.is_affine()) {
      ABSL_RETURN_IF_ERROR(RequireFloat(scales));
      // Two steps, because MLX may round the product to `dtype`.
      ABSL_ASSIGN_OR_RETURN(y, Apply(op, kMul, {y, column}, dtype));
      ABSL_ASSIGN_OR_RETURN(y, Apply(op, kAdd, {y, Reshape(op, biases, column_shape)}, dtype));
    } else {
      absl::StatusOr<Value> factors = DecodeMiniFloats(op, column, format.scale_dtype);
      if (format.scale_factor != 1) factors = Apply(op, {kAffine, format.scale_factor}, {factors});
      ABSL_ASSIGN_OR_RETURN(
          y, Apply(op, kMul, {DecodeMiniFloats(op, y, format.code_dtype), factors}, dtype));
    }
    return FlattenAxes(op, y, -2, -1);
  }

  absl::StatusOr<Value> Multiply(OpLowering& op, const Value& x) const {
    ABSL_RETURN_IF_ERROR(RequireFloat(x));
    const DType dtype = format.is_affine() ? PromoteDTypes(x.dtype, scales.dtype) : x.dtype;
    MatMulBuilder product = {.transpose_w = op.GetFlag("transpose")};
    ABSL_ASSIGN_OR_RETURN(product.x, Cast(op, x, dtype));
    ABSL_ASSIGN_OR_RETURN(product.w, Dequantize(op, dtype));
    return product.Lower(op);
  }

  Value words;
  Value scales;
  Value biases;
  GroupFormat format;
};

LoweringResult LowerQuantize(OpLowering& op) {
  using enum GroupQuantizer::Part;
  const Value& w = op.input(0);
  ABSL_RETURN_IF_ERROR(RequireFloat(w));
  ABSL_ASSIGN_OR_RETURN(const GroupFormat format, ReadGroupFormat(op, 1));
  if (w.rank() < 2 || w.shape.back() % format.group_size != 0) {
    return InvalidArgumentError(op.DescribeInput(0),
                                " must be a matrix whose rows hold whole groups of ",
                                format.group_size);
  }
  const RowSpec rows = {w.size() / format.group_size, format.group_size, w.dtype};
  std::vector<Value> outputs;
  for (const GroupQuantizer::Part part : {kWords, kScale, kBias}) {
    if (part == kBias && !format.is_affine()) break;
    const DType dtype = part == kWords ? DType::kU32 : format.is_affine() ? w.dtype : DType::kU8;
    ABSL_ASSIGN_OR_RETURN(
        const Value y,
        op.AddStep(std::make_shared<GroupQuantizer>(rows, format, part), {w}, dtype));
    Shape shape = w.shape;
    shape.back() = shape.back() / format.group_size * y.shape[1];
    ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(), Reshape(op, y, shape));
  }
  return outputs;
}

LoweringResult LowerDequantize(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const PackedWeights weights, PackedWeights::Read(op, 0, 3));
  const DType default_dtype = weights.format.is_affine() ? weights.scales.dtype : DType::kBF16;
  return weights.Dequantize(op, GetDTypeAttribute(op, "dtype", default_dtype));
}

LoweringResult LowerQuantizedMatMul(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const PackedWeights weights, PackedWeights::Read(op, 1, 4));
  return weights.Multiply(op, op.input(0));
}

// Gathers before dequantizing, so that the cost does not grow with the number of experts.
LoweringResult LowerGatherQuantizedMatMul(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(PackedWeights weights, PackedWeights::Read(op, 1, 6));
  ABSL_ASSIGN_OR_RETURN(const BatchIndices indices, BatchIndices::Read(op, 4));
  for (Value* part : {&weights.words, &weights.scales, &weights.biases}) {
    ABSL_ASSIGN_OR_RETURN(*part, GatherMatrices(op, *part, indices.right));
  }
  ABSL_ASSIGN_OR_RETURN(const Value x, GatherMatrices(op, op.input(0), indices.left));
  return weights.Multiply(op, x);
}

}  // namespace

OpTable MakeMlxQuantizedOps() {
  const AttributeDefs format = {{"group_size", kInt},
                                {"bits", kInt},
                                {"mode", kString, "affine", {"affine", "mxfp4", "mxfp8", "nvfp4"}}};
  const AttributeDefs product = AttributeDefs{{"transpose", kFlag, true}} + format;
  return {
      {"quantize", {"w", "global_scale?"}, format, LowerQuantize},
      {"dequantize",
       {"w", "scales", "biases?", "global_scale?"},
       format + AttributeDefs{{"dtype", kString, Attribute(), {"float32", "float16", "bfloat16"}}},
       LowerDequantize},
      {"quantized_matmul", {"x", "w", "scales", "biases?"}, product, LowerQuantizedMatMul},
      {"gather_qmm",
       {"x", "w", "scales", "biases?", "lhs_indices?", "rhs_indices?", "global_scale?"},
       product + AttributeDefs{{"sorted_indices", kIgnored}},
       LowerGatherQuantizedMatMul},
  };
}

}  // namespace verifyop::core
