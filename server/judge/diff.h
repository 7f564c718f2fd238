// Error metrics between two tensors.

#ifndef VERIFYOP_SERVER_JUDGE_DIFF_H_
#define VERIFYOP_SERVER_JUDGE_DIFF_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "engines/arithmetic.h"
#include "engines/simd_loops.h"
#include "engines/tensor.h"

namespace verifyop::core {

// The fields of ElementDiff and Diff are described in the proto.
struct ElementDiff {
  Shape index;
  double actual = 0;
  double expected = 0;
  double allowed = 0;
};

struct Diff {
  int64_t elements = 0;
  int64_t outside_allowance = 0;
  int64_t nan_disagreements = 0;
  int64_t infinity_disagreements = 0;
  int64_t overflowed_elements = 0;
  double max_abs_error = 0;
  double mean_abs_error = 0;
  double max_rel_error = 0;
  double max_ulp = 0;
  double rmse = 0;
  double nmse = 0;
  double cosine = 1;
  double snr_db = 0;
  double psnr_db = 0;
  double max_error_over_allowance = 0;
  std::vector<ElementDiff> worst;

  // What the means and ratios above derive from. It excludes NaN and infinity.
  struct Totals {
    int64_t finite_count = 0;
    double errors = 0;
    double error_squares = 0;
    double actual_squares = 0;
    double expected_squares = 0;
    double products = 0;
    double peak = 0;
  } totals;
};

// Adds `part`, which compares other elements, to `diff`.
void MergeDiff(const Diff& part, Diff& diff);

// A Diff and the additional statistics that the verdict needs.
struct TensorComparison {
  Diff diff;
  std::vector<int64_t> worst_indices;  // The flat indices of diff.worst.
  double squared_ratio_sum = 0;        // The sum of (error / allowance)^2.
  int64_t nonzero_count = 0;           // The number of nonzero expected elements.
  double peak = 0;                     // The largest expected magnitude.
  double rms = 0;                      // The RMS of the expected elements.
  double relative_allowance = 0;       // The RMS of the allowances, divided by that of the values.
};

// Records `count` more overflowed elements in `diff`. Its sums skip them, so its cosine and SNR
// would show a perfect agreement.
void AddOverflowedElements(int64_t count, Diff& diff);

// Returns whether a few errors are many times the RMS of the rest, in units of their allowances.
// That indicates a fault, since low-precision arithmetic distributes its error evenly.
bool HasIsolatedOutliers(const TensorComparison& comparison);

// Returns |actual - expected|. Equal values and two NaNs differ by 0, as does an infinite `actual`
// if `expected` may overflow `storage_format`. Any other non-finite pair differs by infinity.
double ComputeAbsError(double actual, double expected, double allowed,
                       const FloatFormat& storage_format);

// Returns error / allowed, or 0 if `error` is 0 or `allowed` is infinite.
inline double ComputeErrorRatio(double error, double allowed) {
  return error == 0 || std::isinf(allowed) ? 0 : error / allowed;
}

// Compares tensors of equal size in one pass. ULPs are measured in `result_format`.
// `allowance_cost` is the approximate operation count to read one element of `allowance`.
TensorComparison CompareTensors(const Tensor& actual, const Tensor& expected,
                                const Tensor& allowance, const FloatFormat& result_format,
                                const FloatFormat& storage_format, int64_t allowance_cost = 1);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_DIFF_H_
