// Encodes a Case as a VerifyOpRequest.

#ifndef VERIFYOP_CLIENT_CPP_REQUEST_H_
#define VERIFYOP_CLIENT_CPP_REQUEST_H_

#include <cstdint>
#include <vector>

#include "verifyop/case.h"
#include "verifyop/client.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop::client {

// A stream's header, and the large tensors that follow it, which remain in the caller's buffers.
struct Request {
  v1::VerifyOpRequest header;
  std::vector<Tensor> streamed_tensors;  // Packed, in the order that `header` lists them.
  int64_t tensor_bytes = 0;              // Of the inputs and outputs, inline or streamed.
};

// Returns `device`, with its empty labels filled in as `options` says.
Device ResolveDevice(const Device& device, const ClientOptions& options);

// Requires that CaseProblem(test_case) is nullopt.
Request MakeRequest(const Case& test_case, const Device& device, const CheckOptions& options);

// Returns `request` as one message, with the streamed tensors copied inline.
v1::VerifyOpRequest MakeUnaryRequest(const Request& request);

}  // namespace verifyop::client

#endif  // VERIFYOP_CLIENT_CPP_REQUEST_H_
