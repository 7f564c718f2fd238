// Reads a tensor from a file in any supported format.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_TENSOR_FILE_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_TENSOR_FILE_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "verifyop/tensor.h"

namespace verifyop::files {

// A tensor file's path, and metadata that its format may not store.
struct TensorFile {
  std::filesystem::path path;
  std::string name;  // Of an archive member.
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  Shape strides;
  bool is_output = false;  // The tensor is only judged, and no operator reads it.
};

// Accepts both "f32" and NumPy's "float32".
std::optional<DType> ParseDTypeName(std::string_view name);

// Selects the format by the extension of `file.path`. Errors include the path.
absl::StatusOr<Tensor> ReadTensor(const TensorFile& file);

struct NamedTensor {
  std::string name;  // Empty if the format has none.
  absl::StatusOr<Tensor> tensor;
};

// Reads every tensor of a file whose format has a header. Errors include `path`.
absl::StatusOr<std::vector<NamedTensor>> ReadTensors(const std::filesystem::path& path);

// These predicates test only the extension of `path`.
bool IsTensorFile(const std::filesystem::path& path);
bool IsArchive(const std::filesystem::path& path);
bool IsRaw(const std::filesystem::path& path);
// Whether the format stores only values, with no dtype or shape.
bool IsHeaderless(const std::filesystem::path& path);

// Returns `tensor` with the dtype, shape and strides of `file`, or an error if they conflict.
absl::StatusOr<Tensor> ApplyFileMetadata(Tensor tensor, const TensorFile& file);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_TENSOR_FILE_H_
