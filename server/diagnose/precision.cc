#include "server/diagnose/precision.h"

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engines/ops/sum_of_products.h"
#include "engines/program/audit.h"
#include "server/diagnose/program_edit.h"
#include "server/judge/whole_tensor_check.h"

namespace verifyop::core {
namespace {

// Returns the squared error that remains on the context's sample if `round` is applied to the
// factors of the steps in `group`.
double ComputeEnergyWithFactors(DiagnosisContext& context, const StepGroup& group,
                                double (*round)(double)) {
  std::optional<ModifiedRun> run = EditSteps(context, group, [=](StepEditor& editor) {
    for (const size_t operand : {0, 1}) {
      editor.input(operand) = editor.AddTransform(
          editor.input(operand), [=](int64_t /*index*/, double x) { return round(x); });
    }
    return editor.AddOriginal();
  });
  const std::vector<int64_t>& indices = context.sample_indices();
  const std::optional<Floats> predicted = run ? run->ReadSample(indices) : std::nullopt;
  if (!predicted) return kInf;
  double energy = 0;
  for (size_t i = 0; i < indices.size(); ++i) {
    const double error = context.actual().At(indices[i]) - (*predicted)[i];
    energy += std::pow(error / context.GetErrorScale(indices[i]), 2);
  }
  return energy;
}

// Returns the 16-bit format that holds the values of `actual` but not those of the reference.
std::optional<FloatFormat> FindHiddenFormat(const ExpectedOutput& expectation,
                                            const Tensor& actual) {
  // An f32 value passes for a 16-bit one with a probability of 1/32.
  constexpr size_t kMinValueCount = 3;
  constexpr size_t kMaxValueCount = 32;
  const FloatFormat format = FindNarrowestFormat(actual);
  if (format.roundoff < kF16.roundoff) return std::nullopt;
  std::set<double> values;
  for (const int64_t index : SampleElementIndices(actual.shape(), 4096)) {
    const double value = actual.At(index);
    const double expected = expectation.values().At(index);
    if (std::isnormal(value) && format.Round(expected) != expected) values.insert(value);
    if (values.size() == kMaxValueCount) break;
  }
  if (values.size() < kMinValueCount) return std::nullopt;
  // The first sample may have held only zeros.
  const FloatFormat confirmed = FindNarrowestFormat(
      Tensor::FromValues(DType::kF64, {std::ssize(values)}, {values.begin(), values.end()}));
  if (confirmed.roundoff < kF16.roundoff) return std::nullopt;
  return confirmed.roundoff < format.roundoff ? confirmed : format;
}

Finding MakeApproximationFinding(const OutputJudgement& judgement) {
  const ComparisonCriteria& criteria = judgement.expectation.criteria();
  ApproximationSet approximations = criteria.approximations;
  approximations.insert(judgement.fitting_approximations.begin(),
                        judgement.fitting_approximations.end());
  const auto join_names = [&](std::string_view separator) {
    return absl::StrJoin(approximations, separator,
                         [](std::string* text, Approximation value) { text->append(Name(value)); });
  };
  Finding finding = {FindingKind::kPrecision,
                     judgement.reason,
                     {{"approximations", join_names(",")}},
                     "If that is intended, declare it with "};
  if (const std::optional<Precision> fitting = judgement.fitting_precision) {
    finding.parameters["precision"] = std::string(Name(*fitting));
    absl::StrAppend(&finding.next_step, "\"precision\": \"", Name(*fitting), "\" and ");
  }
  absl::StrAppend(&finding.next_step, "\"approximations\": [\"", join_names("\", \""), "\"].");
  return finding;
}

}  // namespace

bool IsAttributedToRounding(const OutputJudgement& judgement) {
  return judgement.imprecise_cause == ImpreciseCause::kClaimedRounding ||
         judgement.imprecise_cause == ImpreciseCause::kCoarserRounding;
}

Finding MakePrecisionFinding(const OutputJudgement& judgement) {
  if (!judgement.fitting_approximations.empty()) return MakeApproximationFinding(judgement);
  const std::string_view claimed = Name(judgement.expectation.criteria().precision);
  if (const std::optional<Precision> fitting = judgement.fitting_precision) {
    return {FindingKind::kPrecision,
            absl::StrCat("The output is right, but computed in ", Name(*fitting), ", not ", claimed,
                         "."),
            {{"precision", std::string(Name(*fitting))}},
            absl::StrCat("If that is intended, declare it with \"precision\": \"", Name(*fitting),
                         "\".")};
  }
  const Attributes parameters = {{"max_error_over_allowance",
                                  judgement.check_result.comparison.diff.max_error_over_allowance}};
  if (judgement.imprecise_cause == ImpreciseCause::kClaimedRounding &&
      std::sqrt(judgement.check_result.comparison.diff.nmse) > kMaxMatchError) {
    // The claimed format is too narrow for these values, so the output is not right in any sense.
    return {FindingKind::kRange,
            judgement.reason,
            {{"format", std::string(judgement.expectation.result_format().name)},
             {"effect", "lost digits"}},
            "Run this operator in a wider precision. If the error remains, the function is wrong."};
  }
  if (IsAttributedToRounding(judgement)) {
    const bool is_ambiguous = judgement.imprecise_cause == ImpreciseCause::kCoarserRounding;
    return {is_ambiguous ? FindingKind::kUnexplained : FindingKind::kPrecision, judgement.reason,
            parameters, "Run this operator in f32. If the error remains, the function is wrong."};
  }
  // PRECISION says that the function is right, which needs evidence.
  return {
      FindingKind::kUnexplained,
      absl::StrCat("The output is close to the reference, but neither the rounding of ", claimed,
                   " nor a coarser precision explains its error. Winograd convolutions, "
                   "table lookups and a slightly different function can do this."),
      parameters,
      "Turn off the back end's fast algorithms to confirm it. If they are intended, declare them "
      "with \"approximations\"."};
}

Finding MakeAmbiguousCauseFinding(const Finding& possible_fault, Precision precision) {
  return {FindingKind::kUnexplained,
          absl::StrCat(possible_fault.summary, " A correct kernel in ", Name(precision),
                       " can give such an output too."),
          {},
          "Run this operator in f32. If the error remains, the function is wrong."};
}

std::optional<Precision> FindUndeclaredPrecision(const ExpectedOutput& expectation,
                                                 const Tensor& actual) {
  if (!IsFloat(expectation.output().dtype)) return std::nullopt;
  const std::optional<FloatFormat> format = FindHiddenFormat(expectation, actual);
  if (!format) return std::nullopt;
  const Precision precision = *format == kBF16 ? Precision::kBF16 : Precision::kF16;
  return precision > expectation.criteria().precision ? std::optional(precision) : std::nullopt;
}

std::optional<Diagnosis> ExplainByFactorRounding(DiagnosisContext& context) {
  struct FactorRounding {
    const char* description;
    Precision precision;
    double (*round)(double);
  };
  // f16 and TF32 round alike within the normal range of f16. Phones and Macs have only f16.
  constexpr auto kRoundings = std::to_array<FactorRounding>({
      {"rounded to f16", Precision::kF16Acc32, [](double x) { return RoundToFormat(kF16, x); }},
      {"rounded to tf32", Precision::kTF32, [](double x) { return kTf32.Round(x); }},
      {"truncated to tf32", Precision::kTF32, [](double x) { return kTf32.Truncate(x); }},
      {"rounded to bf16", Precision::kBF16, [](double x) { return kBF16.Round(x); }},
  });
  constexpr double kMinEnergyReduction = 16;
  constexpr double kTieFactor = 2;
  const std::vector<StepGroup> groups = FindStepGroups(context, GetPrimitiveAs<SumOfProducts>);
  if (groups.empty()) return std::nullopt;
  const FactorRounding* best = nullptr;
  double max_energy =
      ComputeEnergyWithFactors(context, groups.front(), [](double x) { return x; }) /
      kMinEnergyReduction;
  for (const FactorRounding& rounding : kRoundings) {
    const double energy = ComputeEnergyWithFactors(context, groups.front(), rounding.round);
    if (!(energy < max_energy) || std::isinf(max_energy)) continue;
    best = &rounding;
    max_energy = energy / kTieFactor;
  }
  if (best == nullptr) return std::nullopt;
  const std::string precision(Name(best->precision));
  return Diagnosis{
      .findings = {{FindingKind::kPrecision,
                    absl::StrCat("The output is right, but computed from factors that were ",
                                 best->description, ". The products were summed in f32."),
                    {{"precision", precision}},
                    absl::StrCat(R"(If that is intended, declare it with "precision": ")",
                                 precision, "\".")}},
      .fitting_precision = best->precision};
}

}  // namespace verifyop::core
