// The prediction for a whole model, and its reports.

#ifndef VERIFYOP_CLIENT_CLI_PREDICT_PREDICTION_SUMMARY_H_
#define VERIFYOP_CLIENT_CLI_PREDICT_PREDICTION_SUMMARY_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/model/graph_checker.h"
#include "client/cli/model/model_reports.h"
#include "tensor/prediction.h"

namespace verifyop::cli {

struct PredictedOutput : TensorPrediction {
  std::string name;
};

struct PredictedNode : NodePrediction {
  const GraphNode* node = nullptr;
  int depth = 0;
};

struct UnpredictedOutput {
  std::string name;
  std::string reason;
};

// Holds pointers into the graph, which must outlive it.
struct PredictionSummary {
  // Whether no node overflows, and every output is predicted and meets the goal.
  bool survives() const {
    return overflows.empty() && unpredicted_outputs.empty() && relative_error <= error_goal;
  }

  std::string model;
  Precision precision = Precision::kF16;
  double error_goal = 0;
  double relative_error = 0;  // The largest of `outputs`.
  std::vector<PredictedOutput> outputs;
  std::vector<UnpredictedOutput> unpredicted_outputs;
  // These three are in graph order.
  std::vector<PredictedNode> nodes;
  std::vector<PredictedNode> overflows;
  std::vector<PredictedNode> flushes;
  std::vector<PredictedNode> contributors;        // By descending `output_error`, which is set.
  std::optional<MixedPrecision> mixed_precision;  // Its indices are in `nodes`.
};

// Simulates the outputs of the model, as `checker.flags().simulate` says.
absl::StatusOr<PredictionSummary> PredictModel(const GraphChecker& checker);

// Returns a sentence such as "The model overflows in f16."
std::string FormatPredictionConclusion(const PredictionSummary& summary);
std::vector<ReportSection> MakePredictionSections(const PredictionSummary& summary,
                                                  size_t max_lines);

std::string FormatPredictionText(const PredictionSummary& summary);
std::string FormatPredictionJson(const PredictionSummary& summary);
std::string FormatPredictionHtml(const PredictionSummary& summary);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_PREDICT_PREDICTION_SUMMARY_H_
