#include "server/rpc/call.h"

#include <cmath>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "base/errors.h"
#include "server/rpc/to_proto.h"
#include "server/rpc/wire.h"
#include "server/store/failure_store.h"

namespace verifyop::server {
namespace {

constexpr int64_t kMaxReplyBytes = 16 * kMiB;
// Clients drop a status whose metadata is over 8 KiB once escaped.
constexpr size_t kMaxStatusBytes = 2000;

std::string MakeRequestId(std::string_view process_id) {
  static std::atomic<uint64_t> calls = 0;
  return absl::StrCat(process_id, "-", ++calls);
}

}  // namespace

Call::Call(const ServiceContext& service_context, std::string_view method, std::string peer)
    : service_context_(service_context),
      id_(MakeRequestId(service_context.process_id)),
      reservation_(service_context.admission),
      log_fields_{{"id", id_}, {"method", std::string(method)}, {"peer", std::move(peer)}} {}

absl::Status Call::Admit(std::optional<std::string_view> authorization) {
  if (service_context_.tokens) {
    if (!authorization)
      return absl::UnauthenticatedError("this server needs a token: `authorization: Bearer TOKEN`");
    if (!service_context_.tokens->IsAuthorized(*authorization))
      return absl::UnauthenticatedError("this server does not accept that token");
  }
  return reservation_.ReserveCallSlot();
}

absl::StatusOr<FailureStore*> Call::AdmitStoreReader(
    std::optional<std::string_view> authorization) {
  if (service_context_.store == nullptr)
    return absl::NotFoundError("this server stores no failures; start it with --store-dir");
  const std::optional<BearerTokens>& tokens = service_context_.store_tokens;
  if (!authorization || !tokens || !tokens->IsAuthorized(*authorization)) {
    return absl::UnauthenticatedError(
        "reading stored failures needs one of the store's tokens: give it as the password, with "
        "any user name, or as `authorization: Bearer TOKEN`");
  }
  ABSL_RETURN_IF_ERROR(reservation_.ReserveCallSlot());
  return service_context_.store;
}

absl::Status Call::ReserveMessageMemory(int64_t bytes) {
  return reservation_.ReserveMessageMemory(bytes);
}

absl::Status Call::ParseRequest(grpc::ByteBuffer& bytes, google::protobuf::Message& message) {
  ABSL_ASSIGN_OR_RETURN(message_bytes_, ComputeParsedSizeBound(bytes, *message.GetDescriptor()));
  ABSL_RETURN_IF_ERROR(ReserveMessageMemory(message_bytes_ + static_cast<int64_t>(bytes.Length())));
  return ParseMessage(bytes, message);
}

absl::Status Call::ReserveResources(double bytes, double operations) {
  return reservation_.ReserveCheckResources(static_cast<double>(message_bytes_) + bytes,
                                            operations);
}

absl::StatusOr<core::Report> Call::RunCheck(const core::Request& request,
                                            std::optional<core::LoweredRequest> lowered) {
  const ServerMetrics::Seconds timeout(service_context_.admission.limits().max_check_seconds);
  const Clock::time_point enqueue_time = Clock::now();
  std::atomic<Clock::time_point> check_start_time = Clock::time_point::max();
  const auto check_cancelled = [&] {
    if (Clock::now() - check_start_time.load() < timeout) return CheckCancelled();
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the check was stopped after %g s, the server's --max-seconds", timeout.count()));
  };
  const auto on_start = [&] {
    check_start_time = Clock::now();
    service_context_.metrics.RecordStageDuration("queue", check_start_time.load() - enqueue_time);
  };
  return service_context_.executor.Run(
      {request, std::move(lowered), reservation_.lane(), check_cancelled, on_start});
}

void Call::RecordCheck(const CheckOrigin& origin, const core::Report& report) {
  service_context_.metrics.RecordCheck(origin, report);
  service_context_.metrics.RecordStageDuration("total", Clock::now() - start_time_);
  log_fields_.emplace_back("dialect", report.resolved.spec.dialect);
  log_fields_.emplace_back("op", report.resolved.spec.op);
  log_fields_.emplace_back("precision", std::string(Name(report.precision)));
  log_fields_.emplace_back("purpose", origin.purpose);
  for (const auto& [name, value] : origin.device) {
    log_fields_.emplace_back(name, TruncateUtf8(value, LabelLimiter::kMaxValueBytes));
  }
  log_fields_.emplace_back("verdict", std::string(Name(report.verdict)));
  if (!report.findings.empty()) {
    log_fields_.emplace_back("finding", std::string(Name(report.findings.front().kind)));
  }
}

bool Call::StoresFailureOf(const core::Request& request) const {
  // The other requests have no device output, or are the intermediate steps of a search.
  return service_context_.store != nullptr && request.conversion.expected.empty() &&
         !request.omit_findings;
}

void Call::StoreFailure(const CheckOrigin& origin, const core::Request& request,
                        const core::Report& report, v1::VerifyOpResponse& response) {
  if (!StoresFailureOf(request) || !IsFailure(report.verdict)) return;
  if (!request.want_pictures) {
    for (v1::OutputResult& output : *response.mutable_outputs()) output.clear_picture();
  }
  const absl::Status status = CatchExceptions([&]() -> absl::Status {
    v1::VerifyOpResponse reply;
    std::vector<core::Tensor> omitted_references;
    Encode(report, reply, &omitted_references);
    reply.set_request_id(id_);
    ABSL_ASSIGN_OR_RETURN(const std::string url,
                          service_context_.store->StoreCase(origin, request, std::move(reply)));
    response.set_failure_url(url);
    response.add_detail_lines("Report and case: " + url);
    log_fields_.emplace_back("failure_url", url);
    return absl::OkStatus();
  });
  if (status.ok()) return;
  Log(LogLevel::kWarning, "store_failed", {{"id", id_}, {"error", std::string(status.message())}});
  // Other messages have the server's paths.
  response.add_detail_lines(absl::StrCat(
      "Not stored on the server: ",
      absl::IsResourceExhausted(status) ? status.message() : "the write failed; see its log"));
}

absl::Status Call::CheckReplySize(double bytes) {
  if (bytes <= kMaxReplyBytes) return absl::OkStatus();
  is_reply_too_large_ = true;
  return absl::ResourceExhaustedError(
      absl::StrFormat("the reply would have %.0f bytes, and VerifyOp's limit is %d; set "
                      "omit_references or call VerifyOpStream",
                      bytes, kMaxReplyBytes));
}

TransferWatchdog::ScopedWatch Call::WatchTransfer() {
  return reservation_.WatchTransfer([this] {
    stalled_ = true;
    AbortTransfer();
  });
}

void Call::RecordUploadDuration() const {
  service_context_.metrics.RecordStageDuration("upload", Clock::now() - start_time_);
}

absl::Status Call::CheckStalled() const {
  if (!stalled_) return absl::OkStatus();
  return absl::CancelledError(
      "the transfer stalled (--max-transfer-seconds), or was slow while the server was busy");
}

absl::Status Call::CheckCancelled() const {
  ABSL_RETURN_IF_ERROR(CheckStalled());
  return CheckPeerIsWaiting();
}

std::string Call::RecordCompletion(const absl::Status& status) {
  std::string message = TruncateUtf8(status.message(), kMaxStatusBytes);
  const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start_time_;
  log_fields_.emplace_back("code", absl::StatusCodeToString(status.code()));
  log_fields_.emplace_back("ms", std::round(elapsed.count()) / 1000);
  // Messages with these two status codes may contain tensor values, so they are not logged.
  if (!absl::IsInvalidArgument(status) && !absl::IsUnimplemented(status)) {
    log_fields_.emplace_back("error", message);
  }
  const LogLevel failure_level = absl::IsInternal(status) ? LogLevel::kError : LogLevel::kWarning;
  Log(status.ok() ? LogLevel::kInfo : failure_level, "call", log_fields_);
  service_context_.metrics.RecordCall(status.code());
  return message;
}

}  // namespace verifyop::server
