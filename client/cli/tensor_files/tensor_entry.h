// Loads a tensor from its entry in case.json or from a command-line flag.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_TENSOR_ENTRY_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_TENSOR_ENTRY_H_

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/tensor_files/json.h"
#include "client/cli/tensor_files/tensor_file.h"
#include "verifyop/case.h"

namespace verifyop::files {

// `entry` is null, a file name or an object. Paths are relative to `directory`. For a headerless
// file, `declared` supplies the dtype and shape that `entry` omits, and `is_output`.
absl::StatusOr<Tensor> LoadTensorEntry(const Json& entry, const std::filesystem::path& directory,
                                       const TensorFile& declared = {});

// Parses an entry of "intermediates" in case.json.
absl::StatusOr<Intermediate> ParseIntermediateEntry(const Json& entry);

// Converts `flag` to an entry for LoadTensorEntry. `flag` is "none", "shape:1x3x4",
// "FILE[:NAME][:DTYPE][:SHAPE]" or a JSON object.
absl::StatusOr<Json> ParseTensorFlag(std::string_view flag);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_TENSOR_ENTRY_H_
