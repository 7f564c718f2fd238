// Shared by resizing and grid sampling: each result is a weighted sum of a few input elements, its
// taps. Consecutive results are processed together, one tap at a time.

#ifndef VERIFYOP_ENGINES_OPS_BLEND_H_
#define VERIFYOP_ENGINES_OPS_BLEND_H_

#include <cstdint>
#include <optional>
#include <span>

#include "absl/container/fixed_array.h"
#include "engines/ops/primitive.h"
#include "engines/ops/rounding.h"

namespace verifyop::core {

// One tap of each result. A result with fewer taps than the others repeats one with weight 0.
struct TapBatch {
  explicit TapBatch(size_t count) : indices(count), weights(count) {}

  void Read(const Tensor& x, std::span<double> values) const {
    return are_consecutive ? x.Read(indices[0], values) : x.Gather(indices, values);
  }

  absl::FixedArray<int64_t, 16> indices;  // Negative for zero padding.
  bool are_consecutive = false;           // If so, only the first index is set.
  ScratchBuffer weights;  // 0 for an element that only a coordinate error can select.
};

void AccumulateTaps(const TapBatch& taps, const Tensor& x, std::span<double> results);

// Per-result statistics of the taps in the first input, for the error models.
struct TapStats {
  // If `interpolates` is false, each result equals one of its taps.
  TapStats(const ErrorQuery& query, const FloatFormat& format, bool interpolates, size_t count);

  // Reads and rounds the input elements [begin, end) once. Every later tap must be among them.
  void CacheInputs(int64_t begin, int64_t end);
  void AddTaps(const TapBatch& taps);

  const ErrorQuery& query;
  const FloatFormat format;
  const bool interpolates;
  ScratchBuffer low;  // `low` and `high` ignore NaN.
  ScratchBuffer high;
  ScratchBuffer undefined;  // Infinite where a tap is NaN or undefined, else 0.
  ScratchBuffer errors;     // The taps' rounding errors and propagated errors, combined.

 private:
  // Input elements and their errors.
  struct Operands {
    explicit Operands(size_t count) : values(count), errors(count, 0) {}

    ScratchBuffer values;
    ScratchBuffer errors;
  };

  void AddRounding(Operands& operands) const;
  // Adds operands[get_index(i)] to result i.
  template <typename GetIndex>
  void AddOperands(const Operands& operands, const double* weights, GetIndex get_index);

  int64_t cache_begin_ = 0;
  std::optional<Operands> cache_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_BLEND_H_
