// Converts core reports, tensors and operator descriptions to protos.

#ifndef VERIFYOP_SERVER_RPC_TO_PROTO_H_
#define VERIFYOP_SERVER_RPC_TO_PROTO_H_

#include <vector>

#include "server/catalog/catalog.h"
#include "server/report/report.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop::server {

// The reference tensors of `report` must be materialized. They are copied into `proto` or, if
// `streamed_tensors` is not null, appended to it.
void Encode(const core::Report& report, v1::VerifyOpResponse& proto,
            std::vector<core::Tensor>* streamed_tensors = nullptr);

// An absent tensor leaves the message empty, and a placeholder leaves it without data.
void Encode(const core::Tensor& tensor, v1::Tensor& proto);

// Changes the dtype and shape of `proto` from those of a real view to those of the complex tensor.
template <typename Proto>
void DeclareComplex(Proto& proto) {
  proto.set_dtype(static_cast<v1::DataType>(GetComplexDType(static_cast<DType>(proto.dtype()))));
  proto.mutable_shape()->RemoveLast();
}

void Encode(const core::OpSpec& spec, v1::OpSpec& proto);

void Encode(const core::OpInfo& op, v1::OpInfo& proto);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_TO_PROTO_H_
