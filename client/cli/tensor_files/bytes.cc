#include "client/cli/tensor_files/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "base/errors.h"

namespace verifyop::files {
namespace {

absl::Status ErrnoError() { return InvalidArgumentError(std::generic_category().message(errno)); }

}  // namespace

SharedBytes MakeSharedBytes(std::string text) {
  auto buffer = std::make_shared<const std::string>(std::move(text));
  return {*buffer, buffer};
}

absl::StatusOr<SharedBytes> ReadBytes(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return ErrnoError();
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  struct stat file_info = {};
  if (fstat(descriptor, &file_info) != 0) return ErrnoError();
  if (!S_ISREG(file_info.st_mode)) return InvalidArgumentError("not a regular file");
  const auto size = static_cast<size_t>(file_info.st_size);
  if (size == 0) return SharedBytes{};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return ErrnoError();
  return SharedBytes{{static_cast<const char*>(start), size},
                     std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); })};
}

absl::StatusOr<Tensor> MakeTensorView(SharedBytes bytes, DType dtype, Shape shape, Shape strides) {
  Tensor tensor(dtype, bytes.view.data(), bytes.view.size(), std::move(shape), std::move(strides));
  tensor.owner = std::move(bytes.owner);
  if (const auto problem = TensorProblem(tensor)) return InvalidArgumentError(*problem);
  return tensor;
}

absl::StatusOr<Tensor> ReadBitPackedTensor(SharedBytes bytes, DType dtype, Shape shape) {
  if (!IsSubByte(dtype) || !IsValidShape(shape))
    return MakeTensorView(std::move(bytes), dtype, std::move(shape));
  if (auto tensor = Tensor::FromBitPacked(dtype, bytes.view.data(), bytes.view.size(), shape))
    return *std::move(tensor);
  return InvalidArgumentError("shape ", ToString(shape), " of packed ", Name(dtype), " needs ",
                              GetPackedSize(dtype, ElementCount(shape)),
                              " bytes, but the data has ", bytes.view.size());
}

absl::Status AnnotateStatus(std::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

std::string QuoteExcerpt(std::string_view text) {
  constexpr size_t kMaxLength = 60;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kMaxLength)),
                      text.size() > kMaxLength ? "...\"" : "\"");
}

}  // namespace verifyop::files
