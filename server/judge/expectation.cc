#include "server/judge/expectation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/ops/rounding.h"
#include "engines/program/approximations.h"
#include "engines/program/audit.h"
#include "engines/program/streaming.h"
#include "server/judge/fused_addition.h"

namespace verifyop::core {
namespace {

// A step within these limits reads its inputs from the lazy definitions of earlier steps.
// kMaxNestedSteps prevents exponential re-evaluation.
constexpr int64_t kMaxInlineFanIn = 4;
constexpr int64_t kMaxNestedSteps = 64;

// Returns, for each step, whether to materialize its error bounds. They stay lazy if at most one
// consumer reads them, once and in order, and the lazy chain is at most kMaxNestingDepth deep.
std::vector<bool> SelectErrorsToStore(const Program& program, const std::vector<bool>& needed) {
  constexpr int kMaxNestingDepth = 8;
  std::vector<bool> stored(needed.size());
  std::vector<int> nesting(needed.size());  // 0 until a consumer is found.
  for (const ProgramStep& step : program.steps() | std::views::reverse) {
    const int index = step.result.step;
    if (!needed[index]) continue;
    for (const int input : step.inputs) {
      if (input < 0) continue;
      const bool in_order = (step.primitive->is_reshape() || step.primitive->is_elementwise()) &&
                            program.steps()[input].result.size() == step.result.size();
      const bool read_before =
          std::exchange(nesting[input], stored[index] ? 1 : nesting[index] + 1) > 0;
      // An input's uncertainty is cheap to evaluate, and a copy may read a small part of it.
      const bool is_copied_input =
          step.primitive->is_copy() && program.steps()[input].primitive == nullptr;
      stored[input] =
          !program.steps()[input].is_streamed &&
          ((!in_order && !is_copied_input) || read_before || nesting[input] > kMaxNestingDepth);
    }
  }
  return stored;
}

DType GetFloatStorageDType(const Tensor& values) {
  return SizeOf(values.dtype()) == 8 ? DType::kF64 : DType::kF32;
}

Tensor MakeInputUncertainty(const ProgramStep& step) {
  if (step.uncertainty.is_zero()) return {};
  return Tensor::MakeLazy(step.result.shape, [given = step.input_tensor, bound = step.uncertainty](
                                                 int64_t first, std::span<double> errors) {
    given.Read(first, errors);
    for (double& error : errors) error = bound.Evaluate(error);
  });
}

Tensor MakeLazyErrorBound(const ProgramStep& step, std::vector<Tensor> inputs,
                          std::vector<Tensor> errors, const ArithmeticModel& arithmetic,
                          BoundKind bound_kind, const Tensor& result = {}) {
  if (step.primitive->is_reshape()) return errors[0].WithShape(step.result.shape);
  return Tensor::MakeLazy(step.result.shape,
                          [=, primitive = step.primitive, inputs = std::move(inputs),
                           errors = std::move(errors)](int64_t first, std::span<double> bounds) {
                            primitive->ComputeErrorBound(
                                {inputs, errors, arithmetic, bound_kind, result}, first, bounds);
                          });
}

// Returns the lazy sum of `errors` and `bounds`. An absent tensor counts as zeros.
Tensor AddBounds(const Tensor& errors, const Tensor& bounds) {
  if (!bounds.present()) return errors;
  return Tensor::MakeLazy(bounds.shape(), [errors, bounds](int64_t first, std::span<double> sums) {
    ScratchBuffer addends(sums.size());
    ReadOrZero(errors, first, addends);
    bounds.Read(first, sums);
    ForEachLane(std::ssize(sums),
                [=, addends = addends.data()](int64_t i) { sums[i] += addends[i]; });
  });
}

// Returns whether `step` has exact inputs, and is exact itself or is integer-only arithmetic.
bool IsExactStep(const ProgramStep& step, const Program& program, TensorSpan input_errors) {
  if (std::ranges::any_of(input_errors, &Tensor::present)) return false;
  const auto is_integer = [&](int index) {
    return index < 0 || !IsFloat(program.steps()[index].result.dtype);
  };
  return step.primitive->is_exact() ||
         (is_integer(step.result.step) && std::ranges::all_of(step.inputs, is_integer));
}

// Adds half an ULP of `format` to each of `errors`, since an inexact value may round either way. An
// error that is NaN or above `max_error` comes from a non-finite value and counts as 0.
void AddResultRounding(const FloatFormat format, double scale, double max_error,
                       const double* values, int64_t count, double* errors) {
  ForEachLane(count, [=](int64_t i) {
    const double error = errors[i] <= max_error ? errors[i] : 0.0;
    const double allowed = scale * (error + format.Ulp(std::abs(values[i]) + error) / 2);
    errors[i] = allowed <= kF64.max ? allowed : error;
  });
}

// Sets `errors` to the round-to-nearest error of `values`, the only error an exact result may have.
void ComputeExactRoundingError(const FloatFormat format, const double* values, int64_t count,
                               double* errors) {
  ForEachLane(count, [=](int64_t i) {
    const double error = std::abs(format.RoundFinite(values[i]) - values[i]);
    errors[i] = error >= 0 ? error : 0.0;
  });
}

}  // namespace

absl::StatusOr<ExpectedOutput> ExpectedOutput::Make(ReferencePtr reference, Value output,
                                                    const ComparisonCriteria& criteria) {
  ExpectedOutput expectation(std::move(reference), std::move(output), criteria);
  const bool is_deep =
      !criteria.tolerance && IsDeepProgram(expectation.reference_->program, expectation.output_);
  ABSL_RETURN_IF_ERROR(is_deep ? expectation.SimulateBounds() : expectation.EstimateBounds());
  const Tensor& values = expectation.reference_->values[expectation.output_.step];
  expectation.current_ = {
      values, expectation.MakeAllowance(values, expectation.errors_[expectation.output_.step],
                                        BoundKind::kPerElement, /*may_flush=*/false)};
  return expectation;
}

ExpectedOutput::ExpectedOutput(ReferencePtr reference, Value output,
                               const ComparisonCriteria& criteria)
    : reference_(std::move(reference)),
      output_(std::move(output)),
      criteria_(criteria),
      storage_format_(
          GetCoarserFormat(GetFloatFormat(output_.dtype), GetFloatFormat(criteria.storage_dtype))),
      needed_(reference_->program.FindLiveSteps({output_})),
      errors_(needed_.size()) {
  result_format_ =
      IsFloat(output_.dtype)
          ? GetCoarserFormat(storage_format_, GetArithmeticModel(criteria.precision).values)
          : storage_format_;
}

absl::StatusOr<Tensor> ExpectedOutput::EstimateStepError(const ProgramStep& step) const {
  if (step.primitive == nullptr) return MakeInputUncertainty(step);
  const Program& program = reference_->program;
  const std::vector<Tensor>& values = reference_->values;
  const int index = step.result.step;
  const std::vector<Tensor> inputs = step.SelectInputs(values);
  std::vector<Tensor> errors = step.SelectInputs(errors_);
  if (EndsStream(program, step)) {
    if (!reference_->omits_carried_errors) return EstimateErrorInTiles(step);
    errors[0] = {};
  }
  const ArithmeticModel arithmetic = step.AdjustArithmetic(GetArithmeticModel(criteria_.precision));
  if (IsExactStep(step, program, errors) && step.primitive->HasUniqueResult(inputs))
    return Tensor();
  if (!reference_->term_norms[index].present())
    return MakeLazyErrorBound(step, inputs, errors, arithmetic, BoundKind::kPerElement,
                              values[index]);
  return step.primitive->EstimateErrorBound({inputs, errors, arithmetic}, values[index],
                                            reference_->term_norms[index],
                                            MakeComputeFn(reference_->options));
}

Tensor ExpectedOutput::AddKernelVariantBounds(const ProgramStep& step, Tensor errors) const {
  errors = AddBounds(errors, MakeFusedAdditionBound(*reference_, step, criteria_.precision));
  for (const Approximation approximation : criteria_.approximations) {
    if (!CanUseApproximation(step, approximation)) continue;
    const StepTensors tensors = {reference_->values[step.inputs[0]],
                                 reference_->values[step.result.step],
                                 reference_->term_norms[step.result.step]};
    errors = AddBounds(errors, MakeApproximationBound(
                                   step, approximation, tensors,
                                   step.AdjustArithmetic(GetArithmeticModel(criteria_.precision))));
  }
  return errors;
}

absl::Status ExpectedOutput::EstimateBounds() {
  const Program& program = reference_->program;
  const std::vector<Tensor>& values = reference_->values;
  const std::vector<bool> stored = SelectErrorsToStore(program, needed_);
  for (const ProgramStep& step : program.steps()) {
    const int index = step.result.step;
    if (!needed_[index] || criteria_.tolerance) continue;
    if (!errors_[index].present()) {  // The inputs of a tile have their errors already.
      ABSL_ASSIGN_OR_RETURN(errors_[index], EstimateStepError(step));
    }
    errors_[index] = AddKernelVariantBounds(step, errors_[index]);
    if (stored[index])
      errors_[index] = errors_[index].ConvertTo(GetFloatStorageDType(values[index]));
  }
  return absl::OkStatus();
}

absl::Status ExpectedOutput::SimulateBounds() {
  ABSL_ASSIGN_OR_RETURN(
      SimulatedOutput simulated,
      SimulateWholeOutput(*reference_, output_, criteria_.precision, criteria_.approximations));
  simulated_ = std::make_unique<const SimulatedOutput>(std::move(simulated));
  const Tensor& values = reference_->values[output_.step];
  Tensor& errors = errors_[output_.step];
  if (IsFloat(output_.dtype)) {
    errors = ComputeSimulatedErrorBound(*simulated_, values);
  } else if (FindOutputQuantizer(reference_->program, output_) != nullptr) {
    errors = MapElements(ComputeSimulatedErrorBound(*simulated_, values),
                         [](double bound) { return std::floor(bound) + 1; });
  } else {
    errors = MapElements(values, [](double /*index*/) { return 0.0; });
  }
  return absl::OkStatus();
}

double ExpectedOutput::ComputeTypicalAllowance() const {
  const std::vector<int64_t> sample = SampleElementIndices({output_.size()}, 128);
  std::vector<double> allowances(sample.size());
  allowance().Gather(sample, allowances);
  double norm = 0;
  for (const double element_allowance : allowances) norm = std::hypot(norm, element_allowance);
  const double rms = norm / std::sqrt(static_cast<double>(sample.size()));
  // Large values, such as an attention mask's, must not inflate the typical allowance.
  constexpr double kMaxDynamicRange = 0x1p16;
  std::erase_if(allowances, [](double element_allowance) { return !(element_allowance > 0); });
  std::ranges::sort(allowances);
  return allowances.empty() ? rms
                            : std::min(rms, kMaxDynamicRange * allowances[allowances.size() / 10]);
}

int64_t ExpectedOutput::GetEstimatedBoundCost() const {
  int64_t max_input_size = 0;
  for (const ProgramStep& step : reference_->program.steps()) {
    const int index = step.result.step;
    if (!needed_[index] || errors_[index].stored() || reference_->term_norms[index].present())
      continue;
    for (const int input : step.inputs)
      max_input_size = std::max(max_input_size, input < 0 ? 0 : reference_->values[input].size());
  }
  return std::max<int64_t>(max_input_size / std::max<int64_t>(output_.size(), 1), 1);
}

int64_t ExpectedOutput::GetExactBoundCost() const {
  int64_t cost = 1;
  for (const ProgramStep& step : reference_->program.steps()) {
    if (needed_[step.result.step] && step.primitive != nullptr) cost += step.primitive->fan_in();
  }
  return cost;
}

ValuesAndAllowances ExpectedOutput::ComputeExactBounds(BoundKind bound_kind, bool may_flush) const {
  std::vector<Tensor> values = reference_->values;
  std::vector<Tensor> errors = errors_;
  std::vector<int64_t> nested_steps(values.size());
  for (const ProgramStep& step : reference_->program.steps()) {
    const int index = step.result.step;
    if (!needed_[index] || step.primitive == nullptr) continue;
    int64_t nested = 1;
    for (const int input : step.inputs) nested += input < 0 ? 0 : nested_steps[input];
    const bool inline_inputs =
        step.primitive->fan_in() <= kMaxInlineFanIn && nested <= kMaxNestedSteps;
    nested_steps[index] = inline_inputs ? nested : 1;
    const std::vector<Tensor> inputs =
        step.SelectInputs(inline_inputs ? values : reference_->values);
    values[index] = ComputeReferenceLazily(step.primitive, inputs);
    if (!errors_[index].present() || simulated_ != nullptr) continue;
    ArithmeticModel arithmetic = step.AdjustArithmetic(GetArithmeticModel(criteria_.precision));
    arithmetic.may_flush = may_flush;
    errors[index] = AddKernelVariantBounds(
        step, MakeLazyErrorBound(step, inputs, step.SelectInputs(inline_inputs ? errors : errors_),
                                 arithmetic, bound_kind));
  }
  return {values[output_.step],
          MakeAllowance(values[output_.step], errors[output_.step], bound_kind, may_flush)};
}

void ExpectedOutput::OverrideElement(int64_t index, double value, double allowed) {
  if (!owns_values_) {
    const Tensor shared = current_.values;
    const DType storage_dtype =
        IsFloat(shared.dtype()) ? GetFloatStorageDType(shared) : DType::kF64;
    current_.allowance = current_.allowance.ConvertTo(storage_dtype);
    current_.values =
        Materialize(storage_dtype, shared.shape(), 1,
                    [&](int64_t first, std::span<double> values) { shared.Read(first, values); });
    owns_values_ = true;
  }
  current_.values.Write(index, {&value, 1});
  // Widen `allowed` so that rounding to the storage dtype cannot fail a borderline element.
  const double storage_error = std::abs(current_.values.At(index) - value);
  allowed = (allowed + (storage_error > 0 ? storage_error : 0)) * (1 + 2 * kF32.roundoff);
  current_.allowance.Write(index, {&allowed, 1});
}

void ExpectedOutput::LimitAllowances(Tolerance limit) {
  current_.allowance = Materialize(GetFloatStorageDType(values()), output_.shape, 1,
                                   [&](int64_t first, std::span<double> allowed) {
                                     const TensorBlock y(values(), first, std::ssize(allowed));
                                     allowance().Read(first, allowed);
                                     for (int64_t i = 0; i < std::ssize(allowed); ++i)
                                       allowed[i] = std::min(allowed[i], limit.Evaluate(y[i]));
                                   });
}

Tensor ExpectedOutput::MakeAllowance(Tensor values, Tensor errors, BoundKind bound_kind,
                                     bool may_flush) const {
  const double max_error =
      bound_kind == BoundKind::kUncapped ? std::numeric_limits<double>::infinity() : kF64.max;
  // In f64 the definition rounds as much as the device does.
  const double scale = criteria_.precision == Precision::kF64 ? 2 : 1;
  return Tensor::MakeLazy(output_.shape, [=, values = std::move(values), errors = std::move(errors),
                                          format = result_format_, criteria = criteria_](
                                             int64_t first, std::span<double> allowed) {
    const int64_t count = std::ssize(allowed);
    const TensorBlock y(values, first, count);
    if (criteria.tolerance) {
      std::ranges::fill(allowed, 0);
    } else if (errors.present()) {
      errors.Read(first, allowed);
      AddResultRounding(format, scale, max_error, y.data(), count, allowed.data());
    } else {
      ComputeExactRoundingError(format, y.data(), count, allowed.data());
    }
    if (!may_flush && !criteria.tolerance && criteria.uncertainty.is_zero()) return;
    for (int64_t i = 0; i < count; ++i) {
      if (!std::isfinite(y[i])) continue;
      if (criteria.tolerance) {
        allowed[i] = criteria.tolerance->Evaluate(y[i]);
      } else if (may_flush && std::abs(y[i]) - allowed[i] < format.min_normal) {
        allowed[i] = std::max(allowed[i], std::abs(y[i]));
      }
      allowed[i] += criteria.uncertainty.Evaluate(y[i]);
    }
  });
}

}  // namespace verifyop::core
