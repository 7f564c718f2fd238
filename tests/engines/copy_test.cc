#include "engines/ops/copy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engines/program/run.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::ElementsAre;

std::vector<double> ComputePadded(int64_t begin, int64_t end, PadMode edge) {
  return ComputeReferenceLazily(Pad::Create({3}, {begin}, {end}, edge).value(),
                                {MakeF32({3}, {1, 2, 3}), MakeF32({}, {9})})
      .ToVector();
}

TEST(PadTest, FillsEachPaddingMode) {
  EXPECT_THAT(ComputePadded(2, 1, PadMode::kConstant), ElementsAre(9, 9, 1, 2, 3, 9));
  EXPECT_THAT(ComputePadded(2, 1, PadMode::kReflect), ElementsAre(3, 2, 1, 2, 3, 2));
  EXPECT_THAT(ComputePadded(2, 1, PadMode::kSymmetric), ElementsAre(2, 1, 1, 2, 3, 3));
  EXPECT_THAT(ComputePadded(2, 1, PadMode::kRepeat), ElementsAre(1, 1, 1, 2, 3, 3));
  EXPECT_THAT(ComputePadded(2, 1, PadMode::kWrap), ElementsAre(2, 3, 1, 2, 3, 1));
  EXPECT_THAT(ComputePadded(-1, 1, PadMode::kConstant), ElementsAre(2, 3, 9));
}

TEST(ViewTest, TransposesSlicesAndBroadcasts) {
  const auto compute_view = [](Shape shape, const Shape& strides, int64_t offset) {
    return ComputeReferenceLazily(
               std::make_shared<StridedView>(std::move(shape), strides, offset, 6),
               {MakeF32({2, 3}, {1, 2, 3, 4, 5, 6})})
        .ToVector();
  };
  EXPECT_THAT(compute_view({3, 2}, {1, 3}, 0), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(compute_view({2, 2}, {3, -1}, 2), ElementsAre(3, 2, 6, 5));
  EXPECT_THAT(compute_view({2, 2}, {0, 1}, 0), ElementsAre(1, 2, 1, 2));
}

}  // namespace

}  // namespace verifyop::core
