// For every primitive, a correct output is a MATCH in each precision and a corrupted output is not.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

struct PrimitiveCase {
  std::string primitive;
  OpSpec spec;
  std::vector<Tensor> inputs;
  size_t output = 0;
};

void PrintTo(const PrimitiveCase& test_case, std::ostream* out) { *out << test_case.spec.op; }

Tensor MakeI64(Shape shape, const std::vector<double>& values) {
  return Tensor::FromValues(DType::kI64, std::move(shape), values);
}

std::vector<PrimitiveCase> MakePrimitiveCases() {
  const auto onnx = [](const char* op, Attributes attributes = {}) {
    return OpSpec{"onnx", op, std::move(attributes)};
  };
  const Tensor x = MakeUniform({2, 4, 9, 12}, 1, -2, 2);
  const Tensor row = MakeUniform({12}, 2, 0.5, 2);
  const Tensor channels = MakeUniform({4}, 3, 0.5, 2);
  const Tensor sizes = MakeI64({4}, {2, 4, 14, 7});
  const Tensor scale = MakeF32({}, {0.02});
  const Tensor zero = MakeFilled({}, 3, DType::kI8);
  const Tensor bytes = MakeUniform({20, 20}, 4, -100, 100, DType::kI8);
  const Attributes window = {
      {"kernel_shape", Ints{3, 2}}, {"pads", 1}, {"strides", 2}, {"ceil_mode", 1}};
  return {
      {"gelu", onnx("Gelu"), {x}},
      {"sigmoid", onnx("Sigmoid"), {x}},
      {"sin", onnx("Sin"), {x}},
      {"div", onnx("Div"), {x, row}},
      {"floor", onnx("Floor"), {x}},
      {"less", onnx("Less"), {x, row}},
      {"cast", onnx("Cast", {{"to", 6}}), {MakeUniform({99}, 5, -300, 300)}},
      {"mul_add", onnx("BatchNormalization"), {x, channels, channels, channels, channels}},
      {"quantize", onnx("QuantizeLinear"), {x, scale, zero}},
      {"quantize",
       onnx("QuantizeLinear", {{"block_size", 5}, {"axis", 3}, {"output_dtype", 22}}),
       {x, MakeUniform({2, 4, 9, 3}, 10, 0.3, 0.6)}},
      {"requantize",
       onnx("QLinearMatMul"),
       {bytes, scale, zero, bytes, scale, zero, MakeF32({}, {0.2}), zero}},
      {"reduce_sum", onnx("ReduceSum"), {x, MakeI64({1}, {1})}},
      {"reduce_mean", onnx("GlobalAveragePool"), {x}},
      {"reduce_max", onnx("GlobalMaxPool"), {x}},
      {"reduce_min", onnx("ReduceMin"), {x, MakeI64({1}, {2})}},
      {"reduce_product", onnx("ReduceProd"), {x, MakeI64({1}, {1})}},
      {"reduce_log_sum_exp", onnx("ReduceLogSumExp"), {x, MakeI64({1}, {3})}},
      {"running_sum", onnx("CumSum"), {x, MakeI64({}, {2})}},
      {"softmax", onnx("Softmax", {{"axis", 1}}), {x}},
      {"log_softmax", onnx("LogSoftmax"), {x}},
      {"normalize", onnx("LayerNormalization"), {x, row, row}},
      {"rms_normalize", onnx("RMSNormalization"), {x, row}},
      {"top_k", onnx("TopK"), {x, MakeI64({1}, {3})}},
      {"top_k_indices", onnx("TopK"), {x, MakeI64({1}, {3})}, 1},
      {"max_pool", onnx("MaxPool", window), {x}},
      {"max_pool_indices", onnx("MaxPool", window), {x}, 1},
      {"average_pool", onnx("AveragePool", window), {x}},
      {"resample", onnx("Resize"), {x, {}, {}, sizes}},
      {"resample", onnx("Resize", {{"mode", "linear"}}), {x, {}, {}, sizes}},
      {"resample", onnx("Resize", {{"mode", "cubic"}, {"antialias", 1}}), {x, {}, {}, sizes}},
      {"grid_sample", onnx("GridSample"), {x, MakeUniform({2, 5, 5, 2}, 6)}},
      {"gather", onnx("Gather", {{"axis", 2}}), {x, MakeI64({3}, {8, -2, 0})}},
      {"scatter", onnx("ScatterND", {{"reduction", "add"}}), {x, MakeI64({2, 1}, {1, 1}), x}},
      {"dft", onnx("DFT"), {MakeUniform({3, 50, 2}, 10)}},
      {"dft", onnx("STFT"), {MakeUniform({2, 60, 1}, 11), MakeI64({}, {5}), row}},
      {"recurrence",
       onnx("GRU", {{"direction", "reverse"}}),
       {MakeUniform({20, 2, 5}, 12), MakeUniform({1, 18, 5}, 13),
        MakeUniform({1, 18, 6}, 14, -0.4, 0.4)}},
      {"running_product", onnx("CumProd"), {MakeUniform({9, 12}, 17, 0.7, 1.4), MakeI64({}, {1})}},
      {"running_log_sum_exp", onnx("LogCumSumExp", {{"axis", 3}}), {x}},
      {"pack_codes", onnx("Pack", {{"bits", 3}}), {MakeUniform({4, 21}, 18, 0, 7, DType::kU8)}},
      {"determinant", onnx("Det"), {MakeUniform({40, 3, 3}, 15)}},
      {"roi_pool",
       onnx("RoiAlign", {{"output_height", 3}, {"output_width", 4}}),
       {x, MakeF32({2, 4}, {0.5, 1, 9.25, 7, 3, 2.5, 14, 6}), MakeI64({2}, {1, 0})}},
      {"select_indices", onnx("NonZero"), {MakeUniform({7, 9}, 16, -2, 2, DType::kI32)}},
      {"concatenate", onnx("Concat", {{"axis", 2}}), {x, x}},
      {"softmax", onnx("Attention", {{"is_causal", 1}}), {x, MakeUniform(x.shape(), 7), x}},
      {"mul_add",
       onnx("RotaryEmbedding"),
       {x, MakeUniform({2, 9, 6}, 8), MakeUniform({2, 9, 6}, 9)}},
  };
}

class SensitivityTest : public testing::TestWithParam<PrimitiveCase> {
 protected:
  static Report CheckOutput(const Tensor& actual, Precision precision = Precision::kF32,
                            const std::vector<Tensor>& inputs = GetParam().inputs) {
    Request request = MakeRequest(GetParam().spec, inputs, {}, precision);
    request.actual.resize(GetParam().output);
    request.actual.push_back({actual});
    return CheckOrThrow(request);
  }

  static Tensor ComputeExpectedOutput(const std::vector<Tensor>& inputs = GetParam().inputs) {
    const Tensor y = CheckOutput({}, Precision::kF32, inputs).outputs[GetParam().output].cpu;
    return y.ConvertTo(y.dtype());
  }

  static Tensor RoundToDType(const Tensor& x, DType dtype) {
    return x.present() && IsFloat(x.dtype()) ? x.ConvertTo(dtype).ConvertTo(DType::kF32) : x;
  }
};

TEST_P(SensitivityTest, AcceptsCorrectOutput) {
  const Report report = CheckOutput(ComputeExpectedOutput());
  EXPECT_EQ(report.verdict, Verdict::kMatch) << report;
  EXPECT_THAT(report.resolved.primitives, testing::Contains(GetParam().primitive));
}

// Simulates Core ML, which has f32 inputs and outputs but rounds both to 16 bits.
TEST_P(SensitivityTest, AcceptsSixteenBitComputation) {
  for (const auto& [dtype, precision] :
       {std::pair(DType::kF16, Precision::kF16), std::pair(DType::kBF16, Precision::kBF16)}) {
    std::vector<Tensor> inputs = GetParam().inputs;
    for (Tensor& input : inputs) input = RoundToDType(input, dtype);
    const Report report =
        CheckOutput(RoundToDType(ComputeExpectedOutput(inputs), dtype), precision);
    EXPECT_EQ(report.verdict, Verdict::kMatch) << Name(precision) << report;
  }
}

TEST_P(SensitivityTest, RejectsTwoPercentError) {
  const Tensor y = ComputeExpectedOutput();
  // Integer outputs are rounded up after scaling, so that the error survives conversion.
  const auto perturbed = [&](int64_t i) {
    if (y.dtype() == DType::kBool) return i % 50 == 0 ? 1 - y.At(i) : y.At(i);
    return IsFloat(y.dtype()) ? 1.02 * y.At(i) : std::ceil(1.02 * y.At(i));
  };
  EXPECT_NE(CheckOutput(GenerateTensor(y.shape(), perturbed, y.dtype())).verdict, Verdict::kMatch);
}

TEST_P(SensitivityTest, RejectsOneWrongElement) {
  const Tensor y = ComputeExpectedOutput();
  for (const int64_t corrupted_index : {int64_t{0}, y.size() / 3, y.size() - 1}) {
    const double expected = y.At(corrupted_index);
    double value = expected + 0.02 * std::max(std::abs(expected), 0.1);
    if (!IsFloat(y.dtype())) value = expected > 0 ? expected - 2 : expected + 2;
    if (y.dtype() == DType::kBool) value = 1 - expected;
    const auto edited = [&](int64_t i) { return i == corrupted_index ? value : y.At(i); };
    EXPECT_NE(CheckOutput(GenerateTensor(y.shape(), edited, y.dtype())).verdict, Verdict::kMatch)
        << corrupted_index;
  }
}

INSTANTIATE_TEST_SUITE_P(Primitives, SensitivityTest, testing::ValuesIn(MakePrimitiveCases()));

}  // namespace
}  // namespace verifyop::core
