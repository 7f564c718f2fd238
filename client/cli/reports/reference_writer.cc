#include "client/cli/reports/reference_writer.h"

#include <string>
#include <string_view>
#include <system_error>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/cases/case_directory.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cpp/save.h"
#include "verifyop/file_writer.h"

namespace verifyop::cli {
namespace {

// WriteNpy ends the header's dictionary with ")}", whereas NumPy writes "), }".
bool IsWrittenByVerifyop(const std::filesystem::path& file) {
  const absl::StatusOr<files::SharedBytes> bytes = files::ReadBytes(file);
  if (!bytes.ok()) return false;
  const std::string_view content = bytes->view;
  return content.empty() ||
         (content.starts_with("\x93NUMPY") && content.substr(0, content.find('}')).ends_with(')'));
}

}  // namespace

absl::Status ReferenceWriter::Write(const Result& result, const std::filesystem::path& case_path,
                                    const std::filesystem::path& directory) const {
  for (const auto& [name, tensor] : client::GetReferenceFiles(result)) {
    const std::filesystem::path file = directory / name;
    std::error_code ignored;
    if (std::filesystem::exists(file, ignored)) {
      ABSL_RETURN_IF_ERROR(CheckIsReplaceable(file, case_path));
    }
    std::filesystem::create_directories(directory, ignored);
    std::filesystem::remove(file, ignored);  // If it is a link, its target must not change.
    if (const std::string error = WriteNpy(file, tensor); !error.empty())
      return absl::UnknownError(error);
  }
  return absl::OkStatus();
}

absl::Status ReferenceWriter::CheckIsReplaceable(const std::filesystem::path& file,
                                                 const std::filesystem::path& case_path) const {
  const auto make_error = [&](std::string_view reason) {
    return InvalidArgumentError(file.string(), " ", reason,
                                ", so it is not overwritten; name another directory");
  };
  std::error_code ignored;
  if (input_files_.contains(std::filesystem::canonical(file, ignored)))
    return make_error("is an input of this run");
  if (!IsWrittenByVerifyop(file)) return make_error("was not written by verifyop");
  const std::filesystem::path spec = file.parent_path() / files::kCaseFileName;
  if (std::filesystem::exists(spec, ignored) &&
      !std::filesystem::equivalent(spec, files::GetCaseSpecPath(case_path), ignored))
    return make_error("belongs to another case");
  return absl::OkStatus();
}

}  // namespace verifyop::cli
