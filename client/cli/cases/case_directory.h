// Loads case directories and ONNX test directories.

#ifndef VERIFYOP_CLIENT_CLI_CASES_CASE_DIRECTORY_H_
#define VERIFYOP_CLIENT_CLI_CASES_CASE_DIRECTORY_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "verifyop/case.h"

namespace verifyop::files {

inline constexpr std::string_view kCaseFileName = "case.json";

bool HasJsonExtension(const std::filesystem::path& path);
bool IsUnfinishedCase(const std::filesystem::path& directory);
// Whether `directory` has a case.json, or is an ONNX test.
bool IsCaseDirectory(const std::filesystem::path& directory);

// Returns `path` if it is a .json file, and otherwise the path of the case.json in it.
std::filesystem::path GetCaseSpecPath(const std::filesystem::path& path);

// Returns the reason that a recorder left in the case at `path`, instead of tensors, if any.
std::optional<std::string> ReadSkipReason(const std::filesystem::path& path);

// Loads one Case, or one per data set of an ONNX test directory. `path` may also be a .json file.
absl::StatusOr<std::vector<Case>> LoadCases(const std::filesystem::path& path);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_CASES_CASE_DIRECTORY_H_
