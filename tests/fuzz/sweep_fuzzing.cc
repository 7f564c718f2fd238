// Fuzzes the Sweep RPC. A state is valid only with its checksum, so the mutator plays the client:
// it advances the sweep with a faulty device, and then corrupts some fields.

#include "tests/fuzz/sweep_fuzzing.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/unknown_field_set.h"
#include "server/catalog/catalog.h"
#include "server/rpc/from_proto.h"
#include "server/rpc/sweep_proto.h"
#include "server/rpc/to_proto.h"
#include "tests/fuzz/harness.h"

namespace verifyop::test {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

absl::StatusOr<v1::SweepResponse> AnswerSweepRequest(v1::SweepRequest request) {
  ABSL_ASSIGN_OR_RETURN(const server::DecodedSweepRequest decoded,
                        server::DecodeSweepRequest(request));
  ABSL_ASSIGN_OR_RETURN(
      server::sweep::StepResult step,
      server::sweep::AdvanceSweep(decoded.plan, decoded.state, decoded.run, CheckAndEncode));
  v1::SweepResponse response;
  server::Encode(std::move(step), response);
  return response;
}

// Returns the reference outputs of `test_case`.
absl::StatusOr<std::vector<core::Tensor>> ComputeOutputs(const v1::SweepCase& test_case) {
  v1::VerifyOpRequest request;
  *request.mutable_op() = test_case.op();
  *request.mutable_inputs() = test_case.inputs();
  *request.mutable_actual() = test_case.outputs();
  ABSL_ASSIGN_OR_RETURN(const server::DecodedRequest decoded, server::DecodeRequest(request));
  ABSL_ASSIGN_OR_RETURN(const core::Report report, CheckAndEncode(decoded.request));
  std::vector<core::Tensor> outputs;
  outputs.reserve(report.outputs.size());
  // ToVector() copies the values, which may alias `request`.
  for (const core::OutputReport& output : report.outputs)
    outputs.push_back(core::Tensor::FromValues(output.dtype, output.shape, output.cpu.ToVector()));
  return outputs;
}

class SweepMutator {
 public:
  SweepMutator(v1::SweepRequest& request, uint64_t seed) : request_(request), random_(seed) {}

  void Mutate() {
    const absl::StatusOr<v1::SweepResponse> response = AnswerSweepRequest(request_);
    if (!response.ok() || response->done() || NextOneIn(64)) return StartSweep();
    *request_.mutable_state() = response->state();
    RunOnFaultyDevice(response->next());
    for (int count = NextOneIn(3) ? 1 + NextBelow(3) : 0; count > 0; --count) MutateField(request_);
  }

 private:
  int NextBelow(int limit) { return static_cast<int>(random_() % limit); }
  bool NextOneIn(int denominator) { return NextBelow(denominator) == 0; }

  void StartSweep() {
    static const std::vector<core::OpInfo> ops = core::ListOps("", /*omit_engines=*/true).value();
    const core::OpInfo& op = ops[NextBelow(static_cast<int>(ops.size()))];
    request_.Clear();
    v1::SweepPlan& plan = *request_.mutable_plan();
    plan.set_dialect(op.dialect);
    if (!NextOneIn(8)) plan.add_ops(op.op);
    plan.set_cases(1 + NextBelow(20));
    plan.set_seed(random_());
    if (NextOneIn(4)) plan.set_precision(v1::Precision(NextBelow(v1::Precision_ARRAYSIZE)));
    if (NextOneIn(8)) plan.set_dtype(v1::DataType(NextBelow(v1::DataType_ARRAYSIZE)));
    if (NextOneIn(8) && op.since_opset > 0) plan.set_opset(op.since_opset);
  }

  void RunOnFaultyDevice(const v1::SweepCase& test_case) {
    request_.clear_actual();
    const absl::StatusOr<std::vector<core::Tensor>> outputs = ComputeOutputs(test_case);
    if (!outputs.ok() || NextOneIn(6))
      return request_.set_status(v1::RunStatus(v1::RUN_STATUS_DECLINED + NextBelow(3)));
    request_.set_status(v1::RUN_STATUS_DONE);
    for (const core::Tensor& output : *outputs)
      server::Encode(NextOneIn(2) ? output : CorruptTensor(output, random_()),
                     *request_.add_actual());
  }

  // Changes one field of `message` or of a message within it, most often one that is set.
  void MutateField(Message& message) {
    const Reflection& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> set_fields;
    reflection.ListFields(message, &set_fields);
    const FieldDescriptor* field =
        set_fields.empty() || NextOneIn(4)
            ? message.GetDescriptor()->field(NextBelow(message.GetDescriptor()->field_count()))
            : set_fields[NextBelow(static_cast<int>(set_fields.size()))];
    if (NextOneIn(12)) return reflection.ClearField(&message, field);
    const int size = field->is_repeated() ? reflection.FieldSize(message, field) : 0;
    if (size > 0 && NextOneIn(4)) {
      reflection.SwapElements(&message, field, NextBelow(size), size - 1);
      return reflection.RemoveLast(&message, field);
    }
    if (field->message_type() == nullptr) return SetScalarField(message, *field);
    if (!field->is_repeated()) return MutateField(*reflection.MutableMessage(&message, field));
    if (size == 0) return MutateField(*reflection.AddMessage(&message, field));
    Message* element = reflection.MutableRepeatedMessage(&message, field, NextBelow(size));
    if (!NextOneIn(4)) return MutateField(*element);
    reflection.AddMessage(&message, field)->CopyFrom(*element);
  }

  // Merges the wire encoding of a value, which sets a singular field and appends to a repeated one.
  void SetScalarField(Message& message, const FieldDescriptor& field) {
    constexpr std::array kStrings = {"", "CRASH", "PRECISION f16", "batch", "Conv", "onnx", "é"};
    constexpr auto kIntegers = std::to_array<int64_t>(
        {-1, 0, 1, 2, 3, 4, 5, 255, 1 << 20, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN});
    google::protobuf::UnknownFieldSet encoding;
    if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      encoding.AddLengthDelimited(field.number(), kStrings[NextBelow(kStrings.size())]);
    } else if (field.type() == FieldDescriptor::TYPE_DOUBLE) {
      encoding.AddFixed64(field.number(), random_());
    } else {
      encoding.AddVarint(field.number(), kIntegers[NextBelow(kIntegers.size())]);
    }
    std::string bytes;
    static_cast<void>(encoding.SerializeToString(&bytes) && message.MergeFromString(bytes));
  }

  v1::SweepRequest& request_;
  std::mt19937_64 random_;
};

}  // namespace

std::string MutateSweepRequest(std::string_view bytes, uint64_t seed) {
  v1::SweepRequest request;
  if (!request.ParseFromString(bytes)) request.Clear();
  SweepMutator(request, seed).Mutate();
  return request.SerializeAsString();
}

absl::Status ProcessSweepRequest(std::string_view bytes, FuzzResult& result) {
  v1::SweepRequest request;
  ABSL_RETURN_IF_ERROR(ParseLikeServer(bytes, request));
  ABSL_ASSIGN_OR_RETURN(v1::SweepResponse response, AnswerSweepRequest(request));
  result.op = absl::StrCat("sweep ", request.plan().dialect(), " at run ",
                           std::min(response.state().history_size(), 8), " with ",
                           response.state().causes_size(), " causes");
  if (!response.ParseFromString(response.SerializeAsString()))
    return absl::InternalError("serialized SweepResponse does not parse");
  if (response.done()) return absl::OkStatus();

  *request.mutable_state() = response.state();
  request.set_status(v1::RUN_STATUS_DECLINED);
  request.clear_actual();
  const absl::Status status = AnswerSweepRequest(request).status();
  if (!absl::IsFailedPrecondition(status)) return status;
  return absl::InternalError("the server rejects the state that it returned");
}

}  // namespace verifyop::test
