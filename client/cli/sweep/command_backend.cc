#include "client/cli/sweep/command_backend.h"

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/sweep/process.h"
#include "client/cli/tensor_files/tensor_file.h"
#include "verifyop/file_writer.h"
#include "verifyop/recorder.h"

namespace verifyop::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kExitDeclined = 77;      // The skip status of Automake, Meson and CTest.
constexpr int kExitSetupFailed = 125;  // As in `git bisect run`. Shells use 126 and 127.

absl::Status ReadOutputs(const fs::path& directory, std::vector<Tensor>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!HasValues(outputs[i])) continue;
    files::TensorFile file = {.path = directory / json::FileName("actual", i)};
    if (IsStoredAsBits(outputs[i].dtype)) file.dtype = outputs[i].dtype;
    ABSL_ASSIGN_OR_RETURN(outputs[i], files::ReadTensor(file));
  }
  return absl::OkStatus();
}

std::string GetLastLine(std::string_view output) {
  constexpr size_t kMaxLength = 300;
  output = absl::StripAsciiWhitespace(output);
  return std::string(output.substr(output.rfind('\n') + 1, kMaxLength));
}

Ran InterpretProcessResult(const ProcessResult& process_result,
                           std::chrono::duration<double> timeout) {
  const std::string last_line = GetLastLine(process_result.output);
  const std::string message_suffix = last_line.empty() ? "." : ": " + last_line;
  if (InterruptGuard::WasInterrupted()) return Ran::Stopped("the sweep was interrupted");
  if (process_result.signal) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread calls it.
    return Ran::Crashed(absl::StrCat("The command died of signal ", *process_result.signal, " (",
                                     strsignal(*process_result.signal), ")", message_suffix));
  }
  if (!process_result.exit_status)
    return Ran::Hung(absl::StrCat("The command had not ended after ", timeout.count(), " s."));
  const int status = *process_result.exit_status;
  if (status == 0) return Ran::Done();
  if (status == kExitDeclined) return Ran::Declined(last_line);
  if (status >= kExitSetupFailed && status < 128)
    return Ran::Stopped(
        absl::StrCat("the command could not run (exit status ", status, ")", message_suffix));
  return Ran::Crashed(absl::StrCat("The command exited with status ", status, message_suffix));
}

absl::StatusOr<Ran> RunTrialInDirectory(const fs::path& root, const std::string& command,
                                        std::chrono::duration<double> timeout, Trial& trial,
                                        const TrialFileWriter& write_more_files) {
  ABSL_ASSIGN_OR_RETURN(const fs::path directory, WriteTrial(trial, root));
  if (write_more_files) {
    ABSL_RETURN_IF_ERROR(write_more_files(directory));
  }
  ABSL_ASSIGN_OR_RETURN(const ProcessResult process_result,
                        RunCommand(command, directory, timeout));
  Ran run_result = InterpretProcessResult(process_result, timeout);
  if (run_result.status == Ran::Status::kDone) {
    const absl::Status read = ReadOutputs(directory, trial.item.actual);
    if (!read.ok())
      run_result = Ran::Crashed(
          absl::StrCat("The command left no output that can be read: ", read.message()));
  }
  run_result.log = process_result.output;
  return run_result;
}

}  // namespace

std::string FormatTrialJson(const Trial& trial) {
  const std::vector<int64_t> constants(trial.constant_inputs.begin(), trial.constant_inputs.end());
  return json::Object({{"constant_inputs", json::Numbers(constants)}}) + "\n";
}

absl::StatusOr<fs::path> WriteTrial(const Trial& trial, const fs::path& root) {
  Recording recording = Recorder(root).Begin(trial.item);
  recording.Attach("trial.json", FormatTrialJson(trial));
  if (!trial.onnx_model.empty()) recording.Attach("model.onnx", trial.onnx_model);
  if (!recording.Finish(trial.item.actual)) return absl::UnknownError(recording.error());
  return recording.folder();
}

Ran RunTrialCommand(const std::string& command, std::chrono::duration<double> timeout, Trial& trial,
                    const TrialFileWriter& write_more_files) {
  std::error_code ignored;
  std::string root = fs::temp_directory_path(ignored) / "verifyop-XXXXXX";
  if (mkdtemp(root.data()) == nullptr)
    return Ran::Stopped(std::string(absl::ErrnoToStatus(errno, "cannot create " + root).message()));
  const absl::Cleanup remove = [&] { fs::remove_all(root, ignored); };
  const absl::StatusOr<Ran> run_result =
      RunTrialInDirectory(fs::absolute(root), command, timeout, trial, write_more_files);
  return run_result.ok() ? *run_result : Ran::Stopped(std::string(run_result.status().message()));
}

}  // namespace verifyop::cli
