// PyTorch's and MLX's operator names, refusals and quantizers. tests/differential compares their
// values with the frameworks'.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "server/dialects/dialects.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The operators that PyTorch 2.14 tags as core, and that have a reference.
constexpr std::string_view kCoreAtenOverloads = R"(
    _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _adaptive_avg_pool3d _cdist_forward
    _embedding_bag _fft_c2r _fft_r2c _local_scalar_dense _log_softmax _native_batch_norm_legit
    _native_batch_norm_legit.no_stats _native_batch_norm_legit_no_training _pdist_forward _softmax
    _to_copy abs acos acosh adaptive_avg_pool1d add.Scalar add.Tensor addmm alias amax amin any
    any.dim any.dims arange.start_step argmax argmin as_strided asin asinh atan atan2 atan2.out
    atanh avg_pool1d avg_pool2d avg_pool2d_backward avg_pool3d bitwise_and.Scalar
    bitwise_and.Tensor bitwise_not bitwise_or.Scalar bitwise_or.Tensor bitwise_xor.Scalar
    bitwise_xor.Tensor bmm cat ceil clamp clamp.Tensor clone col2im constant_pad_nd convolution
    convolution_backward copy cos cosh cumsum diagonal div.Scalar div.Scalar_mode div.Tensor
    div.Tensor_mode elu embedding embedding_dense_backward eq.Scalar eq.Tensor erf exp expand expm1
    fill.Scalar flip floor fmod.Scalar fmod.Tensor full full_like gather ge.Scalar ge.Tensor gelu
    grid_sampler_2d gt.Scalar gt.Tensor hardtanh index.Tensor index_put index_select isinf isnan
    le.Scalar le.Tensor leaky_relu log log10 log1p log2 logical_and logical_not logical_or
    logical_xor lt.Scalar lt.Tensor masked_scatter max.dim max_pool2d_with_indices
    max_pool2d_with_indices_backward max_pool3d_with_indices maximum mean mean.dim min.dim minimum
    mm mul.Scalar mul.Tensor native_dropout native_group_norm native_group_norm_backward
    native_layer_norm native_layer_norm_backward ne.Scalar ne.Tensor neg nonzero permute pow.Scalar
    pow.Tensor_Scalar pow.Tensor_Tensor prod prod.dim_int reciprocal reflection_pad1d
    reflection_pad2d reflection_pad3d relu remainder.Scalar remainder.Tensor repeat
    replication_pad2d replication_pad3d resize_ round rsqrt scalar_tensor scatter.src scatter.value
    scatter_add scatter_reduce.two select.int select_scatter sigmoid sign sin sinh slice.Tensor
    slice_scatter sort split_with_sizes sqrt squeeze.dim squeeze.dims sub.Scalar sub.Tensor
    sum.dim_IntList sym_numel sym_size.int tan tanh topk trunc unsqueeze upsample_bilinear2d.vec
    upsample_nearest2d.vec var.correction var.dim view where.self)";

// Returns the name of the row for `op`, or the error message.
std::string FindRowName(std::string_view dialect, std::string_view op) {
  const absl::StatusOr<const OpDef*> row = FindOp(**FindDialect(dialect), op, 0);
  return row.ok() ? (*row)->name : std::string(row.status().message());
}

TEST(TorchNamesTest, FindsEveryCoreAtenOverload) {
  for (const std::string_view overload :
       absl::StrSplit(kCoreAtenOverloads, absl::ByAnyChar(" \n"), absl::SkipEmpty())) {
    for (const char* prefix : {"", "aten.", "aten::", "torch.ops.aten."})
      EXPECT_TRUE(FindOp(**FindDialect("torch"), absl::StrCat(prefix, overload), 0).ok())
          << overload;
  }
}

TEST(TorchNamesTest, SelectsTheRowWithTheCallersSignature) {
  for (const auto& [name, row] :
       std::vector<std::pair<const char*, const char*>>{{"embedding", "embedding"},
                                                        {"embedding.default", "aten.embedding"},
                                                        {"batch_norm", "batch_norm"},
                                                        {"aten::batch_norm", "aten.batch_norm"},
                                                        {"aten::pow.Scalar_out", "aten.pow.Scalar"},
                                                        {"aten.pow.Tensor_Scalar", "pow"},
                                                        {"aten.add_.Tensor", "add"},
                                                        {"aten::slice_copy.Tensor_out", "slice"},
                                                        {"aten.index_copy_.default", "index_copy"},
                                                        {"aten.max.other", "maximum"},
                                                        {"torch.special.gammaln", "lgamma"},
                                                        {"aten.fft_irfft.default", "irfft"},
                                                        {"torch.linalg.cross", "linalg_cross"}})
    EXPECT_EQ(FindRowName("torch", name), row) << name;
  EXPECT_THAT(FindRowName("torch", "aten.randn.default"), HasSubstr("its result is random"));
  EXPECT_THAT(FindRowName("torch", "linalg.diagonal"), HasSubstr("is not known"));
}

TEST(MlxNamesTest, DistinguishesModulesOnlyWhereFunctionsDiffer) {
  EXPECT_EQ(FindRowName("mlx", "mx.fast.rope"), "rope");
  EXPECT_EQ(FindRowName("mlx", "mlx.nn.softmax"), "nn.softmax");
  EXPECT_EQ(FindRowName("mlx", "mlx.core.softmax"), "softmax");
  EXPECT_EQ(FindRowName("mlx", "mx.concat"), "concatenate");
}

TEST(TorchTest, NullOutputSizeKeepsTheAxis) {
  const OpSpec spec = {
      "torch", "adaptive_avg_pool2d", {{"output_size", JsonAttribute{"[null, 1]"}}}};
  EXPECT_THAT(EvaluateOp(spec, {MakeF32({1, 2, 2}, {1, 3, 5, 9})}).ToVector(), ElementsAre(2, 7));
}

TEST(TorchMlxTest, RejectsArgumentsThatDoNotFit) {
  struct BadCase {
    OpSpec spec;
    std::vector<Tensor> inputs;
    std::string message;
  };
  const Tensor x = MakeUniform({2, 32}, 1);
  const Tensor words = MakeFilled({2, 4}, 7, DType::kU32);
  const Tensor scales = MakeFilled({2, 1}, 1);
  const Tensor state = MakeUniform({1, 2, 3}, 2);
  for (const BadCase& bad_case : std::vector<BadCase>{
           {{"torch", "as_strided", {{"size", Ints{2, 2}}, {"stride", Ints{int64_t{1} << 62, 1}}}},
            {x},
            "does not fit"},
           {{"torch", "index"},
            {x, {}, {}, MakeFilled({1}, 0, DType::kI64)},
            "does not fit axis 2"},
           {{"torch", "resize_", {{"size", 65}}}, {x}, "at most the elements"},
           {{"torch", "bitwise_and"}, {x, x}, "must be integers"},
           {{"torch", "gru"}, {state, state, x}, "these layers need 4"},
           {{"torch", "native_dropout", {{"p", 0.5}}}, {x}, "random"},
           {{"mlx", "dequantize", {{"group_size", 32}}}, {words, scales}, "biases of that shape"},
           {{"mlx", "dequantize", {{"mode", "mxfp4"}, {"bits", 8}}},
            {words, scales},
            "takes one of [4]"},
           {{"mlx", "quantize"}, {x}, "whole groups of 64"},
           {{"mlx", "rope", {{"dims", 4}, {"traditional", false}, {"scale", 1}, {"offset", 0}}},
            {MakeUniform({1, 2, 4}, 3)},
            "exactly one of"}})
    EXPECT_THAT(TryCheck(bad_case.spec, bad_case.inputs).status().message(),
                HasSubstr(bad_case.message));
}

TEST(MlxAttentionTest, OnlyAFullyMaskedQueryIsUndefined) {
  const OpSpec spec = {"mlx", "scaled_dot_product_attention", {{"scale", 1}, {"mask", "causal"}}};
  const std::vector<Tensor> inputs = {MakeFilled({1, 1, 2, 1}, 1), MakeFilled({1, 1, 1, 1}, 1),
                                      MakeFilled({1, 1, 1, 1}, 5)};
  const auto check_output = [&](const Floats& y) {
    return CheckOrThrow(spec, inputs, MakeF32({1, 1, 2, 1}, y)).verdict;
  };
  EXPECT_EQ(check_output({0, 5}), Verdict::kMatch);
  EXPECT_EQ(check_output({5, 5}), Verdict::kInconclusive);
  EXPECT_EQ(check_output({0, 4}), Verdict::kMismatch);
}

TEST(MlxQuantizeTest, DequantizeInvertsQuantizeWithinOneStep) {
  const Tensor w = MakeUniform({3, 64}, 1);
  for (const int bits : {2, 3, 4, 5, 6, 8}) {
    const Attributes format = {{"group_size", 32}, {"bits", bits}};
    std::vector<Tensor> packed;
    for (const OutputReport& output : CheckOrThrow({"mlx", "quantize", format}, {w}, {}).outputs)
      packed.push_back(output.cpu.ConvertTo(output.dtype));
    EXPECT_THAT(EvaluateOp({"mlx", "dequantize", format}, packed).ToVector(),
                testing::Pointwise(testing::DoubleNear(2.0 / ((1 << bits) - 1)), w.ToVector()));
  }
}

TEST(MlxQuantizeTest, RejectsOneWrongCodeAndNeverAcceptsAnotherTie) {
  // The scale is -1 and the bias 15, so the second weight is halfway between the codes 6 and 7.
  const Tensor w = GenerateTensor({1, 32}, [](int64_t i) {
    return i == 0 ? 15 : i == 1 ? 8.5 : 0;
  });
  const OpSpec spec = {"mlx", "quantize", {{"group_size", 32}}};
  const Tensor words = EvaluateOp(spec, {w}).ConvertTo(DType::kU32);
  EXPECT_THAT(words.ToVector(), ElementsAre(0xFFFFFF60, 0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF));
  const auto check_with_change = [&](int64_t index, double change) {
    const auto get_word = [&](int64_t i) { return words.At(i) + (i == index ? change : 0); };
    return CheckOrThrow(spec, {w}, GenerateTensor(words.shape(), get_word, DType::kU32)).verdict;
  };
  EXPECT_EQ(check_with_change(0, 0), Verdict::kMatch);
  EXPECT_EQ(check_with_change(0, 0x10), Verdict::kInconclusive);
  EXPECT_EQ(check_with_change(2, -1), Verdict::kMismatch);
}

}  // namespace
}  // namespace verifyop::core
