// Tests subgraph (multi-node) requests.

#include <cmath>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/check/check.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using testing::HasSubstr;

// Appends an ONNX node to `request`. Both the node and its output are called `name`.
void AppendNode(Request& request, const std::string& name, const std::string& op,
                std::vector<std::string> inputs, Attributes attributes = {}) {
  request.nodes.push_back({{"onnx", op, std::move(attributes)}, std::move(inputs), {name}, name});
}

Tensor ComputeSubgraphOutput(const Request& request) {
  return CheckOrThrow(request).outputs[0].cpu.ToStored();
}

Report CheckWithActual(Request request, const Tensor& actual) {
  request.actual = {{actual}};
  return CheckOrThrow(request);
}

Request MakeMlpRequest(int layer_count) {
  Request request = {.inputs = {{"h0", {MakeUniform({16, 32}, 1)}}}};
  for (int i = 0; i < layer_count; ++i) {
    const std::string layer = std::to_string(i);
    request.inputs["w" + layer] = {MakeUniform({32, 32}, 2 + i, -0.43, 0.43)};
    AppendNode(request, "p" + layer, "MatMul", {"h" + layer, "w" + layer});
    AppendNode(request, absl::StrCat("h", i + 1), "LeakyRelu", {"p" + layer}, {{"alpha", 0.2}});
  }
  return request;
}

TEST(SubgraphTest, FindingIncludesNodeName) {
  Request device = MakeMlpRequest(2);
  device.nodes[1].spec.attributes.clear();
  const Report report = CheckWithActual(MakeMlpRequest(2), ComputeSubgraphOutput(device));
  ASSERT_EQ(report.verdict, Verdict::kMismatch) << report;
  EXPECT_THAT(report.findings[0].summary, HasSubstr(R"(alpha=0.01 gives in node "h1")"));
}

TEST(SubgraphTest, QuotientIsUndefinedWhereDivisorMayRoundToZero) {
  Request request = {.inputs = {{"x", {MakeF32({3}, {-20, 1, 2})}}}};
  AppendNode(request, "gelu", "Gelu", {"x"});
  AppendNode(request, "y", "Div", {"gelu", "gelu"});
  EXPECT_EQ(CheckWithActual(request, MakeF32({3}, {NAN, 1, 1})).verdict, Verdict::kInconclusive);
  EXPECT_EQ(CheckWithActual(request, MakeF32({3}, {1, NAN, 1})).verdict, Verdict::kMismatch);
}

TEST(SubgraphTest, ProductMayAccumulateOntoLargeAddend) {
  constexpr int64_t kTermCount = 512;
  constexpr int64_t kWidth = 64;
  const Tensor x = MakeUniform({1, kTermCount}, 1);
  const Tensor w = MakeUniform({kTermCount, kWidth}, 2, -0.1, 0.1);
  const Tensor addend = MakeUniform({1, kWidth}, 3, 1000, 2000);
  Request request = {.inputs = {{"x", {x}}, {"w", {w}}, {"addend", {addend}}}};
  AppendNode(request, "product", "MatMul", {"x", "w"});
  AppendNode(request, "y", "Add", {"addend", "product"});
  const auto accumulate = [&](int64_t term_count) {
    return TransformElements(addend, [&](int64_t column, double sum) {
      for (int64_t k = 0; k < term_count; ++k)
        sum = static_cast<float>(sum + x.At(k) * w.At(k * kWidth + column));
      return sum;
    });
  };
  EXPECT_EQ(CheckWithActual(request, accumulate(kTermCount)).verdict, Verdict::kMatch);
  EXPECT_NE(CheckWithActual(request, accumulate(kTermCount - 4)).verdict, Verdict::kMatch);
}

// Runs the nodes of `request` one by one, with every tensor stored as `dtype`. The last eighth of
// the output of `faulty_node` stays zero.
Tensor RunNodeByNode(const Request& request, DType dtype, const std::string& faulty_node = "") {
  const auto store = [&](const Tensor& x) { return x.ConvertTo(dtype).ConvertTo(DType::kF32); };
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, input] : request.inputs) tensors[name] = store(input.tensor);
  for (const RequestNode& node : request.nodes) {
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(tensors.at(name));
    const Tensor y = store(EvaluateOp(node.spec, inputs));
    tensors[node.name] = TransformElements(y, [&](int64_t i, double value) {
      return node.name == faulty_node && i >= y.size() * 7 / 8 ? 0 : value;
    });
  }
  return tensors.at(request.nodes.back().name);
}

TEST(SubgraphTest, NoFalseMismatchOrFalseMatchAtAnyDepth) {
  for (const int layers : {1, 2, 4, 8, 16, 150}) {
    const Tensor expected = ComputeSubgraphOutput(MakeMlpRequest(layers));
    EXPECT_EQ(CheckWithActual(MakeMlpRequest(layers), expected).verdict, Verdict::kMatch) << layers;
    const Tensor corrupted =
        TransformElements(expected, [](int64_t /*i*/, double y) { return y * 1.003; });
    EXPECT_EQ(CheckWithActual(MakeMlpRequest(layers), corrupted).verdict, Verdict::kMismatch)
        << layers;
  }
}

TEST(SubgraphTest, FinalOutputShowsFaultInAnyLayer) {
  for (const auto& [dtype, precision] : {std::pair(DType::kF32, Precision::kF32),
                                         {DType::kF16, Precision::kF16Acc32},
                                         {DType::kF16, Precision::kF16},
                                         {DType::kBF16, Precision::kBF16}}) {
    Request request = MakeMlpRequest(10);
    request.precision = precision;
    const Report report = CheckWithActual(request, RunNodeByNode(request, dtype));
    EXPECT_EQ(report.verdict, Verdict::kMatch) << Name(precision) << report;
    for (const std::string node : {"p0", "h5", "p9"}) {
      EXPECT_EQ(CheckWithActual(request, RunNodeByNode(request, dtype, node)).verdict,
                Verdict::kMismatch)
          << Name(precision) << node;
    }
  }
}

TEST(SubgraphTest, DeepSubgraphAllowsForOneNoisyRow) {
  // The first product cancels a large offset in one row of many, so only that row is noisy.
  Request request = MakeMlpRequest(6);
  request.inputs["h0"] = {TransformElements(MakeUniform({400, 32}, 1), [](int64_t i, double x) {
    return core::kF16.Round(i / 32 % 200 == 0 && i % 32 < 2 ? x + 200 : x);
  })};
  const Tensor w = request.inputs["w0"].tensor;
  request.inputs["w0"] = {TransformElements(
      w, [&](int64_t i, double x) { return core::kF16.Round(i / 32 == 1 ? -w.At(i - 32) : x); })};
  request.precision = Precision::kF16;
  // Splitting the first product in two makes a kernel round its large partial sums.
  Request device = request;
  for (const int part : {0, 1}) {
    device.inputs[absl::StrCat("x", part)] = {TransformElements(
        request.inputs["h0"].tensor,
        [=](int64_t i, double x) { return (i % 32 == 0) == (part == 0) ? x : 0; })};
  }
  device.nodes[0] = {{"onnx", "Add"}, {"a", "b"}, {"p0"}, "p0"};
  device.nodes.insert(device.nodes.begin(), {{{"onnx", "MatMul"}, {"x0", "w0"}, {"a"}, "a"},
                                             {{"onnx", "MatMul"}, {"x1", "w0"}, {"b"}, "b"}});
  const Tensor y = RunNodeByNode(device, DType::kF16);
  EXPECT_EQ(CheckWithActual(request, y).verdict, Verdict::kMatch);
  const Tensor corrupted =
      TransformElements(y, [](int64_t i, double value) { return i == 777 ? value + 0.2 : value; });
  EXPECT_EQ(CheckWithActual(request, corrupted).verdict, Verdict::kMismatch);
}

TEST(SubgraphTest, SmallFaultInDeepSubgraphIsMismatchAndNotLocal) {
  for (const auto& [dtype, precision, noise] : {std::tuple(DType::kF32, Precision::kF32, 0.002),
                                                {DType::kF16, Precision::kF16Acc32, 0.01},
                                                {DType::kF16, Precision::kF16, 0.03}}) {
    Request request = MakeMlpRequest(6);
    request.precision = precision;
    Request device = request;
    const Tensor errors = MakeUniform({32, 32}, 99, -noise, noise);
    device.inputs["w2"] = {TransformElements(
        request.inputs["w2"].tensor, [&](int64_t i, double w) { return w * (1 + errors.At(i)); })};
    const Report report = CheckWithActual(request, RunNodeByNode(device, dtype));
    ASSERT_EQ(report.verdict, Verdict::kMismatch) << Name(precision) << report;
    EXPECT_EQ(report.findings[0].kind, FindingKind::kUnexplained) << report;
    EXPECT_THAT(report.findings[0].next_step, HasSubstr("Dump tensors in between"));
  }
}

TEST(SubgraphTest, DeepSubgraphNamesUndeclaredPrecision) {
  const Request request = MakeMlpRequest(10);
  const Report report = CheckWithActual(request, RunNodeByNode(request, DType::kF16));
  EXPECT_EQ(report.outputs[0].fitting_precision, Precision::kF16Acc32) << report;
}

TEST(SubgraphTest, DeepSubgraphAcceptsOnlyEqualIndices) {
  Request request = MakeMlpRequest(6);
  AppendNode(request, "y", "ArgMax", {"h6"}, {{"axis", int64_t{1}}});
  const Tensor expected = ComputeSubgraphOutput(request);
  const auto get_verdict = [&](int64_t changed_count) {
    const auto change = [=](int64_t i, double y) { return i < changed_count ? 31 - y : y; };
    return CheckWithActual(request, TransformElements(expected, change)).verdict;
  };
  EXPECT_EQ(get_verdict(0), Verdict::kMatch);
  EXPECT_EQ(get_verdict(1), Verdict::kInconclusive);
  EXPECT_EQ(get_verdict(16), Verdict::kMismatch);
}

TEST(SubgraphTest, SixteenBitQuantizedConvolutionMatches) {
  Request request = {.inputs = {{"x", {MakeUniform({1, 32, 8, 8}, 1, -3e4, 3e4, DType::kI16)}},
                                {"w", {MakeUniform({8, 32, 3, 3}, 2, -127, 127, DType::kI8)}},
                                {"scale", {MakeF32({}, {1e-3})}},
                                {"y_scale", {MakeF32({}, {3e-3})}},
                                {"zero", {MakeFilled({}, 0, DType::kI16)}}}};
  AppendNode(request, "real_x", "DequantizeLinear", {"x", "scale"});
  AppendNode(request, "real_w", "DequantizeLinear", {"w", "scale"});
  AppendNode(request, "real_y", "Conv", {"real_x", "real_w"});
  AppendNode(request, "y", "QuantizeLinear", {"real_y", "y_scale", "zero"});
  const Tensor y = ComputeSubgraphOutput(request);
  EXPECT_EQ(CheckWithActual(request, y).verdict, Verdict::kMatch);
  const auto scale = [](int64_t /*i*/, double value) { return std::rint(1.002 * value); };
  EXPECT_EQ(CheckWithActual(request, TransformElements(y, scale)).verdict, Verdict::kMismatch);
}

TEST(SubgraphTest, OverflowNamesFirstNodeAndFails) {
  Request request = {.inputs = {{"x", {MakeUniform({2, 64}, 1, -400, 400, DType::kF16)}}}};
  AppendNode(request, "square", "Mul", {"x", "x"});
  const Tensor squares = ComputeSubgraphOutput(request).ConvertTo(DType::kF16);
  const Report single_node = CheckWithActual(request, squares);
  AppendNode(request, "mean", "ReduceMean", {"square"});
  AppendNode(request, "root", "Sqrt", {"mean"});
  AppendNode(request, "y", "Div", {"x", "root"});
  for (const Report& report :
       {single_node, CheckWithActual(request, MakeFilled({2, 64}, 0, DType::kF16))}) {
    ASSERT_EQ(report.verdict, Verdict::kMismatch) << report;
    EXPECT_EQ(report.findings[0].kind, FindingKind::kRange);
    EXPECT_THAT(report.findings[0].summary, HasSubstr(R"(f16 are those of node "square")"));
  }
  // A fused kernel keeps the squares in f32.
  EXPECT_EQ(CheckWithActual(request, ComputeSubgraphOutput(request).ConvertTo(DType::kF16)).verdict,
            Verdict::kMatch);
}

TEST(SubgraphTest, OverflowOfCastIsReportedAndFailsModel) {
  const OpSpec spec = {"onnx", "Cast", {{"to", int64_t{10}}}};
  const auto check_cast = [&](double value, const std::string& node_name) {
    const Tensor x = MakeF32({3}, {1, 2, value});
    Request request = MakeRequest(spec, {x}, x.ConvertTo(DType::kF16));
    request.nodes[0].name = node_name;
    return CheckOrThrow(request);
  };
  const Report single_operator = check_cast(1e5, "");
  EXPECT_EQ(single_operator.verdict, Verdict::kMatch);
  EXPECT_THAT(single_operator.outputs[0].reason, HasSubstr("1 of 3 elements overflowed f16"));
  EXPECT_EQ(single_operator.outputs[0].device_vs_reference.value().cosine, 0);
  const Report node = check_cast(1e5, "narrow");
  ASSERT_EQ(node.verdict, Verdict::kMismatch);
  EXPECT_THAT(node.findings[0].summary, HasSubstr(R"(those of node "narrow": they reach 1e+05)"));
  EXPECT_EQ(check_cast(-core::kF32.max, "mask").verdict, Verdict::kMatch);
}

TEST(SubgraphTest, MaskThatBecomesInfinityIsNoOverflow) {
  Request request = {.inputs = {{"scores", {MakeUniform({64}, 1, -50, 50, DType::kF16)}},
                                {"mask", {MakeFilled({64}, -core::kF16.max, DType::kF16)}}}};
  AppendNode(request, "masked", "Add", {"scores", "mask"});
  EXPECT_EQ(CheckWithActual(request, ComputeSubgraphOutput(request).ConvertTo(DType::kF16)).verdict,
            Verdict::kMatch);
}

TEST(SubgraphTest, DiagnosesDeepChainWithDuplicateInputs) {
  Request request = {.inputs = {{"0", {MakeUniform({8}, 1)}}}};
  for (int i = 0; i < 2000; ++i) {
    const std::string last = std::to_string(i);
    AppendNode(request, std::to_string(i + 1), "Max", {last, last});
  }
  EXPECT_EQ(CheckWithActual(request, MakeUniform({8}, 2)).verdict, Verdict::kMismatch);
}

TEST(SubgraphTest, ParametersFollowFromShapesButNotFromRoundedData) {
  Request request = {
      .inputs = {{"x", {MakeUniform({2, 3}, 1, 1, 2)}}, {"two", {MakeF32({}, {2})}}}};
  const auto check_with_shape_from = [&](const std::string& op, std::vector<std::string> inputs) {
    Request copy = request;
    AppendNode(copy, "sizes", op, std::move(inputs));
    AppendNode(copy, "whole", "Cast", {"sizes"}, {{"to", int64_t{7}}});
    AppendNode(copy, "y", "ConstantOfShape", {"whole"});
    return CheckAndDiagnose(copy, GetCpuOnlyResources());
  };
  AppendNode(request, "exp", "Exp", {"x"});
  AppendNode(request, "shape", "Shape", {"exp"});
  AppendNode(request, "reals", "Cast", {"shape"}, {{"to", int64_t{1}}});
  EXPECT_EQ(check_with_shape_from("Mul", {"reals", "two"})->outputs[0].shape, (Shape{4, 6}));
  EXPECT_THAT(check_with_shape_from("Exp", {"reals"}).status().message(),
              HasSubstr("computed from data"));
}

TEST(SubgraphTest, F16IntermediateSetsPrecision) {
  Request request = {.inputs = {{"x", {MakeUniform({64}, 1)}}}};
  AppendNode(request, "half", "Cast", {"x"}, {{"to", int64_t{10}}});
  AppendNode(request, "square", "Mul", {"half", "half"});
  AppendNode(request, "y", "Cast", {"square"}, {{"to", int64_t{1}}});
  const Report report = CheckWithActual(
      request, ComputeSubgraphOutput(request).ConvertTo(DType::kF16).ConvertTo(DType::kF32));
  EXPECT_EQ(report.verdict, Verdict::kMatch) << report;
  EXPECT_EQ(report.precision, Precision::kF16);
}

// Two int8 additions, (x + x) + z, with a scale of 1 throughout. The first saturates at 127.
Request MakeSaturatingRequest(const std::vector<double>& actual) {
  const Quantization unit = {{1}, {0}};
  const auto make_int8 = [&](const std::vector<double>& values) {
    return RequestTensor{Tensor::FromValues(DType::kI8, {4}, values), unit};
  };
  return {
      .nodes = {{{"tflite", "ADD"}, {"x", "x"}, {"sum"}}, {{"tflite", "ADD"}, {"sum", "z"}, {"y"}}},
      .inputs = {{"x", make_int8({100, 90, 10, -100})}, {"z", make_int8({-100, -90, 5, 100})}},
      .actual = {make_int8(actual)},
      .intermediates = {{"sum", {Tensor::MakePlaceholder(DType::kI8, {}), unit}}}};
}

TEST(SubgraphTest, QuantizedIntermediateSaturates) {
  const Report saturated = CheckOrThrow(MakeSaturatingRequest({27, 37, 25, -28}));
  EXPECT_THAT(saturated.outputs[0].cpu.ToVector(), testing::ElementsAre(27, 37, 25, -28));
  EXPECT_EQ(saturated.verdict, Verdict::kMatch) << saturated;
  EXPECT_EQ(CheckOrThrow(MakeSaturatingRequest({100, 90, 25, -100})).verdict, Verdict::kMismatch);
}

TEST(SubgraphTest, MissingOrWrongIntermediateIsRejected) {
  Request request = MakeSaturatingRequest({27, 37, 25, -28});
  const auto get_error = [&] {
    return CheckAndDiagnose(request, GetCpuOnlyResources()).status().ToString();
  };
  request.intermediates["y"] = request.intermediates["sum"];
  EXPECT_THAT(get_error(), HasSubstr(R"("y", which is not an output of a node before the last)"));
  request.intermediates = {{"sum", {Tensor::MakePlaceholder(DType::kF16, {})}}};
  EXPECT_THAT(get_error(), HasSubstr("the dtype f16, but the node gives f32"));
  request.intermediates.clear();
  EXPECT_THAT(get_error(), HasSubstr(R"(must give the dtype and quantization of "sum")"));
}

TEST(SubgraphTest, ErrorsIncludeNodeName) {
  Request request = MakeMlpRequest(1);
  AppendNode(request, "h1", "Relu", {"h1"});
  EXPECT_THAT(CheckAndDiagnose(request, GetCpuOnlyResources()).status().message(),
              HasSubstr("already given or computed"));
  request.nodes[0].inputs[1] = "lost";
  EXPECT_THAT(CheckAndDiagnose(request, GetCpuOnlyResources()).status().message(),
              HasSubstr(R"(node "p0": the tensor "lost")"));
}

}  // namespace
}  // namespace verifyop::core
