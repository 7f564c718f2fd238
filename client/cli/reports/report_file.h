// Writes the files that --report and --junit name.

#ifndef VERIFYOP_CLIENT_CLI_REPORTS_REPORT_FILE_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_REPORT_FILE_H_

#include <cstdint>
#include <filesystem>

#include "absl/status/status.h"

namespace verifyop::cli {

enum class ReportFormat : uint8_t { kHtml, kJunit };

// Writes a failing report to `path` before a run starts, so that a run that aborts or is killed
// does not leave an earlier result there. Returns an error, and writes nothing, if `path` has any
// other content than a verifyop report in `format`.
absl::Status ReserveReportFile(const std::filesystem::path& path, ReportFormat format);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_REPORT_FILE_H_
