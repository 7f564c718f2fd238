#include "server/main/listen_guard.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <string>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "base/errors.h"

namespace verifyop::server {
namespace {

bool IsUnixSocketInUse(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int probe = socket(AF_UNIX, SOCK_STREAM, 0);
  const absl::Cleanup close_probe = [=] { close(probe); };
  fcntl(probe, F_SETFL, O_NONBLOCK);
  if (connect(probe, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) return true;
  // Any other error, such as a full backlog or another user's socket, may come from a listener.
  const int error = errno;
  std::error_code ignored;
  return error != ECONNREFUSED && std::filesystem::is_socket(path, ignored);
}

bool IsTcpPortInUse(const ListenAddress& address) {
  // gRPC listens on both IP versions for either wildcard.
  const bool is_wildcard = address.host == "0.0.0.0" || address.host == "[::]";
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  const addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* entries = nullptr;
  if (getaddrinfo(is_wildcard ? nullptr : host.c_str(), std::to_string(address.port).c_str(),
                  &hints, &entries) != 0)
    return false;
  const absl::Cleanup free_entries = [=] { freeaddrinfo(entries); };
  for (const addrinfo* entry = entries; entry != nullptr; entry = entry->ai_next) {
    const int probe = socket(entry->ai_family, SOCK_STREAM, 0);
    const absl::Cleanup close_probe = [=] { close(probe); };
    const int enabled = 1;  // Ignores the connections that a previous server left in TIME_WAIT.
    setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof enabled);
    if (bind(probe, entry->ai_addr, entry->ai_addrlen) != 0 && errno == EADDRINUSE) return true;
  }
  return false;
}

// Locks the directory of `socket_path`, so that two servers that start together cannot both find
// the socket free, and returns its descriptor. Gives up after 2 s: another program may hold a lock.
int LockSocketDirectory(const std::filesystem::path& socket_path) {
  const int directory = open((socket_path.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC);
  for (int attempt = 0; attempt < 200; ++attempt) {
    if (flock(directory, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return directory;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> StartServerIfAddressIsFree(
    const ListenAddress& address, const ListenOptions& options,
    const ServiceContext& service_context) {
  const bool is_unix = !address.socket_path.empty();
  const int directory = is_unix ? LockSocketDirectory(address.socket_path) : -1;
  const absl::Cleanup unlock = [=] {
    if (directory >= 0) close(directory);
  };
  if (is_unix ? IsUnixSocketInUse(address.socket_path)
              : address.port != 0 && IsTcpPortInUse(address)) {
    return InvalidArgumentError("cannot listen on ", address.ToString(),
                                ": it is in use by another process (--listen)");
  }
  return Server::Start(options, service_context);
}

}  // namespace verifyop::server
