// Checks that a library call in chunks gives the result of the whole call.

#include "engines/program/chunks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <vector>

#include "engines/ops/map.h"
#include "engines/ops/matmul.h"
#include "engines/ops/normalize.h"
#include "engines/ops/reduce.h"
#include "engines/ops/softmax.h"
#include "engines/program/finite_values.h"
#include "tests/core_support/checks.h"
#include "tests/engines/definition_engine.h"

namespace verifyop::core {
namespace {

void ExpectChunksMatchWhole(const PrimitivePtr& primitive, const std::vector<Tensor>& inputs,
                            int64_t chunk_size, int64_t max_input_size) {
  DefinitionEngine engine;
  const Tensor result = RunInChunks(*primitive, inputs, engine, DType::kF64, chunk_size).value();
  EXPECT_EQ(result.shape(), primitive->shape());
  EXPECT_EQ(result.ToVector(), ComputeReferenceLazily(primitive, inputs).ToVector());
  EXPECT_LE(engine.max_input_size(), max_input_size);
}

TEST(ChunksTest, BroadcastMapMatchesWholeCall) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    Shape shape(rng.NextInt(1, 4));
    for (int64_t& size : shape) size = rng.NextInt(1, 7);
    MapParams params = {.function = ElementwiseFunction::kMulAdd};
    std::vector<Tensor> inputs;
    for (int i = 0; i < 3; ++i) {
      Shape operand(shape.begin() + (i == 1 ? 0 : rng.NextInt(0, std::ssize(shape))), shape.end());
      for (int64_t& size : operand) size = rng.NextInt(0, 2) == 0 ? 1 : size;
      params.operands.push_back({operand});
      inputs.push_back(MakeUniform(operand, seed + i, -1, 1, DType::kF16));
    }
    const int64_t chunk_size = rng.NextInt(1, 40);
    ExpectChunksMatchWhole(Map::Create(params).value(), inputs, chunk_size, chunk_size);
  }
}

TEST(ChunksTest, RowWisePrimitiveMatchesWholeCall) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    const RowSpec rows = {rng.NextInt(1, 30), rng.NextInt(1, 30)};
    const int64_t chunk_size = rng.NextInt(1, 100);
    for (const PrimitivePtr& primitive : std::vector<PrimitivePtr>{
             std::make_shared<Softmax>(rows, rng.NextBool()),
             std::make_shared<Normalize>(rows, NormalizeParams{0.1, rng.NextBool()}),
             std::make_shared<Reduce>(rows, Reduction::kMean)}) {
      ExpectChunksMatchWhole(primitive, {MakeUniform({rows.count, rows.length}, seed)}, chunk_size,
                             std::max(chunk_size, rows.length));
    }
  }
}

absl::StatusOr<Tensor> RunOnOneDnn(const Primitive& primitive, const std::vector<Tensor>& inputs) {
  return RunOnFiniteValues(primitive, inputs, *GetCpuOnlyResources().cpu, DType::kF32,
                           /*may_bound_stats=*/true);
}

TEST(FiniteValuesTest, LargeSoftmaxAcceptsOnlyMasks) {
  const Softmax softmax({600, 512}, /*logarithm=*/false);
  ASSERT_TRUE(ShouldRunInChunks(softmax));
  const auto run_with_last_elements = [&](int64_t count, double value) {
    Tensor x = MakeUniform(softmax.shape(), 1, -1, 1, DType::kF16);
    x.Write(x.size() - count, std::vector(count, value));
    return RunOnOneDnn(softmax, {x});
  };
  const Tensor masked = run_with_last_elements(511, -kInf).value();
  EXPECT_EQ(masked.At(masked.size() - 512), 1);
  EXPECT_EQ(ComputeMagnitudeStats(masked).max_abs, 1);
  EXPECT_TRUE(absl::IsUnimplemented(run_with_last_elements(512, -kInf).status()));
  EXPECT_TRUE(absl::IsUnimplemented(run_with_last_elements(1, kInf).status()));
  EXPECT_TRUE(absl::IsUnimplemented(run_with_last_elements(1, NAN).status()));
}

TEST(FiniteValuesTest, LargeProductOfSmallFactorsMustNotOverflow) {
  const PrimitivePtr matmul = MatMul::Create({.x = {300, 4}, .w = {4, 300}}).value();
  const auto run_with_factors = [&](double value) {
    return RunOnOneDnn(*matmul, {MakeFilled({300, 4}, value), MakeFilled({4, 300}, value)});
  };
  EXPECT_GE(ComputeMagnitudeStats(run_with_factors(3).value()).max_abs, 36);
  EXPECT_TRUE(absl::IsUnimplemented(run_with_factors(1e19).status()));
}

}  // namespace
}  // namespace verifyop::core
