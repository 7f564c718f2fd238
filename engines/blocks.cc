#include "engines/blocks.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <exception>

#include "engines/cancellation.h"

namespace verifyop::core {
namespace {

constexpr int64_t kMinCostPerShard = 32768;
constexpr int kMaxShardCount = 64;

}  // namespace

TensorBlock::TensorBlock(const Tensor& tensor, int64_t first, int64_t count) {
  if (tensor.present()) {
    tensor.Read(first, std::span(values_).first(count));
  } else {
    std::fill_n(values_.begin(), count, 0.0);
  }
}

int GetShardCount(int64_t count, int64_t cost_per_element) {
  const double cost = static_cast<double>(count) * static_cast<double>(cost_per_element);
  const auto max_shard_count = static_cast<double>(std::clamp<int64_t>(count, 1, kMaxShardCount));
  return static_cast<int>(std::clamp(cost / kMinCostPerShard, 1.0, max_shard_count));
}

void ForEachBlock(int64_t count, int64_t cost_per_element, BlockVisitor visit, int64_t row_length) {
  const int shard_count = GetShardCount(count, cost_per_element);
  if (row_length < 1 || row_length > kBlockSize || count % row_length != 0 ||
      count / row_length < shard_count)
    row_length = 1;
  const int64_t block_size = kBlockSize / row_length * row_length;
  const auto get_shard_start = [&](int shard) {
    return count / row_length * shard / shard_count * row_length;
  };
  const auto visit_shard = [&](int shard) {
    const int64_t end = get_shard_start(shard + 1);
    for (int64_t first = get_shard_start(shard); first < end; first += block_size) {
      const int64_t size = std::min(block_size, end - first);
      CountWork(size);
      visit(shard, first, size);
    }
  };
  if (shard_count == 1) return visit_shard(0);

  // An exception that left the parallel region would terminate the process.
  std::exception_ptr exception;
  std::atomic<bool> failed = false;
  const CancellationContext* context = ScopedCancellationContext::GetCurrent();
  // Adjacent shards often read one lazily computed row or tile, so a thread takes a run of them.
#pragma omp parallel for schedule(guided)
  for (int shard = 0; shard < shard_count; ++shard) {
    try {
      const ScopedCancellationContext scope(context);
      if (!failed) visit_shard(shard);
    } catch (...) {
      if (!failed.exchange(true)) exception = std::current_exception();
    }
  }
  if (failed) std::rethrow_exception(exception);
}

absl::Status RunInParallel(int64_t count, absl::FunctionRef<absl::Status(int64_t index)> run) {
  absl::Status error;
  std::atomic<bool> failed = false;
  ForEachBlock(count, kMinCostPerShard, [&](int /*shard*/, int64_t first, int64_t size) {
    for (int64_t index = first; index < first + size && !failed; ++index) {
      PollCancellation();
      if (const absl::Status status = run(index); !status.ok() && !failed.exchange(true))
        error = status;
    }
  });
  return error;
}

void CopyElements(const Tensor& tensor, int64_t first, int64_t count, Tensor& destination,
                  int64_t destination_first) {
  const int64_t size = SizeOf(destination.dtype());
  void* target = static_cast<std::byte*>(destination.mutable_data()) + destination_first * size;
  if (destination.dtype() == DType::kF32) {
    tensor.ReadF32(first, {static_cast<float*>(target), static_cast<size_t>(count)});
  } else if (tensor.stored() && tensor.dtype() == destination.dtype()) {
    std::memcpy(target, static_cast<const std::byte*>(tensor.data()) + first * size, count * size);
  } else {
    const TensorBlock block(tensor, first, count);
    destination.Write(destination_first, {block.data(), static_cast<size_t>(count)});
  }
}

Tensor Materialize(DType dtype, const Shape& shape, int64_t cost_per_element,
                   absl::FunctionRef<void(int64_t first, std::span<double> values)> source) {
  Tensor result = Tensor::Allocate(dtype, shape);
  const auto store = [&](int /*shard*/, int64_t first, int64_t size) {
    std::array<double, kBlockSize> buffer;
    const std::span<double> values(buffer.data(), size);
    source(first, values);
    result.Write(first, values);
  };
  ForEachBlock(result.size(), cost_per_element, store, GetRowLength(shape));
  return result;
}

}  // namespace verifyop::core
