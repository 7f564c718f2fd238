// Tests semantics that differ between frameworks, on values small enough to check by hand.
// tests/differential runs the frameworks themselves, except for the MIL operators that only a
// device computes.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "server/check/check.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

Tensor MakeIota(Shape shape) {
  return GenerateTensor(std::move(shape), [](int64_t i) { return static_cast<double>(i + 1); });
}

Tensor MakeI32(Shape shape, const Floats& values) {
  return Tensor::FromValues(DType::kI32, std::move(shape), values);
}

void ExpectOutput(OpSpec spec, const std::vector<Tensor>& inputs, const Floats& expected) {
  SCOPED_TRACE(spec.dialect + " " + spec.op);
  EXPECT_THAT(EvaluateOp(std::move(spec), inputs).ToVector(),
              Pointwise(DoubleNear(1e-3), expected));
}

Request MakeSingleOpRequest(OpSpec spec, std::vector<RequestTensor> inputs, RequestTensor actual) {
  Request request = MakeOpRequest(std::move(spec), std::move(inputs));
  request.actual = {std::move(actual)};
  return request;
}

RequestTensor MakeQuantizedI8(Shape shape, const Floats& values, Quantization quantization) {
  return {.tensor = Tensor::FromValues(DType::kI8, std::move(shape), values),
          .quantization = std::move(quantization)};
}

TEST(FrameworksTest, AveragePoolDivisorMatchesEachFramework) {
  const Floats expected_with_padding = {1, 3, 5, 3};
  const Tensor x = MakeIota({1, 1, 6});
  ExpectOutput({"torch",
                "avg_pool1d",
                {{"kernel_size", 3}, {"stride", 2}, {"padding", 1}, {"ceil_mode", true}}},
               {x}, expected_with_padding);
  Attributes mil = {
      {"kernel_sizes", 3}, {"strides", 2}, {"pad_type", "custom"}, {"pad", 1}, {"ceil_mode", true}};
  ExpectOutput({"coreml", "avg_pool", mil}, {x}, expected_with_padding);
  ExpectOutput({"coreml", "max_pool", mil}, {x}, {2, 4, 6, 6});
  mil["exclude_padding_from_average"] = true;
  ExpectOutput({"coreml", "avg_pool", mil}, {x}, {1.5, 3, 5, 6});
  ExpectOutput(
      {"keras", "AveragePooling1D", {{"pool_size", 3}, {"strides", 2}, {"padding", "same"}}},
      {MakeIota({1, 6, 1})}, {2, 4, 5.5});
  ExpectOutput({"ggml", "pool_1d", {{"op", "avg"}, {"k0", 3}, {"s0", 2}, {"p0", 1}}}, {x},
               {1.5, 3, 5});
  ExpectOutput(
      {"ggml", "pool_2d", {{"op", "avg"}, {"k0", 3}, {"k1", 1}, {"s0", 2}, {"s1", 1}, {"p0", 1}}},
      {x}, {1, 3, 5});
}

// The examples in MIL's own documentation.
TEST(FrameworksTest, MilSamplingModesMatchDocumentation) {
  const Tensor x = MakeF32({1, 1, 2}, {0, 1});
  const auto resize = [](const char* mode) {
    return OpSpec{"coreml", "resize_bilinear", {{"target_size_width", 5}, {"sampling_mode", mode}}};
  };
  ExpectOutput(resize("DEFAULT"), {x}, {0, 0.4, 0.8, 1, 1});
  ExpectOutput(resize("ALIGN_CORNERS"), {x}, {0, 0.25, 0.5, 0.75, 1});
  ExpectOutput(resize("OFFSET_CORNERS"), {x}, {0.1, 0.3, 0.5, 0.7, 0.9});
  ExpectOutput(resize("UNALIGN_CORNERS"), {x}, {0, 0.1, 0.5, 0.9, 1});
  ExpectOutput({"coreml", "resize", {{"shape", Ints{0, 5}}, {"resized_dims", 2}}}, {x},
               {0, 0.4, 0.8, 1, 1});
  ExpectOutput({"coreml", "upsample_bilinear", {{"scale_factor_width", 2.5}}}, {x},
               {0, 0.25, 0.5, 0.75, 1});
  ExpectOutput({"coreml", "upsample_nearest_neighbor", {{"scale_factor_width", 2}}}, {x},
               {0, 0, 1, 1});
}

TEST(FrameworksTest, MilNormsAndBlockRearrangementsMatchExpectedValues) {
  const Tensor x = MakeF32({1, 1, 2}, {3, 4});
  const Tensor two = MakeF32({1}, {2});
  ExpectOutput({"coreml", "l2_norm"}, {x}, {0.6, 0.8});
  ExpectOutput({"coreml", "instance_norm"}, {x, two, two}, {0, 4});
  ExpectOutput({"coreml", "batch_norm"}, {x, two, MakeF32({1}, {4}), two, two}, {3, 4});
  ExpectOutput(
      {"coreml", "local_response_norm", {{"size", 3}, {"alpha", 3}, {"beta", 0.5}, {"k", 0}}},
      {MakeF32({1, 2, 1}, {3, 4})}, {0.6, 0.8});
  const Tensor deep = MakeIota({1, 8, 1, 1});
  const Tensor flat = MakeIota({1, 2, 2, 2});
  ExpectOutput({"coreml", "depth_to_space", {{"block_size", 2}}}, {deep}, {1, 3, 5, 7, 2, 4, 6, 8});
  ExpectOutput({"coreml", "space_to_depth", {{"block_size", 2}}}, {flat}, {1, 5, 2, 6, 3, 7, 4, 8});
  ExpectOutput({"coreml", "pixel_shuffle", {{"upscale_factor", 2}}}, {deep}, deep.ToVector());
  ExpectOutput({"coreml", "pixel_unshuffle", {{"downscale_factor", 2}}}, {flat}, flat.ToVector());
  const Ints zeros(4, 0);
  ExpectOutput({"coreml", "space_to_batch", {{"block_shape", Ints{1, 2}}, {"paddings", zeros}}},
               {flat}, {1, 3, 5, 7, 2, 4, 6, 8});
  ExpectOutput({"coreml", "batch_to_space", {{"block_shape", Ints{1, 2}}, {"crops", zeros}}},
               {MakeIota({2, 1, 1, 2})}, {1, 3, 2, 4});
  ExpectOutput({"coreml", "crop", {{"crop_height", Ints{1, 0}}, {"crop_width", Ints{0, 1}}}},
               {flat}, {3, 7});
  ExpectOutput({"coreml", "scatter_nd", {{"mode", "sub"}}},
               {MakeIota({2}), MakeI32({2, 1}, {1, 1}), MakeIota({2})}, {1, -1});
}

TEST(FrameworksTest, PadOrderMatchesEachFramework) {
  const Tensor x = MakeIota({1, 2});
  const Floats top_padded = {0, 0, 1, 2};
  ExpectOutput({"torch", "pad", {{"pad", Ints{0, 0, 1, 0}}}}, {x}, top_padded);
  ExpectOutput({"coreml", "pad", {{"pad", Ints{1, 0, 0, 0}}}}, {x}, top_padded);
  ExpectOutput({"tensorflow", "Pad"}, {x, MakeI32({2, 2}, {1, 0, 0, 0})}, top_padded);
  ExpectOutput({"ggml", "pad_ext", {{"lp1", 1}}}, {x}, top_padded);
  ExpectOutput({"tflite", "MIRROR_PAD", {{"mode", "SYMMETRIC"}}},
               {x, MakeI32({2, 2}, {0, 0, 1, 1})}, {1, 1, 2, 2});
}

TEST(FrameworksTest, GgmlTilesOperandsAndPermutesByDestinationAxis) {
  ExpectOutput({"ggml", "add"}, {MakeIota({4}), MakeF32({2}, {10, 20})}, {11, 22, 13, 24});
  const OpSpec permute = {"ggml", "permute", {{"axis0", 1}, {"axis1", 2}, {"axis2", 0}}};
  EXPECT_EQ(EvaluateOp(permute, {MakeIota({4, 3, 2})}).shape(), (Shape{1, 3, 2, 4}));
  const Tensor pairs = MakeF32({4}, {1, 0, 0, 0});
  ExpectOutput({"ggml", "rope", {{"n_dims", 4}}}, {pairs, MakeI32({1}, {1})},
               {std::cos(1), std::sin(1), 0, 0});
  ExpectOutput({"ggml", "rope", {{"n_dims", 4}, {"mode", 2}}}, {pairs, MakeI32({1}, {1})},
               {std::cos(1), 0, std::sin(1), 0});
}

TEST(FrameworksTest, OperatorAliasesMatchExpectedValues) {
  const Tensor bits = MakeF32({2}, {0, 3});
  ExpectOutput({"coreml", "logical_not"}, {bits}, {1, 0});
  ExpectOutput({"torch", "logical_not"}, {bits}, {1, 0});
  ExpectOutput({"torch", "logical_or"}, {bits, MakeF32({1}, {0})}, {0, 1});
  const Attributes valid = {{"strides", 1}, {"padding", "VALID"}};
  const Attributes pairs = {{"ksize", Ints{1, 1, 2}}, {"strides", 1}, {"padding", "VALID"}};
  const Tensor volume = MakeIota({1, 1, 1, 3, 1});
  ExpectOutput({"tensorflow", "max_pool3d", pairs}, {volume}, {2, 3});
  ExpectOutput({"tensorflow", "avg_pool3d", pairs}, {volume}, {1.5, 2.5});
  ExpectOutput({"tensorflow", "max_pool2d", {{"ksize", 2}, {"strides", 2}, {"padding", "SAME"}}},
               {MakeIota({1, 1, 3, 1})}, {2, 3});
  ExpectOutput({"tensorflow", "conv3d", valid}, {volume, MakeF32({1, 1, 2, 1, 1}, {1, 10})},
               {21, 32});
  ExpectOutput({"tensorflow", "depthwise_conv2d", valid},
               {MakeIota({1, 1, 1, 2}), MakeIota({1, 1, 2, 2})}, {1, 2, 6, 8});
  ExpectOutput({"tensorflow", "BatchMatMul", {{"adj_y", true}}},
               {MakeIota({1, 2}), MakeIota({1, 2})}, {5});
  const std::vector<Tensor> operands = {MakeF32({2}, {1, 10}), MakeIota({3})};
  ExpectOutput({"ggml", "conv_1d_dw"}, operands, {21, 32});
  ExpectOutput({"ggml", "conv_1d_dw_ph"}, operands, {10, 21, 32, 3});
  ExpectOutput({"ggml", "conv_3d", {{"IC", 1}}}, operands, {21, 32});
  ExpectOutput({"ggml", "im2col_3d", {{"IC", 1}, {"dst_type", "f32"}}}, operands, {1, 2, 2, 3});
  const Request stored = MakeSingleOpRequest(
      {"torch", "dequantize"}, {MakeQuantizedI8({1}, {7}, {{0.5}, {1}})}, {MakeF32({1}, {3})});
  EXPECT_EQ(CheckOrThrow(stored).verdict, Verdict::kMatch);
}

// Its table has 1024 steps, so the sample at 1/3 is read at 341/1024. That error correlates with
// the result, which many channels make significant.
TEST(FrameworksTest, TensorFlowBicubicTableIsNotFault) {
  const auto resize = [](int64_t width) { return MakeI32({2}, {1, static_cast<double>(width)}); };
  const OpSpec bicubic = {"tensorflow", "ResizeBicubic"};
  for (const int64_t channel_count : {64, 512}) {
    SCOPED_TRACE(channel_count);
    const Tensor x = MakeUniform({1, 1, 2, channel_count}, 1);
    const Tensor table = EvaluateOp(bicubic, {x, resize(2048)});
    const auto check_scaled = [&](double scale) {
      const Tensor y = GenerateTensor({1, 1, 6, channel_count}, [&](int64_t i) {
        const int64_t column = i / channel_count;
        return scale * table.At((column * 1024 + 1) / 3 * channel_count + i % channel_count);
      });
      return CheckOrThrow(bicubic, {x, resize(6)}, y).verdict;
    };
    EXPECT_EQ(check_scaled(1), Verdict::kMatch);
    EXPECT_EQ(check_scaled(1.002), Verdict::kMismatch);
  }
}

TEST(FrameworksTest, AmbiguousSpecIsInconclusive) {
  const Tensor one = MakeF32({1, 1}, {1});
  const auto verdict = [&](Attributes config, double y) {
    config["activation"] = "hard_sigmoid";
    return CheckOrThrow({"keras", "Activation", config}, {one}, MakeF32({1, 1}, {y})).verdict;
  };
  EXPECT_EQ(verdict({}, 0.7), Verdict::kInconclusive);
  EXPECT_EQ(verdict({}, 0.8), Verdict::kMismatch);
  EXPECT_EQ(verdict({{"keras_version", "2.15.0"}}, 0.7), Verdict::kMatch);
  EXPECT_EQ(verdict({{"keras_version", "3.0.0"}}, 0.7), Verdict::kMismatch);
}

TEST(FrameworksTest, TfLiteRequantizesToOneStepAndCopiesExactly) {
  const Quantization half_scale = {{0.5}, {1}};
  const auto check = [](const char* op, Attributes options, std::vector<RequestTensor> inputs,
                        RequestTensor actual) {
    return CheckAndDiagnose(MakeSingleOpRequest({"tflite", op, std::move(options)},
                                                std::move(inputs), std::move(actual)),
                            GetCpuOnlyResources());
  };
  // Dequantized, x is [1, 2] and the weights are [[3, 4], [-1, -2]].
  const std::vector<RequestTensor> operands = {
      MakeQuantizedI8({1, 2}, {3, 5}, half_scale),
      MakeQuantizedI8({2, 2}, {3, 4, -4, -8}, {{1, 0.25}, {0, 0}, 0})};
  const Attributes relu = {{"fused_activation_function", "RELU"}};
  EXPECT_EQ(check("FULLY_CONNECTED", relu, operands, MakeQuantizedI8({1, 2}, {23, 1}, half_scale))
                ->verdict,
            Verdict::kMatch);
  EXPECT_EQ(check("FULLY_CONNECTED", relu, operands, MakeQuantizedI8({1, 2}, {25, 1}, half_scale))
                ->verdict,
            Verdict::kMismatch);
  EXPECT_THAT(check("FULLY_CONNECTED", relu, operands, MakeQuantizedI8({1, 2}, {23, 1}, {}))
                  .status()
                  .message(),
              HasSubstr("needs its quantization"));
  const std::vector<RequestTensor> padded = {MakeQuantizedI8({1}, {7}, half_scale),
                                             {MakeI32({1, 2}, {1, 0})}};
  EXPECT_EQ(check("PAD", {}, padded, MakeQuantizedI8({2}, {1, 7}, half_scale))->verdict,
            Verdict::kMatch);
  EXPECT_EQ(check("PAD", {}, padded, MakeQuantizedI8({2}, {0, 7}, half_scale))->verdict,
            Verdict::kMismatch);
}

}  // namespace
}  // namespace verifyop::core
