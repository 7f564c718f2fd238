// Reproduces the five upstream bug reports that motivated verifyop.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::HasSubstr;

// Expects `verdict` and a first finding of `kind`. Returns that finding's summary and next step.
std::string ExpectVerdictAndFinding(const Report& report, Verdict verdict, FindingKind kind) {
  EXPECT_EQ(report.verdict, verdict) << report;
  if (report.findings.empty()) return "no finding";
  EXPECT_EQ(report.findings[0].kind, kind) << report;
  return report.findings[0].summary + " " + report.findings[0].next_step;
}

// coremltools 2281: the CPU keeps the top left of the full result, other units its centre.
TEST(UpstreamBugReportsTest, DiagnosesCoreMlOutputShapeCrop) {
  const std::vector inputs = {MakeFilled({1, 3, 4, 4}, 1), MakeFilled({3, 3, 3, 3}, 1)};
  const auto crop = [&](int64_t begin) {
    return EvaluateOp(
        {"onnx", "ConvTranspose", {{"pads", Ints{begin, begin, 2 - begin, 2 - begin}}}}, inputs);
  };
  ASSERT_EQ(crop(1).At(0), 12);
  const OpSpec onnx = {"onnx", "ConvTranspose", {{"output_shape", Ints{4, 4}}}};
  const OpSpec mil = {"coreml", "conv_transpose", {{"output_shape", Ints{1, 3, 4, 4}}}};
  EXPECT_EQ(CheckOrThrow(onnx, inputs, crop(1)).verdict, Verdict::kMatch);
  EXPECT_THAT(ExpectVerdictAndFinding(CheckOrThrow(onnx, inputs, crop(0)), Verdict::kMismatch,
                                      FindingKind::kAttribute),
              HasSubstr("what ignoring output_shape gives, cut to size"));
  EXPECT_THAT(ExpectVerdictAndFinding(CheckOrThrow(mil, inputs, crop(1)), Verdict::kInconclusive,
                                      FindingKind::kAmbiguousSpec),
              HasSubstr(R"(pad_type="custom" with pad=[1,1,1,1])"));
  EXPECT_EQ(CheckOrThrow(mil, inputs, crop(0)).verdict, Verdict::kInconclusive);
  EXPECT_EQ(CheckOrThrow(mil, inputs, MakeFilled({1, 3, 4, 4}, 7)).verdict, Verdict::kMismatch);
}

// coremltools 2324: the f16 output, reported as wrong, is correct; the f32 output skips the leading
// crop.
TEST(UpstreamBugReportsTest, DiagnosesCoreMlLeadingPad) {
  const std::vector inputs = {MakeF32({1, 1, 4}, {9.448442, 5.707260, 0.957423, 2.158557}),
                              MakeF32({1, 2, 3}, {0.04258209467, 0.8055414557, 0.7470118403,
                                                  0.05205479637, 0.2912192047, 0.5870679021})};
  const OpSpec spec = {"coreml",
                       "conv_transpose",
                       {{"pad", Ints{1, 0}},
                        {"pad_type", "custom"},
                        {"strides", Ints{2}},
                        {"output_shape", Ints{1, 2, 8}}}};
  const Tensor half = MakeF32(
      {1, 2, 8}, {7.609375, 7.300781, 4.597656, 4.304688, 0.771484, 0.807129, 1.739258, 1.612305,
                  2.751953, 5.839844, 1.662109, 3.398438, 0.278809, 0.674316, 0.628418, 1.266602});
  const Tensor single = MakeF32(
      {1, 2, 8}, {0.402334, 7.611111, 7.301125, 4.597435, 4.30416, 0.771244, 0.807122, 1.738807,
                  0.491837, 2.751568, 5.843967, 1.662064, 3.400388, 0.27882, 0.674435, 0.628613});
  EXPECT_EQ(CheckOrThrow(spec, inputs, half, Precision::kF16).verdict, Verdict::kMatch);
  EXPECT_THAT(ExpectVerdictAndFinding(CheckOrThrow(spec, inputs, single, Precision::kF16),
                                      Verdict::kMismatch, FindingKind::kAttribute),
              HasSubstr("explanations fit these inputs"));
  EXPECT_THAT(ExpectVerdictAndFinding(CheckOrThrow(spec, inputs, half), Verdict::kImprecise,
                                      FindingKind::kPrecision),
              HasSubstr("f16"));
}

// onnxruntime 32506: the QNN GPU runs Conv-TasNet's decoder with stride 1.
TEST(UpstreamBugReportsTest, DiagnosesQnnIgnoredStride) {
  const std::vector inputs = {MakeUniform({2, 512, 202}, 1), MakeUniform({512, 1, 40}, 2)};
  const OpSpec spec = {"onnx", "ConvTranspose", {{"strides", Ints{8}}}};
  const Tensor expected = EvaluateOp(spec, inputs);
  const Tensor unstrided = EvaluateOp({"onnx", "ConvTranspose"}, inputs);
  const Tensor corrupted = TransformElements(expected, [&](int64_t i, double /*value*/) {
    const int64_t position = i % expected.shape()[2];
    return position < 241 ? unstrided.At(i / expected.shape()[2] * 241 + position) : 0;
  });
  EXPECT_EQ(CheckOrThrow(spec, inputs, expected).verdict, Verdict::kMatch);
  EXPECT_THAT(ExpectVerdictAndFinding(CheckOrThrow(spec, inputs, corrupted), Verdict::kMismatch,
                                      FindingKind::kAttribute),
              HasSubstr("what strides=[1] gives, followed by zeros. The spec says strides=[8]."));
}

// tensorflow-onnx 2286: the converted model leaves the last axis uncropped.
TEST(UpstreamBugReportsTest, DiagnosesTf2OnnxUncroppedAxis) {
  const Tensor x = MakeUniform({1, 1, 5, 8, 8}, 3);
  const Tensor kernel = MakeUniform({1, 4, 4, 6, 1}, 4);
  const Tensor w =
      GenerateTensor({1, 6, 1, 4, 4}, [&](int64_t i) { return kernel.At(i % 16 * 6 + i / 16); });
  const auto converted = [&](int64_t last_pad) {
    return EvaluateOp(
        {"onnx",
         "ConvTranspose",
         {{"strides", Ints{1, 2, 2}}, {"pads", Ints{0, 1, last_pad, 0, 1, last_pad}}}},
        {x, w});
  };
  const OpSpec spec = {
      "keras",
      "Conv3DTranspose",
      {{"strides", Ints{1, 2, 2}}, {"padding", "same"}, {"data_format", "channels_first"}}};
  EXPECT_EQ(CheckOrThrow(spec, {x, kernel}, converted(1)).verdict, Verdict::kMatch);
  const std::string finding_text = ExpectVerdictAndFinding(
      CheckOrThrow(spec, {x, kernel}, converted(0)), Verdict::kMismatch, FindingKind::kShape);
  EXPECT_THAT(finding_text, HasSubstr("Axis 4 has 18 cells, not 16"));
  EXPECT_THAT(finding_text, HasSubstr(R"(padding="valid")"));
  EXPECT_THAT(finding_text, HasSubstr("overlap"));
}

// ggml 931: Metal never writes im2col's output, which keeps earlier data followed by zeros.
TEST(UpstreamBugReportsTest, DiagnosesMetalUnwrittenIm2Col) {
  const std::vector inputs = {MakeUniform({1, 96, 1, 11}, 7), MakeUniform({1, 96, 1, 187}, 6)};
  const OpSpec spec = {
      "ggml", "im2col", {{"s1", 0}, {"p0", 5}, {"d1", 0}, {"is_2D", false}, {"dst_type", "f16"}}};
  const Tensor expected = EvaluateOp(spec, inputs);
  const Tensor stale =
      TransformElements(MakeUniform(expected.shape(), 8),
                        [](int64_t i, double value) { return i < int64_t{96} * 187 ? value : 0; });
  EXPECT_EQ(CheckOrThrow(spec, inputs, expected.ConvertTo(DType::kF16)).verdict, Verdict::kMatch);
  ExpectVerdictAndFinding(CheckOrThrow(spec, inputs, stale.ConvertTo(DType::kF16)),
                          Verdict::kMismatch, FindingKind::kUnwritten);
  const Tensor halves = Tensor::Borrow(DType::kF16, expected.shape(), stale.data());
  ExpectVerdictAndFinding(CheckOrThrow(spec, inputs, halves), Verdict::kMismatch,
                          FindingKind::kUnwritten);
}

}  // namespace

}  // namespace verifyop::core
