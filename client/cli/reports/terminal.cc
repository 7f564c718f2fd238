#include "client/cli/reports/terminal.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace verifyop::cli {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): nothing sets variables.
bool SupportsAnsiEscapes(int descriptor) {
  const char* terminal = std::getenv("TERM");
  return isatty(descriptor) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

bool IsColourDisabled() {
  const char* setting = std::getenv("NO_COLOR");
  return setting != nullptr && *setting != '\0';
}
// NOLINTEND(concurrency-mt-unsafe)

std::string ApplyAnsiStyle(std::string_view text, std::string_view style) {
  static const bool kColour = SupportsAnsiEscapes(STDOUT_FILENO) && !IsColourDisabled();
  return kColour ? absl::StrCat("\033[", style, "m", text, "\033[0m") : std::string(text);
}

std::string_view GetVerdictStyle(Verdict verdict, bool known) {
  if (verdict == Verdict::kMatch) return "1;32";
  if (verdict == Verdict::kError) return "1;35";
  return verdict == Verdict::kMismatch && !known ? "1;31" : "1;33";
}

}  // namespace

std::string FormatBold(std::string_view text) { return ApplyAnsiStyle(text, "1"); }

std::string FormatVerdict(Verdict verdict, bool known) {
  return ApplyAnsiStyle(Name(verdict), GetVerdictStyle(verdict, known));
}

void ShowStatusLine(std::string_view text) {
  static const bool kIsVisible = SupportsAnsiEscapes(STDERR_FILENO);
  if (kIsVisible) absl::FPrintF(stderr, "\r\033[K%s", text);
}

ProgressBar::ProgressBar(size_t total)
    : total_(total), is_visible_(total > 1 && SupportsAnsiEscapes(STDERR_FILENO)) {}

void ProgressBar::Advance() {
  if (!is_visible_) return;
  constexpr size_t kWidth = 30;
  const size_t filled = ++done_ * kWidth / total_;
  absl::FPrintF(stderr, "\r[%s%s] %d of %d", std::string(filled, '#'),
                std::string(kWidth - filled, '.'), done_, total_);
}

void ProgressBar::Clear() const {
  if (is_visible_) std::fputs("\r\033[K", stderr);
}

TerminalReporter::TerminalReporter(size_t case_count, bool json)
    : case_count_(case_count), json_(json), progress_(case_count) {}

void TerminalReporter::Print(const CaseOutcome& outcome) {
  progress_.Clear();
  absl::PrintF("%s\n", json_ ? FormatJsonLine(outcome) : FormatOutcome(outcome));
  std::fflush(stdout);
  progress_.Advance();
}

void TerminalReporter::Finish(std::span<const CaseOutcome> outcomes) const {
  progress_.Clear();
  if (!json_ && case_count_ > 1) absl::PrintF("\n%s\n", FormatBold(FormatVerdictCounts(outcomes)));
}

// In a run of several cases, prints each case's name, and only one line for a plain match.
std::string TerminalReporter::FormatOutcome(const CaseOutcome& outcome) const {
  const Result& result = outcome.result;
  std::string text = FormatVerdict(result.verdict, outcome.known);
  if (outcome.known) text += " (known)";
  if (case_count_ > 1 || result.op.empty())
    absl::StrAppend(&text, "  ", FormatBold(ToPrintable(outcome.name)));
  if (!result.op.empty()) absl::StrAppend(&text, "  ", ToPrintable(Subject(result)));
  const bool is_plain_match = result.matches() && !result.cpu.disagrees && !result.gpu.disagrees &&
                              outcome.note.empty() && outcome.omitted_outputs.empty() &&
                              result.save_error.empty();
  if (case_count_ > 1 && is_plain_match) return text;
  for (const std::string& line : FormatDetails(outcome))
    absl::StrAppend(&text, "\n  ", ToPrintable(line));
  return text;
}

}  // namespace verifyop::cli
