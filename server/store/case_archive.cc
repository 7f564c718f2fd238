#include "server/store/case_archive.h"

#include <zip.h>

#include <memory>
#include <tuple>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace verifyop::server {
namespace {

bool AddArchiveMember(zip_t* archive, const std::string& name, const std::filesystem::path& path) {
  zip_source_t* source = zip_source_file(archive, path.c_str(), 0, ZIP_LENGTH_TO_END);
  const zip_int64_t index = source != nullptr ? zip_file_add(archive, name.c_str(), source, 0) : -1;
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

absl::Status WriteArchive(const EntryManifest& manifest, const std::filesystem::path& directory,
                          zip_source_t* buffer) {
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(buffer, ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) return absl::InternalError("libzip cannot create an archive");
  zip_source_keep(buffer);  // Closing `archive` releases one reference.
  const auto make_error = [&] {
    return absl::NotFoundError(
        absl::StrCat("the case's files cannot be read: ", zip_strerror(archive.get())));
  };
  for (const auto& [name, size] : manifest.file_sizes) {
    if (name.starts_with('.')) continue;
    if (!AddArchiveMember(archive.get(), absl::StrCat(manifest.id, "/", name), directory / name))
      return make_error();
  }
  if (zip_close(archive.get()) != 0) return make_error();
  std::ignore = archive.release();  // zip_close() freed it.
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> MakeCaseArchive(const EntryManifest& manifest,
                                            const std::filesystem::path& directory) {
  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> buffer(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  ABSL_RETURN_IF_ERROR(WriteArchive(manifest, directory, buffer.get()));
  zip_stat_t stat;
  if (zip_source_stat(buffer.get(), &stat) == 0 && zip_source_open(buffer.get()) == 0) {
    std::string bytes(stat.size, '\0');
    if (std::cmp_equal(zip_source_read(buffer.get(), bytes.data(), bytes.size()), bytes.size()))
      return bytes;
  }
  return absl::InternalError("libzip cannot read the archive that it wrote");
}

}  // namespace verifyop::server
