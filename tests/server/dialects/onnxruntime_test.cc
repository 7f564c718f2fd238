// ONNX's attention masks, and ONNX Runtime's own operators: their names, their relation to the
// standard operators, and the rounding that their kernels may do.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <ostream>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "server/dialects/dialects.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

Tensor MakeIndexTensor(Shape shape, const std::vector<double>& values, DType dtype = DType::kI32) {
  return Tensor::FromValues(dtype, std::move(shape), values);
}

Tensor MakeRandomBytes(Shape shape, uint64_t seed) {
  return MakeUniform(std::move(shape), seed, 0, 255, DType::kU8);
}

Tensor ScaleTensor(const Tensor& x, double factor) {
  return TransformElements(x, [=](int64_t /*i*/, double value) { return factor * value; });
}

// With equal scores, each output is the mean of the values 1 to 4 that its query attends to.
std::vector<double> AverageVisibleValues(const Attributes& attributes, const Tensor& lengths = {}) {
  return EvaluateOp({"onnx", "Attention", attributes, 25}, {MakeFilled({1, 1, 3, 1}, 0),
                                                            MakeFilled({1, 1, 4, 1}, 0),
                                                            MakeF32({1, 1, 4, 1}, {1, 2, 3, 4}),
                                                            {},
                                                            {},
                                                            {},
                                                            lengths})
      .ToVector();
}

TEST(OnnxAttentionTest, MasksFollowThePositionOfEachQuery) {
  const auto is_near = [](const std::vector<double>& expected) {
    return Pointwise(DoubleNear(1e-6), expected);
  };
  const Attributes causal = {{"is_causal", 1}};
  EXPECT_THAT(AverageVisibleValues(causal), is_near({1, 1.5, 2}));
  EXPECT_THAT(AverageVisibleValues(causal, MakeIndexTensor({1}, {4})), is_near({1.5, 2, 2.5}));
  EXPECT_THAT(AverageVisibleValues(causal, MakeIndexTensor({1}, {2})), is_near({0, 1, 1.5}));
  EXPECT_THAT(AverageVisibleValues({{"left_window_size", 0}}), is_near({2.5, 3, 3.5}));
  EXPECT_THAT(AverageVisibleValues({{"right_window_size", 1}}), is_near({1.5, 2, 2.5}));
  EXPECT_THAT(AverageVisibleValues({{"left_window_size", 1}, {"right_window_size", 1}},
                                   MakeIndexTensor({1}, {3})),
              is_near({1.5, 2, 2.5}));
}

TEST(OnnxAttentionTest, FullyMaskedRowMustBeZero) {
  const Tensor x = MakeFilled({1, 1, 2, 1}, 1);
  const std::vector<Tensor> inputs = {x, x, x, MakeIndexTensor({2, 2}, {0, 0, 1, 1}, DType::kBool)};
  const OpSpec spec = {"onnx", "Attention", {{"softcap", 2.0}}};
  EXPECT_EQ(CheckOrThrow(spec, inputs, MakeF32(x.shape(), {0, 1})).verdict, Verdict::kMatch);
  for (const double wrong : {1.0, std::numeric_limits<double>::quiet_NaN()})
    EXPECT_EQ(CheckOrThrow(spec, inputs, MakeF32(x.shape(), {wrong, 1})).verdict,
              Verdict::kMismatch);
}

TEST(OnnxRuntimeTest, BareNameMeansTheStandardOperatorIfThereIsOne) {
  const auto resolve_name = [](const char* name) {
    return (*FindOp(**FindDialect("onnx"), name, 23))->name;
  };
  EXPECT_EQ(resolve_name("MatMulNBits"), "com.microsoft.MatMulNBits");
  EXPECT_EQ(resolve_name("com.microsoft.MatMulNBits"), "com.microsoft.MatMulNBits");
  EXPECT_EQ(resolve_name("Attention"), "Attention");
  EXPECT_EQ(resolve_name("com.microsoft.Attention"), "com.microsoft.Attention");
}

// ONNX Runtime has no CPU kernel for these three.
TEST(OnnxRuntimeTest, GpuOperatorsEqualTheirStandardForms) {
  const auto evaluate = [](const char* op, const std::vector<Tensor>& inputs,
                           const Attributes& attributes = {}, size_t output = 0) {
    return EvaluateOp({"onnx", op, attributes}, inputs, output);
  };
  const auto expect_equal = [](const Tensor& actual, const Tensor& expected) {
    EXPECT_EQ(actual.shape(), expected.shape());
    EXPECT_THAT(actual.ToVector(), Pointwise(DoubleNear(1e-5), expected.ToVector()));
  };
  const Tensor x = MakeUniform({2, 3, 5, 4}, 1);
  const Tensor bias = MakeUniform({4}, 2);
  const Tensor sum = evaluate("Add", {x, bias});
  expect_equal(evaluate("BiasAdd", {x, bias, x}), evaluate("Add", {sum, x}));

  const auto get_half = [&](double start) {
    return evaluate("Slice", {sum, MakeIndexTensor({1}, {start}), MakeIndexTensor({1}, {start + 2}),
                              MakeIndexTensor({1}, {3})});
  };
  expect_equal(evaluate("BiasSplitGelu", {x, bias}),
               evaluate("Mul", {get_half(0), evaluate("Gelu", {get_half(2)})}));

  const Tensor channels_first = evaluate("Transpose", {x}, {{"perm", Ints{0, 3, 1, 2}}});
  const Tensor normalized =
      evaluate("GroupNormalization", {channels_first, bias, bias}, {{"num_groups", 2}});
  expect_equal(
      evaluate("GroupNorm", {x, bias, bias}, {{"groups", 2}, {"activation", 1}}),
      evaluate("Transpose", {evaluate("Swish", {normalized})}, {{"perm", Ints{0, 2, 3, 1}}}));
}

TEST(OnnxRuntimeTest, GatherBlockQuantizedTakesInt4AlongAnyAxis) {
  const Tensor data = MakeUniform({32, 3}, 1, -8, 7, DType::kI4);
  const Tensor scales = MakeUniform({2, 3}, 2);
  const Tensor indices = MakeIndexTensor({2}, {2, -3});
  const Tensor table =
      EvaluateOp({"onnx", "DequantizeLinear", {{"axis", 0}, {"block_size", 16}}}, {data, scales});
  for (const int64_t axis : {0, 1}) {
    const Attributes attributes = {{"gather_axis", axis}, {"quantize_axis", 0}, {"block_size", 16}};
    EXPECT_EQ(CheckOrThrow({"onnx", "GatherBlockQuantized", attributes}, {data, indices, scales},
                           EvaluateOp({"onnx", "Gather", {{"axis", axis}}}, {table, indices}))
                  .verdict,
              Verdict::kMatch);
  }
}

TEST(OnnxRuntimeTest, GroupQueryAttentionRejectsLengthsBeyondItsCache) {
  const Tensor x = MakeUniform({1, 1, 8}, 1);
  const Tensor past = MakeUniform({1, 1, 2, 8}, 2);
  for (const double last_position : {-1, 3, 1 << 30}) {
    const absl::StatusOr<Report> report = TryCheck(
        {"onnx", "GroupQueryAttention", {{"num_heads", 1}, {"kv_num_heads", 1}}},
        {x, x, x, past, past, MakeIndexTensor({1}, {last_position}), MakeIndexTensor({}, {9})});
    EXPECT_THAT(report.status().message(), HasSubstr("seqlens_k holds"));
  }
}

// Rounds each `group_size` consecutive elements to 8 bits, symmetrically or over their range.
Tensor RoundGroupsToInt8(const Tensor& x, int64_t group_size, bool is_symmetric) {
  const std::vector<double> values = x.ToVector();
  return TransformElements(x, [&](int64_t i, double value) {
    const auto group = values.begin() + i / group_size * group_size;
    const auto [low, high] = std::minmax_element(group, group + group_size);
    const double step = is_symmetric ? std::max(-*low, *high) / 127 : (*high - *low) / 255;
    return std::nearbyint(value / step) * step;
  });
}

TEST(OnnxRuntimeTest, OnlyAccuracyLevel4AllowsInt8Activations) {
  // Language models' activations have outliers, which coarsen the rounding of the other elements.
  const Tensor x = TransformElements(
      MakeUniform({8, 256}, 1), [](int64_t i, double value) { return i % 256 == 7 ? 12 : value; });
  const auto make_inputs = [](const Tensor& activations) -> std::vector<Tensor> {
    return {activations, MakeRandomBytes({24, 8, 16}, 2), MakeUniform({24, 8}, 3, 0.01, 0.03)};
  };
  const auto make_spec = [](int64_t level) -> OpSpec {
    return {"onnx",
            "MatMulNBits",
            {{"K", 256}, {"N", 24}, {"block_size", 32}, {"accuracy_level", level}}};
  };
  for (const Tensor& rounded : {RoundGroupsToInt8(x, 32, true), RoundGroupsToInt8(x, 256, false)}) {
    const Tensor y = EvaluateOp(make_spec(0), make_inputs(rounded));
    EXPECT_EQ(CheckOrThrow(make_spec(4), make_inputs(x), y).verdict, Verdict::kMatch);
    EXPECT_NE(CheckOrThrow(make_spec(0), make_inputs(x), y).verdict, Verdict::kMatch);
    EXPECT_NE(CheckOrThrow(make_spec(4), make_inputs(x), ScaleTensor(y, 1.02)).verdict,
              Verdict::kMatch);
  }
}

struct VendorCase {
  std::string op;
  Attributes attributes;
  std::vector<Tensor> inputs;
};

void PrintTo(const VendorCase& test_case, std::ostream* out) { *out << test_case.op; }

std::vector<VendorCase> MakeVendorCases() {
  const Tensor x = MakeUniform({1, 6, 64}, 1, -2, 2);
  const Tensor y = MakeUniform({1, 6, 64}, 2);
  const Tensor row = MakeUniform({64}, 3, 0.5, 2);
  const Tensor past = MakeUniform({1, 2, 5, 16}, 4);
  const Tensor table = MakeUniform({11, 8}, 5);
  const Tensor packed = MakeRandomBytes({24, 2, 16}, 6);
  const Tensor scales = MakeUniform({24, 2}, 7, 0.01, 0.03);
  const Tensor ids = MakeIndexTensor({1, 6}, {3, 0, 9, 9, 1, 4});
  const Attributes n_bits = {{"K", 64}, {"N", 24}, {"block_size", 32}};
  Attributes int8_n_bits = n_bits;
  int8_n_bits["accuracy_level"] = 4;
  return {
      {"MatMulNBits", n_bits, {x, packed, scales}},
      {"MatMulNBits", int8_n_bits, {x, packed, scales}},
      {"GatherBlockQuantized", {{"block_size", 32}}, {packed.WithShape({24, 32}), ids, scales}},
      {"GroupQueryAttention",
       {{"num_heads", 4}, {"kv_num_heads", 2}, {"do_rotary", 1}},
       {MakeUniform({1, 6, 128}, 8),
        {},
        {},
        past,
        past,
        MakeIndexTensor({1}, {10}),
        MakeIndexTensor({}, {11}),
        table,
        ScaleTensor(table, 0.5)}},
      {"MultiHeadAttention", {{"num_heads", 4}}, {y, y, x, {}, MakeIndexTensor({1}, {4})}},
      {"com.microsoft.Attention", {{"num_heads", 2}}, {y, MakeUniform({64, 48}, 9, -0.2, 0.2)}},
      {"SkipLayerNormalization", {}, {x, y, row, row}},
      {"SkipSimplifiedLayerNormalization", {}, {x, y, row}},
      {"EmbedLayerNormalization",
       {},
       {ids, {}, MakeUniform({10, 64}, 10), y.WithShape({6, 64}), {}, row, row}},
      {"BiasGelu", {}, {x, row}},
      {"FusedMatMul", {{"transB", 1}, {"alpha", 0.125}}, {x, y}},
      {"FusedConv", {{"activation", "HardSwish"}}, {x, MakeUniform({4, 6, 3}, 11)}},
  };
}

class VendorSensitivityTest : public testing::TestWithParam<VendorCase> {};

TEST_P(VendorSensitivityTest, AcceptsRoundingAndRejectsSmallScaleError) {
  const OpSpec spec = {"onnx", GetParam().op, GetParam().attributes};
  for (const auto& [precision, dtype, factor] :
       {std::tuple(Precision::kF32, DType::kF32, 1.02),
        std::tuple(Precision::kF16Acc32, DType::kF16, 1.02),
        std::tuple(Precision::kF16, DType::kF16, 1.02),
        std::tuple(Precision::kBF16, DType::kBF16, 1.05)}) {
    const auto round_floats = [&](const Tensor& x) {
      return x.present() && IsFloat(x.dtype()) ? x.ConvertTo(dtype) : x;
    };
    std::vector<Tensor> inputs = GetParam().inputs;
    std::ranges::transform(inputs, inputs.begin(), round_floats);
    const Tensor y = round_floats(EvaluateOp(spec, inputs));
    const Report report = CheckOrThrow(spec, inputs, y, precision);
    EXPECT_EQ(report.outputs[0].verdict, Verdict::kMatch) << Name(precision) << report;
    EXPECT_NE(CheckOrThrow(spec, inputs, round_floats(ScaleTensor(y, factor)), precision).verdict,
              Verdict::kMatch)
        << Name(precision);
  }
}

INSTANTIATE_TEST_SUITE_P(Operators, VendorSensitivityTest, testing::ValuesIn(MakeVendorCases()));

}  // namespace
}  // namespace verifyop::core
