// The state of diagnosing one output: its failing elements, the tests that a hypothesis must pass,
// and the accepted explanations.

#ifndef VERIFYOP_SERVER_DIAGNOSE_DIAGNOSIS_CONTEXT_H_
#define VERIFYOP_SERVER_DIAGNOSE_DIAGNOSIS_CONTEXT_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "server/diagnose/baseline.h"
#include "server/diagnose/score.h"
#include "server/diagnose/work_budget.h"
#include "server/judge/judge.h"
#include "server/judge/residual.h"
#include "server/verify/verify.h"

namespace verifyop::core {

// Predictions are not rechecked with exact bounds, so their allowance is widened by this factor.
inline constexpr double kPredictionToleranceFactor = 1.5;

// A prediction of the device's output.
struct Hypothesis {
  Tensor predicted;                // Usually lazy: most are rejected after an element or two.
  Tensor coverage_mask;            // If present, elements where it is 0 are not predicted.
  int fitted_parameter_count = 0;  // The number of real parameters fitted to the output.
  // Raises the evidence threshold, to correct for testing many candidates of one kind.
  bool has_many_candidates = true;
};

// How much of the output an explanation accounts for, best first.
enum class ExplanationCoverage : uint8_t {
  kExact,      // Every element, within the claimed precision.
  kCoarse,     // Every element, but only to the rounding of a 16-bit float.
  kPartial,    // Most elements; the finding locates the others.
  kRemainder,  // One evident fault; other errors remain unexplained.
  kLocated,    // Only the location of the failing elements.
  kAmbiguous,  // Every element, but the rounding of SearchOptions::rival_precision can give it too.
};

// How well a confirmed hypothesis predicts the output.
struct PredictionFit {
  ExplanationCoverage coverage = ExplanationCoverage::kExact;
  // The mean squared relative error that remains, raised for fitted parameters; 0 if not measured.
  double misfit = 0;
};

inline bool IsExact(const std::optional<PredictionFit>& fit) {
  return fit && fit->coverage == ExplanationCoverage::kExact;
}

struct Explanation {
  Finding finding;
  PredictionFit fit;
  int free_parameter_count = 0;  // Explanations with fewer parameters rank first.
};

// What a hypothesis must prove in addition if rounding may explain the output.
struct SearchOptions {
  // Requires a prediction that is as close as a correctly rounded result, since the allowances
  // accept the output as it is.
  bool requires_tight_fit = false;
  // Rejects a hypothesis if the simulated kernels of this precision have such an error too.
  std::optional<Precision> rival_precision;
  // Keeps such a hypothesis as kAmbiguous instead, if it has at most one fitted parameter. More
  // would only describe the rounding, such as that of each row's sum.
  bool keeps_ambiguous = false;
};

class DiagnosisContext {
 public:
  // `judgement` may be for a coarser precision than the request claims.
  DiagnosisContext(const Request& request, const VerificationResult& verification,
                   size_t output_index, const OutputJudgement& judgement,
                   const SearchOptions& options);
  // Members refer to each other.
  DiagnosisContext(const DiagnosisContext&) = delete;
  DiagnosisContext& operator=(const DiagnosisContext&) = delete;

  const Request& original_request() const { return request_; }
  // These four have the operands as the device rounded them. The program computes only this output.
  const Request& request() const { return rounded_ ? rounded_->request : request_; }
  const Program& program() const { return rounded_ ? rounded_->program : reference().program; }
  const std::vector<Tensor>& values() const {
    return rounded_ ? rounded_->values : reference().values;
  }
  const Tensor& expected() const { return expected_; }

  const Value& output() const { return judgement_.expectation.output(); }
  const SearchOptions& options() const { return options_; }
  const VerificationResult& verification() const { return verification_; }
  const OutputJudgement& judgement() const { return judgement_; }
  size_t output_index() const { return output_index_; }
  const Tensor& actual() const { return verification_.lowered.actual[output_index_].tensor; }
  const Tensor& allowance() const { return allowance_; }
  const Shape& shape() const { return expected().shape(); }
  // For each element, whether it is outside its allowance.
  const std::vector<uint8_t>& failure_mask() const { return failure_mask_; }
  int64_t failure_count() const { return failure_count_; }
  // The worst elements, followed by a sample of the other failing ones.
  const std::vector<int64_t>& failing_indices() const { return failing_indices_; }
  // failing_indices(), followed by a small sample of all elements.
  const std::vector<int64_t>& sample_indices() const { return sample_indices_; }
  WorkBudget& budget() { return budget_; }
  double lowering_cost() const { return lowering_cost_; }

  // Returns the unit in which to measure the error at `index` when fitting parameters.
  double GetErrorScale(int64_t index) const;
  // Returns whether the actual value at `index` matches `predicted`.
  bool MatchesElement(int64_t index, double predicted) const;
  // Tests `hypothesis` on sample_indices() only, charging an extra `cost` units per element.
  bool ScreenHypothesis(const Hypothesis& hypothesis, double cost = 0);
  // Tests `hypothesis` on the whole tensor. Returns nullopt if it is rejected.
  std::optional<PredictionFit> ConfirmHypothesis(const Hypothesis& hypothesis);
  std::optional<PredictionFit> TestHypothesis(const Hypothesis& hypothesis) {
    return ScreenHypothesis(hypothesis) ? ConfirmHypothesis(hypothesis) : std::nullopt;
  }

  void AddExplanation(Explanation explanation) { explanations_.push_back(std::move(explanation)); }
  // Adds `finding` if `fit` is set. Returns whether it is exact.
  bool AddIfConfirmed(const std::optional<PredictionFit>& fit, Finding finding,
                      int free_parameter_count = 0);
  const std::vector<Explanation>& explanations() const { return explanations_; }
  // Returns whether an accepted explanation, of `kind` if that is set, has kExact coverage.
  bool HasExactExplanation(std::optional<FindingKind> kind = std::nullopt) const;

 private:
  const ReferenceResult& reference() const { return judgement_.expectation.reference(); }
  void TightenAllowances();
  void FindFailingElements(const Tensor& correct, const std::vector<int64_t>& worst_indices);
  void ComputeScoreScales();
  PredictionScore ScoreAllElements(const Hypothesis& hypothesis) const;
  bool IsStrongEvidence(const Hypothesis& hypothesis, const PredictionScore& score) const;
  bool IsBeyondRivalRounding(const Hypothesis& hypothesis);
  PredictionScore ScoreElement(int64_t index, double predicted) const;

  const Request& request_;
  const VerificationResult& verification_;
  size_t output_index_;
  const OutputJudgement& judgement_;
  SearchOptions options_;
  WorkBudget budget_;
  double lowering_cost_;
  std::optional<RoundedBaseline> rounded_;
  Tensor expected_;
  Tensor allowance_;
  std::vector<uint8_t> failure_mask_;
  int64_t failure_count_ = 0;
  std::vector<int64_t> failing_indices_;
  std::vector<int64_t> sample_indices_;
  ScoreScales scales_;
  std::vector<Explanation> explanations_;
  // For options_.rival_precision. They are computed on first use.
  std::optional<ExpectedOutput> rival_expectation_;
  std::optional<Residual> rival_residual_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_DIAGNOSIS_CONTEXT_H_
