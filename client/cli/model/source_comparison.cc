#include "client/cli/model/source_comparison.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/model/quantized.h"
#include "client/report/outcome.h"

namespace verifyop::cli {
namespace {

// A request for one tensor recomputes the graph from its inputs, so their number is limited.
constexpr size_t kMaxAllowanceChecks = 8;

// Returns the findings for `output`, except UNEXPLAINED. Prefixes each summary, because "the
// output" in it is not the device's output here.
std::vector<Finding> GetDeclaredShapeFindings(const Result& result, size_t output) {
  std::vector<Finding> findings = result.findings;
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.output != static_cast<int>(output) || finding.kind == "UNEXPLAINED";
  });
  for (Finding& finding : findings) finding.summary.insert(0, "Of the declared shape: ");
  return findings;
}

TensorComparison DiagnoseShapeConflict(const GraphChecker& checker, SubgraphCheck check,
                                       size_t output) {
  const GraphNode& node = checker.graph().nodes[check.subgraph.last];
  const std::string& name = node.outputs[output];
  const TensorInfo& declared = checker.graph().declared.at(name);
  const Shape computed = check.result.outputs[output].shape;
  Shape declared_shape = *declared.shape;
  for (size_t axis = 0; axis < declared_shape.size(); ++axis) {
    if (declared_shape[axis] == TensorInfo::kDynamic)
      declared_shape[axis] = declared_shape.size() == computed.size() ? computed[axis] : 1;
  }
  // Send the declared shape as the actual one, so that the server judges and diagnoses it.
  std::ranges::fill(check.test_case.actual, Tensor());
  check.test_case.actual[output] = Tensor::ShapeOnly(declared_shape);
  checker.SendCheck(check, {.purpose = Purpose::kReplay});
  return {{check.result.verdict,
           absl::StrCat("The graph declares ", QuoteName(name), " as ", declared.FormatShape(),
                        ", but its ", node.op.name, " gives ", ToString(computed), "."),
           GetDeclaredShapeFindings(check.result, output)},
          name};
}

std::optional<TensorComparison> FindFirstShapeConflict(const GraphChecker& checker,
                                                       const std::vector<SubgraphCheck>& checks) {
  for (const SubgraphCheck& check : checks) {
    const std::vector<std::string>& names = checker.graph().nodes[check.subgraph.last].outputs;
    for (size_t i = 0; i < std::min(names.size(), check.result.outputs.size()); ++i) {
      const Output& output = check.result.outputs[i];
      const auto declared = checker.graph().declared.find(names[i]);
      if (declared != checker.graph().declared.end() &&
          !declared->second.IsCompatibleShape(output.shape))
        return DiagnoseShapeConflict(checker, check, i);
      // Stop at a wrong device shape, because later shapes are computed from it.
      if (output.verdict == Verdict::kMismatch && !output.diff) return std::nullopt;
    }
  }
  return std::nullopt;
}

TensorComparison MakeFailedComparison(const std::string& name, const Result& result) {
  return {
      {result.unsupported ? Verdict::kInconclusive : Verdict::kError,
       absl::StrCat(QuoteName(name), " cannot be computed from the inputs: ", result.error, ".")},
      name};
}

// Has the server compare the source's tensors with the graph, computed from its inputs alone.
class SourceComparator {
 public:
  SourceComparator(const GraphChecker& checker, std::vector<TensorComparison>& comparisons)
      : checker_(checker), graph_(checker.graph()), comparisons_(comparisons) {}

  // Fills the `comparisons` of the constructor, whose `tensor` names are in graph order.
  void Run() {
    std::vector<size_t> indices(comparisons_.size());
    std::iota(indices.begin(), indices.end(), 0);
    if (indices.size() > kMaxAllowanceChecks) {
      CompareAllByDistance();
      // Check the first tensors that do not match, and then the last ones that do.
      const auto matching = std::ranges::stable_partition(indices, [&](size_t index) {
        return comparisons_[index].verdict != Verdict::kMatch && !blocked_.contains(index);
      });
      std::ranges::reverse(matching);
      std::erase_if(indices, [&](size_t index) { return blocked_.contains(index); });
      indices.resize(std::min(indices.size(), kMaxAllowanceChecks));
    }
    for (const size_t index : indices) {
      if (const Result result = Compare({&index, 1}); result.verdict == Verdict::kError)
        comparisons_[index] = MakeFailedComparison(comparisons_[index].tensor, result);
    }
  }

 private:
  // Compares the tensors in one request. If the server rejects it, bisects for the longest prefix
  // that it accepts.
  void CompareAllByDistance() {
    const std::vector<absl::Status> statuses =
        CheckNodesComputable(graph_, {checker_.initial_values()});
    std::vector<size_t> indices;
    for (size_t i = 0; i < comparisons_.size(); ++i) {
      const std::string& name = comparisons_[i].tensor;
      const absl::Status& status = statuses[graph_.producers.at(name)];
      if (status.ok()) {
        indices.push_back(i);
      } else {
        blocked_.insert(i);
        comparisons_[i] = MakeFailedComparison(name, MakeErrorResult(status));
      }
    }
    size_t accepted_count = 0;
    size_t rejected_count = indices.size() + 1;
    for (size_t count = indices.size(); count > accepted_count;
         count = std::midpoint(accepted_count, rejected_count)) {
      const Result result = Compare(std::span(indices).first(count));
      if (result.verdict != Verdict::kError) {
        accepted_count = count;
        continue;
      }
      rejected_count = count;
      for (const size_t index : std::span(indices).subspan(count - 1))
        comparisons_[index] = MakeFailedComparison(comparisons_[index].tensor, result);
    }
  }

  // Sends the tensors at `indices` in one request, and stores their comparisons unless it fails.
  Result Compare(std::span<const size_t> indices) {
    std::vector<size_t> end_nodes;
    for (const size_t index : indices)
      end_nodes.push_back(graph_.producers.at(comparisons_[index].tensor));
    SubgraphCheck check = checker_.PrepareCheck({checker_.initial_values()}, end_nodes, {});
    check.test_case.device = {};
    CheckOptions options = {.purpose = Purpose::kReplay, .quantized_model = IsQuantized(graph_)};
    for (const size_t index : indices)
      options.expected.push_back(MakeExpectedTensor(check.subgraph, comparisons_[index].tensor));
    checker_.SendCheck(check, options);
    const std::vector<SourceComparison>& replies = check.result.source_comparisons;
    if (check.result.verdict != Verdict::kError && replies.size() != indices.size())
      return {.error = "the reply does not have one comparison for each expected tensor"};
    for (size_t i = 0; i < replies.size(); ++i)
      comparisons_[indices[i]] = {replies[i], comparisons_[indices[i]].tensor};
    return std::move(check.result);
  }

  ExpectedTensor MakeExpectedTensor(const Subgraph& subgraph, const std::string& name) const {
    ExpectedTensor expected = LocateTensor(graph_, subgraph, name);
    expected.source = checker_.expected().at(name);
    if (checker_.dumps().contains(name)) expected.device = checker_.dumps().at(name);
    return expected;
  }

  const GraphChecker& checker_;
  const Graph& graph_;
  std::vector<TensorComparison>& comparisons_;
  std::set<size_t> blocked_;  // The comparisons that depend on an unsupported node or tensor.
};

}  // namespace

ExpectedTensor LocateTensor(const Graph& graph, const Subgraph& subgraph, const std::string& name) {
  const size_t node = graph.producers.at(name);
  const std::vector<std::string>& outputs = graph.nodes[node].outputs;
  return {
      .name = ToValidUtf8(name),
      .node_index = static_cast<uint32_t>(std::ranges::lower_bound(subgraph.nodes, node) -
                                          subgraph.nodes.begin()),
      .output_index = static_cast<uint32_t>(std::ranges::find(outputs, name) - outputs.begin())};
}

std::vector<TensorComparison> CheckConversion(const GraphChecker& checker,
                                              const std::vector<SubgraphCheck>& checks) {
  std::vector<TensorComparison> comparisons;
  for (const GraphNode& node : checker.graph().nodes) {
    for (const std::string& name : node.outputs) {
      if (checker.expected().contains(name)) comparisons.push_back({{}, name});
    }
  }
  SourceComparator(checker, comparisons).Run();
  if (std::optional<TensorComparison> conflict = FindFirstShapeConflict(checker, checks))
    comparisons.insert(comparisons.begin(), *std::move(conflict));
  return comparisons;
}

}  // namespace verifyop::cli
