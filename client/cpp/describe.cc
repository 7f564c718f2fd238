// Adds a heading, and where the case was saved, to the server's text of a Result.

#include <initializer_list>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "verifyop/result.h"

namespace verifyop {
namespace {

std::string JoinNonEmpty(std::initializer_list<std::string_view> parts,
                         std::string_view separator) {
  std::string text;
  for (const std::string_view part : parts) {
    if (!text.empty() && !part.empty()) text += separator;
    text += part;
  }
  return text;
}

// Older servers send no text.
std::vector<std::string> ListReasonsAndFindings(const Result& result) {
  std::vector<std::string> lines;
  lines.reserve(result.findings.size() + result.outputs.size());
  for (const Finding& finding : result.findings)
    lines.push_back(finding.kind + "  " + finding.summary);
  for (const Output& output : result.outputs) lines.push_back(output.reason);
  return lines;
}

}  // namespace

std::string ToString(const Device& device) {
  return JoinNonEmpty({device.model, device.os_version,
                       JoinNonEmpty({device.runtime, device.runtime_version}, " "), device.backend},
                      " / ");
}

std::string Subject(const Result& result) {
  const std::string shape = result.outputs.empty() ? "" : ToString(result.outputs.front().shape);
  return JoinNonEmpty({result.op, Name(result.precision), shape, ToString(result.device)}, "  ");
}

std::vector<std::string> Details(const Result& result) {
  std::vector<std::string> lines =
      result.detail_lines.empty() ? ListReasonsAndFindings(result) : result.detail_lines;
  if (result.verdict == Verdict::kError) lines.push_back(result.error);
  if (!result.saved_to.empty()) lines.push_back("Saved as " + result.saved_to);
  if (!result.save_error.empty()) lines.push_back("Not saved: " + result.save_error);
  return lines;
}

std::string Describe(const Result& result) {
  std::string text =
      JoinNonEmpty({Name(result.verdict), ReplaceControlCharacters(Subject(result))}, "  ");
  for (const std::string& line : Details(result)) text += "\n  " + ReplaceControlCharacters(line);
  return text;
}

std::ostream& operator<<(std::ostream& stream, const Result& result) {
  return stream << Describe(result);
}

}  // namespace verifyop
