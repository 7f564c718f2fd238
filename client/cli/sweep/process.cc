#include "client/cli/sweep/process.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <memory>
#include <thread>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/subprocess.h"

namespace verifyop::cli {
namespace {

constexpr size_t kMaxOutputBytes = size_t{64} << 10;
constexpr int kMaxStandardSignal = 31;
constexpr std::array kInterruptSignals = {SIGHUP, SIGINT, SIGTERM};

std::atomic<bool> interrupted = false;
std::array<void (*)(int), kInterruptSignals.size()> previous_handlers;

extern "C" void RecordInterrupt(int /*signal*/) { interrupted = true; }

absl::StatusOr<std::unique_ptr<Subprocess>> StartShell(const std::string& command,
                                                       const std::string& argument) {
  const bool uses_argument = command.contains("$1") || command.contains("${1");
  const std::string script =
      absl::StrCat(absl::StripTrailingAsciiWhitespace(command), uses_argument ? "" : " \"$1\"");
  return Subprocess::Start({"/bin/sh", "-c", script, "/bin/sh", argument},
                           {.merge_stderr_into_stdout = true, .new_process_group = true});
}

// Appends what `process` prints within `timeout`, and keeps the last kMaxOutputBytes of `output`.
void CollectOutput(Subprocess& process, std::chrono::milliseconds timeout, std::string& output) {
  const std::optional<std::string> bytes = process.ReadOutput(timeout);
  // A closed pipe returns at once, so the caller's loop would spin.
  if (!bytes) std::this_thread::sleep_for(std::chrono::microseconds(100));
  output += bytes.value_or("");
  if (output.size() > kMaxOutputBytes) output.erase(0, output.size() - kMaxOutputBytes);
}

}  // namespace

InterruptGuard::InterruptGuard() {
  for (size_t i = 0; i < kInterruptSignals.size(); ++i) {
    previous_handlers[i] = std::signal(kInterruptSignals[i], RecordInterrupt);
    if (previous_handlers[i] == SIG_IGN) std::signal(kInterruptSignals[i], SIG_IGN);
  }
}

InterruptGuard::~InterruptGuard() {
  for (size_t i = 0; i < kInterruptSignals.size(); ++i) {
    std::signal(kInterruptSignals[i], previous_handlers[i]);
  }
}

bool InterruptGuard::WasInterrupted() { return interrupted; }

absl::StatusOr<ProcessResult> RunCommand(const std::string& command, const std::string& argument,
                                         std::chrono::duration<double> timeout) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Subprocess> shell, StartShell(command, argument));
  shell->CloseStdin();

  // The end of the output does not mark the exit: a daemon, such as adb's, keeps the pipe open.
  ProcessResult result;
  const auto start = std::chrono::steady_clock::now();
  while (!shell->PollExitStatus()) {
    if (interrupted || std::chrono::steady_clock::now() - start > timeout) return result;
    CollectOutput(*shell, std::chrono::milliseconds(20), result.output);
  }
  CollectOutput(*shell, std::chrono::milliseconds(0), result.output);
  const int status = shell->Wait();
  const int signal = status - Subprocess::kSignalStatusBase;
  if (signal > 0 && signal <= kMaxStandardSignal) {
    result.signal = signal;
  } else {
    result.exit_status = status;
  }
  return result;
}

}  // namespace verifyop::cli
