// RANGE: integers that wrap around instead of saturating or the reverse, and accumulators that are
// too narrow.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engines/ops/reduce.h"
#include "engines/ops/sum_of_products.h"
#include "engines/program/run.h"
#include "engines/program/simulated_kernels.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/program_edit.h"
#include "server/diagnose/quantized_steps.h"
#include "server/diagnose/regions.h"

namespace verifyop::core {
namespace {

double WrapInteger(double value, const IntegerRange& range) {
  const double period = range.highest - range.lowest + 1;
  return value - period * std::floor((value - range.lowest) / period);
}

Finding MakeIntegerRangeFinding(const StepGroup& group, const std::string& fault, DType dtype,
                                const char* effect) {
  return {FindingKind::kRange,
          DescribeStepFault(group, fault),
          {{"format", std::string(Name(dtype))}, {"effect", effect}}};
}

// Returns the step's Map with a float result, which neither wraps nor saturates.
Value AddUnboundedMap(StepEditor& editor) {
  MapParams params = GetPrimitiveAs<Map>(editor.step())->params();
  params.dtype = DType::kF64;
  params.alpha = -kInf;
  params.beta = kInf;
  return editor.AddMap(params);
}

void TryWrappingQuantizer(DiagnosisContext& context) {
  const auto edit = [](StepEditor& editor) {
    return editor.AddTransform(AddUnboundedMap(editor),
                               [range = GetIntegerRange(editor.step().result.dtype)](
                                   int64_t /*index*/, double y) { return WrapInteger(y, range); });
  };
  for (const StepGroup& group : FindStepGroups(context, IsQuantizer)) {
    const DType dtype = context.program().steps()[group.steps.back()].result.dtype;
    const std::string fault =
        absl::StrCat("values beyond ", Name(dtype), " wrapping around instead of saturating");
    if (context.AddIfConfirmed(TestStepEdit(context, group, edit, /*has_many_candidates=*/false),
                               MakeIntegerRangeFinding(group, fault, dtype, "wrap-around")))
      return;
  }
}

void TrySaturatingArithmetic(DiagnosisContext& context) {
  const auto can_wrap = [](const ProgramStep& step) {
    using enum ElementwiseFunction;
    const auto applies = [&](ElementwiseFunction function) {
      return AppliesFunction(step, function);
    };
    return !IsFloat(step.result.dtype) && step.result.dtype != DType::kBool &&
           std::ranges::any_of(std::array{kCast, kNeg, kAbs, kSquare, kAdd, kSub, kMul}, applies);
  };
  const auto edit = [](StepEditor& editor) {
    return editor.AddTransform(
        AddUnboundedMap(editor),
        [range = GetIntegerRange(editor.step().result.dtype)](int64_t /*index*/, double y) {
          return std::clamp(std::trunc(y), range.lowest, range.highest);
        });
  };
  for (const StepGroup& group : FindStepGroups(context, can_wrap)) {
    const DType dtype = context.program().steps()[group.steps.back()].result.dtype;
    const std::string fault =
        absl::StrCat("values beyond ", Name(dtype), " saturating instead of wrapping around");
    if (context.AddIfConfirmed(TestStepEdit(context, group, edit, /*has_many_candidates=*/false),
                               MakeIntegerRangeFinding(group, fault, dtype, "saturation")))
      return;
  }
}

// Tests an integer output that was computed in a narrower integer or in a float.
void TryNarrowResult(DiagnosisContext& context) {
  const DType dtype = context.output().dtype;
  if (IsFloat(dtype) || dtype == DType::kBool) return;
  const auto try_format = [&](std::string_view format, const char* effect, const char* verb,
                              auto narrow) {
    const Tensor predicted =
        TransformLazily(context.expected(), [=](int64_t /*index*/, double y) { return narrow(y); });
    return context.AddIfConfirmed(context.TestHypothesis({predicted}),
                                  {FindingKind::kRange,
                                   absl::StrCat("The output is the reference ", verb, " ", format,
                                                ", although it is ", Name(dtype), "."),
                                   {{"format", std::string(format)}, {"effect", effect}}});
  };
  for (const DType narrow : {DType::kI32, DType::kI16, DType::kU16, DType::kI8, DType::kU8}) {
    const IntegerRange range = GetIntegerRange(narrow);
    if (SizeOf(narrow) < SizeOf(dtype) &&
        (try_format(Name(narrow), "wrap-around", "wrapped around in",
                    [=](double y) { return WrapInteger(y, range); }) ||
         try_format(Name(narrow), "saturation", "saturated to",
                    [=](double y) { return std::clamp(y, range.lowest, range.highest); })))
      return;
  }
  for (const FloatFormat& format : {kF32, kF16}) {
    if (try_format(format.name, "lost digits", "rounded to",
                   [=](double y) { return format.Round(y); }))
      return;
  }
}

// Returns the real value of one integer unit of each element of step `index`: 1 for integers, and
// the scale for dequantized values. Returns an absent tensor for other floats.
Tensor GetIntegerUnits(const DiagnosisContext& context, int index, int remaining_depth = 8) {
  const ProgramStep& step = context.program().steps()[index];
  const auto fill_ones = [](const Shape& shape) {
    return Tensor::MakeLazy(
        shape, [](int64_t /*first*/, std::span<double> values) { std::ranges::fill(values, 1); });
  };
  if (!IsFloat(step.result.dtype)) return fill_ones(step.result.shape);
  if (step.primitive == nullptr || remaining_depth == 0) return {};
  std::vector<Tensor> inputs = step.SelectInputs(context.values());
  if (IsDequantizer(context.program(), step) && inputs.size() == 2) {
    inputs[0] = fill_ones(inputs[0].shape());
  } else if (step.primitive->is_copy() && inputs.size() == 1) {
    inputs[0] = GetIntegerUnits(context, step.inputs[0], remaining_depth - 1);
  } else {
    return {};
  }
  return inputs[0].present() ? ComputeReferenceLazily(step.primitive, std::move(inputs)) : Tensor();
}

struct IntegerAccumulator {
  enum class Overflow : uint8_t {
    kWraps,
    kSaturates,
    kSaturatesPairs,  // Only sums of two products are narrow, as in x86's pmaddubsw.
  };

  // Returns the sum of `terms`, which are multiples of `unit`.
  double AddTerms(std::span<const double> terms, double unit) const {
    const IntegerRange range = GetIntegerRange(dtype);
    double wide_total = 0;
    double total = 0;
    for (size_t k = 0; k < terms.size(); ++k) {
      total += std::rint(terms[k] / unit);
      if (overflow != Overflow::kWraps) total = std::clamp(total, range.lowest, range.highest);
      if (overflow == Overflow::kSaturatesPairs && k % 2 == 1)
        wide_total += std::exchange(total, 0);
    }
    return unit * (overflow == Overflow::kWraps ? WrapInteger(total, range) : wide_total + total);
  }

  DType dtype;
  Overflow overflow;
  const char* description;
};

// Returns whether `step` adds up integers, or values that were dequantized from them.
bool SumsIntegers(const DiagnosisContext& context, const ProgramStep& step) {
  const auto has_units = [&](size_t input) {
    return context.values()[step.inputs[input]].size() > 0 &&
           GetIntegerUnits(context, step.inputs[input]).present();
  };
  if (GetPrimitiveAs<SumOfProducts>(step) != nullptr) return has_units(0) && has_units(1);
  const auto* reduce = GetPrimitiveAs<Reduce>(step);
  return reduce != nullptr &&
         (reduce->reduction() == Reduction::kSum || reduce->reduction() == Reduction::kMean) &&
         has_units(0);
}

Value AddNarrowSum(const DiagnosisContext& context, StepEditor& editor,
                   const IntegerAccumulator& accumulator) {
  const ProgramStep& step = editor.step();
  const Tensor x_units = GetIntegerUnits(context, step.inputs[0]);
  if (const auto* reduce = GetPrimitiveAs<Reduce>(step)) {
    return editor.AddRowFunction(
        [=, unit = x_units.At(0)](std::span<const double> x, std::span<double> y) {
          const bool is_mean = reduce->reduction() == Reduction::kMean;
          y[0] = accumulator.AddTerms(x, unit) / static_cast<double>(is_mean ? x.size() : 1);
        });
  }
  return editor.AddBlockFunction([=, primitive = GetPrimitiveAs<SumOfProducts>(step),
                                  w_units = GetIntegerUnits(context, step.inputs[1])](
                                     TensorSpan inputs, int64_t first, std::span<double> values) {
    TermLayout layout;
    SumTerms sum;
    for (double& y : values) {
      primitive->GetTermLayout(first++, layout);
      layout.Gather(inputs[0], inputs[1], inputs.size() > 2 ? inputs[2] : Tensor(), sum);
      y = sum.bias;
      if (layout.taps.empty()) continue;
      for (size_t k = 0; k < sum.x.size(); ++k) sum.x[k] *= sum.w[k];
      y += accumulator.AddTerms(sum.x, x_units.At(layout.taps[0].x) * w_units.At(layout.taps[0].w));
    }
  });
}

void TryNarrowAccumulators(DiagnosisContext& context) {
  using enum IntegerAccumulator::Overflow;
  constexpr auto kAccumulators = std::to_array<IntegerAccumulator>({
      {DType::kI16, kWraps, "its sums wrapping around in"},
      {DType::kI16, kSaturates, "its sums saturating in"},
      {DType::kI16, kSaturatesPairs, "each sum of two adjacent terms saturating in"},
      {DType::kU16, kWraps, "its sums wrapping around in"},
      {DType::kI32, kWraps, "its sums wrapping around in"},
      {DType::kI32, kSaturates, "its sums saturating in"},
      {DType::kI8, kWraps, "its sums wrapping around in"},
      {DType::kU8, kWraps, "its sums wrapping around in"},
  });
  const auto matches = [&](const ProgramStep& step) { return SumsIntegers(context, step); };
  for (const StepGroup& group : FindStepGroups(context, matches)) {
    for (const IntegerAccumulator& accumulator : kAccumulators) {
      const auto edit = [&](StepEditor& editor) {
        return AddNarrowSum(context, editor, accumulator);
      };
      const std::string fault = absl::StrCat(accumulator.description, " ", Name(accumulator.dtype));
      const char* effect = accumulator.overflow == kWraps ? "wrap-around" : "saturation";
      if (context.AddIfConfirmed(TestStepEdit(context, group, edit),
                                 MakeIntegerRangeFinding(group, fault, accumulator.dtype, effect)))
        return;
    }
  }
}

}  // namespace

void ExplainByIntegerRange(DiagnosisContext& context) {
  for (const auto search :
       {TryWrappingQuantizer, TryNarrowAccumulators, TrySaturatingArithmetic, TryNarrowResult}) {
    if (!context.HasExactExplanation(FindingKind::kRange)) search(context);
  }
}

}  // namespace verifyop::core
