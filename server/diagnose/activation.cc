// ATTRIBUTE and RANGE: the result with another activation function, or with its argument clamped.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engines/ops/kernel_constants.h"
#include "engines/program/simulated_kernels.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/fit.h"
#include "server/diagnose/program_edit.h"

namespace verifyop::core {
namespace {

struct ActivationFormula {
  std::string_view name;
  ElementwiseFunction function;
  double alpha = 0;
  double beta = 0;
  bool is_gate = false;  // Whether the result is x times the function.
};

// The activations that runtimes and converters substitute for each other.
constexpr auto kActivationFormulas = [] {
  using enum ElementwiseFunction;
  return std::to_array<ActivationFormula>({
      {"relu", kRelu},
      {"relu6", kClamp, 0, 6},
      {"sigmoid", kSigmoid},
      {"hard_sigmoid (x / 6 + 0.5)", kHardSigmoid, 1.0 / 6, 0.5},
      {"hard_sigmoid (0.2 * x + 0.5)", kHardSigmoid, 0.2, 0.5},
      {"tanh", kTanh},
      {"hard_tanh", kClamp, -1, 1},
      {"softsign", kSoftsign},
      {"gelu (with erf)", kGelu},
      {"gelu (with tanh)", kGeluTanh},
      {"quick_gelu (x * sigmoid(1.702 * x))", kSwish, 1.702},
      {"silu", kSwish, 1},
      {"hard_swish", kHardSwish},
      {"hard_swish with a slope of 0.2", kHardSigmoid, 0.2, 0.5, /*is_gate=*/true},
      {"mish", kMish},
      {"softplus", kSoftplus},
      {"elu", kElu, 1},
  });
}();

// The functions that those may replace.
constexpr auto kActivationFunctions = [] {
  using enum ElementwiseFunction;
  return std::array{kRelu, kLeakyRelu, kElu,  kSelu,     kCelu,  kSigmoid, kHardSigmoid, kTanh,
                    kExp,  kSoftsign,  kGelu, kGeluTanh, kSwish, kMish,    kHardSwish,   kSoftplus};
}();

Value AddActivation(StepEditor& editor, const ActivationFormula& formula) {
  const DType dtype = editor.step().result.dtype;
  if (!formula.is_gate)
    return editor.AddMap({formula.function, formula.alpha, formula.beta, {}, dtype});
  const PrimitivePtr gate = *Map::Create(
      {formula.function, formula.alpha, formula.beta, {{editor.input(0).shape, dtype}}, dtype});
  return editor.AddBlockFunction(
      [gate](TensorSpan inputs, int64_t first, std::span<double> values) {
        ScratchBuffer x(values.size());
        inputs[0].Read(first, x);
        gate->ComputeReference(inputs, first, values);
        for (size_t i = 0; i < values.size(); ++i) values[i] *= x[i];
      });
}

Finding MakeFunctionFinding(const StepGroup& group, std::string_view given, std::string_view used) {
  return {FindingKind::kAttribute,
          DescribeStepFault(group, absl::StrCat(used, " in place of ", given)),
          {{"attribute", "function"}, {"given", std::string(given)}, {"used", std::string(used)}}};
}

void TryOtherActivations(DiagnosisContext& context, const StepGroup& group,
                         std::string_view given) {
  for (const ActivationFormula& formula : kActivationFormulas) {
    const auto edit = [&](StepEditor& editor) { return AddActivation(editor, formula); };
    context.AddIfConfirmed(TestStepEdit(context, group, edit),
                           MakeFunctionFinding(group, given, formula.name));
  }
}

// A kernel that evaluates a table or a polynomial first clamps the argument to its domain.
void TryClampedArgument(DiagnosisContext& context, const StepGroup& group, std::string_view name) {
  const auto make_run = [&](const Floats& values) {
    return EditSteps(context, group, [limit = std::abs(values[0])](StepEditor& editor) {
      editor.input(0) = editor.AddTransform(editor.input(0), [limit](int64_t /*index*/, double x) {
        return std::clamp(x, -limit, limit);
      });
      return editor.AddOriginal();
    });
  };
  const std::optional<FitResult> result =
      FitParameters(context, {{{.step = 0.125}}, {{2}, {3}, {4}, {6}, {8}, {12}, {16}}, make_run});
  if (!result) return;
  const double limit = std::abs(result->values[0]);
  context.AddExplanation(
      {{FindingKind::kRange,
        DescribeStepFault(
            group, absl::StrFormat("the argument of %s clamped to [-%g, %g]", name, limit, limit)),
        {{"effect", "argument clamp"}, {"low", -limit}, {"high", limit}}},
       result->fit,
       1});
}

// An exported GELU is several nodes around erf(x / sqrt(2)), which a runtime may fuse and replace.
void TryTanhForErf(DiagnosisContext& context) {
  const auto is_erf = [](const ProgramStep& step) {
    return AppliesFunction(step, ElementwiseFunction::kErf);
  };
  const auto edit = [](StepEditor& editor) {
    return editor.AddTransform(editor.input(0), [](int64_t /*index*/, double z) {
      const double x = std::numbers::sqrt2 * z;
      return std::tanh(kRootTwoOverPi * (x + kGeluCubic * x * x * x));
    });
  };
  for (const StepGroup& group : FindStepGroups(context, is_erf)) {
    if (context.AddIfConfirmed(TestStepEdit(context, group, edit),
                               MakeFunctionFinding(group, "erf", "the tanh formula of gelu")))
      return;
  }
}

}  // namespace

void ExplainByActivation(DiagnosisContext& context) {
  for (const ElementwiseFunction function : kActivationFunctions) {
    const std::string_view name = GetFunctionDef(function).name;
    const auto matches = [=](const ProgramStep& step) {
      return AppliesFunction(step, function) && IsFloat(step.result.dtype);
    };
    for (const StepGroup& group : FindStepGroups(context, matches)) {
      if (context.HasExactExplanation(FindingKind::kAttribute)) return;
      TryOtherActivations(context, group, name);
      if (!context.HasExactExplanation()) TryClampedArgument(context, group, name);
    }
  }
  TryTanhForErf(context);
}

}  // namespace verifyop::core
