// Loads a Case from case.json or from command-line flags.

#ifndef VERIFYOP_CLIENT_CLI_CASES_CASE_FILE_H_
#define VERIFYOP_CLIENT_CLI_CASES_CASE_FILE_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/tensor_files/json.h"
#include "verifyop/case.h"

namespace verifyop::files {

absl::StatusOr<Case> ReadCaseFile(const std::filesystem::path& path);

absl::StatusOr<Device> ParseDevice(const Json& json);
absl::StatusOr<Precision> ParsePrecision(std::string_view name);
absl::StatusOr<ApproximationSet> ParseApproximations(const std::vector<std::string>& names);

// The command-line flags that describe a single case.
struct CaseFlags {
  std::string dialect;
  std::string op;
  int opset = 0;
  std::string attributes_file;
  std::vector<std::string> attributes;  // "NAME=VALUE"
  std::vector<std::string> inputs;      // In ParseTensorFlag's syntax.
  std::vector<std::string> actual;
};

absl::StatusOr<Case> LoadCaseFromFlags(const CaseFlags& flags);

// Takes the operator and weights from the ONNX model at `path`, and other tensors from `flags`.
absl::StatusOr<Case> LoadCaseFromModel(const std::filesystem::path& path, const CaseFlags& flags);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_CASES_CASE_FILE_H_
