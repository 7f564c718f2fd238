#include "client/cli/tensor_files/text_words.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/charset.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "client/cli/tensor_files/bytes.h"

namespace verifyop::files {
namespace {

constexpr absl::CharSet kSeparators = absl::CharSet::AsciiWhitespace() | absl::CharSet(",;\"|");
constexpr absl::CharSet kWordBoundaries = kSeparators | absl::CharSet("[]{}():=");

std::optional<PrintedNumber> ParsePrintedNumber(std::string_view word) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (word == "True" || word == "true" || word == "TRUE") return PrintedNumber{word, 1};
  if (word == "False" || word == "false" || word == "FALSE") return PrintedNumber{word, 0};
  if (word == "∞" || word == "+∞") return PrintedNumber{word, kInfinity};
  if (word == "-∞") return PrintedNumber{word, -kInfinity};
  // The suffix of a float literal in C or Java.
  if (word.ends_with('f') && word.contains('.')) word.remove_suffix(1);
  double value = 0;
  const bool is_hexadecimal = word.contains('x') || word.contains('X');
  if (is_hexadecimal || !absl::SimpleAtod(word, &value)) return std::nullopt;
  return PrintedNumber{word, value};
}

// Whether `word`, which is not a number, may have been printed instead of one.
bool IsInvalidNumber(std::string_view word) {
  constexpr std::array<std::string_view, 12> kMissingValueWords = {
      "null", "NULL",      "None", "nil",     "NA",    "N/A",
      "#N/A", "undefined", "<NA>", "#VALUE!", "#NUM!", "#DIV/0!"};
  const auto first_alphanumeric = std::ranges::find_if(word, absl::ascii_isalnum);
  return (first_alphanumeric != word.end() && absl::ascii_isdigit(*first_alphanumeric)) ||
         IsEllipsis(word) || std::ranges::contains(kMissingValueWords, word);
}

}  // namespace

void SkipSeparators(std::string_view& text) {
  while (!text.empty() && kSeparators.contains(text.front())) text.remove_prefix(1);
}

std::string_view GetFirstWord(std::string_view text) {
  // The colons of a time such as 10:42:16 do not end the word.
  const auto is_colon_between_digits = [&](size_t i) {
    return text[i] == ':' && i > 0 && i + 1 < text.size() && absl::ascii_isdigit(text[0]) &&
           absl::ascii_isdigit(text[i - 1]) && absl::ascii_isdigit(text[i + 1]);
  };
  size_t size = 0;
  while (size < text.size() &&
         (!kWordBoundaries.contains(text[size]) || is_colon_between_digits(size)))
    ++size;
  return text.substr(0, std::max<size_t>(size, 1));
}

NumberRun ConsumeNumberRun(std::string_view& text) {
  NumberRun run;
  for (std::string_view rest = text; SkipSeparators(rest), !rest.empty(); text = rest) {
    const std::string_view word = GetFirstWord(rest);
    if (const std::optional<PrintedNumber> number = ParsePrintedNumber(word)) {
      run.numbers.push_back(*number);
    } else if (IsInvalidNumber(word)) {
      run.invalid_words.push_back(word);
    } else {
      break;
    }
    rest.remove_prefix(word.size());
  }
  return run;
}

bool IsEllipsis(std::string_view word) {
  return (word.contains("...") || word.contains("…")) && !absl::ascii_isalpha(word.front());
}

bool IsIntegerLiteral(const PrintedNumber& number) {
  return std::ranges::all_of(absl::StripPrefix(absl::StripPrefix(number.text, "-"), "+"),
                             absl::ascii_isdigit);
}

std::optional<Shape> ConvertToShape(std::span<const PrintedNumber> numbers) {
  if (numbers.empty() || numbers.size() > kMaxRank) return std::nullopt;
  Shape shape;
  for (const PrintedNumber& number : numbers) {
    if (!absl::SimpleAtoi(number.text, &shape.emplace_back())) return std::nullopt;
  }
  return IsValidShape(shape) ? std::optional(shape) : std::nullopt;
}

int64_t LineLocator::GetLineNumber(std::string_view location) const {
  return 1 + std::count(text_.begin(), location.begin(), '\n');
}

absl::Status LineLocator::MakeError(std::string_view location, std::string_view reason) const {
  return InvalidArgumentError("line ", GetLineNumber(location), ": ", reason);
}

absl::Status LineLocator::MakeNotANumberError(std::string_view word) const {
  if (!IsEllipsis(word)) return MakeError(word, QuoteExcerpt(word) + " is not a number");
  return MakeError(word,
                   "\"...\" stands for values that were left out. Dump the whole tensor: "
                   "np.save(), np.set_printoptions(threshold=sys.maxsize), "
                   "torch.set_printoptions(profile=\"full\"), or a loop over every element");
}

}  // namespace verifyop::files
