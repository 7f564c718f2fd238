#include "engines/ops/block_formats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <initializer_list>

#include "engines/ops/block_codebooks.h"
#include "tensor/float16.h"

namespace verifyop::core {
namespace {

using BlockBytes = const uint8_t*;

uint32_t ReadU16(BlockBytes bytes) { return bytes[0] | bytes[1] << 8; }
uint32_t ReadU32(BlockBytes bytes) { return ReadU16(bytes) | ReadU16(bytes + 2) << 16; }

double DecodeF16(uint32_t bits) {
  return static_cast<double>(std::bit_cast<Float16>(static_cast<uint16_t>(bits)));
}
double ReadF16(BlockBytes bytes) { return DecodeF16(ReadU16(bytes)); }

// Returns field `index` of an array of kBits-bit fields. Consecutive fields take the lowest bits of
// kLanes consecutive bytes, then the next bits of the same bytes, until those bytes are full.
template <int kBits, int kLanes = 1>
int ReadField(BlockBytes bytes, int index) {
  constexpr int kFieldsPerGroup = 8 / kBits * kLanes;
  const int shift = index % kFieldsPerGroup / kLanes * kBits;
  return bytes[index / kFieldsPerGroup * kLanes + index % kLanes] >> shift & ((1 << kBits) - 1);
}

// value = scale * level + offset
struct GroupScale {
  double scale;
  double offset = 0;
};

// Decodes kGroupCount groups of kLength values. The products are exact in f32, so ggml's result is
// this one whether or not it fuses the addition.
template <int kGroupCount, int kLength, typename GetScale, typename GetLevel>
void DecodeGroups(double* values, const GetScale& get_scale, const GetLevel& get_level) {
  // Unrolling makes each field's offset a constant, so that the compiler can vectorise.
#pragma GCC unroll 16
  for (int group = 0; group < kGroupCount; ++group) {
    const GroupScale scale = {get_scale(group)};
    std::array<decltype(get_level(0)), kLength> levels;
#pragma GCC unroll 32
    for (int i = 0; i < kLength; ++i) levels[i] = get_level(group * kLength + i);
    for (int i = 0; i < kLength; ++i)
      values[group * kLength + i] = static_cast<float>(scale.scale * levels[i] + scale.offset);
  }
}

template <int kLength, typename GetLevel>
void DecodeGroup(double* values, GroupScale scale, const GetLevel& get_level) {
  DecodeGroups<1, kLength>(values, [=](int /*group*/) { return scale; }, get_level);
}

// Formats with one scale for the block.

void DecodeQ1Zero(BlockBytes b, double* values) {
  DecodeGroup<128>(values, {ReadF16(b)}, [=](int i) { return 2 * ReadField<1>(b + 2, i) - 1; });
}

void DecodeQ2Zero(BlockBytes b, double* values) {
  DecodeGroup<64>(values, {ReadF16(b)}, [=](int i) { return ReadField<2>(b + 2, i) - 1; });
}

void DecodeQ4Zero(BlockBytes b, double* values) {
  DecodeGroup<32>(values, {ReadF16(b)}, [=](int i) { return ReadField<4, 16>(b + 2, i) - 8; });
}

void DecodeQ4One(BlockBytes b, double* values) {
  DecodeGroup<32>(values, {ReadF16(b), ReadF16(b + 2)},
                  [=](int i) { return ReadField<4, 16>(b + 4, i); });
}

// The fifth bits precede the low nibbles.
int ReadFiveBitCode(BlockBytes codes, int i) {
  return ReadField<1>(codes, i) << 4 | ReadField<4, 16>(codes + 4, i);
}

void DecodeQ5Zero(BlockBytes b, double* values) {
  DecodeGroup<32>(values, {ReadF16(b)}, [=](int i) { return ReadFiveBitCode(b + 2, i) - 16; });
}

void DecodeQ5One(BlockBytes b, double* values) {
  DecodeGroup<32>(values, {ReadF16(b), ReadF16(b + 2)},
                  [=](int i) { return ReadFiveBitCode(b + 4, i); });
}

void DecodeQ8Zero(BlockBytes b, double* values) {
  DecodeGroup<32>(values, {ReadF16(b)}, [=](int i) { return static_cast<int8_t>(b[2 + i]); });
}

// K-quants: 256 values, with an integer scale for each group and an f16 scale of those.

void DecodeQ2K(BlockBytes b, double* values) {
  const auto get_scale = [=](int group) -> GroupScale {
    return {ReadF16(b + 80) * (b[group] & 15), -ReadF16(b + 82) * (b[group] >> 4)};
  };
  DecodeGroups<16, 16>(values, get_scale, [=](int i) { return ReadField<2, 32>(b + 16, i); });
}

void DecodeQ3K(BlockBytes b, double* values) {
  const auto get_scale = [=](int group) {
    const int code = ReadField<2, 4>(b + 104, group) << 4 | ReadField<4, 8>(b + 96, group);
    return ReadF16(b + 108) * (code - 32);
  };
  DecodeGroups<16, 16>(values, get_scale, [=](int i) {
    return (ReadField<1, 32>(b, i) << 2 | ReadField<2, 32>(b + 32, i)) - 4;
  });
}

// Q4_K and Q5_K pack eight 6-bit scales and minimums into 12 bytes. Those of the last four groups
// keep their two high bits above those of the first four.
GroupScale ReadSixBitScale(BlockBytes b, int group) {
  const auto read_code = [=](int kind) {
    const int shared_byte = b[4 + 4 * kind + group % 4];
    return group < 4 ? shared_byte & 63 : shared_byte >> 6 << 4 | ReadField<4>(b + 8 + group, kind);
  };
  return {ReadF16(b) * read_code(0), -ReadF16(b + 2) * read_code(1)};
}

void DecodeQ4K(BlockBytes b, double* values) {
  DecodeGroups<8, 32>(
      values, [=](int group) { return ReadSixBitScale(b, group); },
      [=](int i) { return ReadField<4, 32>(b + 16, i); });
}

void DecodeQ5K(BlockBytes b, double* values) {
  DecodeGroups<8, 32>(
      values, [=](int group) { return ReadSixBitScale(b, group); },
      [=](int i) { return ReadField<1, 32>(b + 16, i) << 4 | ReadField<4, 32>(b + 48, i); });
}

void DecodeQ6K(BlockBytes b, double* values) {
  DecodeGroups<16, 16>(
      values, [=](int group) { return ReadF16(b + 208) * static_cast<int8_t>(b[192 + group]); },
      [=](int i) { return (ReadField<2, 32>(b + 128, i) << 4 | ReadField<4, 64>(b, i)) - 32; });
}

// Formats whose nibbles select unevenly spaced levels.

void DecodeIq4Nl(BlockBytes b, double* values) {
  DecodeGroup<32>(values, {ReadF16(b)},
                  [=](int i) { return kNonLinearLevels[ReadField<4, 16>(b + 2, i)]; });
}

void DecodeIq4Xs(BlockBytes b, double* values) {
  const auto get_scale = [=](int group) {
    return ReadF16(b) * ((ReadField<2>(b + 2, group) << 4 | ReadField<4>(b + 4, group)) - 32);
  };
  DecodeGroups<8, 32>(values, get_scale,
                      [=](int i) { return kNonLinearLevels[ReadField<4, 16>(b + 8, i)]; });
}

constexpr std::array<double, 16> kE2M1Levels = {0, 0.5,  1,  1.5,  2,  3,  4,  6,
                                                0, -0.5, -1, -1.5, -2, -3, -4, -6};

void DecodeMxfp4(BlockBytes b, double* values) {
  DecodeGroup<32>(values, {std::ldexp(1.0, b[0] - 127)},
                  [=](int i) { return kE2M1Levels[ReadField<4, 16>(b + 1, i)]; });
}

// The scales are E4M3. ggml ignores their sign, and reads the positive NaN as 0.
void DecodeNvfp4(BlockBytes b, double* values) {
  const auto get_scale = [=](int group) {
    const int exponent = b[group] >> 3 & 15;
    const int significand = (exponent > 0 ? 8 : 0) + (b[group] & 7);
    return b[group] == 0x7F ? 0 : std::ldexp(significand, std::max(exponent, 1) - 10);
  };
  DecodeGroups<4, 16>(values, get_scale,
                      [=](int i) { return kE2M1Levels[ReadField<4, 8>(b + 4, i)]; });
}

// Ternary formats.

// Each byte is a fraction of 256, whose leading base-3 digits are the codes. A run of bytes gives
// the first digit of each, then the second, and so on. Only the last run has four digits.
void DecodeTernaryRuns(BlockBytes b, double scale, std::initializer_list<int> run_lengths,
                       double* values) {
  for (const int& length : run_lengths) {
    const int end_power = &length + 1 == run_lengths.end() ? 81 : 243;
    for (int power = 1; power < end_power; power *= 3) {
      for (const int byte : std::span(b, length)) {
        const int digit = byte * power % 256 * 3 / 256;
        *values++ = scale * (digit - 1);
      }
    }
    b += length;
  }
}

void DecodeTq1(BlockBytes b, double* values) {
  DecodeTernaryRuns(b, ReadF16(b + 52), {32, 16, 4}, values);
}

void DecodePtq1(BlockBytes b, double* values) {
  DecodeTernaryRuns(b, ReadF16(b + 26), {16, 8, 2}, values);
}

void DecodeTq2(BlockBytes b, double* values) {
  DecodeGroup<256>(values, {ReadF16(b + 64)}, [=](int i) { return ReadField<2, 32>(b, i) - 1; });
}

// Formats in which an index selects a vector of eight or four levels from a codebook.

// Returns sign `i` of eight, of which the last is implied: the number of negative signs is even.
int GetEvenParitySign(uint32_t bits, int i) {
  bits &= 127;
  return (i < 7 ? bits >> i : std::popcount(bits)) % 2 == 0 ? 1 : -1;
}

int ReadSign(BlockBytes bits, int i) { return 1 - 2 * ReadField<1>(bits, i); }

// `word` holds seven sign bits for each of four vectors, and then a 4-bit scale.
int GetSignFromWord(uint32_t word, int i) {
  return GetEvenParitySign(word >> i / 8 % 4 * 7, i % 8);
}

void DecodeIq2Xxs(BlockBytes b, double* values) {
  const auto get_scale = [=](int group) {
    return ReadF16(b) * (0.5 + (b[9 + 8 * group] >> 4)) / 4;
  };
  DecodeGroups<8, 32>(values, get_scale, [=](int i) {
    const int start = 2 + i / 32 * 8;
    return kIq2XxsCodebook.GetLevel(b[start + i / 8 % 4], i) *
           GetSignFromWord(ReadU32(b + start + 4), i);
  });
}

void DecodeIq2Xs(BlockBytes b, double* values) {
  const auto get_scale = [=](int group) {
    return ReadF16(b) * (0.5 + ReadField<4>(b + 66, group)) / 4;
  };
  DecodeGroups<16, 16>(values, get_scale, [=](int i) {
    const int start = 2 + i / 8 * 2;
    const uint32_t word = ReadU16(b + start);
    return kIq2XsCodebook.GetLevel(word & 511, i) * GetEvenParitySign(word >> 9, i % 8);
  });
}

void DecodeIq2S(BlockBytes b, double* values) {
  const auto get_scale = [=](int group) {
    return ReadF16(b) * (0.5 + ReadField<4>(b + 74, group)) / 4;
  };
  DecodeGroups<16, 16>(values, get_scale, [=](int i) {
    const int index = ReadField<2>(b + 66, i / 8) << 8 | b[2 + i / 8];
    return kIq2SCodebook.GetLevel(index, i) * ReadSign(b + 34, i);
  });
}

void DecodeIq3Xxs(BlockBytes b, double* values) {
  const auto get_scale = [=](int group) {
    return ReadF16(b) * (0.5 + (b[69 + 4 * group] >> 4)) / 2;
  };
  DecodeGroups<8, 32>(values, get_scale, [=](int i) {
    const int start = 66 + i / 32 * 4;
    return kIq3XxsCodebook.GetLevel(b[2 + i / 4], i) * GetSignFromWord(ReadU32(b + start), i);
  });
}

void DecodeIq3S(BlockBytes b, double* values) {
  const auto get_scale = [=](int group) {
    return ReadF16(b) * (1 + 2 * ReadField<4>(b + 106, group));
  };
  DecodeGroups<8, 32>(values, get_scale, [=](int i) {
    const int index = ReadField<1>(b + 66, i / 4) << 8 | b[2 + i / 4];
    return kIq3SCodebook.GetLevel(index, i) * ReadSign(b + 74, i);
  });
}

// The 1-bit formats shift a whole vector up or down by an eighth.
double GetShiftedTernaryLevel(uint32_t index, bool shifts_down, int i) {
  return kIq1Codebook.GetLevel(index, i) + (shifts_down ? -0.125 : 0.125);
}

// Each group has a word with three high index bits for each vector, a 3-bit scale and the shift.
void DecodeIq1S(BlockBytes b, double* values) {
  const auto get_scale = [=](int group) {
    return ReadF16(b) * (1 + 2 * (b[35 + 2 * group] >> 4 & 7));
  };
  DecodeGroups<8, 32>(values, get_scale, [=](int i) {
    const int start = 34 + i / 32 * 2;
    const uint32_t word = ReadU16(b + start);
    return GetShiftedTernaryLevel((word >> i / 8 % 4 * 3 & 7) << 8 | b[2 + i / 8], word >= 0x8000,
                                  i);
  });
}

// Each of the last four words has four 3-bit scales, and then a nibble of the block's f16 scale.
void DecodeIq1M(BlockBytes b, double* values) {
  uint32_t scale_bits = 0;
  for (int word = 0; word < 4; ++word) scale_bits |= b[49 + 2 * word] >> 4 << 4 * word;
  const auto get_scale = [=](int group) {
    const int start = 48 + group / 4 * 2;
    return DecodeF16(scale_bits) * (1 + 2 * (ReadU16(b + start) >> group % 4 * 3 & 7));
  };
  DecodeGroups<16, 16>(values, get_scale, [=](int i) {
    const int nibble = ReadField<4>(b + 32, i / 8);
    return GetShiftedTernaryLevel((nibble & 7) << 8 | b[i / 8], nibble >= 8, i);
  });
}

constexpr auto kBlockLayouts = std::to_array<BlockLayout>({
    {BlockFormat::kQ8_0, DecodeQ8Zero, 32},
    {BlockFormat::kQ4_0, DecodeQ4Zero, 32},
    {BlockFormat::kQ4_1, DecodeQ4One, 32, {1, 3}},
    {BlockFormat::kQ5_0, DecodeQ5Zero, 32},
    {BlockFormat::kQ5_1, DecodeQ5One, 32, {1, 3}},
    {BlockFormat::kQ2_K, DecodeQ2K, 256, {81, 83}},
    {BlockFormat::kQ3_K, DecodeQ3K, 256, {109, 109}},
    {BlockFormat::kQ4_K, DecodeQ4K, 256, {1, 3, 0x14}},
    {BlockFormat::kQ5_K, DecodeQ5K, 256, {1, 3, 0x14}},
    {BlockFormat::kQ6_K, DecodeQ6K, 256, {209, 209, 0x0C}},
    {BlockFormat::kIQ4_NL, DecodeIq4Nl, 32},
    {BlockFormat::kIQ4_XS, DecodeIq4Xs, 256, {1, 1, 0x0C}},
    {BlockFormat::kMXFP4, DecodeMxfp4, 32, {0, 0, 123}},
    {BlockFormat::kNVFP4, DecodeNvfp4, 32, {0, 3, 0x26}},
    {BlockFormat::kIQ1_S, DecodeIq1S, 256},
    {BlockFormat::kIQ1_M, DecodeIq1M, 256, {55, 55}},
    {BlockFormat::kIQ2_XXS, DecodeIq2Xxs, 256},
    {BlockFormat::kIQ2_XS, DecodeIq2Xs, 256},
    {BlockFormat::kIQ2_S, DecodeIq2S, 256},
    {BlockFormat::kIQ3_XXS, DecodeIq3Xxs, 256, {1, 1, 0x14}},
    {BlockFormat::kIQ3_S, DecodeIq3S, 256, {1, 1, 0x14}},
    {BlockFormat::kTQ1_0, DecodeTq1, 256, {53, 53}},
    {BlockFormat::kTQ2_0, DecodeTq2, 256, {65, 65}},
    {BlockFormat::kPTQ1_0, DecodePtq1, 32, {27, 27}},
    {BlockFormat::kQ1_0, DecodeQ1Zero, 32},
    {BlockFormat::kQ2_0, DecodeQ2Zero, 32},
});
static_assert(kBlockLayouts.size() + 1 == kBlockFormatInfos.size() &&
              std::ranges::is_sorted(kBlockLayouts, {}, &BlockLayout::format));

}  // namespace

const BlockLayout& GetBlockLayout(BlockFormat format) {
  return kBlockLayouts[static_cast<size_t>(format) - 1];
}

void DecodeBlock(BlockFormat format, std::span<const double> bytes, std::span<double> values) {
  constexpr int64_t kMaxByteCount =
      std::ranges::max(kBlockFormatInfos, {}, &BlockFormatInfo::bytes_per_block).bytes_per_block;
  std::array<uint8_t, kMaxByteCount> block;
  std::ranges::transform(bytes, block.begin(), [](double byte) { return static_cast<int>(byte); });
  GetBlockLayout(format).decode(block.data(), values.data());
}

}  // namespace verifyop::core
