// TFLite's fixed-point and dynamic-range allowances must still expose small faults. The recorded
// differential cases show that LiteRT's own kernels pass.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <ostream>
#include <utility>
#include <vector>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

RequestTensor MakeRandomQuantized(Shape shape, uint64_t seed, DType dtype, double limit,
                                  double min_fraction = -1) {
  const double max_code = dtype == DType::kI8 ? 127 : 32767;
  return {.tensor = MakeUniform(std::move(shape), seed, min_fraction * max_code, max_code, dtype),
          .quantization = {{limit / max_code}}};
}

struct QuantizedKernelCase {
  OpSpec spec;
  std::vector<RequestTensor> inputs;
  DType dtype;
  double output_scale;    // 0 for a float output.
  double detected_error;  // Relative to each element, and to the largest.
};

void PrintTo(const QuantizedKernelCase& test_case, std::ostream* out) { *out << test_case.spec.op; }

std::vector<RequestTensor> MakeLstmOperands(bool is_integer) {
  std::vector<RequestTensor> inputs(20);
  const auto make_activation = [&](Shape shape, uint64_t seed, DType dtype,
                                   double min_fraction = -1) {
    return is_integer ? MakeRandomQuantized(std::move(shape), seed, dtype, 1, min_fraction)
                      : RequestTensor{MakeUniform(std::move(shape), seed)};
  };
  inputs[0] = make_activation({2, 6, 16}, 0, DType::kI8);
  for (int gate = 0; gate < 4; ++gate) {
    inputs[1 + gate] = MakeRandomQuantized({16, 16}, 1 + gate, DType::kI8, 0.5);
    inputs[5 + gate] = MakeRandomQuantized({16, 16}, 5 + gate, DType::kI8, 0.25);
    inputs[12 + gate] = make_activation({16}, 12 + gate, DType::kI16);
  }
  inputs[18] = make_activation({2, 16}, 18, DType::kI8);
  inputs[19] = make_activation({2, 16}, 19, DType::kI16, -0.2);
  if (is_integer) inputs[19].quantization.scales = {0x1p-12};
  return inputs;
}

std::vector<QuantizedKernelCase> MakeQuantizedKernelCases() {
  using enum DType;
  const auto tflite = [](const char* op, Attributes options = {}) {
    return OpSpec{"tflite", op, std::move(options)};
  };
  const RequestTensor x = MakeRandomQuantized({8, 16}, 1, kI16, 4);
  const RequestTensor positive = MakeRandomQuantized({8, 16}, 2, kI16, 4, 0.05);
  const RequestTensor weights = MakeRandomQuantized({16, 16}, 3, kI8, 0.25);
  const RequestTensor size = {Tensor::FromValues(kI32, {2}, {7, 11})};
  const OpSpec lstm =
      tflite("UNIDIRECTIONAL_SEQUENCE_LSTM", {{"fused_activation_function", "TANH"}});
  const RequestTensor vectors = {MakeUniform({8, 16}, 4)};
  return {
      {tflite("TANH"), {x}, kI16, 0x1p-15, 0.002},
      {tflite("LOGISTIC"), {x}, kI16, 0x1p-15, 0.002},
      {tflite("SOFTMAX", {{"beta", 1}}), {x}, kI16, 0x1p-15, 0.002},
      {tflite("GELU"), {x}, kI16, 0x1p-13, 0.001},
      {tflite("EXP"), {x}, kI16, 0x1p-9, 0.001},
      {tflite("LOG"), {positive}, kI16, 0x1p-14, 0.001},
      {tflite("RSQRT"), {positive}, kI16, 0x1p-13, 0.001},
      {tflite("FULLY_CONNECTED"), {x, weights}, kI16, 0x1p-12, 0.001},
      {tflite("RESIZE_BILINEAR"),
       {MakeRandomQuantized({1, 5, 6, 4}, 5, kI16, 4), size},
       kI16,
       4.0 / 32767,
       0.02},
      {lstm, MakeLstmOperands(/*is_integer=*/false), kF32, 0, 0.05},
      {lstm, MakeLstmOperands(/*is_integer=*/true), kI8, 1.0 / 127, 0.1},
      {tflite("RNN", {{"fused_activation_function", "TANH"}}),
       {vectors, weights, weights, {MakeUniform({16}, 6)}, vectors},
       kF32,
       0,
       0.05},
      {tflite("SVDF", {{"rank", 2}}),
       {vectors, weights, weights, {}, {MakeUniform({8, 256}, 7)}},
       kF32,
       0,
       0.02},
  };
}

class QuantizedKernelTest : public testing::TestWithParam<QuantizedKernelCase> {
 protected:
  static Report CheckOutput(const Tensor& actual) {
    Request request = MakeOpRequest(GetParam().spec, GetParam().inputs);
    request.actual = {{actual}};
    if (GetParam().output_scale > 0) request.actual[0].quantization = {{GetParam().output_scale}};
    return CheckOrThrow(request);
  }
};

TEST_P(QuantizedKernelTest, AcceptsExactOutputAndRejectsSmallFaults) {
  const Tensor y = CheckOutput({}).outputs[0].cpu.ConvertTo(GetParam().dtype);
  EXPECT_EQ(CheckOutput(y).verdict, Verdict::kMatch);

  const double error = GetParam().detected_error;
  const auto scale = [&](int64_t /*i*/, double value) { return (1 - error) * value; };
  EXPECT_EQ(CheckOutput(TransformElements(y, scale)).verdict, Verdict::kMismatch);
  const double largest = ComputeMagnitudeStats(y).max_abs;
  const auto corrupt_one_element = [&](int64_t i, double value) {
    return i == y.size() / 3 ? value - std::copysign(error * largest, value) : value;
  };
  EXPECT_EQ(CheckOutput(TransformElements(y, corrupt_one_element)).verdict, Verdict::kMismatch);
}

INSTANTIATE_TEST_SUITE_P(Builtins, QuantizedKernelTest,
                         testing::ValuesIn(MakeQuantizedKernelCases()));

TEST(TfLiteTest, Int64BiasDoesNotWrapAround) {
  const Request request = MakeOpRequest({"tflite", "FULLY_CONNECTED"},
                                        {{MakeFilled({1, 1}, 0, DType::kI16), {{0x1p-20}}},
                                         {MakeFilled({1, 1}, 0, DType::kI8), {{0x1p-14}}},
                                         {MakeFilled({1}, 0x1p35, DType::kI64), {{0x1p-34}}}});
  EXPECT_EQ(CheckOrThrow(request).outputs[0].cpu.At(0), 2);
}

TEST(TfLiteTest, SvdfOfSequenceShiftsStateAtEachStep) {
  const std::vector<Tensor> inputs = {MakeF32({1, 2, 1}, {3, 4}),
                                      MakeF32({1, 1}, {1}),
                                      MakeF32({1, 2}, {10, 1}),
                                      {},
                                      MakeF32({1, 2}, {1, 2})};
  EXPECT_THAT(EvaluateOp({"tflite", "SVDF", {{"rank", 1}}}, inputs).ToVector(),
              testing::ElementsAre(23, 34));
}

TEST(TfLiteTest, DensifyRejectsMetadataOfWrongLength) {
  const OpSpec densify = {
      "tflite",
      "DENSIFY",
      {{"shape", Ints{2, 3}}, {"traversal_order", Ints{0, 1}}, {"dense_size", Ints{2, 0}}}};
  const Tensor values = MakeF32({2}, {5, 6});
  const Tensor columns = Tensor::FromValues(DType::kI32, {2}, {0, 2});
  EXPECT_THAT(
      EvaluateOp(densify, {values, Tensor::FromValues(DType::kI32, {3}, {0, 0, 2}), columns})
          .ToVector(),
      testing::ElementsAre(0, 0, 0, 5, 0, 6));
  EXPECT_THAT(TryCheck(densify, {values, columns, columns}).status().message(),
              testing::HasSubstr("must have 3 elements"));
  EXPECT_THAT(TryCheck(densify, {values}).status().message(), testing::HasSubstr("array_segments"));
}

}  // namespace
}  // namespace verifyop::core
