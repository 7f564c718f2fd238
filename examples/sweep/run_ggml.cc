// Runs one trial of a `ggml` sweep on one of ggml's devices.
//
//   run_ggml DEVICE DIRECTORY     such as CPU, MTL0 or Vulkan0

#include <strings.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml_ops.h"
#include "trial_directory.h"

namespace {

ggml_type FindBlockType(const std::string& block_format) {
  for (int number = 0; number < GGML_TYPE_COUNT; ++number) {
    const char* name = ggml_type_name(static_cast<ggml_type>(number));
    if (name != nullptr && strcasecmp(name, block_format.c_str()) == 0)
      return static_cast<ggml_type>(number);
  }
  trial::Exit(trial::kDeclined, "this version of ggml lacks " + block_format);
}

ggml_tensor* NewTensor(ggml_context* context, const trial::NpyArray& array,
                       const nlohmann::json& entry) {
  const std::map<std::string, ggml_type> types = {{"f4", GGML_TYPE_F32},  {"f2", GGML_TYPE_F16},
                                                  {"u2", GGML_TYPE_BF16}, {"i4", GGML_TYPE_I32},
                                                  {"i8", GGML_TYPE_I64},  {"f8", GGML_TYPE_F64}};
  std::array<int64_t, GGML_MAX_DIMS> ne = {1, 1, 1, 1};
  std::copy(array.shape.rbegin(), array.shape.rend(), ne.begin());
  const bool is_block_quantized = entry.contains("quantization");
  const ggml_type type = is_block_quantized ? FindBlockType(entry["quantization"]["block_format"])
                                            : types.at(array.type);
  if (is_block_quantized)
    ne[0] = ne[0] / static_cast<int64_t>(ggml_type_size(type)) * ggml_blck_size(type);
  return ggml_new_tensor(context, type, GGML_MAX_DIMS, ne.data());
}

// There is no scheduler, so nothing falls back to the CPU.
void RequireSupport(ggml_backend_t backend, ggml_cgraph* graph) {
  for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
    const ggml_tensor* node = ggml_graph_node(graph, i);
    if (!ggml_backend_supports_op(backend, node))
      trial::Exit(trial::kDeclined,
                  std::string("the device does not support ") + ggml_op_desc(node));
  }
}

// Fills each node's output with `marker`, including intermediates, since an unwritten intermediate
// is also a fault.
void FillNodesWithMarker(ggml_cgraph* graph, char marker) {
  for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
    ggml_tensor* node = ggml_graph_node(graph, i);
    const std::vector<char> marker_bytes(ggml_nbytes(node), marker);
    if (node->view_src == nullptr)
      ggml_backend_tensor_set(node, marker_bytes.data(), 0, marker_bytes.size());
  }
}

void RunTrial(ggml_backend_t backend, const std::string& directory) {
  const nlohmann::json test_case = nlohmann::json::parse(std::ifstream(directory + "case.json"));
  ggml_context* context =
      ggml_init({64 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true});
  Inputs inputs = {};
  std::array<trial::NpyArray, GGML_MAX_SRC> arrays;
  for (size_t i = 0; i < test_case["inputs"].size(); ++i) {
    if (test_case["inputs"][i].is_null()) continue;
    arrays[i] = trial::ReadNpy(directory + "input_" + std::to_string(i) + ".npy");
    inputs[i] = NewTensor(context, arrays[i], test_case["inputs"][i]);
  }

  // ggml returns no errors: it aborts on unsupported arguments and types.
  ggml_set_abort_callback([](const char* reason) { trial::Exit(trial::kDeclined, reason); });
  ggml_tensor* result = BuildNode(context, test_case["op"], inputs, test_case["attributes"]);
  if (result == nullptr) trial::Exit(trial::kDeclined, "the adapter does not know this operator");
  if (!ggml_is_contiguous(result)) result = ggml_cont(context, result);
  ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, result);
  RequireSupport(backend, graph);

  if (ggml_backend_alloc_ctx_tensors(context, backend) == nullptr)
    trial::Exit(trial::kDeclined, "out of memory");
  trial::NpyArray output = trial::ReadNpy(directory + "actual_0.npy");
  FillNodesWithMarker(graph, output.data.front());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] != nullptr)
      ggml_backend_tensor_set(inputs[i], arrays[i].data.data(), 0, arrays[i].data.size());
  }
  if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS)
    trial::Exit(trial::kCrashed, "the graph failed");
  output.shape = {result->ne[3], result->ne[2], result->ne[1], result->ne[0]};
  output.data.resize(ggml_nbytes(result));
  ggml_backend_tensor_get(result, output.data.data(), 0, output.data.size());
  if (ggml_is_quantized(result->type)) {
    // The sweep expects the values of a result that is stored in blocks.
    std::vector<float> values(ggml_nelements(result));
    ggml_get_type_traits(result->type)
        ->to_float(output.data.data(), values.data(), ggml_nelements(result));
    const auto* bytes = reinterpret_cast<const char*>(values.data());
    output.data.assign(bytes, bytes + values.size() * sizeof(float));
  }
  trial::WriteNpy(directory + "actual_0.npy", output);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) trial::Exit(trial::kHarnessFailed, "usage: run_ggml DEVICE DIRECTORY");
  ggml_backend_load_all();
  ggml_backend_t backend = ggml_backend_init_by_name(argv[1], nullptr);
  if (backend == nullptr)
    trial::Exit(trial::kHarnessFailed, std::string("ggml has no device ") + argv[1]);
  try {
    RunTrial(backend, std::string(argv[2]) + "/");
  } catch (const std::exception& error) {
    trial::Exit(trial::kHarnessFailed, error.what());
  }
  trial::Exit(0, "");
}
