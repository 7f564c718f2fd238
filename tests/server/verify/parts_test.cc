// Tests that an output passes in parts only if it is correct, with the report of the whole check.

#include "server/verify/parts.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "tests/core_support/checks.h"
#include "tests/server/verify/operator_cases.h"

namespace verifyop::core {
namespace {

std::optional<Report> PassInSmallParts(Request request,
                                       const CheckResources& resources = GetCpuOnlyResources()) {
  request.omit_references = true;
  return PassInParts(request, LowerRequest(request).value(), resources, /*max_element_count=*/1024)
      .value();
}

std::vector<OperatorCase> MakeDivisibleCases() {
  const Tensor image = MakeUniform({4, 6, 24, 24}, 1);
  return {
      {{"onnx", "Add"}, {image, MakeUniform({6, 1, 1}, 2)}},
      {{"onnx", "Conv", {{"pads", Ints{1, 1, 1, 1}}}}, {image, MakeUniform({4, 6, 3, 3}, 2)}},
      {{"torch", "linear"},
       {MakeUniform({3, 200, 16}, 1), MakeUniform({12, 16}, 2), MakeUniform({12}, 3)}},
      {{"onnx", "LayerNormalization"},
       {MakeUniform({1, 90, 64}, 1), MakeUniform({64}, 2), MakeUniform({64}, 3)}},
      {{"onnx", "Softmax", {{"axis", int64_t{1}}}}, {image}},
      {{"torch", "interpolate", {{"size", Ints{30, 40}}, {"mode", "bilinear"}}}, {image}},
      {{"tflite", "CONV_2D", {{"padding", "SAME"}}},
       {MakeUniform({1, 128, 16, 3}, 1), MakeUniform({4, 3, 3, 3}, 2), MakeUniform({4}, 3)}},
  };
}

TEST(PartsTest, ReportEqualsThatOfWholeCheck) {
  for (const OperatorCase& op : MakeDivisibleCases()) {
    SCOPED_TRACE(op.spec.op);
    const Request request =
        MakeRequest(op.spec, op.inputs, op.RunKernel(Precision::kF16Acc32), Precision::kF16Acc32);
    const Report whole = CheckOrThrow(request);
    const std::optional<Report> parts = PassInSmallParts(request);
    ASSERT_TRUE(parts);
    EXPECT_EQ(whole.verdict, Verdict::kMatch);
    EXPECT_EQ(parts->resolved.primitives, whole.resolved.primitives);
    ASSERT_EQ(parts->outputs.size(), whole.outputs.size());
    EXPECT_EQ(parts->outputs[0].shape, whole.outputs[0].shape);
    EXPECT_EQ(parts->outputs.back().reason, whole.outputs.back().reason);
    const Diff& diff = *parts->outputs[0].device_vs_reference;
    const Diff& expected = *whole.outputs[0].device_vs_reference;
    EXPECT_EQ(diff.elements, expected.elements);
    for (const auto metric : {&Diff::max_abs_error, &Diff::mean_abs_error, &Diff::rmse, &Diff::nmse,
                              &Diff::cosine, &Diff::psnr_db, &Diff::max_error_over_allowance})
      EXPECT_NEAR(diff.*metric / expected.*metric, 1, 0.01);
    EXPECT_EQ(diff.worst.size(), expected.worst.size());
    EXPECT_EQ(diff.worst[0].index, expected.worst[0].index);
  }
}

TEST(PartsTest, SmallFaultDoesNotPassInAnyPrecision) {
  TestRandom rng(1);
  for (const OperatorCase& op : MakeDivisibleCases()) {
    for (const Precision precision : {Precision::kF32, Precision::kTF32, Precision::kF16Acc32,
                                      Precision::kF16, Precision::kBF16}) {
      SCOPED_TRACE(testing::Message() << op.spec.op << " " << Name(precision));
      const auto passes = [&](const Tensor& actual) {
        return PassInSmallParts(MakeRequest(op.spec, op.inputs, actual, precision)).has_value();
      };
      const Tensor correct = op.RunKernel(precision);
      EXPECT_TRUE(passes(correct));
      EXPECT_FALSE(passes(op.RunKernel(precision, 1.02)));
      for (const int64_t index : {rng.NextInt(0, correct.size() - 1), correct.size() - 1}) {
        EXPECT_FALSE(passes(TransformElements(
            correct, [=](int64_t i, double y) { return i == index ? y + 0.3 : y; })));
      }
    }
  }
}

TEST(PartsTest, QuantizedOutputPassesUnlessItIsOffByOne) {
  const Tensor zero = MakeFilled({}, 0, DType::kI8);
  const Tensor scale = MakeFilled({}, 0.1);
  const OpSpec spec = {"onnx", "QLinearConv"};
  const std::vector inputs = {MakeUniform({4, 4, 34, 34}, 1, -99, 99, DType::kI8),
                              scale,
                              zero,
                              MakeUniform({4, 4, 3, 3}, 2, -99, 99, DType::kI8),
                              scale,
                              zero,
                              MakeFilled({}, 9),
                              zero};
  const Tensor y = EvaluateOp(spec, inputs).ToStored();
  EXPECT_TRUE(PassInSmallParts(MakeRequest(spec, inputs, y)));
  const Tensor biased = TransformElements(y, [](int64_t i, double q) { return q + i % 2; });
  EXPECT_FALSE(PassInSmallParts(MakeRequest(spec, inputs, biased.ConvertTo(DType::kI8))));
}

TEST(PartsTest, ElementsThatDependOnEachOtherStayTogether) {
  const OperatorCase op = {{"onnx", "Softmax"}, {MakeUniform({1, 8192}, 1)}};
  EXPECT_FALSE(PassInSmallParts(MakeRequest(op.spec, op.inputs, op.RunKernel(Precision::kF32))));
}

TEST(PartsTest, GpuResultIsComparedInEveryPart) {
  const OperatorCase op = MakeDivisibleCases()[1];
  const Tensor y = op.RunKernel(Precision::kF32);
  Engine* engine = GetCpuOnlyResources().cpu;
  const Report report =
      PassInSmallParts(MakeRequest(op.spec, op.inputs, y), {.cpu = engine, .gpu = engine}).value();
  EXPECT_EQ(report.agreement, EngineAgreement::kAgree);
  EXPECT_EQ(report.outputs[0].gpu_vs_cpu->elements, y.size());
  EXPECT_EQ(report.outputs[0].device_vs_gpu->elements, y.size());
}

TEST(PartsTest, LargeCheckFindsFaultInLastPart) {
  const Tensor x = MakeUniform({2 * kMaxPartElementCount / 1024 + 1, 1024}, 1, 0, 1, DType::kF16);
  Request request = MakeRequest({"onnx", "Relu"}, {x}, x);
  request.omit_references = true;
  EXPECT_FALSE(CheckOrThrow(request).outputs[0].cpu.present());
  Tensor faulty = x.ConvertTo(DType::kF32);
  faulty.Write(x.size() - 1, std::vector{2.0});
  request.actual[0].tensor = faulty;
  const Report report = CheckOrThrow(request);
  EXPECT_EQ(report.verdict, Verdict::kMismatch);
  EXPECT_EQ(report.outputs[0].device_vs_reference->worst[0].index, (Shape{x.shape()[0] - 1, 1023}));
}

}  // namespace
}  // namespace verifyop::core
