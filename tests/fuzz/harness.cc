#include "tests/fuzz/harness.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "absl/log/globals.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "engines/onednn/engine.h"
#include "google/protobuf/text_format.h"
#include "server/check/check.h"
#include "server/rpc/from_proto.h"
#include "server/rpc/to_proto.h"
#include "server/rpc/wire.h"
#include "tests/fuzz/fuzzing.h"
#include "tests/fuzz/sweep_fuzzing.h"
#include "verifyop/v1/sweep.pb.h"

namespace verifyop::test {
namespace {

// A low cost limit lets a fuzzing run cover many requests.
constexpr core::RequestCost kMaxCost = {.bytes = 1 << 22, .operations = 1 << 15};

// Returns `request` with the CPU results of `report` as `actual`, and without `precision` and
// `tolerance`.
core::Request MakeEchoRequest(core::Request request, const core::Report& report) {
  request.precision.reset();
  request.tolerance.reset();
  request.actual.clear();
  for (const core::OutputReport& output : report.outputs) {
    request.actual.push_back(
        {output.cpu.present() ? output.cpu.ConvertTo(output.dtype) : core::Tensor()});
  }
  return request;
}

// An integer output that overflows its dtype has no unique correct value.
bool IsRepresentableInDType(const core::OutputReport& output) {
  return IsFloat(output.dtype) || !output.cpu.present() ||
         output.cpu.ConvertTo(output.dtype).ToVector() == output.cpu.ToVector();
}

absl::Status RunFollowUpChecks(const core::Request& first, const core::Report& report,
                               size_t hash) {
  core::Request request = MakeEchoRequest(first, report);
  ABSL_ASSIGN_OR_RETURN(const core::Report echoed, CheckAndEncode(request));
  // A subgraph that overflows fails even with the correct output.
  const bool overflows = std::ranges::any_of(echoed.outputs, [](const core::OutputReport& output) {
    return output.overflowed_format.has_value();
  });
  if (echoed.verdict == Verdict::kMismatch && !report.cpu.disagrees && !overflows &&
      std::ranges::all_of(report.outputs, IsRepresentableInDType)) {
    return absl::InternalError("the CPU reference, sent as `actual`, is a MISMATCH: " +
                               echoed.outputs[0].reason);
  }
  core::Tensor& output = request.actual[hash % request.actual.size()].tensor;
  if (output.present()) output = CorruptTensor(output, hash / 8);
  request.precision = first.precision;
  request.tolerance = first.tolerance;
  return CheckAndEncode(request).status();
}

absl::Status ProcessRequest(std::string_view bytes, FuzzResult& result) {
  v1::VerifyOpRequest proto;
  ABSL_RETURN_IF_ERROR(ParseLikeServer(bytes, proto));
  ABSL_ASSIGN_OR_RETURN(const server::DecodedRequest decoded, server::DecodeRequest(proto));
  // The server lowers a stream header to estimate its cost before the tensor data arrives.
  if (!decoded.streamed.empty()) return core::LowerRequest(decoded.request).status();
  ABSL_ASSIGN_OR_RETURN(const core::Report report, CheckAndEncode(decoded.request));
  const core::OpSpec& first = decoded.request.nodes.front().spec;
  result.op = absl::StrCat(first.dialect, " ", first.op);
  return RunFollowUpChecks(decoded.request, report, std::hash<std::string_view>()(bytes));
}

}  // namespace

absl::Status ParseLikeServer(std::string_view bytes, google::protobuf::Message& message) {
  const grpc::Slice slice(bytes.data(), bytes.size());
  grpc::ByteBuffer buffer(&slice, 1);
  ABSL_RETURN_IF_ERROR(server::ComputeParsedSizeBound(buffer, *message.GetDescriptor()).status());
  return server::ParseMessage(buffer, message);
}

absl::StatusOr<core::Report> CheckAndEncode(const core::Request& request) {
  static const std::unique_ptr<core::Engine> cpu = core::MakeOneDnnEngine();
  ABSL_ASSIGN_OR_RETURN(core::LoweredRequest lowered, core::LowerRequest(request));
  const core::RequestCost cost = core::EstimateRequestCost(lowered);
  if (!(cost.bytes <= kMaxCost.bytes && cost.operations <= kMaxCost.operations)) {
    return absl::ResourceExhaustedError("request cost exceeds kMaxCost");
  }
  ABSL_ASSIGN_OR_RETURN(core::Report report,
                        core::CheckAndDiagnose(request, {.cpu = cpu.get()}, std::move(lowered)));
  v1::VerifyOpResponse response;
  server::Encode(report, response);
  if (!response.ParseFromString(response.SerializeAsString())) {
    return absl::InternalError("serialized VerifyOpResponse does not parse");
  }
  return report;
}

core::Tensor CorruptTensor(const core::Tensor& tensor, size_t selector) {
  std::vector<double> values = tensor.ToVector();
  const auto middle = values.begin() + static_cast<int64_t>(selector / 4 % (values.size() + 1));
  switch (selector % 4) {
    case 0:
      std::fill(middle, values.end(), 0);
      break;
    case 1:
      std::ranges::rotate(values, middle);
      break;
    case 2:
      std::for_each(middle, values.end(), [](double& value) { value = 1.5 * value + 1; });
      break;
    default:
      std::reverse(values.begin(), middle);
  }
  return core::Tensor::FromValues(tensor.dtype(), tensor.shape(), values);
}

FuzzResult RunRequest(std::string_view bytes) {
  // Protobuf logs each string that is not UTF-8.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  FuzzResult result;
  const bool is_sweep = absl::ConsumePrefix(&bytes, kSweepPrefix);
  const absl::Status status =
      is_sweep ? ProcessSweepRequest(bytes, result) : ProcessRequest(bytes, result);
  const bool is_rejection = absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
                            absl::IsResourceExhausted(status) ||
                            (is_sweep && absl::IsFailedPrecondition(status));
  if (!status.ok() && (!is_rejection || status.message().empty()))
    result.violation = status.ToString();
  return result;
}

std::string DescribeRequest(std::string_view bytes) {
  v1::VerifyOpRequest verify_request;
  v1::SweepRequest sweep_request;
  google::protobuf::Message* request = &verify_request;
  if (absl::ConsumePrefix(&bytes, kSweepPrefix)) request = &sweep_request;
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetTruncateStringFieldLongerThan(64);
  std::string text;
  return request->ParseFromString(bytes) && printer.PrintToString(*request, &text) ? text : "bytes";
}

}  // namespace verifyop::test
