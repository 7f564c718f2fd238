// Tests which coarser precision an IMPRECISE verdict names, if any.

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "tests/core_support/checks.h"
#include "tests/server/verify/operator_cases.h"

namespace verifyop::core {
namespace {

TEST(PrecisionAdviceTest, NamesPrecisionOfCorrectKernel) {
  for (const OperatorCase& op : MakeOperatorCases()) {
    for (const Precision precision : {Precision::kF16Acc32, Precision::kBF16}) {
      const Report report = op.Check(op.RunKernel(precision), Precision::kF32);
      EXPECT_EQ(report.outputs[0].fitting_precision, precision) << op.spec.op << " " << report;
    }
  }
}

TEST(PrecisionAdviceTest, NamesNoPrecisionForWrongFunction) {
  const OperatorCase gelu = {{"onnx", "Gelu"}, {MakeUniform({2048}, 1, -3, 3)}};
  const OperatorCase norm = {{"onnx", "LayerNormalization"},
                             {MakeUniform({8, 768}, 1), MakeUniform({768}, 2)}};
  const OperatorCase attention = MakeAttentionCase(64);
  OperatorCase wrong_scale = attention;
  wrong_scale.spec.attributes["scale"] = 1 / std::sqrt(65.0);
  const std::vector<std::pair<OperatorCase, Tensor>> faults = {
      {gelu,
       TransformElements(gelu.inputs[0], [](int64_t /*index*/,
                                            double x) { return x / (1 + std::exp(-1.702 * x)); })},
      {gelu, EvaluateOp({"onnx", "Gelu", {{"approximate", "tanh"}}}, gelu.inputs)},
      {norm, norm.RunKernel(Precision::kF32, std::sqrt(767.0 / 768))},  // An unbiased variance.
      {attention, wrong_scale.RunKernel(Precision::kF32)},
      {attention, attention.RunKernel(Precision::kF16, 1.02)},
  };
  for (const auto& [op, actual] : faults) {
    const Report report = op.Check(actual, Precision::kF32);
    EXPECT_NE(report.verdict, Verdict::kMatch);
    EXPECT_EQ(report.outputs[0].fitting_precision, std::nullopt) << op.spec.op << " " << report;
  }
}

TEST(PrecisionAdviceTest, NamesNoPrecisionThatOnlyImitatesFault) {
  const OperatorCase softmax = {{"onnx", "Softmax"}, {MakeUniform({1, 1000}, 1, -4, 4)}};
  const OperatorCase norm = {{"onnx", "RMSNormalization"},
                             {MakeUniform({8, 96}, 1, -0.03, 0.03), MakeFilled({96}, 1)}};
  OperatorCase no_epsilon = norm;
  no_epsilon.spec.attributes["epsilon"] = 0.0;
  for (const auto& [op, actual] : {std::pair(softmax, softmax.RunKernel(Precision::kF16, 1.01)),
                                   {norm, no_epsilon.RunKernel(Precision::kF16)}}) {
    for (const Precision claimed : {Precision::kF32, Precision::kF16Acc32}) {
      const Report report = op.Check(actual, claimed);
      EXPECT_NE(report.verdict, Verdict::kMatch);
      EXPECT_EQ(report.outputs[0].fitting_precision, std::nullopt) << report;
      EXPECT_NE(report.findings.at(0).kind, FindingKind::kPrecision) << report;
    }
  }
  // Each row's sum has its own error, which no single constant imitates.
  const OperatorCase rows = {{"onnx", "Softmax"}, {MakeUniform({24, 256}, 1, -4, 4)}};
  const Report report = rows.Check(ComputeSoftmaxWithF16Sums(rows.inputs[0]), Precision::kF16Acc32);
  EXPECT_EQ(report.outputs[0].fitting_precision, Precision::kF16) << report;
}

TEST(PrecisionAdviceTest, ErrorAtTileCornersIsImpreciseOnlyForWinogradShapes) {
  const Tensor noise = MakeUniform({8 * 144}, 3);
  for (const int64_t kernel : {3, 1}) {
    const OperatorCase op = {{"onnx", "Conv"},
                             {MakeUniform({1, 16, 11 + kernel, 11 + kernel}, 1),
                              MakeUniform({8, 16, kernel, kernel}, 2)}};
    const auto get_verdict = [&](double corner_error) {
      const Tensor y = TransformElements(EvaluateOp(op.spec, op.inputs), [&](int64_t i, double v) {
        const bool is_corner = i % 6 == 5 && i / 12 % 6 == 5;
        return v + noise.At(i) * (is_corner ? corner_error : 1e-6);
      });
      return op.Check(y, Precision::kF32).verdict;
    };
    EXPECT_EQ(get_verdict(2e-3), kernel == 3 ? Verdict::kImprecise : Verdict::kMismatch);
    EXPECT_EQ(get_verdict(0.2), Verdict::kMismatch);
  }
}

}  // namespace
}  // namespace verifyop::core
