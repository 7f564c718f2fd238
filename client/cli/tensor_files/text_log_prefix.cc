#include "client/cli/tensor_files/text_log_prefix.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "re2/re2.h"

namespace verifyop::files {
namespace {

// The first pattern that matches is used, so each precedes those that match only a part of it.
constexpr std::array kLogPrefixPatterns = {
    // logcat -v threadtime: "01-08 10:42:16.123  4321  4350 D Tag     :"
    R"($LOGCAT_TIME +(?:\w+ +)?\d+ +\d+ $PRIORITY .*?:)",
    // logcat -v time, brief or tag, and Android Studio's old format: "D/Tag     ( 4321):"
    R"((?:$LOGCAT_TIME +)?(?:\d+-\d+/\S+ )?$PRIORITY/.*?(?:\([\w: ]*\))?:)",
    // logcat -v thread or process: "D( 4321: 4350)"
    R"($PRIORITY\([\w: ]{4,}\d\))",
    // logcat -v long: "[ 01-08 10:42:16.123  4321: 4350 D/Tag      ]"
    R"(\[ +$LOGCAT_TIME [^\]]* $PRIORITY/.*\])",
    // Android Studio: "2027-01-08 10:42:16.123  4321-4350  Tag  com.example  D"
    R"($TIME +(?:\d+-\d+ .*? )?$PRIORITY(?: |$))",
    // glog, Abseil, TensorFlow and ExecuTorch: "I0108 10:42:16.123456  4321 test.cc:57]"
    R"((?:$TIME: )?[IWEF]\d* [\d:. ]*\S+:\d+\])",
    // `log show`: "2027-01-08 10:42:16.123456+0100 0x1590e Default 0x0 4321 0 App: (Library)"
    R"($TIME +0x\w+ +\w+ +0x\w+ +\d+ +\d+ +[^:]+:(?: \(\S+\))?)",
    // NSLog and os_log in Xcode: "2027-01-08 10:42:16.123456+0100 App[4321:98765]"
    R"($TIME +[^\[\]:,=]+\[\d+:[\da-f]+\](?: \(\S+\))?)",
    // syslog: "Jan  8 10:42:16 iPhone App(Library)[4321] <Notice>:"
    R"($TIME +[^\[\]:,=]+\[\d\d+\](?: <\w+>)?:(?: \(\S+\))?)",
    // ONNX Runtime: "[I:onnxruntime:, test.cc:57 Run]"
    R"(\[[VIWEF]:[^\]]*\])",
    // A severity: "INFO:" or "- name - INFO -"
    R"($LEVEL:|(?:- [A-Za-z_]\S* )?- $LEVEL -)",
    R"($TIME:?)",
    R"(\[$TIME\])",
    R"($DATE)",
    // A tag or source location: "[INFO]", "[test.cc:57]" or "test.cc:57:"
    R"(\[[A-Za-z_][\w.:/-]*\]:?)",
    R"([\w./-]+\.[a-z]{1,5}:\d+:?)",
};

std::string MakeLogPrefixPattern() {
  // White space follows every prefix but that of Python's logging, "INFO:root:".
  std::string pattern = absl::StrCat(" *(?:(?:", absl::StrJoin(kLogPrefixPatterns, "|"),
                                     R"()(?:\s|$)|$LEVEL:[A-Za-z_][\w.]*:))");
  absl::StrReplaceAll({{"$LOGCAT_TIME", R"((?:$TIME(?: [+-]\d{4}| [A-Z]{3,4})?|\d+\.\d{3,9}))"},
                       {"$PRIORITY", "[VDIWEFA]"},
                       {"$LEVEL", "(?:VERBOSE|DEBUG|INFO|WARNING|ERROR)"}},
                      &pattern);
  absl::StrReplaceAll({{"$TIME", R"((?:(?:$DATE|\d\d-\d\d|[A-Z][a-z]{2} +\d\d?)[ T])?)"
                                 R"(\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)"}},
                      &pattern);
  absl::StrReplaceAll({{"$DATE", R"(\d{4}[-/]\d\d[-/]\d\d)"}}, &pattern);
  return pattern;
}

}  // namespace

LogLine SplitLogPrefix(std::string_view line) {
  static const absl::NoDestructor<RE2> kPrefix(MakeLogPrefixPattern(), RE2::Latin1);
  static constexpr LazyRE2 kOneElementList = {R"((?i) *\[(?:nan|inf|infinity|true|false)\])"};
  static constexpr LazyRE2 kProcessFormat = {R"([VDIWEFA]\([\w: ]+\) .*(  \([^()]*\)))",
                                             RE2::Latin1};
  constexpr int kMaxPrefixCount = 6;

  LogLine log_line = {.message = line};
  for (int i = 0; i < kMaxPrefixCount; ++i) {
    std::string_view rest = log_line.message;
    if (!RE2::Consume(&rest, *kPrefix)) break;
    if (std::string_view copy = log_line.message; RE2::Consume(&copy, *kOneElementList)) break;
    log_line.has_prefix = true;
    log_line.message = rest;
  }
  if (!log_line.has_prefix) return log_line;

  const auto append_letters = [&](std::string_view text) {
    std::ranges::copy_if(text, std::back_inserter(log_line.source), absl::ascii_isalpha);
  };
  append_letters(line.substr(0, line.size() - log_line.message.size()));
  // logcat -v process puts the tag after the message.
  if (std::string_view tag; RE2::FullMatch(line, *kProcessFormat, &tag)) {
    log_line.message.remove_suffix(std::min(tag.size(), log_line.message.size()));
    append_letters(tag);
  }
  return log_line;
}

}  // namespace verifyop::files
