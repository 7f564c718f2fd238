// The assertion that the tests of diagnosis share.

#ifndef VERIFYOP_TESTS_SERVER_DIAGNOSE_EXPECT_FINDING_H_
#define VERIFYOP_TESTS_SERVER_DIAGNOSE_EXPECT_FINDING_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "tests/core_support/checks.h"

namespace verifyop::core {

// Expects a MISMATCH whose first finding has `kind` and contains `expected_summary`.
inline Finding ExpectFirstFinding(const Report& report, FindingKind kind,
                                  const std::string& expected_summary) {
  EXPECT_EQ(report.verdict, Verdict::kMismatch) << expected_summary << "\n" << report;
  const Finding first = report.findings.empty() ? Finding() : report.findings[0];
  EXPECT_EQ(first.kind, kind) << report;
  EXPECT_THAT(first.summary, ::testing::HasSubstr(expected_summary));
  return first;
}

}  // namespace verifyop::core

#endif  // VERIFYOP_TESTS_SERVER_DIAGNOSE_EXPECT_FINDING_H_
