#include "graph_recorder.h"

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "ggml-backend.h"
#include "node_op.h"

namespace {

using verifyop::DType;
using verifyop::Op;

// Back ends skip views, empty nodes and the branches of a graph that are not selected.
bool IsComputed(const ggml_tensor& node) {
  const ggml_op op = node.op;
  return op != GGML_OP_NONE && op != GGML_OP_RESHAPE && op != GGML_OP_VIEW &&
         op != GGML_OP_PERMUTE && op != GGML_OP_TRANSPOSE && !ggml_is_empty(&node) &&
         (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0;
}

// The CPU back end may repack weights into a form that cannot be read back.
bool IsReadable(const ggml_tensor& tensor) {
  ggml_backend_dev_t device =
      ggml_backend_buft_get_device(ggml_backend_buffer_get_type(tensor.buffer));
  return ggml_backend_buffer_is_host(tensor.buffer) ||
         (device != nullptr && ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU);
}

std::optional<verifyop::BlockFormat> GetBlockFormat(const ggml_tensor& tensor) {
  return verifyop::ParseBlockFormat(ToLowerCase(ggml_type_name(tensor.type)));
}

std::optional<DType> GetStorageDType(const ggml_tensor& tensor) {
  if (tensor.type == GGML_TYPE_F8_E4M3) return DType::kF8E4M3FN;
  return GetBlockFormat(tensor) ? DType::kU8 : verifyop::ParseDType(ggml_type_name(tensor.type));
}

// Returns why one of `inputs` or `node` itself cannot be recorded, or "" if all can.
std::string FindUnsupportedTensor(std::vector<const ggml_tensor*> inputs, const ggml_tensor& node) {
  inputs.push_back(&node);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    const std::string role = i + 1 == inputs.size() ? "the output" : "input " + std::to_string(i);
    if (!GetStorageDType(*inputs[i]))
      return role + " has the unsupported type " + ggml_type_name(inputs[i]->type);
    if (!IsReadable(*inputs[i])) return role + " is repacked, and cannot be read back";
  }
  return "";
}

// Copies `tensor` from the back end's memory, with `ne` and `nb` reversed into row-major order.
verifyop::Tensor CopyToHost(const ggml_tensor& tensor) {
  const DType dtype = GetStorageDType(tensor).value();
  const auto bytes = std::make_shared<std::vector<char>>(ggml_nbytes(&tensor));
  ggml_backend_tensor_get(&tensor, bytes->data(), 0, bytes->size());
  verifyop::Tensor copy(dtype, bytes->data(), bytes->size(), {});
  copy.owner = bytes;
  for (int axis = GGML_MAX_DIMS - 1; axis >= 0; --axis) {
    copy.shape.push_back(tensor.ne[axis]);
    copy.strides.push_back(static_cast<int64_t>(tensor.nb[axis]) / SizeOf(dtype));
  }
  if (const std::optional<verifyop::BlockFormat> format = GetBlockFormat(tensor)) {
    copy.shape.back() = static_cast<int64_t>(ggml_row_size(tensor.type, tensor.ne[0]));
    copy.strides.back() = 1;
    copy.quantization.emplace().block_format = *format;
  }
  return copy;
}

}  // namespace

// Observing every node guarantees that its inputs are computed when the callback precedes it. For
// an in-place node, that is the only time at which they can be read.
bool GraphRecorder::Callback(ggml_tensor* node, bool before, void* self) {
  auto& recorder = *static_cast<GraphRecorder*>(self);
  if (!IsComputed(*node)) return true;
  if (before) {
    recorder.BeginNode(*node);
  } else {
    recorder.FinishNode(*node);
  }
  return true;
}

void GraphRecorder::BeginNode(const ggml_tensor& node) {
  const std::optional<Op> op = GetNodeOp(node);
  verifyop::Case test_case = {op.value_or(Op{"ggml", ggml_op_desc(&node)}), {}};
  test_case.device.runtime = "ggml";
  test_case.device.backend = ggml_backend_buffer_name(node.buffer);
  test_case.device.runtime_version = ggml_version();
  // An f16 mask would otherwise claim f16 arithmetic.
  if (node.op == GGML_OP_SOFT_MAX && node.type == GGML_TYPE_F32)
    test_case.precision = verifyop::Precision::kF32;
  const std::vector<const ggml_tensor*> inputs = GetNodeInputs(node);
  skip_reason_ = op ? FindUnsupportedTensor(inputs, node)
                    : "the ggml dialect lacks this operator or this variant of it";
  if (skip_reason_.empty()) {
    for (const ggml_tensor* input : inputs)
      test_case.inputs.push_back(input == nullptr ? verifyop::Tensor() : CopyToHost(*input));
  }
  if (const std::optional<std::string> error = verifyop::CaseProblem(test_case)) {
    skip_reason_ = *error;
    test_case.inputs.clear();
  }
  recording_ = recorder_.Begin(test_case, test_case.op.name + "-" + node.name);
}

void GraphRecorder::FinishNode(const ggml_tensor& node) {
  std::vector<verifyop::Tensor> outputs;
  if (skip_reason_.empty()) {
    outputs.push_back(CopyToHost(node));
  } else {
    recording_->Attach("skipped.txt", skip_reason_ + "\n");
  }
  const bool finished = recording_->Finish(outputs);
  if (!finished) std::fprintf(stderr, "%s: %s\n", node.name, recording_->error().c_str());
  ++(finished && skip_reason_.empty() ? recorded_count_ : skipped_count_);
  recording_.reset();
}
