// Runs a small graph on ggml's CPU back end, and records it in the directory given as argv[1].
// With --with-unsupported as argv[2], the graph also has two nodes that the recorder skips.

#include <cstdint>
#include <cstdio>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml.h"
#include "graph_recorder.h"

namespace {

constexpr int kTokens = 6;

ggml_tensor* NewWeight(ggml_context* weights, ggml_type type, const std::vector<int64_t>& ne) {
  return ggml_new_tensor(weights, type, static_cast<int>(ne.size()), ne.data());
}

// Builds a convolutional encoder from an image to kTokens rows of 128 values.
ggml_tensor* BuildEncoder(ggml_context* weights, ggml_context* nodes) {
  ggml_tensor* x = NewWeight(weights, GGML_TYPE_F32, {4, 8, 3});
  x = ggml_interpolate(nodes, x, 8, 16, 3, 1, GGML_SCALE_MODE_BILINEAR);
  x = ggml_pool_2d(nodes, x, GGML_OP_POOL_AVG, 1, 2, 1, 2, 0, 0);
  x = ggml_pad(nodes, x, 1, 1, 0, 0);
  x = ggml_conv_2d(nodes, NewWeight(weights, GGML_TYPE_F16, {3, 3, 3, 4}), x, 2, 1, 1, 0, 1, 1);
  x = ggml_relu_inplace(nodes, ggml_group_norm(nodes, x, 2, 1e-5F));
  x = ggml_conv_2d_dw_direct(nodes, NewWeight(weights, GGML_TYPE_F32, {2, 3, 1, 4}), x, 1, 1, 0, 1,
                             1, 1);
  x = ggml_conv_2d_direct(nodes, NewWeight(weights, GGML_TYPE_F32, {1, 4, 4, 2}), x, 1, 1, 0, 0, 1,
                          1);
  x = ggml_conv_transpose_2d_p0(nodes, NewWeight(weights, GGML_TYPE_F16, {2, 2, 3, 2}), x, 2);
  x = ggml_reshape_2d(nodes, ggml_gelu(nodes, x), 64, 3);
  return ggml_conv_transpose_1d(nodes, NewWeight(weights, GGML_TYPE_F32, {2, kTokens, 3}), x, 2, 0,
                                1);
}

ggml_tensor* BuildAttention(ggml_context* weights, ggml_context* nodes, ggml_tensor* x) {
  x = ggml_view_2d(nodes, x, 64, kTokens, x->nb[1], 0);  // Half of each row.
  x = ggml_mul(nodes, ggml_rms_norm(nodes, x, 1e-5F), NewWeight(weights, GGML_TYPE_F32, {64}));
  ggml_tensor* q = ggml_mul_mat(nodes, NewWeight(weights, GGML_TYPE_Q8_0, {64, 32}), x);
  q = ggml_reshape_3d(nodes, q, 16, 2, kTokens);
  q = ggml_rope(nodes, q, NewWeight(weights, GGML_TYPE_I32, {kTokens}), 16, GGML_ROPE_TYPE_NEOX);
  q = ggml_permute(nodes, q, 0, 2, 1, 3);
  ggml_tensor* scores = ggml_tri(nodes, ggml_mul_mat(nodes, q, q), GGML_TRI_TYPE_LOWER_DIAG);
  scores = ggml_soft_max_ext(nodes, scores, nullptr, 0.25F, 0);
  ggml_tensor* gates =
      ggml_mul_mat(nodes, NewWeight(weights, GGML_TYPE_Q4_0, {64, 2 * kTokens}), x);
  return ggml_add(nodes, ggml_scale(nodes, scores, 2), ggml_swiglu(nodes, gates));
}

// The ggml dialect lacks the operators that only training uses.
ggml_tensor* BuildUnsupportedNodes(ggml_context* weights, ggml_context* nodes) {
  ggml_tensor* x = NewWeight(weights, GGML_TYPE_F32, {8, kTokens});
  return ggml_cross_entropy_loss(nodes, ggml_silu_back(nodes, x, x), x);
}

// Fills the float tensors of `weights` with random values, and the i32 ones with token positions.
void InitializeWeights(ggml_context* weights) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-0.5F, 0.5F);
  for (ggml_tensor* t = ggml_get_first_tensor(weights); t != nullptr;
       t = ggml_get_next_tensor(weights, t)) {
    std::vector<int32_t> stored(ggml_nelements(t));
    if (t->type == GGML_TYPE_I32) {
      std::iota(stored.begin(), stored.end(), 0);
    } else {
      std::vector<float> values(stored.size());
      for (float& value : values) value = uniform(random);
      ggml_quantize_chunk(t->type, values.data(), stored.data(), 0, ggml_nrows(t), t->ne[0],
                          nullptr);
    }
    ggml_backend_tensor_set(t, stored.data(), 0, ggml_nbytes(t));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const ggml_init_params descriptors_only = {1 << 20, nullptr, true};
  ggml_context* weights = ggml_init(descriptors_only);
  ggml_context* nodes = ggml_init(descriptors_only);
  ggml_cgraph* graph = ggml_new_graph(nodes);
  ggml_build_forward_expand(graph, BuildAttention(weights, nodes, BuildEncoder(weights, nodes)));
  if (argc > 2 && std::string_view(argv[2]) == "--with-unsupported")
    ggml_build_forward_expand(graph, BuildUnsupportedNodes(weights, nodes));

  ggml_backend_load_all();
  ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr);
  ggml_backend_buffer_t memory = ggml_backend_alloc_ctx_tensors(weights, cpu);
  InitializeWeights(weights);

  GraphRecorder recorder(argc > 1 ? argv[1] : "cases");
  ggml_backend_sched_t scheduler =
      ggml_backend_sched_new(&cpu, nullptr, 1, GGML_DEFAULT_GRAPH_SIZE, false, true);
  ggml_backend_sched_set_eval_callback(scheduler, GraphRecorder::Callback, &recorder);
  const ggml_status status = ggml_backend_sched_graph_compute(scheduler, graph);
  std::printf("%d nodes recorded, %d skipped\n", recorder.recorded_count(),
              recorder.skipped_count());

  ggml_backend_sched_free(scheduler);
  ggml_backend_buffer_free(memory);
  ggml_backend_free(cpu);
  ggml_free(nodes);
  ggml_free(weights);
  return status == GGML_STATUS_SUCCESS ? 0 : 1;
}
