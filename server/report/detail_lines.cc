#include "server/report/detail_lines.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace verifyop::core {
namespace {

using Lines = std::vector<std::string>;

// "at [1,0,9120]: 0 for 71.3 (allowed 0.0006)", with enough digits to show the difference.
std::string FormatElementDiff(const ElementDiff& element) {
  const auto format = [](double value, int digits) {
    return absl::StrFormat("%.*g", digits, value);
  };
  int digits = 4;
  while (digits < 17 && format(element.actual, digits - 1) == format(element.expected, digits - 1))
    ++digits;
  return absl::StrFormat("at %s: %s for %s (allowed %.2g)", verifyop::ToString(element.index),
                         format(element.actual, digits), format(element.expected, digits),
                         element.allowed);
}

std::string FormatDiffSummary(const Diff& diff, ComparisonRule rule) {
  const std::string_view limit =
      rule == ComparisonRule::kTolerance ? "your atol and rtol" : "rounding error";
  if (diff.outside_allowance == 0 && diff.overflowed_elements > 0) {
    return absl::StrCat(diff.overflowed_elements, " of ", diff.elements,
                        " elements overflowed to infinity; any others are within ", limit);
  }
  if (diff.outside_allowance == 0) {
    if (diff.max_abs_error == 0)
      return absl::StrCat("All ", diff.elements, " elements equal the reference");
    return absl::StrFormat(
        "All %d elements are within %s; the largest error is %.2g, and the closest to its limit "
        "uses %.3g%% of it",
        diff.elements, limit, diff.max_abs_error, 100 * diff.max_error_over_allowance);
  }
  std::string text = absl::StrCat(diff.outside_allowance, " of ", diff.elements, " elements ",
                                  diff.outside_allowance == 1 ? "is" : "are", " outside ", limit);
  if (const int64_t count = diff.nan_disagreements + diff.infinity_disagreements; count > 0)
    absl::StrAppend(&text, ", ", count, " through NaN or infinity");
  if (!diff.worst.empty())
    absl::StrAppend(&text, "; worst ", FormatElementDiff(diff.worst.front()));
  return text;
}

void AppendFindingLines(std::span<const Finding> findings, Lines& lines) {
  for (const Finding& finding : findings)
    lines.push_back(absl::StrCat(Name(finding.kind), "  ", finding.summary));
  for (const Finding& finding : findings) {
    if (!finding.next_step.empty()) lines.push_back("Next: " + finding.next_step);
  }
}

void AppendOutputLines(const Report& report, size_t index, Lines& lines) {
  const OutputReport& output = report.outputs[index];
  if (report.outputs.size() > 1) {
    if (output.verdict == Verdict::kNotJudged && report.verdict != output.verdict) return;
    lines.push_back(absl::StrCat("Output ", index, ": ", Name(output.verdict)));
  }
  const auto findings =
      std::ranges::equal_range(report.findings, static_cast<int>(index), {}, &Finding::output);
  AppendFindingLines(findings, lines);
  const std::optional<Diff>& diff = output.device_vs_reference;
  const bool diff_explains_verdict =
      diff && output.verdict != Verdict::kInconclusive &&
      (output.verdict == Verdict::kMatch || diff->outside_allowance > 0);
  const bool findings_explain_verdict =
      !findings.empty() && (!diff || output.verdict == Verdict::kInconclusive ||
                            findings.front().summary == output.reason);
  if (!findings_explain_verdict && !diff_explains_verdict) lines.push_back(output.reason);
  if (diff) lines.push_back(FormatDiffSummary(*diff, output.rule));
  if (output.detection_limit > 0) {
    lines.push_back(absl::StrFormat("Detection limit: an RMS error above %.2g%% fails this check",
                                    100 * *output.detection_limit));
  }
}

std::string FormatReferenceStatus(const Report& report) {
  const EngineReport& cpu = report.cpu;
  const EngineReport& gpu = report.gpu;
  Lines disagreements;
  for (const EngineReport* engine : {&cpu, &gpu}) {
    if (engine->disagrees) disagreements.push_back(engine->detail);
  }
  if (!disagreements.empty())
    return "References DISAGREE, so the float64 definition decided: " +
           absl::StrJoin(disagreements, "; ");
  if (gpu.status != EngineStatus::kComputed)
    return absl::StrCat("Reference: ", cpu.computed_by, ". No GPU result",
                        gpu.detail.empty() ? "" : ": ", gpu.detail);
  double max_difference = 0;
  for (const OutputReport& output : report.outputs) {
    if (output.gpu_vs_cpu)
      max_difference = std::max(max_difference, output.gpu_vs_cpu->max_abs_error);
  }
  return absl::StrFormat("References agree: %s and %s differ by at most %.2g", cpu.computed_by,
                         gpu.computed_by, max_difference);
}

}  // namespace

std::vector<std::string> FormatDetailLines(const Report& report) {
  Lines lines;
  for (size_t i = 0; i < report.outputs.size(); ++i) AppendOutputLines(report, i, lines);
  for (const auto& [comparison, findings] : report.source_reports) {
    lines.push_back(
        absl::StrCat("Conversion: ", Name(comparison.verdict), "  ", comparison.summary));
    AppendFindingLines(findings, lines);
  }
  lines.push_back(FormatReferenceStatus(report));
  for (std::string& line : lines) line = ReplaceControlCharacters(line);
  return lines;
}

}  // namespace verifyop::core
