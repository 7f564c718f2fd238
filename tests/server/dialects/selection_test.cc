// Operators whose output shapes depend on the data.

#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "server/verify/lower_request.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

// Judges the selection `indices` among boxes of height 1 that span [starts[i], starts[i] + 3].
Verdict JudgeBoxSelection(const Floats& starts, const Floats& scores, double iou_threshold,
                          const Floats& indices, std::optional<Precision> precision = {}) {
  Floats boxes;
  for (const double start : starts) boxes.insert(boxes.end(), {0, start, 1, start + 3});
  Floats rows;
  for (const double index : indices) rows.insert(rows.end(), {0, 0, index});
  const int64_t count = std::ssize(starts);
  return CheckOrThrow({"onnx", "NonMaxSuppression"},
                      {MakeF32({1, count, 4}, boxes), MakeF32({1, 1, count}, scores),
                       MakeFilled({}, 9, DType::kI64), MakeF32({}, {iou_threshold})},
                      Tensor::FromValues(DType::kI64, {std::ssize(indices), 3}, rows), precision)
      .verdict;
}

TEST(SelectionTest, OverlapWithinRoundingMayKeepOrDropBox) {
  const Floats starts = {0, 1.0002, 9};  // The first two overlap by just under 0.5.
  const Floats scores = {0.9, 0.8, 0.7};
  EXPECT_EQ(JudgeBoxSelection(starts, scores, 0.5, {0, 1, 2}), Verdict::kMatch);
  EXPECT_EQ(JudgeBoxSelection(starts, scores, 0.5, {0, 2}), Verdict::kMismatch);
  EXPECT_EQ(JudgeBoxSelection(starts, scores, 0.5, {0, 2}, Precision::kF16), Verdict::kMatch);
  EXPECT_EQ(JudgeBoxSelection(starts, scores, 0.5, {0, 1}, Precision::kF16), Verdict::kMismatch);
  EXPECT_EQ(JudgeBoxSelection(starts, scores, 0.45, {0, 1, 2}, Precision::kF16),
            Verdict::kMismatch);
}

TEST(SelectionTest, OverlapEqualToThresholdKeepsBox) {
  EXPECT_EQ(JudgeBoxSelection({0, 1}, {0.9, 0.8}, 0.5, {0, 1}), Verdict::kMatch);
  EXPECT_EQ(JudgeBoxSelection({0, 1}, {0.9, 0.8}, 0.5, {0}), Verdict::kMismatch);
}

TEST(SelectionTest, OnlyEqualScoresMayComeInEitherOrder) {
  EXPECT_EQ(JudgeBoxSelection({0, 0.1}, {0.9, 0.9}, 0.5, {1}), Verdict::kMatch);
  EXPECT_EQ(JudgeBoxSelection({0, 0.1}, {0.9, 0.9}, 0.5, {1, 0}), Verdict::kMismatch);
  EXPECT_EQ(JudgeBoxSelection({0, 0.1}, {0.9, 0.8999}, 0.5, {1}), Verdict::kMismatch);
  EXPECT_EQ(JudgeBoxSelection({0, 9}, {0.9, 0.8}, 0.5, {1, 0}), Verdict::kMismatch);
}

TEST(SelectionTest, NonZeroMayUnderflowOnlyAtClaimedPrecision) {
  const Tensor x = MakeF32({3}, {1e-9, 0, 2});
  const Tensor last = Tensor::FromValues(DType::kI64, {1, 1}, {2});
  EXPECT_EQ(CheckOrThrow({"onnx", "NonZero"}, {x}, last).verdict, Verdict::kMismatch);
  EXPECT_EQ(CheckOrThrow({"onnx", "NonZero"}, {x}, last, Precision::kF16).verdict, Verdict::kMatch);
}

TEST(SelectionTest, AdmissionAssumesLargestShapeWithoutReadingLargeInput) {
  constexpr int64_t kSize = 100'000;
  const Tensor x = GenerateTensor({kSize}, [](int64_t i) { return i == 7 ? 1 : 0; });
  for (const Tensor& input : {x, Tensor::MakePlaceholder(x.dtype(), x.shape())}) {
    const LoweredRequest lowered =
        LowerRequestForAdmission(MakeRequest({"onnx", "NonZero"}, {input})).value();
    EXPECT_TRUE(lowered.is_provisional);
    EXPECT_EQ(lowered.outputs[0].shape, (Shape{1, kSize}));
  }
  EXPECT_EQ(EvaluateOp({"onnx", "NonZero"}, {x}).ToVector(), Floats{7});
}

}  // namespace
}  // namespace verifyop::core
