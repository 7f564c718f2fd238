// The outcome of each case in a run, and text helpers that the reports share.

#ifndef VERIFYOP_CLIENT_REPORT_OUTCOME_H_
#define VERIFYOP_CLIENT_REPORT_OUTCOME_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "verifyop/result.h"

namespace verifyop {

struct CaseOutcome {
  std::string name;  // The case's path or operator, as given.
  Result result;
  int data_set = -1;   // The index reported, if an ONNX test has several data sets.
  bool known = false;  // An accepted failure.
  std::string note;    // From the list of known failures.
  double seconds = 0;
  // Why the recorder skipped this operator. If set, the server was not called.
  std::optional<std::string> skip_reason;
  std::vector<int> omitted_outputs;  // The outputs that the case neither gives nor skips.
};

// 0 if all match or are known, 1 if some do not, 2 if some could not be checked.
int GetExitStatus(std::span<const CaseOutcome> outcomes);

// Returns text such as "13 cases: 5 MATCH, 7 MISMATCH (2 known), 1 ERROR".
std::string FormatVerdictCounts(std::span<const CaseOutcome> outcomes);

// Returns the detail lines of `outcome.result`, followed by those of `outcome` itself.
std::vector<std::string> FormatDetails(const CaseOutcome& outcome);

std::string FormatJsonLine(const CaseOutcome& outcome);

// Replaces invalid UTF-8 in `text` with U+FFFD. File and tensor names may contain any bytes.
std::string ToValidUtf8(std::string_view text);

// Returns `text` as valid UTF-8 without control characters, which terminals interpret and XML
// forbids.
std::string ToPrintable(std::string_view text);

// Applies ToPrintable to `text`, and escapes HTML and XML metacharacters.
std::string EscapeMarkup(std::string_view text);

}  // namespace verifyop

#endif  // VERIFYOP_CLIENT_REPORT_OUTCOME_H_
