#include "engines/ops/block_formats.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace verifyop::core {
namespace {

// Decodes `block_count` blocks of pseudorandom bytes.
std::vector<double> DecodeRandomBlocks(BlockFormat format, int64_t block_count,
                                       bool has_typical_exponents = false) {
  constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;
  const BlockFormatInfo& info = GetBlockFormatInfo(format);
  const auto [first, last, typical_value] = GetBlockLayout(format).exponent_bytes;
  std::vector<double> values(block_count * info.values_per_block);
  std::vector<uint8_t> bytes(info.bytes_per_block);
  for (int64_t block = 0; block < block_count; ++block) {
    for (int i = 0; i < info.bytes_per_block; ++i) {
      const uint64_t hash = (block * info.bytes_per_block + i) * kMultiplier;
      bytes[i] = (hash ^ hash >> 32) * kMultiplier >> 56;
      if (has_typical_exponents && i >= first && i <= last) bytes[i] = typical_value + bytes[i] % 4;
    }
    GetBlockLayout(format).decode(bytes.data(), &values[block * info.values_per_block]);
  }
  return values;
}

// 1,024 blocks reach every entry of the codebooks.
TEST(BlockFormatsTest, DecodesRandomBytesAsGgmlDoes) {
  // From ggml 1.0, by `python -m ggml_cases.checksums` in tests/differential.
  const std::map<std::string_view, uint64_t> expected_checksums = {
      {"q8_0", 0x1F8BE25E62456700},    {"q4_0", 0x1D35A72CD7228000},
      {"q4_1", 0x1F3251F3ABD09996},    {"q5_0", 0x1E0F44427973BA00},
      {"q5_1", 0x1E6B291E96A14177},    {"iq4_nl", 0x1F9A1B2FDB37C7C0},
      {"q2_k", 0x7FC855BF5DDA813C},    {"q3_k", 0xD8A56A08CFAB4980},
      {"q4_k", 0xB506E57BEFC385F5},    {"q5_k", 0xB33FB4D84257EBC0},
      {"q6_k", 0xD3BEBA4E43150C52},    {"iq4_xs", 0xE33D38FD6DB65A3C},
      {"mxfp4", 0x1BC729A5CDC00000},   {"nvfp4", 0x6EA586446B880000},
      {"tq1_0", 0x2A8A35922F804000},   {"tq2_0", 0xCC4EFD9620684000},
      {"q1_0", 0xEE3FF30610000000},    {"q2_0", 0x5C9AA2C5B97A2000},
      {"iq1_s", 0xBFF657E5EE337260},   {"iq1_m", 0xADBF7D6BF515BD60},
      {"iq2_xxs", 0xE70235972C4391C8}, {"iq2_xs", 0xE552801B23C69EF4},
      {"iq2_s", 0xDE08337EA437CC38},   {"iq3_xxs", 0xE737E7B499FA5910},
      {"iq3_s", 0xF523671D985E6660},
  };
  for (const auto& [name, expected] : expected_checksums) {
    uint64_t checksum = 0;
    uint64_t weight = 1;
    for (const double value : DecodeRandomBlocks(ParseBlockFormat(name).value(), 1024)) {
      if (std::isfinite(value) && value != 0)
        checksum += weight * std::bit_cast<uint32_t>(static_cast<float>(value));
      weight += 2;
    }
    EXPECT_EQ(checksum, expected) << name;
  }
}

TEST(BlockFormatsTest, Ptq1HoldsRunsOfSixteenEightAndTwoBytes) {
  // 128 is 11111 in base-3 digits, which decodes to zeros. 213 is 21111, and 100 is 10111.
  std::vector<double> bytes(28, 128);
  bytes[1] = bytes[17] = 213;
  bytes[25] = 100;
  bytes[26] = 0x00;
  bytes[27] = 0x40;  // The scale is 2.
  std::vector<double> expected(128);
  expected[1] = expected[80 + 1] = 2;
  expected[120 + 2 + 1] = -2;
  std::vector<double> values(128);
  DecodeBlock(BlockFormat::kPTQ1_0, bytes, values);
  EXPECT_EQ(values, expected);
}

TEST(BlockFormatsTest, TypicalExponentsGiveModerateValues) {
  for (size_t number = 1; number < kBlockFormatInfos.size(); ++number) {
    const auto format = static_cast<BlockFormat>(number);
    const std::vector<double> values = DecodeRandomBlocks(format, 32, true);
    EXPECT_THAT(values, testing::Each(testing::DoubleNear(0, 32))) << Name(format);
    EXPECT_GT(std::ranges::max(values), 0.005) << Name(format);
  }
}

}  // namespace
}  // namespace verifyop::core
