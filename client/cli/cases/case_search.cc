#include "client/cli/cases/case_search.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/cli/cases/case_directory.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/tensor_file.h"
#include "nlohmann/json.hpp"

namespace verifyop::files {
namespace {

namespace fs = std::filesystem;

// Whether `file` is a case's spec, unlike other JSON such as results or a list of known failures.
bool IsCaseSpec(const fs::path& file) {
  if (!HasJsonExtension(file)) return false;
  if (absl::EqualsIgnoreCase(file.filename().string(), kCaseFileName)) return true;
  if (const absl::StatusOr<Json> json = ReadJson(file); json.ok()) {
    constexpr std::array kKeys = {"dialect", "op", "input_names", "inputs", "actual"};
    return std::ranges::count_if(kKeys, [&](const char* key) { return json->contains(key); }) >= 2;
  }
  // A spec with a syntax error counts too, so that the error is reported.
  const absl::StatusOr<SharedBytes> bytes = ReadBytes(file);
  return !bytes.ok() || (bytes->view.contains("dialect") && bytes->view.contains("inputs"));
}

// Whether the name of `file`, such as case.json.txt or actual_0.npy, implies a case.
bool HasCaseFileName(const fs::path& file) {
  const std::string name = absl::AsciiStrToLower(file.filename().string());
  return name.starts_with("case.") || name == "input_0.npy" || name == "actual_0.npy";
}

// Saved references do not count. Notes have text extensions too, so text must hold a tensor.
bool MayBeCaseData(const fs::path& file) {
  const std::string name = file.filename().string();
  if (name == "model.onnx") return true;
  if (!IsTensorFile(file) || name.starts_with("reference_")) return false;
  if (IsRaw(file) || !IsHeaderless(file)) return true;
  if (file.extension() == ".log") return false;
  const absl::StatusOr<Tensor> dump = ReadTensor({.path = file});
  return dump.ok() && ElementCount(dump->shape) > 1;
}

struct DirectoryListing {
  std::vector<fs::path> files;
  std::vector<fs::path> directories;
  std::vector<fs::path> broken_symlinks;
  std::error_code error;
};

// Orders names by their leading number, since a recording's 10000th case follows its 9999th.
std::pair<size_t, fs::path> GetSortKey(const fs::path& path) {
  const std::string name = path.filename().string();
  const size_t digit_count = std::min(name.find_first_not_of("0123456789"), name.size());
  return {digit_count > 0 ? digit_count : std::string::npos, path};
}

// Omits hidden entries, and sorts the others.
DirectoryListing ListDirectory(const fs::path& directory) {
  DirectoryListing listing;
  for (fs::directory_iterator entry(directory, listing.error), end; !listing.error && entry != end;
       entry.increment(listing.error)) {
    if (entry->path().filename().string().starts_with('.')) continue;
    std::error_code ignored;
    (entry->is_directory(ignored) ? listing.directories
     : entry->exists(ignored)     ? listing.files
                                  : listing.broken_symlinks)
        .push_back(entry->path());
  }
  for (auto* paths : {&listing.files, &listing.directories, &listing.broken_symlinks})
    std::ranges::sort(*paths, {}, GetSortKey);
  return listing;
}

class CaseFinder {
 public:
  std::vector<std::string> Find(const fs::path& root) && {
    VisitDirectory(root, /*is_inside_case=*/false);
    if (!directories_without_spec_.empty()) DropSharedDirectories();
    return std::move(case_paths_);
  }

 private:
  void VisitDirectory(const fs::path& directory, bool is_inside_case) {
    std::error_code ignored;
    fs::path canonical_path = fs::canonical(directory, ignored);
    if (std::ranges::contains(ancestors_, canonical_path)) return;  // Symlink cycle.
    // A search saves the trial of a fault inside its case.
    if (is_inside_case && fs::exists(directory / "submodel.json", ignored)) return;
    const DirectoryListing listing = ListDirectory(directory);
    if (listing.error || IsUnfinishedCase(directory)) return AddCase(directory);

    const size_t initial_count = case_paths_.size();
    const bool is_case = IsCaseDirectory(directory);
    if (is_case) AddCase(directory);
    for (const fs::path& file : listing.files) {
      if (IsCaseSpec(file) && !fs::equivalent(file, directory / kCaseFileName, ignored))
        AddCase(file);
    }
    const bool has_spec = case_paths_.size() > initial_count;
    if (!is_case && !is_inside_case) {
      for (const fs::path& symlink : listing.broken_symlinks) AddCase(symlink);
    }

    ancestors_.push_back(std::move(canonical_path));
    for (const fs::path& child : listing.directories)
      VisitDirectory(child, is_inside_case || is_case);
    ancestors_.pop_back();

    // Other data inside a case, or beside cases, may be an attachment.
    const bool has_stray_data = !is_inside_case && case_paths_.size() == initial_count &&
                                std::ranges::any_of(listing.files, MayBeCaseData);
    if (!has_spec && (has_stray_data || std::ranges::any_of(listing.files, HasCaseFileName))) {
      directories_without_spec_.insert(directory.string());
      AddCase(directory);
    }
  }

  void AddCase(const fs::path& path) { case_paths_.push_back(path.string()); }

  // A directory needs no spec if a case reads tensors from it, such as shared weights.
  void DropSharedDirectories() {
    std::set<fs::path> used_directories;
    for (const std::string& path : case_paths_) {
      for (const fs::path& file : ListCaseFiles(path)) used_directories.insert(file.parent_path());
    }
    std::erase_if(case_paths_, [&](const std::string& path) {
      std::error_code ignored;
      return directories_without_spec_.contains(path) &&
             used_directories.contains(fs::canonical(path, ignored));
    });
  }

  std::vector<fs::path> ancestors_;
  std::vector<std::string> case_paths_;
  std::set<std::string> directories_without_spec_;  // A subset of `case_paths_`.
};

}  // namespace

std::vector<std::string> FindCases(const std::string& argument) {
  std::vector<std::string> case_paths = CaseFinder().Find(argument);
  if (case_paths.empty()) case_paths.push_back(argument);
  return case_paths;
}

std::vector<fs::path> ListNamedFiles(const Json& json, const fs::path& directory) {
  std::vector<fs::path> paths;
  if (json.is_structured()) {
    for (const Json& element : json) paths.append_range(ListNamedFiles(element, directory));
  }
  if (!json.is_string()) return paths;
  const fs::path file = directory / json.get<std::string>();
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return paths;
  return {fs::canonical(file, ignored),
          fs::canonical(file.parent_path(), ignored) / file.filename()};
}

std::vector<fs::path> ListCaseFiles(const fs::path& path) {
  const fs::path spec = "." / GetCaseSpecPath(path);
  return ListNamedFiles(ReadJson(spec).value_or(Json()), spec.parent_path());
}

}  // namespace verifyop::files
