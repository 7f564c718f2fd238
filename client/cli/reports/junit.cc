#include "client/cli/reports/junit.h"

#include <map>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace verifyop::cli {
namespace {

std::string_view GetJunitElementName(const CaseOutcome& outcome) {
  if (!outcome.result.save_error.empty() && (outcome.result.matches() || outcome.known))
    return "error";
  if (outcome.result.matches()) return "";
  if (outcome.known) return "skipped";
  return outcome.result.verdict == Verdict::kError ? "error" : "failure";
}

std::string FormatJunitTestCase(const CaseOutcome& outcome) {
  const Result& result = outcome.result;
  const std::string device = ToString(result.device);
  const std::string start = absl::StrFormat(R"(    <testcase classname="%s" name="%s" time="%.3f")",
                                            EscapeMarkup(device.empty() ? "verifyop" : device),
                                            EscapeMarkup(outcome.name), outcome.seconds);
  const std::string_view element = GetJunitElementName(outcome);
  if (element.empty()) return start + "/>\n";

  const std::vector<std::string> details = FormatDetails(outcome);
  const std::string message =
      absl::StrCat(outcome.known ? "known " : "", Name(result.verdict), ": ", details.front());
  std::string body = EscapeMarkup(Subject(result));
  for (const std::string& line : details) absl::StrAppend(&body, "\n", EscapeMarkup(line));
  const std::string type =
      outcome.known ? "" : absl::StrCat(" type=\"", Name(result.verdict), "\"");
  return absl::StrFormat("%s>\n      <%s%s message=\"%s\">%s</%s>\n    </testcase>\n", start,
                         element, type, EscapeMarkup(message), body, element);
}

}  // namespace

std::string FormatJunitReport(std::span<const CaseOutcome> outcomes) {
  std::string cases;
  std::map<std::string_view, int> counts;
  double seconds = 0;
  for (const CaseOutcome& outcome : outcomes) {
    cases += FormatJunitTestCase(outcome);
    ++counts[GetJunitElementName(outcome)];
    seconds += outcome.seconds;
  }
  return absl::StrFormat(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="verifyop" tests="%d" failures="%d" errors="%d" skipped="%d" time="%.3f">
%s  </testsuite>
</testsuites>
)",
                         outcomes.size(), counts["failure"], counts["error"], counts["skipped"],
                         seconds, cases);
}

}  // namespace verifyop::cli
