// Tests each verdict and the error metrics reported with it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

OpSpec MakeMatMulSpec() { return {"onnx", "MatMul"}; }

// Returns a MatMul by [[1]] whose reference is `expected` and whose device output is `actual`.
Request MakeIdentityRequest(const std::vector<double>& expected, const std::vector<double>& actual,
                            DType dtype = DType::kF32) {
  const Shape shape = {std::ssize(expected), 1};
  return MakeRequest(MakeMatMulSpec(), {MakeF32(shape, expected), MakeF32({1, 1}, {1})},
                     Tensor::FromValues(dtype, shape, actual));
}

TEST(DiffTest, ComputesAllMetrics) {
  const Diff diff =
      *CheckOrThrow(MakeIdentityRequest({3, 4, 0, -8}, {3, 5, 0, -10})).outputs[0].device_vs_cpu;
  EXPECT_EQ(diff.outside_allowance, 2);
  EXPECT_EQ(diff.max_abs_error, 2);
  EXPECT_EQ(diff.mean_abs_error, 0.75);
  EXPECT_EQ(diff.max_rel_error, 0.25);
  EXPECT_EQ(diff.max_ulp, 0x1p21);
  EXPECT_DOUBLE_EQ(diff.rmse, std::sqrt(1.25));
  EXPECT_DOUBLE_EQ(diff.nmse, 5.0 / 89);
  EXPECT_DOUBLE_EQ(diff.cosine, 109 / std::sqrt(134.0 * 89));
  EXPECT_DOUBLE_EQ(diff.snr_db, 10 * std::log10(89.0 / 5));
  EXPECT_DOUBLE_EQ(diff.psnr_db, 10 * std::log10(64 / 1.25));
  ASSERT_EQ(diff.worst.size(), 2);
  EXPECT_THAT(diff.worst[0].index, ElementsAre(diff.worst[0].actual == 5 ? 1 : 3, 0));
}

TEST(VerdictTest, NaNAndInfinityMustAgree) {
  EXPECT_EQ(CheckOrThrow(MakeIdentityRequest({kNaN, kInf, 1}, {kNaN, kInf, 1})).verdict,
            Verdict::kMatch);
  const Report report =
      CheckOrThrow(MakeIdentityRequest({kNaN, kInf, 1, 2, 3}, {0, -kInf, kNaN, kInf, 3}));
  EXPECT_EQ(report.verdict, Verdict::kMismatch);
  EXPECT_EQ(report.outputs[0].device_vs_reference->nan_disagreements, 2);
  EXPECT_EQ(report.outputs[0].device_vs_reference->infinity_disagreements, 2);
  EXPECT_EQ(report.outputs[0].device_vs_reference->outside_allowance, 4);
}

TEST(VerdictTest, InfinityMatchesOnlyWhenOutputDTypeOverflows) {
  EXPECT_EQ(CheckOrThrow(MakeIdentityRequest({1e5}, {kInf}, DType::kF16)).verdict, Verdict::kMatch);
  EXPECT_EQ(CheckOrThrow(MakeIdentityRequest({1e5}, {-kInf}, DType::kF16)).verdict,
            Verdict::kMismatch);
  Request f32_output = MakeIdentityRequest({1e5}, {kInf});
  f32_output.precision = Precision::kF16;
  EXPECT_EQ(CheckOrThrow(f32_output).verdict, Verdict::kMismatch);
}

TEST(VerdictTest, OverflowIsReported) {
  const OutputReport output =
      CheckOrThrow(MakeIdentityRequest({1e5, 2}, {kInf, 2}, DType::kF16)).outputs[0];
  EXPECT_THAT(output.reason, HasSubstr("1 of 2 elements overflowed f16"));
  EXPECT_EQ(output.device_vs_reference->overflowed_elements, 1);
  EXPECT_EQ(output.device_vs_reference->cosine, 0);
}

TEST(VerdictTest, PaddingTimesInfinityIsUndefined) {
  const OpSpec spec = {"onnx", "Conv", {{"pads", Ints{1, 0}}}};
  const std::vector inputs = {MakeF32({1, 1, 2}, {1, 2}), MakeF32({1, 1, 2}, {kInf, 3})};
  EXPECT_EQ(CheckOrThrow(spec, inputs, MakeF32({1, 1, 2}, {3, kInf})).verdict, Verdict::kMatch);
  EXPECT_EQ(CheckOrThrow(spec, inputs, MakeF32({1, 1, 2}, {kNaN, kInf})).verdict,
            Verdict::kInconclusive);
}

TEST(VerdictTest, ChecksOnlyShapeWithoutValues) {
  const std::vector inputs = {MakeFilled({2, 3}, 1), MakeFilled({3, 4}, 1)};
  EXPECT_EQ(CheckOrThrow(MakeMatMulSpec(), inputs, {}).verdict, Verdict::kNotJudged);
  EXPECT_EQ(
      CheckOrThrow(MakeMatMulSpec(), inputs, Tensor::MakePlaceholder(DType::kF32, {2, 4})).verdict,
      Verdict::kNotJudged);
  EXPECT_EQ(
      CheckOrThrow(MakeMatMulSpec(), inputs, Tensor::MakePlaceholder(DType::kF32, {4, 2})).verdict,
      Verdict::kMismatch);
}

TEST(VerdictTest, FlatDumpUsesOperatorOutputShape) {
  Request request = MakeRequest(MakeMatMulSpec(), {MakeFilled({2, 3}, 1), MakeFilled({3, 4}, 1)},
                                MakeFilled({8}, 3));
  EXPECT_EQ(CheckOrThrow(request).verdict, Verdict::kMismatch);
  request.actual[0].flat = true;
  EXPECT_EQ(CheckOrThrow(request).verdict, Verdict::kMatch);
}

TEST(VerdictTest, LowerPrecisionIsImpreciseAndIdentified) {
  const std::vector inputs = {MakeUniform({20, 64}, 1), MakeUniform({64, 20}, 2)};
  for (const auto& [dtype, precision] :
       {std::pair{DType::kF16, Precision::kF16Acc32}, {DType::kBF16, Precision::kBF16}}) {
    const Tensor output =
        EvaluateOp(MakeMatMulSpec(), {inputs[0].ConvertTo(dtype), inputs[1].ConvertTo(dtype)})
            .ConvertTo(dtype);
    EXPECT_EQ(CheckOrThrow(MakeMatMulSpec(), inputs, output).verdict, Verdict::kMatch);
    const Report report = CheckOrThrow(MakeMatMulSpec(), inputs, output.ConvertTo(DType::kF32));
    EXPECT_EQ(report.verdict, Verdict::kImprecise) << report;
    EXPECT_EQ(report.outputs[0].fitting_precision, precision);
  }
}

TEST(VerdictTest, SmallSingleOutlierIsMismatch) {
  const std::vector inputs = {MakeUniform({20, 64}, 1), MakeUniform({64, 20}, 2)};
  const Tensor output =
      TransformElements(EvaluateOp(MakeMatMulSpec(), inputs),
                        [](int64_t i, double y) { return i == 77 ? y + 1e-3 : y; });
  EXPECT_EQ(CheckOrThrow(MakeMatMulSpec(), inputs, output).verdict, Verdict::kMismatch);
}

TEST(VerdictTest, CopyMustBeExactAfterRounding) {
  const OpSpec spec = {"torch", "unfold", {{"kernel_size", 2}}};
  const Tensor x = MakeUniform({1, 2, 5, 5}, 1, 1, 2);
  const Tensor expected = EvaluateOp(spec, {x}).ConvertTo(DType::kF16);
  EXPECT_EQ(CheckOrThrow(spec, {x}, expected).verdict, Verdict::kMatch);
  const Tensor one_ulp_off =
      TransformElements(expected, [](int64_t i, double y) { return i == 3 ? y + 0x1p-10 : y; });
  EXPECT_NE(CheckOrThrow(spec, {x}, one_ulp_off).verdict, Verdict::kMatch);
}

TEST(VerdictTest, AcceptsOnlyTiedIndices) {
  // In f16, the first and last elements of the second row are equal.
  const Tensor x = MakeF32({1, 2, 4}, {0, 0, 0, 9, 5.0001, 1, 2, 5});
  for (const double position : {0, 1, 2, 3}) {
    const Verdict expected = position == 0 || position == 3 ? Verdict::kMatch : Verdict::kMismatch;
    const Tensor argmax = Tensor::FromValues(DType::kI64, {1, 2, 1}, {3, position});
    EXPECT_EQ(CheckOrThrow({"onnx", "ArgMax", {{"axis", 2}}}, {x}, argmax, Precision::kF16).verdict,
              expected)
        << position;

    Request pooled =
        MakeRequest({"onnx", "MaxPool", {{"kernel_shape", Ints{4}}}}, {x}, {}, Precision::kF16);
    pooled.actual = {{}, {Tensor::FromValues(DType::kI64, {1, 2, 1}, {3, 4 + position})}};
    EXPECT_EQ(CheckOrThrow(pooled).verdict, expected) << position;
  }
}

TEST(VerdictTest, FullyFlushedOutputIsInconclusive) {
  const std::vector inputs = {MakeUniform({8, 8}, 1, 1e-3, 2e-3),
                              MakeUniform({8, 8}, 2, 1e-3, 2e-3)};
  EXPECT_EQ(CheckOrThrow(MakeMatMulSpec(), inputs, MakeFilled({8, 8}, 0), Precision::kF16).verdict,
            Verdict::kInconclusive);
}

TEST(VerdictTest, RequestedToleranceReplacesAllowance) {
  Request request = MakeIdentityRequest({100, 0}, {101, 0.5});
  request.tolerance = Tolerance{.absolute = 0.5, .relative = 0.01};
  EXPECT_EQ(CheckOrThrow(request).verdict, Verdict::kMatch);
  EXPECT_EQ(CheckOrThrow(request).outputs[0].rule, ComparisonRule::kTolerance);
  request.tolerance->absolute = 0.4;
  EXPECT_EQ(CheckOrThrow(request).verdict, Verdict::kMismatch);
}

TEST(VerdictTest, DumpUncertaintyWidensAllowanceUntilInconclusive) {
  Request request = MakeIdentityRequest({0.123456}, {0.1235});
  EXPECT_NE(CheckOrThrow(request).verdict, Verdict::kMatch);
  request.actual[0].uncertainty.absolute = 0.00005;
  EXPECT_EQ(CheckOrThrow(request).verdict, Verdict::kMatch);
  request.actual[0].uncertainty.absolute = 0.05;
  EXPECT_THAT(CheckOrThrow(request).outputs[0].reason, HasSubstr("too few digits"));

  request.actual[0].uncertainty = {};
  request.inputs.begin()->second.uncertainty.absolute = 0.00005;
  EXPECT_EQ(CheckOrThrow(request).verdict, Verdict::kMatch);
}

TEST(VerdictTest, LargeMaskValueDoesNotWidenOtherAllowances) {
  const OpSpec add = {"onnx", "Add"};
  const std::vector inputs = {MakeUniform({64, 64}, 1),
                              GenerateTensor({64}, [](int64_t i) { return i < 20 ? 0 : -3e38; })};
  const Tensor corrupted = TransformElements(EvaluateOp(add, inputs), [](int64_t i, double y) {
    return i % 64 < 20 ? y + 0.3 * std::sin(i) : y;
  });
  EXPECT_EQ(CheckOrThrow(add, inputs, corrupted).verdict, Verdict::kMismatch);
}

TEST(VerdictTest, PropagatesErrorBoundThroughNodes) {
  const Tensor x = MakeUniform({16, 32}, 1);
  const Tensor w = MakeUniform({32, 32}, 2);
  Request request = {.nodes = {{MakeMatMulSpec(), {"x", "w"}, {"hidden"}},
                               {MakeMatMulSpec(), {"hidden", "w"}, {"y"}}},
                     .inputs = {{"x", {x}}, {"w", {w}}}};
  const Tensor half = w.ConvertTo(DType::kF16);
  const Tensor y = EvaluateOp(
      MakeMatMulSpec(),
      {EvaluateOp(MakeMatMulSpec(), {x.ConvertTo(DType::kF16), half}).ConvertTo(DType::kF16),
       half});
  request.precision = Precision::kF16Acc32;
  request.actual = {{y}};
  EXPECT_EQ(CheckOrThrow(request).verdict, Verdict::kMatch);
  request.actual = {{TransformElements(y, [](int64_t, double value) { return value * 1.1; })}};
  EXPECT_EQ(CheckOrThrow(request).verdict, Verdict::kMismatch);
}

TEST(PictureTest, DownsamplingPreservesSingleOutlier) {
  const std::vector inputs = {MakeUniform({300, 2}, 1), MakeUniform({2, 500}, 2)};
  Request request =
      MakeRequest(MakeMatMulSpec(), inputs,
                  TransformElements(EvaluateOp(MakeMatMulSpec(), inputs),
                                    [](int64_t i, double y) { return i == 149999 ? 9 : y; }));
  request.want_pictures = true;
  const Picture picture = *CheckOrThrow(request).outputs[0].picture;
  EXPECT_EQ(picture.rows * picture.columns, 128 * 128);
  EXPECT_EQ(picture.actual.back(), 9);
  EXPECT_EQ(
      std::ranges::count_if(picture.error_over_allowance, [](float ratio) { return ratio > 1; }),
      1);
  EXPECT_EQ(std::accumulate(picture.histogram.begin(), picture.histogram.end(), int64_t{0}),
            150000);
}

}  // namespace

}  // namespace verifyop::core
