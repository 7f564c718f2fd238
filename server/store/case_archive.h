// Packs a stored case for download.

#ifndef VERIFYOP_SERVER_STORE_CASE_ARCHIVE_H_
#define VERIFYOP_SERVER_STORE_CASE_ARCHIVE_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "server/store/store_directory.h"

namespace verifyop::server {

// Returns an uncompressed zip archive of the case's files, which are in `directory`. They extract
// to a directory named `manifest.id`. Needs twice their size in memory.
absl::StatusOr<std::string> MakeCaseArchive(const EntryManifest& manifest,
                                            const std::filesystem::path& directory);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_STORE_CASE_ARCHIVE_H_
