#include "client/cli/tensor_files/text_scanner.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/text_log_prefix.h"
#include "re2/re2.h"

namespace verifyop::files {
namespace {

bool IsOpeningBracket(std::string_view word) { return word == "[" || word == "{"; }
bool IsClosingBracket(std::string_view word) { return word == "]" || word == "}"; }
bool IsParenthesis(std::string_view word) { return word == "(" || word == ")"; }

std::string_view GetNextWord(std::string_view text) {
  SkipSeparators(text);
  return GetFirstWord(text);
}

// Whether `run` is too long to be part of a sentence.
bool IsListOfValues(const NumberRun& run) {
  return run.numbers.size() > 1 || run.numbers.size() + run.invalid_words.size() > 2;
}

// Tracks nested brackets. The mutators return false if the array is not rectangular.
class BracketTracker {
 public:
  bool OpenBracket() {
    if (!counts_.empty()) ++counts_.back();
    counts_.push_back(0);
    return counts_.size() <= kMaxRank;
  }

  bool AddNumbers(size_t count) {
    if (shape_.empty()) shape_.assign(counts_.size(), -1);
    counts_.back() += static_cast<int64_t>(count);
    return counts_.size() == shape_.size();
  }

  bool CloseBracket() {
    if (counts_.size() > shape_.size()) return false;
    int64_t& size = shape_[counts_.size() - 1];
    if (size < 0) size = counts_.back();
    const bool has_same_size = size == counts_.back();
    counts_.pop_back();
    return has_same_size;
  }

  bool is_open() const { return !counts_.empty(); }
  const Shape& shape() const { return shape_; }

 private:
  Shape counts_;  // The element count so far in each open bracket.
  Shape shape_;
};

// Recognizes the headings between the channels of a tensor, and checks their order.
class HeadingTracker {
 public:
  // Removes a heading such as "--- channel 1 ---" or "batch 0, row 2:" from the start of `text`,
  // and returns it. It is empty if `text` has none.
  static std::string_view ConsumeHeading(std::string_view& text) {
    static constexpr LazyRE2 kHeading = {
        R"((?i)[-=#*\s\[]*()"
        R"((?:(?:(?:channel|chan|ch|batch|slice|plane|depth|head|row)[\s=:#\[_]*|[bcdnq] ?= ?)\d+\]?,? ?)+)"
        R"(|\((?:\d+,)+\.,\.\))(?:[-=#*:\s]*$|\s*:))"};
    std::string_view heading;
    RE2::Consume(&text, *kHeading, &heading);
    return heading;
  }

  // Returns false unless the indices in `heading` exceed those of the previous heading of its kind.
  // They restart under a new heading of an outer kind, as channels do in each batch.
  bool AddHeading(std::string_view heading) {
    static constexpr LazyRE2 kIndex = {R"((\d{1,9}))"};
    Level level;
    for (const char c : heading) {
      if (absl::ascii_isalpha(c)) level.kind += c;
    }
    for (int64_t index = 0; RE2::FindAndConsume(&heading, *kIndex, &index);)
      level.indices.push_back(index);
    const auto previous = std::ranges::find(levels_, level.kind, &Level::kind);
    const bool is_in_order = previous == levels_.end() || previous->indices < level.indices;
    levels_.erase(previous, levels_.end());
    levels_.push_back(std::move(level));
    return is_in_order && levels_.size() <= kMaxRank;
  }

 private:
  struct Level {
    std::string kind;
    Shape indices;
  };

  std::vector<Level> levels_;  // The outermost first.
};

class TextScanner {
 public:
  explicit TextScanner(std::string_view text) : locator_(text) {}

  absl::Status ScanLine(std::string_view line) {
    const LogLine log_line = SplitLogPrefix(line);
    if (log_line.has_prefix && log_line.source != source_) {
      if (IsUnrelatedMessage(log_line)) return absl::OkStatus();
      source_ = log_line.source;
      can_continue_list_ = false;
    }
    // The header of logcat -v long follows a blank line, which does not separate channels.
    if (log_line.has_prefix && log_line.message.empty()) {
      if (separator_ == RowSeparator::kBlankLine) separator_ = RowSeparator::kNone;
      return absl::OkStatus();
    }
    return ScanMessage(log_line.message);
  }

  absl::StatusOr<ScannedText> Finish() && {
    if (!brackets_.is_open()) return std::move(result_);
    return locator_.MakeError(result_.lists.back().numbers.back().text,
                              "a bracket is never closed; the dump may be truncated");
  }

 private:
  // Whether another logger wrote `log_line`, with no numbers, between the lines of a list.
  bool IsUnrelatedMessage(const LogLine& log_line) const {
    // logcat's "chatty" messages replace repeated lines.
    if ((!can_continue_list_ && !brackets_.is_open()) || log_line.message.empty() ||
        log_line.source.contains("chatty") || log_line.message.contains(']'))
      return false;
    TextScanner scanner(log_line.message);
    return scanner.ScanMessage(log_line.message).ok() && scanner.result_.lists.empty() &&
           scanner.result_.labelled_numbers.empty();
  }

  absl::Status ScanMessage(std::string_view message) {
    static constexpr LazyRE2 kRule = {R"((?:[-=*#_~+|:,;"\s]|─)*)"};
    static constexpr LazyRE2 kScaleFactor = {R"(\s*[\d.e+-]+ \*\s*)"};
    line_ = rest_ = message;
    if (!brackets_.is_open()) {
      if (RE2::FullMatch(message, *kScaleFactor))
        return locator_.MakeError(
            message,
            "the values below have a common scale factor; print each value in a loop instead");
      if (RE2::FullMatch(message, *kRule)) {
        const bool is_blank = message.find_first_not_of(" \t\r,;\"") == std::string_view::npos;
        separator_ =
            std::max(separator_, is_blank ? RowSeparator::kBlankLine : RowSeparator::kRule);
        return absl::OkStatus();
      }
      ABSL_RETURN_IF_ERROR(ScanHeading());
    }
    StartLabel();
    text_after_row_ = {};
    while (SkipSeparators(rest_), !rest_.empty())
      ABSL_RETURN_IF_ERROR(brackets_.is_open() ? ScanInsideBrackets() : ScanOutsideBrackets());
    return absl::OkStatus();
  }

  absl::Status ScanHeading() {
    const std::string_view heading = HeadingTracker::ConsumeHeading(rest_);
    if (heading.empty()) return absl::OkStatus();
    if (!can_continue_list_ && separator_ != RowSeparator::kHeading) headings_ = {};
    separator_ = RowSeparator::kHeading;
    line_ = rest_;
    if (headings_.AddHeading(heading) || !can_continue_list_) return absl::OkStatus();
    return locator_.MakeError(heading, QuoteExcerpt(heading) + " is repeated or out of order");
  }

  void StartLabel() {
    label_start_ = rest_.begin();
    label_has_word_ = false;
  }

  std::string_view GetLabel(std::string_view next_text) const {
    return label_has_word_ ? std::string_view(label_start_, next_text.begin()) : std::string_view();
  }

  // Records `word` as log text, which ends the list before it.
  void AddLogText(std::string_view word) {
    if (!result_.lists.empty() && result_.lists.back().next_word.empty())
      result_.lists.back().next_word = word;
    label_has_word_ = true;
    can_continue_list_ = false;
    separator_ = RowSeparator::kNone;
    pending_bracket_count_ = 0;
  }

  absl::Status ScanOutsideBrackets() {
    const std::string_view word = GetFirstWord(rest_);
    NumberRun run = ConsumeNumberRun(rest_);
    if (!run.numbers.empty() || !run.invalid_words.empty()) return ScanRun(word, std::move(run));
    rest_.remove_prefix(word.size());
    if (IsOpeningBracket(word)) {
      if (pending_bracket_count_++ == 0) pending_label_ = GetLabel(word);
    } else if (!IsParenthesis(word)) {
      AddLogText(word);
    }
    return absl::OkStatus();
  }

  // Classifies `run`, which starts with `first_word` outside any list.
  absl::Status ScanRun(std::string_view first_word, NumberRun run) {
    const std::string_view next_word = GetNextWord(rest_);
    const bool is_parenthesized =
        next_word == ")" &&
        absl::StripTrailingAsciiWhitespace(std::string_view(line_.begin(), first_word.begin()))
            .ends_with('(');
    const bool is_closed = is_parenthesized || IsClosingBracket(next_word);
    const bool has_word_after = !next_word.empty() && !is_closed && next_word != ")";

    if (IsPartOfLabel(first_word, run, is_closed)) {
      AddLogText(first_word);
      return absl::OkStatus();
    }
    // A single number is a list only if it has brackets, a comma or a line to itself.
    bool is_list = IsListOfValues(run);
    if (pending_bracket_count_ > 0) {
      is_list |= !has_word_after && (!run.numbers.empty() || IsEllipsis(run.invalid_words.front()));
    } else {
      is_list |= !label_has_word_ && text_after_row_.empty() && !has_word_after;
      is_list |= rest_.starts_with(',') && (is_parenthesized || !label_has_word_);
    }
    if (!is_list) return AddLabelledNumber(first_word, run);
    if (!run.invalid_words.empty()) return locator_.MakeNotANumberError(run.invalid_words.front());
    if (pending_bracket_count_ > 0) return StartBracketedList(run.numbers);
    if (next_word == "]") return MakeUnopenedBracketError();
    AddRow(first_word, run.numbers, is_parenthesized);
    return absl::OkStatus();
  }

  // Whether `run` is an index or a size in a label: "output 0:", "y[2, 3] =" or "App[4321]".
  bool IsPartOfLabel(std::string_view first_word, const NumberRun& run, bool is_closed) const {
    if (IsListOfValues(run) ? !ConvertToShape(run.numbers)
                            : !std::ranges::all_of(run.numbers, IsIntegerLiteral))
      return false;
    std::string_view after = rest_;
    SkipSeparators(after);
    after.remove_prefix(is_closed ? 1 : 0);
    after = absl::StripLeadingAsciiWhitespace(after);
    if (after.starts_with(':') || after.starts_with('=')) return true;
    const std::string_view before(line_.begin(), first_word.begin());
    return is_closed && run.numbers.size() == 1 && label_has_word_ && before.size() > 1 &&
           before.ends_with('[') &&
           (absl::ascii_isalnum(before.end()[-2]) || before.end()[-2] == ']');
  }

  absl::Status AddLabelledNumber(std::string_view first_word, const NumberRun& run) {
    const std::string_view after = absl::StripLeadingAsciiWhitespace(rest_);
    const bool has_unit = !after.empty() && absl::ascii_isalpha(after.front());
    if (run.numbers.size() == 1 && !has_unit) {
      // As in "1, 2, x3, 4".
      if (!text_after_row_.empty()) return locator_.MakeNotANumberError(text_after_row_);
      result_.labelled_numbers.push_back({GetLabel(first_word), run.numbers.front()});
    }
    AddLogText(first_word);
    return absl::OkStatus();
  }

  // Returns the last list if `label` and `enclosure` allow more numbers in it, else a new list.
  NumberList& GetOrStartList(std::string_view label, NumberList::Enclosure enclosure) {
    const bool is_continuation =
        can_continue_list_ && label.empty() && text_after_row_.empty() &&
        result_.lists.back().enclosure == enclosure &&
        (enclosure == NumberList::Enclosure::kNone || separator_ == RowSeparator::kHeading);
    if (!is_continuation) result_.lists.push_back({.label = label, .enclosure = enclosure});
    return result_.lists.back();
  }

  void AddRow(std::string_view first_word, const std::vector<PrintedNumber>& numbers,
              bool is_parenthesized) {
    using enum NumberList::Enclosure;
    NumberList& list =
        GetOrStartList(GetLabel(first_word), is_parenthesized ? kParentheses : kNone);
    list.rows.push_back({line_, list.numbers.size(), numbers.size(), separator_});
    list.numbers.insert(list.numbers.end(), numbers.begin(), numbers.end());
    separator_ = RowSeparator::kNone;
    can_continue_list_ = list.label.empty();
    if (!is_parenthesized) text_after_row_ = GetNextWord(rest_);
    StartLabel();
  }

  absl::Status StartBracketedList(const std::vector<PrintedNumber>& numbers) {
    NumberList& list = GetOrStartList(pending_label_, NumberList::Enclosure::kBrackets);
    list.numbers.insert(list.numbers.end(), numbers.begin(), numbers.end());
    brackets_ = {};
    for (; pending_bracket_count_ > 0; --pending_bracket_count_) {
      if (!brackets_.OpenBracket()) return MakeRaggedBracketsError();
    }
    brackets_.AddNumbers(numbers.size());
    return absl::OkStatus();
  }

  absl::Status ScanInsideBrackets() {
    NumberList& list = result_.lists.back();
    const NumberRun run = ConsumeNumberRun(rest_);
    if (!run.invalid_words.empty()) return locator_.MakeNotANumberError(run.invalid_words.front());
    if (!run.numbers.empty()) {
      list.numbers.insert(list.numbers.end(), run.numbers.begin(), run.numbers.end());
      return brackets_.AddNumbers(run.numbers.size()) ? absl::OkStatus()
                                                      : MakeRaggedBracketsError();
    }
    const std::string_view word = GetFirstWord(rest_);
    rest_.remove_prefix(word.size());
    if (!IsOpeningBracket(word) && !IsClosingBracket(word))
      return locator_.MakeNotANumberError(word);
    if (!(IsOpeningBracket(word) ? brackets_.OpenBracket() : brackets_.CloseBracket()))
      return MakeRaggedBracketsError();
    if (brackets_.is_open()) return absl::OkStatus();

    if (rest_.starts_with(']')) return MakeUnopenedBracketError();
    if (!list.bracket_shape.empty() && list.bracket_shape != brackets_.shape())
      return MakeRaggedBracketsError();
    list.bracket_shape = brackets_.shape();
    can_continue_list_ = true;
    separator_ = RowSeparator::kNone;
    StartLabel();
    return absl::OkStatus();
  }

  absl::Status MakeRaggedBracketsError() const {
    return locator_.MakeError(line_, "the brackets do not make one rectangular array");
  }

  absl::Status MakeUnopenedBracketError() const {
    return locator_.MakeError(line_, "a bracket is never opened; the dump may be truncated");
  }

  LineLocator locator_;
  ScannedText result_;

  // The state of the current line.
  std::string_view line_;
  std::string_view rest_;  // The part of `line_` that is not yet scanned.
  std::string_view::iterator label_start_ = {};
  bool label_has_word_ = false;
  std::string_view text_after_row_;  // The first word after a row with no brackets.

  // The state that carries over to the next line.
  std::string source_;
  bool can_continue_list_ = false;  // Only separators follow the last list.
  RowSeparator separator_ = RowSeparator::kNone;
  HeadingTracker headings_;
  // Opening brackets start a list only if a number follows them.
  size_t pending_bracket_count_ = 0;
  std::string_view pending_label_;
  BracketTracker brackets_;
};

}  // namespace

absl::StatusOr<ScannedText> ScanText(std::string_view text) {
  TextScanner scanner(text);
  for (const std::string_view line : absl::StrSplit(text, '\n'))
    ABSL_RETURN_IF_ERROR(scanner.ScanLine(line));
  return std::move(scanner).Finish();
}

}  // namespace verifyop::files
