#include "server/judge/verdict_rules.h"

#include <optional>
#include <vector>

#include "gtest/gtest.h"
#include "server/verify/verify.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

// Returns the verdict of `actual`, as the Neg of [1, 2], after the rules for `context`.
Verdict GetVerdictAfterRules(const VerdictContext& context, const Tensor& actual) {
  const Request request = MakeRequest({"onnx", "Neg"}, {MakeF32({2}, {1, 2})}, actual);
  VerificationResult result = RunVerification(request, GetCpuOnlyResources()).value();
  OutputReport& report = result.report.outputs[0];
  EXPECT_TRUE(ApplyVerdictRules(context, actual, result.judgements[0], report).ok());
  return report.verdict;
}

TEST(VerdictRulesTest, UnreconciledReferencesOverrideValuesButNotShapes) {
  const VerdictContext context = {.references_reconciled = false};
  EXPECT_EQ(GetVerdictAfterRules({}, MakeF32({2}, {-1, -2})), Verdict::kMatch);
  EXPECT_EQ(GetVerdictAfterRules(context, MakeF32({2}, {-1, -2})), Verdict::kInconclusive);
  EXPECT_EQ(GetVerdictAfterRules(context, MakeF32({2}, {1, 2})), Verdict::kInconclusive);
  EXPECT_EQ(GetVerdictAfterRules(context, MakeF32({1}, {-1})), Verdict::kMismatch);
}

TEST(VerdictRulesTest, AmbiguousSpecOverridesMatchButNotMismatch) {
  const VerdictContext context = {.ambiguity = VerdictContext::Ambiguity{"reason", 2, "crops"}};
  EXPECT_EQ(GetVerdictAfterRules(context, MakeF32({2}, {-1, -2})), Verdict::kInconclusive);
  EXPECT_EQ(GetVerdictAfterRules(context, MakeF32({2}, {1, 2})), Verdict::kMismatch);
}

TEST(VerdictRulesTest, ConfirmedFaultOverridesMatchAndImprecise) {
  using enum Verdict;
  for (const Verdict verdict : {kMatch, kImprecise, kMismatch, kInconclusive, kNotJudged}) {
    OutputReport report = {.verdict = verdict};
    ApplyConfirmedFaultRule(report);
    EXPECT_EQ(report.verdict, verdict == kMatch || verdict == kImprecise ? kMismatch : verdict);
  }
}

TEST(VerdictRulesTest, AggregateSkipsOnlyOutputsThatWereNotSent) {
  const OutputReport matching = {.was_sent = true, .verdict = Verdict::kMatch};
  const OutputReport shape_only = {.was_sent = true};
  EXPECT_EQ(AggregateVerdicts(std::vector{OutputReport()}), Verdict::kNotJudged);
  EXPECT_EQ(AggregateVerdicts(std::vector{OutputReport(), matching}), Verdict::kMatch);
  EXPECT_EQ(AggregateVerdicts(std::vector{shape_only, matching}), Verdict::kNotJudged);
}

}  // namespace
}  // namespace verifyop::core
