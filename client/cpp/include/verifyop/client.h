// Checks operators against a verifyop server.
//
//   verifyop::Client client;
//   verifyop::Result result = client.Check({op, {x, w}, {y}});
//   if (!result.matches()) std::cerr << result;

#ifndef VERIFYOP_CLIENT_H_
#define VERIFYOP_CLIENT_H_

#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensor/op_role.h"
#include "verifyop/case.h"
#include "verifyop/result.h"
#include "verifyop/sweep.h"

namespace verifyop {

// An empty or 0 field defaults to the environment variable named beside it.
struct ClientOptions {
  // VERIFYOP_SERVER, else 127.0.0.1:50051. HOST:PORT or unix:PATH. TLS is used when a certificate
  // is named or a token would leave this machine; a prefix of https:// or http:// overrides that.
  // A build without gRPC calls the HTTP endpoint instead, by default at 127.0.0.1:50080.
  std::string server = {};
  std::string token = {};      // VERIFYOP_TOKEN, or the file that VERIFYOP_TOKEN_FILE names.
  std::string ca_file = {};    // VERIFYOP_CA
  std::string cert_file = {};  // VERIFYOP_CERT, for mutual TLS.
  std::string key_file = {};   // VERIFYOP_KEY
  std::string save_dir = {};   // VERIFYOP_SAVE_DIR: where failing cases are saved.
  // VERIFYOP_TIMEOUT, else 120 s and 2 s more for each MiB sent. Retries count toward it.
  double timeout_seconds = 0;
  bool use_environment = true;  // False ignores all the variables above.

  // The retry timeouts for an unreachable server and for a busy one.
  double unreachable_seconds = 5;
  double busy_seconds = 60;
  int max_in_flight = 16;  // CheckAsync blocks while this many checks are pending.
  Device device = {};      // Defaults for the labels that a case leaves empty.
  // Gives this device's model and OS version to a case that has neither. Set it to false if the
  // outputs come from another device.
  bool detect_device = true;
};

// The purpose of a check. Only kTest counts toward alerts. Values match the proto enum.
enum class Purpose : uint8_t { kTest = 1, kSweep, kReplay, kDemo };

// A tensor of the graph, as the framework that the model was converted from computed it.
struct ExpectedTensor {
  std::string name;         // Used only in the text of the comparison.
  uint32_t node_index = 0;  // In Stretch::nodes; 0 for a single operator.
  uint32_t output_index = 0;
  Tensor source;
  Tensor device = {};  // The device's value of the same tensor. Optional.
};

struct CheckOptions {
  bool want_references = false;
  bool want_pictures = false;
  Purpose purpose = Purpose::kTest;
  std::string label = {};  // Used in the directory name of a saved failure.
  // Checks the model's conversion instead of the device. The case must have no `actual` tensor.
  std::vector<ExpectedTensor> expected = {};
  bool quantized_model = false;  // With `expected`: the case is part of a quantized model.
  bool omit_findings = false;    // Skips the diagnosis of outputs that are not a MATCH.
  // Predicts the error of each of `expected`, which must have no `source`, and judges nothing.
  std::optional<SimulationOptions> simulation = {};
};

// An operator that the server supports.
struct OpInfo {
  struct AttributeInfo {
    std::string name;
    std::string type;
    std::string default_value;
    bool required = false;
    std::vector<std::string> choices;
  };

  std::string dialect;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<AttributeInfo> attributes;
  int since_opset = 0;
  std::vector<std::string> engines;
  std::vector<int> shape_only_inputs = {};  // Inputs whose values the result does not depend on.
  OpRole role = OpRole::kNone;
};

struct ListOpsOptions {
  bool omit_engines = false;  // Makes the call faster.
};

struct OpList {
  std::string error;
  std::vector<OpInfo> ops;
  bool has_roles = false;  // False if the server predates `shape_only_inputs` and `role`.
};

// Thread-safe. Copies share one connection, which the first call establishes. Errors, including
// invalid options, are returned as Verdict::kError.
class Client {
 public:
  explicit Client(ClientOptions options = {});

  [[nodiscard]] Result Check(const Case& test_case, const CheckOptions& options = {}) const;

  // The case's buffers must stay unchanged until the future is ready.
  [[nodiscard]] std::future<Result> CheckAsync(Case test_case, CheckOptions options = {}) const;

  // Runs the server's cases through `backend`, one at a time and on this thread. Failures are
  // shrunk and saved.
  [[nodiscard]] SweepReport Sweep(const SweepOptions& options, const Backend& backend) const;

  // Lists the operators of `dialect`, or of all dialects if it is empty.
  [[nodiscard]] OpList ListOps(const std::string& dialect = "",
                               const ListOpsOptions& options = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace verifyop

#endif  // VERIFYOP_CLIENT_H_
