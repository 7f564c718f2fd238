// Tests the findings for a wrong float attribute, formula, mask or coordinate: in f32, in declared
// f16 and in undeclared f16.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numbers>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tests/core_support/checks.h"
#include "tests/server/diagnose/expect_finding.h"

namespace verifyop::core {
namespace {

using ::testing::HasSubstr;
using enum FindingKind;

struct DevicePrecision {
  const char* name;
  Precision claimed;
  DType computed;
};

// Returns `x` with `transform` applied in place to each row of its last axis.
Tensor TransformRows(const Tensor& x, const std::function<void(std::span<double>)>& transform) {
  std::vector<double> values = x.ToVector();
  for (int64_t first = 0; first < x.size(); first += x.shape().back())
    transform(std::span(values).subspan(first, x.shape().back()));
  return Tensor::FromValues(DType::kF32, x.shape(), values);
}

double SumValues(std::span<const double> x) { return std::reduce(x.begin(), x.end()); }

class FormulaFindingsTest : public ::testing::TestWithParam<DevicePrecision> {
 protected:
  using Inputs = std::vector<Tensor>;
  using Kernel = std::function<Tensor(const Inputs&)>;

  static Tensor RoundAsDevice(const Tensor& tensor) {
    if (!IsFloat(tensor.dtype())) return tensor;
    return tensor.ConvertTo(GetParam().computed).ConvertTo(DType::kF32);
  }
  // Checks the result of `kernel` on rounded operands against `spec`.
  static Report CheckKernel(const OpSpec& spec, const Inputs& inputs, const Kernel& kernel) {
    Inputs rounded;
    for (const Tensor& input : inputs)
      rounded.push_back(input.present() ? RoundAsDevice(input) : input);
    return CheckOrThrow(spec, inputs, RoundAsDevice(kernel(rounded)), GetParam().claimed);
  }
  static Report CheckOtherSpec(const OpSpec& spec, const OpSpec& used, const Inputs& inputs) {
    return CheckKernel(spec, inputs, [&](const Inputs& x) { return EvaluateOp(used, x); });
  }
  static Report CheckElementwise(const OpSpec& spec, const Tensor& input,
                                 const std::function<double(double)>& function) {
    return CheckKernel(spec, {input}, [&](const Inputs& x) {
      return TransformElements(x[0], [&](int64_t, double value) { return function(value); });
    });
  }
  static Report CheckRowWise(const OpSpec& spec, const Tensor& input,
                             const std::function<void(std::span<double>)>& transform) {
    return CheckKernel(spec, {input},
                       [&](const Inputs& x) { return TransformRows(x[0], transform); });
  }
  // Checks causal attention against a kernel that sees the keys for which `is_visible` holds.
  static Report CheckCausalMask(int64_t query_count, int64_t key_count,
                                const std::function<bool(int64_t, int64_t)>& is_visible) {
    const Inputs inputs = {MakeUniform({1, 2, query_count, 8}, 1, -2, 2),
                           MakeUniform({1, 2, key_count, 8}, 2, -2, 2),
                           MakeUniform({1, 2, key_count, 8}, 3)};
    const Tensor mask = GenerateTensor(
        {query_count, key_count},
        [&](int64_t i) { return is_visible(i / key_count, i % key_count) ? 1 : 0; }, DType::kBool);
    return CheckKernel({"torch", "scaled_dot_product_attention", {{"is_causal", true}}}, inputs,
                       [&](const Inputs& x) {
                         return EvaluateOp({"torch", "scaled_dot_product_attention"},
                                           {x[0], x[1], x[2], mask});
                       });
  }
};

INSTANTIATE_TEST_SUITE_P(Precisions, FormulaFindingsTest,
                         ::testing::Values(DevicePrecision{"F32", Precision::kF32, DType::kF32},
                                           DevicePrecision{"F16", Precision::kF16, DType::kF16},
                                           DevicePrecision{"UndeclaredF16", Precision::kF32,
                                                           DType::kF16}),
                         [](const auto& info) { return info.param.name; });

TEST_P(FormulaFindingsTest, FitsFloatAttributes) {
  const Tensor x = MakeUniform({8, 32}, 1);
  const Finding alpha =
      ExpectFirstFinding(CheckOtherSpec({"onnx", "LeakyRelu", {{"alpha", 0.1}}},
                                        {"onnx", "LeakyRelu", {{"alpha", 0.23}}}, {x}),
                         kAttribute, "what alpha=0.23 gives. The spec says alpha=0.1.");
  EXPECT_EQ(std::get<double>(alpha.parameters.at("used")), 0.23);

  const auto make_norm = [](double epsilon) {
    return OpSpec{"torch", "layer_norm", {{"normalized_shape", Ints{32}}, {"eps", epsilon}}};
  };
  const Tensor rows = TransformElements(
      x, [](int64_t i, double value) { return std::ldexp(value, static_cast<int>(-i / 64)); });
  ExpectFirstFinding(CheckOtherSpec(make_norm(1e-12), make_norm(0.004), {rows}), kAttribute,
                     "what eps=0.004 gives");
}

TEST_P(FormulaFindingsTest, FitsAttributeWithDerivedDefault) {
  const Inputs inputs = {MakeUniform({1, 2, 12, 16}, 1, -2, 2),
                         MakeUniform({1, 2, 64, 16}, 2, -2, 2), MakeUniform({1, 2, 64, 16}, 3)};
  for (const double scale : {0.0625, 0.26}) {
    const Finding finding = ExpectFirstFinding(
        CheckOtherSpec({"onnx", "Attention"}, {"onnx", "Attention", {{"scale", scale}}}, inputs),
        kAttribute, "The spec has no scale.");
    EXPECT_NEAR(std::get<double>(finding.parameters.at("used")), scale, 1e-3);
  }
}

TEST_P(FormulaFindingsTest, DetectsOtherActivation) {
  const Tensor x = MakeUniform({256}, 1, -6, 6);
  ExpectFirstFinding(CheckOtherSpec({"onnx", "Swish"}, {"onnx", "HardSwish"}, {x}), kAttribute,
                     "hard_swish in place of swish");
  ExpectFirstFinding(CheckElementwise({"onnx", "Gelu"}, x,
                                      [](double v) { return v / (1 + std::exp(-1.702 * v)); }),
                     kAttribute, "quick_gelu");
  ExpectFirstFinding(CheckElementwise({"onnx", "Swish"}, x,
                                      [](double v) {
                                        const double clamped = std::clamp(v, -2.5, 2.5);
                                        return clamped / (1 + std::exp(-clamped));
                                      }),
                     kRange, "the argument of swish clamped to [-2.5, 2.5]");
}

TEST_P(FormulaFindingsTest, DetectsWrongNormalization) {
  const OpSpec spec = {"torch", "layer_norm", {{"normalized_shape", Ints{36}}, {"eps", 0.01}}};
  const auto check = [&](int64_t kept_count, bool centres, double divisor, bool adds_to_root) {
    const Tensor x = TransformElements(MakeUniform({16, 36}, 1, -0.5, 1), [](int64_t i, double v) {
      return v * static_cast<double>(1 + i / 36 % 4) / 4;
    });
    return CheckRowWise(spec, x, [=](std::span<double> row) {
      const double mean = centres ? SumValues(row.first(kept_count)) / 36 : 0;
      double variance = 0;
      for (const double v : row.first(kept_count)) variance += (v - mean) * (v - mean) / divisor;
      for (double& v : row)
        v = (v - mean) / (adds_to_root ? std::sqrt(variance) + 0.01 : std::sqrt(variance + 0.01));
    });
  };
  ExpectFirstFinding(check(36, true, 35, false), kAttribute, "the variance divided by n - 1");
  ExpectFirstFinding(check(36, true, 36, true), kAttribute, "epsilon added to the square root");
  ExpectFirstFinding(check(36, false, 36, false), kTerms, "no mean subtracted");
  ExpectFirstFinding(check(32, true, 36, false), kTerms, "the last 4 of each row's 36 elements");
}

TEST_P(FormulaFindingsTest, DetectsWrongSoftmax) {
  const auto check = [&](double logit_scale, int64_t kept_count, double extra_term) {
    return CheckRowWise({"onnx", "Softmax"}, MakeUniform({24, 21}, 1, -4, 4),
                        [=](std::span<double> row) {
                          const double largest = std::ranges::max(row);
                          for (double& v : row) v = std::exp(logit_scale * (v - largest));
                          const double total = SumValues(row.first(kept_count)) + extra_term;
                          for (double& v : row) v /= total;
                        });
  };
  ExpectFirstFinding(check(std::numbers::ln2, 21, 0), kAttribute, "exp2 in place of");
  ExpectFirstFinding(check(1.04, 21, 0), kAttribute, "logits times 1.04");
  ExpectFirstFinding(check(1, 16, 0), kTerms, "the last 5 of each row's 21 elements");
  ExpectFirstFinding(check(1, 21, 1), kTerms, "1 added to the softmax's sum");
}

TEST_P(FormulaFindingsTest, DetectsWrongMask) {
  ExpectFirstFinding(CheckCausalMask(16, 16, [](int64_t q, int64_t k) { return k <= q + 1; }),
                     kAttribute, "the mask moved 1 key toward the end");
  ExpectFirstFinding(CheckCausalMask(4, 16, [](int64_t q, int64_t k) { return k <= q + 12; }),
                     kAttribute, "the mask moved 12 keys toward the end");
  ExpectFirstFinding(CheckCausalMask(16, 16, [](int64_t q, int64_t k) { return k <= (q | 3); }),
                     kAttribute, "in each tile of 4");
}

TEST_P(FormulaFindingsTest, DetectsCoarseCoordinates) {
  const auto check = [&](const std::function<double(double)>& get_coordinate) {
    const OpSpec spec = {"onnx", "Resize", {{"mode", std::string("linear")}}};
    const Tensor sizes = Tensor::FromValues(DType::kI64, {1}, {417});
    return CheckKernel(spec, {MakeUniform({300}, 1), {}, {}, sizes}, [&](const Inputs& x) {
      return GenerateTensor({417}, [&](int64_t i) {
        const double at = std::clamp(get_coordinate(static_cast<double>(i)), 0.0, 299.0);
        const auto low = std::min<int64_t>(static_cast<int64_t>(at), 298);
        return std::lerp(x[0].At(low), x[0].At(low + 1), at - static_cast<double>(low));
      });
    });
  };
  ExpectFirstFinding(check([](double i) { return kF16.Round((i + 0.5) * 300 / 417 - 0.5); }),
                     kRange, "its coordinates rounded to f16");
  ExpectFirstFinding(check([](double i) { return (i + 0.5) * 737 / 1024 - 0.5; }), kRange,
                     "rounded to fixed point with 10 fraction bits");
}

TEST_P(FormulaFindingsTest, DetectsZeroPaddingInMaxPool) {
  const OpSpec spec = {"onnx", "MaxPool", {{"kernel_shape", Ints{3}}, {"pads", Ints{1, 1}}}};
  const auto kernel = [&](const Inputs& x) {
    return TransformElements(EvaluateOp(spec, x), [](int64_t i, double y) {
      return i % 6 == 0 || i % 6 == 5 ? std::max(y, 0.0) : y;
    });
  };
  ExpectFirstFinding(CheckKernel(spec, {MakeUniform({1, 16, 6}, 1, -2, 1)}, kernel), kAttribute,
                     "padding read as zeros");
}

TEST_P(FormulaFindingsTest, DetectsFlushedSmallValues) {
  ExpectFirstFinding(CheckElementwise({"onnx", "Exp"}, MakeUniform({256}, 1, -6, 0),
                                      [](double v) { return v < -3 ? 0 : std::exp(v); }),
                     kRange, "flushed to zero");
}

TEST_P(FormulaFindingsTest, DetectsFaultyLane) {
  const auto check = [&](const std::function<double(const Tensor&, int64_t)>& get_lane_value) {
    return CheckKernel({"onnx", "Exp"}, {MakeUniform({5, 51}, 1)}, [&](const Inputs& x) {
      const Tensor y = EvaluateOp({"onnx", "Exp"}, x);
      return TransformElements(
          y, [&](int64_t i, double value) { return i % 8 == 7 ? get_lane_value(y, i) : value; });
    });
  };
  ExpectFirstFinding(check([](const Tensor& y, int64_t i) { return 1.05 * y.At(i); }), kScale,
                     "in lane 7 of every 8 elements");
  ExpectFirstFinding(check([](const Tensor& y, int64_t i) { return y.At(i - 1); }), kLocal,
                     "holds the result of lane 6");
}

TEST_P(FormulaFindingsTest, DetectsCopiedInput) {
  ExpectFirstFinding(CheckKernel({"onnx", "Add"}, {MakeUniform({4, 8}, 1), MakeUniform({4, 8}, 2)},
                                 [](const Inputs& x) { return x[1]; }),
                     kOperand, "The output equals inputs[1] (B).");
}

TEST_P(FormulaFindingsTest, FindsNoFaultInCorrectlyRoundedKernels) {
  const Tensor x = MakeUniform({6, 40}, 1, -4, 4);
  for (const OpSpec& spec :
       {OpSpec{"onnx", "Softmax"}, OpSpec{"onnx", "Gelu"}, OpSpec{"onnx", "ReduceMean"},
        OpSpec{"torch", "layer_norm", {{"normalized_shape", Ints{40}}}}}) {
    const Report report = CheckOtherSpec(spec, spec, {x});
    EXPECT_NE(report.verdict, Verdict::kMismatch) << spec.op << report;
    for (const Finding& finding : report.findings) EXPECT_EQ(finding.kind, kPrecision) << report;
  }
}

TEST(FormulaFindingTest, NamesNodeOfFaultyStepInSubgraph) {
  const Tensor x = MakeUniform({8, 32}, 1, -3, 3);
  Request request = {.nodes = {{{"onnx", "Sigmoid"}, {"x"}, {"gate"}, "first"},
                               {{"onnx", "Mul"}, {"gate", "x"}, {"hidden"}},
                               {{"onnx", "Sigmoid"}, {"hidden"}, {"y"}, "second"}},
                     .inputs = {{"x", {x}}}};
  const Tensor hidden = EvaluateOp({"onnx", "Mul"}, {EvaluateOp({"onnx", "HardSigmoid"}, {x}), x});
  request.actual = {{EvaluateOp({"onnx", "Sigmoid"}, {hidden})}};
  ExpectFirstFinding(CheckOrThrow(request), kAttribute,
                     R"((0.2 * x + 0.5) in place of sigmoid in node "first")");
}

TEST(FormulaFindingTest, RejectsFaultThatIsWithinErrorOfF16Sums) {
  const std::vector inputs = {MakeUniform({1, 2, 8, 64}, 1, -1, 1, DType::kF16),
                              MakeUniform({1, 2, 512, 64}, 2, -1, 1, DType::kF16),
                              MakeUniform({1, 2, 512, 64}, 3, -1, 1, DType::kF16)};
  const auto check = [&](double scale) {
    const Tensor y = EvaluateOp({"onnx", "Attention", {{"scale", scale}}}, inputs);
    return CheckOrThrow({"onnx", "Attention"}, inputs, y.ConvertTo(DType::kF16));
  };
  const Report faulty = check(0.128);
  ExpectFirstFinding(faulty, kAttribute, "what scale=0.128 gives");
  EXPECT_EQ(faulty.outputs[0].device_vs_reference->outside_allowance, 0);

  const Report correct = check(0.125);
  EXPECT_EQ(correct.verdict, Verdict::kMatch) << correct;
  EXPECT_EQ(correct.timings.diagnose.count(), 0);
}

TEST(FormulaFindingTest, DistinguishesF16FactorsFromTf32) {
  const std::vector inputs = {MakeUniform({16, 96}, 1), MakeUniform({24, 96}, 2)};
  const auto check = [&](double (*round)(double)) {
    const auto round_factors = [&](const Tensor& x) {
      return TransformElements(x, [&](int64_t, double value) { return round(value); });
    };
    const OpSpec spec = {"ggml", "mul_mat"};
    return CheckOrThrow(spec, inputs,
                        EvaluateOp(spec, {round_factors(inputs[0]), round_factors(inputs[1])}));
  };
  const Report metal = check([](double x) { return kF16.Round(x); });
  EXPECT_EQ(metal.verdict, Verdict::kImprecise) << metal;
  EXPECT_THAT(metal.findings.at(0).summary, HasSubstr("factors that were rounded to f16"));
  EXPECT_EQ(metal.outputs[0].fitting_precision, Precision::kF16Acc32);

  const Report tensor_core = check([](double x) { return kTf32.Truncate(x); });
  EXPECT_EQ(tensor_core.outputs[0].fitting_precision, Precision::kTF32) << tensor_core;
}

}  // namespace
}  // namespace verifyop::core
