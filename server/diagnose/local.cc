// LOCAL: the reference except for a border, a lane or a few elements.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engines/program/audit.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

constexpr int64_t kSmallCount = 8;
constexpr size_t kMaxListedIndices = 64;

struct FailureRegion {
  std::string description;
  Attributes parameters;
  std::function<bool(int64_t)> contains;
};

// Finds, on each axis, a small set of slices that contains all failing elements.
std::optional<FailureRegion> FindSliceRegion(const DiagnosisContext& context) {
  const Shape& shape = context.shape();
  std::vector<std::vector<int64_t>> counts = CountBySlice(context.failure_mask(), shape);
  FailureRegion region;
  std::vector<std::string> locations;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Ints failing_slices;
    for (int64_t i = 0; i < shape[axis]; ++i) {
      if (counts[axis][i] > 0) failing_slices.push_back(i);
    }
    // A few scattered failures also occupy few slices, so require a pattern.
    const bool is_pattern =
        context.failure_count() >= 3 * std::ssize(failing_slices) ||
        (failing_slices.size() > 2 && IsRegularPattern(failing_slices, shape[axis])) ||
        (failing_slices.size() == 1 && context.failure_count() > 1);
    if (2 * std::ssize(failing_slices) > shape[axis] || !is_pattern) {
      std::ranges::fill(counts[axis], 1);
      continue;
    }
    locations.push_back(DescribeSlices(context, axis, failing_slices));
    failing_slices.resize(std::min(failing_slices.size(), kMaxListedIndices));
    region.parameters[absl::StrCat("axis_", axis)] = failing_slices;
  }
  if (locations.empty()) return std::nullopt;
  region.description = "at " + absl::StrJoin(locations, " and ");
  region.contains = [counts = std::move(counts), shape](int64_t index) {
    for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
      if (counts[axis][index % shape[axis]] == 0) return false;
    }
    return true;
  };
  return region;
}

// Finds a union of failing slices on several axes, such as the last row and the last column.
std::optional<FailureRegion> FindSliceUnionRegion(const DiagnosisContext& context) {
  const Shape& shape = context.shape();
  const int64_t size = context.actual().size();
  const std::vector<std::vector<int64_t>> counts = CountBySlice(context.failure_mask(), shape);
  const auto is_failing_slice = [=](size_t axis, int64_t i) {
    return 8 * counts[axis][i] >= 7 * (size / shape[axis]);
  };
  FailureRegion region = {.contains = [=](int64_t index) {
    for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
      if (is_failing_slice(axis, index % shape[axis])) return true;
    }
    return false;
  }};
  for (int64_t index = 0; index < size; ++index) {
    if (context.failure_mask()[index] != 0 && !region.contains(index)) return std::nullopt;
  }
  std::vector<std::string> locations;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Ints failing_slices = MakeAxisRange(0, shape[axis]);
    std::erase_if(failing_slices, [&](int64_t i) { return !is_failing_slice(axis, i); });
    if (failing_slices.size() > kMaxListedIndices) return std::nullopt;
    if (failing_slices.empty()) continue;
    locations.push_back(DescribeSlices(context, axis, failing_slices));
    region.parameters[absl::StrCat("axis_", axis)] = failing_slices;
  }
  region.description = "at " + absl::StrJoin(locations, " or at ");
  return locations.size() > 1 ? std::optional(std::move(region)) : std::nullopt;
}

// Finds a border of the spatial axes [first, end) that contains all failing elements.
std::optional<FailureRegion> FindBorderRegion(const DiagnosisContext& context, size_t first,
                                              size_t end) {
  const Shape& shape = context.shape();
  const auto get_border_distance = [=, inner = ElementCount(shape, end)](int64_t index) {
    int64_t depth = kMaxElements;
    index /= inner;
    for (size_t axis = end; axis-- > first; index /= shape[axis]) {
      if (shape[axis] > 2)
        depth = std::min({depth, index % shape[axis], shape[axis] - 1 - index % shape[axis]});
    }
    return depth;
  };
  int64_t max_width = 0;
  for (size_t axis = first; axis < end; ++axis)
    max_width = std::max(max_width, std::min<int64_t>((shape[axis] + 1) / 4, 4));
  int64_t width = 1;
  for (int64_t index = 0; index < context.actual().size() && width <= max_width; ++index) {
    if (context.failure_mask()[index] != 0) width = std::max(width, get_border_distance(index) + 1);
  }
  const std::vector<int64_t> sample = SampleElementIndices({context.actual().size()}, 256);
  const auto interior_count = std::ranges::count_if(
      sample, [&](int64_t index) { return get_border_distance(index) >= width; });
  // Reject a border whose interior is under a fifth of the output.
  if (width > max_width || 5 * interior_count < std::ssize(sample)) return std::nullopt;
  return FailureRegion{absl::StrCat("on the border, ", FormatCount(width, "cell"),
                                    " wide, of axes ", first, " to ", end - 1),
                       {{"border", width}, {"first_axis", static_cast<int64_t>(first)}},
                       [=](int64_t index) { return get_border_distance(index) < width; }};
}

// Finds the remainder of a vector loop, or one SIMD lane, in flat index order.
std::optional<FailureRegion> FindLaneRegion(const DiagnosisContext& context) {
  const std::vector<uint8_t>& failure_mask = context.failure_mask();
  const int64_t first = std::ranges::find(failure_mask, 1) - failure_mask.begin();
  if (const int64_t tail_length = std::ssize(failure_mask) - first;
      tail_length < 64 && 2 * tail_length <= std::ssize(failure_mask) &&
      2 * context.failure_count() > tail_length) {
    return FailureRegion{absl::StrCat("in the last ", FormatCount(tail_length, "element")),
                         {{"start_element", first}},
                         [=](int64_t index) { return index >= first; }};
  }
  int64_t period = 0;
  for (int64_t index = first; index < std::ssize(failure_mask) && period != 1; ++index) {
    if (failure_mask[index] != 0) period = std::gcd(period, index - first);
  }
  if (period < 2 || context.failure_count() <= kSmallCount) return std::nullopt;
  return FailureRegion{absl::StrCat("in lane ", first % period, " of every ", period, " elements"),
                       {{"lane", first % period}, {"period", period}},
                       [=](int64_t index) { return index % period == first % period; }};
}

// Returns whether the mean squared error in `region` far exceeds that outside. Low precision also
// fails some elements, but then the other errors are nearly as large.
bool IsErrorConcentratedIn(const DiagnosisContext& context, const FailureRegion& region) {
  constexpr double kEnergyRatio = 100;
  std::array<double, 2> energy{};
  std::array<double, 2> count{};
  const auto accumulate = [&](int64_t index) {
    const size_t in_region = region.contains(index) ? 1 : 0;
    energy[in_region] += std::pow(
        ComputeErrorRatio(std::abs(context.actual().At(index) - context.expected().At(index)),
                          context.allowance().At(index)),
        2);
    ++count[in_region];
  };
  std::ranges::for_each(SampleElementIndices(context.shape(), 2048), accumulate);
  return count[0] >= kSmallCount && count[1] >= kSmallCount &&
         energy[1] / count[1] > kEnergyRatio * energy[0] / count[0];
}

// Returns whether the device's values at the indices `elements` are unrelated to the reference.
bool IsUnrelatedToReference(const DiagnosisContext& context, const std::vector<int64_t>& elements) {
  double errors = 0;
  double variation = 0;
  double mean = 0;
  for (const int64_t index : elements)
    mean += context.expected().At(index) / static_cast<double>(elements.size());
  for (const int64_t index : elements) {
    errors += std::pow(context.actual().At(index) - context.expected().At(index), 2);
    variation += std::pow(context.expected().At(index) - mean, 2);
  }
  const auto failure_count = std::ranges::count_if(
      elements, [&](int64_t index) { return context.failure_mask()[index] != 0; });
  return 4 * failure_count >= 3 * std::ssize(elements) && !(errors < variation / 2);
}

// Tests for an output that is correct up to some index and unrelated to the reference after it.
// That alone does not show that nothing was written: a wrong address gives the same.
bool TryUnrelatedTail(DiagnosisContext& context) {
  constexpr int64_t kMinLength = 16;
  const int64_t start =
      std::ranges::find(context.failure_mask(), 1) - context.failure_mask().begin();
  const int64_t length = context.expected().size() - start;
  // A last row alone is more likely a border computed wrongly.
  if (start < kMinLength || length < kMinLength ||
      (context.shape().size() > 2 && length <= context.shape().back()))
    return false;
  std::vector<int64_t> sample = SampleElementIndices({length}, 256);
  for (int64_t& index : sample) index += start;
  if (!IsUnrelatedToReference(context, sample)) return false;
  context.AddExplanation(
      {{FindingKind::kLocal,
        absl::StrCat("The output is right at first, and ", DescribeTailStart(context, start),
                     " holds unrelated data."),
        {{"start", Unravel(start, context.shape())},
         {"start_element", start},
         {"count", context.failure_count()}},
        "Fill the output buffer with NaN before the run: if the NaNs come back, it was not "
        "written. If not, check the strides of the inputs."},
       {ExplanationCoverage::kLocated}});
  return true;
}

// Tests for one lane of a vector that holds the result of a neighbouring lane.
void TryDuplicatedLane(DiagnosisContext& context) {
  const int64_t worst_index = context.failing_indices().front();
  for (const int64_t period : {2, 4, 8, 16, 32}) {
    const int64_t lane = worst_index % period;
    for (const int64_t distance : {-1, 1}) {
      if (4 * period > context.expected().size() || lane + distance < 0 ||
          lane + distance == period)
        continue;
      const Tensor predicted = TransformLazily(context.expected(), [&](int64_t index, double y) {
        const bool is_copy = index % period == lane && index + distance < context.expected().size();
        return is_copy ? context.expected().At(index + distance) : y;
      });
      if (context.AddIfConfirmed(
              context.TestHypothesis({predicted}),
              {FindingKind::kLocal,
               absl::StrCat("The output is right except in lane ", lane, " of every ", period,
                            " elements, which holds the result of lane ", lane + distance, "."),
               {{"lane", lane}, {"period", period}, {"source_lane", lane + distance}}},
              2))
        return;
    }
  }
}

Finding MakeElementListFinding(const DiagnosisContext& context) {
  std::vector<std::string> locations;
  Ints elements;
  for (int64_t index = 0; index < context.actual().size() && std::ssize(elements) < kSmallCount;
       ++index) {
    if (context.failure_mask()[index] == 0) continue;
    elements.push_back(index);
    locations.push_back(ToString(Unravel(index, context.shape())));
  }
  return {FindingKind::kLocal,
          absl::StrCat("The output is right except for ",
                       FormatCount(context.failure_count(), "element"), ", at ",
                       absl::StrJoin(locations, ", "),
                       context.failure_count() > kSmallCount ? " and elsewhere." : "."),
          {{"elements", elements}, {"count", context.failure_count()}}};
}

}  // namespace

void ExplainAsLocal(DiagnosisContext& context) {
  if (!context.failing_indices().empty()) TryDuplicatedLane(context);
  // A location alone cannot overturn allowances that accept every element.
  if (context.options().requires_tight_fit || TryUnrelatedTail(context)) return;
  const int64_t failure_count = context.failure_count();
  const int64_t size = context.actual().size();
  // Some elements of any output are right by chance.
  if (failure_count == 0 || 4 * failure_count > 3 * size || size - failure_count < 2) return;
  // Later layers spread a fault over all elements, of which only the largest may fail.
  const OutputJudgement& judgement = context.judgement();
  const bool mismatch = judgement.verdict == Verdict::kMismatch &&
                        (judgement.expectation.simulated() == nullptr ||
                         HasIsolatedOutliers(judgement.check_result.comparison));
  const size_t rank = context.shape().size();

  std::optional<FailureRegion> region = FindSliceRegion(context);
  if (!region && failure_count > 2) region = FindLaneRegion(context);
  if (!region && failure_count > 2 && rank >= 2)
    region = FindBorderRegion(context, rank > 2 ? 2 : 0, rank);
  if (!region && failure_count > 2 && rank > 2) region = FindBorderRegion(context, 1, rank - 1);
  if (!region && failure_count > 2) region = FindSliceUnionRegion(context);
  if (region && (mismatch || IsErrorConcentratedIn(context, *region))) {
    region->parameters["count"] = failure_count;
    context.AddExplanation({{FindingKind::kLocal,
                             absl::StrCat("The output is right except ", region->description,
                                          ", where ", FormatCount(failure_count, "element"),
                                          failure_count == 1 ? " is" : " are", " wrong."),
                             std::move(region->parameters)},
                            {ExplanationCoverage::kLocated}});
  } else if (mismatch && ((failure_count <= kSmallCount && 3 * failure_count <= size) ||
                          200 * failure_count <= size)) {
    context.AddExplanation({MakeElementListFinding(context), {ExplanationCoverage::kLocated}});
  }
}

}  // namespace verifyop::core
