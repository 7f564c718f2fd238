#include "server/diagnose/diagnosis_context.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "engines/blocks.h"
#include "engines/ops/deviations.h"
#include "engines/program/audit.h"
#include "server/judge/simulated_output.h"

namespace verifyop::core {
namespace {

// An explanation may leave at most this fraction of the error's energy.
constexpr double kMaxResidualFraction = 0.25;
// The same, for an explanation that overturns a MATCH.
constexpr double kMaxResidualFractionOfMatch = 0.1;
// Some hundreds of hypotheses are tried, so chance alone can supply 8 bits.
constexpr double kMinEvidenceBits = 14;

// Sets `mask` where the error exceeds `allowed`. Returns false if any error is not finite, in which
// case the caller must recompute `mask` with ComputeAbsError().
bool MarkOutsideAllowance(const double* actual, const double* expected, const double* allowed,
                          int64_t count, uint8_t* mask) {
  return RunVectorized([=] {
    double errors = 0;
#pragma omp simd reduction(+ : errors)
    for (int64_t i = 0; i < count; ++i) {
      const double error = std::abs(actual[i] - expected[i]);
      errors += error;
      mask[i] = error > allowed[i] ? 1 : 0;
    }
    return std::isfinite(errors);
  });
}

// Returns the 16-bit formats that a device may have rounded its operands to, the likeliest first.
std::vector<FloatFormat> ListOperandFormats(Precision judged, Precision claimed) {
  std::vector<FloatFormat> formats;
  for (const Precision precision : {claimed, judged}) {
    const FloatFormat format = GetArithmeticModel(precision).values;
    if (format.roundoff >= kF16.roundoff && !std::ranges::contains(formats, format))
      formats.push_back(format);
  }
  return formats;
}

}  // namespace

DiagnosisContext::DiagnosisContext(const Request& request, const VerificationResult& verification,
                                   size_t output_index, const OutputJudgement& judgement,
                                   const SearchOptions& options)
    : request_(request),
      verification_(verification),
      output_index_(output_index),
      judgement_(judgement),
      options_(options),
      budget_(MakeWorkBudget(request, verification, output_index)),
      lowering_cost_(EstimateLoweringCost(request, verification.lowered.program)),
      rounded_(FindRoundedBaseline(request, verification.lowered, judgement.expectation, actual(),
                                   ListOperandFormats(judgement.expectation.criteria().precision,
                                                      verification.lowered.precision),
                                   budget_)),
      expected_(rounded_ ? rounded_->values[output().step] : judgement.expectation.values()),
      allowance_(judgement.expectation.allowance()) {
  const ExpectedOutput& expectation = judgement.expectation;
  ComputeScoreScales();
  if (options.requires_tight_fit) {
    TightenAllowances();
    FindFailingElements(expected_,
                        CompareTensors(actual(), expected_, allowance_, expectation.result_format(),
                                       expectation.storage_format())
                            .worst_indices);
  } else {
    allowance_ = allowance_.ToStored();
    FindFailingElements(expectation.values(), judgement.check_result.comparison.worst_indices);
  }
  sample_indices_ = failing_indices_;
  for (const int64_t index : SampleElementIndices(shape(), 8)) sample_indices_.push_back(index);
}

void DiagnosisContext::TightenAllowances() {
  // The base limit is an RMS of two standard deviations, so this is kSigmaCount of them.
  const double relative = GetBaseErrorLimit(judgement_.expectation) / kRmsFraction;
  const Tolerance& uncertainty = judgement_.expectation.criteria().uncertainty;
  const Tolerance limit = {.absolute = relative * scales_.rms / 2 + uncertainty.absolute,
                           .relative = relative / 2 + uncertainty.relative};
  allowance_ = Materialize(DType::kF64, shape(), 1, [&](int64_t first, std::span<double> allowed) {
    const TensorBlock y(expected_, first, std::ssize(allowed));
    judgement_.expectation.allowance().Read(first, allowed);
    for (int64_t i = 0; i < std::ssize(allowed); ++i)
      allowed[i] = std::min(allowed[i], limit.Evaluate(y[i]));
  });
  scales_.typical_allowance = std::min(scales_.typical_allowance, limit.Evaluate(scales_.rms));
  scales_.relative_allowance = std::min(scales_.relative_allowance, relative);
  scales_.coarse_relative_error = 0;
}

void DiagnosisContext::ComputeScoreScales() {
  const ExpectedOutput& expectation = judgement_.expectation;
  const TensorComparison& comparison = judgement_.check_result.comparison;
  scales_.typical_allowance = expectation.ComputeTypicalAllowance();
  scales_.rms = comparison.rms;
  scales_.storage_format = expectation.storage_format();
  if (!IsFloat(output().dtype)) {
    // A prediction from fitted parameters may round to the neighbouring step.
    if (FindOutputQuantizer(program(), output()) != nullptr) scales_.min_allowance = 1;
    return;
  }
  const double allowance_fraction =
      comparison.rms > 0 ? scales_.typical_allowance / comparison.rms : 0;
  scales_.relative_allowance =
      std::clamp(allowance_fraction, 2 * expectation.result_format().roundoff, kAllowanceCap);
  // Cap the extra tolerance well below the observed error, so that it cannot absorb the fault.
  const double coarsest =
      FindNarrowestFormat(actual()) == kBF16 ? 4 * kBF16.roundoff : 8 * kF16.roundoff;
  scales_.coarse_relative_error = std::min(coarsest, std::sqrt(comparison.diff.nmse) / 16);
}

void DiagnosisContext::FindFailingElements(const Tensor& correct,
                                           const std::vector<int64_t>& worst_indices) {
  failure_mask_.resize(expected().size());
  const FloatFormat& storage = judgement_.expectation.storage_format();
  ForEachBlock(expected().size(), 1, [&](int /*shard*/, int64_t first, int64_t count) {
    const TensorBlock a(actual(), first, count);
    const TensorBlock y(correct, first, count);
    const TensorBlock allowed(allowance_, first, count);
    uint8_t* block_mask = &failure_mask_[first];
    if (MarkOutsideAllowance(a.data(), y.data(), allowed.data(), count, block_mask)) return;
    for (int64_t i = 0; i < count; ++i)
      block_mask[i] = ComputeAbsError(a[i], y[i], allowed[i], storage) > allowed[i] ? 1 : 0;
  });
  failure_count_ = std::ranges::count(failure_mask_, 1);

  constexpr int64_t kSampleCount = 12;
  for (const int64_t index : worst_indices) {
    if (failure_count_ == 0 || (failure_mask_[index] != 0 && failing_indices_.size() < 4))
      failing_indices_.push_back(index);
  }
  for (const int64_t start : SampleElementIndices({expected().size()}, kSampleCount)) {
    const int64_t index =
        std::find(failure_mask_.begin() + start, failure_mask_.end(), 1) - failure_mask_.begin();
    if (index == expected().size()) break;
    if (!std::ranges::contains(failing_indices_, index)) failing_indices_.push_back(index);
  }
}

double DiagnosisContext::GetErrorScale(int64_t index) const {
  // An exact operator has zero allowances, but the scale must be positive.
  return std::max({allowance_.At(index), scales_.typical_allowance,
                   scales_.relative_allowance * std::abs(actual().At(index)),
                   scales_.rms * kF32.roundoff, scales_.min_allowance});
}

bool DiagnosisContext::MatchesElement(int64_t index, double predicted) const {
  return ScoreElement(index, predicted).max_coarse_ratio <= kPredictionToleranceFactor;
}

PredictionScore DiagnosisContext::ScoreElement(int64_t index, double predicted) const {
  return ScorePrediction(scales_, std::array{actual().At(index)},
                         std::array{expected().At(index)}.data(), &predicted,
                         std::array{allowance_.At(index)}.data());
}

bool DiagnosisContext::ScreenHypothesis(const Hypothesis& hypothesis, double cost) {
  constexpr double kCostPerSample = 100;
  PredictionScore score;
  for (const int64_t index : sample_indices_) {
    if (!budget_.TryConsume(kCostPerSample + cost)) return false;
    if (hypothesis.coverage_mask.present() && hypothesis.coverage_mask.At(index) == 0) continue;
    score.Merge(ScoreElement(index, hypothesis.predicted.At(index)));
    if (score.max_coarse_ratio > kPredictionToleranceFactor) return false;
  }
  return score.changed_count > 0 &&
         score.residual_energy <= 2 * kMaxResidualFraction * score.reference_energy;
}

PredictionScore DiagnosisContext::ScoreAllElements(const Hypothesis& hypothesis) const {
  return FoldBlocks<PredictionScore>(
      expected().size(), [&](PredictionScore& accumulator, int64_t first, int64_t count) {
        if (accumulator.max_coarse_ratio > kPredictionToleranceFactor) return;
        TensorBlock a(actual(), first, count);
        TensorBlock y(expected(), first, count);
        TensorBlock predicted(hypothesis.predicted, first, count);
        const TensorBlock allowed(allowance_, first, count);
        if (hypothesis.coverage_mask.present()) {
          const TensorBlock covered(hypothesis.coverage_mask, first, count);
          for (int64_t i = 0; i < count; ++i) {
            if (covered[i] != 0) continue;
            a[i] = y[i] = predicted[i] = 0;
            ++accumulator.uncovered_count;
          }
        }
        accumulator.Merge(ScorePrediction(scales_, {a.data(), static_cast<size_t>(count)}, y.data(),
                                          predicted.data(), allowed.data()));
      });
}

bool DiagnosisContext::IsStrongEvidence(const Hypothesis& hypothesis,
                                        const PredictionScore& score) const {
  if (score.max_coarse_ratio > kPredictionToleranceFactor ||
      score.changed_count <= hypothesis.fitted_parameter_count)
    return false;
  // If the tolerance accepts the failing elements as they are, the error to explain is that of the
  // whole tensor.
  const bool explains_whole_error = options_.requires_tight_fit || failure_count_ == 0 ||
                                    scales_.min_allowance > scales_.typical_allowance;
  const double other_energy = explains_whole_error ? score.rounding_energy : 0;
  const bool is_match = verification_.report.outputs[output_index_].verdict == Verdict::kMatch;
  if (score.residual_energy + other_energy >
      (is_match ? kMaxResidualFractionOfMatch : kMaxResidualFraction) *
          (score.reference_energy + other_energy))
    return false;

  // Unchanged elements measure the device's rounding error. The residual must be comparable.
  constexpr int64_t kMinRoundedCount = 16;
  const double mean_residual = score.residual_energy / score.changed_count;
  if (score.rounded_count >= kMinRoundedCount &&
      mean_residual > 4 * score.rounding_energy / score.rounded_count + 0.05)
    return false;

  // Evidence grows with the degrees of freedom: changed elements minus fitted parameters.
  constexpr double kRoundingEnergy = 0.01;
  constexpr double kMaxBitsPerInteger = 3;
  double bits_per_element =
      std::log2(score.reference_energy /
                std::max(score.residual_energy, kRoundingEnergy * score.changed_count)) /
      2;
  if (scales_.relative_allowance == 0)
    bits_per_element = std::min(bits_per_element, kMaxBitsPerInteger);
  const double bits = bits_per_element * (score.changed_count - hypothesis.fitted_parameter_count);
  return bits >= (hypothesis.has_many_candidates ? kMinEvidenceBits : 1);
}

bool DiagnosisContext::IsBeyondRivalRounding(const Hypothesis& hypothesis) {
  if (!options_.rival_precision) return true;
  const ExpectedOutput& expectation = judgement_.expectation;
  if (!rival_residual_) {
    ComparisonCriteria criteria = expectation.criteria();
    if (std::exchange(criteria.precision, *options_.rival_precision) != criteria.precision) {
      absl::StatusOr<ExpectedOutput> rival =
          ExpectedOutput::Make(expectation.shared_reference(), output(), criteria);
      if (!rival.ok()) return false;
      rival_expectation_.emplace(*std::move(rival));
    }
    absl::StatusOr<Residual> residual =
        Residual::Make(rival_expectation_ ? *rival_expectation_ : expectation, actual(),
                       judgement_.check_result.comparison);
    if (!residual.ok() || !residual->Simulate().ok()) return false;
    rival_residual_.emplace(*std::move(residual));
  }
  // A precision that the device does not claim gets less benefit of the doubt.
  const bool discounts_noise = *options_.rival_precision != verification_.lowered.precision &&
                               hypothesis.fitted_parameter_count <= 1;
  return rival_residual_->IsBeyondRounding(expected_, hypothesis.predicted,
                                           hypothesis.fitted_parameter_count, discounts_noise);
}

std::optional<PredictionFit> DiagnosisContext::ConfirmHypothesis(const Hypothesis& hypothesis) {
  const auto size = static_cast<double>(expected().size());
  if (!budget_.TryConsume(kPassCostPerElement * size)) return std::nullopt;
  const PredictionScore score = ScoreAllElements(hypothesis);
  if (!IsStrongEvidence(hypothesis, score) ||
      (options_.requires_tight_fit && score.uncovered_count > 0))
    return std::nullopt;
  const bool is_ambiguous = !IsBeyondRivalRounding(hypothesis);
  if (is_ambiguous && (!options_.keeps_ambiguous || hypothesis.fitted_parameter_count > 1 ||
                       score.uncovered_count > 0))
    return std::nullopt;

  // The floor is the rounding of the result, and at least the difference between two f32 kernels.
  const double min_error =
      std::max(judgement_.expectation.result_format().roundoff / 4, kF16.roundoff / 64);
  const double fitted_count = hypothesis.fitted_parameter_count;
  const double misfit = (score.relative_energy / size + min_error * min_error) *
                        (size + fitted_count) / (size - fitted_count);
  if (is_ambiguous) return PredictionFit{ExplanationCoverage::kAmbiguous, misfit};
  if (score.uncovered_count > 0) return PredictionFit{ExplanationCoverage::kPartial, misfit};
  // The prediction's true allowance may be several times the reference's, so an error far below f16
  // roundoff still counts as exact.
  const bool is_finer_than_f16 = scales_.relative_allowance > 0 &&
                                 score.max_ratio * scales_.relative_allowance < kF16.roundoff / 16;
  const bool is_exact = score.max_ratio <= kPredictionToleranceFactor || is_finer_than_f16;
  return PredictionFit{is_exact ? ExplanationCoverage::kExact : ExplanationCoverage::kCoarse,
                       misfit};
}

bool DiagnosisContext::AddIfConfirmed(const std::optional<PredictionFit>& fit, Finding finding,
                                      int free_parameter_count) {
  if (fit) AddExplanation({std::move(finding), *fit, free_parameter_count});
  return IsExact(fit);
}

bool DiagnosisContext::HasExactExplanation(std::optional<FindingKind> kind) const {
  return std::ranges::any_of(explanations_, [&](const Explanation& explanation) {
    return IsExact(explanation.fit) && (!kind || explanation.finding.kind == kind);
  });
}

}  // namespace verifyop::core
