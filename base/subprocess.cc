#include "base/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): no macOS header declares it.

namespace verifyop {
namespace {

constexpr size_t kReadBytes = size_t{64} << 10;

void CloseDescriptor(int& fd) {
  if (fd >= 0) close(std::exchange(fd, -1));
}

// Both ends close on exec, so a child inherits only the ends that are duplicated for it.
absl::Status OpenPipe(int& read_fd, int& write_fd) {
  std::array<int, 2> fds = {};
  if (pipe(fds.data()) != 0) return absl::ErrnoToStatus(errno, "cannot open a pipe");
  for (const int fd : fds) fcntl(fd, F_SETFD, FD_CLOEXEC);
  read_fd = fds[0];
  write_fd = fds[1];
  return absl::OkStatus();
}

absl::StatusOr<pid_t> Spawn(std::vector<std::string> arguments, const SubprocessOptions& options,
                            int stdin_fd, int stdout_fd) {
  std::vector<char*> argv(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, stdin_fd, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, stdout_fd, STDOUT_FILENO);
  if (options.merge_stderr_into_stdout) {
    posix_spawn_file_actions_adddup2(&actions, stdout_fd, STDERR_FILENO);
  } else if (!options.stderr_path.empty()) {
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, options.stderr_path.c_str(),
                                     O_WRONLY | O_CREAT | O_TRUNC, 0600);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (options.new_process_group) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot run " + arguments[0]);
  return pid;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subprocess>> Subprocess::Start(std::vector<std::string> arguments,
                                                              const SubprocessOptions& options) {
  std::unique_ptr<Subprocess> process(new Subprocess);
  int child_stdin_fd = -1;
  int child_stdout_fd = -1;
  const absl::Cleanup close_child_ends = [&] {
    CloseDescriptor(child_stdin_fd);
    CloseDescriptor(child_stdout_fd);
  };
  ABSL_RETURN_IF_ERROR(OpenPipe(child_stdin_fd, process->stdin_fd_));
  ABSL_RETURN_IF_ERROR(OpenPipe(process->stdout_fd_, child_stdout_fd));
  ABSL_ASSIGN_OR_RETURN(process->pid_,
                        Spawn(std::move(arguments), options, child_stdin_fd, child_stdout_fd));
  process->has_process_group_ = options.new_process_group;
  return process;
}

Subprocess::~Subprocess() {
  if (pid_ != 0) {
    SendSignal(SIGKILL);
    Wait();
  }
  CloseDescriptor(stdin_fd_);
  CloseDescriptor(stdout_fd_);
}

std::optional<std::string> Subprocess::ReadOutput(std::chrono::milliseconds timeout) {
  pollfd request = {.fd = stdout_fd_, .events = POLLIN};
  if (poll(&request, 1, static_cast<int>(timeout.count())) <= 0) return "";
  std::string bytes(kReadBytes, '\0');
  const ssize_t byte_count = read(stdout_fd_, bytes.data(), bytes.size());
  if (byte_count <= 0) return std::nullopt;
  bytes.resize(byte_count);
  return bytes;
}

// Unbuffered, so that it can alternate with ReadOutput(). The lines are few and short.
std::optional<std::string> Subprocess::ReadLine() {
  std::string line;
  while (true) {
    char byte = 0;
    const ssize_t byte_count = read(stdout_fd_, &byte, 1);
    if (byte_count < 0 && errno == EINTR) continue;
    if (byte_count <= 0 && line.empty()) return std::nullopt;
    if (byte_count <= 0 || byte == '\n') return line;
    line += byte;
  }
}

void Subprocess::CloseStdin() { CloseDescriptor(stdin_fd_); }

// A reaped child's pid may already belong to another process.
void Subprocess::SendSignal(int signal) {
  if (!exit_status_) kill(has_process_group_ ? -pid_ : pid_, signal);
}

std::optional<int> Subprocess::PollExitStatus() {
  if (!exit_status_) Reap(WNOHANG);
  return exit_status_;
}

int Subprocess::Wait() {
  while (!exit_status_) Reap(0);
  return *exit_status_;
}

void Subprocess::Reap(int waitpid_options) {
  int status = 0;
  const pid_t reaped = waitpid(pid_, &status, waitpid_options);
  if (reaped == 0 || (reaped < 0 && errno == EINTR)) return;
  // Where SIGCHLD is ignored, the kernel reaps the child and `status` stays 0.
  exit_status_ = WIFSIGNALED(status) ? kSignalStatusBase + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace verifyop
