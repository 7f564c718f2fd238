#include "server/judge/judge.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "engines/blocks.h"
#include "engines/ops/deviations.h"
#include "engines/ops/sum.h"
#include "engines/ops/tie_operand.h"
#include "engines/program/audit.h"
#include "engines/program/recurrence.h"
#include "engines/program/streaming.h"
#include "server/judge/approximation_fit.h"
#include "server/judge/simulated_output.h"
#include "server/judge/whole_tensor_check.h"

namespace verifyop::core {
namespace {

// Lossy algorithms such as Winograd's stay within this many allowances.
constexpr double kMaxLossyErrorRatio = 8;

// Raises each allowance to at least the typical one before comparing, because lossy algorithms
// spread the error of large elements over small ones.
TensorComparison CompareWithAllowanceFloor(const ExpectedOutput& expectation,
                                           const Tensor& actual) {
  const Tensor allowance =
      Tensor::MakeLazy(actual.shape(), [&, typical = expectation.ComputeTypicalAllowance()](
                                           int64_t first, std::span<double> allowed) {
        expectation.allowance().Read(first, allowed);
        for (double& element_allowance : allowed)
          element_allowance = std::max(element_allowance, typical);
      });
  return CompareTensors(actual, expectation.values(), allowance, expectation.result_format(),
                        expectation.storage_format());
}

// The precisions coarser than `claimed`, the likeliest first.
std::vector<Precision> ListCoarserPrecisions(Precision claimed, const Tensor& actual) {
  using enum Precision;
  std::vector<Precision> coarser = {kF32, kTF32, kF16Acc32, kF16, kBF16};
  std::erase_if(coarser, [&](Precision candidate) { return candidate <= claimed; });
  // A result that holds only f16 values was very likely stored in f16.
  const FloatFormat narrowest = FindNarrowestFormat(actual);
  std::ranges::stable_partition(coarser, [&](Precision candidate) {
    return GetArithmeticModel(candidate).values == narrowest;
  });
  return coarser;
}

// Returns the reason why an output that rounding can produce is inconclusive, if it is.
std::optional<std::string> GetInconclusiveReason(const OutputJudgement& judgement,
                                                 const Tensor& actual, bool is_above_max_error) {
  const TensorComparison& comparison = judgement.check_result.comparison;
  if (comparison.peak == 0) return std::nullopt;
  const bool all_zero = comparison.diff.nmse > 0.99 && ComputeMagnitudeStats(actual).max_abs == 0;
  if (all_zero && (judgement.check_result.rechecked_outliers || is_above_max_error)) {
    return "The output is all zeros, which rounding can give for these inputs, but so can a kernel "
           "that never ran.";
  }
  return std::nullopt;
}

bool HasUnspecifiedTies(const Program& program) {
  return std::ranges::any_of(program.steps(), [](const ProgramStep& step) {
    return dynamic_cast<const TieOperand*>(step.primitive.get()) != nullptr;
  });
}

// Decides the verdict of an output that has been compared with its allowances.
class VerdictClassifier {
 public:
  VerdictClassifier(const ReferencePtr& reference, const Tensor& actual, OutputJudgement& judgement)
      : reference_(reference),
        actual_(actual),
        judgement_(judgement),
        expectation_(judgement.expectation),
        comparison_(judgement.check_result.comparison),
        claimed_(judgement.expectation.criteria().precision) {}

  // For an output whose elements are all within their allowances.
  absl::Status ClassifyPass() {
    ABSL_ASSIGN_OR_RETURN(const WholeTensorResult whole, GetWholeTensorResult());
    judgement_.detection_limit = std::min(judgement_.detection_limit, whole.error_limit);
    judgement_.needed_simulation = whole.noise > 0;
    if (whole.outcome != WholeTensorOutcome::kPassed && reference_->is_approximate()) {
      judgement_.check_result.needs_full_reference = true;
      return absl::OkStatus();
    }
    if (!whole.is_within_noise_floor()) {
      judgement_.reason = whole.reason;
      if (expectation_.criteria().is_screening || !IsFloat(expectation_.output().dtype) ||
          whole.outcome == WholeTensorOutcome::kOffByOne)
        return absl::OkStatus();
      ABSL_RETURN_IF_ERROR(ClassifyAsImprecise());
      LimitAllowancesToNoise(whole);
      return absl::OkStatus();
    }
    const bool is_above_max_error = whole.outcome == WholeTensorOutcome::kAboveMaxError;
    if (std::optional reason = GetInconclusiveReason(judgement_, actual_, is_above_max_error))
      return SetVerdict(Verdict::kInconclusive, *std::move(reason));
    if (whole.outcome == WholeTensorOutcome::kUnexplainedDrift)
      return SetVerdict(Verdict::kInconclusive, whole.reason + " Run it in f32.");
    if (!is_above_max_error) {
      return SetVerdict(
          Verdict::kMatch,
          absl::StrCat("Every element is within the rounding error of ", Name(claimed_), "."));
    }
    if (expectation_.simulated() != nullptr)
      return SetVerdict(Verdict::kInconclusive, whole.reason + " Dump tensors in between.");
    return SetImprecise(ImpreciseCause::kClaimedRounding, whole.reason);
  }

  absl::Status ClassifyFailure() {
    ABSL_ASSIGN_OR_RETURN(const std::optional reason, FindInconclusiveFailure());
    if (reason) return SetVerdict(Verdict::kInconclusive, *reason);
    return IsFloat(expectation_.output().dtype) ? ClassifyAsImprecise() : absl::OkStatus();
  }

 private:
  absl::Status SetVerdict(Verdict verdict, std::string reason) {
    judgement_.verdict = verdict;
    judgement_.reason = std::move(reason);
    return absl::OkStatus();
  }

  absl::Status SetImprecise(ImpreciseCause cause, std::string reason) {
    judgement_.imprecise_cause = cause;
    return SetVerdict(Verdict::kImprecise, std::move(reason));
  }

  absl::StatusOr<WholeTensorResult> GetWholeTensorResult() {
    if (!whole_) {
      ABSL_ASSIGN_OR_RETURN(whole_, CheckWholeTensor(expectation_, actual_, comparison_));
    }
    return *whole_;
  }

  // Returns why the elements that are outside their allowances do not show a fault, if they do not.
  absl::StatusOr<std::optional<std::string>> FindInconclusiveFailure() {
    if (judgement_.check_result.has_systematic_error || comparison_.diff.worst.empty())
      return std::nullopt;
    const ElementDiff& worst = comparison_.diff.worst.front();
    const std::string undefined_reason = absl::StrCat(
        "The output differs only where these inputs leave the result undefined, as at ",
        ToString(worst.index), ".");
    const std::string rounding_reason =
        absl::StrCat("At ", Name(claimed_),
                     ", rounding alone could give this output, or hide a fault as large.");
    if (expectation_.simulated() != nullptr) {
      if (MayRoundingChangeIndices()) return rounding_reason;
      const bool differs_only_at_nan =
          comparison_.diff.outside_allowance == comparison_.diff.nan_disagreements &&
          std::ranges::all_of(comparison_.diff.worst, [](const ElementDiff& element) {
            return !std::isnan(element.actual);
          });
      return differs_only_at_nan ? std::optional(undefined_reason) : std::nullopt;
    }
    ABSL_ASSIGN_OR_RETURN(const auto uncapped,
                          FindPassingExpectation(claimed_, BoundKind::kUncapped));
    if (!uncapped) return std::nullopt;
    if (std::isinf(uncapped->allowance().At(comparison_.worst_indices[0]))) return undefined_reason;
    if (HasUnspecifiedTies(reference_->program))
      return "The output differs only in the direction of ties, which the framework leaves open.";
    ABSL_ASSIGN_OR_RETURN(const WholeTensorResult whole, GetWholeTensorResult());
    return whole.is_within_noise_floor() ? std::optional(rounding_reason) : std::nullopt;
  }

  // For indices or booleans at the end of a deep program, returns whether no more of them differ
  // than rounding can change. The count of a rare event is about Poisson distributed.
  bool MayRoundingChangeIndices() const {
    if (IsFloat(expectation_.output().dtype) ||
        FindOutputQuantizer(reference_->program, expectation_.output()) != nullptr)
      return false;
    double max_count = 1;
    const Tensor exact = MapElements(expectation_.values(), [](double /*index*/) { return 0.0; });
    for (const Tensor& run : expectation_.simulated()->runs) {
      const Diff diff = CompareTensors(run, expectation_.values(), exact, kF64, kF64).diff;
      max_count = std::max(max_count, static_cast<double>(diff.outside_allowance));
    }
    return static_cast<double>(comparison_.diff.outside_allowance) <=
           max_count + kSigmaCount * std::sqrt(max_count);
  }

  // Returns whether to compute allowances only for the precisions that a sample's errors resemble.
  // Bounds in row tiles are slow, and passing them alone excuses no error with a fault's structure.
  absl::StatusOr<bool> ShouldScreenPrecisions() {
    if (expectation_.simulated() != nullptr) return true;
    if (!HasRowTiles(reference_->program)) return false;
    ABSL_ASSIGN_OR_RETURN(const WholeTensorResult whole, GetWholeTensorResult());
    return whole.outcome == WholeTensorOutcome::kFault;
  }

  // Changes the MISMATCH to IMPRECISE if a coarser precision or an approximation can explain it.
  absl::Status ClassifyAsImprecise() {
    const bool is_deep = expectation_.simulated() != nullptr;
    // The shortcut saves a simulation for each precision.
    if (is_deep && !(std::sqrt(comparison_.diff.nmse) <= kMaxMatchError)) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const bool screens_precisions, ShouldScreenPrecisions());
    bool passes_coarser_allowances = false;
    bool has_outliers = false;
    std::optional<Precision> ambiguous_precision;
    for (const Precision coarser : ListCoarserPrecisions(claimed_, actual_)) {
      if (screens_precisions) {
        ABSL_ASSIGN_OR_RETURN(const bool is_candidate,
                              MayHavePrecision(coarser, expectation_, actual_, comparison_));
        if (!is_candidate) continue;
      }
      ABSL_ASSIGN_OR_RETURN(const auto passing,
                            FindPassingExpectation(coarser, BoundKind::kPerElement));
      if (!passing) continue;
      has_outliers =
          !passing->is_exact() && HasIsolatedOutliers(CompareWithAllowanceFloor(*passing, actual_));
      if (has_outliers) break;
      passes_coarser_allowances = !is_deep;
      ABSL_ASSIGN_OR_RETURN(const RoundingFit fit,
                            ClassifyRoundingFit(*passing, actual_, comparison_));
      if (fit == RoundingFit::kAmbiguous && !ambiguous_precision) ambiguous_precision = coarser;
      if (fit != RoundingFit::kTypical) continue;
      judgement_.fitting_precision = coarser;
      return SetVerdict(Verdict::kImprecise,
                        absl::StrCat("The error is beyond the rounding of ", Name(claimed_),
                                     ", but within that of ", Name(coarser), "."));
    }
    ABSL_RETURN_IF_ERROR(ClassifyAsApproximation());
    if (has_outliers || judgement_.verdict == Verdict::kImprecise) return absl::OkStatus();
    if (ambiguous_precision) {
      return SetImprecise(
          ImpreciseCause::kCoarserRounding,
          absl::StrCat("The error is beyond the rounding of ", Name(claimed_),
                       ", and systematic. Long sums in ", Name(*ambiguous_precision),
                       " can give it, and so can a slightly different function."));
    }
    if (!passes_coarser_allowances && !IsErrorSmallAndEven()) return absl::OkStatus();
    return ClassifySmallError();
  }

  // For an error that is small and evenly spread, but fits no coarser precision.
  absl::Status ClassifySmallError() {
    ABSL_ASSIGN_OR_RETURN(const WholeTensorResult whole, GetWholeTensorResult());
    if (whole.matches_simulated_kernel && whole.outcome != WholeTensorOutcome::kFault) {
      return SetImprecise(
          ImpreciseCause::kClaimedRounding,
          absl::StrCat("The output is what a kernel in ", Name(claimed_),
                       " gives whose sums drift or whose subnormal values are flushed to zero."));
    }
    const bool passes_allowances = judgement_.check_result.passed();
    if (whole.outcome == WholeTensorOutcome::kFault ||
        (passes_allowances && whole.error > kMaxMatchError) ||
        (expectation_.simulated() != nullptr && !MayBeLossyInDeepProgram(whole)))
      return absl::OkStatus();
    return SetVerdict(
        Verdict::kImprecise,
        passes_allowances
            ? whole.reason
            : absl::StrCat("The error is spread evenly, and somewhat beyond the rounding of ",
                           Name(claimed_), "."));
  }

  // A recurrent layer is one kernel, so it may be as lossy as any other operator.
  bool MayBeLossyInDeepProgram(const WholeTensorResult& whole) const {
    return whole.error <= kMaxLossyErrorRatio * whole.error_limit &&
           (whole.error <= kMaxDeepApproximationError ||
            std::ranges::any_of(reference_->program.steps(), GetRecurrence));
  }

  // Sets the verdict to IMPRECISE if undeclared approximations explain the error, in the claimed
  // precision or in a coarser one that the output is stored in.
  absl::Status ClassifyAsApproximation() {
    std::vector<Precision> precisions = ListCoarserPrecisions(claimed_, actual_);
    std::erase_if(precisions, [&, stored_format = FindNarrowestFormat(actual_)](Precision coarser) {
      return GetArithmeticModel(coarser).values != stored_format ||
             stored_format == GetArithmeticModel(claimed_).values;
    });
    precisions.insert(precisions.begin(), claimed_);
    for (const Precision precision : precisions) {
      for (const ApproximationSet& added : ListCandidateApproximations(expectation_, comparison_)) {
        if (!MayShowApproximations(expectation_, actual_, precision, added)) continue;
        ABSL_ASSIGN_OR_RETURN(const auto passing,
                              FindPassingExpectation(precision, BoundKind::kPerElement, added));
        if (!passing) continue;
        ABSL_ASSIGN_OR_RETURN(const bool fits, ResemblesApproximations(*passing, actual_));
        if (!fits) continue;
        if (precision != claimed_) judgement_.fitting_precision = precision;
        judgement_.fitting_approximations = added;
        return SetImprecise(
            ImpreciseCause::kApproximation,
            absl::StrCat("The error is beyond the rounding of ", Name(claimed_),
                         ", and has the size and form of ", DescribeApproximations(added), " in ",
                         Name(precision), "."));
      }
    }
    return absl::OkStatus();
  }

  bool IsErrorSmallAndEven() const {
    if (expectation_.is_exact() ||
        comparison_.diff.max_abs_error > kAllowanceCap * comparison_.peak)
      return false;
    const TensorComparison floored = CompareWithAllowanceFloor(expectation_, actual_);
    return floored.diff.max_error_over_allowance <= kMaxLossyErrorRatio &&
           !HasIsolatedOutliers(floored);
  }

  // Diagnosis and the reply measure errors in allowances, which were too wide to show this one.
  void LimitAllowancesToNoise(const WholeTensorResult& whole) {
    const double limit = kSigmaCount * std::max(whole.noise, expectation_.result_format().roundoff);
    expectation_.LimitAllowances({.absolute = limit * comparison_.rms / 2, .relative = limit / 2});
    comparison_ = CompareWithExpected(expectation_, actual_);
  }

  // Returns the expectation for `precision`, `bound_kind` and the further approximations `added`,
  // if the output passes it.
  absl::StatusOr<std::optional<ExpectedOutput>> FindPassingExpectation(
      Precision precision, BoundKind bound_kind, const ApproximationSet& added = {}) const {
    ComparisonCriteria criteria = expectation_.criteria();
    criteria.precision = precision;
    criteria.approximations.insert(added.begin(), added.end());
    ABSL_ASSIGN_OR_RETURN(ExpectedOutput expectation,
                          ExpectedOutput::Make(reference_, expectation_.output(), criteria));
    if (HasConfirmedFailure(expectation, actual_, comparison_.worst_indices, bound_kind))
      return std::nullopt;
    if (!CheckAllowance(expectation, actual_, bound_kind).passed()) return std::nullopt;
    return expectation;
  }

  const ReferencePtr& reference_;
  const Tensor& actual_;
  OutputJudgement& judgement_;
  ExpectedOutput& expectation_;
  TensorComparison& comparison_;
  Precision claimed_;
  std::optional<WholeTensorResult> whole_;
};

}  // namespace

absl::StatusOr<OutputJudgement> JudgeOutput(const ReferencePtr& reference, const Value& output,
                                            const Tensor& actual,
                                            const ComparisonCriteria& criteria) {
  ABSL_ASSIGN_OR_RETURN(ExpectedOutput expectation,
                        ExpectedOutput::Make(reference, output, criteria));
  AllowanceCheckResult check_result = CheckAllowance(expectation, actual);
  OutputJudgement judgement = {std::move(expectation), std::move(check_result)};
  if (judgement.check_result.needs_full_reference) return judgement;
  const TensorComparison& comparison = judgement.check_result.comparison;
  const bool has_max_error = !criteria.tolerance && IsFloat(output.dtype) &&
                             FindOutputQuantizer(reference->program, output) == nullptr;
  judgement.detection_limit = has_max_error ? kMaxMatchError : kF64.max;
  // An output beyond allowances that omit carried errors would be judged again, and could pass.
  if (!reference->omits_carried_errors)
    judgement.detection_limit = std::min(judgement.detection_limit, comparison.relative_allowance);

  const std::string rule_description =
      criteria.tolerance ? "the given atol and rtol"
                         : absl::StrCat("the rounding error of ", Name(criteria.precision));
  if (judgement.check_result.passed() && criteria.tolerance) {
    judgement.verdict = Verdict::kMatch;
    judgement.reason = absl::StrCat("Every element is within ", rule_description, ".");
  } else if (judgement.check_result.passed()) {
    ABSL_RETURN_IF_ERROR(VerdictClassifier(reference, actual, judgement).ClassifyPass());
  } else {
    judgement.reason =
        judgement.check_result.has_systematic_error
            ? absl::StrCat("Taken together, the elements are outside ", rule_description, ".")
            : absl::StrCat(comparison.diff.outside_allowance, " of ", comparison.diff.elements,
                           " elements are outside ", rule_description, ".");
    if (!criteria.tolerance && !criteria.is_screening) {
      ABSL_RETURN_IF_ERROR(VerdictClassifier(reference, actual, judgement).ClassifyFailure());
    }
  }
  return judgement;
}

FloatFormat FindNarrowestFormat(const Tensor& tensor) {
  const std::vector<int64_t> sample = SampleElementIndices({tensor.size()}, 64);
  for (const FloatFormat& format : {kBF16, kF16, kF32}) {
    const auto is_representable = [&](int64_t index) {
      const double value = tensor.At(index);
      // Tolerate the rounding of a decimal text dump.
      const bool is_close = std::abs(format.Round(value) - value) <= format.Ulp(value) / 64;
      return !std::isfinite(value) || (is_close && !format.Overflows(value));
    };
    if (std::ranges::all_of(sample, is_representable)) return format;
  }
  return kF64;
}

}  // namespace verifyop::core
