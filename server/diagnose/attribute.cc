// ATTRIBUTE: the result with one attribute changed, possibly cropped or padded to the output shape.

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/diagnose/rerun.h"
#include "server/diagnose/spec_changes.h"

namespace verifyop::core {
namespace {

struct AttributeMatch {
  PredictionFit fit;
  std::string shape_description;
};

// Tests a result of another shape, as copied into the output buffer per axis or contiguously.
std::optional<AttributeMatch> TestInOtherShape(DiagnosisContext& context, ModifiedRun& rerun) {
  for (const bool contiguous : {false, true}) {
    const Shape from = contiguous ? Shape{ElementCount(rerun.shape())} : rerun.shape();
    const Shape to = contiguous ? Shape{context.expected().size()} : context.shape();
    if (from.size() != to.size()) continue;
    const Shape origin(to.size(), 0);
    const bool truncated = !std::ranges::equal(from, to, std::less_equal());
    const bool padded = !std::ranges::equal(from, to, std::greater_equal());
    const std::string shape_description =
        absl::StrCat(contiguous ? ", written as one run" : "", truncated ? ", cut to size" : "");
    if (const auto fit = rerun.TestAgainstOutput([&](const Tensor& y) {
          return Hypothesis{EmbedInZeros(y.WithShape(from), origin, to)};
        })) {
      return AttributeMatch{*fit, shape_description + (padded ? ", followed by zeros" : "")};
    }
    if (!padded) continue;
    if (const auto fit = rerun.TestAgainstOutput([&](const Tensor& y) {
          return MakeEmbeddedHypothesis(y.WithShape(from), origin, to);
        })) {
      return AttributeMatch{*fit, shape_description + ", followed by other data"};
    }
  }
  return std::nullopt;
}

}  // namespace

void ExplainByAttribute(DiagnosisContext& context) {
  constexpr int kMaxExactMatches = 3;
  if (!context.budget().CheckRemaining(context.lowering_cost())) return;
  // A second matching value of one attribute is usually equivalent to the first, so it is skipped.
  std::set<std::string> matched_names;
  for (const SpecChange& change :
       ListSpecChanges(context.request(), context.verification().lowered)) {
    const bool is_pair = change.parameters.contains("other_attribute");
    if (matched_names.contains(change.name) || (is_pair && !matched_names.empty())) continue;
    std::optional<ModifiedRun> rerun = ModifiedRun::Create(context, change.edit);
    if (!rerun) continue;
    std::optional<AttributeMatch> match;
    if (rerun->shape() != context.shape()) {
      match = TestInOtherShape(context, *rerun);
    } else if (const std::optional<PredictionFit> fit = rerun->TestAgainstOutput()) {
      match = AttributeMatch{*fit};
    }
    if (!match) continue;
    context.AddExplanation(
        {{.kind = FindingKind::kAttribute,
          .summary = absl::StrCat("The output is ", change.description, match->shape_description,
                                  ". ", change.original_description),
          .parameters = change.parameters},
         match->fit,
         match->shape_description.empty() ? 0 : 1});
    if (IsExact(match->fit)) matched_names.insert(change.name);
    if (matched_names.size() == kMaxExactMatches) return;
  }
}

}  // namespace verifyop::core
