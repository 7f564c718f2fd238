#include "server/diagnose/ranking.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engines/ops/rounding.h"
#include "engines/program/audit.h"
#include "server/diagnose/rerun.h"
#include "server/judge/simulated_output.h"

namespace verifyop::core {
namespace {

// Returns the description of a nonzero constant input, if any. Such an input is invariant under
// shifts, flips and transposes.
std::optional<std::string> FindConstantInput(const DiagnosisContext& context) {
  for (const DataInput& input : ListDataInputs(context)) {
    const auto equals_first = [&](int64_t index) {
      return input.tensor.At(index) == input.tensor.At(0);
    };
    if (input.tensor.rank() > 1 && input.tensor.size() > 1 &&
        std::ranges::all_of(SampleElementIndices(input.tensor.shape(), 64), equals_first) &&
        input.tensor.At(0) != 0) {
      return input.description;
    }
  }
  return std::nullopt;
}

// Returns whether the output is all zeros, or one quantized value. Many faults give such an output
// by chance.
bool IsUninformativeConstant(const DiagnosisContext& context) {
  const Tensor& actual = context.actual();
  const double value = actual.At(0);
  for (int64_t index = 1; index < actual.size(); ++index) {
    if (actual.At(index) != value) return false;
  }
  return FindOutputQuantizer(context.program(), context.output()) != nullptr ||
         (IsFloat(context.output().dtype) && value == 0);
}

}  // namespace

std::vector<Explanation> SelectBestExplanations(const DiagnosisContext& context) {
  constexpr double kMaxMisfitRatio = 1.5;
  std::vector<Explanation> ranked = context.explanations();
  if (ranked.empty()) return ranked;
  std::ranges::stable_sort(ranked, {}, [](const Explanation& e) { return e.fit.coverage; });
  std::erase_if(ranked, [best = ranked[0].fit.coverage](const Explanation& explanation) {
    return explanation.fit.coverage != best;
  });
  double min_misfit = kInf;
  for (const Explanation& explanation : ranked) {
    if (explanation.fit.misfit > 0) min_misfit = std::min(min_misfit, explanation.fit.misfit);
  }
  std::erase_if(ranked, [&](const Explanation& explanation) {
    return explanation.fit.misfit > kMaxMisfitRatio * min_misfit;
  });
  const bool is_constant = IsUninformativeConstant(context);
  std::ranges::stable_sort(ranked, {}, [&](const Explanation& explanation) {
    // Only an unwritten buffer, or a float that underflows, explains it without a coincidence.
    const FindingKind kind = explanation.finding.kind;
    const bool is_underflow = kind == FindingKind::kRange && IsFloat(context.output().dtype);
    const bool is_weak = is_constant && kind != FindingKind::kUnwritten && !is_underflow;
    return std::pair(is_weak, explanation.free_parameter_count);
  });
  return ranked;
}

std::vector<Finding> MakeFindings(const DiagnosisContext& context,
                                  std::vector<Explanation> ranked) {
  constexpr size_t kMaxFindings = 3;
  std::vector<Finding> findings;
  for (Explanation& explanation : ranked | std::views::take(kMaxFindings)) {
    if (explanation.fit.coverage == ExplanationCoverage::kCoarse)
      explanation.finding.summary += kCoarseRoundingNote;
    findings.push_back(std::move(explanation.finding));
  }
  if (findings.empty() || ranked[0].fit.coverage > ExplanationCoverage::kPartial) return findings;
  if (findings.size() > 1) {
    findings[0].next_step = absl::StrCat(
        findings.size(), " explanations fit these inputs equally well. To try to separate them, ",
        SuggestTestInput(context));
  } else if (const std::optional<std::string> input = FindConstantInput(context)) {
    findings[0].next_step = absl::StrCat("Other faults could look the same, because ", *input,
                                         " is constant. To be sure, ", SuggestTestInput(context));
  }
  return findings;
}

std::string SuggestTestInput(const DiagnosisContext& context) {
  if (ListDataInputs(context).size() < 2)
    return "run it on an input of 1, 2, 3..., whose every element can be told apart.";
  return "run it with a single 1 among zeros in the first input and 1, 2, 3... in the second, so "
         "that each output element shows what it read.";
}

}  // namespace verifyop::core
