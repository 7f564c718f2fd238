// A recurrent layer's verdict stays tight over a long sequence, and its cost stays linear.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <vector>

#include "server/verify/lower_request.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

constexpr int64_t kLstmStepCount = 300;
constexpr int64_t kLstmSize = 8;

std::vector<Tensor> MakeLstmInputs(int64_t step_count, DType dtype = DType::kF32) {
  // The bias keeps the forget gates near 0.9, so the state has a long memory.
  const auto get_bias = [](int64_t i) { return i / kLstmSize == 2 ? 2.0 : 0.0; };
  return {MakeUniform({step_count, 1, kLstmSize}, 1, -1, 1, dtype),
          MakeUniform({1, 4 * kLstmSize, kLstmSize}, 2, -0.5, 0.5, dtype),
          MakeUniform({1, 4 * kLstmSize, kLstmSize}, 3, -0.3, 0.3, dtype),
          GenerateTensor({1, 8 * kLstmSize}, get_bias, dtype)};
}

// An LSTM kernel that rounds every operation, and multiplies its forget gate by `forget_scale`.
Tensor RunLstmKernel(const std::vector<Tensor>& inputs, Precision precision, double forget_scale) {
  const ArithmeticModel arithmetic = GetArithmeticModel(precision);
  const auto round = [&](double x) { return arithmetic.values.Round(x); };
  const auto sigmoid = [&](double x) { return round(1 / round(1 + round(std::exp(-x)))); };
  std::vector<double> outputs(kLstmSize);  // Starts with the initial state.
  std::vector<double> cells(kLstmSize);
  for (int64_t step = 0; step < kLstmStepCount; ++step) {
    for (int64_t unit = 0; unit < kLstmSize; ++unit) {
      const auto compute_gate = [&](int64_t gate) {
        const int64_t row = gate * kLstmSize + unit;
        double sum = inputs[3].At(row);
        for (int64_t k = 0; k < kLstmSize; ++k) {
          sum = arithmetic.sums.Round(sum + inputs[0].At(step * kLstmSize + k) *
                                                inputs[1].At(row * kLstmSize + k));
          sum = arithmetic.sums.Round(sum + outputs[step * kLstmSize + k] *
                                                inputs[2].At(row * kLstmSize + k));
        }
        return round(sum);
      };
      cells[unit] = round(round(forget_scale * sigmoid(compute_gate(2)) * cells[unit]) +
                          round(sigmoid(compute_gate(0)) * round(std::tanh(compute_gate(3)))));
      outputs.push_back(round(sigmoid(compute_gate(1)) * round(std::tanh(cells[unit]))));
    }
  }
  return Tensor::FromValues(inputs[0].dtype(), {kLstmStepCount, 1, 1, kLstmSize},
                            {outputs.begin() + kLstmSize, outputs.end()});
}

TEST(RecurrentTest, VerdictIsTightOverLongSequence) {
  struct Variant {
    Precision precision;
    DType dtype;
    double forget_scale;  // Of the faulty kernel.
  };
  for (const auto& [precision, dtype, forget_scale] :
       {Variant{Precision::kF64, DType::kF64, 1 - 1e-12},
        Variant{Precision::kF32, DType::kF32, 0.9999},
        Variant{Precision::kTF32, DType::kF16, 0.997},
        Variant{Precision::kF16Acc32, DType::kF16, 0.997},
        Variant{Precision::kF16, DType::kF16, 0.995},
        Variant{Precision::kBF16, DType::kBF16, 0.98}}) {
    const std::vector<Tensor> inputs = MakeLstmInputs(kLstmStepCount, dtype);
    const auto check = [&](double scale) {
      return CheckOrThrow({"onnx", "LSTM"}, inputs, RunLstmKernel(inputs, precision, scale),
                          precision);
    };
    const Report report = check(1);
    EXPECT_EQ(report.verdict, Verdict::kMatch) << Name(precision) << report;
    EXPECT_NE(check(forget_scale).verdict, Verdict::kMatch) << Name(precision);
  }
}

TEST(RecurrentTest, ProgramSizeIsConstantAndCostIsLinear) {
  const auto lower = [](int64_t step_count) {
    return LowerRequest(MakeRequest({"onnx", "LSTM"}, MakeLstmInputs(step_count))).value();
  };
  const LoweredRequest shorter = lower(100);
  const LoweredRequest longer = lower(1000);
  EXPECT_EQ(longer.program.steps().size(), shorter.program.steps().size());
  EXPECT_NEAR(EstimateRequestCost(longer).operations / EstimateRequestCost(shorter).operations, 10,
              0.5);
}

TEST(RecurrentTest, DiagnosisNamesWrongAttribute) {
  const std::vector<Tensor> inputs = {MakeUniform({10, 2, 3}, 1), MakeUniform({1, 12, 3}, 2),
                                      MakeUniform({1, 12, 4}, 3), MakeUniform({1, 24}, 4)};
  const Report report = CheckOrThrow({"onnx", "GRU", {{"linear_before_reset", 1}}}, inputs,
                                     EvaluateOp({"onnx", "GRU"}, inputs));
  ASSERT_EQ(report.verdict, Verdict::kMismatch) << report;
  EXPECT_EQ(report.findings.at(0).kind, FindingKind::kAttribute) << report;
  EXPECT_THAT(report.findings[0].summary, testing::HasSubstr("linear_before_reset"));
}

}  // namespace
}  // namespace verifyop::core
