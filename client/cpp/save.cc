#include "client/cpp/save.h"

#include <cctype>
#include <cstddef>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.h"
#include "verifyop/case_json.h"

namespace verifyop::client {
namespace {

// Uses an indented block rather than a fence, so that `text` cannot end the block or inject markup.
std::string FormatCodeBlock(const std::string& text) {
  std::string block;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);)
    block += "    " + ReplaceControlCharacters(line) + "\n";
  return block + "\n";
}

// Escapes only what Markdown requires, since some issue trackers display the text unrendered.
std::string EscapeMarkdown(std::string_view text) {
  constexpr std::string_view kMarkup = "\\`*<>|&~#@$";
  std::string escaped;
  char previous = ' ';
  for (const char c : ReplaceControlCharacters(text)) {
    const bool starts_link = previous == ']' && c == '(';
    const bool starts_emphasis =
        c == '_' && std::isalnum(static_cast<unsigned char>(previous)) == 0;
    if (starts_link || starts_emphasis || kMarkup.find(c) != std::string_view::npos)
      escaped += '\\';
    escaped += c;
    previous = c;
  }
  return escaped;
}

std::string FormatFileRow(const std::string& file, const std::string& role, const Tensor& tensor) {
  if (!HasValues(tensor)) return "";
  return "| `" + file + "` | " + role + " | " + std::string(Name(tensor.dtype)) + " | " +
         ToString(tensor.shape) + " |\n";
}

std::string FormatFileTable(const Case& test_case, const Result& result) {
  std::string table = "| File | Holds | Type | Shape |\n|---|---|---|---|\n";
  for (size_t i = 0; i < test_case.inputs.size(); ++i) {
    table += FormatFileRow(json::FileName("input", i), "an input", test_case.inputs[i]);
  }
  for (size_t i = 0; i < test_case.actual.size(); ++i) {
    table += FormatFileRow(json::FileName("actual", i), "the device's output", test_case.actual[i]);
  }
  for (const auto& [file, tensor] : GetReferenceFiles(result)) {
    table += FormatFileRow(file, "the expected output", tensor);
  }
  return table + "\n";
}

std::string FormatSummaryMarkdown(const Case& test_case, const Result& result,
                                  const std::string& directory_name) {
  std::string text = "# " + std::string(Name(result.verdict)) + ": " + EscapeMarkdown(result.op);
  if (const std::string device = ToString(result.device); !device.empty()) {
    text += " on " + EscapeMarkdown(device);
  }
  text += "\n\n";
  for (const std::string& line : Details(result)) text += "- " + EscapeMarkdown(line) + "\n";
  return text + "\n## The case\n\n" + FormatCodeBlock(json::CaseObject(test_case)) +
         FormatFileTable(test_case, result) + "To judge it again:\n\n    verifyop check " +
         directory_name + "\n";
}

}  // namespace

std::vector<std::pair<std::string, Tensor>> GetReferenceFiles(const Result& result) {
  std::vector<std::pair<std::string, Tensor>> files;
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const Output& output = result.outputs[i];
    if (HasValues(output.cpu)) files.emplace_back(json::FileName("reference", i), output.cpu);
    if (HasValues(output.gpu)) files.emplace_back(json::FileName("reference_gpu", i), output.gpu);
  }
  return files;
}

void SaveFailure(Case test_case, std::string_view label, Recorder& recorder, Result& result,
                 const Attachments& attachments) {
  test_case.device = result.device;
  FinishFailureRecording(test_case, recorder.Begin(test_case, label), result, attachments);
}

void FinishFailureRecording(const Case& test_case, Recording recording, Result& result,
                            const Attachments& attachments) {
  for (const auto& [file, tensor] : GetReferenceFiles(result)) recording.Attach(file, tensor);
  for (const auto& [file, text] : attachments) {
    if (!text.empty()) recording.Attach(file, text);
  }
  recording.Attach("summary.md", FormatSummaryMarkdown(test_case, result,
                                                       recording.folder().filename().string()));
  if (recording.Finish(test_case.actual)) result.saved_to = recording.folder().string();
  result.save_error = recording.error();
}

}  // namespace verifyop::client
