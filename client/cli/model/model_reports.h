// Formats a ModelSummary as terminal text, JSON and HTML.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_MODEL_REPORTS_H_
#define VERIFYOP_CLIENT_CLI_MODEL_MODEL_REPORTS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/model/summary.h"
#include "client/report/outcome.h"
#include "verifyop/json_writer.h"

namespace verifyop::cli {

// Returns a sentence such as "The runtime is right; the conversion is wrong."
std::string FormatConclusion(const ModelSummary& summary);
// Returns text such as "49 nodes: 47 MATCH, 1 MISMATCH, 1 UNSUPPORTED".
std::string FormatNodeCounts(const ModelSummary& summary);
// Returns `node "stem"` or `nodes "stem" to "relu"`.
std::string FormatNodeRange(const ModelSummary& summary, const SubgraphCheck& check);

// A heading and the lines under it.
struct ReportSection {
  std::string heading;
  std::vector<std::string> lines;
};

// Returns sections for the comparisons, the unchecked nodes and the unused dumps. A long section is
// truncated to `max_lines` and a count of the rest.
std::vector<ReportSection> MakeReportSections(const ModelSummary& summary, size_t max_lines);

std::string FormatModelText(const ModelSummary& summary);
std::string FormatModelJson(const ModelSummary& summary);
std::string FormatModelErrorJson(std::string_view model, std::string_view error);
// Sends more requests, for the pictures of failures and for the accumulated error.
std::string FormatModelHtml(const GraphChecker& checker, const ModelSummary& summary);

// The parts that the reports of a prediction share.
std::string FormatCount(size_t count, std::string_view noun);
// Keeps `max_lines` of `lines`, and counts the rest.
std::vector<std::string> TruncateLines(std::vector<std::string> lines, size_t max_lines);
std::string FormatTextSections(std::span<const ReportSection> sections);
std::string FormatHtmlSections(std::span<const ReportSection> sections);
// `heading` is plain text, and `body` is HTML.
std::string FormatHtmlPanel(std::string_view heading, std::string_view body,
                            std::string_view anchor = {});

template <typename Container, typename Write>
std::string FormatJsonArray(const Container& elements, const Write& write) {
  std::vector<std::string> texts;
  texts.reserve(elements.size());
  for (const auto& element : elements) texts.push_back(write(element));
  return json::Array(texts);
}

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_MODEL_REPORTS_H_
