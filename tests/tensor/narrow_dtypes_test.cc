// Tests the encodings of the mini-float and sub-byte dtypes.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <string>

#include "tensor/bit_packing.h"
#include "tensor/dtype.h"

namespace verifyop {
namespace {

struct MiniFloatLimits {
  DType dtype;
  double min_positive;
  double max;
  int nan_count;
};

class MiniFloatTest : public testing::TestWithParam<MiniFloatLimits> {
 protected:
  MiniFloatFormat format_ = GetMiniFloatFormat(GetParam().dtype);
};

TEST_P(MiniFloatTest, HasSpecifiedRangeAndNanCount) {
  EXPECT_EQ(format_.Decode(format_.is_exponent_only() ? 0 : 1), GetParam().min_positive);
  EXPECT_EQ(format_.Decode(format_.max_code()), GetParam().max);
  int nan_count = 0;
  for (int code = 0; code < 1 << GetBitWidth(GetParam().dtype); ++code) {
    const double value = format_.Decode(code);
    nan_count += std::isnan(value) ? 1 : 0;
    EXPECT_TRUE(std::isnan(value) || format_.Encode(value) == code) << code;
  }
  EXPECT_EQ(nan_count, GetParam().nan_count);
}

TEST_P(MiniFloatTest, RoundsBetweenAllNeighbours) {
  for (int code = 0; code < format_.max_code(); ++code) {
    const double midpoint = (format_.Decode(code) + format_.Decode(code + 1)) / 2;
    const bool tie_rounds_up = format_.is_exponent_only() || code % 2 == 1;
    EXPECT_EQ(format_.Encode(midpoint), code + (tie_rounds_up ? 1 : 0));
    EXPECT_EQ(format_.Encode(std::nextafter(midpoint, 0)), code);
    EXPECT_EQ(format_.Encode(std::nextafter(midpoint, 2 * midpoint)), code + 1);
    EXPECT_EQ(format_.Encode(midpoint, false, RoundingMode::kDown), code);
    EXPECT_EQ(format_.Encode(midpoint, false, RoundingMode::kUp), code + 1);
  }
}

TEST_P(MiniFloatTest, OverflowIsFiniteOnlyIfSaturatedOrWithoutNan) {
  for (const double x : {2 * GetParam().max, std::numeric_limits<double>::infinity()}) {
    EXPECT_EQ(format_.Encode(x, /*saturate=*/true), format_.max_code());
    const double overflowed = format_.Decode(format_.Encode(x));
    EXPECT_EQ(std::isfinite(overflowed), GetParam().nan_count == 0);
    EXPECT_EQ(std::isinf(overflowed), GetParam().dtype == DType::kF8E5M2);
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, MiniFloatTest,
                         testing::Values(MiniFloatLimits{DType::kF8E4M3FN, 0x1p-9, 448, 2},
                                         MiniFloatLimits{DType::kF8E4M3FNUZ, 0x1p-10, 240, 1},
                                         MiniFloatLimits{DType::kF8E5M2, 0x1p-16, 57344, 6},
                                         MiniFloatLimits{DType::kF8E5M2FNUZ, 0x1p-17, 57344, 1},
                                         MiniFloatLimits{DType::kF8E8M0, 0x1p-127, 0x1p127, 1},
                                         MiniFloatLimits{DType::kF6E2M3, 0.125, 7.5, 0},
                                         MiniFloatLimits{DType::kF6E3M2, 0.0625, 28, 0},
                                         MiniFloatLimits{DType::kF4E2M1, 0.5, 6, 0}));

TEST(SubByteIntegerTest, SaturatesAndIgnoresHighBits) {
  using Int4 = NarrowElement<DType::kI4>;
  EXPECT_EQ(static_cast<double>(Int4(-100)), -8);
  EXPECT_EQ(static_cast<double>(NarrowElement<DType::kU2>(7)), 3);
  EXPECT_EQ(BitCast<uint8_t>(Int4(-1)), 0x0F);
  EXPECT_EQ(static_cast<double>(BitCast<Int4>(uint8_t{0xF9})), -7);
  EXPECT_EQ(static_cast<double>(BitCast<Int4>(uint8_t{0xA5})), 5);
}

TEST(BitPackingTest, FirstElementIsInLowBits) {
  EXPECT_EQ(PackElements(DType::kU4, "\x01\x02\x03", 3), "\x21\x03");
  EXPECT_EQ(PackElements(DType::kU2, "\x01\x02\x03\x01\x02", 5), "\x79\x02");
  EXPECT_EQ(PackElements(DType::kF6E2M3, "\x01\x3F\x01\x21", 4), "\xC1\x1F\x84");
}

TEST(BitPackingTest, RoundTripsEveryLength) {
  std::mt19937 random(1);
  for (const DType dtype : {DType::kI2, DType::kI4, DType::kF6E3M2}) {
    for (std::string elements; elements.size() < 20;) {
      const auto count = static_cast<int64_t>(elements.size());
      EXPECT_EQ(UnpackElements(dtype, PackElements(dtype, elements.data(), count).data(), count),
                elements);
      elements.push_back(static_cast<char>(random() % (1U << GetBitWidth(dtype))));
    }
  }
}

}  // namespace
}  // namespace verifyop
