#include "client/cli/tensor_files/text_table.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/tensor_files/bytes.h"

namespace verifyop::files {
namespace {

using NumberSpan = std::span<const PrintedNumber>;

NumberSpan GetRowNumbers(const NumberList& list, const PrintedRow& row) {
  return NumberSpan(list.numbers).subspan(row.first_index, row.count);
}

std::string_view GetTextBetween(const PrintedNumber& left, const PrintedNumber& right) {
  return {left.text.end(), right.text.begin()};
}

bool HasEqualRowWidths(const NumberList& list) {
  return std::ranges::all_of(
      list.rows, [&](const PrintedRow& row) { return row.count == list.rows.front().count; });
}

// Whether `left` and `right` could be the parts of one number: "0,5", "1,234.5" or "1.234,5".
bool MayBeOneNumber(const PrintedNumber& left, const PrintedNumber& right) {
  if (GetTextBetween(left, right) != "," || !absl::ascii_isdigit(right.text.front())) return false;
  if (!right.text.contains('.'))
    return !left.text.contains('.') || left.text.size() - left.text.find('.') == 4;
  return IsIntegerLiteral(left) && right.text.find('.') == 3;
}

// Rejects "0,5" if a different separator is also used between numbers, as in "0,5; 1,25".
absl::Status ValidateCommas(const NumberList& list, const TensorFile& file,
                            const LineLocator& locator) {
  // With one number on each line, the other separator is the line break.
  bool has_other_separator =
      IsFloat(file.dtype.value_or(DType::kF32)) && list.rows.size() > 1 &&
      std::ranges::all_of(list.rows, [&](const PrintedRow& row) {
        const NumberSpan numbers = GetRowNumbers(list, row);
        return !row.line.ends_with(',') && !row.line.contains('.') &&
               (row.count == 1 || (row.count == 2 && MayBeOneNumber(numbers[0], numbers[1])));
      });
  std::string_view suspect;
  for (size_t i = 1; i < list.numbers.size(); ++i) {
    const PrintedNumber& left = list.numbers[i - 1];
    const PrintedNumber& right = list.numbers[i];
    const std::string_view separator = GetTextBetween(left, right);
    if (separator != "," && separator.find_first_of("\n[]{}") == std::string_view::npos)
      has_other_separator = true;
    if (!MayBeOneNumber(left, right)) continue;
    if (suspect.empty()) suspect = {left.text.begin(), right.text.end()};
    // No formatter prints a leading zero, as "0,05" would need.
    has_other_separator |=
        right.text.size() > 1 && right.text[0] == '0' && absl::ascii_isdigit(right.text[1]);
  }
  if (suspect.empty() || !has_other_separator) return absl::OkStatus();
  return locator.MakeError(suspect, QuoteExcerpt(suspect) +
                                        " may be one number or two; write decimals with a point, "
                                        "and no thousands separators");
}

size_t CountCellDelimiters(std::string_view text) {
  const size_t count = std::ranges::count(text, ',') + std::ranges::count(text, ';');
  return count > 0 ? count : std::ranges::count(text, '\t');
}

// Rejects an empty cell, which would shift every later value.
absl::Status ValidateCells(const NumberList& list, const LineLocator& locator) {
  const auto make_error = [&](std::string_view location) {
    return locator.MakeError(location, "a cell is empty");
  };
  // Several tabs are only alignment if they separate all of the numbers.
  bool has_single_delimiter = false;
  std::string_view repeated_tabs;
  for (size_t i = 1; i < list.numbers.size(); ++i) {
    const std::string_view separator = GetTextBetween(list.numbers[i - 1], list.numbers[i]);
    if (separator.find_first_of("\n[]{}") != std::string_view::npos) continue;
    const size_t delimiter_count = CountCellDelimiters(separator);
    has_single_delimiter |= delimiter_count == 1;
    if (delimiter_count < 2) continue;
    if (separator.find_first_of(",;") != std::string_view::npos) return make_error(separator);
    if (repeated_tabs.empty()) repeated_tabs = separator;
  }
  if (has_single_delimiter && !repeated_tabs.empty()) return make_error(repeated_tabs);

  if (list.rows.empty() || !list.label.empty()) return absl::OkStatus();
  const size_t delimiter_count = CountCellDelimiters(list.rows.front().line);
  const bool is_grid = delimiter_count > 0 && std::ranges::all_of(list.rows, [&](const auto& row) {
                         return CountCellDelimiters(row.line) == delimiter_count;
                       });
  const size_t max_count = std::ranges::max(list.rows, {}, &PrintedRow::count).count;
  for (const PrintedRow& row : list.rows) {
    const std::string_view indentation(row.line.begin(),
                                       list.numbers[row.first_index].text.begin());
    if ((is_grid && row.count < max_count) ||
        (list.rows.size() > 1 && indentation.find_first_of(",;") != std::string_view::npos))
      return make_error(row.line);
  }
  return absl::OkStatus();
}

// Whether `numbers` are 0, 1, 2... or 1, 2, 3...
bool IsIndexSequence(NumberSpan numbers) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!IsIntegerLiteral(numbers[i]) ||
        numbers[i].value != numbers[0].value + static_cast<double>(i))
      return false;
  }
  return numbers.size() > 1 && (numbers[0].value == 0 || numbers[0].value == 1);
}

// Rejects a row or column of indices, as printed by pandas or by a loop that logs its counter.
absl::Status ValidateNoIndices(const NumberList& list, const LineLocator& locator) {
  if (list.rows.size() < 2 || list.rows.back().count < 2) return absl::OkStatus();
  std::vector<PrintedNumber> first_column;
  first_column.reserve(list.rows.size());
  for (const PrintedRow& row : list.rows) first_column.push_back(list.numbers[row.first_index]);
  const NumberSpan first_row = GetRowNumbers(list, list.rows.front());
  const size_t integer_count = std::ranges::count_if(list.numbers, IsIntegerLiteral);
  // Two numbers are too few to tell, unless they are the only integers.
  const auto holds_indices = [&](NumberSpan numbers) {
    return IsIndexSequence(numbers) && integer_count < list.numbers.size() &&
           (numbers.size() > 2 || integer_count == numbers.size());
  };
  const bool is_data_frame = IsIndexSequence(first_row) && first_row.front().value == 0 &&
                             list.rows[1].count == first_row.size() + 1 &&
                             first_column[1].text == "0";
  if (!is_data_frame && !holds_indices(first_row) && !holds_indices(first_column))
    return absl::OkStatus();
  return locator.MakeError(
      list.rows.front().line,
      "the first row or column looks like indices. Remove it, or put the values in brackets");
}

// Rejects a first number that may belong to the label, or may count the numbers after it.
absl::Status ValidateFirstNumber(const NumberList& list, const LineLocator& locator) {
  const PrintedNumber& first = list.numbers.front();
  const NumberSpan others = NumberSpan(list.numbers).subspan(1);
  const std::string_view label = absl::StripTrailingAsciiWhitespace(list.label);
  const bool label_has_no_end =
      !label.empty() && !std::string_view(":=(>]\"").contains(label.back()) &&
      (IsIntegerLiteral(first) || std::ranges::any_of(label, absl::ascii_isdigit));
  const bool may_be_count = IsIntegerLiteral(first) && others.size() > 1 &&
                            first.value == static_cast<double>(others.size()) &&
                            std::ranges::none_of(others, IsIntegerLiteral);
  if (!label_has_no_end && !may_be_count) return absl::OkStatus();
  return locator.MakeError(first.text, QuoteExcerpt(first.text) +
                                           " may or may not be an element; remove it, or put the "
                                           "values in brackets");
}

// If the first row of `list` is the shape of the other rows, removes it and returns that shape.
absl::StatusOr<std::optional<Shape>> ExtractShapeRow(NumberList& list, const TensorFile& file,
                                                     const LineLocator& locator) {
  const PrintedRow first_row = list.rows.front();
  const std::optional<Shape> shape = ConvertToShape(GetRowNumbers(list, first_row));
  const NumberSpan others = NumberSpan(list.numbers).subspan(first_row.count);
  if (!shape || others.empty() || ElementCount(*shape) != std::ssize(others)) return std::nullopt;
  const size_t integer_count = std::ranges::count_if(others, IsIntegerLiteral);
  const bool differs_in_width = first_row.count != list.rows[1].count;
  if (!differs_in_width && integer_count > 0) return std::nullopt;
  // If an output loses a row of elements here, the server rejects its element count.
  if (!file.is_output && !(differs_in_width && integer_count < others.size())) {
    return locator.MakeError(first_row.line,
                             "this line may be a shape or the first row; remove it, or start it "
                             "with \"shape:\"");
  }
  list.numbers.erase(list.numbers.begin(), list.numbers.begin() + std::ssize(*shape));
  list.rows.erase(list.rows.begin());
  for (PrintedRow& row : list.rows) row.first_index -= first_row.count;
  return shape;
}

// Returns the number of channels that separator lines divide `list` into.
absl::StatusOr<int64_t> CountChannels(const NumberList& list, const LineLocator& locator) {
  std::vector<PrintedRow> channels;
  bool has_only_blank_lines = true;
  for (const PrintedRow& row : list.rows) {
    if (!channels.empty() && row.separator == RowSeparator::kNone) {
      channels.back().count += row.count;
      continue;
    }
    has_only_blank_lines &= channels.empty() || row.separator == RowSeparator::kBlankLine;
    channels.push_back(row);
  }
  for (const PrintedRow& channel : channels) {
    if (channel.count == channels.front().count) continue;
    if (has_only_blank_lines && HasEqualRowWidths(list)) return 1;
    return locator.MakeError(
        channel.line, absl::StrCat("this block has ", channel.count, " values, but the first has ",
                                   channels.front().count, "; a file holds one tensor"));
  }
  return std::ssize(channels);
}

}  // namespace

absl::Status ValidateSeparators(const NumberList& list, const TensorFile& file,
                                const LineLocator& locator) {
  ABSL_RETURN_IF_ERROR(ValidateCommas(list, file, locator));
  return ValidateCells(list, locator);
}

absl::StatusOr<Shape> ResolveTableShape(NumberList& list, const TensorFile& file,
                                        const LineLocator& locator) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Shape> printed_shape,
                        ExtractShapeRow(list, file, locator));
  if (!printed_shape) {
    ABSL_RETURN_IF_ERROR(ValidateFirstNumber(list, locator));
    ABSL_RETURN_IF_ERROR(ValidateNoIndices(list, locator));
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t channel_count, CountChannels(list, locator));
  if (printed_shape && printed_shape->size() > 1) return *printed_shape;
  const int64_t row_count = std::ssize(list.rows);
  const auto column_count = static_cast<int64_t>(list.rows.front().count);
  if (row_count == 1 || column_count == 1 || !HasEqualRowWidths(list))
    return Shape{std::ssize(list.numbers)};
  if (channel_count == 1 || channel_count == row_count) return Shape{row_count, column_count};
  return Shape{channel_count, row_count / channel_count, column_count};
}

}  // namespace verifyop::files
