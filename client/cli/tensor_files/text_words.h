// Splits a line of a text dump into words, and finds the runs of numbers among them.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_WORDS_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_WORDS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "tensor/shape.h"

namespace verifyop::files {

struct PrintedNumber {
  std::string_view text;
  double value = 0;
};

// Consecutive words that are numbers or stand in for one, with only separators between them.
struct NumberRun {
  std::vector<PrintedNumber> numbers;
  // Words such as "1.2.3", "...", "null" and "#VALUE!".
  std::vector<std::string_view> invalid_words;
};

// Removes white space, commas, semicolons, quotes and vertical bars from the start of `text`.
void SkipSeparators(std::string_view& text);

// Returns the word that `text` starts with. A bracket, colon or equals sign is a word by itself.
std::string_view GetFirstWord(std::string_view text);

// Removes a run, which may be empty, from the start of `text`. Separators after it are not removed.
NumberRun ConsumeNumberRun(std::string_view& text);

bool IsEllipsis(std::string_view word);

// Whether `number` has only digits after its sign.
bool IsIntegerLiteral(const PrintedNumber& number);

// Returns `numbers` as a shape, or nullopt if they are not a valid one.
std::optional<Shape> ConvertToShape(std::span<const PrintedNumber> numbers);

// Builds errors that name a line of `text`. Each `location` must be a substring of `text`.
class LineLocator {
 public:
  explicit LineLocator(std::string_view text) : text_(text) {}

  int64_t GetLineNumber(std::string_view location) const;
  // Returns an error such as "line 3: `reason`".
  absl::Status MakeError(std::string_view location, std::string_view reason) const;
  // Returns the error for `word` in a position that requires a number.
  absl::Status MakeNotANumberError(std::string_view word) const;

 private:
  std::string_view text_;
};

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_WORDS_H_
