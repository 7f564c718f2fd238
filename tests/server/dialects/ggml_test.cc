// What the recorded differential slice cannot show: faults, bad input, and operators that are newer
// than the tested ggml.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "engines/ops/block_formats.h"
#include "engines/program/streaming.h"
#include "server/verify/lower_request.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

Tensor MakeGgmlIndices(Shape shape, const std::vector<double>& values) {
  return Tensor::FromValues(DType::kI32, std::move(shape), values);
}

RequestTensor MakeRandomBlocks(BlockFormat format, Shape shape) {
  const BlockFormatInfo& info = GetBlockFormatInfo(format);
  const BlockLayout::ExponentBytes exponents = GetBlockLayout(format).exponent_bytes;
  shape.back() = shape.back() / info.values_per_block * info.bytes_per_block;
  const auto limit_exponent = [&](int64_t i, double byte) {
    const int64_t offset = i % info.bytes_per_block;
    return offset >= exponents.first && offset <= exponents.last ? exponents.typical_value : byte;
  };
  return {TransformElements(MakeUniform(shape, 1, 0, 255, DType::kU8), limit_exponent),
          {.block_format = format}};
}

Report CheckGgmlOp(const std::string& op, std::vector<RequestTensor> inputs,
                   RequestTensor actual = {}) {
  Request request = MakeOpRequest({"ggml", op}, std::move(inputs));
  request.actual = {std::move(actual)};
  return CheckOrThrow(request);
}

Tensor EvaluateGgmlOp(const std::string& op, std::vector<RequestTensor> inputs) {
  return CheckGgmlOp(op, std::move(inputs)).outputs[0].cpu.ConvertTo(DType::kF32);
}

// Quantizes `x` to 8 bits, with a scale for each run of `block_length` values.
Tensor RoundToEightBits(const Tensor& x, int64_t block_length) {
  return TransformElements(x, [&](int64_t i, double value) {
    double step = 0;
    for (int64_t j = 0; j < block_length; ++j)
      step = std::max(step, std::abs(x.At(i - i % block_length + j)) / 127);
    return std::rint(value / step) * step;
  });
}

// Quantizing the activations changes an output by about 0.4% of the typical magnitude, so the
// single-element error is 5% of the largest output.
TEST(GgmlTest, AcceptsRoundedActivationsAndRejectsSmallFaultsInEachFormat) {
  const Tensor x = MakeUniform({4, 256}, 2);
  for (size_t number = 1; number < kBlockFormatInfos.size(); ++number) {
    const auto format = static_cast<BlockFormat>(number);
    SCOPED_TRACE(Name(format));
    const RequestTensor weights = MakeRandomBlocks(format, {16, 256});
    const Tensor rounded = RoundToEightBits(x, GetBlockLayout(format).activation_block_length);
    const Tensor y = EvaluateGgmlOp("mul_mat", {weights, {rounded}});
    const auto get_verdict = [&](const std::function<double(int64_t, double)>& transform) {
      return CheckGgmlOp("mul_mat", {weights, {x}}, {TransformElements(y, transform)}).verdict;
    };
    const double error = 0.05 * ComputeMagnitudeStats(y).max_abs;
    EXPECT_EQ(get_verdict([](int64_t /*i*/, double value) { return value; }), Verdict::kMatch);
    EXPECT_NE(get_verdict([](int64_t /*i*/, double value) { return 1.02 * value; }),
              Verdict::kMatch);
    EXPECT_NE(get_verdict([&](int64_t i, double value) { return value + (i == 50 ? error : 0); }),
              Verdict::kMatch);
  }
}

TEST(GgmlTest, JudgesAndExplainsProductWithoutStoringLargeWeights) {
  const RequestTensor weights = MakeRandomBlocks(BlockFormat::kQ4_K, {2048, 1024});
  const Tensor x = MakeUniform({2, 1024}, 2);
  ASSERT_TRUE(
      HasStreamedSteps(LowerRequest(MakeOpRequest({"ggml", "mul_mat"}, {weights, {x}}))->program));
  const auto check = [&](const Tensor& y) { return CheckGgmlOp("mul_mat", {weights, {x}}, {y}); };
  const Tensor y = EvaluateGgmlOp("mul_mat", {weights, {RoundToEightBits(x, 256)}});
  EXPECT_EQ(check(y).verdict, Verdict::kMatch);
  EXPECT_NE(check(TransformElements(y, [](int64_t, double value) { return 1.02 * value; })).verdict,
            Verdict::kMatch);
  const Tensor truncated_x =
      TransformElements(x, [](int64_t i, double value) { return i % 1024 < 768 ? value : 0; });
  const Report report = check(EvaluateGgmlOp("mul_mat", {weights, {truncated_x}}));
  ASSERT_EQ(report.verdict, Verdict::kMismatch);
  EXPECT_THAT(report.findings[0].summary, testing::HasSubstr("768 to 1023")) << report;
}

TEST(GgmlTest, OnlyKQuantsAllowOneActivationScaleFor256Values) {
  const Tensor x = TransformElements(
      MakeUniform({4, 256}, 2), [](int64_t i, double value) { return i % 256 == 0 ? 8 : value; });
  for (const auto& [format, matches] :
       {std::pair(BlockFormat::kQ6_K, true), std::pair(BlockFormat::kQ4_0, false)}) {
    const RequestTensor weights = MakeRandomBlocks(format, {64, 256});
    const Tensor y = EvaluateGgmlOp("mul_mat", {weights, {RoundToEightBits(x, 256)}});
    EXPECT_EQ(CheckGgmlOp("mul_mat", {weights, {x}}, {y}).verdict == Verdict::kMatch, matches);
  }
}

TEST(GgmlTest, QuantizedCacheMayRoundOnlyATieEitherWay) {
  std::vector<double> row(32);
  row[0] = 127;
  row[1] = 2.5;
  row[2] = 7.75;
  const auto get_verdict = [&](double tie_code, double other_code) {
    std::vector<double> bytes(68);
    bytes[34 + 1] = 0x3C;  // The scale of the second row is 1.
    bytes[34 + 2] = 127;
    bytes[34 + 3] = tie_code;
    bytes[34 + 4] = other_code;
    const Quantization q8 = {.block_format = BlockFormat::kQ8_0};
    return CheckGgmlOp("set_rows",
                       {{MakeFilled({2, 34}, 0, DType::kU8), q8},
                        {MakeF32({32}, row)},
                        {MakeGgmlIndices({1}, {1})}},
                       {Tensor::FromValues(DType::kU8, {2, 34}, bytes), q8})
        .verdict;
  };
  EXPECT_EQ(get_verdict(3, 8), Verdict::kMatch);
  EXPECT_EQ(get_verdict(2, 8), Verdict::kMatch);
  EXPECT_NE(get_verdict(5, 8), Verdict::kMatch);
  EXPECT_EQ(get_verdict(3, 7), Verdict::kMismatch);
}

TEST(GgmlTest, TopKMayBeInAnyOrderButMustHoldTheLargest) {
  const auto get_verdict = [](const std::vector<double>& indices) {
    return CheckOrThrow({"ggml", "top_k", {{"k", 3}}}, {MakeF32({6}, {3, 9, 1, 3, 7, 3})},
                        MakeGgmlIndices({3}, indices))
        .verdict;
  };
  EXPECT_EQ(get_verdict({1, 4, 0}), Verdict::kMatch);
  EXPECT_EQ(get_verdict({5, 4, 1}), Verdict::kMatch);
  EXPECT_EQ(get_verdict({0, 3, 1}), Verdict::kMismatch);
  EXPECT_EQ(get_verdict({1, 4, 2}), Verdict::kMismatch);
  EXPECT_EQ(get_verdict({1, 4, 4}), Verdict::kMismatch);
  EXPECT_EQ(get_verdict({1, 4, 6}), Verdict::kMismatch);
}

TEST(GgmlTest, ProductsApplyTheScalesOfTheirWeights) {
  const Tensor experts = MakeF32({2, 2, 1}, {1, 2, 3, 4});
  const Tensor x = MakeF32({2, 1, 1}, {1, 10});
  const Tensor ids = MakeGgmlIndices({2, 2}, {1, 0, -1, 1});
  const auto multiply = [&](const Tensor& scales) {
    return EvaluateOp({"ggml", "mul_mat_id_ext"}, {experts, x, ids, scales}).ToVector();
  };
  EXPECT_THAT(multiply(MakeF32({2}, {5, 2})), testing::ElementsAre(6, 8, 5, 10, 0, 0, 60, 80));
  EXPECT_THAT(multiply(MakeF32({2, 2}, {1, 2, 3, 5})),
              testing::ElementsAre(9, 20, 1, 4, 0, 0, 90, 200));
  EXPECT_THAT(EvaluateOp({"ggml", "mul_mat_ext"}, {MakeF32({2, 1}, {1, 2}), MakeF32({1}, {10}),
                                                   MakeF32({2}, {3, 5}), MakeF32({1}, {7})})
                  .ToVector(),
              testing::ElementsAre(30, 100));
}

TEST(GgmlTest, IndexedBiasEqualsTheMaskThatItSelects) {
  const Tensor q = MakeUniform({2, 1, 4}, 1);
  const Tensor kv = MakeUniform({1, 3, 4}, 2);
  const Tensor bias = MakeF32({1, 2, 2}, {1, 2, -1, 0});
  const Tensor expected =
      EvaluateOp({"ggml", "flash_attn_ext"}, {q, kv, kv, MakeF32({2, 1, 3}, {2, 1, 2, 0, -1, 0})});
  const Report report = CheckOrThrow(
      {"ggml", "flash_attn_ext"},
      {q, kv, kv, MakeFilled({1, 3}, 0), {}, {}, bias, MakeGgmlIndices({3}, {1, 0, 1})}, expected);
  EXPECT_EQ(report.verdict, Verdict::kMatch) << report;
}

TEST(GgmlTest, GatedDeltaNetReplaysOnlyTheCountedPendingTokens) {
  const auto scalar = [](double value) { return MakeF32({1}, {value}); };
  // Each token moves the state, which starts at 2, halfway to its value.
  const std::vector inputs = {scalar(1),
                              scalar(1),
                              scalar(20),
                              scalar(0),
                              scalar(0.5),
                              scalar(2),
                              MakeF32({2, 1, 1}, {1, NAN}),
                              MakeF32({2, 1, 1}, {10, NAN}),
                              MakeF32({4, 1, 1}, {0, NAN, 0.5, NAN}),
                              MakeGgmlIndices({1}, {1})};
  EXPECT_THAT(EvaluateOp({"ggml", "gated_delta_net_ext"}, inputs).ToVector(),
              testing::ElementsAre(13, 13));
  EXPECT_THAT(EvaluateOp({"ggml", "gated_delta_net_ext", {{"keep", true}}}, inputs).ToVector(),
              testing::ElementsAre(13, 6));
}

TEST(GgmlTest, RejectsBadInput) {
  const auto get_error = [](const std::string& op, std::vector<RequestTensor> inputs) {
    return std::string(
        LowerRequest(MakeOpRequest({"ggml", op}, std::move(inputs))).status().message());
  };
  const RequestTensor x = {MakeUniform({2, 256}, 1)};
  EXPECT_THAT(
      get_error("mul_mat",
                {{MakeFilled({2, 143}, 0, DType::kU8), {.block_format = BlockFormat::kQ4_K}}, x}),
      testing::HasSubstr("rows of whole 144-byte blocks"));
  EXPECT_THAT(get_error("cpy", {x, MakeRandomBlocks(BlockFormat::kQ4_K, {2, 256})}),
              testing::HasSubstr("quantizing to q4_k is not supported"));
  EXPECT_THAT(get_error("mul_mat_id", {x, x, {MakeGgmlIndices({2}, {0, 1})}}),
              testing::HasSubstr("must hold values from -1 to 0, but holds 1"));
  EXPECT_THAT(get_error("set_rows", {x, x, {MakeGgmlIndices({1}, {0})}}),
              testing::HasSubstr("must have a row for each index"));
}

}  // namespace
}  // namespace verifyop::core
