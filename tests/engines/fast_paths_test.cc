// Compares each fast path with its straightforward implementation.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "engines/blocks.h"
#include "engines/ops/conv.h"
#include "engines/ops/gather.h"
#include "engines/ops/grid_sample.h"
#include "engines/ops/matmul.h"
#include "engines/ops/resample.h"
#include "engines/ops/softmax.h"
#include "engines/program/integers.h"
#include "engines/program/tiles.h"
#include "server/judge/diff.h"
#include "tests/core_support/checks.h"
#include "tests/engines/agreement.h"

namespace verifyop::core {
namespace {

TEST(SimdLoopsTest, ReductionsMatchScalarLoops) {
  for (int64_t count = 0; count < 70; ++count) {
    std::vector<double> x = MakeUniform({count}, count, -99, 99, DType::kI32).ToVector();
    EXPECT_EQ(ComputeSum(x), std::accumulate(x.begin(), x.end(), 0.0));
    EXPECT_EQ(ComputeMax(x), x.empty() ? -kInf : std::ranges::max(x));
    for (double& element : x) {
      const double original = std::exchange(element, NAN);
      EXPECT_TRUE(std::isnan(ComputeMax(x)));
      element = kInf;
      EXPECT_EQ(ComputeMax(x), kInf);
      element = original;
    }
  }
}

TEST(BlocksTest, VisitsEachElementOnceInWholeRows) {
  for (const int64_t row : {1, 7, 384, 1024, 1500}) {
    std::vector<int> visits(row * 301);
    const auto visit = [&](int /*shard*/, int64_t first, int64_t size) {
      EXPECT_LE(size, kBlockSize);
      EXPECT_TRUE(row > kBlockSize || size % row == 0);
      for (int64_t i = first; i < first + size; ++i) ++visits[i];
    };
    ForEachBlock(std::ssize(visits), 1, visit, row);
    EXPECT_EQ(std::ranges::count(visits, 1), std::ssize(visits));
  }
}

TEST(CompareTest, MatchesScalarComparison) {
  const Tensor expected = MakeUniform({500, 333}, 1);
  const Tensor allowance = MakeUniform(expected.shape(), 2, 1e-4, 1e-3);
  for (const int64_t period : {1, 700, 50000}) {
    const Tensor actual = TransformElements(expected, [=](int64_t i, double y) {
      return i % period == period / 2 ? y + 1e-3 * std::sin(i) : y;
    });
    std::vector<std::pair<double, int64_t>> ratios;
    double max_ulp = 0;
    for (int64_t i = 0; i < actual.size(); ++i) {
      const double error = std::abs(actual.At(i) - expected.At(i));
      if (error > 0) ratios.emplace_back(error / allowance.At(i), i);
      max_ulp = std::max(max_ulp, error / kF32.Ulp(expected.At(i)));
    }
    std::ranges::sort(ratios, std::greater());
    const TensorComparison comparison = CompareTensors(actual, expected, allowance, kF32, kF32);
    EXPECT_EQ(comparison.diff.max_ulp, max_ulp);
    EXPECT_EQ(comparison.diff.outside_allowance,
              std::ranges::count_if(ratios, [](const auto& element) { return element.first > 1; }));
    ASSERT_EQ(comparison.worst_indices.size(), std::min<size_t>(ratios.size(), 8));
    for (size_t i = 0; i < comparison.worst_indices.size(); ++i)
      EXPECT_EQ(comparison.worst_indices[i], ratios[i].second);
  }
}

TEST(CompareTest, IdenticalBlocksContributeToStatistics) {
  const Tensor expected = TransformElements(MakeUniform({5000}, 1), [](int64_t i, double y) {
    return i % 7 == 0 ? 0 : i == 2000 ? kInf : y;
  });
  const Tensor actual =
      TransformElements(expected, [](int64_t i, double y) { return i == 4999 ? y + 1 : y; });
  double sum_of_squares = 0;
  for (const double y : expected.ToVector()) sum_of_squares += std::isfinite(y) ? y * y : 0;
  const TensorComparison comparison =
      CompareTensors(actual, expected, MakeFilled({5000}, 0), kF32, kF32);
  EXPECT_EQ(comparison.diff.outside_allowance, 1);
  EXPECT_NEAR(comparison.diff.nmse * sum_of_squares, 1, 1e-6);
  EXPECT_EQ(comparison.nonzero_count, 5000 - 715 - 1);
  EXPECT_EQ(comparison.peak, ComputeMagnitudeStats(expected).max_abs);
}

TEST(ReadTest, BatchedF16ReadMatchesSingleElementReads) {
  std::vector<uint16_t> bits(1 << 16);
  std::iota(bits.begin(), bits.end(), 0);
  const Tensor all = Tensor::Borrow(DType::kF16, {std::ssize(bits)}, bits.data());
  std::vector<double> values(bits.size() - 1);
  all.Read(1, values);
  for (int64_t i = 1; i < all.size(); ++i)
    ASSERT_TRUE(std::isnan(all.At(i)) ? std::isnan(values[i - 1]) : values[i - 1] == all.At(i));
}

TEST(FormatTest, RoundMatchesDivisionByUlp) {
  TestRandom rng(4);
  for (int round = 0; round < 20000; ++round) {
    const double x = std::ldexp(
        rng.NextInt(-5000, 5000),
        static_cast<int>(rng.NextBool() ? rng.NextInt(-1080, 1010) : rng.NextInt(-40, 10)));
    for (const FloatFormat& format : {kF64, kF32, kTf32, kF16, kBF16})
      ASSERT_EQ(format.Round(x), std::rint(x / format.Ulp(x)) * format.Ulp(x));
  }
}

TEST(ProductTest, IntermediateProductsDoNotOverflow) {
  const auto product = [](const std::vector<double>& x) {
    return ComputeReduction(Reduction::kProduct, x);
  };
  EXPECT_EQ(product({0x1p400, 0x1p1000, 0x1p400, 3, 0x1p-1070, 0x1p-730}), 3);
  EXPECT_EQ(product({0x1p-400, 0x1p-1070, 5, 0x1p1000, 0x1p470}), 5);
  EXPECT_EQ(product({0x1p400, 0x1p1000}), kInf);
  EXPECT_EQ(product({0x1p1000, 0x1p1000, 0}), 0);
  EXPECT_TRUE(std::isnan(product({0, 2, kInf})));
}

TEST(SoftmaxProbabilitiesTest, EstimateIsTightLowerBound) {
  std::vector<double> x = MakeUniform({500}, 5, -90, 3).ToVector();
  x.insert(x.end(), {3, -kInf});
  std::vector<double> probabilities(x.size());
  ComputeProbabilities(x, 3, 4, /*approximate=*/true, probabilities);
  for (size_t k = 0; k < x.size(); ++k) {
    ASSERT_LE(probabilities[k], std::exp(x[k] - 4) * (1 + 1e-12));
    ASSERT_GE(probabilities[k], std::exp(x[k] - 4) - 1e-3);
  }
}

TEST(GatherTest, BatchMatchesSingleElementResults) {
  // x is [4, 5, 6], and each of 3 x 7 tuples picks along its last two axes.
  const IndexMapping indexing = {{4, 3, 7}, {30, 0, 0}, {0, 14, 2}, {{5, 6}, {6, 1}}};
  const Tensor x = MakeUniform({4, 5, 6}, 1);
  for (int round = 0; round < 20; ++round) {
    const double index_limit = round % 2 == 0 ? 4.9 : 7;
    const Tensor indices = MakeUniform({3, 7, 2}, round, -index_limit, index_limit, DType::kI64);
    std::vector<double> expected;
    bool in_range = true;
    for (int64_t i = 0; i < ElementCount(indexing.shape); ++i) {
      const auto row = static_cast<int64_t>(indices.At(i % 21 * 2));
      const auto column = static_cast<int64_t>(indices.At(i % 21 * 2 + 1));
      const bool inside = row >= -5 && row < 5 && column >= -6 && column < 6;
      expected.push_back(inside ? x.At(i / 21 * 30 + (row + 5) % 5 * 6 + (column + 6) % 6) : 0);
      in_range = in_range && inside;
    }
    EXPECT_EQ(ComputeReferenceLazily(std::make_shared<Gather>(indexing), {x, indices}).ToVector(),
              expected);
    EXPECT_EQ(indexing.AllInRange(indices), in_range);
  }
}

const SumOfProducts& AsSumOfProducts(const PrimitivePtr& primitive) {
  return dynamic_cast<const SumOfProducts&>(*primitive);
}

// Returns a random MatMul or Conv that reduces over `channels`, and the shapes of its x, w and
// bias.
std::pair<PrimitivePtr, std::array<Shape, 3>> MakeRandomProduct(TestRandom& rng, int64_t channels) {
  if (rng.NextBool()) {
    const MatMulParams params = {{5, channels}, {channels, 9}, {1, 9}};
    return {MatMul::Create(params).value(), {params.x, params.w, params.bias}};
  }
  const bool transposed = rng.NextBool();
  const ConvParams params = {{1, channels, 40},
                             transposed ? Shape{channels, 2, 5} : Shape{2, channels, 5},
                             {{5, 1, 1, 2, 2}},
                             1,
                             transposed};
  return {Conv::Create(params).value(), {params.x, params.w, {2}}};
}

void ExpectTiledMatchesReference(const PrimitivePtr& product, const std::array<Shape, 3>& shapes,
                                 int seed) {
  // An infinite weight must not be multiplied by padding, which would produce NaN.
  const std::vector<Tensor> inputs = {
      MakeUniform(shapes[0], seed, 1, 2, DType::kF64),
      TransformElements(MakeUniform(shapes[1], seed + 1),
                        [](int64_t i, double w) { return i == 0 ? kInf : w; }),
      seed % 3 == 0 ? Tensor() : MakeUniform(shapes[2], seed + 2)};
  EXPECT_EQ(ComputeReferenceInTiles(AsSumOfProducts(product), inputs).ToVector(),
            ComputeReferenceLazily(product, inputs).ToVector());
}

TEST(TilesTest, TiledResultIsBitIdenticalToReference) {
  TestRandom rng(5);
  for (int round = 0; round < 60; ++round) {
    const int64_t groups = rng.NextInt(1, 3);
    const int64_t channels = rng.NextInt(1, 20);
    const int64_t filters = rng.NextInt(1, 5);
    const bool transposed = rng.NextBool();
    const auto make_window = [&] {
      return Window{3, rng.NextInt(1, 3), rng.NextInt(1, 2), rng.NextInt(0, 2), 1};
    };
    const ConvParams conv = {{2, groups * channels, rng.NextInt(5, 14), rng.NextInt(5, 14)},
                             transposed ? Shape{groups * channels, filters, 3, 3}
                                        : Shape{groups * filters, channels, 3, 3},
                             {make_window(), make_window()},
                             groups,
                             transposed};
    ExpectTiledMatchesReference(Conv::Create(conv).value(), {conv.x, conv.w, {groups * filters}},
                                round);

    const int64_t rows = rng.NextInt(1, 200);
    MatMulParams matrices = {{rng.NextBool() ? 2 : 1, rows, channels},
                             {rng.NextBool() ? 2 : 1, channels, filters},
                             {1, rng.NextBool() ? rows : 1, rng.NextBool() ? filters : 1},
                             rng.NextBool(),
                             rng.NextBool()};
    if (matrices.transpose_x) std::swap(matrices.x[1], matrices.x[2]);
    if (matrices.transpose_w) std::swap(matrices.w[1], matrices.w[2]);
    ExpectTiledMatchesReference(MatMul::Create(matrices).value(),
                                {matrices.x, matrices.w, matrices.bias}, round);
  }
}

TEST(IntegersTest, DigitDecomposedSumsAreExact) {
  TestRandom rng(1);
  for (int round = 0; round < 40; ++round) {
    const auto [product, shapes] = MakeRandomProduct(rng, rng.NextInt(1, 1500));
    // Operands of one sign give the largest partial sums.
    const double min_value = rng.NextBool() ? -255 : 250;
    const std::vector<Tensor> inputs = {
        MakeUniform(shapes[0], round, min_value, 255, DType::kI32),
        MakeUniform(shapes[1], round + 1, min_value, 255, DType::kI32),
        MakeUniform(shapes[2], round + 2, -1e6, 1e6, DType::kI32)};
    EXPECT_EQ(RunWithDigitSplitting(AsSumOfProducts(product), inputs, *GetCpuOnlyResources().cpu)
                  .value()
                  .ToVector(),
              ComputeReferenceLazily(product, inputs).ToVector());
  }
}

TEST(IntegersTest, LargeOperandsAreUnimplemented) {
  const PrimitivePtr product = MatMul::Create({{2, 64}, {64, 2}}).value();
  const std::vector<Tensor> inputs = {MakeFilled({2, 64}, 3, DType::kI32),
                                      MakeFilled({64, 2}, 1e6, DType::kI32)};
  EXPECT_TRUE(absl::IsUnimplemented(
      RunWithDigitSplitting(AsSumOfProducts(product), inputs, *GetCpuOnlyResources().cpu)
          .status()));
}

TEST(TermNormTest, EstimateIsWithinMaxOverestimateFactor) {
  const ComputeFn compute = MakeComputeFn({.engine = GetCpuOnlyResources().cpu});
  TestRandom rng(2);
  int estimated_count = 0;
  for (int round = 0; round < 60; ++round) {
    const int64_t channels = rng.NextBool() ? rng.NextInt(1, 40) : rng.NextInt(60, 600);
    const auto [product, shapes] = MakeRandomProduct(rng, channels);
    // Worst cases for the estimate: identical terms, and nonzero values only in the first channels.
    const int64_t nonzero_count = rng.NextBool() ? ElementCount(shapes[0]) : 40;
    const std::vector<Tensor> inputs = {
        GenerateTensor(shapes[0], [=](int64_t i) { return i < nonzero_count ? 1 : 0; }),
        MakeFilled(shapes[1], 1), MakeFilled(shapes[2], 1)};
    const SumOfProducts::TermNormEstimate estimate =
        AsSumOfProducts(product)
            .EstimateTermNorm(inputs, ComputeReferenceLazily(product, inputs), compute)
            .value();
    if (!estimate.term_norm.present()) continue;
    ++estimated_count;
    const Tensor term_norm = product->ComputeTermNorm(inputs, compute).value();
    for (int64_t i = 0; i < term_norm.size(); ++i)
      ASSERT_LE(estimate.term_norm.At(i),
                1.0001 * estimate.max_overestimate_factor * term_norm.At(i));
  }
  EXPECT_GT(estimated_count, 30);
}

// Expects the same values and error bounds from single-element and batched evaluation. Elements of
// one batch may have different tap counts.
void ExpectSingleElementsMatchBatch(const PrimitivePtr& primitive,
                                    const std::vector<Tensor>& inputs) {
  const Tensor expected = ComputeReferenceLazily(primitive, inputs);
  const std::vector<double> values = expected.ToVector();
  const std::vector<double> bounds = ComputeElementErrorBounds(*primitive, inputs, Precision::kF16);
  const std::vector<Tensor> exact(inputs.size());
  for (int64_t i = 0; i < expected.size(); ++i) {
    double bound = 0;
    primitive->ComputeErrorBound({inputs, exact, GetArithmeticModel(Precision::kF16)}, i,
                                 {&bound, 1});
    ASSERT_EQ(expected.At(i), values[i]);
    ASSERT_EQ(bound, bounds[i]);
  }
}

TEST(InterpolationTest, BatchMatchesSingleElementResults) {
  TestRandom rng(3);
  for (int round = 0; round < 60; ++round) {
    const InterpolationFilter filter = {static_cast<Interpolation>(round % 3)};
    const Shape x = {2, 2, rng.NextInt(1, 30), rng.NextInt(1, 30)};
    const Shape grid = {2, 5, 7, 2};
    ExpectSingleElementsMatchBatch(
        GridSample::Create({x, grid, filter, static_cast<PadMode>(round % 4), rng.NextBool()})
            .value(),
        {MakeUniform(x, round), MakeUniform(grid, round + 1, -1.5, 1.5)});
    const ResampleParams params = {
        .x = x,
        .axis = static_cast<size_t>(rng.NextInt(2, 3)),
        .sampling = {11, 0.7, 0.5, -0.5},
        .options = {.filter = filter,
                    .drops_outside = rng.NextBool(),
                    .fill = rng.NextBool() ? std::optional(9.0) : std::nullopt}};
    ExpectSingleElementsMatchBatch(Resample::Create(params).value(), {MakeUniform(x, round)});
  }
}

}  // namespace

}  // namespace verifyop::core
