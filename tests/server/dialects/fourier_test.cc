// The DFT agrees with its definition at every length, and its verdict is tight.

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <numbers>
#include <utility>
#include <vector>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

// Transforms the complex [1, n, 2] `x` as a matrix product that rounds to `precision`.
Tensor RunDirectDft(const Tensor& x, Precision precision) {
  const ArithmeticModel arithmetic = GetArithmeticModel(precision);
  const int64_t n = x.shape()[1];
  const std::vector<double> values = x.ToVector();
  const auto compute_element = [&](int64_t index) {
    double sum = 0;
    for (int64_t k = 0; k < n; ++k) {
      const double angle =
          -2 * std::numbers::pi * static_cast<double>(index / 2 * k % n) / static_cast<double>(n);
      const double cosine = arithmetic.factors.Round(std::cos(angle));
      const double sine = arithmetic.factors.Round(std::sin(angle));
      sum = arithmetic.sums.Round(sum + values[2 * k] * (index % 2 == 0 ? cosine : sine));
      sum = arithmetic.sums.Round(sum + values[2 * k + 1] * (index % 2 == 0 ? -sine : cosine));
    }
    return sum;
  };
  return GenerateTensor(x.shape(), compute_element, x.dtype());
}

TEST(FourierTest, AgreesWithDefinitionAtEveryLength) {
  for (int64_t n = 1; n <= 70; ++n) {
    const Tensor x = MakeUniform({1, n, 2}, n, -1, 1, DType::kF64);
    const Report report = CheckOrThrow({"onnx", "DFT"}, {x}, RunDirectDft(x, Precision::kF64));
    EXPECT_EQ(report.verdict, Verdict::kMatch) << n << report;
  }
}

TEST(FourierTest, RealInverseRestoresSignal) {
  for (const int64_t n : {1, 2, 7, 12, 10007}) {
    const Tensor x = MakeUniform({1, n, 1}, 1, -1, 1, DType::kF64);
    const Tensor spectrum = EvaluateOp({"onnx", "DFT", {{"onesided", 1}}}, {x});
    const Report report = CheckOrThrow({"onnx", "DFT", {{"onesided", 1}, {"inverse", 1}}},
                                       {spectrum, MakeFilled({}, n, DType::kI64)}, x);
    EXPECT_EQ(report.verdict, Verdict::kMatch) << n << report;
  }
}

TEST(FourierTest, AcceptsRoundedKernelAndRejectsLostSample) {
  constexpr int64_t kLength = 200;
  const auto get_tone = [](int64_t i) { return i % 2 == 0 ? 0.5 + std::sin(0.3 * i) : 0; };
  for (const auto& [precision, dtype] :
       {std::pair(Precision::kF32, DType::kF32), std::pair(Precision::kF16Acc32, DType::kF16),
        std::pair(Precision::kF16, DType::kF16), std::pair(Precision::kBF16, DType::kBF16)}) {
    for (const Tensor& x : {MakeUniform({1, kLength, 2}, 1, -1, 1, dtype),
                            GenerateTensor({1, kLength, 2}, get_tone, dtype)}) {
      const Report report =
          CheckOrThrow({"onnx", "DFT"}, {x}, RunDirectDft(x, precision), precision);
      EXPECT_EQ(report.verdict, Verdict::kMatch) << Name(precision) << report;
      const Tensor truncated =
          TransformElements(x, [](int64_t i, double value) { return i < 2 ? 0 : value; });
      EXPECT_NE(
          CheckOrThrow({"onnx", "DFT"}, {x}, RunDirectDft(truncated, precision), precision).verdict,
          Verdict::kMatch)
          << Name(precision);
    }
  }
}

}  // namespace
}  // namespace verifyop::core
