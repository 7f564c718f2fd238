// Finds the cases in a directory tree.

#ifndef VERIFYOP_CLIENT_CLI_CASES_CASE_SEARCH_H_
#define VERIFYOP_CLIENT_CLI_CASES_CASE_SEARCH_H_

#include <filesystem>
#include <string>
#include <vector>

#include "client/cli/tensor_files/json.h"

namespace verifyop::files {

// Returns the paths of the cases under `argument`, in name order, including cases inside other
// cases and specs that are not named case.json. The list also has the paths for which LoadCases
// must report an error: what may be a case but cannot be read, and `argument` if it has no case.
std::vector<std::string> FindCases(const std::string& argument);

// Returns the existing files that the strings in `json` name, relative to `directory`. Each has its
// canonical path, and a symlink also has its own path in a canonical directory.
std::vector<std::filesystem::path> ListNamedFiles(const Json& json,
                                                  const std::filesystem::path& directory);

// Applies ListNamedFiles to the spec of the case at `path`.
std::vector<std::filesystem::path> ListCaseFiles(const std::filesystem::path& path);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_CASES_CASE_SEARCH_H_
