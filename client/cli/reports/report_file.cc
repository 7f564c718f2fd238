#include "client/cli/reports/report_file.h"

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/reports/junit.h"
#include "client/cli/reports/saving.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/report/html.h"

namespace verifyop::cli {
namespace {

absl::Status CheckReportIsReplaceable(const std::filesystem::path& path, ReportFormat format) {
  ABSL_ASSIGN_OR_RETURN(const files::SharedBytes bytes,
                        files::AnnotateStatus(path.string(), files::ReadBytes(path)));
  constexpr size_t kHeaderBytes = 512;
  const bool is_html = format == ReportFormat::kHtml;
  const std::string_view signature =
      is_html ? "<title>verifyop report</title>" : R"(<testsuite name="verifyop")";
  if (bytes.view.empty() || bytes.view.substr(0, kHeaderBytes).contains(signature))
    return absl::OkStatus();
  return InvalidArgumentError(path.string(), " exists and is not a verifyop ",
                              is_html ? "HTML" : "JUnit",
                              " report, so it is not overwritten; name another file, or delete it");
}

}  // namespace

absl::Status ReserveReportFile(const std::filesystem::path& path, ReportFormat format) {
  std::error_code ignored;
  // A pipe or a device keeps no earlier result, and must receive only one document.
  if (std::filesystem::is_other(path, ignored)) return absl::OkStatus();
  if (std::filesystem::exists(path, ignored)) {
    ABSL_RETURN_IF_ERROR(CheckReportIsReplaceable(path, format));
  }
  const std::array outcomes = {CaseOutcome{
      "verifyop",
      {.error = "the run has not finished; if it has exited, see its output for the cause"}}};
  return WriteReport(path, format == ReportFormat::kHtml ? FormatHtmlReport(outcomes)
                                                         : FormatJunitReport(outcomes));
}

}  // namespace verifyop::cli
