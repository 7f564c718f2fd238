// Tests that an approximation is named while it is undeclared, and hides no fault once declared.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

struct ApproximateKernelCase {
  Request request;
  Approximation approximation;
};

// Returns matrix * x * transpose(matrix) in f16, for the square `x` with `side` rows.
template <size_t RowCount, size_t ColumnCount>
std::vector<double> TransformInF16(const double (&matrix)[RowCount][ColumnCount],
                                   const std::vector<double>& x, int64_t side) {
  // Each pass transforms one axis of the square `x`, and transposes it.
  std::vector<double> y = x;
  for (const int64_t width : {side, int64_t{RowCount}}) {
    std::vector<double> transposed;
    for (int64_t column = 0; column < width; ++column) {
      for (const auto& row : matrix) {
        double sum = 0;
        for (int64_t k = 0; k < side; ++k)
          sum = core::kF16.Round(sum + row[k] * y[k * width + column]);
        transposed.push_back(sum);
      }
    }
    y = std::move(transposed);
  }
  return y;
}

// Computes F(4x4, 3x3) in f16 for `x` [N, C, 6, 6] and `w` [M, C, 3, 3].
Tensor ConvolveWithWinograd(const Tensor& x, const Tensor& w) {
  constexpr double kInputTransform[6][6] = {{4, 0, -5, 0, 1, 0},  {0, -4, -4, 1, 1, 0},
                                            {0, 4, -4, -1, 1, 0}, {0, -2, -1, 2, 1, 0},
                                            {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}};
  constexpr double kWeightTransform[6][3] = {{1.0 / 4, 0, 0},
                                             {-1.0 / 6, -1.0 / 6, -1.0 / 6},
                                             {-1.0 / 6, 1.0 / 6, -1.0 / 6},
                                             {1.0 / 24, 1.0 / 12, 1.0 / 6},
                                             {1.0 / 24, -1.0 / 12, 1.0 / 6},
                                             {0, 0, 1}};
  constexpr double kOutputTransform[4][6] = {
      {1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}};
  const int64_t channel_count = x.shape()[1];
  const auto read_plane = [](const Tensor& tensor, int64_t plane, int64_t size) {
    std::vector<double> values(size);
    tensor.Read(plane * size, values);
    return values;
  };
  std::vector<double> y;
  for (int64_t image = 0; image < x.shape()[0]; ++image) {
    for (int64_t filter = 0; filter < w.shape()[0]; ++filter) {
      std::vector<double> sums(36);
      for (int64_t channel = 0; channel < channel_count; ++channel) {
        const std::vector<double> tile =
            TransformInF16(kInputTransform, read_plane(x, image * channel_count + channel, 36), 6);
        const std::vector<double> weights =
            TransformInF16(kWeightTransform, read_plane(w, filter * channel_count + channel, 9), 3);
        for (size_t i = 0; i < sums.size(); ++i)
          sums[i] = core::kF16.Round(sums[i] + tile[i] * weights[i]);
      }
      for (const double value : TransformInF16(kOutputTransform, sums, 6)) y.push_back(value);
    }
  }
  return MakeF32({x.shape()[0], w.shape()[0], 4, 4}, y);
}

// Interpolates `function` between the multiples of `spacing`, and rounds the result to f16.
Tensor LookUpInTable(const Tensor& x, const std::function<double(double)>& function,
                     double spacing) {
  return TransformElements(x, [&](int64_t /*index*/, double value) {
    const double knot = std::floor(value / spacing) * spacing;
    return core::kF16.Round(
        std::lerp(function(knot), function(knot + spacing), (value - knot) / spacing));
  });
}

// A Taylor polynomial of degree 4, after the usual range reduction.
double ComputePolynomialExp(double x) {
  const double exponent = std::rint(x / std::numbers::ln2);
  const double r = x - exponent * std::numbers::ln2;
  return std::exp2(exponent) * (1 + r * (1 + r / 2 * (1 + r / 3 * (1 + r / 4))));
}

std::vector<ApproximateKernelCase> MakeApproximateKernelCases() {
  using enum Approximation;
  const Tensor image = MakeUniform({4, 8, 6, 6}, 1);
  const Tensor weights = MakeUniform({8, 8, 3, 3}, 2);
  const Tensor x = MakeUniform({1, 1024}, 3, -5, 5);
  const auto sigmoid = [](double value) { return 1 / (1 + std::exp(-value)); };
  const auto tanh = [](double value) { return std::tanh(value); };
  const Tensor exponentials = TransformElements(
      x, [](int64_t /*index*/, double value) { return ComputePolynomialExp(value); });
  double total = 0;
  for (const double term : exponentials.ToVector()) total += term;
  const Tensor probabilities =
      TransformElements(exponentials, [=](int64_t /*index*/, double term) { return term / total; });
  return {
      {MakeRequest({"onnx", "Conv"}, {image, weights}, ConvolveWithWinograd(image, weights),
                   Precision::kF16),
       kWinograd},
      {MakeRequest({"onnx", "Sigmoid"}, {x}, LookUpInTable(x, sigmoid, 0.5), Precision::kF16),
       kTableActivations},
      {MakeRequest({"onnx", "Tanh"}, {x}, LookUpInTable(x, tanh, 0.25), Precision::kF16),
       kTableActivations},
      {MakeRequest({"onnx", "Exp"}, {x}, exponentials), kPolynomialExp},
      {MakeRequest({"onnx", "Softmax"}, {x}, probabilities), kPolynomialExp},
  };
}

TEST(ApproximationTest, UndeclaredIsImpreciseAndNamed) {
  for (const auto& [request, approximation] : MakeApproximateKernelCases()) {
    const Report report = CheckOrThrow(request);
    SCOPED_TRACE(request.nodes[0].spec.op);
    ASSERT_EQ(report.verdict, Verdict::kImprecise) << report;
    EXPECT_THAT(report.outputs[0].fitting_approximations, testing::ElementsAre(approximation));
    EXPECT_THAT(report.findings[0].next_step,
                testing::HasSubstr(absl::StrCat("\"approximations\": [\"", Name(approximation))));
  }
}

TEST(ApproximationTest, DeclaredMatchesButOnePercentScaleDoesNot) {
  for (auto& [request, approximation] : MakeApproximateKernelCases()) {
    SCOPED_TRACE(request.nodes[0].spec.op);
    request.approximations = {approximation};
    const Report report = CheckOrThrow(request);
    EXPECT_EQ(report.verdict, Verdict::kMatch) << report;
    request.actual[0].tensor = TransformElements(
        request.actual[0].tensor, [](int64_t /*index*/, double y) { return 1.01 * y; });
    EXPECT_NE(CheckOrThrow(request).verdict, Verdict::kMatch);
  }
}

TEST(ApproximationTest, NamesUndeclaredPrecisionToo) {
  Request request = MakeApproximateKernelCases()[0].request;
  request.precision = Precision::kF32;
  const Report report = CheckOrThrow(request);
  ASSERT_EQ(report.verdict, Verdict::kImprecise) << report;
  request.precision = report.outputs[0].fitting_precision;
  request.approximations = report.outputs[0].fitting_approximations;
  EXPECT_EQ(CheckOrThrow(request).verdict, Verdict::kMatch) << report;
}

TEST(ApproximationTest, DeclarationDoesNotWidenOtherOperators) {
  const std::vector<Tensor> inputs = {MakeUniform({16, 64}, 1), MakeUniform({64, 16}, 2)};
  const OpSpec spec = {"onnx", "MatMul"};
  Request request = MakeRequest(spec, inputs, EvaluateOp(spec, inputs), Precision::kF16);
  const double undeclared_limit = CheckOrThrow(request).outputs[0].detection_limit.value_or(-1);
  request.approximations = {Approximation::kWinograd, Approximation::kTableActivations,
                            Approximation::kPolynomialExp};
  EXPECT_EQ(CheckOrThrow(request).outputs[0].detection_limit, undeclared_limit);
}

TEST(ApproximationTest, SmoothErrorOfWrongFunctionIsNotCalledTable) {
  const Tensor x = MakeUniform({1024}, 1, -4, 4);
  const Tensor y = TransformElements(x, [](int64_t /*index*/, double value) {
    return 1 / (1 + std::exp(-value - 0.002 * value * value));
  });
  const Report report = CheckOrThrow({"onnx", "Sigmoid"}, {x}, y);
  EXPECT_NE(report.verdict, Verdict::kMatch);
  EXPECT_THAT(report.outputs[0].fitting_approximations, testing::IsEmpty()) << report;
}

}  // namespace
}  // namespace verifyop::core
