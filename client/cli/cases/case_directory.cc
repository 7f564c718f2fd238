#include "client/cli/cases/case_directory.h"

#include <algorithm>
#include <cstddef>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/errors.h"
#include "client/cli/cases/case_file.h"
#include "client/cli/cases/single_node_case.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/tensor_file.h"
#include "verifyop/recorder.h"

namespace verifyop::files {
namespace {

namespace fs = std::filesystem;

bool PathOrSymlinkExists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool IsOnnxTestDirectory(const fs::path& directory) {
  return PathOrSymlinkExists(directory / "model.onnx") &&
         PathOrSymlinkExists(directory / "test_data_set_0");
}

// Returns an error unless `directory` has a file for each of the model's outputs, or for none.
absl::Status CheckOutputFiles(const fs::path& directory, size_t output_count) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = absl::AsciiStrToLower(entry->path().filename().string());
    if (name.starts_with("output_") && name.ends_with(".pb")) names.insert(name);
  }
  if (names.empty()) return absl::OkStatus();
  for (size_t i = 0; i < output_count; ++i) {
    const std::string name = absl::StrCat("output_", i, ".pb");
    names.erase(name);
    if (!PathOrSymlinkExists(directory / name))
      return InvalidArgumentError((directory / name).string(), " is missing, so output ", i,
                                  " of the model cannot be judged");
  }
  if (names.empty()) return absl::OkStatus();
  return InvalidArgumentError((directory / *names.begin()).string(),
                              " matches no output of the model, which has ", output_count);
}

absl::StatusOr<std::vector<Tensor>> ReadNumberedTensors(const fs::path& directory,
                                                        std::string_view role,
                                                        const cli::Graph& graph) {
  std::vector<Tensor> tensors;
  for (const std::string& name : role == "input" ? graph.inputs : graph.outputs) {
    const TensorFile file = {.path = directory / absl::StrCat(role, "_", tensors.size(), ".pb"),
                             .dtype = graph.declared.at(name).dtype};
    if (role == "output" && !PathOrSymlinkExists(file.path)) {
      tensors.emplace_back();
    } else {
      ABSL_ASSIGN_OR_RETURN(tensors.emplace_back(), ReadTensor(file));
    }
  }
  return tensors;
}

absl::StatusOr<std::vector<Case>> LoadOnnxTest(const fs::path& directory) {
  ABSL_ASSIGN_OR_RETURN(const cli::Graph graph, ReadSingleNodeGraph(directory / "model.onnx"));
  // Count the data sets first, so that a gap in their numbering is an error.
  std::error_code ignored;
  const auto data_set_count =
      std::count_if(fs::directory_iterator(directory, ignored), {}, [](const auto& entry) {
        return entry.path().filename().string().starts_with("test_data_set_") &&
               entry.is_directory();
      });
  std::vector<Case> cases;
  while (cases.empty() || std::ssize(cases) < data_set_count) {
    const fs::path data_set_directory = directory / absl::StrCat("test_data_set_", cases.size());
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                          ReadNumberedTensors(data_set_directory, "input", graph));
    ABSL_RETURN_IF_ERROR(CheckOutputFiles(data_set_directory, graph.outputs.size()));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                          ReadNumberedTensors(data_set_directory, "output", graph));
    ABSL_ASSIGN_OR_RETURN(cases.emplace_back(), MakeSingleNodeCase(graph, inputs, outputs));
  }
  return cases;
}

}  // namespace

bool HasJsonExtension(const fs::path& path) {
  return absl::EqualsIgnoreCase(path.extension().string(), ".json");
}

bool IsUnfinishedCase(const fs::path& directory) {
  return (directory / "").parent_path().extension() == kUnfinishedSuffix;
}

bool IsCaseDirectory(const fs::path& directory) {
  return PathOrSymlinkExists(directory / kCaseFileName) || IsOnnxTestDirectory(directory);
}

fs::path GetCaseSpecPath(const fs::path& path) {
  return HasJsonExtension(path) && !IsCaseDirectory(path) ? path : path / kCaseFileName;
}

std::optional<std::string> ReadSkipReason(const fs::path& path) {
  const absl::StatusOr<SharedBytes> bytes =
      ReadBytes(GetCaseSpecPath(path).replace_filename("skipped.txt"));
  if (!bytes.ok()) return std::nullopt;
  return std::string(absl::StripAsciiWhitespace(bytes->view));
}

absl::StatusOr<std::vector<Case>> LoadCases(const fs::path& path) {
  const fs::path spec = GetCaseSpecPath(path);
  if (IsUnfinishedCase(spec.parent_path())) {
    return absl::DataLossError(
        "this case was cut short before its outputs were recorded, as by a crash, so it is not "
        "judged");
  }
  if (spec == path || PathOrSymlinkExists(spec)) {
    ABSL_ASSIGN_OR_RETURN(Case test_case, ReadCaseFile(spec));
    return std::vector<Case>{std::move(test_case)};
  }
  if (IsOnnxTestDirectory(path)) return LoadOnnxTest(path);
  std::error_code error;
  const fs::directory_iterator listing(path, error);
  return AnnotateStatus(
      path.string(),
      InvalidArgumentError(
          error ? error.message() : "no spec found",
          "; a case is a directory with case.json, or with model.onnx and test_data_set_0"));
}

}  // namespace verifyop::files
