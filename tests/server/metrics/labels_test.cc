#include "server/metrics/labels.h"

#include <string>

#include "gtest/gtest.h"

namespace verifyop::server {
namespace {

constexpr LabelLimiter::PoolFractions kEqualPools = {0.3, 0.3, 0.3};

// Returns the device and operator labels of a check, as "device/op".
std::string RecordCheck(LabelLimiter& limiter, const std::string& device, const std::string& op,
                        bool failed) {
  const Labels labels = limiter.LimitLabels(
      {{{"device", device}}, {{"op", op}}, {{"verdict", failed ? "MISMATCH" : "MATCH"}}}, failed);
  EXPECT_EQ(labels.at("verdict"), failed ? "MISMATCH" : "MATCH");
  return labels.at("device") + "/" + labels.at("op");
}

TEST(LabelTruncationTest, TruncatesAtUtf8Boundary) {
  EXPECT_EQ(TruncateUtf8("小米 14", 5), "小");
  EXPECT_EQ(TruncateUtf8("小米 14", 6), "小米");
  EXPECT_EQ(TruncateUtf8("小米 14", 80), "小米 14");
}

TEST(LabelLimiterTest, OverflowOfOneLabelDoesNotAffectOthers) {
  LabelLimiter limiter({.max_values = 1}, kEqualPools, 1);
  limiter.LimitLabels({{{"device", "a"}, {"version", "1"}}}, false);
  EXPECT_EQ(limiter.LimitLabels({{{"device", "a"}, {"version", "2"}}}, false),
            (Labels{{"device", "a"}, {"version", "(other)"}}));
}

TEST(LabelLimiterTest, PassesLoseOperatorAndThenDevice) {
  LabelLimiter limiter({.max_sets = 1}, kEqualPools, 1);
  EXPECT_EQ(RecordCheck(limiter, "a", "Conv", false), "a/Conv");
  EXPECT_EQ(RecordCheck(limiter, "a", "Gemm", false), "a/(other)");
  EXPECT_EQ(RecordCheck(limiter, "b", "Gemm", false), "(other)/(other)");
  EXPECT_EQ(RecordCheck(limiter, "a", "Conv", false), "a/Conv");
}

TEST(LabelLimiterTest, FailureAndItsLaterPassesKeepLabelsAfterPassesReachEveryLimit) {
  LabelLimiter limiter({.max_values = 2, .max_sets = 2}, kEqualPools, 1);
  for (const char* device : {"a", "b", "c", "d"}) RecordCheck(limiter, device, "Conv", false);
  EXPECT_EQ(RecordCheck(limiter, "d", "Conv", true), "d/Conv");
  EXPECT_EQ(RecordCheck(limiter, "d", "Conv", false), "d/Conv");
}

}  // namespace
}  // namespace verifyop::server
