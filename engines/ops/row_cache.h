// Caches long rows, so that reading one block by block does not take quadratic time.

#ifndef VERIFYOP_ENGINES_OPS_ROW_CACHE_H_
#define VERIFYOP_ENGINES_OPS_ROW_CACHE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engines/ops/primitive.h"

namespace verifyop::core {

// Thread-safe. Keeps the few most recently computed rows.
class RowCache {
 public:
  enum class PassKind : uint8_t { kReference, kNaiveKernel, kErrorBound };

  // Computes the whole rows from `first_row` on.
  using FillFn = absl::FunctionRef<void(int64_t first_row, std::span<double> rows)>;

  // Reads `values` from flat index `first` on, in rows of `length`. `fill` computes missing rows,
  // and `pass` and `query` form the cache key.
  void Read(PassKind pass, const ErrorQuery& query, int64_t length, int64_t first,
            std::span<double> values, FillFn fill);

 private:
  struct Entry;

  std::shared_ptr<Entry> FindOrInsert(PassKind pass, const ErrorQuery& query, int64_t row);

  std::mutex mutex_;
  std::deque<std::shared_ptr<Entry>> entries_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_ROW_CACHE_H_
