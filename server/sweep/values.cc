#include "server/sweep/values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "engines/ops/block_formats.h"

namespace verifyop::core::sweep {
namespace {

// The periods of counting values. Both are prime, so that adjacent rows or vectors differ.
constexpr int64_t kMaxExactMagnitude = 97;
constexpr int64_t kMaxInexactMagnitude = 7;

// Primitives that map integers to integers, grouped by how they increase the magnitude.
constexpr auto kSumOfProductsPrimitives =
    std::to_array<std::string_view>({"conv", "conv_transpose", "matmul"});
constexpr auto kSumPrimitives = std::to_array<std::string_view>({"reduce_sum", "running_sum"});
constexpr auto kOtherExactPrimitives =
    std::to_array<std::string_view>({"abs", "add", "max", "max_pool", "min", "mul", "neg",
                                     "reduce_max", "reduce_min", "relu", "select", "sub"});

bool ContainsPrimitive(std::span<const std::string_view> names, const Primitive& primitive) {
  return std::ranges::contains(names, primitive.name());
}

class ValueGenerator {
 public:
  ValueGenerator(const OperandSpec& operand, size_t index, const ValueDistribution& distribution)
      : operand_(operand),
        distribution_(distribution),
        index_(static_cast<int64_t>(index)),
        size_(ElementCount(operand.shape)),
        seed_(MixSeed(distribution.seed, index)),
        power_of_two_(std::ldexp(1.0, distribution.exponent)) {
    if (!distribution.exact_range) return;
    max_magnitude_ = distribution.exact_range->max_magnitude;
    if (distribution.exact_range->max_nonzero_count > 0 && operand.fill == FillKind::kData)
      nonzero_stride_ = (size_ / distribution.exact_range->max_nonzero_count + 1) | 1;
  }

  double GetValue(int64_t i) const {
    const bool is_narrow = IsSubByte(operand_.dtype) || IsMiniFloat(operand_.dtype);
    if (is_narrow && operand_.fill != FillKind::kIndices) return GetRandomNarrowValue(i);
    switch (operand_.fill) {
      case FillKind::kScales:
        return RoundToFormat((1 - GetRandomBelow(32, i) / 64) /
                             static_cast<double>(operand_.bound));
      case FillKind::kBooleans:
        return GetRandomBelow(2, i);
      case FillKind::kIndices:
        return static_cast<double>(operand_.first_index) + GetRandomBelow(operand_.bound, i);
      case FillKind::kDistinctIndices:
        return static_cast<double>(operand_.bound - 1 - i % operand_.bound);
      case FillKind::kCoordinates:
        return GetRandomBelow(161, i) / 64 - 1.25;
      case FillKind::kBytes:
        // Quantizers never produce -128, and kernels rely on that.
        return operand_.dtype == DType::kU8 ? GetRandomBelow(256, i) : GetRandomBelow(255, i) - 127;
      case FillKind::kBytesFromBound:
        return 127 - GetRandomBelow(128 - operand_.bound, i);
      case FillKind::kQuantizedBlocks:
        return GetBlockByte(i);
      case FillKind::kProductFactors:
        return (GetRandomBits(i) % 2 == 0 ? 1 : -1) * GetValueNearOne(i);
      case FillKind::kNearOne:
        return GetValueNearOne(i);
      case FillKind::kRecurrentWeights:
        return RoundToFormat(GetRandomUniform(i) /
                             std::sqrt(static_cast<double>(operand_.shape.back())));
      case FillKind::kPositive:
        return std::max(std::abs(GetDataValue(i)),
                        distribution_.kind == DistributionKind::kIntegers ? 1 : GetScale() / 16);
      default:
        // Nonzero values are aligned to the last element, where vectorized loops tend to drop
        // terms.
        return nonzero_stride_ == 1 || (size_ - 1 - i) % nonzero_stride_ == 0 ? GetDataValue(i) : 0;
    }
  }

 private:
  uint64_t GetRandomBits(int64_t i) const { return MixSeed(seed_, i); }
  double GetRandomBelow(int64_t bound, int64_t i) const {
    return static_cast<double>((GetRandomBits(i) >> 32) * bound >> 32);
  }

  double GetRandomUniform(int64_t i) const {
    return static_cast<double>(static_cast<int64_t>(GetRandomBits(i) >> 11)) * 0x1p-52 - 1;
  }

  // Returns the value of a random code of a sub-byte or mini-float dtype, or 1 if it is not finite.
  double GetRandomNarrowValue(int64_t i) const {
    const auto code = static_cast<uint8_t>(GetRandomBits(i) >> 32);
    const double value = Tensor::Borrow(operand_.dtype, {}, &code).At(0);
    return std::isfinite(value) ? value : 1;
  }

  double GetValueNearOne(int64_t i) const {
    return RoundToFormat(1 + GetRandomUniform(i) / (1 + std::sqrt(static_cast<double>(size_))));
  }

  double GetBlockByte(int64_t i) const {
    const BlockFormat format = operand_.fill_format;
    const auto [first, last, typical_value] = GetBlockLayout(format).exponent_bytes;
    const int64_t offset = i % GetBlockFormatInfo(format).bytes_per_block;
    if (offset >= first && offset <= last) return typical_value + GetRandomBelow(4, i);
    const double byte = GetRandomBelow(256, i);
    return byte == 128 ? 0 : byte;
  }

  double GetScale() const {
    if (operand_.fill == FillKind::kWeights) return 1;
    if (distribution_.kind == DistributionKind::kLarge) return power_of_two_;
    return distribution_.kind == DistributionKind::kTiny ? 1 / power_of_two_ : 1;
  }

  double GetDataValue(int64_t i) const {
    if (distribution_.kind == DistributionKind::kCounting)
      return static_cast<double>(1 + (i + 2 * index_) % max_magnitude_);
    if (distribution_.kind == DistributionKind::kIntegers) {
      const int64_t max_value = std::min<int64_t>(max_magnitude_, 8);
      return GetRandomBelow(2 * max_value + 1, i) - static_cast<double>(max_value);
    }
    const double uniform = GetRandomUniform(i);
    if (operand_.fill == FillKind::kWeights) return RoundToFormat(uniform);
    if (distribution_.kind == DistributionKind::kOffset)
      return RoundToFormat(power_of_two_ + uniform);
    return RoundToFormat((distribution_.kind == DistributionKind::kUniform ? 4 : GetScale()) *
                         uniform);
  }

  double RoundToFormat(double x) const { return distribution_.format.Round(x); }

  OperandSpec operand_;
  ValueDistribution distribution_;
  int64_t index_;
  int64_t size_;
  uint64_t seed_;
  double power_of_two_;
  int64_t max_magnitude_ = kMaxInexactMagnitude;
  int64_t nonzero_stride_ = 1;
};

}  // namespace

ValueDistribution ChooseDistribution(ChoiceSource& chooser, const FloatFormat& format) {
  chooser.ChooseOption(std::string(kDistributionChoice),
                       {"counting", "small integers", "uniform", "large", "tiny", "offset"});
  ValueDistribution distribution = {
      .kind = static_cast<DistributionKind>(chooser.choices().back().value), .format = format};
  const auto exponent = [&](int64_t max_value) {
    return static_cast<int>(chooser.ChooseCount(std::string(kExponentChoice), 3, max_value));
  };
  if (distribution.kind == DistributionKind::kLarge) distribution.exponent = exponent(10);
  if (distribution.kind == DistributionKind::kTiny)
    distribution.exponent = exponent(format == kF16 ? 10 : 14);
  if (distribution.kind == DistributionKind::kOffset) distribution.exponent = exponent(7);
  return distribution;
}

std::optional<ExactIntegerRange> ComputeExactRange(const Program& program, size_t input_count,
                                                   const FloatFormat& narrowest_format) {
  // No partial sum exceeds term_count * max_magnitude^degree.
  double term_count = 1;
  int degree = 1;
  int sum_count = 0;
  size_t input_step_count = 0;
  for (const ProgramStep& step : program.steps()) {
    if (step.primitive == nullptr) ++input_step_count;
    if (step.primitive == nullptr || step.primitive->is_copy()) continue;
    const bool is_sum = ContainsPrimitive(kSumOfProductsPrimitives, *step.primitive) ||
                        ContainsPrimitive(kSumPrimitives, *step.primitive);
    if (!is_sum && !ContainsPrimitive(kOtherExactPrimitives, *step.primitive)) return std::nullopt;
    term_count += is_sum ? static_cast<double>(step.primitive->fan_in()) : 1;
    sum_count += is_sum ? 1 : 0;
    degree += ContainsPrimitive(kSumOfProductsPrimitives, *step.primitive) ||
                      step.primitive->name() == "mul"
                  ? 1
                  : 0;
  }
  // Constants that the lowering adds may not be integers.
  if (sum_count > 1 || input_step_count != input_count) return std::nullopt;

  const double limit = std::min(1 / narrowest_format.roundoff, 1 / kF32.roundoff);
  for (int64_t max_magnitude = kMaxExactMagnitude; max_magnitude > 0; --max_magnitude) {
    if (term_count * std::pow(max_magnitude, degree) <= limit)
      return ExactIntegerRange{max_magnitude};
  }
  return ExactIntegerRange{.max_magnitude = 1,
                           .max_nonzero_count = static_cast<int64_t>(limit / 2)};
}

Tensor MakeLazyInput(const OperandSpec& operand, size_t index,
                     const ValueDistribution& distribution) {
  if (operand.fill == FillKind::kAbsent) return {};
  if (IsComplex(operand.dtype)) {
    OperandSpec real_view = operand;
    real_view.dtype = GetComponentDType(operand.dtype);
    real_view.shape.push_back(2);
    return MakeLazyInput(real_view, index, distribution);
  }
  if (operand.fill == FillKind::kLiteral)
    return Tensor::FromValues(operand.dtype, operand.shape, operand.literal);
  return Tensor::MakeLazy(
      operand.shape,
      [generator = ValueGenerator(operand, index, distribution)](int64_t first,
                                                                 std::span<double> values) {
        for (double& value : values) value = generator.GetValue(first++);
      },
      operand.dtype);
}

}  // namespace verifyop::core::sweep
