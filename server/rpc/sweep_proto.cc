#include "server/rpc/sweep_proto.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/rpc/from_proto.h"
#include "server/rpc/to_proto.h"
#include "tensor/marker.h"

namespace verifyop::server {
namespace {

using Strings = std::vector<std::string>;
using ProtoStrings = google::protobuf::RepeatedPtrField<std::string>;

Strings Decode(const ProtoStrings& proto) { return {proto.begin(), proto.end()}; }
void Encode(const Strings& strings, ProtoStrings& proto) {
  proto.Assign(strings.begin(), strings.end());
}

// Clamps a client-supplied count so that incrementing it cannot overflow.
int ClampCount(int32_t client_value) { return std::clamp(client_value, 0, 1 << 26); }

sweep::RunObservation Decode(const v1::SweepState::Observation& proto) {
  return {static_cast<sweep::RunOutcome>(proto.outcome()), Decode(proto.symptoms())};
}

void Encode(const sweep::RunObservation& observation, v1::SweepState::Observation& proto) {
  proto.set_outcome(static_cast<int32_t>(observation.outcome));
  Encode(observation.symptoms, *proto.mutable_symptoms());
}

sweep::CaseCounts Decode(const v1::SweepCounts& proto) {
  return {ClampCount(proto.passed()),          ClampCount(proto.failed()),
          ClampCount(proto.declined()),        ClampCount(proto.inconclusive()),
          ClampCount(proto.skipped()),         ClampCount(proto.exact()),
          ClampCount(proto.extra_runs()),      ClampCount(proto.reduced()),
          ClampCount(proto.measured()),        proto.log_error_sum(),
          ClampCount(proto.judged_templates())};
}

void Encode(const sweep::CaseCounts& counts, v1::SweepCounts& proto) {
  proto.set_passed(counts.passed);
  proto.set_failed(counts.failed);
  proto.set_declined(counts.declined);
  proto.set_inconclusive(counts.inconclusive);
  proto.set_skipped(counts.skipped);
  proto.set_exact(counts.exact);
  proto.set_extra_runs(counts.extra_runs);
  proto.set_reduced(counts.reduced);
  proto.set_measured(counts.measured);
  proto.set_log_error_sum(counts.log_error_sum);
  proto.set_judged_templates(counts.judged_templates);
}

sweep::FailureSummary Decode(const v1::SweepFailure& proto) {
  return {proto.id(),
          proto.kind(),
          proto.smallest_case(),
          Decode(proto.needs()),
          proto.first_case(),
          ClampCount(proto.cases()),
          proto.fully_shrunk()};
}

void Encode(const sweep::FailureSummary& failure, v1::SweepFailure& proto) {
  proto.set_id(failure.id);
  proto.set_kind(failure.kind);
  proto.set_smallest_case(failure.smallest_case);
  Encode(failure.needs, *proto.mutable_needs());
  proto.set_first_case(failure.first_case);
  proto.set_cases(failure.cases);
  proto.set_fully_shrunk(failure.fully_shrunk);
}

sweep::FailureCause Decode(const v1::SweepState::Cause& proto) {
  sweep::FailureCause cause = {Decode(proto.failure()), Decode(proto.observation())};
  for (const v1::SweepState::Trigger& trigger : proto.triggers()) {
    cause.triggers.push_back({static_cast<sweep::Choice::Kind>(trigger.kind()),
                              Decode(trigger.stems()), trigger.value(), Decode(trigger.options())});
  }
  return cause;
}

void Encode(const sweep::FailureCause& cause, v1::SweepState::Cause& proto) {
  Encode(cause.failure, *proto.mutable_failure());
  Encode(cause.observation, *proto.mutable_observation());
  for (const sweep::FailureTrigger& trigger : cause.triggers) {
    v1::SweepState::Trigger& trigger_proto = *proto.add_triggers();
    trigger_proto.set_kind(static_cast<int32_t>(trigger.kind));
    Encode(trigger.base_names, *trigger_proto.mutable_stems());
    trigger_proto.set_value(trigger.value);
    Encode(trigger.options, *trigger_proto.mutable_options());
  }
}

void Encode(const sweep::SweepState& state, v1::SweepState& proto) {
  proto.set_op(state.op_index);
  proto.set_number(state.case_index);
  if (state.checksum) proto.set_checksum(*state.checksum);
  Encode(state.counts, *proto.mutable_counts());
  for (const sweep::RunObservation& observation : state.history)
    Encode(observation, *proto.add_history());
  for (const sweep::FailureCause& cause : state.causes) Encode(cause, *proto.add_causes());
  Encode(state.reported_precisions, *proto.mutable_reported_precisions());
  proto.set_next_unjudged_template(state.next_unjudged_template);
}

void Encode(sweep::FailureEvidence& evidence, v1::SweepEvidence& proto) {
  proto.set_failure_id(evidence.failure_id);
  proto.set_exact(evidence.exact);
  if (!evidence.report) return;
  // Drop the GPU reference, so that the reply fits in one message.
  for (core::OutputReport& output : evidence.report->outputs) output.gpu = {};
  server::Encode(*evidence.report, *proto.mutable_verdict());
}

void Encode(const core::Tensor& tensor, const Quantization& quantization, v1::Tensor& proto) {
  server::Encode(tensor, proto);
  if (!quantization.present()) return;
  v1::Quantization& quantization_proto = *proto.mutable_quantization();
  quantization_proto.mutable_scales()->Assign(quantization.scales.begin(),
                                              quantization.scales.end());
  quantization_proto.mutable_zero_points()->Assign(quantization.zero_points.begin(),
                                                   quantization.zero_points.end());
  quantization_proto.set_axis(quantization.axis);
  quantization_proto.set_block_size(quantization.block_size);
  quantization_proto.set_block_format(static_cast<v1::BlockFormat>(quantization.block_format));
}

void Encode(const sweep::SweepCase& test_case, v1::SweepCase& proto) {
  server::Encode(test_case.case_spec.spec, *proto.mutable_op());
  for (const core::Tensor& input : test_case.inputs) {
    const sweep::OperandSpec& operand = test_case.case_spec.operands[proto.inputs_size()];
    if (operand.constant) proto.add_constant_inputs(proto.inputs_size());
    Encode(input, operand.quantization, *proto.add_inputs());
    if (IsComplex(operand.dtype)) DeclareComplex(*proto.mutable_inputs()->rbegin());
  }
  for (const core::Tensor& output : test_case.case_spec.outputs) {
    Encode(output,
           IsFloat(output.dtype()) ? Quantization() : test_case.case_spec.output_quantization,
           *proto.add_outputs());
    proto.mutable_markers()->push_back(static_cast<char>(GetMarkerByte(output.dtype())));
  }
  proto.set_precision(static_cast<v1::Precision>(test_case.precision));
  proto.set_onnx_model(test_case.onnx_model);
}

absl::StatusOr<sweep::CaseTemplate> Decode(const v1::SweepTemplate& proto) {
  // A device's outputs may have data or only a shape, as the tensors of a template do.
  v1::VerifyOpRequest wrapper;
  *wrapper.mutable_op() = proto.op();
  for (const v1::TemplateInput& input : proto.inputs()) *wrapper.add_actual() = input.tensor();
  wrapper.mutable_actual()->MergeFrom(proto.outputs());
  ABSL_ASSIGN_OR_RETURN(const DecodedRequest decoded, DecodeRequest(wrapper));
  sweep::CaseTemplate case_template = {decoded.request.nodes[0].spec};
  for (const auto& [name, value] : case_template.spec.attributes) {
    if (std::holds_alternative<core::Tensor>(value))
      return UnimplementedError("the attribute ", core::QuoteForMessage(name), " is a tensor");
  }
  auto tensor = decoded.request.actual.begin();
  for (const v1::TemplateInput& input : proto.inputs()) {
    ABSL_ASSIGN_OR_RETURN(case_template.operands.emplace_back(),
                          sweep::MakeTemplateOperand(*tensor++, input.constant(), input.min_value(),
                                                     input.max_value()),
                          _.SetPrepend() << "inputs[" << case_template.operands.size() << "]: ");
  }
  if (proto.outputs().empty()) return InvalidArgumentError("outputs is empty");
  case_template.output_quantization = tensor->quantization;
  for (; tensor != decoded.request.actual.end(); ++tensor) {
    case_template.outputs.push_back(
        core::Tensor::MakePlaceholder(tensor->tensor.dtype(), tensor->tensor.shape()));
  }
  return case_template;
}

absl::StatusOr<sweep::SweepPlan> Decode(const v1::SweepPlan& proto) {
  if (proto.dialect().empty()) return InvalidArgumentError("plan.dialect is not set");
  if (!v1::Precision_IsValid(proto.precision()) || !v1::DataType_IsValid(proto.dtype()))
    return InvalidArgumentError("plan.precision or plan.dtype is not one of its enum's values");
  sweep::SweepPlan plan = {proto.dialect(), Decode(proto.ops()), proto.cases(), proto.seed(),
                           proto.opset()};
  if (proto.precision() != v1::PRECISION_UNSPECIFIED)
    plan.precision = static_cast<Precision>(proto.precision());
  if (proto.dtype() != v1::DATA_TYPE_UNSPECIFIED) plan.dtype = static_cast<DType>(proto.dtype());
  ABSL_ASSIGN_OR_RETURN(plan.approximations, DecodeApproximations(proto.approximations()));
  for (const v1::SweepTemplate& case_template : proto.templates()) {
    ABSL_ASSIGN_OR_RETURN(plan.templates.emplace_back(), Decode(case_template),
                          _.SetPrepend() << "plan.templates[" << plan.templates.size() << "]: ");
  }
  return plan;
}

sweep::SweepState Decode(const v1::SweepState& proto) {
  sweep::SweepState state = {.op_index = proto.op(),
                             .case_index = proto.number(),
                             .counts = Decode(proto.counts()),
                             .reported_precisions = Decode(proto.reported_precisions()),
                             .next_unjudged_template = proto.next_unjudged_template()};
  if (proto.has_checksum()) state.checksum = proto.checksum();
  for (const v1::SweepState::Observation& observation : proto.history())
    state.history.push_back(Decode(observation));
  for (const v1::SweepState::Cause& cause : proto.causes()) state.causes.push_back(Decode(cause));
  return state;
}

}  // namespace

absl::StatusOr<DecodedSweepRequest> DecodeSweepRequest(v1::SweepRequest& proto) {
  ABSL_ASSIGN_OR_RETURN(sweep::SweepPlan plan, Decode(proto.plan()));
  if (!v1::RunStatus_IsValid(proto.status()))
    return InvalidArgumentError("status: ", static_cast<int>(proto.status()),
                                " is not one of the enum's values");

  // Wrap the outputs and device labels in a VerifyOpRequest to reuse its validation.
  v1::VerifyOpRequest wrapper;
  wrapper.mutable_op()->set_dialect(plan.dialect);
  wrapper.mutable_op()->set_op("any");
  wrapper.set_purpose(v1::PURPOSE_SWEEP);
  *wrapper.mutable_device() = proto.device();
  wrapper.mutable_actual()->Swap(proto.mutable_actual());
  const absl::Cleanup restore = [&] { wrapper.mutable_actual()->Swap(proto.mutable_actual()); };
  ABSL_ASSIGN_OR_RETURN(DecodedRequest decoded, DecodeRequest(wrapper));
  return DecodedSweepRequest{
      std::move(plan),
      Decode(proto.state()),
      {static_cast<sweep::RunStatus>(proto.status()), std::move(decoded.request.actual)},
      GetCheckOrigin(wrapper),
      decoded.strided_bytes};
}

void Encode(sweep::StepResult step, v1::SweepResponse& proto) {
  if (step.evidence) Encode(*step.evidence, *proto.mutable_evidence());
  if (step.finished) {
    v1::SweptOp& finished = *proto.mutable_finished();
    finished.set_op(step.finished->op);
    finished.set_omitted_cases(step.finished->omitted_cases);
    Encode(step.finished->counts, *finished.mutable_counts());
    for (const sweep::FailureSummary& failure : step.finished->failures)
      Encode(failure, *finished.add_failures());
  }
  if (step.next) Encode(*step.next, *proto.mutable_next());
  Encode(step.state, *proto.mutable_state());
  proto.set_done(step.done);
}

}  // namespace verifyop::server
