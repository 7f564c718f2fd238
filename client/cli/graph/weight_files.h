// Reads the weight files that a model refers to.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_WEIGHT_FILES_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_WEIGHT_FILES_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "client/cli/tensor_files/bytes.h"

namespace verifyop::cli {

// Returns the `length` bytes at `offset` of `bytes`, or an error if they are out of range.
absl::StatusOr<files::SharedBytes> SliceBytes(files::SharedBytes bytes, uint64_t offset,
                                              uint64_t length);

// The model chooses the paths, and their contents are sent to a server and written to saved cases,
// so paths are restricted to the model's directory.
class WeightFiles {
 public:
  explicit WeightFiles(std::filesystem::path model_path) : model_path_(std::move(model_path)) {}

  // Memory-maps the file at `location`, relative to the model. Errors do not include `location`.
  absl::StatusOr<files::SharedBytes> MapFile(const std::string& location);
  absl::StatusOr<files::SharedBytes> MapRange(const std::string& location, uint64_t offset,
                                              uint64_t length);

 private:
  std::filesystem::path model_path_;
  std::map<std::string, files::SharedBytes> files_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_WEIGHT_FILES_H_
