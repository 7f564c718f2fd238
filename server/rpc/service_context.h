// The dependencies shared by all RPC handlers.

#ifndef VERIFYOP_SERVER_RPC_SERVICE_CONTEXT_H_
#define VERIFYOP_SERVER_RPC_SERVICE_CONTEXT_H_

#include <optional>
#include <string>

#include "server/admission/admission.h"
#include "server/metrics/metrics.h"
#include "server/rpc/checker.h"
#include "server/rpc/tokens.h"

namespace verifyop::server {

class FailureStore;

struct ServiceContext {
  AdmissionController& admission;
  CheckExecutor& executor;
  ServerMetrics& metrics;
  std::optional<BearerTokens> tokens;        // If unset, calls need no token.
  std::string process_id;                    // Prefix of each request id.
  FailureStore* store = nullptr;             // If null, nothing is stored.
  std::optional<BearerTokens> store_tokens;  // Those that may read `store`. Required with it.
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_SERVICE_CONTEXT_H_
