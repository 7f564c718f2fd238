#include "server/verify/verify.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "server/judge/verdict_rules.h"
#include "server/verify/output_reference.h"
#include "server/verify/references.h"

namespace verifyop::core {
namespace {

using Clock = std::chrono::steady_clock;

// Returns the value of `output` in `run` with the dtype that the reply uses, or an absent tensor.
Tensor GetReplyTensor(const EngineRun& run, const Value& output) {
  if (run.values.empty()) return {};
  return run.values[output.step].WithDType(GetResultDType(output.dtype));
}

// Verifies one interpretation of a request.
class InterpretationVerifier {
 public:
  InterpretationVerifier(const Request& request, VerificationResult& result,
                         ReferenceRuns references)
      : request_(request),
        result_(result),
        lowered_(result.lowered),
        references_(std::move(references)) {}

  absl::Status Run() {
    ABSL_RETURN_IF_ERROR(JudgeOutputs());
    if (needs_full_reference_) {
      const ReferenceResult& approximate = *references_.trusted;
      ABSL_ASSIGN_OR_RETURN(
          references_.trusted,
          ReferenceResult::Make(approximate.program, approximate.values, approximate.options));
      ABSL_RETURN_IF_ERROR(JudgeOutputs());
    }
    if (!library_error_.empty() && !references_.cpu.report.disagrees) {
      ABSL_RETURN_IF_ERROR(FallBackToFloat64(references_, library_error_));
      ABSL_RETURN_IF_ERROR(JudgeOutputs());
    }
    Report& report = result_.report;
    report.cpu = references_.cpu.report;
    report.gpu = references_.gpu.report;
    report.agreement =
        references_.gpu.values.empty() ? EngineAgreement::kCpuOnly : EngineAgreement::kAgree;
    if (report.cpu.disagrees || report.gpu.disagrees) report.agreement = EngineAgreement::kDisagree;
    result_.reference = references_.trusted;
    result_.references_reconciled = references_.reconciled;
    for (const Value& value : lowered_.expected_values)
      result_.expected_references.push_back(GetReplyTensor(references_.cpu, value));
    return absl::OkStatus();
  }

 private:
  absl::Status JudgeOutputs() {
    result_.report.outputs.resize(lowered_.outputs.size());
    result_.judgements.clear();
    result_.judgements.resize(lowered_.outputs.size());
    for (size_t i = 0; i < lowered_.outputs.size(); ++i) {
      const Value& output = lowered_.outputs[i];
      OutputReport& report = result_.report.outputs[i] = DescribeOutput(lowered_, i);
      report.cpu = GetReplyTensor(references_.cpu, output);
      // A streamed value is the definition's, whichever engine ran the program.
      if (!lowered_.program.steps()[output.step].is_streamed)
        report.gpu = GetReplyTensor(references_.gpu, output);
      if (report.gpu.present()) {
        ABSL_RETURN_IF_ERROR(CompareEngines(i, report));
      }
      ABSL_RETURN_IF_ERROR(JudgeDeviceOutput(i, report));
    }
    return absl::OkStatus();
  }

  // Checks the GPU result at the precision that it ran in, regardless of the device's claim.
  absl::Status CompareEngines(size_t index, OutputReport& report) {
    const auto [reference, output] = SelectOutputReference(references_.trusted, lowered_, index);
    const bool is_f64 = report.gpu.dtype() == DType::kF64;
    ABSL_ASSIGN_OR_RETURN(
        ExpectedOutput engine_expectation,
        ExpectedOutput::Make(reference, {output.step, report.gpu.dtype(), output.shape},
                             {.precision = is_f64 ? Precision::kF64 : Precision::kF32}));
    const AllowanceCheckResult check_result = CheckAllowance(engine_expectation, report.gpu);
    RecordRetryConditions(check_result);
    if (EngineReport& gpu = references_.gpu.report;
        !check_result.passed() && !check_result.needs_full_reference && !gpu.disagrees) {
      const ElementDiff& worst = check_result.comparison.diff.worst.front();
      gpu.disagrees = true;
      gpu.detail = absl::StrCat("it gives ", worst.actual, " at ", ToString(worst.index),
                                " where the definition gives ", worst.expected);
    }
    if (!check_result.needs_full_reference)
      report.gpu_vs_cpu =
          ComputeDiff(GetCpuValues(index), report.gpu, engine_expectation, check_result);
    return absl::OkStatus();
  }

  absl::Status JudgeDeviceOutput(size_t index, OutputReport& report) {
    const Tensor& actual = lowered_.actual[index].tensor;
    std::optional<OutputJudgement>& judgement = result_.judgements[index];
    if (actual.has_values() && actual.shape() == report.shape) {
      const auto [reference, output] = SelectOutputReference(references_.trusted, lowered_, index);
      ABSL_ASSIGN_OR_RETURN(judgement, JudgeOutput(reference, output, actual,
                                                   GetComparisonCriteria(lowered_, index)));
      FillOutputMetrics(*judgement, actual, GetCpuValues(index), report);
    }
    SetInitialVerdict(actual, judgement, report);
    return absl::OkStatus();
  }

  void FillOutputMetrics(const OutputJudgement& judgement, const Tensor& actual,
                         const Tensor& cpu_values, OutputReport& report) {
    RecordRetryConditions(judgement.check_result);
    if (judgement.check_result.needs_full_reference) return;
    report.device_vs_reference = judgement.check_result.comparison.diff;
    report.device_vs_cpu =
        ComputeDiff(cpu_values, actual, judgement.expectation, judgement.check_result);
    if (report.gpu.present())
      report.device_vs_gpu =
          ComputeDiff(report.gpu, actual, judgement.expectation, judgement.check_result);
    if (request_.want_pictures) report.picture = MakePicture(actual, judgement.expectation);
  }

  const Tensor& GetCpuValues(size_t output_index) const {
    return references_.cpu.values[lowered_.outputs[output_index].step];
  }

  // Records the conditions under which Run() judges the outputs again.
  void RecordRetryConditions(const AllowanceCheckResult& check_result) {
    needs_full_reference_ = needs_full_reference_ || check_result.needs_full_reference;
    if (!check_result.library_error.empty()) library_error_ = check_result.library_error;
  }

  // Reuses the diff in `check_result` if it was computed against `expected`.
  static Diff ComputeDiff(const Tensor& expected, const Tensor& actual,
                          const ExpectedOutput& expectation,
                          const AllowanceCheckResult& check_result) {
    if (expected.stored() && expected.data() == expectation.values().data())
      return check_result.comparison.diff;
    return CompareTensors(actual, expected, expectation.allowance(), expectation.result_format(),
                          expectation.storage_format())
        .diff;
  }

  const Request& request_;
  VerificationResult& result_;
  const LoweredRequest& lowered_;
  ReferenceRuns references_;
  bool needs_full_reference_ = false;
  std::string library_error_;
};

absl::StatusOr<VerificationResult> VerifyInterpretation(const Request& request,
                                                        const CheckResources& resources,
                                                        int interpretation,
                                                        std::optional<LoweredRequest> lowered) {
  if (!lowered) {
    ABSL_ASSIGN_OR_RETURN(lowered, LowerRequest(request, interpretation));
  }
  const auto start = Clock::now();
  VerificationResult result = {.lowered = *std::move(lowered), .interpretation = interpretation};
  Report& report = result.report;
  report.precision = result.lowered.precision;
  report.resolved = MakeResolvedOp(result.lowered);
  report.timings.lower = result.lowered.lowering_time;

  ABSL_ASSIGN_OR_RETURN(ReferenceRuns references, ComputeReferences(result.lowered, resources));
  report.timings.cpu = references.cpu.time;
  report.timings.gpu = references.gpu.time;
  ABSL_RETURN_IF_ERROR(InterpretationVerifier(request, result, std::move(references)).Run());
  report.timings.judge = Clock::now() - start - report.timings.cpu;
  if (resources.cancelled()) return absl::CancelledError("the check was cancelled");
  return result;
}

// Verifies the interpretations of the spec in order, and returns the first that fits best.
absl::StatusOr<VerificationResult> VerifyBestInterpretation(const Request& request,
                                                            const CheckResources& resources,
                                                            std::optional<LoweredRequest> lowered) {
  ABSL_ASSIGN_OR_RETURN(VerificationResult best,
                        VerifyInterpretation(request, resources, 0, std::move(lowered)));
  if (!best.lowered.ambiguity) return best;
  const int count = static_cast<int>(best.lowered.ambiguity->interpretations.size());
  for (int index = 1; index < count && RankInterpretation(best.report.outputs) > 0; ++index) {
    ABSL_ASSIGN_OR_RETURN(VerificationResult candidate,
                          VerifyInterpretation(request, resources, index, std::nullopt));
    if (RankInterpretation(candidate.report.outputs) < RankInterpretation(best.report.outputs))
      best = std::move(candidate);
  }
  return best;
}

// A flat output of the wrong size may be a truncated dump, so the device is not blamed for it.
absl::Status ValidateFlatOutputSizes(const LoweredRequest& lowered) {
  for (size_t i = 0; i < lowered.outputs.size(); ++i) {
    const RequestTensor& actual = lowered.actual[i];
    const Value& output = lowered.outputs[i];
    if (!actual.flat || !actual.tensor.present() || actual.tensor.size() == output.size()) continue;
    return InvalidArgumentError("actual[", i, "] has ", actual.tensor.size(),
                                " values and no shape, but the operator gives ",
                                ToString(output.shape), ", which has ", output.size(),
                                ". Check that the dump holds every element and no other number, or "
                                "state the shape that the device gave");
  }
  return absl::OkStatus();
}

VerdictContext MakeVerdictContext(const Request& request, const VerificationResult& verification) {
  VerdictContext context = {.references_reconciled = verification.references_reconciled};
  if (request.nodes.size() > 1 || !request.nodes[0].name.empty()) {
    context.describe_node = [&request, &verification](const ProgramStep& step) {
      // `step` may be renumbered, as part of one output's program.
      const std::vector<ProgramStep>& steps = verification.lowered.program.steps();
      const auto original = std::ranges::find(steps, step.primitive, &ProgramStep::primitive);
      return DescribeNode(request, verification.lowered.step_nodes[original->result.step]);
    };
  }
  if (const std::optional<SpecAmbiguity>& ambiguity = verification.lowered.ambiguity) {
    context.ambiguity = VerdictContext::Ambiguity{
        ambiguity->reason, ambiguity->interpretations.size(),
        ambiguity->interpretations[verification.interpretation].description};
  }
  return context;
}

}  // namespace

absl::StatusOr<VerificationResult> RunVerification(const Request& request,
                                                   const CheckResources& resources,
                                                   std::optional<LoweredRequest> lowered) {
  ABSL_ASSIGN_OR_RETURN(VerificationResult result,
                        VerifyBestInterpretation(request, resources, std::move(lowered)));
  ABSL_RETURN_IF_ERROR(ValidateFlatOutputSizes(result.lowered));
  VerdictContext context = MakeVerdictContext(request, result);
  for (size_t i = 0; i < result.report.outputs.size(); ++i) {
    context.reference = SelectOutputReference(result.reference, result.lowered, i).reference;
    ABSL_RETURN_IF_ERROR(ApplyVerdictRules(context, result.lowered.actual[i].tensor,
                                           result.judgements[i], result.report.outputs[i]));
  }
  return result;
}

ResolvedOp MakeResolvedOp(const LoweredRequest& lowered) {
  ResolvedOp resolved = {lowered.nodes.back().spec, lowered.nodes.back().derived};
  for (const ProgramStep& step : lowered.program.steps()) {
    if (step.primitive != nullptr && !step.primitive->is_reshape())
      resolved.primitives.emplace_back(step.primitive->name());
  }
  return resolved;
}

OutputReport DescribeOutput(const LoweredRequest& lowered, size_t output_index) {
  const Value& output = lowered.outputs[output_index];
  return {.rule = lowered.tolerance ? ComparisonRule::kTolerance : ComparisonRule::kRounding,
          .shape = output.shape,
          .dtype = output.dtype,
          .is_complex = IsComplex(lowered.nodes.back().outputs[output_index].dtype)};
}

ComparisonCriteria GetComparisonCriteria(const LoweredRequest& lowered, size_t output_index) {
  const RequestTensor& actual = lowered.actual[output_index];
  // An integer is determined by any value within 0.5 of it, so printing it lost nothing.
  const DType dtype = lowered.outputs[output_index].dtype;
  const bool is_exact = !IsFloat(dtype) && !IsMiniFloat(dtype) &&
                        actual.uncertainty.absolute <= 0.5 && actual.uncertainty.relative == 0;
  return {lowered.precision, actual.tensor.dtype(),  is_exact ? Tolerance() : actual.uncertainty,
          lowered.tolerance, lowered.approximations, lowered.is_screening};
}

}  // namespace verifyop::core
