// Loads the tensor dumps that a flag refers to, before they are bound to the model's tensors.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_DUMPS_H_
#define VERIFYOP_CLIENT_CLI_MODEL_DUMPS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"
#include "client/cli/tensor_files/tensor_file.h"
#include "verifyop/case.h"

namespace verifyop::cli {

struct Dump {
  enum class NameSource : uint8_t {
    kExplicit,        // From NAME=, or from the file's contents.
    kDirectoryEntry,  // From a file name in a directory, which a dump tool may have mangled.
    kStandaloneFile,  // From the name of a file given alone, or else by position.
  };

  // Reads a headerless dump as `dtype`, or as the float type that its file size implies. Then
  // reshapes a flat tensor to `shape` if the element counts are equal.
  void ResolveDTypeAndShape(std::optional<DType> dtype, const std::optional<Shape>& shape,
                            Precision claimed_precision);
  // Calls RestoreAxisOrder() if `is_channels_last`. Call it after ResolveDTypeAndShape().
  void ResolveAxisOrder(const TensorInfo& expected, const Tensor& reference = {});
  bool is_resolved() const {
    return !headerless && !untyped && !is_channels_last && !(tensor.ok() && tensor->flat);
  }

  std::string origin;  // The path or flag, for messages.
  std::string name;
  NameSource name_source = NameSource::kExplicit;
  std::string file_name;  // The fallback if `name` matches no tensor.
  absl::StatusOr<Tensor> tensor = Tensor();
  bool is_tensor_file = true;  // False for other files in a directory, such as a README.
  std::optional<files::TensorFile> headerless;  // Set until the dtype is known.
  // Likewise, for a file that may hold the bits of a dtype that its format cannot name.
  std::optional<files::TensorFile> untyped;
  bool is_channels_last = false;  // Set until `tensor` is transposed to the model's axis order.
  bool is_shape_inferred = false;
};

// `flag` is a directory, an archive or [NAME=]TENSOR. An unreadable file yields a Dump whose
// `tensor` holds the error.
absl::StatusOr<std::vector<Dump>> FindDumps(const std::string& flag);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_DUMPS_H_
