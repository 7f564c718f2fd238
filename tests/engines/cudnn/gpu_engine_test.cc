#include "tests/engines/cudnn/gpu_engine_test.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "engines/cudnn/engine.h"
#include "engines/ops/conv.h"
#include "engines/ops/map.h"
#include "engines/ops/matmul.h"
#include "engines/ops/normalize.h"
#include "engines/ops/pool.h"
#include "engines/ops/reduce.h"
#include "engines/ops/softmax.h"
#include "gmock/gmock.h"
#include "tests/core_support/checks.h"
#include "tests/engines/agreement.h"

namespace verifyop::core {

void GpuEngineTest::SetUp() {
  absl::StatusOr<std::unique_ptr<GpuDevice>> device = GetParam()();
  if (!device.ok()) GTEST_SKIP() << device.status().message();
  std::vector<std::string> warnings;
  engine_ = MakeGpuEngine(*std::move(device), warnings).value();
  EXPECT_THAT(warnings, testing::IsEmpty());
}

namespace {

DType PickFloatDType(TestRandom& rng) { return rng.NextBool() ? DType::kF32 : DType::kF64; }

std::vector<Tensor> MakeRandomOperands(const Shape& x, const Shape& w, const Shape& bias,
                                       DType dtype) {
  return {MakeUniform(x, 1, -1, 1, dtype), MakeUniform(w, 2, -1, 1, dtype),
          bias.empty() ? Tensor() : MakeUniform(bias, 3, -1, 1, dtype)};
}

// Returns random parameters whose pads may be asymmetric, wider than the kernel or, if transposed,
// negative.
ConvParams MakeIrregularConvParams(TestRandom& rng) {
  ConvParams params = {.groups = rng.NextInt(1, 3), .transposed = rng.NextBool()};
  const int64_t in_channels = rng.NextInt(1, 3);
  const int64_t out_channels = rng.NextInt(1, 3);
  params.x = {rng.NextInt(1, 2), params.groups * in_channels};
  params.w = params.transposed ? Shape{params.x[1], out_channels}
                               : Shape{params.groups * out_channels, in_channels};
  for (int64_t axes = rng.NextInt(1, 3), axis = 0; axis < axes; ++axis) {
    const int64_t min_pad = params.transposed ? -2 : 0;
    const int64_t begin = rng.NextInt(min_pad, 4);
    params.windows.push_back({rng.NextInt(1, 3), rng.NextInt(1, 4), rng.NextInt(1, 2), begin,
                              rng.NextBool() ? begin : rng.NextInt(min_pad, 4)});
    params.x.push_back(rng.NextInt(1, 9 / axes));
    params.w.push_back(params.windows.back().kernel);
  }
  return params;
}

TEST_P(GpuEngineTest, ConvMatchesReference) {
  int valid_count = 0;
  int run_count = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    const ConvParams params = MakeIrregularConvParams(rng);
    const absl::StatusOr<PrimitivePtr> conv = Conv::Create(params);
    if (!conv.ok()) continue;  // The kernel exceeds the padded input.
    const Shape bias = rng.NextBool() ? Shape{(*conv)->shape()[1]} : Shape{};
    ++valid_count;
    run_count +=
        RunAndExpectAgreement(*engine_, *conv,
                              MakeRandomOperands(params.x, params.w, bias, PickFloatDType(rng)))
            ? 1
            : 0;
  }
  EXPECT_GT(valid_count, 250);
  EXPECT_GT(run_count, valid_count * 9 / 10);
}

// By default cuDNN and cuBLAS would use TF32 or Winograd for these shapes.
TEST_P(GpuEngineTest, KeepsFullPrecisionAtTf32AndWinogradSizes) {
  const ConvParams conv = {{1, 32, 8, 8}, {32, 32, 5, 5}, Windows(2, {5, 1, 1, 2, 2})};
  EXPECT_TRUE(RunAndExpectAgreement(*engine_, Conv::Create(conv).value(),
                                    MakeRandomOperands(conv.x, conv.w, {}, DType::kF32)));
  const MatMulParams matmul = {{64, 128}, {128, 64}};
  EXPECT_TRUE(RunAndExpectAgreement(*engine_, MatMul::Create(matmul).value(),
                                    MakeRandomOperands(matmul.x, matmul.w, {}, DType::kF32)));
}

TEST_P(GpuEngineTest, MatMulMatchesReferenceForAllBroadcastsAndTransposes) {
  constexpr int kAxes = 3;
  // Two bits for the transposes, then two for each batch axis: whether x and w have it.
  for (unsigned bits = 0; bits < 4U << (2 * kAxes); ++bits) {
    SCOPED_TRACE(bits);
    TestRandom rng(bits);
    MatMulParams params = {.transpose_x = (bits & 1U) != 0, .transpose_w = (bits & 2U) != 0};
    for (unsigned axis = 0; axis < kAxes; ++axis) {
      params.x.push_back((bits >> (2 + 2 * axis) & 1U) != 0 ? 2 + axis % 2 : 1);
      params.w.push_back((bits >> (3 + 2 * axis) & 1U) != 0 ? 2 + axis % 2 : 1);
    }
    const int64_t depth = rng.NextInt(1, 9);
    for (auto [shape, depth_first] :
         {std::pair{&params.x, params.transpose_x}, {&params.w, !params.transpose_w}}) {
      shape->push_back(rng.NextInt(1, 5));
      shape->insert(shape->end() - (depth_first ? 1 : 0), depth);
    }
    params.bias = rng.NextBool() ? MatMul::Create(params).value()->shape() : Shape{};
    for (int64_t& size : params.bias) size = rng.NextBool() ? 1 : size;
    EXPECT_TRUE(RunAndExpectAgreement(
        *engine_, MatMul::Create(params).value(),
        MakeRandomOperands(params.x, params.w, params.bias, PickFloatDType(rng))));
  }
}

// Returns random parameters for adaptive pooling, or for pooling with asymmetric pads and ceil
// mode.
PoolParams MakeIrregularPoolParams(TestRandom& rng) {
  PoolParams params = {Shape(rng.NextInt(0, 2), 2), PickFloatDType(rng),
                       static_cast<PoolKind>(rng.NextInt(0, 4))};
  const bool adaptive = rng.NextInt(0, 5) == 0;
  for (int64_t axes = rng.NextInt(1, 3); axes > 0; --axes) {
    const int64_t kernel = rng.NextInt(1, 3);
    const Window window = {kernel, rng.NextInt(1, 3), rng.NextInt(0, 9) == 0 ? 2 : 1,
                           rng.NextInt(0, kernel - 1), rng.NextInt(0, kernel - 1)};
    params.x.push_back(rng.NextInt(5, 8));
    params.output_sizes.push_back(adaptive ? rng.NextInt(1, 2)
                                           : window.GetOutputSize(params.x.back()) +
                                                 rng.NextInt(0, 4) / 4);
    if (!adaptive) params.windows.push_back(window);
  }
  return params;
}

TEST_P(GpuEngineTest, PoolMatchesReference) {
  int run_count = 0;
  for (uint64_t seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    const PoolParams params = MakeIrregularPoolParams(rng);
    // Inputs are negative so that zero padding would change a maximum.
    const Tensor x = MakeUniform(params.x, seed, -2, -1, params.dtype);
    run_count += RunAndExpectAgreement(*engine_, Pool::Create(params).value(), {x}) ? 1 : 0;
  }
  EXPECT_GT(run_count, 450);
}

TEST_P(GpuEngineTest, RowWisePrimitivesMatchReference) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    const RowSpec rows = {rng.NextInt(1, 5), rng.NextInt(1, seed % 4 == 0 ? 1500 : 40),
                          PickFloatDType(rng)};
    const Tensor x = MakeUniform({rows.count, rows.length}, seed, -2, 2, rows.dtype);
    const NormalizeParams norm = {1e-3, rng.NextBool(), rng.NextBool()};
    for (const PrimitivePtr& primitive :
         std::vector<PrimitivePtr>{std::make_shared<Softmax>(rows, rng.NextBool()),
                                   std::make_shared<Normalize>(rows, norm),
                                   std::make_shared<Reduce>(rows, static_cast<Reduction>(seed % 6)),
                                   std::make_shared<RunningSum>(rows)})
      EXPECT_TRUE(RunAndExpectAgreement(*engine_, primitive, {x}));
  }
}

TEST_P(GpuEngineTest, HugePaddingIsUnimplemented) {
  constexpr int64_t kLargeOffset = 100'000'000;
  const ConvParams params = {
      {1, 1, 2}, {1, 1, 1}, {{.stride = kLargeOffset, .begin = kLargeOffset}}};
  EXPECT_FALSE(RunAndExpectAgreement(*engine_, Conv::Create(params).value(),
                                     MakeRandomOperands(params.x, params.w, {}, DType::kF32)));
}

// Larger than the staging buffers, and not a multiple of their size.
TEST_P(GpuEngineTest, LargeTensorSurvivesTransfers) {
  const Tensor x = MakeUniform({1'234'567}, 1, -1, 1, DType::kF64);
  const MapParams params = {.function = ElementwiseFunction::kNeg,
                            .operands = {{x.shape(), x.dtype()}},
                            .dtype = x.dtype()};
  const PrimitivePtr negate = Map::Create(params).value();
  const Tensor negated = engine_->Run(*negate, {&x, 1}).value();
  EXPECT_TRUE(engine_->Run(*negate, {&negated, 1})->ToVector() == x.ToVector());
}

TEST(GpuSelfTest, DisablesOnlyTheMappingThatFails) {
  std::vector<std::string> warnings;
  const auto round_to_tf32 = [](std::vector<double>& c) {
    for (double& value : c) value = kF16.Round(value);
  };
  const std::unique_ptr<Engine> engine =
      MakeGpuEngine(MakeEmulatedDevice({.edit_product = round_to_tf32}), warnings).value();
  EXPECT_THAT(warnings, testing::ElementsAre(testing::StartsWith("matmul in f32: its matmul gives"),
                                             testing::StartsWith("matmul in f64")));
  const Tensor x = MakeUniform({2, 2}, 1);
  EXPECT_FALSE(
      RunAndExpectAgreement(*engine, MatMul::Create({x.shape(), x.shape()}).value(), {x, x}));
  EXPECT_TRUE(RunAndExpectAgreement(*engine, std::make_shared<RunningSum>(RowSpec{2, 2}), {x}));
}

TEST(GpuResidencyTest, ResultIsNotUploadedAgain) {
  int upload_count = 0;
  std::vector<std::string> warnings;
  const std::unique_ptr<Engine> engine =
      MakeGpuEngine(MakeEmulatedDevice({.on_upload = [&] { ++upload_count; }}), warnings).value();
  upload_count = 0;
  const RunningSum sum({1, 3});
  Tensor x = MakeF32({1, 3}, {1, 1, 1});
  for (int step = 0; step < 3; ++step) x = engine->Run(sum, {&x, 1}).value();
  EXPECT_EQ(upload_count, 1);
  EXPECT_THAT(x.ToVector(), testing::ElementsAre(1, 4, 10));
}

absl::StatusOr<std::unique_ptr<GpuDevice>> MakeDefaultEmulator() { return MakeEmulatedDevice(); }

INSTANTIATE_TEST_SUITE_P(Emulated, GpuEngineTest, testing::Values(MakeDefaultEmulator));

}  // namespace
}  // namespace verifyop::core
