// ATTRIBUTE: the result with a float attribute or a scalar input at a fitted value.

#include <cmath>
#include <optional>

#include "absl/strings/str_cat.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/fit.h"
#include "server/diagnose/rerun.h"
#include "server/diagnose/spec_changes.h"

namespace verifyop::core {
namespace {

void FitFloatSetting(DiagnosisContext& context, const FloatSetting& setting) {
  FitProblem problem = {.make_run = [&](const Floats& values) {
    return ModifiedRun::Create(context, [&](Request& request) { setting.set(request, values[0]); });
  }};
  if (setting.given) {
    problem.starts = {{*setting.given}};
  } else {
    // The operator derives the default, as attention does its scale.
    for (int exponent = -10; exponent <= 4; exponent += 2)
      problem.starts.push_back({std::ldexp(1.0, exponent)});
  }
  const double magnitude = std::abs(setting.given.value_or(0));
  problem.parameters = {{.step = magnitude > 0 ? magnitude / 16 : 0x1p-10}};
  const std::optional<FitResult> result = FitParameters(context, problem);
  if (!result) return;
  const double used = result->values[0];
  if (setting.given && !IsBeyondConstantRounding(context, *setting.given, used)) return;
  const SpecChange change = setting.describe(used);
  context.AddExplanation(
      {{FindingKind::kAttribute,
        absl::StrCat("The output is ", change.description, ". ", change.original_description),
        change.parameters},
       result->fit,
       2});
}

}  // namespace

void ExplainByFittedAttribute(DiagnosisContext& context) {
  if (!context.budget().CheckRemaining(context.lowering_cost())) return;
  for (const FloatSetting& setting :
       ListFloatSettings(context.request(), context.verification().lowered)) {
    if (context.HasExactExplanation(FindingKind::kAttribute) ||
        !context.budget().CheckRemaining(context.lowering_cost()))
      return;
    FitFloatSetting(context, setting);
  }
}

}  // namespace verifyop::core
