// Tests the findings for wrong quantization parameters, and for integer overflow.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "tests/core_support/checks.h"
#include "tests/server/diagnose/expect_finding.h"

namespace verifyop::core {
namespace {

using enum FindingKind;

Tensor MakeCodes(Shape shape, uint64_t seed, double low = -128, double high = 128) {
  return MakeUniform(std::move(shape), seed, low, high, DType::kI8);
}

double WrapToBits(double value, int bit_count) {
  const double period = std::ldexp(1, bit_count);
  return value - period * std::floor(value / period + 0.5);
}

struct QdqParameters {
  double x_scale = 0.05;
  double x_zero_point = -10;
  double y_scale = 1.0 / 256;
  double y_zero_point = -128;
};

// DequantizeLinear, Sigmoid and QuantizeLinear, and a device that computes them.
class QdqFindingsTest : public ::testing::Test {
 protected:
  Report CheckDevice(
      const QdqParameters& used,
      const std::function<double(double)>& round = [](double x) { return std::rint(x); },
      bool wraps = false) const {
    const QdqParameters given;
    const auto make_zero_point = [](double value) { return MakeFilled({}, value, DType::kI8); };
    Request request = {
        .nodes = {{{"onnx", "DequantizeLinear"}, {"x", "x_scale", "x_zero_point"}, {"real"}},
                  {{"onnx", "Sigmoid"}, {"real"}, {"result"}},
                  {{"onnx", "QuantizeLinear"}, {"result", "y_scale", "y_zero_point"}, {"y"}}},
        .inputs = {{"x", {x_}},
                   {"x_scale", {MakeFilled({}, given.x_scale)}},
                   {"x_zero_point", {make_zero_point(given.x_zero_point)}},
                   {"y_scale", {MakeFilled({}, given.y_scale)}},
                   {"y_zero_point", {make_zero_point(given.y_zero_point)}}}};
    const auto compute = [&](int64_t i) {
      const double result = 1 / (1 + std::exp(-used.x_scale * (x_.At(i) - used.x_zero_point)));
      const double code = round(result / used.y_scale) + used.y_zero_point;
      return wraps ? WrapToBits(code, 8) : code;
    };
    request.actual = {{GenerateTensor(x_.shape(), compute, DType::kI8)}};
    return CheckOrThrow(request);
  }

  const Tensor x_ = MakeCodes({16, 32}, 1);
};

TEST_F(QdqFindingsTest, AcceptsGivenParameters) {
  EXPECT_EQ(CheckDevice({}).verdict, Verdict::kMatch);
}

TEST_F(QdqFindingsTest, DetectsIgnoredZeroPoint) {
  const Finding finding = ExpectFirstFinding(CheckDevice({.x_zero_point = 0}), kAttribute, "zero");
  EXPECT_THAT(finding.summary, ::testing::HasSubstr("x_zero_point"));
}

TEST_F(QdqFindingsTest, FitsScaleAndZeroPointTogether) {
  const Finding input =
      ExpectFirstFinding(CheckDevice({.x_scale = 0.04, .x_zero_point = 7}), kAttribute,
                         "0.8 times its scale and the zero point 7 instead of -10");
  EXPECT_THAT(input.summary, ::testing::HasSubstr(R"(dequantizing "x")"));
  ExpectFirstFinding(CheckDevice({.y_scale = 1.5 / 256, .y_zero_point = -100}), kAttribute,
                     "quantizing the output with 1.5 times its scale and the zero point -100");
}

TEST_F(QdqFindingsTest, DetectsTruncation) {
  ExpectFirstFinding(CheckDevice({}, [](double x) { return std::floor(x); }), kAttribute,
                     "quantized values rounded down");
}

TEST_F(QdqFindingsTest, DetectsWrapAround) {
  ExpectFirstFinding(CheckDevice(
                         {}, [](double x) { return std::rint(x); }, /*wraps=*/true),
                     kRange, "values beyond i8 wrapping around instead of saturating");
}

TEST_F(QdqFindingsTest, ConstantOutputIsNotBlamedOnParameters) {
  ExpectFirstFinding(CheckDevice({}, [](double /*x*/) { return 0.0; }), kUnwritten,
                     "the output holds the value -128");
}

TEST(IntegerFindingsTest, DetectsMisindexedScales) {
  const Tensor x = MakeCodes({8, 32}, 1);
  const auto check = [&](const Attributes& attributes, const Tensor& scales,
                         const std::function<int64_t(int64_t)>& get_scale_index) {
    return CheckOrThrow({"onnx", "DequantizeLinear", attributes}, {x, scales},
                        GenerateTensor(x.shape(), [&](int64_t i) {
                          return x.At(i) * scales.At(get_scale_index(i));
                        }));
  };
  ExpectFirstFinding(
      check({{"axis", 0}}, MakeUniform({8}, 2, 1, 2), [](int64_t i) { return i % 32 % 8; }),
      kOperand, "");
  ExpectFirstFinding(check({{"axis", 1}, {"block_size", 8}}, MakeUniform({8, 4}, 2, 1, 2),
                           [](int64_t i) { return i / 32 * 4 + i % 32 / 16; }),
                     kOperand, "indexed in blocks of 16 along axis 1");
}

TEST(IntegerFindingsTest, DetectsPerChannelScalesUsedPerTensor) {
  const Tensor x = MakeCodes({6, 16}, 1);
  const Tensor w = MakeCodes({8, 16}, 2);
  const auto make_request = [&](const Floats& w_scales, const Tensor& actual) {
    Request request = MakeOpRequest({"tflite", "FULLY_CONNECTED"}, {{x, {{0.1}}}, {w, {w_scales}}});
    request.actual = {{actual, {{2.0}}}};
    return request;
  };
  const Tensor y = CheckOrThrow(make_request({0.05}, Tensor::MakePlaceholder(DType::kI8, {6, 8})))
                       .outputs[0]
                       .cpu.ToStored();
  ExpectFirstFinding(
      CheckOrThrow(make_request({0.05, 0.01, 0.02, 0.03, 0.04, 0.06, 0.07, 0.08}, y)), kOperand,
      "indexed per tensor");
}

TEST(IntegerFindingsTest, DetectsNarrowAccumulators) {
  const Tensor a = MakeCodes({8, 64}, 1);
  const Tensor b = MakeCodes({64, 8}, 2);
  const auto sum_products = [&](int64_t i, const std::function<double(double)>& narrow) {
    double total = 0;
    for (int64_t k = 0; k < 64; ++k)
      total = narrow(total + a.At(i / 8 * 64 + k) * b.At(k * 8 + i % 8));
    return total;
  };
  const auto saturate = [](double x) { return std::clamp(x, -32768.0, 32767.0); };
  const auto wrap = [](double x) { return WrapToBits(x, 16); };
  ExpectFirstFinding(
      CheckOrThrow({"onnx", "MatMulInteger"}, {a, b},
                   GenerateTensor(
                       {8, 8}, [&](int64_t i) { return sum_products(i, saturate); }, DType::kI32)),
      kRange, "its sums saturating in i16");

  // TFLite's kernels are lowered to sums of dequantized values.
  Request request = MakeOpRequest({"tflite", "BATCH_MATMUL"}, {{a, {{0.5}}}, {b, {{0.25}}}});
  const auto requantize = [&](int64_t i) { return std::rint(sum_products(i, wrap) / 1024); };
  request.actual = {{GenerateTensor({8, 8}, requantize, DType::kI8), {{128.0}}}};
  ExpectFirstFinding(CheckOrThrow(request), kRange, "its sums wrapping around in i16");
}

TEST(IntegerFindingsTest, DetectsSaturationAndNarrowResults) {
  const auto check_sum = [](const Tensor& a, const Tensor& b, double (*narrow)(double)) {
    return CheckOrThrow(
        {"onnx", "Add"}, {a, b},
        GenerateTensor(a.shape(), [&](int64_t i) { return narrow(a.At(i) + b.At(i)); }, a.dtype()));
  };
  ExpectFirstFinding(check_sum(MakeCodes({64}, 1), MakeCodes({64}, 2), [](double x) { return x; }),
                     kRange, "values beyond i8 saturating instead of wrapping around");
  const Tensor a = MakeUniform({64}, 1, -4e9, 4e9, DType::kI64);
  const Tensor b = MakeUniform({64}, 2, -4e9, 4e9, DType::kI64);
  ExpectFirstFinding(check_sum(a, b, [](double x) { return WrapToBits(x, 32); }), kRange,
                     "wrapped around in i32");
  ExpectFirstFinding(check_sum(a, b, [](double x) { return kF32.Round(x); }), kRange,
                     "rounded to f32");
}

}  // namespace
}  // namespace verifyop::core
