// Records each node of a running ggml graph as a case for `verifyop check`. The case of an
// unsupported node has the reason instead of tensors, so that `check` reports it as NOT_JUDGED.
//
//   GraphRecorder recorder("cases");
//   ggml_backend_sched_set_eval_callback(scheduler, GraphRecorder::Callback, &recorder);
//
// llama.cpp takes the same two values as `cb_eval` and `cb_eval_user_data`. The scheduler then
// computes one node at a time, so kernels that fuse several nodes are not exercised.

#ifndef VERIFYOP_EXAMPLES_GGML_GRAPH_RECORDER_H_
#define VERIFYOP_EXAMPLES_GGML_GRAPH_RECORDER_H_

#include <filesystem>
#include <optional>
#include <string>

#include "ggml.h"
#include "verifyop/recorder.h"

class GraphRecorder {
 public:
  explicit GraphRecorder(const std::filesystem::path& root) : recorder_(root) {}

  static bool Callback(ggml_tensor* node, bool before, void* self);

  int recorded_count() const { return recorded_count_; }
  // The number of nodes that compute values but whose tensors were not recorded.
  int skipped_count() const { return skipped_count_; }

 private:
  void BeginNode(const ggml_tensor& node);
  void FinishNode(const ggml_tensor& node);

  verifyop::Recorder recorder_;
  std::optional<verifyop::Recording> recording_;
  std::string skip_reason_;  // Empty if the current node is supported.
  int recorded_count_ = 0;
  int skipped_count_ = 0;
};

#endif  // VERIFYOP_EXAMPLES_GGML_GRAPH_RECORDER_H_
