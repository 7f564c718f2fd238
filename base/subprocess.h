// A child process, on POSIX.

#ifndef VERIFYOP_BASE_SUBPROCESS_H_
#define VERIFYOP_BASE_SUBPROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace verifyop {

struct SubprocessOptions {
  // Where stderr goes. By default it is inherited.
  bool merge_stderr_into_stdout = false;
  std::string stderr_path;
  // Signals then reach the child's descendants too, and the terminal's Ctrl-C reaches neither.
  bool new_process_group = false;
};

// A child whose stdin and stdout are pipes. The destructor kills it if it still runs.
// Not thread-safe.
class Subprocess {
 public:
  // Wait() returns this plus the signal's number for a child that a signal ended, as a shell does.
  static constexpr int kSignalStatusBase = 128;

  // Searches PATH for `arguments[0]` unless it contains a slash.
  static absl::StatusOr<std::unique_ptr<Subprocess>> Start(std::vector<std::string> arguments,
                                                           const SubprocessOptions& options = {});

  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  // Returns the next bytes of stdout: empty if none arrive within `timeout`, nullopt at its end.
  std::optional<std::string> ReadOutput(std::chrono::milliseconds timeout);
  // Blocks for the next line of stdout, and returns it without the newline; nullopt at its end.
  std::optional<std::string> ReadLine();

  void CloseStdin();
  void SendSignal(int signal);

  // Returns the exit status, or nullopt while the child runs.
  std::optional<int> PollExitStatus();
  // Blocks until the child exits, and returns its exit status.
  int Wait();

 private:
  Subprocess() = default;

  void Reap(int waitpid_options);

  pid_t pid_ = 0;  // 0 until the child has started.
  bool has_process_group_ = false;
  int stdin_fd_ = -1;
  int stdout_fd_ = -1;
  std::optional<int> exit_status_;
};

}  // namespace verifyop

#endif  // VERIFYOP_BASE_SUBPROCESS_H_
