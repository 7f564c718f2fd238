// Generates the values of a test case's inputs.

#ifndef VERIFYOP_SERVER_SWEEP_VALUES_H_
#define VERIFYOP_SERVER_SWEEP_VALUES_H_

#include <cstdint>
#include <optional>

#include "engines/arithmetic.h"
#include "engines/program/program.h"
#include "server/sweep/choices.h"

namespace verifyop::core::sweep {

// The constraint on an input's values that keeps the operator well defined.
enum class FillKind : uint8_t {
  kAbsent,
  kData,              // Unconstrained.
  kWeights,           // Magnitude of about 1.
  kRecurrentWeights,  // So small that a recurrence with this matrix is not chaotic.
  kPositive,          // Greater than 0.
  kScales,            // Quantization scales in (0.5, 1] / `bound`.
  kProductFactors,    // Close enough to 1 or -1 that their product is too.
  kNearOne,           // Like kProductFactors, but positive.
  kBooleans,
  kIndices,          // In [0, `bound`).
  kDistinctIndices,  // In [0, `bound`), and different within any `bound` consecutive elements.
  kCoordinates,      // In [-1.25, 1.25].
  kBytes,            // Any 8-bit integer, or any finite value of a narrower dtype.
  kBytesFromBound,   // In [`bound`, 127].
  kQuantizedBlocks,  // In `fill_format`.
  kLiteral,
};

struct OperandSpec {
  FillKind fill = FillKind::kAbsent;
  Shape shape;
  DType dtype = DType::kF32;
  bool constant = false;  // A model constant, not a runtime input.
  int64_t bound = 1;
  Floats literal;
  Quantization quantization;
  int64_t first_index = 0;  // Added to each value of kIndices.
  // Of kQuantizedBlocks. Some operators name it in an attribute, and not in `quantization`.
  BlockFormat fill_format = BlockFormat::kQ4_0;
};

// Ordered from simplest to most complex, for shrinking.
enum class DistributionKind : uint8_t { kCounting, kIntegers, kUniform, kLarge, kTiny, kOffset };
inline constexpr std::string_view kDistributionChoice = "values";
inline constexpr std::string_view kExponentChoice = "binary orders of magnitude from 1";

// Limits on integer inputs under which every partial sum is exactly representable.
struct ExactIntegerRange {
  int64_t max_magnitude = 0;
  int64_t max_nonzero_count = 0;  // Per input; 0 is unlimited.
};

struct ValueDistribution {
  DistributionKind kind = DistributionKind::kCounting;
  int exponent = 0;           // log2 of the scale, inverse scale or offset.
  FloatFormat format = kF32;  // Every value is representable in this format.
  std::optional<ExactIntegerRange> exact_range;
  uint64_t seed = 0;
};

ValueDistribution ChooseDistribution(ChoiceSource& chooser, const FloatFormat& format);

// Returns nullopt if no range of its `input_count` inputs guarantees that `program` is exact.
std::optional<ExactIntegerRange> ComputeExactRange(const Program& program, size_t input_count,
                                                   const FloatFormat& narrowest_format);

// Returns the input at `index` as a lazy tensor. For a complex `operand`, it is the real view.
Tensor MakeLazyInput(const OperandSpec& operand, size_t index,
                     const ValueDistribution& distribution);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_VALUES_H_
