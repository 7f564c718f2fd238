// SHIFTED: the reference shifted by a whole number of elements.

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engines/ops/copy.h"
#include "engines/program/run.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"

namespace verifyop::core {
namespace {

constexpr int64_t kMaxShiftDistance = 32;

// Lists shifts, shortest first: up to kMaxShiftDistance on one axis, or up to 3 on adjacent axes.
// Each is less than half of its axis.
std::vector<Shape> ListShifts(const Shape& shape) {
  std::vector<Shape> shifts;
  const auto add = [&](size_t first_axis, const Shape& displacement) {
    if (first_axis + displacement.size() > shape.size()) return;
    Shape shift(shape.size(), 0);
    for (size_t i = 0; i < displacement.size(); ++i) {
      if (2 * std::abs(displacement[i]) >= shape[first_axis + i]) return;
      shift[first_axis + i] = displacement[i];
    }
    shifts.push_back(std::move(shift));
  };
  for (int64_t distance = 1; distance <= kMaxShiftDistance; ++distance) {
    for (const int64_t displacement : {-distance, distance}) {
      for (size_t axis = shape.size(); axis-- > 0;) {
        add(axis, {displacement});
        if (distance > 3) continue;
        for (const int64_t other : {-3, -2, -1, 1, 2, 3}) add(axis, {displacement, other});
        add(axis, {displacement, displacement, displacement});
      }
    }
  }
  return shifts;
}

// Tests `shift` on one failing element, before any tensor is built for it.
bool MayMatchShift(const DiagnosisContext& context, const Shape& shape, const Shape& shift) {
  for (const int64_t index : context.failing_indices()) {
    int64_t source = 0;
    int64_t rest = index;
    int64_t stride = 1;
    bool inside = true;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis], stride *= shape[axis]) {
      const int64_t source_coordinate = rest % shape[axis] - shift[axis];
      inside = inside && source_coordinate >= 0 && source_coordinate < shape[axis];
      source += source_coordinate * stride;
    }
    if (inside) return context.MatchesElement(index, context.expected().At(source));
  }
  return false;
}

std::string DescribeShift(const Shape& shift, bool flat) {
  std::vector<std::string> moves;
  for (size_t axis = 0; axis < shift.size(); ++axis) {
    if (shift[axis] == 0) continue;
    moves.push_back(absl::StrCat(FormatCount(std::abs(shift[axis]), "cell"), " toward the ",
                                 shift[axis] > 0 ? "end" : "start",
                                 flat ? " of the buffer" : absl::StrCat(" of axis ", axis)));
  }
  return "The output is the reference moved " + absl::StrJoin(moves, " and ");
}

// Returns whether a shift of the reference, reshaped to `shape`, predicts every element.
bool TryShifts(DiagnosisContext& context, const Shape& shape, bool flat) {
  constexpr int kMaxPartialMatches = 2;
  int partial_count = 0;
  const Tensor expected = context.expected().WithShape(shape);
  for (const Shape& shift : ListShifts(shape)) {
    if (!MayMatchShift(context, shape, shift)) continue;
    const Hypothesis shifted = MakeEmbeddedHypothesis(expected, shift, shape);
    if (!context.ScreenHypothesis(shifted)) continue;
    Shape negated_shift = shift;
    for (int64_t& displacement : negated_shift) displacement = -displacement;
    const auto try_hypothesis = [&](const Hypothesis& hypothesis, const char* fill_description) {
      const std::optional<PredictionFit> fit = context.TestHypothesis(hypothesis);
      if (!fit) return false;
      context.AddExplanation({{.kind = FindingKind::kShifted,
                               .summary = DescribeShift(shift, flat) + fill_description,
                               .parameters = {{flat ? "flat_shift" : "shift", shift}}},
                              *fit,
                              1});
      return true;
    };
    const auto with_edge = [&](PadMode edge) {
      return Hypothesis{
          ComputeReferenceLazily(*Pad::Create(shape, shift, negated_shift, edge), {expected})};
    };
    if (try_hypothesis({shifted.predicted}, ", with zeros moved in.") ||
        try_hypothesis(with_edge(PadMode::kWrap), ", wrapping around.") ||
        try_hypothesis(with_edge(PadMode::kRepeat), ", with the edge repeated.")) {
      return true;
    }
    if (partial_count < kMaxPartialMatches && try_hypothesis(shifted, ".")) ++partial_count;
  }
  return false;
}

}  // namespace

void ExplainByShift(DiagnosisContext& context) {
  const int64_t size = context.expected().size();
  const bool is_vector = std::ranges::contains(context.shape(), size);
  if (!TryShifts(context, context.shape(), /*flat=*/false) && !is_vector)
    TryShifts(context, {size}, /*flat=*/true);
}

}  // namespace verifyop::core
