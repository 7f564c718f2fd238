#include "engines/ops/row_cache.h"

#include <omp.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "engines/blocks.h"
#include "engines/ops/rounding.h"

namespace verifyop::core {

struct RowCache::Entry {
  std::tuple<PassKind, int64_t, ArithmeticModel, BoundKind, bool> key;
  // Retained so that no other tensor can reuse their addresses, which are part of the key.
  std::vector<Tensor> inputs;
  std::vector<Tensor> input_errors;

  std::once_flag filled;
  std::optional<ScratchBuffer> values;
};

std::shared_ptr<RowCache::Entry> RowCache::FindOrInsert(PassKind pass, const ErrorQuery& query,
                                                        int64_t row) {
  const std::tuple key = {pass, row, query.arithmetic, query.bound_kind, query.result.present()};
  const auto is_same = [](TensorSpan a, TensorSpan b) {
    return std::ranges::equal(a, b, &Tensor::SharesElementsWith);
  };
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<Entry>& entry : entries_) {
    if (entry->key == key && is_same(entry->inputs, query.inputs) &&
        is_same(entry->input_errors, query.input_errors))
      return entry;
  }
  // Each thread may be reading a row's values and its errors.
  if (std::ssize(entries_) >= 2 * omp_get_num_threads() + 4) entries_.pop_front();
  const std::shared_ptr<Entry>& entry = entries_.emplace_back(std::make_shared<Entry>());
  entry->key = key;
  entry->inputs.assign(query.inputs.begin(), query.inputs.end());
  entry->input_errors.assign(query.input_errors.begin(), query.input_errors.end());
  return entry;
}

void RowCache::Read(PassKind pass, const ErrorQuery& query, int64_t length, int64_t first,
                    std::span<double> values, FillFn fill) {
  while (!values.empty()) {
    const int64_t row = first / length;
    const int64_t column = first % length;
    int64_t count = std::min<int64_t>(length - column, std::ssize(values));
    if (count == length) {
      count = std::ssize(values) / length * length;
      fill(row, values.first(count));
    } else if (length <= kBlockSize / 4) {
      ScratchBuffer full_row(length);
      fill(row, full_row);
      std::copy_n(&full_row[column], count, values.begin());
    } else {
      const std::shared_ptr<Entry> entry = FindOrInsert(pass, query, row);
      std::call_once(entry->filled, [&] { fill(row, entry->values.emplace(length)); });
      std::copy_n(entry->values->begin() + column, count, values.begin());
    }
    first += count;
    values = values.subspan(count);
  }
}

}  // namespace verifyop::core
