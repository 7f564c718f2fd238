// Writes case directories for `verifyop check`. Header-only C++17, with no dependencies.
//
//   verifyop::Recorder recorder("/data/local/tmp/cases");
//   verifyop::Recording recording = recorder.Record({op, {x, w}, {y}});
//   if (!recording.ok()) Log(recording.error());

#ifndef VERIFYOP_RECORDER_H_
#define VERIFYOP_RECORDER_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

#include "verifyop/case.h"
#include "verifyop/case_json.h"
#include "verifyop/file_writer.h"
#include "verifyop/tensor.h"

namespace verifyop {

// A case directory has this suffix until it is completely written, so that a case truncated by a
// crash is never judged.
inline constexpr std::string_view kUnfinishedSuffix = ".partial";

// A case directory that is being written. After an error, later calls have no effect.
class [[nodiscard]] Recording {
 public:
  bool ok() const { return error_.empty(); }
  const std::string& error() const { return error_; }

  // The path of the case directory after Finish().
  const std::filesystem::path& folder() const { return directory_; }

  // Writes an additional file that is not part of the case, such as a log.
  void Attach(const std::string& name, std::string_view text) {
    if (ok()) error_ = WriteFile(GetPartialDirectory() / name, {text});
  }

  void Attach(const std::string& name, const Tensor& tensor) {
    if (ok()) error_ = TensorProblem(tensor).value_or("");
    if (ok() && HasValues(tensor)) error_ = WriteNpy(GetPartialDirectory() / name, tensor);
  }

  // Writes the device's outputs and renames the directory to its final name. Returns ok().
  bool Finish(std::vector<Tensor> actual) {
    if (ok()) error_ = CaseProblem({{}, {}, actual}).value_or("");
    case_.actual = std::move(actual);
    AttachTensors("actual", case_.actual);
    Attach("case.json", json::CaseObject(case_));
    std::error_code error_code;
    if (ok()) std::filesystem::rename(GetPartialDirectory(), directory_, error_code);
    if (error_code) error_ = "cannot finish " + directory_.string() + ": " + error_code.message();
    return ok();
  }

 private:
  friend class Recorder;

  explicit Recording(Case test_case)
      : case_(std::move(test_case)), error_(CaseProblem(case_).value_or("")) {
    case_.actual.clear();
  }

  std::filesystem::path GetPartialDirectory() const {
    return std::filesystem::path(directory_) += kUnfinishedSuffix;
  }

  // Creates the partial directory for `directory`. Returns false if another recorder, possibly in
  // another process, has taken that name. Other failures set `error_` and return true.
  bool TryReserveDirectory(std::filesystem::path directory) {
    directory_ = std::move(directory);
    std::error_code error_code;
    std::filesystem::create_directories(directory_.parent_path(), error_code);
    if (!error_code && !std::filesystem::create_directory(GetPartialDirectory(), error_code) &&
        (!error_code || error_code == std::errc::file_exists)) {
      return false;
    }
    if (!error_code && std::filesystem::exists(directory_, error_code)) {
      std::filesystem::remove(GetPartialDirectory(), error_code);
      return false;
    }
    if (error_code) error_ = "cannot create " + directory_.string() + ": " + error_code.message();
    return true;
  }

  void AttachTensors(const std::string& role, const std::vector<Tensor>& tensors) {
    for (size_t i = 0; i < tensors.size(); ++i) Attach(json::FileName(role, i), tensors[i]);
  }

  void AttachAttributes(const std::string& role, const Op& op) {
    std::vector<Tensor> attributes;
    for (const auto& [name, attribute] : op.attributes) {
      const auto* tensor = std::get_if<Tensor>(&attribute.value);
      attributes.push_back(tensor != nullptr ? *tensor : Tensor());
    }
    AttachTensors(role, attributes);
  }

  void WriteInputs() {
    Attach("case.json", json::CaseObject(case_));
    AttachTensors("input", case_.inputs);
    AttachAttributes("attribute", case_.op);
    const std::vector<Node>& nodes = case_.stretch.nodes;
    for (size_t i = 0; i < nodes.size(); ++i) AttachAttributes(json::AttributeRole(i), nodes[i].op);
  }

  Case case_;
  std::string error_;
  std::filesystem::path directory_;
};

// Writes cases as ROOT/0001-LABEL, ROOT/0002-LABEL... and never overwrites one. Thread-safe.
class Recorder {
 public:
  explicit Recorder(std::filesystem::path root) : root_(std::move(root)) {
    std::error_code error_code;  // The first recording reports an unusable `root`.
    for (std::filesystem::directory_iterator entry(root_, error_code), end;
         !error_code && entry != end; entry.increment(error_code)) {
      const std::string name = entry->path().filename().string().substr(0, 9);
      last_sequence_number_ =
          std::max<int64_t>(last_sequence_number_, std::strtoll(name.c_str(), nullptr, 10));
    }
  }

  // Writes everything but the outputs. Call it before running an operator that works in place or
  // may crash, then call Finish. The label defaults to the operator's name.
  Recording Begin(const Case& test_case, std::string_view label = {}) {
    Recording recording(test_case);
    const std::string name = SafeName(label.empty() ? test_case.op.name : label);
    while (recording.ok() &&
           !recording.TryReserveDirectory(root_ / (NextSequenceNumber() + "-" + name))) {
    }
    recording.WriteInputs();
    return recording;
  }

  // Like Begin, but writes to `directory`, which must not exist.
  static Recording BeginAt(const std::filesystem::path& directory, const Case& test_case) {
    Recording recording(test_case);
    if (recording.ok() && !recording.TryReserveDirectory(directory))
      recording.error_ = directory.string() + " exists";
    recording.WriteInputs();
    return recording;
  }

  // Writes a whole case.
  Recording Record(const Case& test_case, std::string_view label = {}) {
    Recording recording = Begin(test_case, label);
    recording.Finish(test_case.actual);
    return recording;
  }

  // Returns `label` sanitized for use as one path component.
  static std::string SafeName(std::string_view label) {
    std::string name(label.substr(0, 100));
    for (char& c : name) {
      const bool is_alphanumeric =
          (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
      if (!is_alphanumeric && c != '-') c = '_';
    }
    return name;
  }

 private:
  std::string NextSequenceNumber() {
    const std::string digits = std::to_string(++last_sequence_number_);
    return std::string(4 - std::min<size_t>(digits.size(), 4), '0') + digits;
  }

  std::filesystem::path root_;
  std::atomic<int64_t> last_sequence_number_{0};
};

}  // namespace verifyop

#endif  // VERIFYOP_RECORDER_H_
