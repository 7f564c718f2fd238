// Writes report files and failing cases.

#ifndef VERIFYOP_CLIENT_CLI_REPORTS_SAVING_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_SAVING_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "verifyop/client.h"
#include "verifyop/recorder.h"

namespace verifyop::cli {

// Writes `text` to `path`, creating missing parent directories.
absl::Status WriteReport(const std::filesystem::path& path, const std::string& text);

// Saves `test_case` with its references, fetching them if `result` has none. Sets `result.saved_to`
// and `result.save_error`.
void SaveWithReferences(const Client& client, const Case& test_case, std::string_view label,
                        Recorder& recorder, Result& result);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_SAVING_H_
