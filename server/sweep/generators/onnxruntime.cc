// The operators of ONNX Runtime's own domain.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "server/sweep/generators/generators.h"
#include "server/sweep/generators/quantized.h"

namespace verifyop::core::sweep {
namespace {

// Runs the one of `generators` that serves the standard operator `op`.
void RunStandardGenerator(CaseBuilder& builder, const CaseGenerators& generators,
                          const std::string& op) {
  std::ranges::find_if(generators, [&](const CaseGenerator& generator) {
    return MatchesAnyPattern(op, generator.ops);
  })->generate(builder);
}

int64_t ChooseIntOption(CaseBuilder& builder, const std::string& attribute,
                        const std::vector<Attribute>& options) {
  const Attribute value = builder.chooser().ChooseOption(attribute, options);
  builder.SetArgument(attribute, value);
  return std::get<int64_t>(value);
}

// Does nothing if the operator has no such `input`, or the case omits it.
void SetInputDType(CaseBuilder& builder, NamePatterns input, DType dtype) {
  const size_t index = builder.FindInput(input).value_or(builder.operands().size());
  if (index < builder.operands().size()) builder.operands()[index].dtype = dtype;
}

// Quantizes every operand except those that `unquantized` lists. These kernels take only f32.
void QuantizeVendorOperands(CaseBuilder& builder,
                            const std::vector<NamePatterns>& unquantized = {}) {
  const std::vector<OperandSpec> original = builder.operands();
  QuantizeOperands(builder);
  for (const NamePatterns input : unquantized) {
    const size_t index = builder.FindInput(input).value_or(original.size());
    if (index < original.size()) builder.operands()[index] = original[index];
  }
  for (OperandSpec& operand : builder.operands()) {
    if (IsFloat(operand.dtype)) operand.dtype = DType::kF32;
  }
}

// Returns [batch, tokens, hidden size].
Shape ChooseTokenShape(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  return {chooser.ChooseBiasedSize("batch", 3), chooser.ChooseSize("tokens", 6),
          chooser.ChooseSize("hidden size", 20)};
}

void GenerateResidualOp(CaseBuilder& builder) {
  Shape shape = ChooseTokenShape(builder);
  if (builder.MatchesOp("biassplitgelu")) shape.back() *= 2;
  builder.AddRuntimeInput(0, shape);
  builder.AddRuntimeInput("skip", shape);
  for (const char* input : {"gamma scale", "beta", "B bias"})
    builder.MaybeAddConstantInput(input, {shape.back()});
  builder.KeepDefaults("axis");
  if (builder.MatchesOp("skip*") && builder.chooser().ChooseBool("with the sum"))
    builder.output_count() = 4;
}

void GenerateEmbedLayerNorm(CaseBuilder& builder) {
  const Shape shape = ChooseTokenShape(builder);
  const Shape id_shape = {shape[0], shape[1]};
  const int64_t word_count = builder.chooser().ChooseSize("words", 30);
  builder.AddIndexInput("input_ids", id_shape, word_count);
  builder.AddConstantInput("word_embedding", {word_count, shape[2]});
  builder.AddConstantInput("position_embedding", {shape[1], shape[2]});
  if (builder.MaybeAddConstantInput("segment_embedding", {2, shape[2]}))
    builder.AddIndexInput("segment_ids", id_shape, 2);
  for (const char* input : {"gamma", "beta"}) builder.AddConstantInput(input, {shape[2]});
  for (const char* input : {"input_ids", "segment_ids"}) SetInputDType(builder, input, DType::kI32);
  builder.output_count() = 2;
}

void GenerateActivatedGroupNorm(CaseBuilder& builder) {
  const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 2, 2);
  const int64_t groups = builder.chooser().ChooseBiasedSize("groups", 4);
  builder.AddRuntimeInput(
      0, layout.MakeShape(groups * layout.channels, layout.ChooseSpatialDims(builder)));
  for (const char* input : {"gamma", "beta"})
    builder.AddConstantInput(input, {groups * layout.channels});
  builder.SetArgument("groups", groups);
}

void GenerateFusedConv(CaseBuilder& builder) {
  RunStandardGenerator(builder, GetWindowGenerators(), "conv");
  const std::string activation = builder.ChooseEnum("activation");
  builder.KeepDefaults("activation_params");
  if (activation == "LeakyRelu") builder.SetArgument("activation_params", Floats{0.25});
  if (activation == "HardSigmoid") builder.SetArgument("activation_params", Floats{0.25, 0.5});
  if (activation == "Clip") builder.SetArgument("activation_params", Floats{0, 6});
}

void AddMatrixOperands(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t rows = chooser.ChooseSize("rows", 9);
  const int64_t depth = chooser.ChooseSize("depth", 20);
  const int64_t columns = chooser.ChooseSize("columns", 9);
  builder.AddRuntimeInput("A",
                          builder.ChooseFlag("transA") ? Shape{depth, rows} : Shape{rows, depth});
  builder.AddConstantInput(
      "B", builder.ChooseFlag("transB") ? Shape{columns, depth} : Shape{depth, columns});
  builder.MaybeAddConstantInput("C bias", {columns});
}

void GenerateFusedGemm(CaseBuilder& builder) {
  AddMatrixOperands(builder);
  const std::string activation = builder.ChooseEnum("activation");
  builder.KeepDefaults("activation_alpha activation_beta activation_gamma");
  if (MatchesAnyPattern(activation, "Elu HardSigmoid LeakyRelu Selu ThresholdedRelu"))
    builder.SetArgument("activation_alpha", 0.25);
  if (activation == "HardSigmoid") builder.SetArgument("activation_beta", 0.5);
  if (activation == "Selu") builder.SetArgument("activation_gamma", 1.5);
}

void GenerateFusedMatMul(CaseBuilder& builder) {
  AddMatrixOperands(builder);
  const int64_t batch = builder.chooser().ChooseBiasedSize("batch", 3);
  for (size_t index = 0; index < 2; ++index) {
    Shape& shape = builder.operands()[index].shape;
    const bool is_transposed = builder.ChooseFlag(index == 0 ? "transBatchA" : "transBatchB");
    shape.insert(shape.begin() + (is_transposed ? 1 : 0), batch);
  }
}

void GenerateIntegerProduct(CaseBuilder& builder) {
  AddMatrixOperands(builder);
  QuantizeVendorOperands(builder, {"bias", builder.MatchesOp("dynamic*") ? "A" : ""});
  SetInputDType(builder, "C", DType::kI32);
}

// Adds scales of `shape`, and optionally zero points packed `values_per_byte` to a byte.
void AddBlockParameters(CaseBuilder& builder, Shape shape, int64_t values_per_byte) {
  builder.AddConstantInput("scales", shape);
  shape.back() = (shape.back() + values_per_byte - 1) / values_per_byte;
  builder.MaybeAddConstantInput("zero_points", shape, FillKind::kBytes);
  for (const char* input : {"B data", "zero_points"}) SetInputDType(builder, input, DType::kU8);
}

void GeneratePackedMatMul(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t block_size = ChooseIntOption(builder, "block_size", {32, 16, 64, 128, 256});
  const int64_t block_count = chooser.ChooseSize("blocks", 4);
  const int64_t depth =
      block_count * block_size - chooser.ChooseCount("unused values in the last block", 0, 15);
  const int64_t columns = chooser.ChooseSize("columns", 9);
  builder.SetArgument("K", depth);
  builder.SetArgument("N", columns);
  builder.AddRuntimeInput("A", {chooser.ChooseSize("rows", 9), depth});
  if (builder.MatchesOp("matmulbnb4")) {
    builder.AddConstantInput("B", {(columns * depth + 1) / 2}, FillKind::kBytes);
    builder.AddConstantInput("absmax", {(columns * depth + block_size - 1) / block_size});
    builder.KeepDefaults("transB");
    return SetInputDType(builder, "B", DType::kU8);
  }
  const int64_t bits = ChooseIntOption(builder, "bits", {4, 8, 2});
  ChooseIntOption(builder, "accuracy_level", {0, 4});
  builder.AddConstantInput("B", {columns, block_count, block_size * bits / 8}, FillKind::kBytes);
  AddBlockParameters(builder, {columns, block_count}, 8 / bits);
  builder.MaybeAddConstantInput("bias", {columns});
}

void GenerateGatherBlockQuantized(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t block_size = ChooseIntOption(builder, "block_size", {32, 16, 128});
  const int64_t bits = ChooseIntOption(builder, "bits", {4, 8, 2});
  const int64_t block_count = chooser.ChooseSize("blocks", 4);
  const int64_t rows = chooser.ChooseSize("rows", 9);
  builder.AddConstantInput("data", {rows, block_count * block_size * bits / 8}, FillKind::kBytes);
  builder.AddIndexInput("indices", {chooser.ChooseSize("indices", 6)}, rows);
  AddBlockParameters(builder, {rows, block_count}, 8 / bits);
  builder.KeepDefaults("gather_axis quantize_axis");
}

void GenerateQLinearElementwise(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  for (const char* input : {"A X", "B Y"}) builder.AddRuntimeInput(input, shape);
  builder.AddRuntimeInput("condition", shape, FillKind::kBooleans);
  QuantizeVendorOperands(builder, {"condition"});
  if (!builder.MatchesOp("qlinearsoftmax qlinearsigmoid")) return;
  builder.SetArgument("y_scale", 0x1p-8);
  SetInputDType(builder, "y_scale", DType::kF32);
  if (builder.HasArgument("opset")) ChooseIntOption(builder, "opset", {13, 11});
}

void GenerateQLinearConcat(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  builder.ChooseAxis("axis", std::ssize(shape));
  builder.AddRuntimeInput("inputs", shape);
  QuantizeOperands(builder);
  std::vector<OperandSpec>& operands = builder.operands();
  operands[0].dtype = DType::kF32;
  // The operands have the output's zero point, and the second one has half its scale.
  operands.insert(operands.end(),
                  {operands[0], operands[1], operands[2], operands[0], operands[1]});
  operands[6].literal[0] /= 2;
}

void GenerateQuantizedPool(CaseBuilder& builder) {
  if (builder.MatchesOp("*global*")) {
    const ImageBatchLayout layout = ImageBatchLayout::ChooseLayout(builder, 1, 3);
    builder.AddRuntimeInput(0,
                            layout.MakeShape(layout.channels, layout.ChooseSpatialDims(builder)));
  } else {
    RunStandardGenerator(builder, GetWindowGenerators(), "maxpool");
  }
  builder.operands()[0].fill = FillKind::kBytes;
  builder.operands()[0].dtype = DType::kU8;
  QuantizeVendorOperands(builder);
}

struct AttentionSizes {
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t head_size = 1;
  int64_t queries = 1;
  int64_t past_keys = 0;
};

AttentionSizes ChooseAttentionSizes(CaseBuilder& builder, int64_t head_size_multiple = 1) {
  ChoiceSource& chooser = builder.chooser();
  const AttentionSizes sizes = {
      .batch = chooser.ChooseBiasedSize("batch", 3),
      .heads = chooser.ChooseSize("heads", 3),
      .head_size =
          head_size_multiple * chooser.ChooseSize("head size", 16 / head_size_multiple + 1),
      .queries = chooser.ChooseSize("queries", 7),
      .past_keys = chooser.ChooseBool("with past") ? chooser.ChooseSize("past keys", 9) : 0};
  builder.SetArgument("num_heads", sizes.heads);
  builder.KeepDefaults("mask_filter_value do_rotary past_present_share_buffer");
  return sizes;
}

// Adds an optional padding mask as each sequence's length, and an optional bias.
void AddAttentionMasks(CaseBuilder& builder, const AttentionSizes& sizes) {
  const int64_t key_count = sizes.past_keys + sizes.queries;
  if (builder.chooser().ChooseBool("with padding")) {
    builder.SetArgument("mask_index key_padding_mask", Ints(sizes.batch, (key_count + 1) / 2));
    SetInputDType(builder, "mask_index key_padding_mask", DType::kI32);
  }
  // Attention does not take a bias together with a past.
  if (sizes.past_keys > 0 && builder.MatchesOp("attention")) return;
  builder.MaybeAddConstantInput("attention_bias", {1, sizes.heads, sizes.queries, key_count});
}

void GenerateProjectedAttention(CaseBuilder& builder) {
  const AttentionSizes sizes = ChooseAttentionSizes(builder);
  const int64_t width = sizes.heads * sizes.head_size;
  builder.AddRuntimeInput("input", {sizes.batch, sizes.queries, width}, FillKind::kWeights);
  builder.AddConstantInput("weight weights", {width, 3 * width});
  builder.AddConstantInput("bias", {3 * width});
  if (builder.MatchesOp("qattention")) QuantizeVendorOperands(builder, {"bias"});
  AddAttentionMasks(builder, sizes);
  if (sizes.past_keys == 0) return;
  builder.AddRuntimeInput("past", {2, sizes.batch, sizes.heads, sizes.past_keys, sizes.head_size},
                          FillKind::kWeights);
  builder.output_count() = 2;
}

// Adds the query, key and value, and the past key and value. `sizes` has the key's head count.
void AddAttentionOperands(CaseBuilder& builder, const AttentionSizes& sizes, int64_t query_heads) {
  for (size_t index = 0; index < 3; ++index) {
    builder.AddRuntimeInput(
        index,
        {sizes.batch, sizes.queries, (index == 0 ? query_heads : sizes.heads) * sizes.head_size},
        FillKind::kWeights);
  }
  builder.output_count() = 3;
  if (sizes.past_keys == 0) return;
  for (const char* input : {"past_key", "past_value"}) {
    builder.AddRuntimeInput(input, {sizes.batch, sizes.heads, sizes.past_keys, sizes.head_size},
                            FillKind::kWeights);
  }
}

void GenerateVendorMultiHeadAttention(CaseBuilder& builder) {
  const AttentionSizes sizes = ChooseAttentionSizes(builder);
  AddAttentionOperands(builder, sizes, sizes.heads);
  builder.MaybeAddConstantInput("bias", {3 * sizes.heads * sizes.head_size});
  AddAttentionMasks(builder, sizes);
}

void GenerateGroupQueryAttention(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  AttentionSizes sizes = ChooseAttentionSizes(builder, /*head_size_multiple=*/16);
  // ONNX Runtime continues a prompt only for one sequence.
  if (sizes.past_keys > 0 && sizes.queries > 1) sizes.batch = 1;
  const int64_t query_heads =
      sizes.heads * chooser.ChooseCount("query heads for each key head", 1, 3);
  const int64_t key_count = sizes.past_keys + sizes.queries;
  AddAttentionOperands(builder, sizes, query_heads);
  builder.SetArgument("num_heads", query_heads);
  builder.SetArgument("kv_num_heads", sizes.heads);
  builder.SetArgument("seqlens_k", Ints(sizes.batch, key_count - 1));
  builder.SetArgument("total_sequence_length", key_count);
  for (const char* input : {"seqlens_k", "total_sequence_length"})
    SetInputDType(builder, input, DType::kI32);
  if (builder.ChooseFlag("do_rotary")) {
    for (const char* input : {"cos_cache", "sin_cache"})
      builder.AddConstantInput(input, {key_count, sizes.head_size / 2});
  }
  if (chooser.ChooseBool("with local_window_size"))
    builder.SetArgument("local_window_size", chooser.ChooseCount("local_window_size", 1, 6));
  builder.MaybeAddConstantInput("head_sink", {query_heads});
  builder.KeepDefaults("causal k_quant_type v_quant_type qk_norm_epsilon sliding_window_cache");
}

void GenerateVendorRotaryEmbedding(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape shape = ChooseTokenShape(builder);
  const int64_t heads = chooser.ChooseSize("heads", 3);
  const int64_t pairs = shape[2];
  const int64_t head_size = 2 * (pairs + chooser.ChooseCount("pairs left as they are", 0, 4));
  builder.AddRuntimeInput("input", {shape[0], shape[1], heads * head_size});
  builder.AddIndexInput("position_ids", {shape[0], shape[1]}, shape[1] + 8);
  for (const char* input : {"cos_cache", "sin_cache"})
    builder.AddConstantInput(input, {shape[1] + 8, pairs});
  builder.SetArgument("num_heads", heads);
  if (head_size > 2 * pairs) builder.SetArgument("rotary_embedding_dim", 2 * pairs);
  builder.KeepDefaults("is_packed_batching");
}

void GenerateVendorCausalConv(CaseBuilder& builder) {
  RunStandardGenerator(builder, GetOnnxOperatorGenerators(), "onnx/causalconvwithstate");
  if (!builder.ChooseFlag("channels_last")) return;
  for (OperandSpec& operand : builder.operands()) {
    if (operand.fill == FillKind::kData) std::swap(operand.shape[1], operand.shape[2]);
  }
}

}  // namespace

CaseGenerators GetOnnxRuntimeGenerators() {
  return {
      {"bias* fastgelu skip* simplifiedlayernormalization", GenerateResidualOp},
      {"embedlayernormalization", GenerateEmbedLayerNorm},
      {"groupnorm", GenerateActivatedGroupNorm},
      {"fusedconv", GenerateFusedConv},
      {"fusedgemm", GenerateFusedGemm},
      {"fusedmatmul", GenerateFusedMatMul},
      {"qgemm dynamicquantizematmul matmulintegertofloat", GenerateIntegerProduct},
      {"matmulnbits matmulbnb4", GeneratePackedMatMul},
      {"gatherblockquantized", GenerateGatherBlockQuantized},
      {"qlinearadd qlinearmul qlinearsigmoid qlinearleakyrelu qlinearsoftmax qlinearwhere",
       GenerateQLinearElementwise},
      {"qlinearconcat", GenerateQLinearConcat},
      {"qlinear*pool nhwcmaxpool", GenerateQuantizedPool},
      {"attention qattention", GenerateProjectedAttention},
      {"multiheadattention", GenerateVendorMultiHeadAttention},
      {"causalconvwithstate", GenerateVendorCausalConv},
      {"groupqueryattention", GenerateGroupQueryAttention},
      {"rotaryembedding", GenerateVendorRotaryEmbedding},
  };
}

}  // namespace verifyop::core::sweep
