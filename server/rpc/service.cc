#include "server/rpc/service.h"

#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "grpcpp/support/method_handler.h"
#include "server/rpc/grpc_call.h"
#include "server/rpc/handlers.h"

namespace verifyop::server {
namespace {

template <typename Request, typename Response>
absl::Status ServeUnary(UnaryHandler<Request, Response> handler, GrpcCall& call) {
  std::remove_const_t<Request> request;
  ABSL_RETURN_IF_ERROR(call.ReceiveRequest(request));
  Response response;
  ABSL_RETURN_IF_ERROR(handler(call, request, response));
  return call.SendFinalMessage(response);
}

absl::Status ServeVerifyOpStream(GrpcCall& call) {
  v1::VerifyOpStreamRequest first_message;
  ABSL_RETURN_IF_ERROR(call.ReceiveRequest(first_message));
  if (!first_message.has_header())
    return InvalidArgumentError("the stream's first message must be the header");
  const v1::VerifyOpRequest& header = first_message.header();
  ABSL_ASSIGN_OR_RETURN(const std::vector streamed,
                        AdmitStreamedCheck(call, header, ReferenceTransfer::kChunks));
  v1::VerifyOpStreamResponse reply;
  reply.mutable_admitted();
  ABSL_RETURN_IF_ERROR(call.SendMessage(reply));

  ABSL_ASSIGN_OR_RETURN(const std::vector buffers, call.ReceiveChunks(streamed));
  std::vector<core::Tensor> references;
  ABSL_RETURN_IF_ERROR(
      RunStreamedCheck(call, header, buffers, *reply.mutable_response(), &references));
  if (references.empty()) return call.SendFinalMessage(reply);
  ABSL_RETURN_IF_ERROR(call.SendMessage(reply));
  return call.SendChunks(references);
}

using GrpcMethod = absl::Status (*)(GrpcCall&);

// Every method is served as a stream, which is the same on the wire. gRPC would
// buffer a unary request whole before its handler could refuse it.
class RawStreamService final : public grpc::Service {
 public:
  explicit RawStreamService(const ServiceContext& service_context)
      : service_context_(service_context) {}

  // Registers `serve_call` for `path` in the same way as gRPC's generated code.
  void AddRawMethod(const char* path, GrpcMethod serve_call) {
    namespace rpc = grpc::internal;
    const std::string_view method = std::strrchr(path, '/') + 1;
    const auto serve = [=](RawStreamService* service, grpc::ServerContext* context,
                           RawStream* stream) {
      GrpcCall call(service->service_context_, *context, *stream, method);
      return call.Finish(CatchExceptions([&] { return serve_call(call); }));
    };
    AddMethod(new rpc::RpcServiceMethod(
        path, rpc::RpcMethod::BIDI_STREAMING,
        new rpc::BidiStreamingHandler<RawStreamService, grpc::ByteBuffer, grpc::ByteBuffer>(serve,
                                                                                            this)));
  }

 private:
  const ServiceContext& service_context_;
};

}  // namespace

// Reflection lists one service name per grpc::Service, so each service needs its own object.
std::vector<std::unique_ptr<grpc::Service>> MakeServices(const ServiceContext& service_context) {
  auto verifier = std::make_unique<RawStreamService>(service_context);
  verifier->AddRawMethod("/verifyop.v1.VerifierService/VerifyOp",
                         [](GrpcCall& call) { return ServeUnary(HandleVerifyOp, call); });
  verifier->AddRawMethod("/verifyop.v1.VerifierService/VerifyOpStream", ServeVerifyOpStream);
  verifier->AddRawMethod("/verifyop.v1.VerifierService/ListOps",
                         [](GrpcCall& call) { return ServeUnary(HandleListOps, call); });
  auto sweep = std::make_unique<RawStreamService>(service_context);
  sweep->AddRawMethod("/verifyop.v1.SweepService/Sweep",
                      [](GrpcCall& call) { return ServeUnary(HandleSweep, call); });
  std::vector<std::unique_ptr<grpc::Service>> services;
  services.push_back(std::move(verifier));
  services.push_back(std::move(sweep));
  return services;
}

}  // namespace verifyop::server
