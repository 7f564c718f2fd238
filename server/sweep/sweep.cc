#include "server/sweep/sweep.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/sweep/experiments.h"
#include "server/sweep/investigation.h"
#include "server/sweep/onnx_model.h"

namespace verifyop::core::sweep {
namespace {

// The sweep of an operator stops at this many distinct causes.
constexpr size_t kMaxCauses = 12;

absl::Status StateMismatchError() {
  return absl::FailedPreconditionError(
      "the sweep's state comes from another plan, or from a server of another version");
}

// `state` comes from the client and is untrusted. Returns whether its indices are within `plan`,
// its list sizes are within their limits and its observations are consistent.
bool IsValidState(const SweepState& state, const SweepPlan& plan) {
  const auto is_valid_observation = [](const RunObservation& observation) {
    return observation.outcome <= RunOutcome::kHung &&
           observation.failed() != observation.symptoms.empty();
  };
  const auto is_valid_cause = [&](const FailureCause& cause) {
    return is_valid_observation(cause.observation) && cause.observation.failed() &&
           cause.triggers.size() <= kMaxRunsPerFailure;
  };
  const bool is_investigating = !state.history.empty();
  return state.op_index >= 0 && state.op_index < std::ssize(plan.ops) && state.case_index >= 0 &&
         state.case_index < CountPlannedCases(plan, plan.ops[state.op_index]) &&
         state.history.size() < kMaxRunsPerFailure &&
         state.causes.size() < kMaxCauses + (is_investigating ? 1 : 0) &&
         (!is_investigating ||
          (state.checksum && state.history.front().failed() && !state.causes.empty() &&
           state.causes.back().failure.id == state.case_index)) &&
         std::ranges::all_of(state.history, is_valid_observation) &&
         std::ranges::all_of(state.causes, is_valid_cause);
}

uint32_t ComputeCaseChecksum(const CaseSpec& case_spec, TensorSpan inputs) {
  absl::crc32c_t crc = absl::ComputeCrc32c(FormatCase(case_spec));
  for (const Tensor& input : inputs) {
    if (input.present())
      crc = absl::ExtendCrc32c(
          crc, std::string_view(static_cast<const char*>(input.data()), input.bytes()));
  }
  return static_cast<uint32_t>(crc);
}

absl::Status ValidateDeviceRun(const DeviceRun& run, const CaseSpec& case_spec) {
  if (run.status == RunStatus::kNone)
    return InvalidArgumentError("status is not set, but the previous response had a next case");
  if (run.status != RunStatus::kDone) return absl::OkStatus();
  if (run.actual.size() != case_spec.outputs.size())
    return InvalidArgumentError("actual has ", run.actual.size(), " tensors, but ",
                                case_spec.spec.op, " gives ", case_spec.outputs.size());
  for (const RequestTensor& actual : run.actual) {
    if (!actual.tensor.stored() || actual.flat || !actual.uncertainty.is_zero())
      return InvalidArgumentError(
          "each tensor in actual must have data, and must not set flat or uncertainty");
  }
  return absl::OkStatus();
}

// Returns the largest relative RMS error of the float outputs in `report`, if it has any.
std::optional<double> GetLargestRelativeError(const Report& report) {
  std::optional<double> largest;
  for (const OutputReport& output : report.outputs) {
    if (IsFloat(output.dtype) && output.device_vs_reference &&
        std::isfinite(output.device_vs_reference->nmse))
      largest = std::max(largest.value_or(0), std::sqrt(output.device_vs_reference->nmse));
  }
  return largest;
}

class SweepStepper {
 public:
  SweepStepper(const SweepPlan& plan, SweepTarget target, SweepState state)
      : plan_(plan), target_(std::move(target)), step_{.state = std::move(state)} {}

  absl::StatusOr<StepResult> Run(const DeviceRun& run, const CheckFunction& check) && {
    if (!state_.history.empty()) {
      provisional_cause_ = std::move(state_.causes.back());
      state_.causes.pop_back();
    }
    if (state_.checksum) {
      ABSL_RETURN_IF_ERROR(RecordRun(run, check));
    }
    if (!state_.history.empty()) state_.causes.push_back(std::move(provisional_cause_));
    if (!step_.next) {
      ABSL_RETURN_IF_ERROR(AdvanceToNextCase());
    }
    return std::move(step_);
  }

 private:
  InvestigationResult InvestigateCurrentCase(const CaseSpec& first_case) const {
    return InvestigateFailure(target_, state_.case_index, first_case, state_.history,
                              state_.causes);
  }

  absl::Status RecordRun(const DeviceRun& run, const CheckFunction& check) {
    const std::optional<CaseSpec> first_case = GenerateCase(target_, state_.case_index);
    if (!first_case) return StateMismatchError();
    const std::optional<CaseSpec> executed_case =
        state_.history.empty() ? first_case : InvestigateCurrentCase(*first_case).pending_case;
    if (!executed_case) return StateMismatchError();
    const std::vector<Tensor> inputs = MaterializeInputs(*executed_case);
    if (ComputeCaseChecksum(*executed_case, inputs) != state_.checksum) return StateMismatchError();
    state_.checksum.reset();
    ABSL_RETURN_IF_ERROR(ValidateDeviceRun(run, *executed_case));

    RunEvaluation evaluation;
    if (run.status == RunStatus::kDone) {
      ABSL_ASSIGN_OR_RETURN(
          evaluation,
          EvaluateRun(*executed_case, MakeCheckRequest(target_, *executed_case, inputs, run.actual),
                      check));
    } else if (run.status == RunStatus::kDeclined) {
      evaluation.observation = {RunOutcome::kDeclined};
    } else {
      evaluation.observation = run.status == RunStatus::kHung
                                   ? RunObservation{RunOutcome::kHung, {"HANG"}}
                                   : RunObservation{RunOutcome::kCrashed, {"CRASH"}};
    }
    UpdateCounts(*executed_case, evaluation);
    if (state_.history.empty() && !IsNewFailure(evaluation.observation)) {
      ++state_.case_index;
    } else {
      ContinueInvestigation(*first_case, *executed_case, std::move(evaluation));
    }
    return absl::OkStatus();
  }

  void UpdateCounts(const CaseSpec& case_spec, const RunEvaluation& evaluation) {
    CaseCounts& counts = state_.counts;
    const RunOutcome outcome = evaluation.observation.outcome;
    if (!state_.history.empty()) {
      ++counts.extra_runs;
      return;
    }
    counts.reduced += case_spec.is_reduced ? 1 : 0;
    if (outcome == RunOutcome::kPassed) {
      ++counts.passed;
      counts.exact += evaluation.exact ? 1 : 0;
      if (const std::optional<double> error = GetLargestRelativeError(evaluation.report);
          error && !case_spec.distribution.exact_range) {
        ++counts.measured;
        counts.log_error_sum += std::log2(std::max(*error, kF32.roundoff));
      }
    } else if (evaluation.observation.failed()) {
      ++counts.failed;
    } else {
      ++(outcome == RunOutcome::kDeclined ? counts.declined : counts.inconclusive);
      return;
    }
    const int template_index = state_.case_index / plan_.case_count;
    if (target_.case_template != nullptr && template_index >= state_.next_unjudged_template) {
      ++counts.judged_templates;
      state_.next_unjudged_template = template_index + 1;
    }
  }

  bool IsNewFailure(const RunObservation& observation) const {
    return observation.failed() &&
           !std::ranges::contains(state_.reported_precisions, observation.symptoms.front());
  }

  void ContinueInvestigation(const CaseSpec& first_case, const CaseSpec& executed_case,
                             RunEvaluation evaluation) {
    state_.history.push_back(evaluation.observation);
    InvestigationResult investigation = InvestigateCurrentCase(first_case);
    if (!investigation.known_cause_index &&
        investigation.smallest_run_index + 1 == std::ssize(state_.history)) {
      provisional_cause_ =
          MakeCause(executed_case, evaluation.observation.outcome, investigation.symptom);
      provisional_cause_.failure.id = state_.case_index;
      provisional_cause_.failure.first_case = state_.case_index + 1;
      provisional_cause_.failure.fully_shrunk = false;
      RecordEvidence(std::move(evaluation), investigation.symptom);
    }
    if (investigation.pending_case) return EmitCase(*std::move(investigation.pending_case));

    if (investigation.known_cause_index)
      ++state_.causes[*investigation.known_cause_index].failure.cases;
    if (investigation.new_cause) AddCause(*std::move(investigation.new_cause));
    state_.history.clear();
    ++state_.case_index;
  }

  // A tiny case may match several findings. The one for `symptom`, which the larger cases also had,
  // is moved to the front.
  void RecordEvidence(RunEvaluation evaluation, const std::string& symptom) {
    FailureEvidence& evidence =
        step_.evidence.emplace(FailureEvidence{state_.case_index, {}, evaluation.exact});
    if (evaluation.observation.outcome != RunOutcome::kWrongOutput) return;
    const std::vector<std::string>& symptoms = evaluation.observation.symptoms;
    const auto findings = evaluation.report.findings.begin();
    const auto finding_index = std::ranges::find(symptoms, symptom) - symptoms.begin();
    std::rotate(findings, findings + finding_index, findings + finding_index + 1);
    evidence.report = std::move(evaluation.report);
  }

  void AddCause(FailureCause cause) {
    cause.failure.id = state_.case_index;
    cause.failure.first_case = state_.case_index + 1;
    std::erase_if(state_.causes, [&](const FailureCause& existing) {
      if (!cause.Subsumes(existing)) return false;
      cause.failure.cases += existing.failure.cases;
      cause.failure.first_case = std::min(cause.failure.first_case, existing.failure.first_case);
      return true;
    });
    state_.causes.push_back(std::move(cause));
  }

  bool TriggersKnownHang(const CaseSpec& case_spec) const {
    return std::ranges::any_of(state_.causes, [&](const FailureCause& cause) {
      return cause.observation.outcome == RunOutcome::kHung &&
             cause.IsTriggeredBy(case_spec.choices);
    });
  }

  absl::Status AdvanceToNextCase() {
    // Bounds the work of one call.
    constexpr int kMaxSkippedPerCall = 200;
    const std::string& op = plan_.ops[state_.op_index];
    const auto case_count = static_cast<int>(CountPlannedCases(plan_, op));
    for (int skipped_count = 0; state_.case_index < case_count && state_.causes.size() < kMaxCauses;
         ++state_.case_index) {
      if (skipped_count++ == kMaxSkippedPerCall) return absl::OkStatus();
      if (target_.case_template != nullptr) {
        ABSL_ASSIGN_OR_RETURN(target_, MakeSweepTarget(plan_, op, state_.case_index));
      }
      std::optional<CaseSpec> case_spec = GenerateCase(target_, state_.case_index);
      if (!case_spec && state_.case_index == 0 && target_.case_template == nullptr) break;
      if (case_spec && !TriggersKnownHang(*case_spec)) {
        EmitCase(*std::move(case_spec));
        return absl::OkStatus();
      }
      state_.counts.skipped += case_spec ? 1 : 0;
    }
    FinishOp(state_.causes.size() < kMaxCauses ? 0 : case_count - state_.case_index);
    return absl::OkStatus();
  }

  void EmitCase(CaseSpec case_spec) {
    std::vector<Tensor> inputs = MaterializeInputs(case_spec);
    state_.checksum = ComputeCaseChecksum(case_spec, inputs);
    std::string model =
        target_.dialect == "onnx"
            ? SerializeOnnxModel(case_spec.spec, case_spec.operands, inputs, case_spec.outputs)
            : "";
    step_.next = {std::move(case_spec), std::move(inputs), target_.precision, std::move(model)};
  }

  void FinishOp(int omitted_cases) {
    OpSweepResult& finished =
        step_.finished.emplace(OpSweepResult{target_.def.name, state_.counts, {}, omitted_cases});
    for (FailureCause& cause : state_.causes) {
      const std::string& symptom = cause.observation.symptoms.front();
      if (symptom.starts_with("PRECISION ") && cause.triggers.empty())
        state_.reported_precisions.push_back(symptom);
      finished.failures.push_back(std::move(cause.failure));
    }
    state_ = {.op_index = state_.op_index + 1,
              .reported_precisions = std::move(state_.reported_precisions)};
    step_.done = state_.op_index == std::ssize(plan_.ops);
  }

  const SweepPlan& plan_;
  SweepTarget target_;
  StepResult step_;
  SweepState& state_ = step_.state;
  FailureCause provisional_cause_;  // Describes the latest evidence of the current investigation.
};

}  // namespace

absl::StatusOr<StepResult> AdvanceSweep(const SweepPlan& plan, SweepState state,
                                        const DeviceRun& run, const CheckFunction& check) {
  ABSL_ASSIGN_OR_RETURN(const SweepPlan resolved, ResolvePlan(plan));
  if (!IsValidState(state, resolved)) return StateMismatchError();
  ABSL_ASSIGN_OR_RETURN(SweepTarget target,
                        MakeSweepTarget(resolved, resolved.ops[state.op_index], state.case_index));
  return SweepStepper(resolved, std::move(target), std::move(state)).Run(run, check);
}

}  // namespace verifyop::core::sweep
