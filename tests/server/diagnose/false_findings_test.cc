// Tests that diagnosis does not report a cause that the data does not support.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::HasSubstr;

TEST(FalseFindingsTest, UnrelatedOutputIsUnexplained) {
  for (uint64_t seed = 0; seed < 120; ++seed) {
    TestRandom rng(seed);
    const int64_t channels = rng.NextInt(1, 8);
    const bool conv = rng.NextBool();
    const OpSpec spec =
        conv ? OpSpec{"onnx", "Conv", {{"pads", rng.NextInt(0, 1)}}} : OpSpec{"onnx", "MatMul"};
    const Shape x = conv ? Shape{rng.NextInt(1, 2), channels, rng.NextInt(3, 9), rng.NextInt(4, 9)}
                         : Shape{rng.NextInt(2, 12), channels};
    const Shape w =
        conv ? Shape{rng.NextInt(2, 6), channels, 3, 3} : Shape{channels, rng.NextInt(2, 12)};
    const std::vector inputs = {MakeUniform(x, seed), MakeUniform(w, seed + 1000)};
    const Tensor expected = EvaluateOp(spec, inputs);
    const double scale = ComputeMagnitudeStats(expected).max_abs / 2;
    const DType dtype = std::array{DType::kF32, DType::kF16, DType::kBF16}[seed % 3];
    const Report report = CheckOrThrow(
        spec, inputs, MakeUniform(expected.shape(), seed + 2000, -scale, scale, dtype));
    EXPECT_EQ(report.verdict, Verdict::kMismatch) << seed;
    ASSERT_EQ(report.findings.size(), 1) << seed << report;
    EXPECT_EQ(report.findings[0].kind, FindingKind::kUnexplained) << seed << report;
    EXPECT_THAT(report.findings[0].summary,
                HasSubstr("Tried: a copy of an input, one changed attribute"));
    EXPECT_THAT(report.findings[0].next_step, HasSubstr("a single 1 among zeros"));
  }
}

TEST(FalseFindingsTest, RejectsHypothesisThatMissesOneElement) {
  const std::vector inputs = {MakeUniform({40, 16}, 1), MakeUniform({16, 40}, 2)};
  const Tensor output = TransformElements(EvaluateOp({"onnx", "MatMul"}, inputs),
                                          [](int64_t i, double y) { return i == 777 ? 5 : 2 * y; });
  EXPECT_EQ(CheckOrThrow({"onnx", "MatMul"}, inputs, output).findings.at(0).kind,
            FindingKind::kUnexplained);
}

TEST(FalseFindingsTest, ReportsIndistinguishableHypotheses) {
  const Report report = CheckOrThrow(
      {"onnx", "MatMul"}, {MakeFilled({4, 8}, 1), MakeFilled({8, 4}, 1)}, MakeFilled({4, 4}, 7));
  EXPECT_GT(report.findings.size(), 1) << report;
  EXPECT_THAT(report.findings.at(0).next_step, HasSubstr("equally well"));
}

TEST(FalseFindingsTest, RoundedConstantIsNotReportedAsScale) {
  const std::vector inputs = {MakeFilled({8, 64}, 0.3), MakeFilled({64, 8}, 0.7)};
  const Tensor output = EvaluateOp(
      {"onnx", "MatMul"}, {inputs[0].ConvertTo(DType::kF16), inputs[1].ConvertTo(DType::kF16)});
  const Report report = CheckOrThrow({"onnx", "MatMul"}, inputs, output);
  EXPECT_EQ(report.verdict, Verdict::kImprecise) << report;
  EXPECT_THAT(report.findings.at(0).next_step, HasSubstr(R"("precision": "f16_acc32")"));
}

TEST(FalseFindingsTest, SuggestsRemovingTooTightTolerance) {
  const std::vector inputs = {MakeUniform({8, 64}, 1), MakeUniform({64, 8}, 2)};
  Request request = MakeRequest({"onnx", "MatMul"}, inputs,
                                EvaluateOp({"onnx", "MatMul"}, inputs).ConvertTo(DType::kF16));
  request.tolerance = Tolerance{.absolute = 1e-7};
  const Report report = CheckOrThrow(request);
  EXPECT_EQ(report.verdict, Verdict::kMismatch);
  EXPECT_THAT(report.findings.at(0).next_step, HasSubstr("Leave out atol and rtol"));
}

}  // namespace

}  // namespace verifyop::core
