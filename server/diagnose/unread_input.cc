// TERMS: the result without an optional input, or without the end of a reduced axis.

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "engines/ops/sum_of_products.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/diagnose/rerun.h"

namespace verifyop::core {
namespace {

// Tests the result with zeros for a required `input`, such as a bias that cannot be omitted.
void TryZeroInput(DiagnosisContext& context, const DataInput& input) {
  const Tensor zeros =
      TransformLazily(input.tensor, [](int64_t /*index*/, double /*x*/) { return 0.0; });
  std::optional<ModifiedRun> run = ModifiedRun::Create(context, [&](Request& request) {
    request.inputs[input.key].tensor = zeros.WithDType(input.tensor.dtype());
  });
  const std::optional<Floats> sample =
      run ? run->ReadSample(context.sample_indices()) : std::nullopt;
  // Any small output is close to a constant result.
  if (!sample || std::ranges::min(*sample) == std::ranges::max(*sample)) return;
  context.AddIfConfirmed(
      run->TestAgainstOutput(),
      {FindingKind::kTerms,
       absl::StrCat("The output is the result with zeros in place of ", input.description, "."),
       {{"input", int64_t{input.index}}}},
      1);
}

// Tests the result without `input`, which may be optional, such as a bias, mask or limit.
void TryWithoutInput(DiagnosisContext& context, const DataInput& input) {
  std::optional<ModifiedRun> rerun = ModifiedRun::Create(context, [&](Request& request) {
    for (RequestNode& node : request.nodes) std::ranges::replace(node.inputs, input.key, "");
  });
  if (!rerun) return TryZeroInput(context, input);
  const std::optional<PredictionFit> fit = rerun->TestAgainstOutput();
  if (!fit) return;
  // A scalar input is reported as an attribute.
  context.AddExplanation(
      {{input.tensor.rank() == 0 ? FindingKind::kAttribute : FindingKind::kTerms,
        absl::StrCat("The output is the result without ", input.description, "."),
        {{"input", int64_t{input.index}}}},
       *fit});
}

// Tests `input` with the end of an axis zeroed: a vector loop's remainder, or the elements beyond
// one work group.
void TryTruncatedAxes(DiagnosisContext& context, const DataInput& input) {
  const Shape& shape = input.tensor.shape();
  const Shape origin(shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::set<int64_t> lengths = {shape[axis] - 1};
    for (int64_t width = 2; width < shape[axis]; width *= 2)
      lengths.insert({shape[axis] / width * width, width});
    for (const int64_t length : lengths) {
      if (length == 0 || length == shape[axis]) continue;
      Shape truncated_shape = shape;
      truncated_shape[axis] = length;
      const auto fit = TestWithInput(
          context, input,
          EmbedInZeros(EmbedInZeros(input.tensor, origin, truncated_shape), origin, shape));
      if (!fit) continue;
      context.AddExplanation({{FindingKind::kTerms,
                               absl::StrCat("The output is the result without ", input.description,
                                            " from index ", length, " of its axis ", axis, " on."),
                               {{"input", int64_t{input.index}},
                                {"axis", static_cast<int64_t>(axis)},
                                {"start", length}}},
                              *fit,
                              1});
      return;
    }
  }
}

}  // namespace

void ExplainByUnreadInput(DiagnosisContext& context) {
  // Sums of products have a finer search of their own.
  const bool has_products =
      std::ranges::any_of(context.program().steps(), [](const ProgramStep& step) {
        return dynamic_cast<const SumOfProducts*>(step.primitive.get()) != nullptr;
      });
  for (const DataInput& input : ListDataInputs(context)) {
    TryWithoutInput(context, input);
    if (!has_products && !context.HasExactExplanation() &&
        input.tensor.size() > context.expected().size())
      TryTruncatedAxes(context, input);
  }
}

}  // namespace verifyop::core
