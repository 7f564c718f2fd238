// Passes over large tensors, a cache-sized block at a time and in parallel.

#ifndef VERIFYOP_ENGINES_BLOCKS_H_
#define VERIFYOP_ENGINES_BLOCKS_H_

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engines/simd_loops.h"
#include "engines/tensor.h"

namespace verifyop::core {

inline constexpr int64_t kBlockSize = 1024;

// An uninitialised buffer that holds up to kBlockSize elements on the stack, because a heap
// allocation per row causes allocator contention. Use it only in functions that read no lazy
// tensor: those reads nest, and could overflow the stack.
using LeafScratchBuffer = absl::FixedArray<double, kBlockSize>;

// Up to kBlockSize consecutive elements of a tensor.
class TensorBlock {
 public:
  // An absent tensor reads as zeros.
  TensorBlock(const Tensor& tensor, int64_t first, int64_t count);

  double* data() { return values_.data(); }
  const double* data() const { return values_.data(); }
  double& operator[](int64_t i) { return values_[i]; }
  double operator[](int64_t i) const { return values_[i]; }

 private:
  alignas(32) std::array<double, kBlockSize> values_;
};

// Returns the number of shards for a pass over `count` elements. It does not depend on the thread
// count, so floating-point sums are reproducible.
int GetShardCount(int64_t count, int64_t cost_per_element = 1);

using BlockVisitor = absl::FunctionRef<void(int shard, int64_t first, int64_t size)>;

// Calls `visit` for each block of [0, count). Shards run in parallel, and the blocks of one shard
// in order. Blocks hold whole rows of `row_length` elements, if those fit.
void ForEachBlock(int64_t count, int64_t cost_per_element, BlockVisitor visit,
                  int64_t row_length = 1);

// Calls `run` for each index below `count`, in parallel, until it fails. Each call should be long.
// Returns an error of `run`, if there is one.
absl::Status RunInParallel(int64_t count, absl::FunctionRef<absl::Status(int64_t index)> run);

// The length of the last axis. Lazy tensors are quickest to read in whole rows.
inline int64_t GetRowLength(const Shape& shape) { return shape.empty() ? 1 : shape.back(); }

// Folds [0, count) with `add(total, first, size)`, then `Total::Merge`.
template <typename Total, typename Add>
Total FoldBlocks(int64_t count, const Add& add, int64_t row_length = 1,
                 int64_t cost_per_element = 1) {
  std::vector<Total> totals(GetShardCount(count, cost_per_element));
  const auto visit = [&](int shard, int64_t first, int64_t size) {
    add(totals[shard], first, size);
  };
  ForEachBlock(count, cost_per_element, visit, row_length);
  for (size_t shard = 1; shard < totals.size(); ++shard) totals[0].Merge(totals[shard]);
  return totals[0];
}

// Returns a lazy tensor that applies `f` to each element of `tensor`.
template <typename F>
Tensor MapElements(const Tensor& tensor, const F& f) {
  return tensor.MapLazily([f](std::span<double> values) {
    ForEachLane(std::ssize(values), [=](int64_t i) { values[i] = f(values[i]); });
  });
}

// Writes the elements of `tensor` from `first` on to `destination`, from `destination_first` on.
// `count` is at most kBlockSize.
void CopyElements(const Tensor& tensor, int64_t first, int64_t count, Tensor& destination,
                  int64_t destination_first);

// Allocates a tensor of `dtype` and `shape`, and fills it by calling `source` for each block.
Tensor Materialize(DType dtype, const Shape& shape, int64_t cost_per_element,
                   absl::FunctionRef<void(int64_t first, std::span<double> values)> source);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_BLOCKS_H_
