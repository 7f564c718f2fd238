#include "client/cli/reports/saving.h"

#include <algorithm>
#include <cstddef>
#include <system_error>

#include "client/cpp/save.h"
#include "verifyop/file_writer.h"

namespace verifyop::cli {

absl::Status WriteReport(const std::filesystem::path& path, const std::string& text) {
  std::error_code ignored_error;
  std::filesystem::create_directories(path.parent_path(), ignored_error);
  const std::string error = WriteFile(path, {text});
  return error.empty() ? absl::OkStatus() : absl::UnknownError(error);
}

void SaveWithReferences(const Client& client, const Case& test_case, std::string_view label,
                        Recorder& recorder, Result& result) {
  Result saved = result;
  if (client::GetReferenceFiles(saved).empty()) {
    // Fetching references only for failures keeps passing cases cheap. The request has no actual
    // outputs, so nothing is judged or counted twice.
    Case reference_request = test_case;
    std::ranges::fill(reference_request.actual, Tensor());
    const Result reference_result =
        client.Check(reference_request, {.want_references = true, .purpose = Purpose::kReplay});
    for (size_t i = 0; i < std::min(reference_result.outputs.size(), saved.outputs.size()); ++i) {
      saved.outputs[i].cpu = reference_result.outputs[i].cpu;
      saved.outputs[i].gpu = reference_result.outputs[i].gpu;
    }
  }
  client::SaveFailure(test_case, label, recorder, saved);
  result.saved_to = saved.saved_to;
  result.save_error = saved.save_error;
}

}  // namespace verifyop::cli
