#include "client/cli/graph/weight_files.h"

#include <algorithm>
#include <system_error>

#include "absl/status/status_macros.h"
#include "base/errors.h"

namespace verifyop::cli {
namespace {

bool IsInsideDirectory(const std::filesystem::path& file, const std::filesystem::path& directory) {
  return !directory.empty() && std::ranges::mismatch(directory, file).in1 == directory.end();
}

absl::StatusOr<std::filesystem::path> ResolveWeightPath(const std::filesystem::path& model_path,
                                                        const std::filesystem::path& location) {
  if (location.empty() || location.string().contains('\0'))
    return InvalidArgumentError("the location is empty or contains a NUL byte");
  if (location.is_absolute() || std::ranges::contains(location, std::filesystem::path("..")))
    return InvalidArgumentError("weights must lie in the model's directory");
  std::error_code error;
  const auto directory = std::filesystem::absolute(model_path, error).parent_path();
  const auto file = std::filesystem::canonical(directory / location, error);
  if (error) return InvalidArgumentError(error.message());
  // A model hub's cache symlinks both the model and its weights into one other directory.
  if (IsInsideDirectory(file, std::filesystem::canonical(directory, error)) ||
      file.parent_path() == std::filesystem::canonical(model_path, error).parent_path()) {
    return file;
  }
  return InvalidArgumentError(
      "weights must lie in the model's directory, but a symlink resolves outside it");
}

}  // namespace

absl::StatusOr<files::SharedBytes> SliceBytes(files::SharedBytes bytes, uint64_t offset,
                                              uint64_t length) {
  if (offset > bytes.view.size() || length > bytes.view.size() - offset) {
    return InvalidArgumentError("the file has ", bytes.view.size(), " bytes, too few for ", length,
                                " at offset ", offset);
  }
  bytes.view = bytes.view.substr(offset, length);
  return bytes;
}

absl::StatusOr<files::SharedBytes> WeightFiles::MapFile(const std::string& location) {
  if (!files_.contains(location)) {
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path file,
                          ResolveWeightPath(model_path_, location));
    ABSL_ASSIGN_OR_RETURN(files::SharedBytes bytes, files::ReadBytes(file));
    files_[location] = std::move(bytes);
  }
  return files_[location];
}

absl::StatusOr<files::SharedBytes> WeightFiles::MapRange(const std::string& location,
                                                         uint64_t offset, uint64_t length) {
  ABSL_ASSIGN_OR_RETURN(files::SharedBytes bytes, MapFile(location));
  return SliceBytes(std::move(bytes), offset, length);
}

}  // namespace verifyop::cli
