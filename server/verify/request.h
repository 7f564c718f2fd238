// The input of a check: operators, their input tensors and the device's outputs.

#ifndef VERIFYOP_SERVER_VERIFY_REQUEST_H_
#define VERIFYOP_SERVER_VERIFY_REQUEST_H_

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engines/arithmetic.h"
#include "engines/tensor.h"
#include "server/dialects/op_spec.h"
#include "tensor/approximation.h"
#include "tensor/prediction.h"

namespace verifyop::core {

// A tensor from the caller. A shape-only device output is a placeholder, and a skipped input or
// output is absent.
struct RequestTensor {
  Tensor tensor;
  Quantization quantization;
  Tolerance uncertainty;  // The rounding error of a text dump.
  bool flat = false;      // A shapeless output that takes the operator's shape.
  // Set if the caller sent a view that is not dense: its whole buffer as a vector, and its strides.
  Tensor view_buffer;
  Shape view_strides;
  bool is_complex = false;  // If set, `tensor` is the real view, with a last axis of size 2.
};

// An operator over named tensors. An empty name skips an input or an output.
struct RequestNode {
  OpSpec spec;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string name;  // May be empty.
};

// The fields are described in the proto.
struct ExpectedTensor {
  std::string name;
  size_t node_index = 0;
  size_t output_index = 0;
  RequestTensor source;
  RequestTensor device;
};

// Compares the graph with the framework that it was converted from.
struct ConversionCheck {
  std::vector<ExpectedTensor> expected;
  bool quantized_model = false;
  Precision device_precision = Precision::kF32;
};

// Nodes in the order that they run. The last one's outputs are judged.
struct Request {
  std::vector<RequestNode> nodes;
  std::map<std::string, RequestTensor> inputs;
  std::vector<RequestTensor> actual;
  std::optional<Precision> precision;
  std::optional<Tolerance> tolerance;  // Replaces the derived allowance.
  bool want_pictures = false;
  bool want_failure_pictures = false;  // The same, but only if the check fails.
  bool omit_findings = false;          // Of outputs that are not a MATCH.
  bool omit_references = false;        // If set, the report may lack the engines' results.
  // The types of tensors between the nodes, by name. Each tensor is a placeholder of its dtype.
  std::map<std::string, RequestTensor> intermediates;
  ConversionCheck conversion;  // Set by SetExpectedTensors().
  ApproximationSet approximations;
  // If set, the error of each of `conversion.expected` is predicted, and nothing is judged.
  std::optional<SimulationOptions> simulation;
};

// Turns `request`, which must have no device output, into a check of the conversion. The source's
// values of the last node's outputs become `actual`, and are judged at the precision of the
// tensors.
absl::Status SetExpectedTensors(std::vector<ExpectedTensor> expected, Request& request);

// Returns `node "stem"` for a named node, or `nodes[3]` for an unnamed one.
std::string DescribeNode(const Request& request, size_t index);

// The request for one operator, with no device output yet.
Request MakeOpRequest(OpSpec spec, std::vector<RequestTensor> inputs);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_VERIFY_REQUEST_H_
