// Finds every list of numbers in a text dump. It does not decide which list is the tensor.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_SCANNER_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_SCANNER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/tensor_files/text_words.h"
#include "tensor/shape.h"

namespace verifyop::files {

// What stands between a row and the previous one, from the weakest separator to the strongest.
enum class RowSeparator : uint8_t {
  kNone,
  kBlankLine,
  kRule,     // "-----"
  kHeading,  // "channel 1:"
};

struct PrintedRow {
  std::string_view line;  // Without its log prefix.
  size_t first_index = 0;
  size_t count = 0;
  RowSeparator separator = RowSeparator::kNone;
};

// Numbers in one outermost pair of brackets or parentheses, on one line with a label, or on
// consecutive lines with no other text.
struct NumberList {
  enum class Enclosure : uint8_t { kNone, kParentheses, kBrackets };

  std::string_view label;  // The text before the numbers, if it has a word: "y = tensor(".
  Enclosure enclosure = Enclosure::kNone;
  std::vector<PrintedNumber> numbers;
  std::vector<PrintedRow> rows;  // Empty for kBrackets.
  // For kBrackets: the shape that the brackets give. The list holds one such array, or one under
  // each of several headings.
  Shape bracket_shape;
  std::string_view next_word;  // The first word of log text after the list, if any.
};

// A single number in log text, with no unit or other word after it: "elapsed: 1.5".
struct LabelledNumber {
  std::string_view label;
  PrintedNumber number;
};

struct ScannedText {
  std::vector<NumberList> lists;
  std::vector<LabelledNumber> labelled_numbers;
};

// Lines of `text` end with "\n". The result refers to `text`.
absl::StatusOr<ScannedText> ScanText(std::string_view text);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_SCANNER_H_
