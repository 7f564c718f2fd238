#include <vector>

#include "gtest/gtest.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

Verdict CheckSortOrder(const OpSpec& spec, const Tensor& x, const std::vector<double>& order) {
  return CheckOrThrow(spec, {x}, Tensor::FromValues(DType::kI64, x.shape(), order)).verdict;
}

TEST(TiesTest, AcceptsAnyTieOrderWithoutDuplicates) {
  const OpSpec sort = {"torch", "argsort", {{"dim", 0}}};
  const Tensor x = MakeF32({3, 2}, {5, 1, 5, 2, 0, 1});
  EXPECT_EQ(CheckSortOrder(sort, x, {2, 0, 0, 2, 1, 1}), Verdict::kMatch);
  EXPECT_EQ(CheckSortOrder(sort, x, {2, 2, 1, 0, 0, 1}), Verdict::kMatch);
  EXPECT_EQ(CheckSortOrder(sort, x, {2, 0, 0, 2, 0, 1}), Verdict::kMismatch);
  EXPECT_EQ(CheckSortOrder(sort, x, {2, 2, 0, 2, 1, 1}), Verdict::kMismatch);
}

TEST(TiesTest, AcceptsReversedOrderOfLargeTieGroups) {
  constexpr int kLength = 12000;
  const Tensor x = GenerateTensor({kLength}, [](int64_t i) { return i < kLength / 2 ? 0 : 1; });
  std::vector<double> order(kLength);
  for (int i = 0; i < kLength; ++i)
    order[i] = (i < kLength / 2 ? kLength / 2 : 3 * kLength / 2) - 1 - i;
  EXPECT_EQ(CheckSortOrder({"torch", "argsort"}, x, order), Verdict::kMatch);
  std::swap(order.front(), order.back());
  EXPECT_EQ(CheckSortOrder({"torch", "argsort"}, x, order), Verdict::kMismatch);
}

TEST(TiesTest, AscendingPartitionRanksNanLast) {
  EXPECT_EQ(
      CheckOrThrow({"mlx", "argpartition", {{"kth", int64_t{1}}}}, {MakeF32({4}, {NAN, 3, 1, 2})},
                   Tensor::FromValues(DType::kU32, {4}, {2, 3, 1, 0}))
          .verdict,
      Verdict::kMatch);
}

}  // namespace

}  // namespace verifyop::core
