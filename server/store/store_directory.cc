#include "server/store/store_directory.h"

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <functional>
#include <ranges>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "verifyop/recorder.h"

namespace verifyop::server {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EntryManifest, id, labels, summary, file_sizes)

namespace {

namespace fs = std::filesystem;

// Both are hidden, so that `verifyop check` ignores them.
constexpr std::string_view kManifestName = ".manifest.json";
constexpr std::string_view kStagingName = ".verifyop-staging";

constexpr int64_t kBlockBytes = 4096;
// A staging directory of this age belongs to a process that was killed.
constexpr absl::Duration kMaxStagingAge = absl::Hours(1);
// Eviction frees more than it must, because it reads the time of every entry.
constexpr double kFillRatioAfterEviction = 0.9;
// So many of the newest entries with equal labels are evicted last. A fault that repeats with new
// inputs then cannot displace the only evidence of another.
constexpr int kProtectedCountPerLabelSet = 8;

absl::Status MakeFileError(std::string_view action, const fs::path& path, std::error_code error) {
  return absl::UnknownError(
      absl::StrCat("cannot ", action, " ", path.string(), ": ", error.message()));
}

// Stops at an error, such as the removal of `directory` by another process.
std::vector<fs::path> ListChildren(const fs::path& directory) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error))
    paths.push_back(entry->path());
  return paths;
}

// Returns the infinite past if `path` is missing.
absl::Time GetModificationTime(const fs::path& path) {
  std::error_code error;
  const fs::file_time_type time = fs::last_write_time(path, error);
  if (error) return absl::InfinitePast();
  return absl::FromChrono(std::chrono::time_point_cast<std::chrono::system_clock::duration>(
      std::chrono::file_clock::to_sys(time)));
}

// Returns -1 if `path` is not a regular file.
int64_t GetRegularFileSize(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(fs::symlink_status(path, error))) return -1;
  return static_cast<int64_t>(fs::file_size(path, error));
}

int64_t CountDiskBytes(const EntryManifest& manifest) {
  int64_t bytes = 2 * kBlockBytes;  // The directory and the manifest.
  for (const auto& [name, size] : manifest.file_sizes) bytes += RoundUpToBlocks(size);
  return bytes;
}

// Whether `manifest` was written for the directory `id`, unlike that of a renamed copy.
bool IsValidManifest(const EntryManifest& manifest, const std::string& id) {
  return manifest.id == id && std::ranges::none_of(manifest.file_sizes, [](const auto& file) {
           return file.first.contains('/');
         });
}

// Returns `entries`, which are sorted newest first, in the order in which to evict them.
std::vector<StoreEntry> SortForEviction(const std::vector<StoreEntry>& entries) {
  std::vector<StoreEntry> protected_entries;
  std::vector<StoreEntry> surplus_entries;
  std::map<Labels, int> counts;
  for (const StoreEntry& entry : entries) {
    const bool is_protected = ++counts[entry.manifest->labels] <= kProtectedCountPerLabelSet;
    (is_protected ? protected_entries : surplus_entries).push_back(entry);
  }
  protected_entries.append_range(surplus_entries);
  std::ranges::reverse(protected_entries);
  return protected_entries;
}

}  // namespace

int64_t RoundUpToBlocks(int64_t size) {
  return (size + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

StoreDirectory::StoreDirectory(fs::path root, int64_t max_bytes)
    : root_(std::move(root)), max_bytes_(max_bytes) {}

absl::Status StoreDirectory::Prepare() const {
  std::error_code error;
  fs::create_directories(root_, error);
  if (!error && access(root_.c_str(), R_OK | W_OK | X_OK) != 0)
    error.assign(errno, std::generic_category());
  return error ? MakeFileError("write to", root_, error) : absl::OkStatus();
}

absl::Status StoreDirectory::ValidateEntrySize(int64_t disk_bytes) const {
  if (disk_bytes <= max_bytes_ / 4) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the case takes ", disk_bytes,
                                                   " bytes, and the limit is ", max_bytes_ / 4,
                                                   ", a quarter of --store-max-size"));
}

absl::StatusOr<std::string> StoreDirectory::AddEntry(EntryManifest manifest,
                                                     FileWriter write_files) {
  const std::string content_id = manifest.id;
  for (int suffix = 2;; ++suffix) {
    // The directory of an evicted entry remains if it has files that the store did not write.
    std::error_code ignored;
    const bool exists = fs::exists(fs::symlink_status(root_ / manifest.id, ignored));
    if (!exists) break;
    if (TouchEntry(manifest.id)) return manifest.id;
    manifest.id = absl::StrCat(content_id, "-", suffix);
  }
  RemoveAbandonedStagingDirectories();
  const absl::Status status = WriteEntry(manifest, write_files);
  {
    const std::scoped_lock lock(mutex_);
    EvictEntries();
  }
  // The write fails if another thread or process added the same entry first.
  if (!status.ok() && !TouchEntry(manifest.id)) return status;
  return manifest.id;
}

std::vector<StoreEntry> StoreDirectory::ListEntries() {
  const std::scoped_lock lock(mutex_);
  ScanEntries();
  return SortEntriesByTime();
}

absl::StatusOr<StoreEntry> StoreDirectory::FindEntry(const std::string& id) const {
  const absl::Status not_found = absl::NotFoundError(
      "the store has no such case; old cases are evicted to meet --store-max-size");
  std::error_code ignored;
  if (id.empty() || Recorder::SafeName(id) != id ||
      !fs::is_directory(fs::symlink_status(root_ / id, ignored)))
    return not_found;
  const fs::path path = root_ / id / kManifestName;
  auto manifest = std::make_shared<EntryManifest>();
  try {
    nlohmann::json::parse(std::ifstream(path)).get_to(*manifest);
  } catch (const std::exception&) {
    return not_found;
  }
  if (!IsValidManifest(*manifest, id)) return not_found;
  return StoreEntry{manifest, CountDiskBytes(*manifest), GetModificationTime(path)};
}

absl::StatusOr<fs::path> StoreDirectory::CreateStagingDirectory() const {
  std::error_code error;
  fs::create_directories(root_ / kStagingName, error);
  std::string path = root_ / kStagingName / "XXXXXX";
  if (!error && mkdtemp(path.data()) == nullptr) error.assign(errno, std::generic_category());
  if (error) return MakeFileError("write to", root_ / kStagingName, error);
  return path;
}

void StoreDirectory::RemoveAbandonedStagingDirectories() const {
  std::error_code ignored;
  for (const fs::path& path : ListChildren(root_ / kStagingName)) {
    if (absl::Now() - GetModificationTime(path) > kMaxStagingAge) fs::remove_all(path, ignored);
  }
}

absl::Status StoreDirectory::WriteEntry(EntryManifest& manifest, FileWriter write_files) const {
  ABSL_ASSIGN_OR_RETURN(const fs::path staging_directory, CreateStagingDirectory());
  const absl::Cleanup cleanup = [&] {
    std::error_code ignored;
    fs::remove_all(staging_directory, ignored);
  };
  const fs::path directory = staging_directory / manifest.id;
  ABSL_RETURN_IF_ERROR(write_files(directory));
  for (const fs::path& path : ListChildren(directory))
    manifest.file_sizes[path.filename()] = GetRegularFileSize(path);
  ABSL_RETURN_IF_ERROR(ValidateEntrySize(CountDiskBytes(manifest)));
  const std::string write_error =
      WriteFile(directory / kManifestName, {nlohmann::json(manifest).dump()});
  if (!write_error.empty()) return absl::UnknownError(write_error);

  std::error_code error;
  // A file system without permissions, such as an SMB share, may refuse this.
  fs::permissions(directory, fs::perms::others_all, fs::perm_options::remove, error);
  fs::rename(directory, root_ / manifest.id, error);
  return error ? MakeFileError("create", root_ / manifest.id, error) : absl::OkStatus();
}

bool StoreDirectory::TouchEntry(const std::string& id) const {
  return FindEntry(id).ok() && utimes((root_ / id / kManifestName).c_str(), nullptr) == 0;
}

// Removes the manifest first, so that no process lists an entry that lacks files.
bool StoreDirectory::RemoveEntry(const std::string& id) const {
  // Another process may have removed the entry, or added it again, since the scan.
  const absl::StatusOr<StoreEntry> entry = FindEntry(id);
  if (!entry.ok()) return true;
  const fs::path directory = root_ / id;
  std::error_code error;
  if (!fs::remove(directory / kManifestName, error)) return !error;
  for (const auto& [name, size] : entry->manifest->file_sizes) {
    if (GetRegularFileSize(directory / name) == size) fs::remove(directory / name, error);
  }
  rmdir(directory.c_str());  // Fails if other files remain.
  return true;
}

void StoreDirectory::ScanEntries() {
  std::map<std::string, StoreEntry> entries;
  for (const fs::path& path : ListChildren(root_)) {
    const std::string id = path.filename();
    if (auto node = entries_.extract(id)) {
      entries.insert(std::move(node));
    } else if (absl::StatusOr<StoreEntry> entry = FindEntry(id); entry.ok()) {
      entries.emplace(id, *std::move(entry));
    }
  }
  entries_ = std::move(entries);
}

std::vector<StoreEntry> StoreDirectory::SortEntriesByTime() {
  for (auto& [id, entry] : entries_)
    entry.last_added_time = GetModificationTime(root_ / id / kManifestName);
  std::erase_if(entries_, [](const auto& pair) {
    return pair.second.last_added_time == absl::InfinitePast();
  });
  auto entries = std::ranges::to<std::vector>(entries_ | std::views::values);
  std::ranges::stable_sort(entries, std::greater(), &StoreEntry::last_added_time);
  return entries;
}

void StoreDirectory::EvictEntries() {
  int64_t total_bytes = 0;
  const auto sum_bytes = [&] {
    total_bytes = 0;
    for (const auto& [id, entry] : entries_) total_bytes += entry.disk_bytes;
  };
  const auto is_within_limits = [&](double ratio) {
    return static_cast<double>(total_bytes) <= ratio * static_cast<double>(max_bytes_) &&
           static_cast<double>(entries_.size()) <= ratio * kMaxEntryCount;
  };
  ScanEntries();
  sum_bytes();
  if (is_within_limits(1)) return;
  const std::vector<StoreEntry> candidates = SortForEviction(SortEntriesByTime());
  sum_bytes();
  for (const StoreEntry& entry : candidates) {
    if (is_within_limits(kFillRatioAfterEviction)) return;
    if (!RemoveEntry(entry.manifest->id)) continue;
    total_bytes -= entry.disk_bytes;
    entries_.erase(entry.manifest->id);
  }
}

}  // namespace verifyop::server
