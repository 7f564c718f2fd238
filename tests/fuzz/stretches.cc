#include "tests/fuzz/stretches.h"

#include <array>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace verifyop::test {
namespace {

// Operator names and input counts. Some produce shape or quantization parameters, and some consume
// them.
constexpr auto kSuccessorOps =
    std::to_array<std::pair<const char*, int>>({{"Relu", 1},
                                                {"Softmax", 1},
                                                {"ReduceMean", 1},
                                                {"ArgMax", 1},
                                                {"Shape", 1},
                                                {"Transpose", 1},
                                                {"Sqrt", 1},
                                                {"DynamicQuantizeLinear", 1},
                                                {"Add", 2},
                                                {"Div", 2},
                                                {"MatMul", 2},
                                                {"Reshape", 2},
                                                {"Expand", 2},
                                                {"Gather", 2},
                                                {"CastLike", 2}});

}  // namespace

void ExtendToSubgraph(v1::VerifyOpRequest& request, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::string> names;
  const auto new_name = [&] { return names.emplace_back("t" + std::to_string(names.size())); };
  v1::Node& first = *request.add_nodes();
  first.mutable_op()->Swap(request.mutable_op());
  request.clear_op();
  for (const v1::Tensor& input : request.inputs()) {
    const std::string name = input.ByteSizeLong() == 0 ? "" : new_name();
    request.add_input_names(name);
    first.add_inputs(name);
  }
  first.add_outputs(new_name());

  for (uint64_t remaining = 1 + random() % 3; remaining > 0; --remaining) {
    const auto [op, input_count] = kSuccessorOps[random() % kSuccessorOps.size()];
    v1::Node& node = *request.add_nodes();
    node.mutable_op()->set_dialect("onnx");
    node.mutable_op()->set_op(op);
    node.add_inputs(names.back());
    if (input_count == 2) node.add_inputs(names[random() % names.size()]);
    if (random() % 2 == 0) node.mutable_inputs()->SwapElements(0, input_count - 1);
    node.add_outputs(new_name());
  }
}

void KeepFirstNode(v1::VerifyOpRequest& request) {
  if (!request.nodes().empty()) *request.mutable_op() = request.nodes(0).op();
  request.clear_nodes();
  request.clear_input_names();
}

}  // namespace verifyop::test
