#include "server/sweep/sweep_target.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/dialects.h"
#include "server/sweep/choices.h"
#include "server/sweep/onnx_model.h"

namespace verifyop::core::sweep {
namespace {

constexpr int kCaseCountForNamedOps = 200;
constexpr int kCaseCountForAllOps = 25;
constexpr int kCaseCountForTemplates = 3;
constexpr int kMaxCaseCount = 1'000'000;
// The default is not the newest opset, because mobile runtimes lag it by years.
constexpr int kDefaultOpset = 21;

DType GetStorageDType(Precision precision) {
  const FloatFormat values = GetArithmeticModel(precision).values;
  if (values == kF64) return DType::kF64;
  if (values == kF16) return DType::kF16;
  return values == kBF16 ? DType::kBF16 : DType::kF32;
}

Precision GetDTypePrecision(DType dtype) {
  if (dtype == DType::kF64) return Precision::kF64;
  if (dtype == DType::kF16) return Precision::kF16;
  return dtype == DType::kBF16 ? Precision::kBF16 : Precision::kF32;
}

// Returns kDefaultOpset, or the later opset that introduced `dtype`.
int GetDefaultOpset(DType dtype) {
  if (dtype == DType::kF4E2M1) return 23;
  if (dtype == DType::kF8E8M0) return 24;
  if (GetBitWidth(dtype) == 2) return 25;
  return GetBitWidth(dtype) == 6 ? 28 : kDefaultOpset;
}

int SelectOpset(const Dialect& dialect, const SweepPlan& plan, const std::string& op) {
  if (plan.opset != 0 || dialect.max_opset == 0) return plan.opset;
  const auto oldest = std::ranges::find(dialect.ops, op, &OpDef::name);
  const int opset = GetDefaultOpset(plan.dtype.value_or(DType::kF32));
  return oldest == dialect.ops.end() ? opset : std::max(opset, oldest->since_opset);
}

bool IsSweepDType(const std::string& dialect, DType dtype) {
  return IsFloat(dtype) || (dialect == "tflite" && dtype == DType::kI8) ||
         (dialect == "onnx" && (IsSubByte(dtype) || IsMiniFloat(dtype)));
}

std::vector<const CaseTemplate*> FindTemplates(const SweepPlan& plan, const std::string& op) {
  std::vector<const CaseTemplate*> templates;
  for (const CaseTemplate& case_template : plan.templates) {
    if (case_template.spec.op == op) templates.push_back(&case_template);
  }
  return templates;
}

absl::StatusOr<SweepPlan> ResolveTemplatePlan(const Dialect& dialect, SweepPlan plan) {
  if (plan.opset != 0 || plan.dtype)
    return InvalidArgumentError("templates and opset or dtype are both set");
  if (plan.case_count == 0) plan.case_count = kCaseCountForTemplates;
  if (plan.case_count * std::ssize(plan.templates) > kMaxCaseCount)
    return InvalidArgumentError("cases is ", plan.case_count, " for each of ",
                                plan.templates.size(), " templates; the maximum total is ",
                                kMaxCaseCount);
  std::vector<std::string> template_ops;
  for (const CaseTemplate& case_template : plan.templates) {
    const OpSpec& spec = case_template.spec;
    if (spec.dialect != plan.dialect)
      return InvalidArgumentError("a template has the dialect ", QuoteForMessage(spec.dialect),
                                  ", but the plan has ", plan.dialect);
    ABSL_RETURN_IF_ERROR(FindOp(dialect, spec.op, spec.opset).status());
    if (!std::ranges::contains(template_ops, spec.op)) template_ops.push_back(spec.op);
  }
  for (const std::string& op : plan.ops) {
    if (!std::ranges::contains(template_ops, op))
      return InvalidArgumentError("the model has no operator ", QuoteForMessage(op), " to sweep");
  }
  std::erase_if(template_ops, [&](const std::string& op) {
    return !plan.ops.empty() && !std::ranges::contains(plan.ops, op);
  });
  plan.ops = std::move(template_ops);
  return plan;
}

absl::StatusOr<SweepTarget> MakeTemplateTarget(const Dialect& dialect, const SweepPlan& plan,
                                               const std::string& op, int case_index) {
  const int template_index = case_index / plan.case_count;
  const CaseTemplate* case_template = FindTemplates(plan, op)[template_index];
  const int opset = case_template->spec.opset;
  ABSL_ASSIGN_OR_RETURN(const OpDef* def, FindOp(dialect, op, opset));
  const DType dtype = GetNarrowestFloatDType(*case_template);
  return SweepTarget{.dialect = dialect.name,
                     .def = *def,
                     .opset = opset,
                     .precision = plan.precision.value_or(GetDTypePrecision(dtype)),
                     .dtype = dtype,
                     .seed = MixSeed(plan.seed, op),
                     .approximations = plan.approximations,
                     .case_template = case_template,
                     .first_case_index = template_index * plan.case_count};
}

}  // namespace

absl::StatusOr<SweepPlan> ResolvePlan(SweepPlan plan) {
  ABSL_ASSIGN_OR_RETURN(const Dialect* dialect, FindDialect(plan.dialect));
  if (plan.case_count < 0 || plan.case_count > kMaxCaseCount)
    return InvalidArgumentError("cases is ", plan.case_count, "; the maximum for one operator is ",
                                kMaxCaseCount);
  if (!plan.templates.empty()) return ResolveTemplatePlan(*dialect, std::move(plan));
  if (plan.dtype && !IsSweepDType(plan.dialect, *plan.dtype)) {
    return InvalidArgumentError("dtype is ", Name(*plan.dtype),
                                ", but a sweep takes f64, f32, f16, bf16, i8 for tflite, or a "
                                "sub-byte or float8 dtype for onnx");
  }
  if (plan.case_count == 0)
    plan.case_count = plan.ops.empty() ? kCaseCountForAllOps : kCaseCountForNamedOps;
  if (!plan.precision) plan.precision = GetDTypePrecision(plan.dtype.value_or(DType::kF32));
  if (!plan.dtype) plan.dtype = GetStorageDType(*plan.precision);

  if (plan.ops.empty()) {
    for (const OpDef& def : dialect->ops) {
      if (plan.opset <= 0 || def.since_opset <= plan.opset) plan.ops.push_back(def.name);
    }
  } else {
    // Validate all names now, so that a misspelled one fails before the sweep starts.
    for (const std::string& op : plan.ops)
      ABSL_RETURN_IF_ERROR(FindOp(*dialect, op, SelectOpset(*dialect, plan, op)).status());
  }
  std::set<std::string> seen;
  std::erase_if(plan.ops, [&](const std::string& op) { return !seen.insert(op).second; });
  return plan;
}

int64_t CountPlannedCases(const SweepPlan& plan, const std::string& op) {
  return plan.case_count * (plan.templates.empty() ? 1 : std::ssize(FindTemplates(plan, op)));
}

absl::StatusOr<SweepTarget> MakeSweepTarget(const SweepPlan& plan, const std::string& op,
                                            int case_index) {
  ABSL_ASSIGN_OR_RETURN(const Dialect* dialect, FindDialect(plan.dialect));
  if (!plan.templates.empty()) return MakeTemplateTarget(*dialect, plan, op, case_index);
  const int opset = SelectOpset(*dialect, plan, op);
  ABSL_ASSIGN_OR_RETURN(const OpDef* def, FindOp(*dialect, op, opset));

  return SweepTarget{
      .dialect = dialect->name,
      .def = dialect->name == "onnx" ? RestrictToOpset(*def, opset) : *def,
      .opset = opset,
      .precision = plan.precision.value_or(Precision::kF32),
      .dtype = plan.dtype == DType::kI8 ? DType::kF32 : plan.dtype.value_or(DType::kF32),
      .quantized = plan.dtype == DType::kI8,
      .seed = MixSeed(plan.seed, op),
      .approximations = plan.approximations};
}

}  // namespace verifyop::core::sweep
