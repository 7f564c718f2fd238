// Tests the comparison of a graph with the source framework's tensors.

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/check/check.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

class ConversionTest : public testing::Test {
 protected:
  // Returns the graph's result at either node, times `scale`.
  Tensor ScaleResult(double scale) const {
    return TransformElements(input_, [&](int64_t /*index*/, double x) { return scale * x; });
  }

  Report CheckConversion(size_t node_index, const Tensor& source, const Tensor& device = {}) const {
    Request request = request_;
    EXPECT_TRUE(SetExpectedTensors({{"a\x1b", node_index, 0, {source}, {device}}}, request).ok());
    return CheckOrThrow(request);
  }

  SourceComparison CompareInner(double source_scale, const Tensor& device = {}) const {
    return CheckConversion(0, ScaleResult(source_scale), device).source_reports.at(0).comparison;
  }

  const Tensor input_ = MakeUniform({64}, 1, 1, 2);
  Request request_ = {.nodes = {{{"onnx", "Relu"}, {"x"}, {"a"}}, {{"onnx", "Abs"}, {"a"}, {"y"}}},
                      .inputs = {{"x", {input_}}}};
};

TEST_F(ConversionTest, OutputIsJudgedByAllowanceAndDeviceIsNotJudged) {
  const Report report = CheckConversion(1, ScaleResult(2), ScaleResult(2));
  EXPECT_EQ(report.source_reports.at(0).comparison.verdict, Verdict::kMismatch);
  EXPECT_THAT(report.source_reports[0].findings.at(0).summary,
              testing::StartsWith("Of the source's tensor: "));
  EXPECT_EQ(report.verdict, Verdict::kNotJudged);
  EXPECT_TRUE(report.findings.empty());
  EXPECT_EQ(CheckConversion(1, ScaleResult(1), ScaleResult(2)).verdict, Verdict::kNotJudged);
}

TEST_F(ConversionTest, InnerTensorIsJudgedByDistances) {
  EXPECT_EQ(CompareInner(1.0005).verdict, Verdict::kMatch);
  EXPECT_EQ(CompareInner(1.01).verdict, Verdict::kInconclusive);
  EXPECT_EQ(CompareInner(1.01, ScaleResult(1.001)).verdict, Verdict::kInconclusive);
  EXPECT_EQ(CompareInner(1.01, ScaleResult(1.00001)).verdict, Verdict::kMismatch);
  EXPECT_FALSE(CompareInner(1, ScaleResult(1.1)).device_diverges);
  EXPECT_TRUE(CompareInner(1, ScaleResult(1.5)).device_diverges);
  EXPECT_THAT(CompareInner(1).summary, testing::StartsWith(R"(The graph's "a " differs)"));
}

TEST_F(ConversionTest, QuantizedModelIsNotJudgedByDeviceDistance) {
  request_.conversion.quantized_model = true;
  EXPECT_EQ(CompareInner(1.01, ScaleResult(1)).verdict, Verdict::kInconclusive);
  EXPECT_FALSE(CompareInner(1, ScaleResult(1.5)).device_diverges);
}

TEST_F(ConversionTest, ToleranceAppliesToInnerTensor) {
  request_.tolerance = Tolerance{.relative = 1e-4};
  EXPECT_EQ(CompareInner(1.00005).verdict, Verdict::kMatch);
  EXPECT_EQ(CompareInner(1.0005).verdict, Verdict::kMismatch);
}

TEST_F(ConversionTest, InvalidPositionIsRejected) {
  const auto get_error = [&](std::vector<ExpectedTensor> expected) {
    Request request = request_;
    const absl::Status status = SetExpectedTensors(std::move(expected), request);
    return (status.ok() ? CheckAndDiagnose(request, GetCpuOnlyResources()).status() : status)
        .ToString();
  };
  EXPECT_THAT(get_error({{"", 2, 0, {input_}}}), testing::HasSubstr("node_index is 2"));
  EXPECT_THAT(get_error({{"", 0, 1, {input_}}}), testing::HasSubstr("output_index is 1"));
  EXPECT_THAT(get_error({{"", 1, 1, {input_}}}), testing::HasSubstr("output_index is 1"));
  EXPECT_THAT(get_error({{"", 1, 0, {input_}}, {"", 1, 0, {input_}}}),
              testing::HasSubstr("repeats"));
}

}  // namespace
}  // namespace verifyop::core
