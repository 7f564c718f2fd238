// UNWRITTEN: zeros, a fill value or the values of an input in a suffix or in whole slices.

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engines/blocks.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/diagnose/rerun.h"

namespace verifyop::core {
namespace {

// The minimum number of elements that rules out a chance run.
constexpr int64_t kMinRunLength = 16;

bool IsSameValue(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

std::string DescribeFill(double fill) {
  return fill == 0 ? "zeros" : absl::StrCat("the value ", fill);
}

// Any other constant than 0 or NaN may be a limit that the result reached, which then ranks first.
int CountFillParameters(double fill) { return fill == 0 || std::isnan(fill) ? 1 : 3; }

// Marks the elements that are not `fill`.
std::vector<uint8_t> MarkWritten(const Tensor& actual, double fill) {
  std::vector<uint8_t> written(actual.size());
  ForEachBlock(actual.size(), 1, [&](int /*shard*/, int64_t first, int64_t count) {
    const TensorBlock block(actual, first, count);
    std::transform(block.data(), block.data() + count, &written[first],
                   [fill](double x) { return IsSameValue(x, fill) ? 0 : 1; });
  });
  return written;
}

Finding MakeTailFinding(const DiagnosisContext& context, int64_t start,
                        const std::string& contents) {
  return {.kind = FindingKind::kUnwritten,
          .summary = absl::StrCat("Nothing was written",
                                  start == 0 ? "" : " " + DescribeTailStart(context, start),
                                  ": the output holds ", contents, start == 0 ? "." : " there."),
          .parameters = {{"start", Unravel(start, context.shape())}, {"start_element", start}}};
}

// Returns the reference with `fill` wherever `is_unwritten(index)`.
template <typename IndexPredicate>
Hypothesis MakeFillHypothesis(const DiagnosisContext& context, double fill,
                              IndexPredicate is_unwritten) {
  return {.predicted = TransformLazily(
              context.expected(),
              [=](int64_t index, double value) { return is_unwritten(index) ? fill : value; }),
          .fitted_parameter_count = fill == 0 || std::isnan(fill) ? 0 : 1,
          .has_many_candidates = false};
}

// Tests for the same unwritten suffix in each block of the axes from `block_axis` on. With
// `block_axis` 0, the block is the whole output.
bool TryUnwrittenTail(DiagnosisContext& context, const std::vector<uint8_t>& written, double fill,
                      size_t block_axis) {
  const int64_t size = std::ssize(written);
  const int64_t block = ElementCount(context.shape(), block_axis);
  int64_t start = 0;
  for (int64_t first = 0; first < size; first += block) {
    int64_t end = block;
    while (end > start && written[first + end - 1] == 0) --end;
    start = end;
  }
  if ((block - start) * (size / block) < 2) return false;
  const auto fit = context.TestHypothesis(MakeFillHypothesis(context, fill, [=](int64_t index) {
    return (block == size ? index : index % block) >= start;
  }));
  if (!fit) return false;
  Finding finding = MakeTailFinding(context, start, DescribeFill(fill));
  if (block < size) {
    finding.summary =
        absl::StrCat("Only the first ", start, " of each ", block,
                     " elements were written: the others hold ", DescribeFill(fill), ".");
    finding.parameters["period"] = block;
  }
  finding.parameters["fill"] = fill;
  context.AddExplanation({std::move(finding), *fit, CountFillParameters(fill)});
  return true;
}

// Tests for whole slices that hold `fill`, along any axes.
bool TryUnwrittenSlices(DiagnosisContext& context, const std::vector<uint8_t>& written,
                        double fill) {
  const Shape& shape = context.shape();
  const std::vector<std::vector<int64_t>> counts = CountBySlice(written, shape);
  const std::vector<std::vector<int64_t>> failure_counts =
      CountBySlice(context.failure_mask(), shape);
  std::vector<std::string> locations;
  Finding finding = {.kind = FindingKind::kUnwritten, .parameters = {{"fill", fill}}};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Ints unwritten_slices;
    for (int64_t i = 0; i < shape[axis]; ++i) {
      if (counts[axis][i] == 0 && failure_counts[axis][i] > 0) unwritten_slices.push_back(i);
    }
    // In a vector each element is a slice, and a few scattered ones are a local fault.
    const bool of_single_elements = shape[axis] == std::ssize(written);
    if (unwritten_slices.empty() ||
        (of_single_elements &&
         (unwritten_slices.size() < 3 || !IsRegularPattern(unwritten_slices, shape[axis]))))
      continue;
    locations.push_back(DescribeSlices(context, axis, unwritten_slices));
    finding.parameters.insert({{"axis", static_cast<int64_t>(axis)},
                               {"start", unwritten_slices.front()},
                               {"count", int64_t{std::ssize(unwritten_slices)}}});
  }
  const auto in_unwritten_slice = [&](int64_t index) {
    if (written[index] != 0) return false;
    for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
      if (counts[axis][index % shape[axis]] == 0) return true;
    }
    return false;
  };
  const auto fit =
      locations.empty()
          ? std::nullopt
          : context.TestHypothesis(MakeFillHypothesis(context, fill, in_unwritten_slice));
  if (!fit) return false;
  finding.summary = absl::StrCat("Nothing was written at ", absl::StrJoin(locations, " or at "),
                                 ": the output holds ", DescribeFill(fill), " there.");
  context.AddExplanation({std::move(finding), *fit, CountFillParameters(fill)});
  return true;
}

// Reports a suffix of `fill` where the reference varies, even if earlier elements also fail.
bool TryTailAfterStaleHead(DiagnosisContext& context, const std::vector<uint8_t>& written,
                           double fill) {
  const int64_t start = std::find(written.rbegin(), written.rend(), 1).base() - written.begin();
  const int64_t length = std::ssize(written) - start;
  const int64_t failure_count =
      std::count(context.failure_mask().begin() + start, context.failure_mask().end(), 1);
  // Sparse data has long runs everywhere.
  const bool run_elsewhere = std::search_n(written.begin(), written.begin() + start,
                                           (length + 3) / 4, 0) != written.begin() + start;
  if (failure_count < kMinRunLength || 4 * failure_count < length || run_elsewhere) return false;
  Finding finding = MakeTailFinding(context, start, DescribeFill(fill));
  finding.summary += " What comes before is wrong too, and may be left over from earlier work.";
  finding.parameters["fill"] = fill;
  context.AddExplanation({std::move(finding), {ExplanationCoverage::kRemainder}});
  return true;
}

// Tests for an operator that runs in place and stops early, so that its input remains.
void TryInputInTail(DiagnosisContext& context) {
  const int64_t start =
      std::ranges::find(context.failure_mask(), 1) - context.failure_mask().begin();
  for (const DataInput& input : ListDataInputs(context)) {
    if (start == 0 || input.tensor.size() != context.expected().size()) continue;
    const Tensor predicted = TransformLazily(context.expected(), [&](int64_t index, double y) {
      return index < start ? y : input.tensor.At(index);
    });
    Finding finding = MakeTailFinding(context, start, "the values of " + input.description);
    finding.parameters["input"] = int64_t{input.index};
    if (context.AddIfConfirmed(context.TestHypothesis({predicted}), std::move(finding), 2)) return;
  }
}

}  // namespace

void ExplainAsUnwritten(DiagnosisContext& context) {
  const Tensor& actual = context.actual();
  // Zeros may be within the allowance of all but the largest of many small values.
  if (context.failure_count() == 1 && actual.size() >= kMinRunLength &&
      IsFloat(context.output().dtype) && ComputeMagnitudeStats(actual).max_abs == 0)
    TryUnwrittenTail(context, MarkWritten(actual, 0), /*fill=*/0, /*block_axis=*/0);
  if (context.failure_count() < 2) return;
  const int64_t last_failure =
      std::find(context.failure_mask().rbegin(), context.failure_mask().rend(), 1).base() -
      context.failure_mask().begin() - 1;
  const double fill = actual.At(last_failure);
  // Constant inputs give a constant output, and coarse rounding of it is no fill value.
  if (fill != 0 && context.judgement().verdict == Verdict::kImprecise) return;
  // Skip the full pass unless `fill` occurs at another likely element.
  const auto equals_fill = [&](int64_t index) {
    return index != last_failure && IsSameValue(actual.At(index), fill);
  };
  if (equals_fill(last_failure - 1) ||
      std::ranges::any_of(context.failing_indices(), equals_fill)) {
    const std::vector<uint8_t> written = MarkWritten(actual, fill);
    if (TryUnwrittenTail(context, written, fill, 0) || TryUnwrittenSlices(context, written, fill))
      return;
    for (size_t axis = 1; axis + 1 < context.shape().size(); ++axis) {
      if (context.shape()[axis - 1] > 1 && TryUnwrittenTail(context, written, fill, axis)) return;
    }
    if (TryTailAfterStaleHead(context, written, fill)) return;
  }
  TryInputInTail(context);
}

}  // namespace verifyop::core
