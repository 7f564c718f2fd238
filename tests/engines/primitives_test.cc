// Tests that oneDNN stays within the error bounds of the elementwise, row-wise and spatial
// primitives, and that those bounds are tight.

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <memory>

#include "engines/ops/map.h"
#include "engines/ops/normalize.h"
#include "engines/ops/pool.h"
#include "engines/ops/reduce.h"
#include "engines/ops/resample.h"
#include "engines/ops/softmax.h"
#include "engines/program/run.h"
#include "tests/core_support/checks.h"
#include "tests/engines/agreement.h"

namespace verifyop::core {
namespace {

int CountAgreeingRun(const PrimitivePtr& primitive, const std::vector<Tensor>& inputs) {
  return RunAndExpectAgreement(*GetCpuOnlyResources().cpu, primitive, inputs) ? 1 : 0;
}

PrimitivePtr MakeMapPrimitive(ElementwiseFunction function, const std::vector<Tensor>& inputs) {
  MapParams params = {function, 0.25, 0.75};
  if (function == ElementwiseFunction::kLog) params.alpha = 0;
  for (const Tensor& input : inputs) params.operands.push_back({input.shape()});
  return Map::Create(params).value();
}

std::vector<ElementwiseFunction> ListAllFunctions() {
  std::vector<ElementwiseFunction> all;
  for (int i = 0; i <= static_cast<int>(ElementwiseFunction::kSelect); ++i)
    all.push_back(static_cast<ElementwiseFunction>(i));
  return all;
}

TEST(MapTest, AgreesWithOneDnn) {
  TestRandom rng(1);
  int run_count = 0;
  for (const ElementwiseFunction function : ListAllFunctions()) {
    for (const double scale : {0.01, 1.0, 5.0, 40.0}) {
      const bool positive =
          function == ElementwiseFunction::kLog || function == ElementwiseFunction::kSqrt;
      const Shape shape = {rng.NextInt(1, 5), rng.NextInt(1, 40), rng.NextInt(1, 40)};
      std::vector<Tensor> inputs = {MakeUniform(shape, run_count, positive ? 1e-3 : -scale, scale)};
      while (std::ssize(inputs) < GetFunctionDef(function).arity) {
        Shape other = shape;
        for (int64_t& size : other) size = rng.NextBool() ? size : 1;
        inputs.push_back(MakeUniform(other, run_count + inputs.size()));
      }
      run_count += CountAgreeingRun(MakeMapPrimitive(function, inputs), inputs);
    }
  }
  EXPECT_GE(run_count, 100);
}

TEST(MapTest, F32ErrorBoundsAreWithinOneTenthPercent) {
  for (const ElementwiseFunction function : ListAllFunctions()) {
    if (function == ElementwiseFunction::kRequantize)
      continue;  // Its bound is one quantization step.
    std::vector<Tensor> inputs = {MakeF32({3}, {0.7, 1.9, 3.3}), MakeF32({3}, {0.4, 1.1, 2}),
                                  MakeF32({}, {1})};
    inputs.resize(GetFunctionDef(function).arity);
    const PrimitivePtr map = MakeMapPrimitive(function, inputs);
    const std::vector<double> bounds = ComputeElementErrorBounds(*map, inputs);
    for (int64_t i = 0; i < 3; ++i) {
      const double y = ComputeReferenceLazily(map, inputs).At(i);
      // Outside the function's domain, the bound is zero.
      EXPECT_LE(bounds[i], std::isnan(y) ? 0 : 1e-3 * std::abs(y)) << map->name();
    }
  }
}

TEST(RowWiseTest, AgreesWithOneDnn) {
  TestRandom rng(2);
  int run_count = 0;
  for (int round = 0; round < 40; ++round) {
    const RowSpec rows = {rng.NextInt(1, 5),
                          rng.NextBool() ? rng.NextInt(2, 20) : rng.NextInt(21, 1500)};
    const auto low = static_cast<double>(rng.NextInt(-8, 1));
    const std::vector<Tensor> x = {MakeUniform({rows.count, rows.length}, round, low, 3)};
    run_count += CountAgreeingRun(std::make_shared<Softmax>(rows, rng.NextBool()), x);
    run_count += CountAgreeingRun(
        std::make_shared<Normalize>(rows, NormalizeParams{1e-5, rng.NextBool()}), x);
    run_count +=
        CountAgreeingRun(std::make_shared<Reduce>(rows, static_cast<Reduction>(round % 4)), x);
  }
  EXPECT_EQ(run_count, 120);
}

TEST(RowWiseTest, ReadsLongRowOnceForAllBlocks) {
  constexpr int64_t kLength = 50000;
  std::atomic<int64_t> read_count = 0;
  const Tensor x = Tensor::MakeLazy({kLength}, [&](int64_t /*first*/, std::span<double> values) {
    std::ranges::fill(values, 3);
    read_count += std::ssize(values);
  });
  const Tensor y =
      ComputeReferenceLazily(std::make_shared<Softmax>(RowSpec{1, kLength}, false), {x})
          .ConvertTo(DType::kF64);
  EXPECT_EQ(read_count, kLength);
  EXPECT_DOUBLE_EQ(y.At(kLength - 1), 1.0 / kLength);
}

TEST(RowWiseTest, RowCacheDistinguishesInputs) {
  const PrimitivePtr sums = std::make_shared<RunningSum>(RowSpec{1, 2000});
  EXPECT_EQ(ComputeReferenceLazily(sums, {MakeFilled({2000}, 1)}).At(1999), 2000);
  EXPECT_EQ(ComputeReferenceLazily(sums, {MakeFilled({2000}, 2)}).At(1999), 4000);
}

TEST(PoolTest, AgreesWithOneDnn) {
  constexpr std::array kPoolings = {PoolKind::kMax, PoolKind::kMeanExcludePadding,
                                    PoolKind::kMeanIncludePadding, PoolKind::kMeanFullKernel};
  TestRandom rng(3);
  int run_count = 0;
  for (int round = 0; round < 300; ++round) {
    PoolParams params = {.x = {rng.NextInt(1, 2), rng.NextInt(1, 9)},
                         .pooling = kPoolings[round % 4]};
    for (int64_t axes = rng.NextInt(1, 3); axes > 0; --axes) {
      Window window = {rng.NextInt(1, 4), rng.NextInt(1, 3), rng.NextInt(1, 2)};
      window.begin = rng.NextInt(0, window.kernel - 1);
      window.end = rng.NextInt(0, window.kernel - 1);
      params.x.push_back(rng.NextInt(7, 10));
      const int64_t positions = window.GetOutputSize(params.x.back());
      const bool exceeds_input =
          rng.NextInt(0, 3) == 0 && window.GetInputIndex(positions, 0) < params.x.back();
      params.output_sizes.push_back(positions + (exceeds_input ? 1 : 0));
      params.windows.push_back(window);
    }
    run_count += CountAgreeingRun(Pool::Create(params).value(), {MakeUniform(params.x, round)});
  }
  EXPECT_GE(run_count, 200);
}

TEST(ResampleTest, AgreesWithOneDnn) {
  TestRandom rng(4);
  int run_count = 0;
  for (int round = 0; round < 200; ++round) {
    ResampleParams params = {.x = {rng.NextInt(1, 4), rng.NextInt(1, 40), rng.NextInt(1, 20)},
                             .axis = static_cast<size_t>(rng.NextInt(0, 2))};
    const int64_t input_size = params.x[params.axis];
    const int64_t size = rng.NextBool() ? 2 * input_size : rng.NextInt(1, 50);
    params.sampling = {size, static_cast<double>(input_size) / static_cast<double>(size), 0.5,
                       -0.5};
    run_count += CountAgreeingRun(Resample::Create(params).value(), {MakeUniform(params.x, round)});
  }
  EXPECT_EQ(run_count, 200);
}

}  // namespace
}  // namespace verifyop::core
