// Checks of attention whose scores are streamed, and of products whose weights are widened in
// slices.

#include "engines/program/streaming.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "engines/ops/rounding.h"
#include "server/judge/expectation.h"
#include "server/verify/references.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

// Returns attention with a random choice of masks, grouped heads, soft cap and sinks.
Request MakeRandomAttention(uint64_t seed) {
  TestRandom rng(seed);
  const int64_t batch = rng.NextInt(1, 2);
  const int64_t kv_head_count = rng.NextInt(1, 2);
  const int64_t head_count = kv_head_count * rng.NextInt(1, 3);
  const int64_t query_count = rng.NextInt(17, 30);
  const int64_t key_count = rng.NextInt(17, 30);
  std::vector inputs = {MakeUniform({batch, head_count, query_count, 4}, seed, -2, 2),
                        MakeUniform({batch, kv_head_count, key_count, 4}, seed + 1),
                        MakeUniform({batch, kv_head_count, key_count, 3}, seed + 2), Tensor()};
  if (seed % 4 == 3) {
    inputs.push_back(MakeUniform({head_count}, seed + 3));
    return MakeRequest({"mlx", "scaled_dot_product_attention", {{"scale", 0.5}}}, inputs);
  }
  const Shape mask_shape = {rng.NextBool() ? batch : 1, rng.NextBool() ? head_count : 1,
                            rng.NextBool() ? query_count : 1, key_count};
  if (seed % 4 == 1) inputs[3] = MakeUniform(mask_shape, seed + 3);
  if (seed % 4 == 2) {
    // The first query has no key.
    inputs[3] = GenerateTensor(
        mask_shape, [&](int64_t i) { return i >= key_count && rng.NextBool() ? 1 : 0; },
        DType::kBool);
  }
  return MakeRequest({"onnx",
                      "Attention",
                      {{"is_causal", rng.NextInt(0, 1)}, {"softcap", rng.NextBool() ? 2.0 : 0.0}}},
                     inputs);
}

ValuesAndAllowances ComputeExpectation(const Program& program, const Value& output) {
  const RunOptions options = {.engine = GetCpuOnlyResources().cpu, .audit = true};
  const ExecutionTrace trace = RunProgram(program, options).value();
  EXPECT_EQ(trace.discrepancy, "");
  const ExpectedOutput expectation =
      ExpectedOutput::Make(ReferenceResult::Make(program, trace.values, options).value(), output,
                           {.precision = Precision::kBF16})
          .value();
  return {expectation.values().ToStored(), expectation.allowance().ToStored()};
}

TEST(StreamingTest, GivesValuesAndAllowancesOfStoredSteps) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    LoweredRequest lowered = LowerRequest(MakeRandomAttention(seed)).value();
    const Value& output = lowered.outputs[0];
    const ValuesAndAllowances stored = ComputeExpectation(lowered.program, output);
    MarkStreamedSteps(lowered.program, {output}, /*min_element_count=*/64);
    ASSERT_TRUE(HasStreamedSteps(lowered.program));
    const ValuesAndAllowances streamed = ComputeExpectation(lowered.program, output);
    EXPECT_THAT(streamed.values.ToVector(), Pointwise(DoubleNear(2e-6), stored.values.ToVector()));
    for (int64_t i = 0; i < output.size(); ++i)
      ASSERT_NEAR(streamed.allowance.At(i), stored.allowance.At(i),
                  0.3 * stored.allowance.At(i) + 1e-30);
  }
}

std::vector<Tensor> MakeAttentionInputs(const Shape& shape, DType dtype) {
  return {MakeUniform(shape, 1, -2, 2, dtype), MakeUniform(shape, 2, -2, 2, dtype),
          MakeUniform(shape, 3, -1, 1, dtype)};
}

TEST(StreamingTest, MemoryFollowsTensorsOfLongAttention) {
  const Tensor x = Tensor::MakePlaceholder(DType::kF16, {1, 32, 8192, 128});
  for (const OpSpec& spec :
       {OpSpec{"torch", "scaled_dot_product_attention", {{"is_causal", true}}},
        OpSpec{"onnx", "Attention", {{"is_causal", int64_t{1}}}},
        OpSpec{"coreml", "scaled_dot_product_attention"},
        OpSpec{"mlx", "scaled_dot_product_attention", {{"scale", 0.1}, {"mask", "causal"}}},
        OpSpec{"ggml", "flash_attn_ext", {{"scale", 0.1}}}}) {
    const absl::StatusOr<LoweredRequest> lowered =
        LowerRequest(MakeRequest(spec, {x, x, x}), 0, /*defers_data=*/true);
    ASSERT_TRUE(lowered.ok()) << lowered.status();
    EXPECT_TRUE(HasStreamedSteps(lowered->program)) << spec.dialect;
    const double score_count = 32.0 * 8192 * 8192;
    EXPECT_LT(EstimateRequestCost(*lowered).bytes, 4 * score_count) << spec.dialect;
  }
}

TEST(StreamingTest, JudgesAndExplainsLargeAttention) {
  const OpSpec spec = {"torch", "scaled_dot_product_attention", {{"is_causal", true}}};
  for (const DType dtype : {DType::kF32, DType::kF16, DType::kBF16}) {
    SCOPED_TRACE(Name(dtype));
    const std::vector<Tensor> inputs = MakeAttentionInputs({1, 2, 1100, 8}, dtype);
    ASSERT_TRUE(HasStreamedSteps(LowerRequest(MakeRequest(spec, inputs))->program));
    const Tensor y = EvaluateOp(spec, inputs).ConvertTo(dtype);
    EXPECT_EQ(CheckOrThrow(spec, inputs, y).verdict, Verdict::kMatch);
    const Tensor local_fault =
        TransformElements(y, [](int64_t i, double x) { return i == 12345 ? x + 0.05 : x; });
    EXPECT_EQ(CheckOrThrow(spec, inputs, local_fault).verdict, Verdict::kMismatch);
  }
}

TEST(StreamingTest, NamesMaskFaultOfLargeAttention) {
  std::vector<Tensor> inputs = MakeAttentionInputs({1, 1, 1500, 4}, DType::kF32);
  inputs.push_back(GenerateTensor(
      {1500, 1500}, [](int64_t i) { return i % 1500 <= i / 1500 + 1 ? 1 : 0; }, DType::kBool));
  const Tensor y = EvaluateOp({"torch", "scaled_dot_product_attention"}, inputs);
  inputs.pop_back();
  const Report report =
      CheckOrThrow({"torch", "scaled_dot_product_attention", {{"is_causal", true}}}, inputs, y);
  ASSERT_EQ(report.verdict, Verdict::kMismatch);
  EXPECT_THAT(report.findings[0].summary, testing::HasSubstr("the mask moved 1 key"));
}

TEST(WidenedWeightsTest, ProductEqualsThatOfF32Weights) {
  const Tensor w = MakeUniform({1100, 1030}, 1, -1, 1, DType::kF16);
  const Tensor x = MakeUniform({2, 1030}, 2, -1, 1, DType::kF16);
  const Tensor transposed_x = MakeUniform({2, 1100}, 2, -1, 1, DType::kF16);
  for (const auto& [op, data] : {std::pair("linear", x), std::pair("matmul", transposed_x)}) {
    const Tensor y = EvaluateOp({"torch", op}, {data, w});
    EXPECT_EQ(
        CheckOrThrow({"torch", op}, {data.ConvertTo(DType::kF32), w.ConvertTo(DType::kF32)}, y)
            .verdict,
        Verdict::kMatch);
  }
}

TEST(WidenedWeightsTest, InfiniteWeightTimesZeroIsNan) {
  Tensor w = MakeUniform({1100, 1030}, 1, -1, 1, DType::kF16);
  w.Write(5 * 1030, std::vector{kInf});
  const Tensor y = EvaluateOp({"torch", "linear"}, {MakeFilled({1, 1030}, 0, DType::kF16), w});
  EXPECT_TRUE(std::isnan(y.At(5)));
  EXPECT_EQ(y.At(6), 0);
}

}  // namespace
}  // namespace verifyop::core
