// The difference between an output and its reference, next to that of simulated correct kernels.
// docs/allowance.md derives the limits.

#ifndef VERIFYOP_SERVER_JUDGE_RESIDUAL_H_
#define VERIFYOP_SERVER_JUDGE_RESIDUAL_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/program/simulation.h"
#include "engines/tensor.h"
#include "server/judge/diff.h"
#include "server/judge/expectation.h"

namespace verifyop::core {

// A real kernel may have this multiple of a simulated kernel's error: twice for an unfavourable
// summation order, and once more for operations that the simulation leaves out.
inline constexpr double kNoiseFloorFactor = 3;

// Returns the relative RMS error that is accepted without a simulation.
double GetBaseErrorLimit(const ExpectedOutput& expectation);

// A pattern in the residual that rounding does not produce.
struct ResidualStructure {
  std::string description;  // "a scale"
  // The relative RMS of the part that the pattern predicts, and of the rest.
  double explained = 0;
  double remaining = 0;
};

// Covers a small output in full, and a sample of a large one. It skips NaN and infinity. Errors
// are RMS values, relative to the RMS of the reference.
class Residual {
 public:
  // Computes the reference on operands that are rounded as in `operand_precision`, by default that
  // of `expectation`. The result refers to `expectation` and `actual`.
  static absl::StatusOr<Residual> Make(const ExpectedOutput& expectation, const Tensor& actual,
                                       const TensorComparison& comparison,
                                       std::optional<Precision> operand_precision = std::nullopt);

  // The distance to the reference on rounded or on exact operands, whichever is smaller.
  double error() const { return error_; }
  // The error of storing the exact result. It is many roundoffs if the values are subnormal.
  double ComputeResultRoundingError() const;
  // Like error(), but for the whole output, and relative to the term norm where a sum cancels. It
  // excludes the rounding of the result, which is coarse for subnormal values.
  double ComputeCancellationAwareError() const;
  // Returns whether the residual contains the error of rounding the operands, as that of a kernel
  // in `precision` does, or nullopt if they are exact.
  std::optional<bool> FollowsOperandRounding(Precision precision) const;
  // Returns whether more than `min_size` of the error is a function of the value or of the row.
  // After Simulate(), it excuses what the simulated kernels also show.
  bool HasSystematicPart(double min_size) const;

  // Returns the fraction of the nonzero elements that are more than one rounding from both
  // references.
  double ComputeInexactFraction() const;

  // Runs the simulated kernels. The methods below require it.
  absl::Status Simulate();
  // The largest error of a simulated kernel.
  double noise_floor() const { return noise_floor_; }
  // Returns the largest error() that a correct kernel can have.
  double ComputeErrorLimit() const;
  // Returns whether a simulated kernel predicts most of the error, as one that flushes can.
  bool MatchesSimulatedKernel() const;
  // Returns the index of an element that is far beyond its own error in the simulated kernels.
  std::optional<int64_t> FindOutlier() const;
  // For an output of a few long f16 sums, or of any that stall. Returns the error limit of
  // vectorised kernels, if the output exceeds it and is not that close to a sum in any usual order
  // either.
  absl::StatusOr<std::optional<double>> FindExceededDriftLimit() const;
  // Looks for a scale, an offset, a wrong vector lane, a coarser result format or lost terms, and
  // returns the best fit that is significant.
  absl::StatusOr<std::optional<ResidualStructure>> FindFaultStructure() const;
  // Returns whether the output's error in the direction `predicted` - `baseline` is beyond that of
  // every simulated kernel. If `discounts_noise`, a kernel that is noisier than the output excuses
  // proportionally less.
  bool IsBeyondRounding(const Tensor& baseline, const Tensor& predicted, int fitted_parameter_count,
                        bool discounts_noise) const;

 private:
  static constexpr int kSampledRunCount = 8;

  using Values = std::vector<double>;
  // The pattern c[groups[i]] * basis[i], with one fitted c for each group.
  struct Pattern {
    std::string description;
    Values basis;
    std::vector<int64_t> groups;  // Empty for a single group.
  };

  Residual(const ExpectedOutput& expectation, const Tensor& actual, double whole_error);

  void SelectSample(const TensorComparison& comparison);
  // Returns the sampled elements of `tensor`, normalised like `exact_`.
  Values ReadSample(const Tensor& tensor) const;
  // Like ReadSample(), for a simulated `run`, whose result it rounds as the device stores it.
  Values ReadStoredSample(const Tensor& run) const;
  // Returns ReadStoredSample() of each of `variants`, which it simulates in parallel.
  absl::StatusOr<std::vector<Values>> SimulateSamples(
      std::span<const KernelVariant> variants) const;
  // Returns the error limit for simulated kernels whose largest error is `noise_floor`.
  double ComputeErrorLimit(double noise_floor) const;
  absl::StatusOr<std::vector<Pattern>> ListFaultPatterns() const;
  double ComputeDistance(const Values& a, const Values& b) const;
  ResidualStructure FitPattern(const Pattern& pattern, const Values& values,
                               const Values& reference) const;
  std::optional<ResidualStructure> TestPattern(const Pattern& pattern, double min_size) const;
  double CountIndependentErrors() const;
  // Returns the number of directions that the errors of the simulated kernels spread over.
  double CountErrorDirections() const;
  // Returns the largest rounding error of a correct kernel, apart from that of its operands.
  double ComputeNoiseLimit(double noise_floor) const;

  const ExpectedOutput& expectation_;
  const Tensor& actual_tensor_;
  double whole_error_;  // Of the whole output, against exact operands.
  ProgramSimulator simulator_;
  std::vector<int64_t> indices_;  // Ascending.
  // Sampled values are stored as (value - origin_) / unit_, which keeps their squares in range.
  double origin_ = 0;
  double unit_ = 1;
  double rms_ = 1;  // Of `exact_`; 1 if that is all zeros.
  Values actual_;
  Values exact_;
  Values rounded_;
  std::vector<Values> runs_;
  double error_ = 0;
  double noise_floor_ = 0;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_RESIDUAL_H_
