#ifndef VERIFYOP_CLIENT_REPORT_HTML_H_
#define VERIFYOP_CLIENT_REPORT_HTML_H_

#include <span>
#include <string>
#include <string_view>

#include "client/report/outcome.h"

namespace verifyop {

// Returns a self-contained page, with failures first and figures for each output with a Picture.
std::string FormatHtmlReport(std::span<const CaseOutcome> outcomes);

// The components of a report page. `subject` is plain text, and `body` is HTML.
std::string FormatHtmlPage(std::string_view subject, std::string_view body);
// A link to `anchor` opens the section.
std::string FormatHtmlSection(const CaseOutcome& outcome, bool open, std::string_view anchor = {});

}  // namespace verifyop

#endif  // VERIFYOP_CLIENT_REPORT_HTML_H_
