// Parsers for each tensor file format. Their errors do not include the file name.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_FORMATS_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_FORMATS_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/tensor_file.h"
#include "verifyop/tensor.h"

namespace verifyop::files {

// Supports every .npy version, both byte orders, and C or Fortran order. Untyped two-byte elements,
// which is how NumPy saves bfloat16, require `stated_dtype`.
absl::StatusOr<Tensor> ParseNpy(const SharedBytes& bytes, std::optional<DType> stated_dtype);

// An empty `name` selects the tensor of an archive that has exactly one.
absl::StatusOr<Tensor> ParseNpz(const SharedBytes& bytes, std::string_view name,
                                std::optional<DType> stated_dtype);
absl::StatusOr<Tensor> ParseSafetensors(const SharedBytes& bytes, std::string_view name);
absl::StatusOr<std::vector<NamedTensor>> ParseAllNpzTensors(const SharedBytes& bytes);
absl::StatusOr<std::vector<NamedTensor>> ParseAllSafetensors(const SharedBytes& bytes);

// Parses a serialised onnx.TensorProto.
absl::StatusOr<NamedTensor> ParseOnnxTensor(const SharedBytes& bytes);

// Parses one printed tensor, which log text may surround. The dtype is `file.dtype`, else the
// printed dtype, else inferred from the values. The tensor is marked `flat` unless the text gives
// its shape.
absl::StatusOr<Tensor> ParseTextDump(std::string_view bytes, const TensorFile& file);

// Returns the index of `name` in `names`. An empty `name` selects the only member.
absl::StatusOr<size_t> FindArchiveMember(const std::vector<std::string>& names,
                                         std::string_view name);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_FORMATS_H_
