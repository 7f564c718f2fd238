#include "client/cpp/request.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "verifyop/detect_device.h"

namespace verifyop::client {
namespace {

// Tensors up to this size are sent inline in the stream's header, because the server may need their
// values before it admits the request.
constexpr size_t kMaxInlineTensorBytes = size_t{64} << 10;

void Encode(const Quantization& quantization, v1::Quantization& wire) {
  wire.mutable_scales()->Add(quantization.scales.begin(), quantization.scales.end());
  wire.mutable_zero_points()->Add(quantization.zero_points.begin(), quantization.zero_points.end());
  wire.set_axis(quantization.axis);
  wire.set_block_size(quantization.block_size);
  wire.set_block_format(static_cast<v1::BlockFormat>(quantization.block_format));
}

void EncodeMetadata(const Tensor& tensor, v1::Tensor& wire) {
  if (tensor.content == Tensor::Content::kAbsent) return;
  // Set the dtype for a shape-only scalar too: its message would otherwise be empty, which denotes
  // an absent output. The reference of a quantized output depends on its dtype.
  if (HasValues(tensor) || tensor.shape.empty() ||
      (tensor.quantization && IsInteger(tensor.dtype))) {
    wire.set_dtype(static_cast<v1::DataType>(tensor.dtype));
  }
  wire.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  if (tensor.quantization) Encode(*tensor.quantization, *wire.mutable_quantization());
  if (const auto [absolute, relative] = tensor.uncertainty; absolute != 0 || relative != 0) {
    wire.mutable_uncertainty()->set_absolute(absolute);
    wire.mutable_uncertainty()->set_relative(relative);
  }
}

void EncodeValues(const Tensor& tensor, v1::Tensor& wire) {
  if (!HasValues(tensor)) return;
  std::string& data = *wire.mutable_data();
  if (tensor.bytes > 0) data.assign(static_cast<const char*>(tensor.data), tensor.bytes);
}

struct AttributeEncoder {
  void operator()(std::monostate /*none*/) const {}
  void operator()(int64_t number) const { wire.set_int_value(number); }
  void operator()(double number) const { wire.set_float_value(number); }
  void operator()(bool flag) const { wire.set_bool_value(flag); }
  void operator()(const std::string& text) const { wire.set_string_value(text); }
  void operator()(const JsonText& json) const { wire.set_json(json.text); }
  void operator()(const std::vector<int64_t>& numbers) const {
    wire.mutable_ints()->mutable_values()->Add(numbers.begin(), numbers.end());
  }
  void operator()(const std::vector<double>& numbers) const {
    wire.mutable_floats()->mutable_values()->Add(numbers.begin(), numbers.end());
  }
  void operator()(const Tensor& tensor) const {
    EncodeMetadata(tensor, *wire.mutable_tensor());
    EncodeValues(Packed(tensor), *wire.mutable_tensor());
  }

  v1::Attribute& wire;
};

void Encode(const Op& op, v1::OpSpec& wire) {
  wire.set_dialect(op.dialect);
  wire.set_op(op.name);
  wire.set_opset(op.opset);
  for (const auto& [name, attribute] : op.attributes) {
    std::visit(AttributeEncoder{(*wire.mutable_attributes())[name]}, attribute.value);
  }
}

void Encode(const Node& node, v1::Node& wire) {
  Encode(node.op, *wire.mutable_op());
  wire.set_name(node.name);
  wire.mutable_inputs()->Add(node.inputs.begin(), node.inputs.end());
  wire.mutable_outputs()->Add(node.outputs.begin(), node.outputs.end());
}

void Encode(const Intermediate& intermediate, v1::Intermediate& wire) {
  wire.set_name(intermediate.name);
  wire.set_dtype(static_cast<v1::DataType>(intermediate.dtype));
  if (intermediate.quantization) Encode(*intermediate.quantization, *wire.mutable_quantization());
}

void Encode(const Device& device, v1::Device& wire) {
  wire.set_model(device.model);
  wire.set_os_version(device.os_version);
  wire.set_runtime(device.runtime);
  wire.set_runtime_version(device.runtime_version);
  wire.set_backend(device.backend);
}

// Returns `tensor` as it is sent. A view with gaps keeps them if that is cheap, because the server
// needs their contents to recognize a kernel that ignores strides. Other tensors are packed.
Tensor PrepareForSending(Tensor tensor) {
  constexpr size_t kMaxStreamedViewBytes = size_t{16} << 20;
  if (!HasValues(tensor) || tensor.strides.empty() || ElementCount(tensor.shape) == 0)
    return Packed(std::move(tensor));
  int64_t spanned_count = 1;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
    spanned_count += (tensor.shape[axis] - 1) * tensor.strides[axis];
  const auto spanned_bytes = static_cast<size_t>(spanned_count * SizeOf(tensor.dtype));
  const auto dense_bytes = static_cast<size_t>(ElementCount(tensor.shape) * SizeOf(tensor.dtype));
  const size_t max_bytes = dense_bytes <= kMaxInlineTensorBytes
                               ? kMaxInlineTensorBytes
                               : std::min(4 * dense_bytes, kMaxStreamedViewBytes);
  if (spanned_bytes == dense_bytes || spanned_bytes > max_bytes) return Packed(std::move(tensor));
  tensor.bytes = spanned_bytes;
  return tensor;
}

void AddTensor(const Tensor& tensor, v1::Tensor& wire, Request& request) {
  EncodeMetadata(tensor, wire);
  Tensor sent = PrepareForSending(tensor);
  if (HasValues(sent)) wire.mutable_strides()->Add(sent.strides.begin(), sent.strides.end());
  request.tensor_bytes += static_cast<int64_t>(sent.bytes);
  if (!HasValues(sent) || sent.bytes <= kMaxInlineTensorBytes) {
    EncodeValues(sent, wire);
    return;
  }
  wire.set_streamed_bytes(sent.bytes);
  request.streamed_tensors.push_back(std::move(sent));
}

void AddOutputTensor(const Tensor& tensor, v1::Tensor& wire, Request& request) {
  AddTensor(tensor, wire, request);
  wire.set_flat(tensor.flat);
}

}  // namespace

Device ResolveDevice(const Device& device, const ClientOptions& options) {
  const Device merged = Merged(device, options.device);
  return options.detect_device ? AddDetectedLabels(merged) : merged;
}

Request MakeRequest(const Case& test_case, const Device& device, const CheckOptions& options) {
  Request request;
  v1::VerifyOpRequest& header = request.header;
  if (test_case.stretch.nodes.empty()) Encode(test_case.op, *header.mutable_op());
  for (const Node& node : test_case.stretch.nodes) Encode(node, *header.add_nodes());
  for (const std::string& name : test_case.stretch.input_names) header.add_input_names(name);
  for (const Intermediate& intermediate : test_case.stretch.intermediates)
    Encode(intermediate, *header.add_intermediates());
  Encode(device, *header.mutable_device());
  for (const Tensor& tensor : test_case.inputs) AddTensor(tensor, *header.add_inputs(), request);
  for (const Tensor& tensor : test_case.actual)
    AddOutputTensor(tensor, *header.add_actual(), request);
  for (const ExpectedTensor& expected : options.expected) {
    v1::ExpectedTensor& wire = *header.add_expected();
    wire.set_name(expected.name);
    wire.set_node_index(expected.node_index);
    wire.set_output_index(expected.output_index);
    AddOutputTensor(expected.source, *wire.mutable_source(), request);
    AddOutputTensor(expected.device, *wire.mutable_device(), request);
  }
  if (options.simulation) {
    v1::Simulation& simulation = *header.mutable_simulation();
    for (const uint32_t index : options.simulation->f32_nodes) simulation.add_f32_nodes(index);
    if (options.simulation->error_goal) simulation.set_error_goal(*options.simulation->error_goal);
  }
  header.set_quantized_model(options.quantized_model);
  header.set_precision(static_cast<v1::Precision>(test_case.precision));
  for (const Approximation approximation : test_case.approximations)
    header.add_approximations(static_cast<v1::Approximation>(approximation));
  header.set_node_name(test_case.node_name);
  if (test_case.tolerance) {
    header.mutable_tolerance()->set_atol(test_case.tolerance->atol);
    header.mutable_tolerance()->set_rtol(test_case.tolerance->rtol);
  }
  header.set_purpose(static_cast<v1::Purpose>(options.purpose));
  header.set_omit_references(!options.want_references);
  header.set_want_pictures(options.want_pictures);
  header.set_omit_findings(options.omit_findings);
  return request;
}

v1::VerifyOpRequest MakeUnaryRequest(const Request& request) {
  v1::VerifyOpRequest unary_request = request.header;
  auto next = request.streamed_tensors.begin();
  const auto inline_values = [&](v1::Tensor& wire) {
    if (wire.has_streamed_bytes()) EncodeValues(*next++, wire);
  };
  for (v1::Tensor& wire : *unary_request.mutable_inputs()) inline_values(wire);
  for (v1::Tensor& wire : *unary_request.mutable_actual()) inline_values(wire);
  for (v1::ExpectedTensor& expected : *unary_request.mutable_expected()) {
    inline_values(*expected.mutable_source());
    inline_values(*expected.mutable_device());
  }
  return unary_request;
}

}  // namespace verifyop::client
