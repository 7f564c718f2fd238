#include "server/verify/request.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "base/errors.h"

namespace verifyop::core {

std::string DescribeNode(const Request& request, size_t index) {
  const RequestNode& node = request.nodes[index];
  return node.name.empty() ? absl::StrCat("nodes[", index, "]")
                           : "node " + QuoteForMessage(node.name);
}

Request MakeOpRequest(OpSpec spec, std::vector<RequestTensor> inputs) {
  Request request = {.nodes = {{.spec = std::move(spec)}}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = inputs[i].tensor.present() ? absl::StrCat("inputs[", i, "]") : "";
    request.nodes[0].inputs.push_back(name);
    if (!name.empty()) request.inputs.emplace(name, std::move(inputs[i]));
  }
  return request;
}

absl::Status SetExpectedTensors(std::vector<ExpectedTensor> expected, Request& request) {
  if (std::ranges::any_of(request.actual, &Tensor::present, &RequestTensor::tensor))
    return InvalidArgumentError("actual and expected are both set");
  request.actual.resize(
      std::max({request.actual.size(), request.nodes.back().outputs.size(), size_t{1}}));
  std::set<std::pair<size_t, size_t>> positions;
  for (const ExpectedTensor& entry : expected) {
    const std::string field = absl::StrCat("expected[", positions.size(), "]");
    if (entry.source.tensor.present() == request.simulation.has_value()) {
      return InvalidArgumentError(
          field, request.simulation ? ".source and simulation are both set" : ".source is empty");
    }
    if (entry.node_index >= request.nodes.size())
      return InvalidArgumentError(field, ".node_index is ", entry.node_index, ", but there are ",
                                  request.nodes.size(), " nodes");
    if (!positions.emplace(entry.node_index, entry.output_index).second)
      return InvalidArgumentError(field, " repeats a node_index and output_index");
    if (entry.node_index + 1 < request.nodes.size()) continue;
    if (entry.output_index >= request.actual.size())
      return InvalidArgumentError(field, ".output_index is ", entry.output_index,
                                  ", but the request lists ", request.actual.size(), " outputs");
    request.actual[entry.output_index] = entry.source;
  }
  request.conversion.expected = std::move(expected);
  if (request.simulation) return absl::OkStatus();
  request.approximations.clear();
  request.conversion.device_precision =
      std::exchange(request.precision, std::nullopt).value_or(Precision::kF32);
  return absl::OkStatus();
}

}  // namespace verifyop::core
