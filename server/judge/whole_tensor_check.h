// The whole-tensor test. An allowance is several standard deviations wide, and grows with each step
// of an operator, so a fault can pass at every element and still be plain in the mean.

#ifndef VERIFYOP_SERVER_JUDGE_WHOLE_TENSOR_CHECK_H_
#define VERIFYOP_SERVER_JUDGE_WHOLE_TENSOR_CHECK_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "engines/tensor.h"
#include "server/judge/diff.h"
#include "server/judge/expectation.h"

namespace verifyop::core {

// No MATCH has a larger relative RMS error, whatever rounding can produce.
inline constexpr double kMaxMatchError = 0.05;

enum class WholeTensorOutcome : uint8_t {
  kPassed,
  kUnexplainedDrift,  // Rounding can produce the error, but no usual kernel does.
  kAboveMaxError,     // Rounding can produce the error, but it exceeds kMaxMatchError.
  kAboveNoiseFloor,   // The error is larger, or more systematic, than rounding can produce.
  kFault,             // A specific fault predicts most of the error.
  kOffByOne,          // Too many quantized results are off by one step.
};

// Errors are RMS values, relative to the RMS of the reference.
struct WholeTensorResult {
  WholeTensorOutcome outcome = WholeTensorOutcome::kPassed;
  std::string reason;  // Empty for kPassed.
  double error = 0;
  double error_limit = kMaxMatchError;  // Every larger error fails.
  double noise = 0;                     // The part of the error that may be rounding.
  bool matches_simulated_kernel = false;

  bool is_within_noise_floor() const { return outcome <= WholeTensorOutcome::kAboveMaxError; }
};

// `comparison` is that of `actual` with `expectation`. Passes an output to which the test does not
// apply: an exact result, an index, or one with a caller's tolerance.
absl::StatusOr<WholeTensorResult> CheckWholeTensor(const ExpectedOutput& expectation,
                                                   const Tensor& actual,
                                                   const TensorComparison& comparison);

// Returns whether `actual` shows the format of `precision`, which may be coarser than that of
// `expectation`. It costs one run of the program, and no simulation.
absl::StatusOr<bool> MayHavePrecision(Precision precision, const ExpectedOutput& expectation,
                                      const Tensor& actual, const TensorComparison& comparison);

enum class RoundingFit : uint8_t {
  kNone,
  kAmbiguous,  // Rounding can give this error, but it is systematic, as a wrong function's is.
  kTypical,    // The error is about as large as rounding's, and has no structure.
};

// Compares the error of `actual` with the rounding of the precision of `expectation`.
absl::StatusOr<RoundingFit> ClassifyRoundingFit(const ExpectedOutput& expectation,
                                                const Tensor& actual,
                                                const TensorComparison& comparison);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_WHOLE_TENSOR_CHECK_H_
