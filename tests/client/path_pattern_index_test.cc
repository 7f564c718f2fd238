#include "client/cli/reports/path_pattern_index.h"

#include <fnmatch.h>

#include <cstddef>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "gtest/gtest.h"

namespace verifyop::cli {
namespace {

std::string DrawText(std::string_view alphabet, std::mt19937& random) {
  std::string text(1 + (random() % 7), ' ');
  for (char& c : text) c = alphabet[random() % alphabet.size()];
  return text;
}

bool MatchesAnySuffix(const std::string& pattern, const std::string& path) {
  const size_t slash = path.find('/');
  return pattern == path || fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME) == 0 ||
         (slash != std::string::npos && MatchesAnySuffix(pattern, path.substr(slash + 1)));
}

TEST(PathPatternIndexTest, AgreesWithTryingEveryPattern) {
  std::mt19937 random(1);
  std::vector<std::string> patterns(500);
  for (std::string& pattern : patterns) pattern = DrawText("aaabbb/**?[]!-\\", random);
  const PathPatternIndex index(patterns);
  size_t match_count = 0;
  for (size_t round = 0; round < 1000; ++round) {
    const std::string path = round < patterns.size() ? patterns[round] : DrawText("aabb/-", random);
    std::vector<size_t> expected;
    for (size_t i = 0; i < patterns.size(); ++i) {
      if (MatchesAnySuffix(patterns[i], path)) expected.push_back(i);
    }
    ASSERT_EQ(index.FindMatches(path), expected) << path;
    match_count += expected.size();
  }
  EXPECT_GT(match_count, 5000);
}

}  // namespace
}  // namespace verifyop::cli
