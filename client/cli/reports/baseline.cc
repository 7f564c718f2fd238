#include "client/cli/reports/baseline.h"

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/json.h"
#include "nlohmann/json.hpp"

namespace verifyop::cli {
namespace {

using files::Json;

// The accessors of nlohmann::json throw on a missing key or a wrong type. ReadBaseline() catches.
double GetMetric(const Json& object, const char* key) {
  double value = 0;
  return files::ConvertJson(object.at(key), value).ok() ? value : object.at(key).get<double>();
}

Diff ParseBaselineDiff(const Json& json) {
  return {.outside_allowance = json.at("outside_allowance"),
          .nan_disagreements = json.at("nan_disagreements"),
          .infinity_disagreements = json.at("infinity_disagreements"),
          .max_abs_error = GetMetric(json, "max_abs_error"),
          .rmse = GetMetric(json, "rmse")};
}

// Returns the parts of a result that an entry of known failures compares. An inconclusive output
// was not judged, so it does not count as a failure.
Result ParseBaselineResult(const Json& json) {
  Result result = {.verdict = Verdict::kMismatch};
  for (const Json& finding : json.at("findings")) {
    result.findings.push_back({.kind = finding.at("kind"),
                               .summary = finding.at("summary"),
                               .output = finding.value("output", 0)});
  }
  for (const Json& output : json.value("outputs", Json::array())) {
    Output& parsed = result.outputs.emplace_back();
    for (const Verdict verdict : {Verdict::kMismatch, Verdict::kImprecise}) {
      if (output.at("verdict").get<std::string>() == Name(verdict)) parsed.verdict = verdict;
    }
    if (output.contains("device_vs_reference"))
      parsed.diff = ParseBaselineDiff(output.at("device_vs_reference"));
  }
  return result;
}

// Adds the entries that --known would print for `failures`.
absl::Status AddBaselineFailures(const std::vector<OutputFailure>& failures, BaselineEntry& entry) {
  for (const OutputFailure& failure : failures) {
    ABSL_ASSIGN_OR_RETURN(const Json json, files::ParseJson(FormatKnownFailure("*", {}, failure)));
    ABSL_ASSIGN_OR_RETURN(entry.failures.emplace_back(), ParseKnownFailure(json));
    entry.has_failed = true;
  }
  return absl::OkStatus();
}

absl::Status AddModelLine(const Json& line, Baseline& baseline) {
  for (const Json& node : line.at("nodes")) {
    BaselineEntry& entry = baseline[node.at("name")];
    const std::string verdict = node.at("verdict");
    entry.has_failed = verdict == "MISMATCH" || verdict == "IMPRECISE";
    entry.is_judged = entry.has_failed || verdict == "MATCH";
    if (verdict == "MATCH" && node.contains("relative_error"))
      entry.relative_error = GetMetric(node, "relative_error");
    if (node.contains("judged_at")) ++baseline[node.at("judged_at")].node_count;
  }
  for (const Json& failure : line.at("failures")) {
    ABSL_RETURN_IF_ERROR(AddBaselineFailures(
        GetOutputFailures({.result = ParseBaselineResult(failure.at("result"))}),
        baseline[failure.at("node")]));
  }
  return absl::OkStatus();
}

absl::Status AddSweepLine(const Json& line, Baseline& baseline) {
  const std::string op = line.at("op");
  BaselineEntry& entry = baseline[op];
  entry.has_failed = line.at("failed").get<int>() > 0;
  entry.is_judged = entry.has_failed || line.at("passed").get<int>() > 0;
  if (line.contains("relative_error")) entry.relative_error = GetMetric(line, "relative_error");
  // Its failures have the cause that an earlier operator reports.
  if (entry.has_failed && line.at("failures").empty()) {
    ABSL_RETURN_IF_ERROR(AddBaselineFailures({{.verdict = Verdict::kImprecise}}, entry));
  }
  for (const Json& failure : line.at("failures")) {
    std::vector<OutputFailure> failures;
    if (failure.contains("result")) {
      failures = GetOutputFailures({.result = ParseBaselineResult(failure.at("result"))});
    } else {
      failures.push_back(
          {.finding = {.kind = failure.at("kind"), .summary = failure.at("summary")}});
    }
    ABSL_RETURN_IF_ERROR(AddBaselineFailures(
        failures, baseline[MakeSweepFailureKey(op, failure.at("smallest_case"))]));
  }
  return absl::OkStatus();
}

absl::StatusOr<Baseline> ParseBaseline(std::string_view text, BaselineKind kind) {
  const bool is_model = kind == BaselineKind::kModel;
  const std::string expected_content =
      is_model ? "the output of `verifyop model --json`" : "the output of `verifyop sweep --json`";
  Baseline baseline;
  try {
    if (is_model) {
      ABSL_RETURN_IF_ERROR(AddModelLine(Json::parse(text), baseline));
    } else {
      for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace()))
        ABSL_RETURN_IF_ERROR(AddSweepLine(Json::parse(line), baseline));
    }
  } catch (const Json::exception& exception) {
    return InvalidArgumentError("expected ", expected_content, ": ", exception.what());
  }
  if (std::ranges::none_of(baseline, [](const auto& entry) { return entry.second.is_judged; }))
    return InvalidArgumentError("expected ", expected_content, ", of a run that judged something");
  return baseline;
}

}  // namespace

std::string MakeSweepFailureKey(const std::string& op, const std::string& smallest_case) {
  return op + "/" + smallest_case;
}

absl::StatusOr<Baseline> ReadBaseline(const std::filesystem::path& path, BaselineKind kind) {
  ABSL_ASSIGN_OR_RETURN(const files::SharedBytes bytes,
                        files::AnnotateStatus(path.string(), files::ReadBytes(path)));
  return files::AnnotateStatus(path.string(), ParseBaseline(bytes.view, kind));
}

}  // namespace verifyop::cli
