// NumPy's .npz: a zip archive of .npy files.

#include <zip.h>

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "client/cli/tensor_files/formats.h"

namespace verifyop::files {
namespace {

using ZipArchive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

// Several times the server's default request size limit.
constexpr size_t kMaxMemberBytes = size_t{8} << 30;

absl::StatusOr<ZipArchive> OpenZipArchive(std::string_view bytes) {
  zip_error_t error;
  zip_error_init(&error);
  const absl::Cleanup cleanup = [&] { zip_error_fini(&error); };
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  zip_t* archive = source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (archive != nullptr) return ZipArchive(archive, zip_discard);
  zip_source_free(source);
  return InvalidArgumentError(zip_error_strerror(&error));
}

// Reads member `index` to EOF, where libzip verifies the checksum. Ignores the declared size.
absl::StatusOr<SharedBytes> ExtractZipMember(zip_t* archive, size_t index) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive, index, 0),
                                                               zip_fclose);
  if (!file) return InvalidArgumentError(zip_strerror(archive));
  std::string contents;
  std::array<char, 1 << 16> block;
  while (const zip_int64_t count = zip_fread(file.get(), block.data(), block.size())) {
    if (count < 0) return InvalidArgumentError(zip_file_strerror(file.get()));
    if (contents.size() > kMaxMemberBytes)
      return InvalidArgumentError("the archive member exceeds 8 GiB");
    contents.append(block.data(), count);
  }
  return MakeSharedBytes(std::move(contents));
}

std::vector<std::string> ListMemberNames(zip_t* archive) {
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    const char* member = zip_get_name(archive, i, 0);
    names.emplace_back(absl::StripSuffix(member != nullptr ? member : "", ".npy"));
  }
  return names;
}

absl::StatusOr<Tensor> ParseNpzMember(zip_t* archive, size_t index,
                                      std::optional<DType> stated_dtype) {
  ABSL_ASSIGN_OR_RETURN(const SharedBytes member, ExtractZipMember(archive, index));
  return ParseNpy(member, stated_dtype);
}

}  // namespace

absl::StatusOr<Tensor> ParseNpz(const SharedBytes& bytes, std::string_view name,
                                std::optional<DType> stated_dtype) {
  ABSL_ASSIGN_OR_RETURN(const ZipArchive archive, OpenZipArchive(bytes.view));
  const std::vector<std::string> names = ListMemberNames(archive.get());
  ABSL_ASSIGN_OR_RETURN(const size_t index, FindArchiveMember(names, name));
  return AnnotateStatus(QuoteExcerpt(names[index]),
                        ParseNpzMember(archive.get(), index, stated_dtype));
}

absl::StatusOr<std::vector<NamedTensor>> ParseAllNpzTensors(const SharedBytes& bytes) {
  ABSL_ASSIGN_OR_RETURN(const ZipArchive archive, OpenZipArchive(bytes.view));
  std::vector<NamedTensor> tensors;
  for (const std::string& name : ListMemberNames(archive.get())) {
    tensors.push_back(
        {name, AnnotateStatus(QuoteExcerpt(name),
                              ParseNpzMember(archive.get(), tensors.size(), std::nullopt))});
  }
  return tensors;
}

}  // namespace verifyop::files
