// Groups of a dequantizer, an operator and a quantizer, which a device runs as one kernel.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_QUANTIZED_H_
#define VERIFYOP_CLIENT_CLI_MODEL_QUANTIZED_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "client/cli/graph/graph.h"

namespace verifyop::cli {

bool IsQuantized(const Graph& graph);

class QuantizedGroups {
 public:
  explicit QuantizedGroups(const Graph& graph);

  // Each returns the output of the quantizer or dequantizer that consumes `tensor`, or ""
  // if there is none or `tensor` has a consumer of another role.
  std::string GetQuantizedName(const std::string& tensor) const {
    return GetConsumerOutput(tensor, OpRole::kQuantize);
  }
  std::string GetDequantizedName(const std::string& tensor) const {
    return GetConsumerOutput(tensor, OpRole::kDequantize);
  }

  // Returns the tensor that a dump with `name` and `dtype` contains. Tools name a group's result
  // after the operator or the quantizer, and write it as integers or as floats.
  std::string GetDumpedTensorName(const std::string& name, DType dtype) const;

  // Returns the tensors internal to the groups, which a fused kernel never materializes.
  std::set<std::string> ListInternalTensors() const;

 private:
  std::string GetConsumerOutput(const std::string& tensor, OpRole role) const;

  const Graph& graph_;
  std::map<std::string, std::vector<const GraphNode*>> consumers_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_QUANTIZED_H_
