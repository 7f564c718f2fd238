// Tests correct kernels whose errors are large or discrete, and a small fault in each of them.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

constexpr std::array<std::pair<Precision, DType>, 4> kPrecisionsAndDTypes = {
    {{Precision::kF32, DType::kF32},
     {Precision::kF16Acc32, DType::kF16},
     {Precision::kF16, DType::kF16},
     {Precision::kBF16, DType::kBF16}}};

Tensor StoreScaled(const Tensor& y, double factor, DType dtype) {
  return GenerateTensor(y.shape(), [&](int64_t i) { return factor * y.At(i); }, dtype);
}

TEST(CorrectKernelTest, SubnormalResultsMatchIfCorrectlyRounded) {
  const OpSpec spec = {"torch", "igamma"};
  const std::vector inputs = {MakeUniform({5000}, 1, 10.2, 10.8, DType::kF16),
                              MakeUniform({5000}, 2, 1, 1.1, DType::kF16)};
  const Tensor y =
      EvaluateOp(spec, {inputs[0].ConvertTo(DType::kF32), inputs[1].ConvertTo(DType::kF32)});
  for (const Precision precision : {Precision::kF16Acc32, Precision::kF16}) {
    const auto get_verdict = [&](double factor) {
      return CheckOrThrow(spec, inputs, StoreScaled(y, factor, DType::kF16), precision).verdict;
    };
    EXPECT_EQ(get_verdict(1), Verdict::kMatch);
    EXPECT_NE(get_verdict(1.1), Verdict::kMatch);
    EXPECT_NE(get_verdict(0), Verdict::kMatch);
  }
}

TEST(CorrectKernelTest, IncompleteGammaMayRoundItsExponentInF32) {
  const OpSpec spec = {"torch", "igamma"};
  for (const auto& [precision, dtype] : kPrecisionsAndDTypes) {
    const double min_a = dtype == DType::kF16 ? 1 : 20;
    const std::vector inputs = {MakeUniform({256}, 1, min_a, min_a + 4, dtype),
                                MakeUniform({256}, 2, 1, 1.3, dtype)};
    const auto run_kernel = [&](int64_t i) {
      const auto a = static_cast<float>(inputs[0].At(i));
      const auto x = static_cast<float>(inputs[1].At(i));
      float sum = 0;
      float term = 1 / a;
      for (int k = 1; k < 20; ++k) {
        sum += term;
        term *= x / (a + static_cast<float>(k));
      }
      return sum * std::exp(a * std::log(x) - x - std::log(std::tgamma(a)));
    };
    const Tensor y = GenerateTensor({256}, run_kernel);
    EXPECT_EQ(CheckOrThrow(spec, inputs, y.ConvertTo(dtype), precision).verdict, Verdict::kMatch);
    EXPECT_NE(CheckOrThrow(spec, inputs, StoreScaled(y, 1.02, dtype), precision).verdict,
              Verdict::kMatch);
  }
}

TEST(CorrectKernelTest, TrigammaByReflectionIsUndefinedOnlyAtPoles) {
  const OpSpec spec = {"torch", "polygamma", {{"n", int64_t{1}}}};
  const auto get_verdict = [&](const Tensor& x, Precision precision, double factor) {
    const Tensor reflected =
        EvaluateOp(spec, {GenerateTensor(x.shape(), [&](int64_t i) { return 1 - x.At(i); })});
    const auto run_kernel = [&](int64_t i) {
      constexpr float kPi = std::numbers::pi_v<float>;
      return std::pow(kPi / std::sin(kPi * static_cast<float>(x.At(i))), 2) - reflected.At(i);
    };
    const Tensor y = StoreScaled(GenerateTensor(x.shape(), run_kernel), factor, x.dtype());
    return CheckOrThrow(spec, {x}, y, precision).verdict;
  };
  for (const auto& [precision, dtype] : kPrecisionsAndDTypes) {
    const Tensor x = GenerateTensor(
        {64}, [](int64_t i) { return -0.03125 - static_cast<double>(i) / 16; }, dtype);
    EXPECT_EQ(get_verdict(x, precision, 1), Verdict::kMatch) << Name(precision);
    EXPECT_NE(get_verdict(x, precision, 1.02), Verdict::kMatch) << Name(precision);
  }
  EXPECT_EQ(get_verdict(MakeF32({3}, {-0.5, -3.0001, -6.9997}), Precision::kF32, 1),
            Verdict::kMatch);
  const Tensor poles = MakeF32({4}, {-0.5, -2, -5.000001, -7});
  EXPECT_EQ(get_verdict(poles, Precision::kF32, 1), Verdict::kInconclusive);
  EXPECT_EQ(get_verdict(poles, Precision::kF32, 1.02), Verdict::kMismatch);
}

// Samples a row of `width` pixels at every boundary between two of them. `select_index` converts
// the coordinate that a kernel in `dtype` computes to an index.
Verdict CheckNearestAtTies(int64_t width, Precision precision, DType dtype,
                           double (*select_index)(double)) {
  const FloatFormat format = GetFloatFormat(dtype);
  const auto size = static_cast<double>(width);
  const Tensor x = MakeUniform({1, 1, 1, width}, 1, -1, 1, dtype);
  const auto get_grid_value = [&](int64_t i) {
    return i % 2 == 1 ? 0 : static_cast<double>(i + 2) / size - 1;
  };
  const Tensor grid = GenerateTensor({1, 1, width - 1, 2}, get_grid_value, dtype);
  const auto sample = [&](int64_t i) {
    const double coordinate = (format.Round(format.Round(grid.At(2 * i) + 1) * size) - 1) / 2;
    return x.At(static_cast<int64_t>(std::clamp(select_index(coordinate), 0.0, size - 1)));
  };
  return CheckOrThrow({"torch", "grid_sample", {{"mode", "nearest"}}}, {x, grid},
                      GenerateTensor({1, 1, 1, width - 1}, sample, dtype), precision)
      .verdict;
}

TEST(CorrectKernelTest, NearestSampleMayDifferOnlyWhereRoundingCrossesTie) {
  for (const auto& [precision, dtype] : kPrecisionsAndDTypes) {
    SCOPED_TRACE(Name(precision));
    const auto round_to_even = [](double x) { return std::rint(x); };
    EXPECT_EQ(CheckNearestAtTies(dtype == DType::kBF16 ? 6 : 30, precision, dtype, round_to_even),
              Verdict::kMatch);
    // These coordinates are exact, so the rule for ties decides.
    EXPECT_EQ(CheckNearestAtTies(32, precision, dtype, round_to_even), Verdict::kMatch);
    EXPECT_EQ(CheckNearestAtTies(32, precision, dtype, [](double x) { return std::round(x); }),
              Verdict::kMismatch);
  }
  // Here f16 cannot resolve a pixel.
  EXPECT_NE(
      CheckNearestAtTies(1500, Precision::kF16, DType::kF16, [](double x) { return std::rint(x); }),
      Verdict::kMatch);
}

TEST(CorrectKernelTest, MlxScansAccumulateInResultDType) {
  for (const std::string op : {"logcumsumexp", "cumsum", "cumprod"}) {
    for (const auto& [precision, dtype] : kPrecisionsAndDTypes) {
      SCOPED_TRACE(absl::StrCat(op, " ", Name(precision)));
      const Tensor x = MakeUniform({16, 60}, 1, 0.8, 1.2, dtype);
      const FloatFormat format = GetFloatFormat(dtype);
      std::vector<double> y = x.ToVector();
      for (size_t i = 0; i < y.size(); ++i) {
        if (i % 60 == 0) continue;
        y[i] = format.Round(op == "cumsum"    ? y[i - 1] + y[i]
                            : op == "cumprod" ? y[i - 1] * y[i]
                                              : std::log(std::exp(y[i - 1]) + std::exp(y[i])));
      }
      const auto get_verdict = [&](double factor) {
        return CheckOrThrow({"mlx", op, {{"axis", int64_t{1}}}}, {x},
                            StoreScaled(MakeF32(x.shape(), y), factor, dtype), precision)
            .verdict;
      };
      EXPECT_EQ(get_verdict(1), Verdict::kMatch);
      EXPECT_NE(get_verdict(dtype == DType::kBF16 ? 1.06 : 1.02), Verdict::kMatch);
    }
  }
}

TEST(CorrectKernelTest, ProductWithDequantizedWeightsMayRoundActivations) {
  constexpr int64_t kBlockLength = 32;
  const Tensor x = MakeUniform({8, 256}, 1);
  const Tensor rounded = TransformElements(x, [&](int64_t i, double value) {
    double peak = 0;
    for (int64_t k = 0; k < kBlockLength; ++k)
      peak = std::max(peak, std::abs(x.At(i - i % kBlockLength + k)));
    return std::rint(value * 127 / peak) * peak / 127;
  });
  for (const std::string op : {"MatMul", "Gemm"}) {
    for (const Shape& scale_shape : {Shape{}, Shape{24}}) {
      Request request = {.nodes = {{{"onnx", "DequantizeLinear"}, {"w", "scale"}, {"real_w"}},
                                   {{"onnx", op}, {"x", "real_w"}, {"y"}}},
                         .inputs = {{"x", {rounded}},
                                    {"w", {MakeUniform({256, 24}, 2, -127, 127, DType::kI8)}},
                                    {"scale", {MakeUniform(scale_shape, 3, 0.01, 0.02)}}}};
      const Tensor y = CheckOrThrow(request).outputs[0].cpu.ToStored();
      request.inputs["x"] = {x};
      for (const auto& [precision, dtype] : kPrecisionsAndDTypes) {
        SCOPED_TRACE(absl::StrCat(op, " ", Name(precision)));
        request.precision = precision;
        request.actual = {{StoreScaled(y, 1, dtype)}};
        EXPECT_EQ(CheckOrThrow(request).verdict, Verdict::kMatch);
        request.actual = {{StoreScaled(y, 1.02, dtype)}};
        EXPECT_NE(CheckOrThrow(request).verdict, Verdict::kMatch);
      }
    }
  }
}

}  // namespace
}  // namespace verifyop::core
