// Matrix products, attention and rotary embeddings.

#include <utility>

#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"
#include "server/sweep/generators/ggml.h"
#include "server/sweep/generators/quantized.h"

namespace verifyop::core::sweep {
namespace {

Shape ChooseBatchShape(CaseBuilder& builder) {
  if (builder.MatchesOp("gemm mm addmm tensorflow/matmul")) return {};
  Shape batch(builder.MatchesOp("bmm baddbmm") ? 1 : builder.chooser().ChooseRank(0, 2));
  for (size_t axis = 0; axis < batch.size(); ++axis)
    batch[axis] = builder.chooser().ChooseSize(MakeAxisName("batch", axis), 3);
  return batch;
}

void GenerateMatMul(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape batch = ChooseBatchShape(builder);
  const int64_t rows = chooser.ChooseSize("rows", 9);
  const int64_t depth = chooser.ChooseSize("depth", 20);
  const int64_t columns = chooser.ChooseSize("columns", 9);
  const bool transpose_x = builder.ChooseFlag("transA transpose_x transpose_a adj_x");
  const bool transpose_w = builder.ChooseFlag("transB transpose_y transpose_b adj_y") ||
                           builder.MatchesOp("linear fullyconnected mulmat");
  const Shape x = Concat(batch, transpose_x ? Shape{depth, rows} : Shape{rows, depth});
  const Shape w = transpose_w ? Shape{columns, depth} : Shape{depth, columns};

  const std::string x_name = builder.MatchesOp("mulmat")    ? "b"
                             : builder.MatchesOp("*add*mm") ? "mat1 batch1"
                                                            : "A a x input inputs";
  const std::string w_name =
      builder.MatchesOp("mulmat") ? "a" : "B b y other mat2 batch2 weight filter kernel";
  builder.AddRuntimeInput(x_name, x);
  // Back ends pack constant weights ahead of time, and run other kernels on them.
  const bool is_layer = builder.MatchesOp("linear fullyconnected dense");
  if (builder.MatchesOp("bmm baddbmm tensorflow/batchmatmul") ||
      (!is_layer && chooser.ChooseBool("both operands are fed"))) {
    builder.AddRuntimeInput(w_name, Concat(batch, w), FillKind::kWeights);
  } else {
    builder.AddConstantInput(w_name, w);
  }
  const bool has_bias =
      builder.MaybeAddConstantInput(builder.MatchesOp("*add*mm") ? "input" : "C bias", {columns});
  builder.SetArgument("use_bias", has_bias);
  builder.SetArgument("units", columns);
  if (builder.MatchesOp("mulmat"))
    builder.operands()[1].shape.back() *= ChooseGgmlStorage(builder, builder.operands()[0]);
  QuantizeOperands(builder);
}

void GenerateAttention(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t heads = chooser.ChooseSize("heads", 3);
  const int64_t heads_per_group = builder.MatchesOp("attention flashattnext")
                                      ? chooser.ChooseCount("query heads for each key head", 1, 3)
                                      : 1;
  const int64_t queries = chooser.ChooseSize("queries", 7);
  const int64_t keys = chooser.ChooseSize("keys", 12);
  // ggml's fast kernels, and most of its GPU kernels, support only the head sizes of real models.
  const int64_t head_size =
      builder.MatchesOp("ggml/*")
          ? std::get<int64_t>(chooser.ChooseOption("head size", {64, 32, 80, 128, 5}))
          : chooser.ChooseSize("head size", 16);
  // Keep queries and keys near 1: softmax amplifies the rounding error of large scores until the
  // verdict is inconclusive.
  builder.AddRuntimeInput(0, {batch, heads * heads_per_group, queries, head_size},
                          FillKind::kWeights);
  builder.AddRuntimeInput(1, {batch, heads, keys, head_size}, FillKind::kWeights);
  builder.AddRuntimeInput(2, {batch, heads, keys, head_size});
  const bool has_mask = builder.MaybeAddConstantInput("attn_mask mask", {queries, keys});
  if (builder.MatchesOp("ggml/*")) {
    if (has_mask) builder.operands()[3].dtype = DType::kF16;
    builder.MaybeAddConstantInput("sinks", {heads * heads_per_group});
    ChooseGgmlCacheStorage(builder, "key type", builder.operands()[1]);
    ChooseGgmlCacheStorage(builder, "value type", builder.operands()[2]);
  }
  builder.KeepDefaults(has_mask ? "is_causal" : "max_bias");
}

void GenerateMultiHeadAttention(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t features = chooser.ChooseSize("features", 8);
  const int64_t heads = chooser.ChooseSize("heads", 3);
  const int64_t head_size = chooser.ChooseSize("head size", 8);
  builder.AddRuntimeInput("query", {batch, chooser.ChooseSize("queries", 7), features},
                          FillKind::kWeights);
  builder.AddRuntimeInput("value", {batch, chooser.ChooseSize("keys", 12), features},
                          FillKind::kWeights);
  for (const char* kernel : {"query_kernel", "key_kernel", "value_kernel"})
    builder.AddConstantInput(kernel, {features, heads, head_size});
  builder.AddConstantInput("output_kernel", {heads, head_size, features});
  builder.SetArgument("num_heads", heads);
  builder.SetArgument("key_dim", head_size);
  builder.SetArgument("use_bias", false);
}

void GenerateRotaryEmbedding(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t heads = chooser.ChooseSize("heads", 3);
  const int64_t tokens = chooser.ChooseSize("tokens", 6);
  const int64_t pairs = chooser.ChooseSize("pairs", 16);
  const int64_t head_size = 2 * (pairs + chooser.ChooseCount("pairs left as they are", 0, 4));
  if (builder.MatchesOp("onnx/*")) {
    builder.AddRuntimeInput("X", {batch, heads, tokens, head_size});
    for (const char* table : {"cos_cache", "sin_cache"})
      builder.AddConstantInput(table, {batch, tokens, pairs});
    if (head_size > 2 * pairs) builder.SetArgument("rotary_embedding_dim", 2 * pairs);
    return;
  }
  const bool has_sections = builder.HasArgument("sections");
  builder.AddRuntimeInput("a", {batch, tokens, heads, head_size});
  builder.AddIndexInput("b", {tokens * (has_sections ? 4 : 1)}, 4096);
  builder.SetArgument("n_dims", 2 * pairs);
  if (chooser.ChooseBool("with n_offs")) builder.SetArgument("n_offs", head_size - 2 * pairs);
  builder.SetArgument("sections", Ints{(pairs + 2) / 3, pairs / 3, pairs / 3, 0});
  builder.SetArgument("mode", has_sections ? chooser.ChooseOption("mode", {8, 40})
                                           : chooser.ChooseOption("mode", {0, 2}));
  builder.KeepDefaults("freq_base beta_fast beta_slow");
  if (!builder.HasArgument("ext_factor")) return;
  builder.SetArgument("n_ctx_orig", 4096);
  builder.SetArgument("beta_fast", 32.0);
  builder.SetArgument("beta_slow", 1.0);
  builder.SetArgument("ext_factor", chooser.ChooseOption("ext_factor", {0.0, 1.0, 0.5}));
}

}  // namespace

CaseGenerators GetMatMulGenerators() {
  return {
      {"*matmul* gemm mm bmm addmm baddbmm linear fullyconnected dense mulmat", GenerateMatMul},
      {"attention scaleddotproduct* flashattnext", GenerateAttention},
      {"multiheadattention", GenerateMultiHeadAttention},
      {"rotaryembedding rope*", GenerateRotaryEmbedding},
  };
}

}  // namespace verifyop::core::sweep
