// ATTRIBUTE, SCALE and OFFSET: a tensor that is quantized or dequantized with another scale, zero
// point or rounding rule.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/fit.h"
#include "server/diagnose/program_edit.h"
#include "server/diagnose/quantized_steps.h"
#include "server/judge/simulated_output.h"

namespace verifyop::core {
namespace {

void TryRoundingRules(DiagnosisContext& context) {
  struct RoundingRule {
    const char* name;
    double (*round)(double);
  };
  // The reference has f32 errors, which must not move a whole number to the next step.
  static constexpr double kSlack = 0x1p-12;
  constexpr auto kRules = std::to_array<RoundingRule>({
      {"down", [](double x) { return std::floor(x + kSlack); }},
      {"toward zero", [](double x) { return std::trunc(x + std::copysign(kSlack, x)); }},
      {"up", [](double x) { return std::ceil(x - kSlack); }},
      {"with halves away from zero", [](double x) { return std::round(x); }},
      {"with halves up", [](double x) { return std::floor(x + 0.5); }},
      {"with halves to even", [](double x) { return std::rint(x); }},
  });
  for (const StepGroup& group : FindStepGroups(context, IsQuantizer)) {
    if (context.HasExactExplanation(FindingKind::kAttribute)) return;
    for (const RoundingRule& rule : kRules) {
      const auto edit = [&](StepEditor& editor) {
        editor.input(0) = editor.AddTransform(
            editor.input(0),
            [round = rule.round](int64_t /*index*/, double x) { return round(x); });
        return editor.AddOriginal();
      };
      context.AddIfConfirmed(
          TestStepEdit(context, group, edit),
          {FindingKind::kAttribute,
           DescribeStepFault(group, absl::StrCat("quantized values rounded ", rule.name)),
           {{"attribute", "rounding"}, {"used", rule.name}}});
    }
  }
}

// Searches for another scale and zero point of the tensor that one step quantizes or dequantizes.
class QuantizationSearch {
 public:
  QuantizationSearch(DiagnosisContext& context, const ProgramStep& step)
      : context_(context), step_(step), group_{{step.result.step}}, quantizes_(IsQuantizer(step)) {
    const Tensor zero_points = step.inputs.size() > 1 ? context.values()[step.inputs[1]] : Tensor();
    if (zero_points.size() <= 1) zero_point_ = zero_points.present() ? zero_points.At(0) : 0;
  }

  void Run() {
    // Zero points are off by one, ignored, negated, or meant for the other signedness.
    const double given = zero_point_.value_or(0);
    for (const double change : std::set{-1.0, 1.0, -given, -2 * given, -128.0, 128.0}) {
      std::optional<ModifiedRun> run = change != 0 ? MakeRun({1, change}) : std::nullopt;
      const std::optional<PredictionFit> fit = run ? run->TestAgainstOutput() : std::nullopt;
      if (fit && context_.AddIfConfirmed(fit, MakeFinding(1, change), 1)) return;
    }
    const std::optional<FitResult> result =
        FitParameters(context_, {{{.step = 1.0 / 16}, {.step = 2, .is_integer = true}},
                                 {{1, 0}},
                                 [&](const Floats& values) { return MakeRun(values); }});
    if (!result) return;
    const double factor = result->values[0];
    const double change = result->values[1];
    // A plain scale of the output ranks first, since any tensor's scale can give it.
    if (change != 0 || IsBeyondConstantRounding(context_, 1, factor))
      context_.AddExplanation({MakeFinding(factor, change), result->fit, 3});
  }

 private:
  // `values` are the factor of the scale and the change of the zero point.
  std::optional<ModifiedRun> MakeRun(const Floats& values) {
    const double factor = values[0];
    const double change = values[1];
    if (!(factor > 0)) return std::nullopt;
    return EditSteps(context_, group_, [&](StepEditor& editor) {
      if (!quantizes_) {
        return editor.AddTransform(editor.AddOriginal(), [=](int64_t /*index*/, double x) {
          return factor * (x - change);
        });
      }
      // Adding the change before rounding keeps the result continuous in it.
      editor.input(0) = editor.AddTransform(
          editor.input(0), [=](int64_t /*index*/, double x) { return x / factor + change; });
      return editor.AddOriginal();
    });
  }

  std::string DescribeTensor() const {
    const Program& program = context_.program();
    if (&step_ == FindOutputQuantizer(program, context_.output())) return "the output";
    const Tensor& stored = FindCopySource(program, step_.inputs[0]).input_tensor;
    for (const DataInput& input : ListDataInputs(context_)) {
      if (!quantizes_ && stored.SharesElementsWith(input.tensor)) return input.description;
    }
    const auto is_this_step = [&](const ProgramStep& step) { return &step == &step_; };
    return "a tensor" + FindStepGroups(context_, is_this_step).front().location;
  }

  Finding MakeFinding(double factor, double change) const {
    Finding finding = {.kind = change == 0                 ? FindingKind::kScale
                               : factor == 1 && quantizes_ ? FindingKind::kOffset
                                                           : FindingKind::kAttribute};
    std::vector<std::string> changes;
    if (factor != 1) {
      changes.push_back(absl::StrFormat("%.7g times its scale", factor));
      finding.parameters["scale_factor"] = factor;
    }
    if (change != 0) {
      changes.push_back(zero_point_ ? absl::StrFormat("the zero point %g instead of %g",
                                                      *zero_point_ + change, *zero_point_)
                                    : absl::StrFormat("its zero points plus %g", change));
      finding.parameters["zero_point_change"] = change;
    }
    finding.summary =
        absl::StrCat("The output is the result of ", quantizes_ ? "quantizing " : "dequantizing ",
                     DescribeTensor(), " with ", absl::StrJoin(changes, " and "), ".");
    return finding;
  }

  DiagnosisContext& context_;
  const ProgramStep& step_;
  StepGroup group_;
  bool quantizes_;
  std::optional<double> zero_point_;  // Unset if there are several.
};

}  // namespace

void ExplainByQuantization(DiagnosisContext& context) {
  constexpr int64_t kMaxTriedStepCount = 8;
  TryRoundingRules(context);
  const Program& program = context.program();
  const auto is_quantization_step = [&](const ProgramStep& step) {
    return IsQuantizer(step) || IsZeroPointSubtraction(program, step);
  };
  // A widening cast is a dequantization only if something is scaled or summed.
  const auto computes = [&](const ProgramStep& step) {
    return step.primitive != nullptr && !step.primitive->is_copy() &&
           !IsZeroPointSubtraction(program, step);
  };
  const std::vector<StepGroup> groups = FindStepGroups(context, is_quantization_step);
  if (groups.empty() || std::ranges::none_of(program.steps(), computes)) return;
  for (const int index :
       groups.front().steps | std::views::reverse | std::views::take(kMaxTriedStepCount)) {
    if (context.HasExactExplanation(FindingKind::kAttribute)) return;
    QuantizationSearch(context, program.steps()[index]).Run();
  }
}

}  // namespace verifyop::core
