// Decodes response protos into the client's types.

#ifndef VERIFYOP_CLIENT_CPP_REPLY_H_
#define VERIFYOP_CLIENT_CPP_REPLY_H_

#include <memory>

#include "verifyop/client.h"
#include "verifyop/result.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop::client {

// The result's reference tensors view the reply, and keep it alive.
Result Decode(const std::shared_ptr<const v1::VerifyOpResponse>& reply);

// Returns a view of the data in `wire`, which `owner` keeps alive.
Tensor Decode(const v1::Tensor& wire, const std::shared_ptr<const void>& owner);

// Decodes the operator of a sweep case. Only numeric, bool and string attributes are supported.
Op Decode(const v1::OpSpec& wire);

OpList Decode(const v1::ListOpsResponse& reply);

}  // namespace verifyop::client

#endif  // VERIFYOP_CLIENT_CPP_REPLY_H_
