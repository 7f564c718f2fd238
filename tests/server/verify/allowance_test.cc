// Tests that correct kernels match on ill-conditioned inputs and that small faults do not.

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "engines/ops/conv.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

// Simulates a correct kernel, independently of the error model under test.
struct SimulatedKernel {
  const char* name;
  int64_t lanes = 1;
  bool channels_outermost = true;
  bool fused = true;
  bool bias_first = false;
  bool flushes = false;
  bool truncates = false;  // Rounds toward zero, like hardware matrix units.

  double Accumulate(SumTerms sum, int64_t channels, const ArithmeticModel& arithmetic) const {
    const auto store = [&](const FloatFormat& format, double x) {
      return flushes ? format.RoundOrFlush(x) : format.Round(x);
    };
    const bool use_truncation = truncates && arithmetic.may_truncate;
    const auto add = [&](double a, double b) {
      return use_truncation ? arithmetic.sums.Truncate(a + b) : store(arithmetic.sums, a + b);
    };
    const auto load = [&](double x) {
      return use_truncation && arithmetic.factors == kTf32 ? kTf32.Truncate(x)
                                                           : store(arithmetic.factors, x);
    };
    const int64_t taps = std::ssize(sum.x) / channels;
    const double bias = store(arithmetic.values, sum.bias);
    std::vector<double> partial(lanes);
    if (bias_first) partial[0] = bias;
    for (int64_t i = 0; i < std::ssize(sum.x); ++i) {
      const int64_t k = channels_outermost ? i % taps * channels + i / taps : i;
      const double product = load(sum.x[k]) * load(sum.w[k]);
      partial[i % lanes] =
          add(partial[i % lanes], fused ? product : store(arithmetic.sums, product));
    }
    return store(arithmetic.values, add(std::accumulate(partial.begin(), partial.end(), 0.0, add),
                                        bias_first ? 0 : bias));
  }
};

constexpr SimulatedKernel kKernels[] = {
    {.name = "sequential"},
    {.name = "tap by tap, unfused",
     .channels_outermost = false,
     .fused = false,
     .bias_first = true},
    {.name = "four lanes, flushing", .lanes = 4, .fused = false, .flushes = true},
    {.name = "eight lanes, flushing",
     .lanes = 8,
     .channels_outermost = false,
     .bias_first = true,
     .flushes = true},
    {.name = "truncating", .truncates = true},
};

struct ConvProblem {
  std::string name;
  std::vector<Tensor> inputs;

  Tensor RunKernel(const SimulatedKernel& kernel, Precision precision) const {
    const Shape& w = inputs[1].shape();
    const PrimitivePtr conv =
        Conv::Create({inputs[0].shape(), w, {{.kernel = w[2]}, {.kernel = w[3]}}}).value();
    return GenerateTensor(conv->shape(), [&](int64_t i) {
      TermLayout layout;
      SumTerms sum;
      dynamic_cast<const Conv&>(*conv).GetTermLayout(i, layout);
      layout.Gather(inputs[0], inputs[1], inputs.size() > 2 ? inputs[2] : Tensor(), sum);
      return kernel.Accumulate(sum, w[1], GetArithmeticModel(precision));
    });
  }
};

std::vector<ConvProblem> MakeHardProblems(int64_t channels, int64_t k, int64_t output_size) {
  const Shape x = {1, channels, k + output_size - 1, k + output_size - 1};
  const Shape w = {2, channels, k, k};
  // One filter for horizontal edges and one for vertical.
  const Tensor edges = GenerateTensor(w, [&](int64_t i) {
    const int64_t center_offset = (i < channels * k * k ? i / k % k : i % k) - k / 2;
    return center_offset < 0 ? -0.37 : center_offset > 0 ? 0.37 : 0;
  });
  const Tensor positive = MakeUniform(w, 2, 0.4, 0.6);
  const auto term_count = static_cast<double>(channels * k * k);
  return {
      {"edges on a flat image", {MakeFilled(x, 0.83), edges}},
      {"edges on an offset image", {MakeUniform(x, 1, 9.9, 10.1), edges}},
      {"random filters on a flat image", {MakeFilled(x, 0.61), MakeUniform(w, 2)}},
      {"constants", {MakeFilled(x, 0.3), MakeFilled(w, 0.07)}},
      {"a mask times a constant",
       {TransformElements(MakeUniform(x, 1), [](int64_t, double v) { return v > 0 ? 1 : 0; }),
        MakeFilled(w, 0.11)}},
      {"a cancelling bias",
       {MakeUniform(x, 1, 0.4, 0.6), positive, MakeFilled({2}, -0.25 * term_count)}},
      {"a large bias", {MakeUniform(x, 1), MakeUniform(w, 2), MakeF32({2}, {100, -30})}},
      {"small values", {MakeUniform(x, 1, -0.03, 0.03), MakeUniform(w, 2, -0.03, 0.03)}},
      {"subnormal weights", {MakeUniform(x, 1, -20, 20), MakeUniform(w, 2, -2e-4, 2e-4)}},
  };
}

void ExpectCorrectKernelsMatch(int64_t channels, int64_t k, int64_t output_size,
                               const std::vector<Precision>& precisions) {
  for (const ConvProblem& problem : MakeHardProblems(channels, k, output_size)) {
    for (const Precision precision : precisions) {
      for (const SimulatedKernel& kernel : kKernels) {
        const Report report = CheckOrThrow({"onnx", "Conv"}, problem.inputs,
                                           problem.RunKernel(kernel, precision), precision);
        // Flushing these weights can change the output by over 5%, which is never a MATCH.
        const bool is_far_off = problem.name == "subnormal weights" &&
                                std::sqrt(report.outputs[0].device_vs_reference->nmse) > 0.05;
        EXPECT_EQ(report.verdict, is_far_off ? Verdict::kImprecise : Verdict::kMatch)
            << absl::StrCat(problem.name, ", ", channels, "x", k, "x", k, ", ", Name(precision),
                            ", ", kernel.name, "\n")
            << report;
      }
    }
  }
}

using enum Precision;

TEST(AllowanceTest, CorrectKernelsMatchOnHardData) {
  const std::vector all = {kF32, kTF32, kF16Acc32, kF16, kBF16};
  ExpectCorrectKernelsMatch(1, 3, 8, all);
  ExpectCorrectKernelsMatch(32, 3, 4, all);
  ExpectCorrectKernelsMatch(3, 15, 3, all);
}

TEST(AllowanceTest, CorrectKernelsMatchOnLongSums) {
  ExpectCorrectKernelsMatch(1, 63, 3, {kF32, kF16Acc32});
}

TEST(AllowanceTest, DetectsSmallScaleOrBiasUnderF16Noise) {
  const ConvProblem problem = {"",
                               {MakeUniform({1, 32, 14, 14}, 1), MakeUniform({8, 32, 3, 3}, 2)}};
  const Tensor expected = problem.RunKernel(kKernels[0], kF16);
  const auto get_verdict = [&](double scale, double offset) {
    const Tensor output =
        TransformElements(expected, [&](int64_t, double y) { return y * scale + offset; });
    return CheckOrThrow({"onnx", "Conv"}, problem.inputs, output, kF16).verdict;
  };
  EXPECT_EQ(get_verdict(1, 0), Verdict::kMatch);
  EXPECT_EQ(get_verdict(63.0 / 64, 0), Verdict::kMismatch);
  EXPECT_EQ(get_verdict(1, 0.11), Verdict::kMismatch);
}

TEST(AllowanceTest, DetectsScaleOfFourRoundoffsUnderBF16Noise) {
  const ConvProblem problem = {"", {MakeUniform({1, 2, 20, 20}, 1), MakeUniform({8, 2, 2, 2}, 2)}};
  const Tensor scaled = TransformElements(problem.RunKernel(kKernels[0], kBF16),
                                          [](int64_t, double y) { return y * 63 / 64; });
  EXPECT_NE(CheckOrThrow({"onnx", "Conv"}, problem.inputs, scaled, kBF16).verdict, Verdict::kMatch);
}

TEST(AllowanceTest, StagnatedSumIsMismatch) {
  const std::vector inputs = {MakeFilled({1, 20000}, 1), MakeFilled({20000, 1}, 1)};
  EXPECT_EQ(CheckOrThrow({"onnx", "MatMul"}, inputs, MakeFilled({1, 1}, 2048), kF16).verdict,
            Verdict::kMismatch);
}

TEST(AllowanceTest, LargeValuesDoNotWidenOtherAllowances) {
  const Tensor x = TransformElements(MakeUniform({1, 2, 40, 40}, 1),
                                     [](int64_t i, double v) { return i == 820 ? 1e7 : v; });
  const Tensor w = TransformElements(MakeUniform({2, 2, 3, 3}, 2),
                                     [](int64_t i, double v) { return i < 18 ? v * 1e-6 : v; });
  const Tensor expected = EvaluateOp({"onnx", "Conv"}, {x, w});
  EXPECT_EQ(CheckOrThrow({"onnx", "Conv"}, {x, w}, expected).verdict, Verdict::kMatch);
  for (const int64_t index : {int64_t{5}, expected.size() - 5}) {
    const Tensor corrupted =
        TransformElements(expected, [&](int64_t i, double y) { return i == index ? y * 1.02 : y; });
    EXPECT_NE(CheckOrThrow({"onnx", "Conv"}, {x, w}, corrupted).verdict, Verdict::kMatch) << index;
  }
}

TEST(AllowanceTest, ChannelSamplingDoesNotWidenAllowance) {
  // x is nonzero only in the channels that the term norm estimate of a large product samples.
  const OpSpec spec = {"onnx", "MatMul"};
  const std::vector inputs = {
      TransformElements(MakeUniform({160, 512}, 1),
                        [](int64_t i, double x) { return i % 512 < 64 ? x : 0; }),
      MakeUniform({512, 160}, 2)};
  const Tensor expected = EvaluateOp(spec, inputs);
  const auto check_with_error = [&](double error) {
    return CheckOrThrow(spec, inputs, TransformElements(expected, [&](int64_t i, double y) {
                          return i == 99 ? y + error : y;
                        }));
  };
  EXPECT_EQ(check_with_error(0).verdict, Verdict::kMatch);
  const double allowance = check_with_error(1).outputs[0].device_vs_reference->worst.at(0).allowed;
  EXPECT_EQ(check_with_error(0.8 * allowance).verdict, Verdict::kMatch);
  EXPECT_NE(check_with_error(1.2 * allowance).verdict, Verdict::kMatch);
}

TEST(AllowanceTest, HoldsAtAnyScale) {
  for (const auto& [dtype, scale] : {std::pair{DType::kF32, 1e25},
                                     {DType::kF32, 1e-25},
                                     {DType::kF64, 1e200},
                                     {DType::kF64, 1e-200}}) {
    const std::vector inputs = {MakeUniform({40, 64}, 1, -scale, scale, dtype),
                                MakeUniform({64, 40}, 2, -1, 1, dtype)};
    const Tensor expected = EvaluateOp({"onnx", "MatMul"}, inputs);
    const double relative_error = dtype == DType::kF64 ? 1e-11 : 1e-3;
    EXPECT_EQ(CheckOrThrow({"onnx", "MatMul"}, inputs,
                           TransformElements(
                               expected, [](int64_t, double y) { return std::nextafter(y, 0); }))
                  .verdict,
              Verdict::kMatch)
        << scale;
    EXPECT_NE(
        CheckOrThrow({"onnx", "MatMul"}, inputs,
                     TransformElements(expected,
                                       [&](int64_t, double y) { return y * (1 + relative_error); }))
            .verdict,
        Verdict::kMatch)
        << scale;
  }
}

}  // namespace

}  // namespace verifyop::core
