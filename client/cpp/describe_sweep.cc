// Formats a SweepReport as text and as JSON.

#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "verifyop/json_writer.h"
#include "verifyop/sweep.h"

namespace verifyop {
namespace {

std::string FormatCaseCount(int count) {
  return std::to_string(count) + (count == 1 ? " case" : " cases");
}

std::string CountToJson(int count) { return json::Number(int64_t{count}); }

std::string FailureToJson(const SweepFailure& failure) {
  const Result& result = failure.result;
  std::vector<std::string> needs;
  needs.reserve(failure.needs.size());
  for (const std::string& condition : failure.needs) needs.push_back(json::String(condition));
  json::Members members = {
      {"kind", json::String(failure.kind)},
      {"summary",
       json::String(result.findings.empty() ? result.error : result.findings.front().summary)},
      {"smallest_case", json::String(failure.smallest_case)},
      {"needs", json::Array(needs)},
      {"first_case", CountToJson(failure.first_case)},
      {"cases", CountToJson(failure.cases)},
      {"fully_shrunk", failure.fully_shrunk ? "true" : "false"},
      {result.save_error.empty() ? "saved_to" : "save_error",
       json::String(result.saved_to + result.save_error)}};
  if (result.verdict != Verdict::kError) members.emplace_back("result", ToJson(result));
  return json::Object(members);
}

}  // namespace

std::string ToString(const SweepCounts& counts) {
  std::string text =
      FormatCaseCount(counts.cases()) + ": " + std::to_string(counts.passed) + " passed";
  if (counts.exact > 0) text += " (" + std::to_string(counts.exact) + " of them exactly)";
  for (const auto& [count, suffix] : {std::pair{counts.failed, " failed"},
                                      {counts.declined, " declined"},
                                      {counts.inconclusive, " inconclusive"},
                                      {counts.skipped, " skipped"}}) {
    if (count > 0) text += ", " + std::to_string(count) + suffix;
  }
  if (counts.reduced > 0) text += "; " + std::to_string(counts.reduced) + " had reduced sizes";
  return text;
}

std::vector<std::string> Details(const SweepFailure& failure) {
  const Result& result = failure.result;
  std::vector<std::string> lines;
  if (result.findings.empty()) {
    lines.push_back(failure.kind + "  " + result.error);
  } else {
    lines.push_back(failure.kind + "  " + result.findings.front().summary);
  }
  lines.push_back((failure.fully_shrunk ? "Smallest: " : "Smallest so far: ") +
                  failure.smallest_case);
  std::string needs;
  for (const std::string& condition : failure.needs)
    needs += (needs.empty() ? "Needs: " : ", ") + condition;
  if (!needs.empty()) lines.push_back(needs);
  lines.push_back("Seen in " + FormatCaseCount(failure.cases) + ", first in case " +
                  std::to_string(failure.first_case) + ".");
  if (!result.saved_to.empty()) lines.push_back("Saved as " + result.saved_to);
  if (!result.save_error.empty()) lines.push_back("Not saved: " + result.save_error);
  for (std::string& line : lines) line = ReplaceControlCharacters(line);
  return lines;
}

std::string Describe(const SweepReport& report) {
  std::string text;
  for (const SweptOp& op : report.ops) {
    if (op.counts.failed > 0) text += op.op + "  " + ToString(op.counts) + "\n";
    for (const SweepFailure& failure : op.failures) {
      const char* indent = "  ";
      for (const std::string& line : Details(failure))
        text += std::exchange(indent, "    ") + line + "\n";
    }
  }
  text += ToString(report.counts) + "\n";
  if (report.error.empty()) return text;
  return text + "ERROR  " + ReplaceControlCharacters(report.error) + "\n";
}

std::string ToJson(const SweptOp& op) {
  std::vector<std::string> failures;
  failures.reserve(op.failures.size());
  for (const SweepFailure& failure : op.failures) failures.push_back(FailureToJson(failure));
  const SweepCounts& counts = op.counts;
  json::Members members = {{"op", json::String(op.op)},
                           {"passed", CountToJson(counts.passed)},
                           {"exact", CountToJson(counts.exact)},
                           {"failed", CountToJson(counts.failed)},
                           {"declined", CountToJson(counts.declined)},
                           {"inconclusive", CountToJson(counts.inconclusive)},
                           {"skipped", CountToJson(counts.skipped)},
                           {"extra_runs", CountToJson(counts.extra_runs)},
                           {"why_declined", json::String(op.why_declined)},
                           {"failures", json::Array(failures)}};
  if (const std::optional<double> error = counts.relative_error())
    members.emplace_back("relative_error", json::Number(*error));
  if (counts.reduced > 0) members.emplace_back("reduced", CountToJson(counts.reduced));
  if (op.omitted_cases > 0) members.emplace_back("omitted_cases", CountToJson(op.omitted_cases));
  return json::Object(members);
}

std::string ToJson(const SweepReport& report) {
  std::vector<std::string> ops;
  ops.reserve(report.ops.size());
  for (const SweptOp& op : report.ops) ops.push_back(ToJson(op));
  json::Members members = {{"ops", json::Array(ops)}};
  if (!report.error.empty()) members.emplace_back("error", json::String(report.error));
  return json::Object(members);
}

std::ostream& operator<<(std::ostream& stream, const SweepReport& report) {
  return stream << Describe(report);
}

}  // namespace verifyop
