#ifndef VERIFYOP_CLIENT_CLI_REPORTS_JUNIT_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_JUNIT_H_

#include <span>
#include <string>

#include "client/report/outcome.h"

namespace verifyop::cli {

// Returns JUnit XML with one test case per outcome. A known failure counts as skipped.
std::string FormatJunitReport(std::span<const CaseOutcome> outcomes);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_JUNIT_H_
