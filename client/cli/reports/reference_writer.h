// Writes the files of --save-reference.

#ifndef VERIFYOP_CLIENT_CLI_REPORTS_REFERENCE_WRITER_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_REFERENCE_WRITER_H_

#include <filesystem>
#include <set>
#include <utility>

#include "absl/status/status.h"
#include "verifyop/result.h"

namespace verifyop::cli {

// Replaces only references that an earlier run wrote, and that nothing depends on. Thread-safe.
class ReferenceWriter {
 public:
  // `input_files` has the canonical paths of the tensor files that this run reads.
  explicit ReferenceWriter(std::set<std::filesystem::path> input_files)
      : input_files_(std::move(input_files)) {}

  // Writes the references in `result`, which is for the case at `case_path`, to `directory`.
  absl::Status Write(const Result& result, const std::filesystem::path& case_path,
                     const std::filesystem::path& directory) const;

 private:
  absl::Status CheckIsReplaceable(const std::filesystem::path& file,
                                  const std::filesystem::path& case_path) const;

  std::set<std::filesystem::path> input_files_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_REFERENCE_WRITER_H_
