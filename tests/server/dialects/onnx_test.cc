// Tests ONNX edge cases: ties, undefined elements, integers, range faults and fuzzed specs.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "engines/ops/rounding.h"
#include "server/dialects/dialects.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using enum Verdict;
using ::testing::ElementsAre;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Tensor MakeVector(DType dtype, const std::vector<double>& values) {
  return Tensor::FromValues(dtype, {std::ssize(values)}, values);
}
Tensor MakeF32Vector(const std::vector<double>& values) { return MakeVector(DType::kF32, values); }
Tensor MakeI64Vector(const std::vector<double>& values) { return MakeVector(DType::kI64, values); }

Verdict GetCheckVerdict(OpSpec spec, const std::vector<Tensor>& inputs, const Tensor& actual,
                        Precision precision = Precision::kF32) {
  return CheckOrThrow(std::move(spec), inputs, actual, precision).verdict;
}

FindingKind GetFirstFindingKind(OpSpec spec, const std::vector<Tensor>& inputs,
                                const Tensor& actual) {
  const Report report = CheckOrThrow(std::move(spec), inputs, actual);
  EXPECT_EQ(report.verdict, kMismatch) << report;
  return report.findings.at(0).kind;
}

TEST(OnnxTest, IntegersWrapAround) {
  const Tensor big = MakeVector(DType::kI32, {2147483647, -1234567891});
  EXPECT_THAT(EvaluateOp({"onnx", "Mul"}, {big, big}).ToVector(), ElementsAre(1, -1521747479));
  const Tensor bytes = MakeVector(DType::kU8, {200, 100});
  EXPECT_THAT(EvaluateOp({"onnx", "Add"}, {bytes, bytes}).ToVector(), ElementsAre(144, 200));
  EXPECT_THAT(EvaluateOp({"onnx", "MatMul"}, {bytes, bytes}).ToVector(), ElementsAre(50000 % 256));
}

TEST(OnnxTest, IntegerScatterAddIsExact) {
  const OpSpec spec = {"onnx", "ScatterND", {{"reduction", "add"}}};
  const std::vector<Tensor> inputs = {
      MakeI64Vector({1, 2}), MakeI64Vector({1, 1}).WithShape({2, 1}), MakeI64Vector({5, 6})};
  EXPECT_EQ(GetCheckVerdict(spec, inputs, MakeI64Vector({1, 13})), kMatch);
  EXPECT_EQ(GetCheckVerdict(spec, inputs, MakeI64Vector({1, 12})), kMismatch);
}

TEST(OnnxTest, UndefinedElementIsInconclusiveAndOthersAreChecked) {
  const std::vector<Tensor> gather = {MakeF32Vector({1, 2}), MakeI64Vector({1, 7})};
  EXPECT_EQ(GetCheckVerdict({"onnx", "Gather"}, gather, MakeF32Vector({2, 9})), kInconclusive);
  EXPECT_THAT(CheckOrThrow({"onnx", "Gather"}, gather, MakeF32Vector({2, 9})).outputs[0].reason,
              testing::HasSubstr("undefined, as at [1]"));
  EXPECT_EQ(GetCheckVerdict({"onnx", "Gather"}, gather, MakeF32Vector({1, 9})), kMismatch);
  EXPECT_EQ(GetCheckVerdict({"onnx", "Div"}, {MakeI64Vector({7, 7}), MakeI64Vector({2, 0})},
                            MakeI64Vector({3, -1})),
            kInconclusive);
  EXPECT_EQ(GetCheckVerdict({"onnx", "Div"}, {MakeI64Vector({7, 7}), MakeI64Vector({2, 0})},
                            MakeI64Vector({4, -1})),
            kMismatch);
  EXPECT_EQ(GetCheckVerdict({"onnx", "Relu"}, {MakeF32Vector({kNan, 2})}, MakeF32Vector({0, 2})),
            kInconclusive);
  EXPECT_EQ(GetCheckVerdict({"onnx", "Exp"}, {MakeF32Vector({kNan, 0})}, MakeF32Vector({0, 1})),
            kMismatch);
  EXPECT_EQ(GetCheckVerdict({"onnx", "ScatterND"},
                            {MakeF32Vector({0, 0}), MakeI64Vector({1, 1}).WithShape({2, 1}),
                             MakeF32Vector({5, 6})},
                            MakeF32Vector({0, 5})),
            kInconclusive);
}

TEST(OnnxTest, NanMayPropagateThroughZeroWeight) {
  const OpSpec resize = {
      "onnx", "Resize", {{"mode", "linear"}, {"coordinate_transformation_mode", "asymmetric"}}};
  const std::vector<Tensor> inputs = {MakeF32Vector({1, kNan}), {}, MakeF32Vector({2})};
  EXPECT_EQ(GetCheckVerdict(resize, inputs, MakeF32Vector({1, kNan, kNan, kNan})), kMatch);
  EXPECT_EQ(GetCheckVerdict(resize, inputs, MakeFilled({4}, kNan)), kInconclusive);

  const OpSpec causal = {"onnx", "Attention", {{"is_causal", 1}}};
  const Tensor ones = MakeFilled({1, 1, 2, 1}, 1);
  const Tensor keys = MakeF32(ones.shape(), {1, kNan});
  EXPECT_EQ(GetCheckVerdict(causal, {ones, keys, ones}, MakeFilled(ones.shape(), kNan)), kMatch);
  EXPECT_EQ(GetCheckVerdict(causal, {ones, keys, ones}, keys), kInconclusive);
}

TEST(OnnxTest, ArgMaxIndexMayDifferOnlyForRoundingTies) {
  const OpSpec argmax = {"onnx", "ArgMax", {{"axis", 1}, {"keepdims", 0}}};
  const Tensor tied = GenerateTensor({12, 20}, [](int64_t i) { return i % 7 == 0 ? 3 : 1; });
  OpSpec last = argmax;
  last.attributes["select_last_index"] = 1;
  EXPECT_EQ(GetFirstFindingKind(argmax, {tied}, EvaluateOp(last, {tied})), FindingKind::kAttribute);
  const Tensor close = MakeF32({1, 3}, {1, 3, 3.0001});
  EXPECT_EQ(GetCheckVerdict(argmax, {close}, MakeI64Vector({1})), kMismatch);
  EXPECT_EQ(GetCheckVerdict(argmax, {close}, MakeI64Vector({1}), Precision::kF16), kMatch);
}

TEST(OnnxTest, QuantizingRoundsExactHalvesToEven) {
  const std::vector<Tensor> inputs = {MakeF32Vector({1, 3, 5, 999}), MakeF32({}, {2})};
  EXPECT_EQ(
      GetCheckVerdict({"onnx", "QuantizeLinear"}, inputs, MakeVector(DType::kU8, {0, 2, 2, 255})),
      kMatch);
  EXPECT_EQ(
      GetCheckVerdict({"onnx", "QuantizeLinear"}, inputs, MakeVector(DType::kU8, {1, 2, 3, 255})),
      kMismatch);
}

TEST(OnnxTest, LookupTableActivationIsImprecise) {
  const Tensor x = MakeUniform({500}, 1, -6, 6);
  const Tensor table_approximation =
      TransformElements(EvaluateOp({"onnx", "Sigmoid"}, {x}),
                        [&](int64_t i, double y) { return y + 0.004 * std::sin(9 * x.At(i)); });
  EXPECT_EQ(GetCheckVerdict({"onnx", "Sigmoid"}, {x}, table_approximation, Precision::kF16),
            Verdict::kImprecise);
  EXPECT_NE(GetCheckVerdict({"onnx", "Sigmoid"}, {x}, table_approximation), kMatch);
}

TEST(OnnxTest, ZerosDoNotMatchTinyActivations) {
  EXPECT_NE(GetCheckVerdict({"onnx", "Tanh"}, {MakeUniform({64}, 1, -1e-3, 1e-3)},
                            MakeFilled({64}, 0), Precision::kF16),
            kMatch);
}

TEST(OnnxTest, DetectsSoftmaxOverflow) {
  const Tensor x = Tensor::FromValues(DType::kF16, {2, 2}, {20, 21, 0, 0});
  EXPECT_EQ(GetFirstFindingKind({"onnx", "Softmax"}, {x},
                                Tensor::FromValues(DType::kF16, {2, 2}, {kNan, kNan, 0.5, 0.5})),
            FindingKind::kRange);
}

TEST(OnnxTest, OnePassVarianceMatchesUntilCatastrophicCancellation) {
  const auto get_verdict = [](float offset) {
    const Tensor x = MakeUniform({8, 64}, 1, offset - 1, offset + 1);
    const Tensor y = GenerateTensor(x.shape(), [&](int64_t i) {
      float sum = 0;
      float squares = 0;
      for (int64_t k = i / 64 * 64; k < i / 64 * 64 + 64; ++k) {
        const auto term = static_cast<float>(x.At(k));
        sum += term;
        squares += term * term;
      }
      return (x.At(i) - sum / 64) / std::sqrt(squares / 64 - sum / 64 * (sum / 64) + 1e-5F);
    });
    return GetCheckVerdict({"onnx", "LayerNormalization"}, {x, MakeFilled({64}, 1)}, y);
  };
  EXPECT_EQ(get_verdict(10), kMatch);
  EXPECT_NE(get_verdict(1000), kMatch);
}

TEST(OnnxTest, DetectsIgnoredCoordinateTransformationMode) {
  const std::vector<Tensor> inputs = {
      MakeUniform({1, 1, 5, 5}, 1), {}, MakeF32Vector({1, 1, 2, 2})};
  const OpSpec spec = {
      "onnx", "Resize", {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}};
  EXPECT_EQ(GetFirstFindingKind(spec, inputs,
                                EvaluateOp({"onnx", "Resize", {{"mode", "linear"}}}, inputs)),
            FindingKind::kAttribute);
}

TEST(OnnxTest, ScatterConvertsUpdatesToIntegerDestination) {
  const auto make_row = [](DType dtype, const Floats& values) {
    return Tensor::FromValues(dtype, {1, 3}, values);
  };
  EXPECT_EQ(CheckOrThrow({"onnx", "TensorScatter", {{"axis", 1}}},
                         {make_row(DType::kBool, {0, 1, 1}), make_row(DType::kI64, {2, 0, -1})},
                         make_row(DType::kBool, {1, 0, 1}))
                .verdict,
            kMatch);
}

double PickFuzzValue(TestRandom& rng) {
  constexpr std::array kExtremeValues = {0.5,     -0.25, 1e9,  0x1p40, 0x1p62,
                                         -0x1p63, 1e-30, kInf, kNan};
  return rng.NextInt(0, 7) == 0 ? kExtremeValues[rng.NextInt(0, kExtremeValues.size() - 1)]
                                : static_cast<double>(rng.NextInt(-1, 3));
}

Tensor MakeFuzzTensor(TestRandom& rng, const Shape& common) {
  constexpr std::array kDTypes = {DType::kF32, DType::kF32, DType::kF32, DType::kI64,
                                  DType::kI64, DType::kF16, DType::kU8,  DType::kBool};
  Shape shape = rng.NextBool() ? common : Shape(rng.NextInt(0, 1), rng.NextInt(0, 4));
  Floats values(ElementCount(shape));
  for (double& value : values) value = PickFuzzValue(rng);
  return Tensor::FromValues(kDTypes[rng.NextInt(0, kDTypes.size() - 1)], std::move(shape), values);
}

Attribute MakeFuzzAttribute(TestRandom& rng, const AttributeDef& def) {
  if (!def.choices.empty()) return def.choices[rng.NextInt(0, std::ssize(def.choices) - 1)];
  if (def.type == AttributeType::kFlag) return rng.NextBool();
  if (def.type == AttributeType::kTensor) return MakeFuzzTensor(rng, {1});
  if (def.type == AttributeType::kInts && rng.NextBool())
    return Floats{PickFuzzValue(rng), PickFuzzValue(rng)};
  return PickFuzzValue(rng);
}

// Each fuzzed spec that lowers and is within the cost limit must evaluate, and its own reference
// must not be a MISMATCH.
TEST(OnnxTest, AllOperatorsHandleFuzzedSpecs) {
  TestRandom rng(1);
  int computed_count = 0;
  for (const OpDef& op : FindDialect("onnx").value()->ops) {
    for (int round = 0; round < 60; ++round) {
      OpSpec spec = {"onnx", op.name, {}, op.since_opset};
      for (const AttributeDef& def : op.attributes) {
        if (def.required || rng.NextInt(0, 2) == 0)
          spec.attributes[def.name] = MakeFuzzAttribute(rng, def);
      }
      Shape common(rng.NextInt(0, 4));
      for (int64_t& size : common) size = rng.NextInt(0, 15) == 0 ? 0 : rng.NextInt(1, 4);
      std::vector<Tensor> inputs;
      inputs.reserve(op.inputs.size());
      for (const std::string& name : op.inputs)
        inputs.push_back(name.ends_with('?') && rng.NextBool() ? Tensor()
                                                               : MakeFuzzTensor(rng, common));
      const absl::StatusOr<LoweredRequest> lowered = LowerRequest(MakeRequest(spec, inputs));
      if (!lowered.ok()) continue;
      if (const RequestCost cost = EstimateRequestCost(*lowered);
          cost.bytes + cost.operations > 1e7)
        continue;
      ++computed_count;
      const Report report = CheckOrThrow(spec, inputs, EvaluateOp(spec, inputs));
      EXPECT_NE(report.verdict, kMismatch) << op.name << " in round " << round << report;
    }
  }
  EXPECT_GT(computed_count, 3000);
}

}  // namespace
}  // namespace verifyop::core
