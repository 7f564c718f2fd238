// Checks that a library call in slices gives the result of the whole call.

#include "engines/program/slices.h"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <vector>

#include "engines/blocks.h"
#include "engines/cancellation.h"
#include "engines/ops/conv.h"
#include "engines/ops/matmul.h"
#include "engines/ops/pool.h"
#include "engines/program/run.h"
#include "tests/core_support/checks.h"
#include "tests/engines/definition_engine.h"
#include "tests/engines/random_primitives.h"

namespace verifyop::core {
namespace {

// Sums of small integers are exact in any order.
Tensor MakeSmallIntegers(const Shape& shape, uint64_t seed) {
  return shape.empty() ? Tensor()
                       : MakeUniform(shape, seed, -9, 9, DType::kI32).ConvertTo(DType::kF64);
}

void ExpectSlicesMatchWhole(const PrimitivePtr& primitive, const std::vector<Shape>& input_shapes) {
  std::vector<Tensor> inputs;
  inputs.reserve(input_shapes.size());
  for (const Shape& shape : input_shapes) inputs.push_back(MakeSmallIntegers(shape, inputs.size()));
  const std::vector<double> expected = ComputeReferenceLazily(primitive, inputs).ToVector();
  DefinitionEngine engine;
  const Tensor result =
      RunInSlices(*primitive, inputs, engine, DType::kF64, primitive->work() * 0.9).value();
  EXPECT_EQ(result.shape(), primitive->shape());
  EXPECT_EQ(result.ToVector(), expected);
  EXPECT_EQ(engine.call_count() > 1, result.size() > 1);
}

TEST(SlicesTest, ConvMatchesWholeCall) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    const ConvParams params = MakeRandomConvParams(rng);
    if (const absl::StatusOr<PrimitivePtr> conv = Conv::Create(params); conv.ok())
      ExpectSlicesMatchWhole(*conv, {params.x, params.w, {(*conv)->shape()[1]}});
  }
}

TEST(SlicesTest, MatMulMatchesWholeCall) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    const MatMulParams params = MakeRandomMatMulParams(rng);
    ExpectSlicesMatchWhole(MatMul::Create(params).value(), {params.x, params.w, params.bias});
  }
}

TEST(SlicesTest, PoolMatchesWholeCall) {
  using enum PoolKind;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    PoolParams params = {.x = {rng.NextInt(1, 3)},
                         .pooling = std::array{kMax, kMeanExcludePadding, kMeanIncludePadding,
                                               kMeanFullKernel}[seed % 4]};
    for (int64_t axis = rng.NextInt(1, 2); axis > 0; --axis) {
      const int64_t kernel = rng.NextInt(2, 5);
      const Window window = {kernel, rng.NextInt(1, 3), rng.NextInt(1, 2),
                             rng.NextInt(0, kernel - 1), rng.NextInt(0, kernel - 1)};
      params.windows.push_back(window);
      params.x.push_back(rng.NextInt(9, 20));
      // Ceil mode may add a window that reaches beyond the padding.
      const int64_t size = window.GetOutputSize(params.x.back());
      const bool adds_window = window.GetInputIndex(size, 0) < params.x.back() && rng.NextBool();
      params.output_sizes.push_back(size + (adds_window ? 1 : 0));
    }
    ExpectSlicesMatchWhole(Pool::Create(params).value(), {params.x});
  }
}

TEST(SlicesTest, OrdinaryConvIsOneCall) {
  const ConvParams params = {{1, 8, 32, 32}, {8, 8, 3, 3}, {{.kernel = 3}, {.kernel = 3}}};
  DefinitionEngine engine;
  const std::vector inputs = {MakeSmallIntegers(params.x, 1), MakeSmallIntegers(params.w, 2)};
  ASSERT_TRUE(RunInSlices(*Conv::Create(params).value(), inputs, engine, DType::kF64).ok());
  EXPECT_EQ(engine.call_count(), 1);
}

// Returns the largest input of a library call for `primitive` on f16 inputs.
int64_t MeasureWidenedElements(const PrimitivePtr& primitive, const Shape& x, const Shape& w) {
  const std::vector inputs = {MakeUniform(x, 1, -9, 9, DType::kI8).ConvertTo(DType::kF16),
                              MakeUniform(w, 2, -9, 9, DType::kI8).ConvertTo(DType::kF16)};
  DefinitionEngine engine;
  EXPECT_EQ(RunInSlices(*primitive, inputs, engine, DType::kF32).value().ToVector(),
            ComputeReferenceLazily(primitive, inputs).ToVector());
  return engine.max_input_size();
}

TEST(SlicesTest, LargeOperandIsNotWidenedWhole) {
  const ConvParams conv = {{1, 64, 300, 300}, {1, 64, 1, 1}, {{}, {}}};
  EXPECT_LT(MeasureWidenedElements(*Conv::Create(conv), conv.x, conv.w), ElementCount(conv.x));
  for (const bool transpose_w : {false, true}) {
    const MatMulParams matmul = {.x = {1, 1100}, .w = {1100, 1100}, .transpose_w = transpose_w};
    EXPECT_LT(MeasureWidenedElements(*MatMul::Create(matmul), matmul.x, matmul.w),
              ElementCount(matmul.w) / 2);
  }
}

TEST(SlicesTest, WideWindowIsNotSplitToWidenLess) {
  const Window window = {.kernel = 2, .dilation = 4'500'000};
  const ConvParams conv = {{1, 1, 4'500'100}, {3, 1, 2}, {window}};
  EXPECT_EQ(MeasureWidenedElements(*Conv::Create(conv), conv.x, conv.w), ElementCount(conv.x));
}

TEST(CancellationTest, StopsEveryThreadOfParallelPass) {
  std::atomic<int64_t> visited_count = 0;
  constexpr int64_t kCount = int64_t{1} << 40;
  const absl::Status status = RunCancellably(
      [&] { return visited_count > kWorkPerPoll; },
      [&] {
        // The enclosing predicate applies within a call that has its own.
        return RunCancellably([] { return false; },
                              [&] {
                                ForEachBlock(kCount, 1,
                                             [&](int /*shard*/, int64_t /*first*/, int64_t size) {
                                               visited_count += size;
                                             });
                                return absl::OkStatus();
                              });
      });
  EXPECT_TRUE(absl::IsCancelled(status));
  EXPECT_LT(visited_count, 128 * kWorkPerPoll);
}

}  // namespace
}  // namespace verifyop::core
