#include "engines/ops/code_packing.h"

#include <algorithm>

namespace verifyop::core {

bool CodePacking::PackRow(std::span<const double> codes, std::span<double> words) const {
  std::ranges::fill(words, 0);
  for (int64_t group = 0; group < layout_.group_count(); ++group) {
    const int64_t first = group * layout_.group_size;
    uint64_t number = 0;
    for (int64_t i = std::min(first + layout_.group_size, layout_.code_count); i-- > first;)
      number = number * layout_.radix + static_cast<uint64_t>(codes[i]);
    for (int64_t bit = 0; bit < layout_.group_bits; ++bit) {
      const int64_t position = group * layout_.group_bits + bit;
      words[position / layout_.word_bits] +=
          static_cast<double>((number >> bit & 1) << position % layout_.word_bits);
    }
  }
  return ComputeMax(codes) < static_cast<double>(layout_.radix);
}

bool CodePacking::UnpackRow(std::span<const double> words, std::span<double> codes) const {
  bool is_valid = true;
  for (int64_t group = 0; group < layout_.group_count(); ++group) {
    uint64_t number = 0;
    for (int64_t bit = 0; bit < layout_.group_bits; ++bit) {
      const int64_t position = group * layout_.group_bits + bit;
      const auto word = static_cast<uint64_t>(words[position / layout_.word_bits]);
      number |= (word >> position % layout_.word_bits & 1) << bit;
    }
    for (int64_t digit = 0; digit < layout_.group_size; ++digit, number /= layout_.radix) {
      const int64_t index = group * layout_.group_size + digit;
      if (index < layout_.code_count) codes[index] = static_cast<double>(number % layout_.radix);
    }
    is_valid = is_valid && number == 0;
  }
  return is_valid;
}

void CodePacking::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  unpacks_ ? UnpackRow(x, y) : PackRow(x, y);
}

void CodePacking::ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const {
  // The result only passes through `errors`.
  const bool is_valid = unpacks_ ? UnpackRow(row.x, errors) : PackRow(row.x, errors);
  std::ranges::fill(errors, is_valid && ComputeMax(row.errors) <= 0 ? 0 : kInf);
}

}  // namespace verifyop::core
