// SHAPE: which axis differs, which rule gives that size, and whether the overlap matches.

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engines/cancellation.h"
#include "engines/program/audit.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/diagnose/rerun.h"
#include "server/diagnose/spec_changes.h"
#include "server/dialects/steps/layout.h"
#include "server/verify/output_reference.h"

namespace verifyop::core {
namespace {

class ShapeMismatchExplainer {
 public:
  ShapeMismatchExplainer(const Request& request, const VerificationResult& verification,
                         size_t output_index, const CheckResources& resources)
      : request_(request),
        verification_(verification),
        output_index_(output_index),
        resources_(resources),
        actual_(verification.lowered.actual[output_index].tensor),
        actual_shape_(actual_.shape()),
        expected_shape_(verification.lowered.outputs[output_index].shape) {
    for (size_t axis = 0;
         actual_shape_.size() == expected_shape_.size() && axis < actual_shape_.size(); ++axis) {
      if (actual_shape_[axis] != expected_shape_[axis])
        differing_axes_.push_back(static_cast<int64_t>(axis));
    }
  }

  Finding Explain() {
    finding_ = {.kind = FindingKind::kShape,
                .parameters = {{"actual_shape", actual_shape_},
                               {"expected_shape", expected_shape_},
                               {"axes", differing_axes_}}};
    DescribeDifferingAxes();
    const bool explained = DescribeMatchingSpecChange();
    if (!explained && actual_.has_values() && actual_.size() > 0 &&
        ElementCount(expected_shape_) > 0)
      CompareValues();
    finding_.summary = absl::StrJoin(sentences_, " ");
    return finding_;
  }

 private:
  void DescribeDifferingAxes() {
    if (differing_axes_.empty())
      sentences_.push_back(absl::StrCat("The output has rank ", actual_shape_.size(), ", not ",
                                        expected_shape_.size(), "."));
    for (const int64_t axis : differing_axes_) {
      sentences_.push_back(absl::StrCat("Axis ", axis, " has ",
                                        FormatCount(actual_shape_[axis], "cell"), ", not ",
                                        expected_shape_[axis], "."));
    }
  }

  // Describes a spec change that produces the device's shape. Returns whether it also reproduces
  // the device's values.
  bool DescribeMatchingSpecChange() {
    constexpr int kMaxReruns = 3;
    const Program& program = verification_.lowered.program;
    WorkBudget budget = MakeWorkBudget(request_, verification_, output_index_);
    const double lowering_cost = EstimateLoweringCost(request_, program);
    if (!budget.CheckRemaining(lowering_cost)) return false;
    int rerun_count = 0;
    std::string description;
    bool best_matches_shape = false;
    for (const SpecChange& change : ListSpecChanges(request_, verification_.lowered)) {
      if (!budget.TryConsume(lowering_cost)) break;
      PollCancellation();
      Request changed = request_;
      change.edit(changed);
      const absl::StatusOr<LoweredRequest> lowered = LowerRequest(changed);
      if (!lowered.ok() || output_index_ >= lowered->outputs.size()) continue;
      const Shape& shape = lowered->outputs[output_index_].shape;
      const bool matches_shape = shape == actual_shape_;
      const bool matches_axes = !differing_axes_.empty() && shape.size() == actual_shape_.size() &&
                                std::ranges::all_of(differing_axes_, [&](int64_t axis) {
                                  return shape[axis] == actual_shape_[axis];
                                });
      const bool matches_values = matches_shape && actual_.has_values() &&
                                  IsWithinAdmittedCost(lowered->program, program) &&
                                  ++rerun_count <= kMaxReruns && MatchesModifiedRequest(changed);
      if (!matches_values &&
          (matches_shape ? best_matches_shape : !matches_axes || !description.empty()))
        continue;
      const char* prefix = matches_values  ? "The output, values and all, is"
                           : matches_shape ? "That shape is"
                                           : "That size is";
      description =
          absl::StrCat(prefix, " ", change.description, ". ", change.original_description);
      best_matches_shape = matches_shape;
      for (const auto& [name, value] : change.parameters) finding_.parameters[name] = value;
      if (matches_values) {
        sentences_.push_back(description);
        return true;
      }
    }
    if (!description.empty()) sentences_.push_back(description);
    return false;
  }

  bool MatchesModifiedRequest(const Request& changed) const {
    const absl::StatusOr<VerificationResult> other =
        RunVerification(changed, {.cpu = resources_.cpu, .cancelled = resources_.cancelled});
    return other.ok() && other->report.outputs[output_index_].verdict == Verdict::kMatch;
  }

  void CompareValues() {
    const auto [reference, output] =
        SelectOutputReference(verification_.reference, verification_.lowered, output_index_);
    const absl::StatusOr<ExpectedOutput> expectation = ExpectedOutput::Make(
        reference, output, GetComparisonCriteria(verification_.lowered, output_index_));
    if (!expectation.ok()) return;
    if (actual_.size() == ElementCount(expected_shape_) && CompareReordered(*expectation)) return;
    if (!differing_axes_.empty()) CompareOverlap(*expectation);
  }

  bool CompareReordered(const ExpectedOutput& expectation) {
    if (ValuesMatch(actual_, expectation.values(), expectation.allowance(), expectation)) {
      sentences_.emplace_back("The values are right and in the right order.");
      return true;
    }
    constexpr size_t kMaxPermutedRank = 6;
    if (differing_axes_.empty() || actual_shape_.size() > kMaxPermutedRank) return false;
    Ints order = MakeAxisRange(0, std::ssize(actual_shape_));
    while (std::ranges::next_permutation(order).found) {
      if (PermuteDims(actual_shape_, order) != expected_shape_) continue;
      if (!ValuesMatch(MakeStridedView(actual_, expected_shape_,
                                       PermuteDims(DenseStrides(actual_shape_), order)),
                       expectation.values(), expectation.allowance(), expectation))
        continue;
      sentences_.push_back(
          absl::StrCat("Transposed by ", ToString(order), ", the values are right."));
      finding_.parameters["transpose"] = order;
      return true;
    }
    return false;
  }

  // Slides the shorter tensor along the longer one on each axis that differs.
  void CompareOverlap(const ExpectedOutput& expectation) {
    Shape common = actual_shape_;
    std::vector<Shape> offsets = {Shape(actual_shape_.size(), 0)};
    for (const int64_t axis : differing_axes_) {
      common[axis] = std::min(actual_shape_[axis], expected_shape_[axis]);
      const int64_t size_difference = std::abs(actual_shape_[axis] - expected_shape_[axis]);
      constexpr size_t kMaxOffsets = 256;
      for (const Shape& base_offset : std::vector(offsets)) {
        for (const int64_t offset :
             std::set<int64_t>{1, std::min<int64_t>(2, size_difference), size_difference / 2,
                               size_difference - size_difference / 2, size_difference}) {
          if (offset == 0 || offsets.size() == kMaxOffsets) continue;
          offsets.push_back(base_offset);
          offsets.back()[axis] = offset;
        }
      }
    }
    for (const Shape& offset : offsets) {
      const auto crop = [&](const Tensor& tensor) {
        Shape origin(common.size(), 0);
        for (const int64_t axis : differing_axes_)
          origin[axis] = tensor.shape()[axis] > common[axis] ? -offset[axis] : 0;
        return EmbedInZeros(tensor, origin, common);
      };
      if (!ValuesMatch(crop(actual_), crop(expectation.values()), crop(expectation.allowance()),
                       expectation))
        continue;
      sentences_.push_back(absl::StrCat("The overlap matches, with the shorter side starting at ",
                                        ToString(offset), " in the longer."));
      finding_.parameters["overlap_offset"] = offset;
      return;
    }
    sentences_.emplace_back("The overlap does not match either.");
  }

  static bool ValuesMatch(const Tensor& actual, const Tensor& expected, const Tensor& allowance,
                          const ExpectedOutput& expectation) {
    const auto fails = [&](int64_t index) {
      const double allowed = allowance.At(index);
      return ComputeAbsError(actual.At(index), expected.At(index), allowed,
                             expectation.storage_format()) > kPredictionToleranceFactor * allowed;
    };
    return std::ranges::none_of(SampleElementIndices(expected.shape(), 16), fails) &&
           CompareTensors(actual, expected, allowance, expectation.result_format(),
                          expectation.storage_format())
                   .diff.max_error_over_allowance <= kPredictionToleranceFactor;
  }

  const Request& request_;
  const VerificationResult& verification_;
  size_t output_index_;
  const CheckResources& resources_;
  const Tensor& actual_;
  const Shape& actual_shape_;
  const Shape& expected_shape_;
  Ints differing_axes_;  // Those that differ, if the ranks are equal.
  std::vector<std::string> sentences_;
  Finding finding_;
};

}  // namespace

Finding ExplainShape(const Request& request, const VerificationResult& verification,
                     size_t output_index, const CheckResources& resources) {
  return ShapeMismatchExplainer(request, verification, output_index, resources).Explain();
}

}  // namespace verifyop::core
