#include <cstdint>

#include "client/cli/predict/prediction_summary.h"
#include "verifyop/json_writer.h"

namespace verifyop::cli {
namespace {

std::string FormatOutputJson(const PredictedOutput& output) {
  json::Members members = {{"name", json::String(output.name)},
                           {"relative_error", json::Number(output.relative_error)},
                           {"max_relative_error", json::Number(output.max_relative_error)}};
  if (output.device_relative_error)
    members.emplace_back("device_relative_error", json::Number(*output.device_relative_error));
  return json::Object(members);
}

std::string FormatUnpredictedJson(const UnpredictedOutput& output) {
  return json::Object(
      {{"name", json::String(output.name)}, {"reason", json::String(output.reason)}});
}

std::string FormatPredictedNodeJson(const PredictedNode& node) {
  json::Members members = {{"node", json::String(node.node->name)},
                           {"op", json::String(node.node->op.name)},
                           {"depth", json::Number(int64_t{node.depth})},
                           {"own_error", json::Number(node.own_error)}};
  if (node.accumulated_error)
    members.emplace_back("accumulated_error", json::Number(*node.accumulated_error));
  if (node.output_error) members.emplace_back("output_error", json::Number(*node.output_error));
  if (node.overflow_peak > 0)
    members.emplace_back("overflow_peak", json::Number(node.overflow_peak));
  if (node.flush_error > 0) members.emplace_back("flush_error", json::Number(node.flush_error));
  return json::Object(members);
}

std::string FormatFirstNodeJson(const std::vector<PredictedNode>& nodes) {
  return nodes.empty() ? "null" : FormatPredictedNodeJson(nodes.front());
}

std::string FormatMixedPrecisionJson(const PredictionSummary& summary) {
  if (!summary.mixed_precision) return "null";
  const MixedPrecision& mixed = *summary.mixed_precision;
  const auto format_name = [&](uint32_t index) {
    return json::String(summary.nodes[index].node->name);
  };
  return json::Object({{"nodes", FormatJsonArray(mixed.f32_nodes, format_name)},
                       {"relative_error", json::Number(mixed.relative_error)},
                       {"operation_fraction", json::Number(mixed.operation_fraction)}});
}

}  // namespace

std::string FormatPredictionJson(const PredictionSummary& summary) {
  return ToValidUtf8(json::Object(
             {{"model", json::String(summary.model)},
              {"precision", json::String(Name(summary.precision))},
              {"passed", summary.survives() ? "true" : "false"},
              {"summary", json::String(FormatPredictionConclusion(summary))},
              {"relative_error", json::Number(summary.relative_error)},
              {"error_goal", json::Number(summary.error_goal)},
              {"outputs", FormatJsonArray(summary.outputs, FormatOutputJson)},
              {"unpredicted_outputs",
               FormatJsonArray(summary.unpredicted_outputs, FormatUnpredictedJson)},
              {"first_overflow", FormatFirstNodeJson(summary.overflows)},
              {"first_flush", FormatFirstNodeJson(summary.flushes)},
              {"contributors", FormatJsonArray(summary.contributors, FormatPredictedNodeJson)},
              {"keep_f32", FormatMixedPrecisionJson(summary)},
              {"nodes", FormatJsonArray(summary.nodes, FormatPredictedNodeJson)}})) +
         "\n";
}

}  // namespace verifyop::cli
