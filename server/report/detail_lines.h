// The text of a result, which every client displays.

#ifndef VERIFYOP_SERVER_REPORT_DETAIL_LINES_H_
#define VERIFYOP_SERVER_REPORT_DETAIL_LINES_H_

#include <string>
#include <vector>

#include "server/report/report.h"

namespace verifyop::core {

// Returns one sentence per line, without control characters: each output's findings and main
// metrics, then the source comparisons and the status of the references.
std::vector<std::string> FormatDetailLines(const Report& report);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_REPORT_DETAIL_LINES_H_
