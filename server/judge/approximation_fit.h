// Decides whether an output's error looks like that of an undeclared approximation.

#ifndef VERIFYOP_SERVER_JUDGE_APPROXIMATION_FIT_H_
#define VERIFYOP_SERVER_JUDGE_APPROXIMATION_FIT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/arithmetic.h"
#include "engines/tensor.h"
#include "server/judge/diff.h"
#include "server/judge/expectation.h"
#include "tensor/approximation.h"

namespace verifyop::core {

// The later layers of a deep program spread every error evenly. One with a larger relative RMS than
// this is more likely a fault than an approximation.
inline constexpr double kMaxDeepApproximationError = kF16.roundoff;

// Returns the sets of undeclared approximations that may explain `comparison`, the output's
// comparison with `expectation`. Those with the smallest errors come first.
std::vector<ApproximationSet> ListCandidateApproximations(const ExpectedOutput& expectation,
                                                          const TensorComparison& comparison);

// Returns false if a sample of `actual` already rules out the approximations `added` in
// `precision`.
bool MayShowApproximations(const ExpectedOutput& expectation, const Tensor& actual,
                           Precision precision, const ApproximationSet& added);

// `expectation` includes approximations, and `actual` is within its allowances. Returns whether the
// error has their size and form.
absl::StatusOr<bool> ResemblesApproximations(const ExpectedOutput& expectation,
                                             const Tensor& actual);

// Returns a noun phrase, such as "a Winograd or FFT convolution".
std::string DescribeApproximations(const ApproximationSet& approximations);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_APPROXIMATION_FIT_H_
