// Tests the partitioning of a graph, with a dialect that no server knows.

#include "client/cli/graph/subgraph.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/graph/graph.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "verifyop/case_json.h"

namespace verifyop::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SubgraphTest : public ::testing::Test {
 protected:
  void AddNode(const std::string& op, std::vector<std::string> inputs,
               std::vector<std::string> outputs) {
    graph_.nodes.push_back({{{"toy", op}, std::move(inputs), std::move(outputs)}});
  }

  void FinishGraph() {
    ASSERT_TRUE(SortNodesTopologically(graph_).ok());
    const std::vector<OpInfo> ops = {{.name = "compute"},
                                     {.name = "measure", .shape_only_inputs = {0}},
                                     {.name = "pack", .role = OpRole::kQuantize}};
    ApplyOpInfo(ops, graph_);
  }

  Subgraph ExtractUpTo(const std::string& tensor) const {
    return ExtractSubgraph(graph_, {values_}, {graph_.producers.at(tensor)});
  }

  Graph graph_ = {.dialect = "toy"};
  const Tensor scalar_ = Tensor(std::vector{1.0F}, {});
  TensorValueMap values_ = {{"x", scalar_}};
};

TEST_F(SubgraphTest, StopsAtKnownValuesUnlessExcluded) {
  AddNode("compute", {"b", "x"}, {"c"});
  AddNode("compute", {"a"}, {"b"});
  AddNode("compute", {"x"}, {"a"});
  FinishGraph();
  EXPECT_THAT(ExtractUpTo("c").nodes, ElementsAre(0, 1, 2));
  values_["a"] = scalar_;
  EXPECT_THAT(ExtractUpTo("c").nodes, ElementsAre(1, 2));
  EXPECT_THAT(ExtractSubgraph(graph_, {values_, {"a"}}, {2}).nodes, ElementsAre(0, 1, 2));
  const Case test_case = MakeSubgraphCase(graph_, {values_}, ExtractUpTo("c"), {{"c", scalar_}});
  EXPECT_THAT(test_case.stretch.input_names, ElementsAre("a", "x"));
  EXPECT_TRUE(HasValues(test_case.actual.at(0)));
}

TEST_F(SubgraphTest, NodeThatSuppliesOnlyShapeIsComputedButNotJudged) {
  AddNode("compute", {"x"}, {"a"});
  AddNode("measure", {"a"}, {"size"});
  AddNode("compute", {"x", "size"}, {"y"});
  FinishGraph();
  EXPECT_THAT(ExtractUpTo("y").nodes, ElementsAre(0, 1, 2));
  EXPECT_THAT(ExtractUpTo("y").judged_nodes, ElementsAre(1, 2));
  EXPECT_THAT(FindLiveNodes(graph_, {"y"}), ElementsAre(false, true, true));
}

TEST_F(SubgraphTest, DumpedOutputOfInnerNodeIsReadNotComputed) {
  AddNode("compute", {"x"}, {"left", "right"});
  AddNode("compute", {"left", "right"}, {"y"});
  FinishGraph();
  values_["left"] = scalar_;
  const Stretch stretch = MakeSubgraphCase(graph_, {values_}, ExtractUpTo("y"), {}).stretch;
  EXPECT_THAT(stretch.nodes.at(0).outputs, ElementsAre("", "right"));
  EXPECT_THAT(stretch.input_names, ElementsAre("x", "left"));
}

TEST_F(SubgraphTest, UnsupportedNodeBlocksSuccessorsUntilDumped) {
  AddNode("unknown", {"x"}, {"a"});
  AddNode("compute", {"a"}, {"y"});
  FinishGraph();
  EXPECT_THAT(ExtractUpTo("y").status.message(), HasSubstr("comes from an unsupported unknown"));
  values_["a"] = scalar_;
  EXPECT_TRUE(ExtractUpTo("y").status.ok());
}

TEST_F(SubgraphTest, QuantizerIsNotComputeNode) {
  AddNode("compute", {"x"}, {"a"});
  AddNode("pack", {"a"}, {"y"});
  FinishGraph();
  EXPECT_THAT(GetComputeNodes(graph_, ExtractUpTo("y")), ElementsAre(0));
}

TEST_F(SubgraphTest, DeclaredQuantizationIsSentAndSaved) {
  AddNode("compute", {"x"}, {"a"});
  AddNode("compute", {"a"}, {"y"});
  FinishGraph();
  const Tensor integer(std::vector<int8_t>{1}, {});
  values_["x"] = integer;
  for (const char* name : {"x", "a", "y"})
    graph_.declared[name] = {.dtype = DType::kI8, .quantization = Quantization{{0.5}, {3}}};
  const Case test_case = MakeSubgraphCase(graph_, {values_}, ExtractUpTo("y"), {{"y", integer}});
  EXPECT_TRUE(test_case.inputs.at(0).quantization);
  EXPECT_TRUE(test_case.actual.at(0).quantization);
  EXPECT_THAT(
      json::CaseObject(test_case),
      HasSubstr(
          R"("intermediates": [{"name": "a", "dtype": "i8", "quantization": {"scales": [0.5])"));
}

TEST_F(SubgraphTest, CycleIsRejected) {
  AddNode("compute", {"b"}, {"a"});
  AddNode("compute", {"a"}, {"b"});
  EXPECT_THAT(SortNodesTopologically(graph_).message(), HasSubstr("cycle"));
}

}  // namespace
}  // namespace verifyop::cli
