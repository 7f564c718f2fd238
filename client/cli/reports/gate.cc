#include "client/cli/reports/gate.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/reports/junit.h"
#include "client/cli/reports/saving.h"
#include "verifyop/json_writer.h"

namespace verifyop::cli {
namespace {

// An error may grow by this factor. Another summation order changes it by less.
constexpr double kMaxErrorGrowth = 4;
// An earlier error counts as at least four f32 roundings.
constexpr double kMinBaselineError = 0x1p-22;

struct ChangeDescription {
  std::string_view json_name;
  std::string_view text;
};

// Indexed by BaselineChange.
constexpr auto kChangeDescriptions =
    std::to_array<ChangeDescription>({{"", ""},
                                      {"NEW_FAILURE", "It did not fail in the baseline"},
                                      {"CHANGED_FAILURE", "It failed differently in the baseline"},
                                      {"LESS_ACCURATE", "It is much less accurate"},
                                      {"NO_LONGER_JUDGED", "The baseline judged it"},
                                      {"FIXED", "It failed in the baseline, but matches now"}});

bool IsFailingVerdict(Verdict verdict) {
  return verdict == Verdict::kMismatch || verdict == Verdict::kImprecise;
}

void PrependNote(std::string_view text, CaseOutcome& outcome) {
  outcome.note = absl::StrCat(text, outcome.note.empty() ? "" : ". ", outcome.note);
}

// If `item` is much less accurate than `entry`, makes it a failure that --known can list.
bool FailIfLessAccurate(const BaselineEntry& entry, GateCase& item) {
  if (!item.relative_error || !entry.relative_error || item.node_count != entry.node_count ||
      *item.relative_error <= kMaxErrorGrowth * std::max({*entry.relative_error, kMinBaselineError,
                                                          item.min_baseline_error}))
    return false;
  Result& result = item.outcome.result;
  const std::string summary =
      absl::StrFormat("The relative error is %.2g, and was %.2g in the baseline.",
                      *item.relative_error, *entry.relative_error);
  result.verdict = Verdict::kImprecise;
  result.findings.clear();
  for (int index = 0; index < std::ssize(result.outputs); ++index) {
    if (result.outputs[index].verdict != Verdict::kMatch) continue;
    result.outputs[index].verdict = Verdict::kImprecise;
    result.findings.push_back({.kind = "LESS_ACCURATE", .summary = summary, .output = index});
  }
  result.detail_lines = {"LESS_ACCURATE  " + summary};
  return true;
}

// Returns whether `entry` accepts every failing output of `outcome`.
bool IsUnchangedFailure(const BaselineEntry& entry, const CaseOutcome& outcome,
                        std::string& exceeded_limit) {
  std::vector<const KnownFailure*> earlier_failures;
  earlier_failures.reserve(entry.failures.size());
  for (const KnownFailure& failure : entry.failures) earlier_failures.push_back(&failure);
  const std::vector<OutputFailure> failures = GetOutputFailures(outcome);
  return !failures.empty() && std::ranges::all_of(failures, [&](const OutputFailure& failure) {
    return FindAcceptingEntry(earlier_failures, failure, exceeded_limit) != nullptr;
  });
}

void CompareFailureWithBaseline(const BaselineEntry& entry, GateCase& item) {
  CaseOutcome& outcome = item.outcome;
  std::string exceeded_limit;
  if (IsUnchangedFailure(entry, outcome, exceeded_limit)) {
    if (!std::exchange(outcome.known, true)) outcome.note = "It failed this way in the baseline";
    return;
  }
  item.change =
      entry.failures.empty() ? BaselineChange::kNewFailure : BaselineChange::kChangedFailure;
  if (!exceeded_limit.empty()) PrependNote(exceeded_limit, outcome);
}

}  // namespace

absl::StatusOr<Gate> Gate::Read(const GateFlags& flags, BaselineKind kind) {
  Gate gate;
  gate.junit_path_ = flags.junit_path;
  if (!flags.known_failures_path.empty()) {
    ABSL_ASSIGN_OR_RETURN(gate.known_failures_, KnownFailureList::Read(flags.known_failures_path));
  }
  if (!flags.baseline_path.empty()) {
    ABSL_ASSIGN_OR_RETURN(gate.baseline_, ReadBaseline(flags.baseline_path, kind));
  }
  return gate;
}

void Gate::Apply(std::vector<GateCase>& cases) const {
  const BaselineEntry no_entry;
  const auto find_entry = [&](const GateCase& item) -> const BaselineEntry& {
    return baseline_ && baseline_->contains(item.baseline_key) ? baseline_->at(item.baseline_key)
                                                               : no_entry;
  };
  for (GateCase& item : cases) {
    const BaselineEntry& entry = find_entry(item);
    const Verdict verdict = item.outcome.result.verdict;
    if (item.is_optional && verdict == Verdict::kNotJudged && !entry.is_judged) {
      item.outcome.known = true;
      continue;
    }
    if (verdict == Verdict::kMatch && FailIfLessAccurate(entry, item))
      item.change = BaselineChange::kLessAccurate;
    if (known_failures_) known_failures_->Apply(item.outcome);
    if (item.outcome.known && item.outcome.note.empty()) item.outcome.note = "It is listed";
    if (!baseline_) continue;
    if (IsFailingVerdict(verdict)) {
      CompareFailureWithBaseline(entry, item);
    } else if (verdict != Verdict::kMatch && entry.is_judged) {
      item.change = BaselineChange::kNoLongerJudged;
    } else if (item.outcome.result.matches() && entry.has_failed && !item.has_failing_siblings) {
      item.change = BaselineChange::kFixed;
    }
    if (item.change != BaselineChange::kNone)
      PrependNote(kChangeDescriptions[std::to_underlying(item.change)].text, item.outcome);
  }
}

bool Gate::IsComparable(std::span<const GateCase> cases) const {
  return !baseline_ || std::ranges::any_of(cases, [&](const GateCase& item) {
    // The key of a sweep's failure starts with that of its operator.
    const std::string& key = item.baseline_key;
    return baseline_->contains(key) || baseline_->contains(key.substr(0, key.find('/')));
  });
}

absl::StatusOr<int> Gate::Finish(std::span<const GateCase> cases) const {
  std::vector<CaseOutcome> outcomes;
  outcomes.reserve(cases.size() + 1);
  for (const GateCase& item : cases) outcomes.push_back(item.outcome);
  const absl::Status comparability =
      IsComparable(cases)
          ? absl::OkStatus()
          : absl::InvalidArgumentError("--baseline has none of the nodes or operators of this run");
  if (!comparability.ok())
    outcomes.push_back({"baseline", {.error = std::string(comparability.message())}});
  if (!junit_path_.empty()) {
    ABSL_RETURN_IF_ERROR(WriteReport(junit_path_, FormatJunitReport(outcomes)));
  }
  ABSL_RETURN_IF_ERROR(comparability);
  return GetExitStatus(outcomes);
}

Result MakeSyntheticResult(Verdict verdict, const std::string& description, const Device& device) {
  return {.verdict = verdict,
          .error = verdict == Verdict::kError ? description : "",
          .outputs = {{.verdict = verdict}},
          .device = device,
          .detail_lines = {description}};
}

GateCase MakeUnjudgedCase(std::string name, const std::string& reason, const Device& device) {
  return {{.name = std::move(name),
           .result = MakeSyntheticResult(Verdict::kNotJudged, reason, device),
           .skip_reason = reason}};
}

std::vector<std::string> FormatGateLines(std::span<const GateCase> cases) {
  std::vector<std::string> lines;
  // Those that fail the run come first.
  for (const bool passes : {false, true}) {
    for (const auto& item : cases) {
      const CaseOutcome& outcome = item.outcome;
      if ((outcome.known || outcome.result.matches()) != passes || outcome.note.empty()) continue;
      std::string line = absl::StrCat(Name(outcome.result.verdict), outcome.known ? " (known)" : "",
                                      "  ", outcome.name, "  ");
      if (item.change == BaselineChange::kLessAccurate)
        absl::StrAppend(&line, outcome.result.findings.front().summary, " ");
      lines.push_back(line + outcome.note);
    }
  }
  return lines;
}

std::string FormatGateJson(std::span<const GateCase> cases) {
  std::vector<std::string> entries;
  for (const GateCase& item : cases) {
    const CaseOutcome& outcome = item.outcome;
    if (outcome.note.empty()) continue;
    const std::string_view change = kChangeDescriptions[std::to_underlying(item.change)].json_name;
    entries.push_back(json::Object({{"case", json::String(outcome.name)},
                                    {"verdict", json::String(Name(outcome.result.verdict))},
                                    {"known", outcome.known ? "true" : "false"},
                                    {"change", change.empty() ? "null" : json::String(change)},
                                    {"note", json::String(outcome.note)}}));
  }
  return json::Array(entries);
}

}  // namespace verifyop::cli
