// A test case: an operator, its inputs and the outputs that a device computed.

#ifndef VERIFYOP_CASE_H_
#define VERIFYOP_CASE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "tensor/approximation.h"
#include "tensor/precision.h"
#include "verifyop/tensor.h"

namespace verifyop {

// A structured attribute value, such as a Keras initializer, as JSON text.
struct JsonText {
  std::string text;
};

// An attribute's value, written as a literal: 2, 1e-5, true, "same", {2, 2} or a Tensor.
// A default-constructed Attribute is Python's None.
struct Attribute {
  using Value = std::variant<std::monostate, int64_t, double, bool, std::string,
                             std::vector<int64_t>, std::vector<double>, Tensor, JsonText>;

  template <typename T>
  using Widened = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

  Attribute() = default;

  // NOLINTBEGIN(google-explicit-constructor): literals convert.
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Attribute(T number)
      : value(static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, Widened<T>>>(number)) {}
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Attribute(std::initializer_list<T> numbers)
      : value(std::vector<Widened<T>>(numbers.begin(), numbers.end())) {}
  template <typename T>
  Attribute(const std::vector<T>& numbers)
      : value(std::vector<Widened<T>>(numbers.begin(), numbers.end())) {}
  Attribute(const char* text) : value(std::string(text)) {}
  Attribute(std::string text) : value(std::move(text)) {}
  Attribute(Tensor tensor) : value(std::move(tensor)) {}
  Attribute(JsonText json) : value(std::move(json)) {}
  // NOLINTEND(google-explicit-constructor)

  Value value;
};

// An operator as its framework names it: {"onnx", "ConvTranspose", {{"strides", {2}}}}.
struct Op {
  std::string dialect;
  std::string name;
  std::map<std::string, Attribute> attributes = {};
  int opset = 0;  // ONNX only. 0 means the newest supported.
};

// The device and runtime that ran the operator. Used only to label reports and metrics.
struct Device {
  std::string model = {};            // "Galaxy S24"
  std::string os_version = {};       // "Android 15"
  std::string runtime = {};          // "onnxruntime"
  std::string runtime_version = {};  // "1.24.2"
  std::string backend = {};          // "qnn-gpu"
};

inline constexpr std::array<std::pair<std::string_view, std::string Device::*>, 5> kDeviceFields = {
    {{"model", &Device::model},
     {"os_version", &Device::os_version},
     {"runtime", &Device::runtime},
     {"runtime_version", &Device::runtime_version},
     {"backend", &Device::backend}}};

// Returns `device` with its empty labels taken from `fallback`.
inline Device Merged(Device device, const Device& fallback) {
  for (const auto& [name, field] : kDeviceFields) {
    if ((device.*field).empty()) device.*field = fallback.*field;
  }
  return device;
}

// A caller-supplied tolerance: |actual - reference| <= atol + rtol * |reference|.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
};

// An operator over named tensors. An empty name skips an input or an output.
struct Node {
  Op op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string name = {};
};

// The storage type of a tensor between two nodes.
struct Intermediate {
  std::string name;
  DType dtype = DType::kF32;
  std::optional<Quantization> quantization = {};
};

// A subgraph: nodes that a device fused, or whose intermediate tensors it did not dump.
struct Stretch {
  std::vector<Node> nodes;                       // In execution order. The last one is judged.
  std::vector<std::string> input_names;          // One name per element of Case::inputs.
  std::vector<Intermediate> intermediates = {};  // Required between quantized TFLite nodes.
};

struct Case {
  Op op;
  std::vector<Tensor> inputs;       // In the framework's own order.
  std::vector<Tensor> actual = {};  // The device's outputs. Each is optional.
  Precision precision = Precision::kOfTensors;
  Device device = {};
  std::optional<Tolerance> tolerance = {};  // Replaces the derived allowance.
  Stretch stretch = {};  // If it has nodes, it is checked, and `op` only labels the result.
  ApproximationSet approximations = {};  // The lossy algorithms that the device may use.
  std::string node_name = {};  // Set if `op` is a node of a model, which must not overflow.
};

inline std::optional<std::string> AttributeProblem(const Op& op) {
  for (const auto& [name, attribute] : op.attributes) {
    const auto* tensor = std::get_if<Tensor>(&attribute.value);
    if (const auto error = tensor != nullptr ? TensorProblem(*tensor) : std::nullopt) {
      return "attribute " + name + ": " + *error;
    }
  }
  return std::nullopt;
}

// Returns an error message that names the first tensor of `test_case` that is unsafe to read, or
// nullopt if there is none.
inline std::optional<std::string> CaseProblem(const Case& test_case) {
  for (const auto* list : {&test_case.inputs, &test_case.actual}) {
    for (size_t i = 0; i < list->size(); ++i) {
      if (const auto error = TensorProblem((*list)[i])) {
        return (list == &test_case.inputs ? "inputs[" : "actual[") + std::to_string(i) +
               "]: " + *error;
      }
    }
  }
  for (const Node& node : test_case.stretch.nodes) {
    if (auto error = AttributeProblem(node.op)) return error;
  }
  return AttributeProblem(test_case.op);
}

}  // namespace verifyop

#endif  // VERIFYOP_CASE_H_
