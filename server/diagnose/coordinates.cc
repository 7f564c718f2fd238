// RANGE: a resize or a grid sample whose coordinates have too few digits.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engines/ops/grid_sample.h"
#include "engines/ops/resample.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/program_edit.h"

namespace verifyop::core {
namespace {

// A way to compute the coordinate (position + pre_offset) * step + post_offset.
struct CoordinateFormula {
  std::function<double(double position, const AxisSampling&)> compute;
  std::string format;       // "f16"
  std::string description;  // "coordinates computed in f16"
};

std::vector<CoordinateFormula> ListCoordinateFormulas() {
  const auto compute_exactly = [](double position, const AxisSampling& sampling) {
    return (position + sampling.pre_offset) * sampling.step + sampling.post_offset;
  };
  std::vector<CoordinateFormula> formulas;
  for (const FloatFormat& format : {kF16, kBF16}) {
    const std::string name(format.name);
    formulas.push_back({[=](double position, const AxisSampling& sampling) {
                          return format.Round(compute_exactly(position, sampling));
                        },
                        name, "its coordinates rounded to " + name});
    // The product and the sum may be one fused operation.
    for (const FloatFormat& product_format : {format, kF64}) {
      formulas.push_back(
          {[=](double position, const AxisSampling& sampling) {
             const double product =
                 format.Round(position + sampling.pre_offset) * format.Round(sampling.step);
             return format.Round(product_format.Round(product) + sampling.post_offset);
           },
           name, "its coordinates computed in " + name});
    }
  }
  // Integer kernels hold the step in fixed point, and texture units the coordinate.
  for (const int bit_count : {4, 5, 6, 7, 8, 10, 11, 12, 16}) {
    const std::string name = absl::StrCat("fixed point with ", bit_count, " fraction bits");
    for (const double bias : {0.5, 0.0}) {
      const auto quantize = [=](double x) {
        return std::ldexp(std::floor(std::ldexp(x, bit_count) + bias), -bit_count);
      };
      const char* verb = bias == 0 ? " truncated to " : " rounded to ";
      formulas.push_back({[=](double position, AxisSampling sampling) {
                            sampling.step = quantize(sampling.step);
                            return compute_exactly(position, sampling);
                          },
                          name, absl::StrCat("the step between its coordinates", verb, name)});
      formulas.push_back({[=](double position, const AxisSampling& sampling) {
                            return quantize(compute_exactly(position, sampling));
                          },
                          name, absl::StrCat("its coordinates", verb, name)});
    }
  }
  return formulas;
}

// Evaluates each output position as a resize of its own, to one element. Thread-safe.
class FaultyResample {
 public:
  FaultyResample(const ResampleParams& params, const CoordinateFormula& formula)
      : params_(params), formula_(formula), positions_(params.sampling.size) {}

  void Compute(TensorSpan inputs, int64_t first, std::span<double> values) {
    const int64_t inner = ElementCount(params_.x, params_.axis + 1);
    while (!values.empty()) {
      const int64_t count = std::min<int64_t>(inner - first % inner, std::ssize(values));
      const int64_t outer = first / inner / params_.sampling.size;
      if (const Primitive* resample = GetResample(first / inner % params_.sampling.size)) {
        resample->ComputeReference(inputs, outer * inner + first % inner, values.first(count));
      } else {
        std::ranges::fill(values.first(count), std::nan(""));
      }
      values = values.subspan(count);
      first += count;
    }
  }

 private:
  struct Position {
    std::once_flag once;
    PrimitivePtr resample;  // Null if the coordinate is out of range.
  };

  const Primitive* GetResample(int64_t index) {
    Position& position = positions_[index];
    std::call_once(position.once, [&] {
      ResampleParams single = params_;
      const double coordinate = formula_.compute(static_cast<double>(index), params_.sampling);
      single.sampling = {.size = 1, .step = 0, .post_offset = coordinate};
      position.resample = Resample::Create(std::move(single)).value_or(nullptr);
    });
    return position.resample.get();
  }

  const ResampleParams& params_;
  const CoordinateFormula& formula_;
  std::vector<Position> positions_;
};

Value AddFaultyResample(StepEditor& editor, const CoordinateFormula& formula) {
  const auto resample =
      std::make_shared<FaultyResample>(GetPrimitiveAs<Resample>(editor.step())->params(), formula);
  return editor.AddBlockFunction(std::bind_front(&FaultyResample::Compute, resample));
}

// Replaces each grid value with the one that gives the faulty pixel coordinate.
Value AddFaultyGridSample(StepEditor& editor, const CoordinateFormula& formula) {
  const GridSampleParams& params = GetPrimitiveAs<GridSample>(editor.step())->params();
  editor.input(1) =
      editor.AddTransform(editor.input(1), [&params, &formula](int64_t index, double grid_value) {
        const auto size =
            static_cast<double>(params.x[params.x.size() - 1 - index % params.grid.back()]);
        const AxisSampling sampling = {.step = (params.align_corners ? size - 1 : size) / 2,
                                       .pre_offset = 1,
                                       .post_offset = params.align_corners ? 0 : -0.5};
        if (sampling.step == 0) return grid_value;
        return (formula.compute(grid_value, sampling) - sampling.post_offset) / sampling.step - 1;
      });
  return editor.AddOriginal();
}

}  // namespace

void ExplainByCoordinates(DiagnosisContext& context) {
  const auto has_coordinates = [](const ProgramStep& step) {
    // Each position of the axis takes about 300 bytes.
    constexpr int64_t kMaxAxisSize = 1 << 16;
    const auto* resample = GetPrimitiveAs<Resample>(step);
    return resample != nullptr ? resample->params().sampling.size <= kMaxAxisSize
                               : GetPrimitiveAs<GridSample>(step) != nullptr;
  };
  const std::vector<StepGroup> groups = FindStepGroups(context, has_coordinates);
  if (groups.empty()) return;
  const std::vector<CoordinateFormula> formulas = ListCoordinateFormulas();
  for (const StepGroup& group : groups) {
    if (context.HasExactExplanation(FindingKind::kRange)) return;
    for (const CoordinateFormula& formula : formulas) {
      const auto edit = [&](StepEditor& editor) {
        return GetPrimitiveAs<Resample>(editor.step()) != nullptr
                   ? AddFaultyResample(editor, formula)
                   : AddFaultyGridSample(editor, formula);
      };
      context.AddIfConfirmed(TestStepEdit(context, group, edit),
                             {FindingKind::kRange,
                              DescribeStepFault(group, formula.description),
                              {{"format", formula.format}, {"effect", "coordinates"}},
                              "Compute the coordinates in f32, or sample a smaller image."},
                             1);
    }
  }
}

}  // namespace verifyop::core
