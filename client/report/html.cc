#include "client/report/html.h"

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/report/drawing.h"

namespace verifyop {
namespace {

constexpr std::string_view kHead = R"html(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>verifyop report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2530; background: #f2f4f7; max-width: 1120px; margin: 0 auto; padding: 12px 20px; overflow-wrap: anywhere; }
h1 { font-size: 20px; } h1 span, .subject, small, .axes, th { color: #5b6675; font-weight: normal; }
details { background: #fff; border: 1px solid #d9dee5; border-radius: 8px; margin: 8px 0; padding: 10px 16px; }
summary { cursor: pointer; white-space: pre-wrap; } sup { line-height: 0; } summary b { margin: 0 10px; } p { margin: 6px 0; }
.verdict { color: #fff; background: #946200; border-radius: 4px; padding: 2px 8px; font-weight: bold; font-size: 13px; }
.MATCH { background: #1a7f4b; } .MISMATCH { background: #c0232c; } .ERROR { background: #6f42a8; }
.finding { border-left: 4px solid #1d2530; background: #f2f4f7; padding: 8px 12px; margin: 10px 0; font-size: 16px; }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); gap: 12px 20px; margin-top: 14px; }
figure { margin: 0; } figcaption { font-weight: 600; } .axes { font-size: 13px; }
.plot { display: block; box-sizing: border-box; width: 100%; height: 190px; border: 1px solid #d9dee5; image-rendering: pixelated; }
.planes { display: flex; gap: 6px; align-items: start; font-size: 12px; color: #5b6675; } .planes div { flex: 1; min-width: 0; max-width: 240px; }
.planes .plot { height: auto; min-height: 40px; max-height: 240px; } .anchor { scroll-margin-top: 110px; }
.key { width: 120px; height: 9px; }
path { fill: none; vector-effect: non-scaling-stroke; stroke-linecap: round; stroke-linejoin: round; }
.axis { stroke: #9aa4b1; } .gap { stroke: #e600e6; } .curve { stroke-width: 1.4; }
.c0 { stroke: #0f4ba0; } .c1 { stroke: #e08a2e; } .c2 { stroke: #4aa58a; } .c3 { stroke: #9aa4b1; }
.bars { display: flex; gap: 2px; padding: 0 4px; font-size: 10px; white-space: nowrap; }
.bars div { flex: 1; min-width: 0; display: flex; flex-direction: column; justify-content: end; align-items: center; }
.bars i { width: 100%; background: #a5b4be; } .bars .out i { background: #c0232c; } .bars b { font-weight: normal; }
.tables { display: flex; flex-wrap: wrap; gap: 0 48px; align-items: start; }
table { border-collapse: collapse; margin: 8px 0; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { text-align: right; padding: 1px 0 1px 18px; } tr > :first-child { text-align: left; padding-left: 0; }
@media (max-width: 520px) {
  body { padding: 8px; } details { padding: 10px; } .tables { overflow-x: auto; } table { font-size: 11px; } th, td { padding-left: 8px; overflow-wrap: normal; }
  .bars div:nth-child(even) span { visibility: hidden; }
}
</style>
)html";

std::string FormatDiffTables(const Diff& diff) {
  std::string html =
      "<div class=\"tables\"><table><tr><th>Worst elements<th>Device<th>Reference<th>Allowed error";
  for (const ElementDiff& element : diff.worst) {
    absl::StrAppendFormat(&html, "<tr><td>%s<td>%.7g<td>%.7g<td>%.2g", ToString(element.index),
                          element.actual, element.expected, element.allowed);
  }
  absl::StrAppendFormat(&html,
                        "</table><table><tr><th>Whole tensor<th>"
                        "<tr><td>Largest error<td>%.3g<tr><td>NMSE<td>%.3g"
                        "<tr><td>Cosine<td>%.6f<tr><td>SNR<td>%.1f dB</table></div>\n",
                        diff.max_abs_error, diff.nmse, diff.cosine, diff.snr_db);
  return html;
}

std::string FormatParagraph(const std::string& line, const Result& result) {
  for (const Finding& finding : result.findings) {
    if (line.starts_with(finding.kind) && line.ends_with(finding.summary)) {
      return absl::StrFormat("<p class=\"finding\"><b>%s</b> %s</p>\n", finding.kind,
                             EscapeMarkup(finding.summary));
    }
  }
  return absl::StrCat("<p>", EscapeMarkup(line), "</p>\n");
}

}  // namespace

std::string FormatHtmlSection(const CaseOutcome& outcome, bool open, std::string_view anchor) {
  const Result& result = outcome.result;
  std::string html = absl::StrFormat(
      R"(<details%s><summary><span class="verdict %s">%s%s</span><b>%s</b><span class="subject">%s</span></summary>)"
      "\n",
      open ? " open" : "", Name(result.verdict), Name(result.verdict),
      outcome.known ? " (known)" : "", EscapeMarkup(outcome.name), EscapeMarkup(Subject(result)));
  if (!anchor.empty()) absl::StrAppend(&html, R"(<div class="anchor" id=")", anchor, "\"></div>");
  for (const std::string& line : FormatDetails(outcome)) html += FormatParagraph(line, result);
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const Output& output = result.outputs[i];
    if (!output.picture || !output.diff) continue;
    if (result.outputs.size() > 1) absl::StrAppend(&html, "<h3>Output ", i, "</h3>\n");
    Shape pictured_shape = output.shape;
    if (IsComplex(output.dtype)) pictured_shape.push_back(2);
    absl::StrAppend(&html, DrawFigures(*output.picture, pictured_shape),
                    FormatDiffTables(*output.diff));
  }
  return html + "</details>\n";
}

std::string FormatHtmlPage(std::string_view subject, std::string_view body) {
  return absl::StrCat(kHead, "<h1>verifyop <span>", EscapeMarkup(subject), "</span></h1>\n", body,
                      "</html>\n");
}

std::string FormatHtmlReport(std::span<const CaseOutcome> outcomes) {
  std::vector<const CaseOutcome*> order;
  for (const CaseOutcome& outcome : outcomes) order.push_back(&outcome);
  std::ranges::stable_sort(order, {}, [](const CaseOutcome* outcome) {
    return outcome->result.matches() ? 2 : static_cast<int>(outcome->known);
  });
  std::string body;
  for (const CaseOutcome* outcome : order) {
    body += FormatHtmlSection(
        *outcome, outcomes.size() == 1 || (!outcome->result.matches() && !outcome->known));
  }
  return FormatHtmlPage(FormatVerdictCounts(outcomes), body);
}

}  // namespace verifyop
