// Generates cases for the operators that only ggml has.

#include "server/sweep/generators/ggml.h"

#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {
namespace {

OperandSpec& AddGgmlInput(CaseBuilder& builder, NamePatterns name, Shape shape,
                          FillKind fill = FillKind::kWeights, int64_t bound = 1) {
  builder.AddRuntimeInput(name, std::move(shape), fill);
  OperandSpec& operand = builder.operands()[*builder.FindInput(name)];
  operand.bound = bound;
  return operand;
}

int64_t StoreAsBlocks(BlockFormat format, OperandSpec& operand) {
  const BlockFormatInfo& info = GetBlockFormatInfo(format);
  operand.fill = FillKind::kQuantizedBlocks;
  operand.dtype = DType::kU8;
  operand.shape.back() *= info.bytes_per_block;
  operand.fill_format = operand.quantization.block_format = format;
  return info.values_per_block;
}

int64_t ChooseStorage(CaseBuilder& builder, const std::string& choice,
                      std::vector<Attribute> formats, OperandSpec& operand) {
  formats.insert(formats.begin(), {"as the data", "f16"});
  const auto type = std::get<std::string>(builder.chooser().ChooseOption(choice, formats));
  if (type == "f16") operand.dtype = DType::kF16;
  const std::optional<BlockFormat> format = ParseBlockFormat(type);
  return format ? StoreAsBlocks(*format, operand) : 1;
}

int64_t ChooseCacheStorage(CaseBuilder& builder, const std::string& choice, OperandSpec& cache) {
  return ChooseStorage(builder, choice, {"q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl"}, cache);
}

void GenerateGgmlProduct(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t tokens = chooser.ChooseSize("rows", 7);
  const int64_t columns = chooser.ChooseSize("columns", 9);
  const bool has_experts = builder.HasArgument("ids");
  const int64_t slots = has_experts ? chooser.ChooseCount("selected experts", 1, 4) : 1;
  const int64_t experts = has_experts ? slots - 1 + chooser.ChooseSize("experts", 6) : 1;
  const int64_t depth = chooser.ChooseSize("depth", 12);
  const int64_t block_length =
      ChooseGgmlStorage(builder, AddGgmlInput(builder, "a as", {experts, columns, depth}));
  const int64_t rows = has_experts && chooser.ChooseBool("a row for each expert") ? slots : 1;
  AddGgmlInput(builder, "b",
               Concat(has_experts ? Shape{tokens, rows} : Shape{tokens}, {depth * block_length}),
               FillKind::kData);
  if (has_experts)
    AddGgmlInput(builder, "ids", {tokens, slots}, FillKind::kDistinctIndices, experts).dtype =
        DType::kI32;
  builder.MaybeAddConstantInput("scale_a scale_as", {has_experts ? experts : columns});
}

void GenerateGgmlOuterProduct(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape batch = {chooser.ChooseBiasedSize("batch", 3), chooser.ChooseSize("depth", 12)};
  AddGgmlInput(builder, "a", Concat(batch, {chooser.ChooseSize("columns", 9)}));
  AddGgmlInput(builder, "b", Concat(batch, {chooser.ChooseSize("rows", 7)}), FillKind::kData);
}

void GenerateGgmlRowUpdate(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t count = chooser.ChooseSize("indices", 6);
  const int64_t rows = count - 1 + chooser.ChooseSize("rows", 9);
  const int64_t columns = chooser.ChooseSize("columns", 12);
  if (builder.MatchesOp("addid")) {
    AddGgmlInput(builder, "a", {batch, count, columns}, FillKind::kData);
    AddGgmlInput(builder, "b", {rows, columns});
    return builder.AddIndexInput("ids", {batch, count}, rows);
  }
  const int64_t block_length =
      ChooseCacheStorage(builder, "cache type", AddGgmlInput(builder, "a", {batch, rows, columns}));
  AddGgmlInput(builder, "b", {batch, count, columns * block_length}, FillKind::kData);
  AddGgmlInput(builder, "c", {count}, FillKind::kDistinctIndices, rows).dtype =
      chooser.ChooseBool("32-bit indices") ? DType::kI32 : DType::kI64;
}

void GenerateGgmlViewUpdate(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const Shape b = {chooser.ChooseBiasedSize("batch", 3), chooser.ChooseSize("rows", 7),
                   chooser.ChooseSize("columns", 12)};
  const int64_t margin = chooser.ChooseCount("offset", 0, 3);
  const Shape a = {b[0], b[1] + margin, b[2] + margin};
  const int64_t element_size = SizeOf(AddGgmlInput(builder, "a", a, FillKind::kData).dtype);
  AddGgmlInput(builder, "b", b, FillKind::kData);
  if (!IsValidShape(Concat(a, {element_size}))) return;
  for (size_t axis = 0; axis < 3; ++axis)
    builder.SetArgument(absl::StrCat("nb", 3 - axis), ElementCount(a, axis) * element_size);
  builder.SetArgument("offset", margin * (a[2] + 1) * element_size);
}

void GenerateGgmlMatrixOp(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t size = chooser.ChooseSize("size", 9);
  const Shape shape = {batch, builder.MatchesOp("diag") ? 1 : size, size};
  if (!builder.MatchesOp("solvetri")) return builder.AddRuntimeInput(0, shape);
  // A matrix whose elements are all close to 1 is well conditioned at any size.
  AddGgmlInput(builder, "a", shape, FillKind::kNearOne);
  AddGgmlInput(builder, "b", {batch, size, chooser.ChooseSize("columns", 9)}, FillKind::kData);
  builder.KeepDefaults("left lower uni");
}

void GenerateGgmlWindowOp(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t size = chooser.ChooseCount("window", 1, 5);
  const int64_t channels = chooser.ChooseSize("channels", 7);
  for (const char* name : {"w", "qh", "kh"}) builder.SetArgument(name, size);
  if (builder.MatchesOp("getrelpos")) {
    AddGgmlInput(builder, "a", {2 * size - 1, channels}).dtype = DType::kF16;
    return;
  }
  const int64_t height = chooser.ChooseSize("height", 9);
  const int64_t width = chooser.ChooseSize("width", 9);
  builder.SetArgument("h0", height);
  builder.SetArgument("w0", width);
  if (builder.MatchesOp("winpart")) return builder.AddRuntimeInput(0, {height, width, channels});
  const int64_t window_count = ((height + size - 1) / size) * ((width + size - 1) / size);
  if (builder.MatchesOp("winunpart"))
    return builder.AddRuntimeInput(0, {window_count, size, size, channels});
  builder.AddRuntimeInput(0, {channels, height * width, size * size});
  for (const char* name : {"pw", "ph"})
    AddGgmlInput(builder, name, {channels, height, width, size});
}

void GenerateGgmlSignalOp(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t tokens = chooser.ChooseSize("tokens", 9);
  const int64_t channels = chooser.ChooseSize("channels", 9);
  if (builder.MatchesOp("timestepembedding")) {
    builder.AddRuntimeInput(0, {tokens});
    builder.SetArgument("dim", channels);
    return builder.SetArgument("max_period", chooser.ChooseOption("max_period", {10000, 100}));
  }
  const int64_t taps = chooser.ChooseCount("kernel", 1, 5);
  if (builder.MatchesOp("ssmconv")) {
    builder.AddRuntimeInput(0, {chooser.ChooseBiasedSize("batch", 3), channels, tokens + taps - 1});
    AddGgmlInput(builder, "c", {channels, taps});
    return;
  }
  builder.AddRuntimeInput(0, {tokens, channels * taps});
  builder.SetArgument("oc", channels);
  builder.SetArgument("s0", chooser.ChooseCount("strides", 1, 4));
  builder.SetArgument("p0", chooser.ChooseCount("pads", 0, (taps - 1) / 2));
}

// Decay factors are below 1 and keys have at most unit length, so that the state stays bounded.
void GenerateGgmlRecurrence(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t tokens = chooser.ChooseSize("tokens", 6);
  const int64_t heads = chooser.ChooseSize("heads", 3);
  // Most GPU kernels support only the head sizes of real models.
  const auto size = std::get<int64_t>(chooser.ChooseOption("head size", {64, 128, 16}));
  const auto key_divisor = static_cast<int64_t>(std::ceil(std::sqrt(size)));
  const Shape shape = {batch, tokens, heads, size};
  if (builder.MatchesOp("ssmscan")) {
    const int64_t features = chooser.ChooseSize("features", 4);
    AddGgmlInput(builder, "s", {batch + 1, heads, features, size});
    AddGgmlInput(builder, "x", {batch, tokens, heads, features}, FillKind::kData);
    AddGgmlInput(builder, "dt", {batch, tokens, heads});
    AddGgmlInput(builder, "A", {heads, chooser.ChooseBool("a decay for each column") ? size : 1},
                 FillKind::kScales, -1);
    const int64_t groups = chooser.ChooseBool("a group for each head") ? heads : 1;
    for (const char* name : {"B", "C"}) AddGgmlInput(builder, name, {batch, tokens, groups, size});
    builder.AddIndexInput("ids", {batch}, batch + 1);
  } else if (builder.MatchesOp("gateddeltanet*")) {
    AddGgmlInput(builder, "q", shape);
    AddGgmlInput(builder, "k", shape, FillKind::kScales, key_divisor);
    AddGgmlInput(builder, "v", shape, FillKind::kData);
    AddGgmlInput(builder, "g",
                 WithAxisSize(shape, 3, chooser.ChooseBool("a decay for each column") ? size : 1),
                 FillKind::kScales, -1);
    AddGgmlInput(builder, "beta", WithAxisSize(shape, 3, 1), FillKind::kScales);
    AddGgmlInput(builder, "state", {batch, heads, size, size});
    builder.KeepDefaults("keep");
  } else {
    for (const std::string& name : builder.target().def.inputs) {
      OperandSpec& operand = AddGgmlInput(builder, name, {batch * tokens, heads, size});
      if (MatchesAnyPattern(name, "td g w a b")) operand.fill = FillKind::kScales;
      if (MatchesAnyPattern(name, "a b")) operand.bound = name == "a" ? -key_divisor : key_divisor;
      if (name == "tf") operand.shape = {heads, size};
      if (name == "state") operand.shape = {batch, heads * size * size};
    }
  }
}

void GenerateGgmlSparseAttention(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  const int64_t batch = chooser.ChooseBiasedSize("batch", 3);
  const int64_t tokens = chooser.ChooseSize("queries", 7);
  const int64_t keys = chooser.ChooseSize("keys", 12);
  AddGgmlInput(builder, "mask", {batch, 1, tokens, keys}).dtype = DType::kF16;
  if (builder.MatchesOp("topkmask")) {
    builder.AddIndexInput("top_k", {batch, 1, tokens, chooser.ChooseSize("k", 4)}, keys + 1);
    builder.MaybeAddConstantInput("score", {batch, 1, tokens, keys});
    if (chooser.ChooseBool("with blocks")) builder.AddIndexInput("blocks", {keys, 2}, keys + 1);
    if (chooser.ChooseBool("with extra"))
      builder.AddIndexInput("extra", {batch, 1, tokens, 2}, keys);
    return;
  }
  const int64_t heads = chooser.ChooseSize("heads", 4);
  const auto size = std::get<int64_t>(chooser.ChooseOption("head size", {128, 64, 32}));
  AddGgmlInput(builder, "q", {batch, tokens, heads, size});
  AddGgmlInput(builder, "weights", {batch, 1, tokens, heads});
  ChooseGgmlCacheStorage(builder, "key type", AddGgmlInput(builder, "k", {batch, keys, 1, size}));
}

void GenerateGgmlHyperConnection(CaseBuilder& builder) {
  ChoiceSource& chooser = builder.chooser();
  constexpr int64_t kStreams = 4;
  const int64_t tokens = chooser.ChooseSize("tokens", 7);
  if (builder.MatchesOp("*comb")) {
    constexpr int64_t kRowLength = (2 + kStreams) * kStreams;
    AddGgmlInput(builder, "mixes", {tokens, kRowLength});
    AddGgmlInput(builder, "scale", {3});
    AddGgmlInput(builder, "base", {kRowLength});
    return builder.SetArgument("n_iter", chooser.ChooseOption("n_iter", {1, 2, 20}));
  }
  const Shape streams = {tokens, kStreams, chooser.ChooseSize("features", 12)};
  if (builder.MatchesOp("*post")) {
    builder.AddRuntimeInput("x", {tokens, streams[2]});
    builder.AddRuntimeInput("residual", streams);
    builder.MaybeAddConstantInput("comb", {tokens, kStreams, kStreams});
  } else {
    builder.AddRuntimeInput("x", streams);
  }
  builder.AddRuntimeInput("weights post", {tokens, kStreams}, FillKind::kWeights);
  builder.AddRuntimeInput("gate", streams, FillKind::kWeights);
}

// ggml adds into another type only from f16, bf16 or blocks.
void GenerateGgmlAddCast(CaseBuilder& builder) {
  const Shape shape = builder.ChooseShape();
  AddGgmlInput(builder, "a", shape, FillKind::kData).dtype = DType::kF16;
  builder.AddRuntimeInput("b", shape);
}

}  // namespace

int64_t ChooseGgmlStorage(CaseBuilder& builder, OperandSpec& weights) {
  std::vector<Attribute> formats;
  formats.reserve(kBlockFormatNames.size());
  for (const std::string_view name : std::span(kBlockFormatNames).subspan(1))
    formats.emplace_back(std::string(name));
  return ChooseStorage(builder, "weight type", std::move(formats), weights);
}

void ChooseGgmlCacheStorage(CaseBuilder& builder, const std::string& choice, OperandSpec& cache) {
  constexpr int64_t kBlockLength = GetBlockFormatInfo(BlockFormat::kQ8_0).values_per_block;
  if (cache.shape.back() % kBlockLength != 0) return;
  const int64_t block_length = ChooseCacheStorage(builder, choice, cache);
  cache.shape.back() /= block_length;
}

CaseGenerators GetGgmlGenerators() {
  return {
      {"ggml/mulmatid* ggml/mulmatext", GenerateGgmlProduct},
      {"ggml/outprod", GenerateGgmlOuterProduct},
      {"ggml/setrows ggml/addid", GenerateGgmlRowUpdate},
      {"ggml/set ggml/acc", GenerateGgmlViewUpdate},
      {"ggml/diag ggml/tri ggml/solvetri", GenerateGgmlMatrixOp},
      {"ggml/win*part ggml/*relpos", GenerateGgmlWindowOp},
      {"ggml/timestepembedding ggml/ssmconv ggml/col2im1d", GenerateGgmlSignalOp},
      {"ggml/ssmscan ggml/rwkv* ggml/gated*", GenerateGgmlRecurrence},
      {"ggml/lightningindexer ggml/topkmask", GenerateGgmlSparseAttention},
      {"ggml/dsv4*", GenerateGgmlHyperConnection},
      {"ggml/addcast", GenerateGgmlAddCast},
  };
}

}  // namespace verifyop::core::sweep
