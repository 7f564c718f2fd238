// TFLite submodels, and corrupted TFLite and Core ML files.

#include <cstddef>
#include <filesystem>
#include <random>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "client/cli/graph/model_file.h"
#include "client/cli/tensor_files/bytes.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/values.h"
#include "tests/support/process.h"

namespace verifyop::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;

const std::filesystem::path kSamples = "tests/client/samples";

// The sample has three matrix products, on f16, sparse and blockwise int4 weights, then a custom
// operator and QUANTIZE.
class TfliteSubmodelTest : public ::testing::Test {
 protected:
  Graph WriteAndRead(const std::vector<std::string>& node_outputs, Submodel submodel) const {
    for (const std::string& name : node_outputs)
      submodel.nodes.push_back(graph_.producers.at(name));
    const std::string path = directory_.GetPath("submodel.tflite");
    EXPECT_EQ(OpenSubmodelWriter(kSamples / "model.tflite", graph_).value()(submodel, path),
              absl::OkStatus());
    return ReadModelFile(path).value();
  }

  test::TempDirectory directory_;
  Graph graph_ = ReadModelFile(kSamples / "model.tflite").value();
};

TEST_F(TfliteSubmodelTest, KeepsOptionsAndWeightsAndRenamesPorts) {
  const Graph written =
      WriteAndRead({"w", "input_0", "sparse", "sparse_product"},
                   {.inputs = {{"x", "input_0", DType::kF32, Shape{3, 4}}},
                    .outputs = {{"sparse_product", "actual_0", DType::kF32, Shape{3, 4}}}});
  EXPECT_THAT(written.inputs, ElementsAre("input_0"));
  EXPECT_THAT(written.outputs, ElementsAre("actual_0"));
  EXPECT_EQ(written.declared.at("input_0").shape, (Shape{3, 4}));
  const GraphNode& product = written.nodes.at(written.producers.at("input_0_"));
  EXPECT_EQ(std::get<std::string>(product.op.attributes.at("fused_activation_function").value),
            "RELU");
  EXPECT_EQ(written.weights.size(), 4);
  for (const auto& [name, weight] : written.weights)
    EXPECT_EQ(test::GetValues(*weight), test::GetValues(*graph_.weights.at(name))) << name;
}

TEST_F(TfliteSubmodelTest, KeepsQuantizationAndCustomOperators) {
  const Graph written =
      WriteAndRead({"block_product", "custom", "y"},
                   {.inputs = {{"sparse_product", "input_0"}}, .outputs = {{"y", "actual_0"}}});
  EXPECT_THAT(written.weights, ElementsAre(Key("blocks")));
  EXPECT_THAT(written.declared.at("blocks").quantization->scales,
              ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(written.declared.at("actual_0").quantization->zero_points, ElementsAre(3));
  EXPECT_EQ(written.nodes.at(1).op.name, "Warp");
}

TEST_F(TfliteSubmodelTest, ConstantReplacesASparseWeight) {
  const std::vector<double> values(16, 2);
  const Graph written =
      WriteAndRead({"sparse_product"}, {.inputs = {{"input_0", "input_0"}},
                                        .outputs = {{"sparse_product", "actual_0"}},
                                        .constants = {{"sparse", Tensor(values, {4, 4})}}});
  EXPECT_EQ(written.nodes.size(), 1);
  EXPECT_EQ(written.weights.at("sparse")->dtype, DType::kF32);
  EXPECT_EQ(test::GetValues(*written.weights.at("sparse")), values);
}

// The parameter is a file of a sample model.
class CorruptedModelTest : public ::testing::TestWithParam<std::string> {
 protected:
  CorruptedModelTest() {
    std::filesystem::copy(kSamples / model_name_, directory_.GetPath(model_name_),
                          std::filesystem::copy_options::recursive);
  }

  absl::StatusOr<Graph> ReadContents(std::string_view contents) const {
    std::filesystem::remove(directory_.GetPath(GetParam()));
    directory_.WriteFile(GetParam(), contents);
    return ReadModelFile(directory_.GetPath(model_name_));
  }

  test::TempDirectory directory_;
  std::string model_name_ = GetParam().substr(0, GetParam().find('/'));
  std::string original_ = std::string(files::ReadBytes(kSamples / GetParam())->view);
};

TEST_P(CorruptedModelTest, TruncationReturnsError) {
  ASSERT_EQ(ReadContents(original_).status(), absl::OkStatus());
  constexpr size_t kMaxPadding = 4;
  for (size_t size = 0; size + kMaxPadding < original_.size(); size += 7) {
    EXPECT_THAT(ReadContents(original_.substr(0, size)).status().message(), HasSubstr(model_name_))
        << size;
  }
}

TEST_P(CorruptedModelTest, RandomCorruptionDoesNotCrash) {
  std::mt19937 random(3);
  for (int round = 0; round < 600; ++round) {
    std::string contents = original_;
    for (int edit = 0; edit <= round % 3; ++edit)
      contents[random() % contents.size()] = static_cast<char>(random() >> (random() % 32));
    const absl::StatusOr<Graph> graph = ReadContents(contents);
    if (!graph.ok()) {
      ASSERT_THAT(graph.status().message(), HasSubstr(model_name_));
      continue;
    }
    for (const auto& [name, weight] : graph->weights) {
      if (weight.ok()) {
        ASSERT_GE(test::GetValues(*weight).size(), ElementCount(weight->shape));
      }
    }
    for (const auto* names : {&graph->inputs, &graph->overridable_inputs, &graph->outputs}) {
      for (const std::string& name : *names) ASSERT_TRUE(graph->declared.contains(name));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Each, CorruptedModelTest,
    ::testing::Values("model.tflite", "model.mlpackage/Manifest.json",
                      "model.mlpackage/Data/com.apple.CoreML/model.mlmodel",
                      "model.mlpackage/Data/com.apple.CoreML/weights/weight.bin"));

}  // namespace
}  // namespace verifyop::cli
