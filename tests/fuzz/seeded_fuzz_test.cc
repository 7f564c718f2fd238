// Runs the fuzzer without coverage feedback. The corpus holds, for each operator or stage of a
// sweep, the last request that was answered.

#include <iterator>
#include <map>
#include <random>
#include <string>
#include <string_view>

#include "gtest/gtest.h"
#include "tests/fuzz/fuzzing.h"

namespace verifyop::test {
namespace {

// Fuzzes the RPC of the input `prefix`, and expects at least `min_corpus_size` kinds of answer.
void RunSeededFuzzer(std::string_view prefix, int request_count, size_t min_corpus_size) {
  std::mt19937_64 random(1);
  std::map<std::string, std::string> parents = {{"", std::string(prefix)}};
  int answered_count = 0;
  for (int i = 0; i < request_count; ++i) {
    const auto parent = std::next(parents.begin(), static_cast<int64_t>(random() % parents.size()));
    std::string bytes = MutateRequest(parent->second, random());
    if (i % 8 == 0) bytes[random() % bytes.size()] = static_cast<char>(random());
    const FuzzResult result = RunRequest(bytes);
    EXPECT_EQ(result.violation, "") << DescribeRequest(bytes);
    if (result.op.empty()) continue;
    parents[result.op] = bytes;
    ++answered_count;
  }
  EXPECT_GT(answered_count, request_count / 20);
  EXPECT_GE(parents.size(), min_corpus_size);
}

TEST(SeededFuzzTest, RequestsReturnVerdictOrRejection) { RunSeededFuzzer("", 8000, 11); }

TEST(SeededFuzzTest, SweepRequestsReturnValidStateOrRejection) {
  RunSeededFuzzer(kSweepPrefix, 800, 20);
}

}  // namespace
}  // namespace verifyop::test
