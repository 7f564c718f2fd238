#include "client/cli/reports/known_entry.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <map>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/errors.h"
#include "client/cli/cases/case_file.h"
#include "client/cli/tensor_files/bytes.h"
#include "nlohmann/json.hpp"
#include "verifyop/case_json.h"

namespace verifyop::cli {
namespace {

struct LimitKey {
  const char* name;  // As in the JSON of a Diff.
  std::optional<double> default_limit;
};

constexpr double kNoLimit = std::numeric_limits<double>::infinity();
constexpr std::array<LimitKey, ErrorMetrics().size()> kLimitKeys = {
    {{"max_abs_error", std::nullopt},
     {"rmse", kNoLimit},
     {"outside_allowance", kNoLimit},
     {"nan_disagreements", 0},
     {"infinity_disagreements", 0}}};

// In the order of kLimitKeys.
ErrorMetrics GetErrorMetrics(const Diff& diff) {
  return {diff.max_abs_error, diff.rmse, static_cast<double>(diff.outside_allowance),
          static_cast<double>(diff.nan_disagreements),
          static_cast<double>(diff.infinity_disagreements)};
}

absl::StatusOr<ErrorMetrics> ParseLimits(const files::Json& json) {
  files::JsonObjectReader members(json, {kLimitKeys[0].name, kLimitKeys[1].name, kLimitKeys[2].name,
                                         kLimitKeys[3].name, kLimitKeys[4].name});
  ErrorMetrics limits;
  for (size_t i = 0; i < limits.size(); ++i) {
    const auto& [name, default_limit] = kLimitKeys[i];
    limits[i] = default_limit ? members.GetOptional<double>(name).value_or(*default_limit)
                              : members.GetRequired<double>(name);
    ABSL_RETURN_IF_ERROR(members.status());
    if (std::isnan(limits[i]) || limits[i] < 0)
      return InvalidArgumentError(name, " is ", limits[i], ", but must be 0 or more");
  }
  return limits;
}

std::string FormatLimits(const Diff& diff) {
  // The same fault gives somewhat different errors from run to run, and on other inputs.
  constexpr double kMargin = 2;
  const ErrorMetrics metrics = GetErrorMetrics(diff);
  json::Members members;
  for (size_t i = 0; i < metrics.size(); ++i) {
    const double limit = kMargin * metrics[i];
    if (limit == kLimitKeys[i].default_limit) continue;
    const bool is_exact_integer = limit == std::trunc(limit) && limit < 1e15;
    members.emplace_back(kLimitKeys[i].name, !std::isfinite(limit) ? json::Number(kNoLimit)
                                             : is_exact_integer ? absl::StrFormat("%.0f", limit)
                                                                : absl::StrFormat("%.3g", limit));
  }
  return json::Object(members);
}

// Whether an `entry` with no limits still bounds the error of `failure`.
bool IsCoveredWithoutLimits(const KnownFailure& entry, const OutputFailure& failure) {
  const auto has_kind = [&](std::initializer_list<std::string_view> kinds) {
    return std::ranges::contains(kinds, failure.finding.kind);
  };
  // These kinds predict the output from the inputs alone.
  const bool is_predicted = has_kind({"AMBIGUOUS_SPEC", "ATTRIBUTE", "DTYPE", "LAYOUT", "OPERAND",
                                      "PRECISION", "RANGE", "SHAPE", "SHIFTED", "TERMS"});
  // These leave no output to measure.
  if (has_kind({"CRASH", "HANG"})) return !entry.finding.empty();
  if (is_predicted && !entry.finding.empty()) return true;
  // These have a fitted constant or region, which the summary states.
  if (has_kind({"OFFSET", "SCALE", "UNWRITTEN"}) && entry.summary == failure.finding.summary)
    return true;
  if (!failure.diff) return failure.verdict != Verdict::kMismatch;
  // A predicted output may be unrelated to the reference, but not much larger.
  const double max_nmse = is_predicted ? 10 : 0.01;
  return failure.diff->nmse <= max_nmse &&
         failure.diff->nan_disagreements + failure.diff->infinity_disagreements == 0;
}

// Whether `failure` has the output index, verdict, finding and summary that `entry` names.
bool MatchesDiagnosis(const KnownFailure& entry, const OutputFailure& failure) {
  // The summary of UNEXPLAINED lists the server's hypotheses, which change between versions.
  const bool ignores_summary = absl::EqualsIgnoreCase(entry.finding, "UNEXPLAINED");
  return (!entry.output_index || entry.output_index == failure.output_index.value_or(0)) &&
         (entry.verdict.empty() || absl::EqualsIgnoreCase(entry.verdict, Name(failure.verdict))) &&
         (entry.finding.empty() || absl::EqualsIgnoreCase(entry.finding, failure.finding.kind)) &&
         (ignores_summary || failure.finding.summary.contains(entry.summary));
}

// Returns why the error of `failure` is larger than `entry` accepts, or nullopt if it is not.
std::optional<std::string> FindExceededLimit(const KnownFailure& entry,
                                             const OutputFailure& failure) {
  if (!entry.limits) {
    if (IsCoveredWithoutLimits(entry, failure)) return std::nullopt;
    return "its entry has no limits, so it covers only a small or a fully explained error";
  }
  if (!failure.diff) return "its entry has limits, but the error of this output is not measurable";
  const ErrorMetrics metrics = GetErrorMetrics(*failure.diff);
  for (size_t i = 0; i < metrics.size(); ++i) {
    const double limit = (*entry.limits)[i];
    if (metrics[i] <= limit || limit == kNoLimit) continue;
    return absl::StrCat(kLimitKeys[i].name, " is ", metrics[i], ", above the limit of ", limit);
  }
  return std::nullopt;
}

}  // namespace

std::string NormalizeCasePath(const std::string& path) {
  return (std::filesystem::path(path) / "").lexically_normal().parent_path().string();
}

absl::StatusOr<KnownFailure> ParseKnownFailure(const files::Json& json) {
  files::JsonObjectReader members(
      json, {"case", "device", "output", "verdict", "finding", "summary", "limits", "note"});
  const auto get_text = [&](const char* key) {
    return members.GetOptional<std::string>(key).value_or("");
  };
  KnownFailure entry = {.case_pattern = NormalizeCasePath(members.GetRequired<std::string>("case")),
                        .output_index = members.GetOptional<int64_t>("output"),
                        .verdict = get_text("verdict"),
                        .finding = get_text("finding"),
                        .summary = get_text("summary"),
                        .note = get_text("note")};
  ABSL_RETURN_IF_ERROR(members.status());
  if (entry.verdict.empty() && entry.finding.empty())
    return InvalidArgumentError("name a finding or a verdict");
  if (const files::Json* device = members.Find("device");
      device != nullptr && device->is_string()) {
    entry.device.model = *device;
  } else if (device != nullptr) {
    ABSL_ASSIGN_OR_RETURN(entry.device,
                          files::AnnotateStatus("device", files::ParseDevice(*device)));
  }
  if (const files::Json* limits = members.Find("limits")) {
    ABSL_ASSIGN_OR_RETURN(entry.limits, files::AnnotateStatus("limits", ParseLimits(*limits)));
  }
  return entry;
}

std::vector<OutputFailure> GetOutputFailures(const CaseOutcome& outcome) {
  const Result& result = outcome.result;
  if (outcome.skip_reason)
    return {{.verdict = result.verdict, .finding = {.summary = *outcome.skip_reason}}};
  // A crash or a hang has a finding and no output.
  if (result.outputs.empty() && !result.findings.empty())
    return {{.verdict = result.verdict, .finding = result.findings.front()}};
  std::map<size_t, Finding> top_findings;
  for (const Finding& finding : result.findings) top_findings.try_emplace(finding.output, finding);
  std::vector<OutputFailure> failures;
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const Output& output = result.outputs[i];
    if (!IsFailure(output.verdict)) continue;
    failures.push_back({std::nullopt, output.verdict, top_findings[i], output.diff});
    if (result.outputs.size() > 1) failures.back().output_index = static_cast<int64_t>(i);
  }
  return failures;
}

const KnownFailure* FindAcceptingEntry(std::span<const KnownFailure* const> entries,
                                       const OutputFailure& failure, std::string& exceeded_limit) {
  std::string last_reason;
  for (const KnownFailure* entry : entries) {
    if (!MatchesDiagnosis(*entry, failure)) continue;
    std::optional<std::string> reason = FindExceededLimit(*entry, failure);
    if (!reason) return entry;
    last_reason = *std::move(reason);
  }
  if (!last_reason.empty()) exceeded_limit = std::move(last_reason);
  return nullptr;
}

std::string FormatKnownFailure(const std::string& case_path, const Device& device,
                               const OutputFailure& failure) {
  json::Members members = {{"case", json::String(NormalizeCasePath(case_path))},
                           {"device", json::DeviceObject(device)}};
  if (failure.output_index) members.emplace_back("output", json::Number(*failure.output_index));
  members.emplace_back("verdict", json::String(Name(failure.verdict)));
  const Finding& finding = failure.finding;
  if (!finding.kind.empty()) members.emplace_back("finding", json::String(finding.kind));
  // The summary of UNEXPLAINED lists the server's hypotheses, and says nothing about the output.
  if (!finding.summary.empty() && finding.kind != "UNEXPLAINED")
    members.emplace_back("summary", json::String(finding.summary));
  if (failure.diff) members.emplace_back("limits", FormatLimits(*failure.diff));
  return json::Object(members);
}

}  // namespace verifyop::cli
