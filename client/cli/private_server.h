#ifndef VERIFYOP_CLIENT_CLI_PRIVATE_SERVER_H_
#define VERIFYOP_CLIENT_CLI_PRIVATE_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/subprocess.h"

namespace verifyop::cli {

// Runs the verifyop-server beside this program, on a Unix socket that only this user can reach.
// The server ends with this object or with this process. At most one instance may exist at a time.
class PrivateServer {
 public:
  // Returns once the server is listening.
  static absl::StatusOr<std::unique_ptr<PrivateServer>> Start();

  PrivateServer(const PrivateServer&) = delete;
  PrivateServer& operator=(const PrivateServer&) = delete;
  ~PrivateServer();

  const std::string& address() const { return address_; }

 private:
  PrivateServer() = default;

  std::string address_;
  std::unique_ptr<Subprocess> process_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_PRIVATE_SERVER_H_
