#include "client/cli/tensor_files/text_layout.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/text_scanner.h"
#include "client/cli/tensor_files/text_table.h"
#include "re2/re2.h"

namespace verifyop::files {
namespace {

using Enclosure = NumberList::Enclosure;

struct PrintedShape {
  Shape shape;
  std::string_view label;
  std::string_view location;
};

std::optional<Shape> ConvertListToShape(const NumberList& list) {
  if (list.bracket_shape.size() > 1 || list.rows.size() > 1) return std::nullopt;
  return ConvertToShape(list.numbers);
}

// Removes the lists that are labelled as shapes from `lists`, and returns them.
std::vector<PrintedShape> ExtractLabelledShapes(std::vector<NumberList>& lists) {
  static constexpr LazyRE2 kShapeLabel = {
      R"((?:(?:^|[^A-Za-z])(?i:shape|dims|dimensions|sizes?)|Shape|Dims|[A-Z]{3,}[A-Z]\w+Type))"
      R"((?: of \w+)?(?: is)?[\s:="(]*$)",
      RE2::Latin1};
  std::vector<PrintedShape> shapes;
  std::erase_if(lists, [&](const NumberList& list) {
    const std::optional<Shape> shape = ConvertListToShape(list);
    if (!shape || !RE2::PartialMatch(list.label, *kShapeLabel)) return false;
    shapes.push_back({*shape, list.label, list.numbers.front().text});
    return true;
  });
  return shapes;
}

// If `lists` are a tensor and its shape, as from print(y.shape, y), removes and returns the shape.
std::optional<PrintedShape> ExtractUnlabelledShape(std::vector<NumberList>& lists) {
  for (size_t i = 0; i < 2 && lists.size() == 2; ++i) {
    const NumberList& list = lists[i];
    const NumberList& tensor = lists[1 - i];
    const std::optional<Shape> shape = ConvertListToShape(list);
    const bool is_enclosed = list.enclosure == Enclosure::kParentheses ||
                             (list.enclosure == Enclosure::kBrackets && list.label.empty());
    if (!shape || !is_enclosed || ElementCount(*shape) != std::ssize(tensor.numbers)) continue;
    // "[1, 2]" and "[3, 4]" could each be the tensor.
    if (list.numbers.size() == tensor.numbers.size() &&
        (list.enclosure == tensor.enclosure || *shape != tensor.bracket_shape))
      continue;
    PrintedShape printed = {*shape, list.label, list.numbers.front().text};
    lists.erase(lists.begin() + static_cast<ptrdiff_t>(i));
    return printed;
  }
  return std::nullopt;
}

// Appends the shapes in `header` that are written as "shape: 2x3", as "2x3" on a line by itself, or
// as MLMultiArray's "Float32 2 × 3 matrix".
void FindProductShapes(std::string_view header, std::vector<PrintedShape>& shapes) {
  static constexpr LazyRE2 kProduct = {
      R"((?m)(^[ \t]*|\w*[ _]?(?i:shape|dims)[:= (\[]+|(?:Float\d*|Double|Int32) ))"
      R"(([1-9]\d*(?: ?(?:x|×) ?\d+)+)(?:$|[\])]|:| matrix| array))"};
  static constexpr LazyRE2 kSize = {R"((\d+))"};
  for (PrintedShape printed;
       RE2::FindAndConsume(&header, *kProduct, &printed.label, &printed.location);
       printed.shape.clear()) {
    std::string_view sizes = printed.location;
    for (int64_t size = 0; RE2::FindAndConsume(&sizes, *kSize, &size);)
      printed.shape.push_back(size);
    if (IsValidShape(printed.shape)) shapes.push_back(printed);
  }
}

// Whether `printed` describes a tensor of the other role, as "input shape:" does in an output dump.
bool DescribesOtherTensor(const PrintedShape& printed, const TensorFile& file) {
  static constexpr LazyRE2 kInputName = {R"((?i)input|weight|kernel|filter|bias|\b(?:in|x|w)[\W_])",
                                         RE2::Latin1};
  static constexpr LazyRE2 kOutputName = {"(?i)output|kernel", RE2::Latin1};
  return RE2::PartialMatch(printed.label, file.is_output ? *kInputName : *kOutputName);
}

absl::Status ApplyPrintedShape(const PrintedShape& printed, const TensorFile& file,
                               const LineLocator& locator, TextLayout& layout) {
  const bool has_same_count = ElementCount(printed.shape) == std::ssize(layout.numbers);
  if (DescribesOtherTensor(printed, file) && (file.is_output || !has_same_count))
    return absl::OkStatus();
  if (has_same_count && printed.shape.size() == 1) return absl::OkStatus();
  const auto remove_unit_axes = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  if (!has_same_count ||
      (!layout.flat && remove_unit_axes(printed.shape) != remove_unit_axes(layout.shape))) {
    return locator.MakeError(
        printed.location,
        absl::StrCat("the shape ", ToString(printed.shape), " does not agree with the ",
                     layout.numbers.size(), " values of shape ", ToString(layout.shape),
                     " from line ", locator.GetLineNumber(layout.numbers.front().text)));
  }
  layout.shape = printed.shape;
  layout.flat = false;
  return absl::OkStatus();
}

// Returns the last run of letters in `label`: "y" for "y[3] = ".
std::string_view GetLastName(std::string_view label) {
  constexpr size_t kMaxSearchedSize = 64;
  label.remove_prefix(label.size() - std::min(label.size(), kMaxSearchedSize));
  while (!label.empty() && !absl::ascii_isalpha(label.back())) label.remove_suffix(1);
  size_t start = label.size();
  while (start > 0 && absl::ascii_isalpha(label[start - 1])) --start;
  return label.substr(start);
}

// Rejects log text whose numbers could be a second tensor, or the first element of `list`.
absl::Status ValidateLabelledNumbers(const std::vector<LabelledNumber>& labelled_numbers,
                                     const NumberList& list, const LineLocator& locator) {
  const std::string_view first = list.numbers.front().text;
  std::map<std::string_view, size_t> counts_by_name;
  const PrintedNumber* preceding = nullptr;
  for (const auto& [label, number] : labelled_numbers) {
    if (number.text.data() < first.data()) preceding = &number;
    if (++counts_by_name[GetLastName(label)] < list.numbers.size()) continue;
    return locator.MakeError(
        number.text, absl::StrCat("the numbers after labels such as ", QuoteExcerpt(label),
                                  " may be a second tensor, besides the one on line ",
                                  locator.GetLineNumber(first), "; a file holds one tensor"));
  }
  // As from `std::cout << "y: " << column_vector`.
  if (preceding != nullptr && !IsIntegerLiteral(*preceding) && list.label.empty() &&
      list.enclosure == Enclosure::kNone && list.rows.front().count == 1 &&
      locator.GetLineNumber(preceding->text) + 1 == locator.GetLineNumber(first)) {
    return locator.MakeError(preceding->text, QuoteExcerpt(preceding->text) +
                                                  " may or may not be an element; remove it, or "
                                                  "move it to a line of its own");
  }
  return absl::OkStatus();
}

// Reads a dump with no list. It must be one scalar: "tensor(0.5)", or a file of only "sum: 0.5".
absl::StatusOr<TextLayout> ParseScalarLayout(std::string_view text,
                                             const std::vector<LabelledNumber>& labelled_numbers,
                                             const LineLocator& locator) {
  if (labelled_numbers.empty())
    return locator.MakeError(text, "no list of numbers is on this or any later line");
  const auto& [label, number] = labelled_numbers.front();
  const bool is_scalar = label.ends_with('(') || !absl::StripAsciiWhitespace(text).contains('\n');
  if (labelled_numbers.size() == 1 && is_scalar) return TextLayout{{number}, {1}, true, label};
  return locator.MakeError(number.text,
                           absl::StrCat(QuoteExcerpt(number.text), " follows the label ",
                                        QuoteExcerpt(label), ", so it may not be an element. ",
                                        "Print the values as one list, with no indices"));
}

absl::Status MakeSecondTensorError(const NumberList& first, const NumberList& second,
                                   const LineLocator& locator) {
  return locator.MakeError(
      second.numbers.front().text,
      absl::StrCat("a second list of numbers starts; the first ends on line ",
                   locator.GetLineNumber(first.numbers.back().text),
                   first.next_word.empty() ? "" : ", before " + QuoteExcerpt(first.next_word),
                   ". A file holds one tensor, with no labels or other text among its values"));
}

// Rejects an output dump in which only the values after "Expected:" could be read.
absl::Status ValidateNoMissingActual(std::string_view text, const NumberList& list,
                                     const LineLocator& locator) {
  static constexpr LazyRE2 kLabel = {
      R"((?i)\b(?:(expected|desired|reference)|(actual|got))(?: \w+)?[:=])", RE2::Latin1};
  bool follows_expected = false;
  std::string_view unread_label;
  for (std::string_view expected, actual;
       RE2::FindAndConsume(&text, *kLabel, &expected, &actual);) {
    if (text.data() <= list.numbers.front().text.data()) follows_expected = !expected.empty();
    if (!actual.empty()) unread_label = actual;
  }
  if (!follows_expected || unread_label.empty()) return absl::OkStatus();
  return locator.MakeError(
      unread_label,
      absl::StrCat("no values follow ", QuoteExcerpt(unread_label), "; those on line ",
                   locator.GetLineNumber(list.numbers.front().text), " are the expected ones"));
}

}  // namespace

absl::StatusOr<TextLayout> ParseTextLayout(std::string_view text, const TensorFile& file) {
  const LineLocator locator(text);
  ABSL_ASSIGN_OR_RETURN(ScannedText scanned, ScanText(text));
  std::vector<NumberList>& lists = scanned.lists;
  if (lists.empty()) return ParseScalarLayout(text, scanned.labelled_numbers, locator);
  std::vector<PrintedShape> shapes = ExtractLabelledShapes(lists);
  if (lists.empty()) return locator.MakeError(shapes.back().location, "this shape has no values");
  if (const std::optional<PrintedShape> shape = ExtractUnlabelledShape(lists))
    shapes.push_back(*shape);
  if (lists.size() > 1) return MakeSecondTensorError(lists[0], lists[1], locator);

  NumberList& list = lists.front();
  ABSL_RETURN_IF_ERROR(ValidateLabelledNumbers(scanned.labelled_numbers, list, locator));
  if (file.is_output) {
    ABSL_RETURN_IF_ERROR(ValidateNoMissingActual(text, list, locator));
  }
  ABSL_RETURN_IF_ERROR(ValidateSeparators(list, file, locator));
  TextLayout layout = {.shape = list.bracket_shape, .flat = true, .label = list.label};
  if (list.enclosure != Enclosure::kBrackets) {
    ABSL_ASSIGN_OR_RETURN(layout.shape, ResolveTableShape(list, file, locator));
  } else {
    const int64_t array_count = std::ssize(list.numbers) / ElementCount(layout.shape);
    if (array_count > 1) layout.shape.insert(layout.shape.begin(), array_count);
    layout.flat = array_count > 1 || layout.shape.size() == 1;
  }
  layout.numbers = std::move(list.numbers);

  FindProductShapes({text.begin(), layout.numbers.front().text.begin()}, shapes);
  for (const PrintedShape& shape : shapes)
    ABSL_RETURN_IF_ERROR(ApplyPrintedShape(shape, file, locator, layout));
  return layout;
}

}  // namespace verifyop::files
