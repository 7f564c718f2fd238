// Matches a path against many shell patterns without trying each one.

#ifndef VERIFYOP_CLIENT_CLI_REPORTS_PATH_PATTERN_INDEX_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_PATH_PATTERN_INDEX_H_

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace verifyop::cli {

// Indexes each pattern by its rarest literal substring, which every matching path must contain.
class PathPatternIndex {
 public:
  explicit PathPatternIndex(std::vector<std::string> patterns);

  // Returns the indices of the patterns that match, or equal, the last components of `path`.
  std::vector<size_t> FindMatches(const std::string& path) const;

 private:
  std::vector<std::string> patterns_;
  std::map<std::string, std::vector<size_t>, std::less<>> patterns_by_literal_;
  std::set<size_t> literal_lengths_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_PATH_PATTERN_INDEX_H_
