// The engines available to a check, and its estimated cost.

#ifndef VERIFYOP_SERVER_VERIFY_RESOURCES_H_
#define VERIFYOP_SERVER_VERIFY_RESOURCES_H_

#include <functional>
#include <string>

#include "engines/engine.h"
#include "server/verify/lower_request.h"

namespace verifyop::core {

struct CheckResources {
  Engine* cpu = nullptr;
  Engine* gpu = nullptr;               // Null if no GPU is available.
  std::string gpu_unavailable_reason;  // Set if `gpu` is null.
  // Polled from any thread. Once it is true, the check ends with CANCELLED.
  std::function<bool()> cancelled = [] { return false; };
};

// The fields are doubles because the cost of a small request can overflow an integer.
struct RequestCost {
  double bytes = 0;         // Peak memory, the request's own tensors included.
  double operations = 0;    // Multiply-adds or element visits for one engine.
  double result_bytes = 0;  // One engine's outputs, as a reply returns them.
};

// Estimates the cost of a request from its first interpretation, without allocating results.
RequestCost EstimateRequestCost(const LoweredRequest& lowered);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_VERIFY_RESOURCES_H_
