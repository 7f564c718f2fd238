#include "client/report/outcome.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "nlohmann/json.hpp"
#include "verifyop/case_json.h"
#include "verifyop/json_writer.h"

namespace verifyop {

std::string ToValidUtf8(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return std::string(text);
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

int GetExitStatus(std::span<const CaseOutcome> outcomes) {
  int status = 0;
  for (const CaseOutcome& outcome : outcomes) {
    if (outcome.result.verdict == Verdict::kError || !outcome.result.save_error.empty()) return 2;
    if (!outcome.result.matches() && !outcome.known) status = 1;
  }
  return status;
}

std::string FormatVerdictCounts(std::span<const CaseOutcome> outcomes) {
  std::string text = absl::StrCat(outcomes.size(), outcomes.size() == 1 ? " case" : " cases");
  const char* separator = ": ";
  for (const Verdict verdict : {Verdict::kMatch, Verdict::kImprecise, Verdict::kMismatch,
                                Verdict::kInconclusive, Verdict::kNotJudged, Verdict::kError}) {
    int64_t count = 0;
    int64_t known = 0;
    for (const CaseOutcome& outcome : outcomes) {
      count += outcome.result.verdict == verdict ? 1 : 0;
      known += outcome.result.verdict == verdict && outcome.known ? 1 : 0;
    }
    if (count == 0) continue;
    absl::StrAppend(&text, separator, count, " ", Name(verdict));
    if (known > 0) absl::StrAppend(&text, " (", known, " known)");
    separator = ", ";
  }
  return text;
}

std::vector<std::string> FormatDetails(const CaseOutcome& outcome) {
  std::vector<std::string> lines =
      outcome.skip_reason && outcome.result.detail_lines.empty()
          ? std::vector{"Skipped by the recorder: " + *outcome.skip_reason}
          : Details(outcome.result);
  if (!outcome.omitted_outputs.empty()) {
    lines.push_back(absl::StrCat("Output ", absl::StrJoin(outcome.omitted_outputs, ", "),
                                 ": not judged, because the case does not list it"));
  }
  if (outcome.data_set >= 0) lines.push_back(absl::StrCat("In test_data_set_", outcome.data_set));
  if (!outcome.note.empty()) lines.push_back(outcome.note);
  return lines;
}

std::string FormatJsonLine(const CaseOutcome& outcome) {
  std::string line = absl::StrCat("{\"case\": ", json::String(outcome.name), ", ");
  if (outcome.data_set >= 0) absl::StrAppend(&line, "\"data_set\": ", outcome.data_set, ", ");
  if (outcome.known) line += "\"known\": true, ";
  if (!outcome.omitted_outputs.empty())
    absl::StrAppend(&line, "\"omitted_outputs\": [", absl::StrJoin(outcome.omitted_outputs, ", "),
                    "], ");
  const Result& result = outcome.result;
  const std::string result_json =
      outcome.skip_reason ? json::Object({{"verdict", json::String(Name(result.verdict))},
                                          {"skipped", json::String(*outcome.skip_reason)},
                                          {"device", json::DeviceObject(result.device)}})
                          : ToJson(result);
  return ToValidUtf8(line + result_json.substr(1));
}

std::string ToPrintable(std::string_view text) {
  return ReplaceControlCharacters(ToValidUtf8(text));
}

std::string EscapeMarkup(std::string_view text) {
  return absl::StrReplaceAll(ToPrintable(text), {{"&", "&amp;"},
                                                 {"<", "&lt;"},
                                                 {">", "&gt;"},
                                                 {"\"", "&quot;"},
                                                 {"\uFFFE", " "},
                                                 {"\uFFFF", " "}});
}

}  // namespace verifyop
