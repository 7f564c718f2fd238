#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "tensor/float16.h"
#include "tensor/verdict.h"
#include "tensor/view.h"

namespace verifyop {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;

template <typename Half>
uint16_t GetHalfBits(double value) {
  return BitCast<uint16_t>(Half(value));
}

template <typename Half>
void ExpectEveryValueAndMidpointRounds() {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const auto value = static_cast<double>(BitCast<Half>(static_cast<uint16_t>(bits)));
    if (std::isnan(value)) continue;
    ASSERT_EQ(GetHalfBits<Half>(value), bits);
    const auto next = static_cast<double>(BitCast<Half>(static_cast<uint16_t>(bits + 1)));
    if (!std::isfinite(value) || !std::isfinite(next)) continue;
    const double midpoint = (value + next) / 2;
    ASSERT_EQ(GetHalfBits<Half>(midpoint), bits + bits % 2);
    ASSERT_EQ(GetHalfBits<Half>(std::nextafter(midpoint, next)), bits + 1);
  }
}

TEST(Float16Test, RoundsToNearestEven) {
  ExpectEveryValueAndMidpointRounds<Float16>();
  ExpectEveryValueAndMidpointRounds<BFloat16>();
}

TEST(Float16Test, EncodesKnownBitPatterns) {
  EXPECT_EQ(GetHalfBits<Float16>(1), 0x3C00);
  EXPECT_EQ(GetHalfBits<Float16>(0x1p-24), 0x0001);
  EXPECT_EQ(GetHalfBits<Float16>(65519), 0x7BFF);
  EXPECT_EQ(GetHalfBits<Float16>(-65520), 0xFC00);
  EXPECT_EQ(GetHalfBits<BFloat16>(1), 0x3F80);
  EXPECT_TRUE(std::isnan(static_cast<double>(Float16(std::nan("")))));
}

TEST(ViewTest, PacksPaddedRowsAndTransposes) {
  const std::vector<float> memory = {1, 2, 3, -1, 4, 5, 6};
  std::vector<float> dense(6);
  CopyDense({DType::kF32, {2, 3}, {4, 1}, memory.data(), 28}, dense.data());
  EXPECT_THAT(dense, ElementsAre(1, 2, 3, 4, 5, 6));
  CopyDense({DType::kF32, {3, 2}, {1, 4}, memory.data(), 28}, dense.data());
  EXPECT_THAT(dense, ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST(ViewTest, ReportsLayoutErrors) {
  const auto get_layout_error = [](Shape shape, Shape strides, size_t bytes) {
    return LayoutProblem({DType::kF32, std::move(shape), std::move(strides), nullptr, bytes});
  };
  EXPECT_EQ(get_layout_error({2, 3}, {4, 1}, 28), std::nullopt);
  EXPECT_EQ(get_layout_error({0, 3}, {}, 0), std::nullopt);
  EXPECT_THAT(get_layout_error({2, 3}, {}, 28),
              Optional(HasSubstr("needs 24 bytes, but the data has 28")));
  EXPECT_THAT(get_layout_error({2, 3}, {4, 1}, 24), Optional(HasSubstr("at least 28")));
  EXPECT_THAT(get_layout_error({2, 3}, {0, 1}, 12), Optional(HasSubstr("not positive")));
  EXPECT_THAT(get_layout_error({3, 3}, {1, 1}, 36), Optional(HasSubstr("overlap")));
  EXPECT_THAT(get_layout_error({2, 3}, {INT64_MAX, 1}, 24), Optional(HasSubstr("overflows")));
  EXPECT_THAT(get_layout_error({1LL << 40, 1LL << 40, 0}, {}, 0), Optional(HasSubstr("2^56")));
}

TEST(VerdictTest, WorseVerdictFollowsDocumentedOrder) {
  using enum Verdict;
  const std::vector ascending = {kMatch, kNotJudged, kImprecise, kInconclusive, kMismatch, kError};
  for (size_t worse = 0; worse < ascending.size(); ++worse) {
    for (size_t better = 0; better <= worse; ++better) {
      EXPECT_EQ(GetWorseVerdict(ascending[better], ascending[worse]), ascending[worse]);
      EXPECT_EQ(GetWorseVerdict(ascending[worse], ascending[better]), ascending[worse]);
    }
  }
}

}  // namespace
}  // namespace verifyop
