#include "client/cli/reports/path_pattern_index.h"

#include <fnmatch.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_split.h"

namespace verifyop::cli {
namespace {

// Returns the substrings between the wildcards of `pattern`: at least one, which may be empty.
std::vector<std::string> ListPatternLiterals(std::string pattern) {
  const size_t open = pattern.find('[');
  const size_t close = pattern.rfind(']');
  if (close != std::string::npos && open < close) pattern.replace(open, close - open + 1, "*");
  std::vector<std::string> literals =
      absl::StrSplit(pattern, absl::ByAnyChar("*?\\"), absl::SkipEmpty());
  if (literals.empty()) literals.emplace_back();
  return literals;
}

bool MatchesLastComponents(const std::string& pattern, const std::string& path) {
  for (size_t start = 0;; ++start) {
    const char* suffix = path.c_str() + start;
    if (pattern == suffix || fnmatch(pattern.c_str(), suffix, FNM_PATHNAME) == 0) return true;
    start = path.find('/', start);
    if (start == std::string::npos) return false;
  }
}

}  // namespace

PathPatternIndex::PathPatternIndex(std::vector<std::string> patterns)
    : patterns_(std::move(patterns)) {
  std::map<std::string, int> literal_counts;
  for (const std::string& pattern : patterns_) {
    for (const std::string& literal : ListPatternLiterals(pattern)) ++literal_counts[literal];
  }
  for (size_t index = 0; index < patterns_.size(); ++index) {
    const std::string rarest = std::ranges::min(
        ListPatternLiterals(patterns_[index]), {}, [&](const std::string& literal) {
          return std::pair(literal_counts[literal], -std::ssize(literal));
        });
    patterns_by_literal_[rarest].push_back(index);
    literal_lengths_.insert(rarest.size());
  }
}

std::vector<size_t> PathPatternIndex::FindMatches(const std::string& path) const {
  std::set<const std::vector<size_t>*> buckets;
  for (const size_t length : literal_lengths_) {
    for (size_t start = 0; start + length <= path.size(); ++start) {
      const auto found = patterns_by_literal_.find(std::string_view(path).substr(start, length));
      if (found != patterns_by_literal_.end()) buckets.insert(&found->second);
    }
  }
  std::vector<size_t> matches;
  for (const std::vector<size_t>* bucket : buckets) {
    for (const size_t index : *bucket) {
      if (MatchesLastComponents(patterns_[index], path)) matches.push_back(index);
    }
  }
  std::ranges::sort(matches);
  return matches;
}

}  // namespace verifyop::cli
