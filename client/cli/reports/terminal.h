// Prints outcomes as they arrive.

#ifndef VERIFYOP_CLIENT_CLI_REPORTS_TERMINAL_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_TERMINAL_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "client/report/outcome.h"

namespace verifyop::cli {

// These add ANSI styles if stdout is a terminal.
std::string FormatBold(std::string_view text);
std::string FormatVerdict(Verdict verdict, bool known = false);

// If stderr is a terminal, overwrites its current line with `text`.
void ShowStatusLine(std::string_view text);

// Drawn on stderr, if that is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(size_t total);

  void Advance();
  void Clear() const;

 private:
  size_t total_;
  size_t done_ = 0;
  bool is_visible_;
};

class TerminalReporter {
 public:
  TerminalReporter(size_t case_count, bool json);

  void Print(const CaseOutcome& outcome);
  void Finish(std::span<const CaseOutcome> outcomes) const;

 private:
  std::string FormatOutcome(const CaseOutcome& outcome) const;

  size_t case_count_;
  bool json_;
  ProgressBar progress_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_TERMINAL_H_
