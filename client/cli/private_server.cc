#include "client/cli/private_server.h"

#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <system_error>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace verifyop::cli {
namespace {

// Plain arrays, because a signal handler reads them.
using SocketPath = std::array<char, sizeof(sockaddr_un::sun_path)>;
SocketPath socket_directory;
SocketPath socket_file;

void RemoveSocket() {
  unlink(socket_file.data());
  rmdir(socket_directory.data());
}

extern "C" void RemoveSocketAndReraise(int signal) {
  RemoveSocket();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

absl::Status CreateSocketDirectory() {
  std::error_code error;
  std::string directory = std::filesystem::temp_directory_path(error) / "verifyop-XXXXXX";
  // The socket path must fit in sun_path, and must need no escaping in gRPC's target URI.
  const bool usable = !error && directory.size() + 3 < socket_file.size() &&
                      directory.starts_with('/') &&
                      directory.find_first_of("%?#, ") == std::string::npos;
  if (!usable) directory = "/tmp/verifyop-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr)
    return absl::ErrnoToStatus(errno, "cannot create " + directory);
  socket_directory = socket_file = {};
  directory.copy(socket_directory.data(), directory.size());
  (directory + "/s").copy(socket_file.data(), socket_file.size() - 1);
  for (const int signal : {SIGHUP, SIGINT, SIGPIPE, SIGTERM}) {
    if (std::signal(signal, RemoveSocketAndReraise) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  return absl::OkStatus();
}

std::filesystem::path GetServerPath() {
  std::array<char, PATH_MAX> self = {"/proc/self/exe"};
#ifdef __APPLE__
  uint32_t size = self.size();
  _NSGetExecutablePath(self.data(), &size);
#endif
  std::error_code ignored;
  return std::filesystem::canonical(self.data(), ignored).replace_filename("verifyop-server");
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateServer>> PrivateServer::Start() {
  ABSL_RETURN_IF_ERROR(CreateSocketDirectory());
  std::unique_ptr<PrivateServer> server(new PrivateServer);
  server->address_ = absl::StrCat("unix:", socket_file.data());
  ABSL_ASSIGN_OR_RETURN(
      server->process_,
      Subprocess::Start({GetServerPath(), "--listen", server->address_, "--metrics-listen", "off",
                         "--log-level", "error", "--exit-with-stdin"}),
      _.SetPrepend() << "no --server is named: ");
  while (const std::optional<std::string> line = server->process_->ReadLine()) {
    if (line->contains("listening on ")) return server;
  }
  return absl::UnavailableError("verifyop-server exited before it started listening");
}

// The server has no state that needs a graceful exit.
PrivateServer::~PrivateServer() {
  process_.reset();
  RemoveSocket();
}

}  // namespace verifyop::cli
