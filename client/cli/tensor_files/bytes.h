// Memory-mapped file contents, and helpers for the file readers' error messages.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_BYTES_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_BYTES_H_

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "verifyop/tensor.h"

namespace verifyop::files {

struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

SharedBytes MakeSharedBytes(std::string text);

// Memory-maps `path`, so reading one tensor of a large archive loads only that tensor. An error
// does not include `path`; add it with AnnotateStatus.
absl::StatusOr<SharedBytes> ReadBytes(const std::filesystem::path& path);

// Returns a tensor that shares `bytes`, or an error if their size does not match the layout.
absl::StatusOr<Tensor> MakeTensorView(SharedBytes bytes, DType dtype, Shape shape,
                                      Shape strides = {});

// Like MakeTensorView(), but the elements of a sub-byte `dtype` are bit-packed, and are copied.
absl::StatusOr<Tensor> ReadBitPackedTensor(SharedBytes bytes, DType dtype, Shape shape);

// Returns `status` with "`context`: " prepended to its message.
absl::Status AnnotateStatus(std::string_view context, const absl::Status& status);

template <typename T>
absl::StatusOr<T> AnnotateStatus(std::string_view context, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return AnnotateStatus(context, result.status());
}

// Returns `text` truncated, escaped and quoted, for an error message.
std::string QuoteExcerpt(std::string_view text);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_BYTES_H_
