// The directory of a failure store: adds entries atomically, lists them, and evicts them.
//
// An entry is a subdirectory with a manifest, which lists the files that the store wrote there.
// Several processes may share the directory, and need no lock.

#ifndef VERIFYOP_SERVER_STORE_STORE_DIRECTORY_H_
#define VERIFYOP_SERVER_STORE_STORE_DIRECTORY_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/metrics/labels.h"

namespace verifyop::server {

struct EntryManifest {
  std::string id;  // The name of the entry's directory.
  Labels labels;
  std::string summary;
  std::map<std::string, int64_t> file_sizes;  // By file name.
};

struct StoreEntry {
  std::shared_ptr<const EntryManifest> manifest;
  int64_t disk_bytes = 0;
  absl::Time last_added_time;
};

// Returns the disk space that a file of `size` bytes is assumed to take.
int64_t RoundUpToBlocks(int64_t size);

// Thread-safe.
class StoreDirectory {
 public:
  // Bounds the time of a scan.
  static constexpr size_t kMaxEntryCount = 5000;

  // Creates the directory that it is given, and writes an entry's files there.
  using FileWriter = absl::FunctionRef<absl::Status(const std::filesystem::path& directory)>;

  StoreDirectory(std::filesystem::path root, int64_t max_bytes);

  // Creates the root if it is missing, and returns an error unless it is writable.
  absl::Status Prepare() const;

  // Returns RESOURCE_EXHAUSTED if one entry may not take `disk_bytes`.
  absl::Status ValidateEntrySize(int64_t disk_bytes) const;

  // Adds an entry, evicts others to meet the limits, and returns its id. `manifest.id` must
  // identify the content: if that entry exists, only its time is updated.
  absl::StatusOr<std::string> AddEntry(EntryManifest manifest, FileWriter write_files);

  // Returns every process's entries, newest first.
  std::vector<StoreEntry> ListEntries();

  // `id` is untrusted. Returns NOT_FOUND unless it names an entry.
  absl::StatusOr<StoreEntry> FindEntry(const std::string& id) const;

  std::filesystem::path GetEntryPath(const std::string& id) const { return root_ / id; }

 private:
  absl::StatusOr<std::filesystem::path> CreateStagingDirectory() const;
  void RemoveAbandonedStagingDirectories() const;
  absl::Status WriteEntry(EntryManifest& manifest, FileWriter write_files) const;
  bool TouchEntry(const std::string& id) const;
  bool RemoveEntry(const std::string& id) const;

  // These require `mutex_`.
  void ScanEntries();
  std::vector<StoreEntry> SortEntriesByTime();
  void EvictEntries();

  const std::filesystem::path root_;
  const int64_t max_bytes_;
  std::mutex mutex_;
  std::map<std::string, StoreEntry> entries_;  // As of the last scan.
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_STORE_STORE_DIRECTORY_H_
