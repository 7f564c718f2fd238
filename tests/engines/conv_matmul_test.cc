// Compares oneDNN with the float64 reference on seeded random shapes and parameters.

#include <gtest/gtest.h>

#include "engines/ops/conv.h"
#include "engines/ops/matmul.h"
#include "tests/core_support/checks.h"
#include "tests/engines/agreement.h"
#include "tests/engines/random_primitives.h"

namespace verifyop::core {
namespace {

TEST(OneDnnTest, ConvMatchesReference) {
  int run_count = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    const ConvParams params = MakeRandomConvParams(rng);
    const absl::StatusOr<PrimitivePtr> conv = Conv::Create(params);
    if (!conv.ok()) continue;  // The kernel exceeds the padded input.
    const Tensor bias = rng.NextBool() ? MakeUniform({(*conv)->shape()[1]}, seed + 2) : Tensor();
    run_count +=
        RunAndExpectAgreement(*GetCpuOnlyResources().cpu, *conv,
                              {MakeUniform(params.x, seed), MakeUniform(params.w, seed + 1), bias})
            ? 1
            : 0;
  }
  EXPECT_GT(run_count, 250);
}

// These shapes are large enough to use blocked channel layouts.
TEST(OneDnnTest, ImageConvMatchesReference) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    const bool depthwise = seed % 4 == 0;
    const int64_t groups = depthwise ? 136 : rng.NextInt(1, 2);
    const int64_t in_channels = depthwise ? 1 : seed % 4 == 1 ? 3 : 8;
    const int64_t out_channels = depthwise ? 1 : 8 * rng.NextInt(2, 4);
    const auto make_window = [&] {
      return Window{rng.NextInt(2, 5), rng.NextInt(1, 2), rng.NextInt(1, 2), rng.NextInt(0, 5),
                    rng.NextInt(0, 5)};
    };
    const Windows windows = {make_window(), make_window()};
    const ConvParams params = {
        {1, groups * in_channels, 48, 45},
        {groups * out_channels, in_channels, windows[0].kernel, windows[1].kernel},
        windows,
        groups};
    const PrimitivePtr conv = Conv::Create(params).value();
    const std::vector inputs = {
        MakeUniform(params.x, seed, -9, 9, DType::kI32).ConvertTo(DType::kF32),
        MakeUniform(params.w, seed + 1, -9, 9, DType::kI32).ConvertTo(DType::kF32),
        MakeUniform({groups * out_channels}, seed + 2, -9, 9, DType::kI32).ConvertTo(DType::kF32)};
    EXPECT_TRUE(GetCpuOnlyResources().cpu->Run(*conv, inputs).value().ToVector() ==
                ComputeReferenceLazily(conv, inputs).ToVector());
  }
}

// These shapes use a matrix product and col2im.
TEST(OneDnnTest, TransposedConvWithFewFiltersMatchesReference) {
  int run_count = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    ConvParams params = MakeRandomConvParams(rng);
    params.transposed = true;
    params.groups = 1;
    params.x[1] = params.w[0] = rng.NextInt(32, 40);
    params.w[1] = rng.NextInt(1, 7);
    params.x.back() += 16;
    const absl::StatusOr<PrimitivePtr> conv = Conv::Create(params);
    if (!conv.ok()) continue;
    const Tensor bias = rng.NextBool() ? MakeUniform({params.w[1]}, seed + 2) : Tensor();
    const std::vector inputs = {MakeUniform(params.x, seed), MakeUniform(params.w, seed + 1), bias};
    run_count += RunAndExpectAgreement(*GetCpuOnlyResources().cpu, *conv, inputs) ? 1 : 0;
  }
  EXPECT_GT(run_count, 30);
}

TEST(OneDnnTest, ChunkedLargeBatchConvMatchesReference) {
  for (const bool transposed : {false, true}) {
    const ConvParams params = {{7, 1, 30000},
                               transposed ? Shape{1, 16, 2} : Shape{16, 1, 2},
                               {{.kernel = 2}},
                               1,
                               transposed};
    const PrimitivePtr conv = Conv::Create(params).value();
    const std::vector inputs = {MakeUniform(params.x, 1), MakeUniform(params.w, 2),
                                MakeUniform({16}, 3)};
    const Tensor result = GetCpuOnlyResources().cpu->Run(*conv, inputs).value();
    const Tensor expected = ComputeReferenceLazily(conv, inputs);
    for (int64_t i = result.size() - 1; i >= 0; i -= 997)
      ASSERT_NEAR(result.At(i), expected.At(i), 1e-6);
  }
}

// Without these layouts or the padded copy, oneDNN's kernel is slower than the definition.
TEST(OneDnnTest, SingleChannelConvWithLongKernelRunsOnLibrary) {
  for (const ConvParams& params :
       {ConvParams{{1, 1, 64, 64}, {1, 1, 15, 15}, {{.kernel = 15}, {.kernel = 15}}},
        ConvParams{{1, 1, 900}, {1, 1, 601}, {{.kernel = 601, .begin = 300, .end = 300}}}}) {
    EXPECT_TRUE(RunAndExpectAgreement(*GetCpuOnlyResources().cpu, Conv::Create(params).value(),
                                      {MakeUniform(params.x, 1), MakeUniform(params.w, 2)}));
  }
}

TEST(OneDnnTest, DeclinesConvThatIsMostlyPadding) {
  const Window window = {.kernel = 200, .begin = 199, .end = 199};
  const ConvParams params = {{1, 1, 2, 2}, {1, 1, 200, 200}, {window, window}};
  EXPECT_FALSE(RunAndExpectAgreement(*GetCpuOnlyResources().cpu, Conv::Create(params).value(),
                                     {MakeUniform(params.x, 1), MakeUniform(params.w, 2)}));
}

TEST(OneDnnTest, MatMulMatchesReference) {
  int run_count = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    const MatMulParams params = MakeRandomMatMulParams(rng);
    const Tensor bias = params.bias.empty() ? Tensor() : MakeUniform(params.bias, seed + 2);
    run_count +=
        RunAndExpectAgreement(*GetCpuOnlyResources().cpu, MatMul::Create(params).value(),
                              {MakeUniform(params.x, seed), MakeUniform(params.w, seed + 1), bias})
            ? 1
            : 0;
  }
  EXPECT_GT(run_count, 180);  // Some broadcasts have only a reference kernel.
}

}  // namespace

}  // namespace verifyop::core
