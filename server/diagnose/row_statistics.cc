// ATTRIBUTE, TERMS and SCALE: a softmax, a normalization or a reduction with a wrong formula for
// the statistics of its rows.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numbers>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engines/ops/normalize.h"
#include "engines/ops/reduce.h"
#include "engines/ops/softmax.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/fit.h"
#include "server/diagnose/program_edit.h"

namespace verifyop::core {
namespace {

// A formula with many candidates ranks after a plain scale, which has two.
constexpr int kTailParameterCount = 3;

// The deviations from a row-wise primitive's definition. Each primitive uses some of them.
struct RowFault {
  int64_t omitted_count = 0;  // The statistics omit this many elements at the end of each row.
  // Whether the row is treated as shorter: a mean divides by the remaining count, and a softmax
  // gives the omitted elements no weight.
  bool shortens_row = false;
  bool divides_by_one_less = false;
  bool toggles_centring = false;
  bool adds_epsilon_to_root = false;
  double logit_scale = 1;
  double extra_term = 0;        // Added to the sum of exp(x - max).
  double zero_logit_count = 0;  // Padding lanes that a softmax reads as zeros.

  std::span<const double> GetKept(std::span<const double> x) const {
    return x.first(std::max<int64_t>(std::ssize(x) - omitted_count, 1));
  }
  double GetCount(std::span<const double> x) const {
    return static_cast<double>(shortens_row ? GetKept(x).size() : x.size());
  }
};

void ComputeFaultySoftmax(const Softmax& softmax, const RowFault& fault, std::span<const double> x,
                          std::span<double> y) {
  const std::span<const double> kept = fault.GetKept(x);
  const double largest = ComputeMax(fault.shortens_row ? kept : x);
  double total = fault.extra_term;
  if (fault.zero_logit_count != 0) total += fault.zero_logit_count * std::exp(-largest);
  for (const double logit : kept) total += std::exp(fault.logit_scale * (logit - largest));
  const double log_total = std::log(total);
  for (size_t i = 0; i < y.size(); ++i) {
    const bool is_masked = fault.shortens_row && i >= kept.size();
    const double log_y = is_masked ? -kInf : fault.logit_scale * (x[i] - largest) - log_total;
    y[i] = softmax.logarithm() ? log_y : std::exp(log_y);
  }
}

void ComputeFaultyNormalization(const NormalizeParams& params, const RowFault& fault,
                                std::span<const double> x, std::span<double> y) {
  const std::span<const double> kept = fault.GetKept(x);
  const double count = fault.GetCount(x);
  const double mean = params.centred != fault.toggles_centring ? ComputeSum(kept) / count : 0;
  double squares = 0;
  for (const double value : kept) squares += (value - mean) * (value - mean);
  const double variance = squares / (fault.divides_by_one_less ? count - 1 : count);
  const double factor = 1 / (fault.adds_epsilon_to_root ? std::sqrt(variance) + params.epsilon
                                                        : std::sqrt(variance + params.epsilon));
  for (size_t i = 0; i < y.size(); ++i) y[i] = params.factor_only ? factor : (x[i] - mean) * factor;
}

double ComputeFaultyReduction(Reduction reduction, const RowFault& fault,
                              std::span<const double> x) {
  if (reduction != Reduction::kMean) return ComputeReduction(reduction, fault.GetKept(x));
  return ComputeSum(fault.GetKept(x)) / (fault.GetCount(x) - (fault.divides_by_one_less ? 1 : 0));
}

StepEdit MakeRowEdit(const RowFault& fault) {
  return [fault](StepEditor& editor) {
    return editor.AddRowFunction(
        [fault, &step = editor.step()](std::span<const double> x, std::span<double> y) {
          if (const auto* softmax = GetPrimitiveAs<Softmax>(step)) {
            ComputeFaultySoftmax(*softmax, fault, x, y);
          } else if (const auto* normalize = GetPrimitiveAs<Normalize>(step)) {
            ComputeFaultyNormalization(normalize->params(), fault, x, y);
          } else {
            y[0] = ComputeFaultyReduction(GetPrimitiveAs<Reduce>(step)->reduction(), fault, x);
          }
        });
  };
}

// Lists how many elements a loop over `length` may skip: a few, the remainder of a vector width,
// those beyond one work group, or the last of several equal parts.
std::set<int64_t> ListTailLengths(int64_t length) {
  std::set<int64_t> counts = {1, 2, 3};
  for (int64_t width = 2; width < length; width *= 2)
    counts.insert({length % width, width, length - width, length / width});
  std::erase_if(counts, [=](int64_t count) { return count == 0 || count >= length; });
  return counts;
}

class RowFaultSearch {
 public:
  RowFaultSearch(DiagnosisContext& context, const StepGroup& group)
      : context_(context), group_(group), step_(context.program().steps()[group.steps.back()]) {}

  void TrySoftmaxFaults() {
    if (!context_.HasExactExplanation(FindingKind::kAttribute)) FitLogitScale();
    if (context_.HasExactExplanation(FindingKind::kAttribute)) return;
    TryOmittedTails("the softmax's sum", "the softmax");
    if (context_.HasExactExplanation()) return;
    if (const auto result = FitRowFault(&RowFault::extra_term, 0)) {
      AddFitted(
          *result, FindingKind::kTerms, "extra_term",
          absl::StrFormat("%g added to the softmax's sum of exp(x - max)", result->values[0]));
    } else if (const auto padding = FitRowFault(&RowFault::zero_logit_count, 0, true)) {
      AddFitted(*padding, FindingKind::kTerms, "padding",
                absl::StrFormat("%g extra logits of 0 in each row of the softmax, as from padding",
                                padding->values[0]));
    }
  }

  void TryNormalizationFaults() {
    const bool is_centred = GetPrimitiveAs<Normalize>(step_)->params().centred;
    if (TryFault({.divides_by_one_less = true}, FindingKind::kAttribute,
                 "the variance divided by n - 1 instead of n",
                 {{"attribute", "variance divisor"}, {"given", "n"}, {"used", "n - 1"}}) ||
        TryFault({.adds_epsilon_to_root = true}, FindingKind::kAttribute,
                 "epsilon added to the square root of the variance instead of to the variance",
                 {{"attribute", "epsilon position"}}) ||
        TryFault({.toggles_centring = true}, FindingKind::kTerms,
                 is_centred ? "no mean subtracted, as by an RMS normalization"
                            : "the mean subtracted, as by a layer normalization",
                 {{"centred", !is_centred}}))
      return;
    TryOmittedTails("the sums of the normalization", "the statistics of the normalization");
  }

  void TryReductionFaults() {
    const bool is_mean = GetPrimitiveAs<Reduce>(step_)->reduction() == Reduction::kMean;
    if (context_.HasExactExplanation(FindingKind::kTerms)) return;
    if (is_mean && !context_.HasExactExplanation(FindingKind::kScale) &&
        TryFault({.divides_by_one_less = true}, FindingKind::kScale,
                 "a mean divided by n - 1 instead of n", {{"divisor", "n - 1"}}))
      return;
    TryOmittedTails(is_mean ? "the sum of the mean" : "the reduction", is_mean ? "the mean" : "");
  }

 private:
  bool TryFault(const RowFault& fault, FindingKind kind, const std::string& description,
                Attributes parameters, int free_parameter_count = 0) {
    return context_.AddIfConfirmed(
        TestStepEdit(context_, group_, MakeRowEdit(fault)),
        {kind, DescribeStepFault(group_, description), std::move(parameters)},
        free_parameter_count);
  }

  // The names say what omits the elements without and with RowFault::shortens_row. An empty name
  // skips that case.
  void TryOmittedTails(const std::string& sum_name, const std::string& shortened_name) {
    const int64_t length = GetPrimitiveAs<RowWisePrimitive>(step_)->rows().length;
    for (const int64_t count : ListTailLengths(length)) {
      for (const bool shortens_row : {false, true}) {
        const std::string& name = shortens_row ? shortened_name : sum_name;
        if (!name.empty() &&
            TryFault({count, shortens_row}, FindingKind::kTerms,
                     absl::StrCat("the last ", count, " of each row's ", length,
                                  " elements left out of ", name),
                     {{"term", length - count}, {"count", count}}, kTailParameterCount))
          break;
      }
    }
  }

  std::optional<FitResult> FitRowFault(double RowFault::* member, double start,
                                       bool is_integer = false) {
    const auto make_run = [&](const Floats& values) -> std::optional<ModifiedRun> {
      if (values[0] < 0) return std::nullopt;
      RowFault fault;
      fault.*member = values[0];
      return EditSteps(context_, group_, MakeRowEdit(fault));
    };
    return FitParameters(context_, {{{1.0 / 16, is_integer}}, {{start}}, make_run});
  }

  void AddFitted(const FitResult& result, FindingKind kind, const char* parameter,
                 const std::string& description) {
    context_.AddExplanation(
        {{kind, DescribeStepFault(group_, description), {{parameter, result.values[0]}}},
         result.fit,
         kTailParameterCount});
  }

  void FitLogitScale() {
    if (TryFault({.logit_scale = std::numbers::ln2}, FindingKind::kAttribute,
                 "exp2 in place of the softmax's exp",
                 {{"attribute", "function"}, {"given", "exp"}, {"used", "exp2"}}))
      return;
    const std::optional<FitResult> result = FitRowFault(&RowFault::logit_scale, 1);
    if (result && IsBeyondConstantRounding(context_, 1, result->values[0])) {
      AddFitted(*result, FindingKind::kAttribute, "logit_scale",
                absl::StrFormat("the softmax's logits times %.7g", result->values[0]));
    }
  }

  DiagnosisContext& context_;
  const StepGroup& group_;
  const ProgramStep& step_;
};

template <typename T>
void SearchRowPrimitives(DiagnosisContext& context, void (RowFaultSearch::*try_faults)()) {
  const auto matches = [](const ProgramStep& step) {
    return GetPrimitiveAs<T>(step) != nullptr && GetPrimitiveAs<T>(step)->rows().length > 1;
  };
  const size_t previous_count = context.explanations().size();
  for (const StepGroup& group : FindStepGroups(context, matches)) {
    if (context.explanations().size() > previous_count) return;
    RowFaultSearch search(context, group);
    (search.*try_faults)();
  }
}

}  // namespace

void ExplainByRowStatistics(DiagnosisContext& context) {
  SearchRowPrimitives<Softmax>(context, &RowFaultSearch::TrySoftmaxFaults);
  SearchRowPrimitives<Normalize>(context, &RowFaultSearch::TryNormalizationFaults);
  SearchRowPrimitives<Reduce>(context, &RowFaultSearch::TryReductionFaults);
}

}  // namespace verifyop::core
