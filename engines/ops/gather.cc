#include "engines/ops/gather.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <numeric>

#include "engines/blocks.h"
#include "engines/cancellation.h"

namespace verifyop::core {
namespace {

int64_t GetStridedOffset(int64_t element, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis])
    offset += element % shape[axis] * strides[axis];
  return offset;
}

// Calls `visit(element, offset, out)` for each run of `values` that is contiguous in the data.
template <typename Visit>
void ForEachRun(const IndexMapping& indexing, const Tensor& indices, int64_t first,
                std::span<double> values, const Visit& visit) {
  while (!values.empty()) {
    const int64_t count = std::min<int64_t>(indexing.GetRunLength(first), std::ssize(values));
    visit(first, indexing.GetDataOffsets(first, indices), values.first(count));
    first += count;
    values = values.subspan(count);
  }
}

// Returns the indices of `offsets` that are not negative, stably sorted by offset. All offsets are
// below `limit`. It is a bucket sort, with at most one bucket for each offset.
std::vector<int64_t> SortByOffset(std::span<const int64_t> offsets, int64_t limit) {
  const int shift = std::bit_width(static_cast<uint64_t>(limit / (std::ssize(offsets) + 1)));
  std::vector<int64_t> starts((limit >> shift) + 2);
  for (const int64_t offset : offsets) {
    if (offset >= 0) ++starts[offset >> shift];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int64_t> order(starts.back());
  for (int64_t i = std::ssize(offsets); i-- > 0;) {
    if (offsets[i] >= 0) order[--starts[offsets[i] >> shift]] = i;
  }
  for (size_t bucket = 0; shift > 0 && bucket + 1 < starts.size(); ++bucket) {
    std::ranges::sort(order.begin() + starts[bucket], order.begin() + starts[bucket + 1], {},
                      [&](int64_t i) { return std::pair(offsets[i], i); });
  }
  return order;
}

// Sets `terms` to the data element at `offset`, then its `updates`. Absent tensors read as zeros.
void ReadTerms(TensorSpan inputs, int64_t offset, std::span<const int64_t> updates,
               std::vector<double>& terms) {
  terms.assign(1 + updates.size(), 0);
  if (inputs[0].present()) terms[0] = inputs[0].At(offset);
  if (inputs[2].present()) inputs[2].Gather(updates, std::span(terms).subspan(1));
}

}  // namespace

double IndexMapping::ResolveIndex(const IndexedAxis& axis, double index) const {
  const auto size = static_cast<double>(axis.size);
  const double resolved_index = index < 0 && wraps_negative ? index + size : index;
  return resolved_index < size ? resolved_index : -1;
}

std::optional<int64_t> IndexMapping::GetDataOffsets(int64_t element, const Tensor& indices) const {
  int64_t offset = 0;
  GetDataOffsets(element, indices, {&offset, 1});
  return offset < 0 ? std::nullopt : std::optional(offset);
}

// Processes one row at a time, since the data and index strides are constant along a row.
void IndexMapping::GetDataOffsets(int64_t first, const Tensor& indices,
                                  std::span<int64_t> offsets) const {
  const int64_t length = GetRowLength(shape);
  const int64_t data_step = shape.empty() ? 0 : data_strides.back();
  const int64_t index_step = shape.empty() ? 0 : index_strides.back();
  while (!offsets.empty()) {
    const int64_t count = std::min<int64_t>(length - first % length, std::ssize(offsets));
    const int64_t start = GetStridedOffset(first, shape, data_strides);
    for (int64_t i = 0; i < count; ++i) offsets[i] = start + i * data_step;
    int64_t component = GetStridedOffset(first, shape, index_strides);
    ScratchBuffer index_values(count);
    for (const IndexedAxis& axis : axes) {
      indices.Read(component++, index_values, index_step);
      for (int64_t i = 0; i < count; ++i) {
        const double resolved_index = ResolveIndex(axis, index_values[i]);
        offsets[i] = offsets[i] < 0 || resolved_index < 0
                         ? -1
                         : offsets[i] + static_cast<int64_t>(resolved_index) * axis.stride;
      }
    }
    first += count;
    offsets = offsets.subspan(count);
  }
}

bool IndexMapping::HasUncertainIndex(int64_t element, const Tensor& index_errors) const {
  if (!index_errors.present()) return false;
  ScratchBuffer errors(axes.size());
  index_errors.Read(GetStridedOffset(element, shape, index_strides), errors);
  return ComputeMax(errors) >= 1;
}

int64_t IndexMapping::GetRunLength(int64_t element) const {
  int64_t run = 1;
  for (size_t axis = shape.size(); axis-- > 0; run *= shape[axis]) {
    if (shape[axis] > 1 && (index_strides[axis] != 0 || data_strides[axis] != run)) break;
  }
  return run - element % run;
}

bool IndexMapping::AllInRange(const Tensor& indices) const {
  std::atomic<bool> all = true;
  ForEachBlock(indices.size(), 1, [&](int /*shard*/, int64_t first, int64_t count) {
    const TensorBlock index_values(indices, first, count);
    const int64_t tuple_size = std::ssize(axes);
    for (int64_t component = 0; component < tuple_size; ++component) {
      const IndexedAxis& axis = axes[(first + component) % tuple_size];
      for (int64_t i = component; i < count; i += tuple_size) {
        if (ResolveIndex(axis, index_values[i]) < 0) all = false;
      }
    }
  });
  return all;
}

void Gather::ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const {
  if (!values.empty() && indexing_.GetRunLength(0) == 1) {
    absl::FixedArray<int64_t, 16> offsets(values.size());
    indexing_.GetDataOffsets(first, inputs[1], offsets);
    return inputs[0].Gather(offsets, values);
  }
  ForEachRun(indexing_, inputs[1], first, values,
             [&](int64_t /*element*/, std::optional<int64_t> offset, std::span<double> out) {
               if (offset) return inputs[0].Read(*offset, out);
               std::ranges::fill(out, 0);
             });
}

void Gather::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                               std::span<double> errors) const {
  ForEachRun(indexing_, query.inputs[1], first, errors,
             [&](int64_t element, std::optional<int64_t> offset, std::span<double> out) {
               const bool is_undefined =
                   query.bound_kind == BoundKind::kUncapped &&
                   indexing_.HasUncertainIndex(element, query.input_errors[1]);
               if (offset && !is_undefined) return ReadOrZero(query.input_errors[0], *offset, out);
               std::ranges::fill(out, GetUndefinedBound(query.bound_kind));
             });
}

double Scatter::work() const {
  constexpr double kWorkPerUpdate = 64;  // Updates are sorted by destination.
  return static_cast<double>(ElementCount(shape())) +
         kWorkPerUpdate * static_cast<double>(ElementCount(indexing_.shape));
}

// Calls `visit(offset, updates)` for each destination. Returns false if an index is out of range.
template <typename Visit>
bool Scatter::ForEachDestination(const Tensor& indices, const Visit& visit) const {
  const int64_t count = ElementCount(indexing_.shape);
  std::vector<int64_t> offsets(count);
  indexing_.GetDataOffsets(0, indices.ToStored(), offsets);  // Many updates may share an index.
  const std::vector<int64_t> order = SortByOffset(offsets, ElementCount(shape()));
  for (auto begin = order.begin(), end = begin; begin != order.end(); begin = end) {
    const int64_t offset = offsets[*begin];
    end =
        std::find_if(begin, order.end(), [&](int64_t update) { return offsets[update] != offset; });
    CountWork(end - begin);
    visit(offset, std::span(begin, end));
  }
  return std::ssize(order) == count;
}

void Scatter::ComputeFullReference(TensorSpan inputs, std::span<double> values) const {
  inputs[0].Read(0, values);
  std::vector<double> x;
  ForEachDestination(inputs[1], [&](int64_t offset, std::span<const int64_t> updates) {
    ReadTerms(inputs, offset, updates, x);
    values[offset] = reduction_ ? ComputeReduction(*reduction_, x) : x.back();
  });
}

void Scatter::ComputeFullErrorBound(const ErrorQuery& query, std::span<double> errors) const {
  const ArithmeticModel arithmetic =
      IsFloat(dtype_) ? query.arithmetic : GetArithmeticModel(Precision::kF64);
  const bool is_computed = query.input_errors[0].present() || query.input_errors[2].present();
  ReadOrZero(query.input_errors[0], 0, errors);
  std::vector<double> x;
  std::vector<double> propagated_errors;
  std::vector<double> operand_errors;
  bool indices_certain = true;
  const bool in_range =
      ForEachDestination(query.inputs[1], [&](int64_t offset, std::span<const int64_t> updates) {
        indices_certain =
            indices_certain && !indexing_.HasUncertainIndex(updates[0], query.input_errors[1]);
        ReadTerms(query.inputs, offset, updates, x);
        ReadTerms(query.input_errors, offset, updates, propagated_errors);
        if (reduction_) {
          const double y = ComputeReduction(*reduction_, x);
          operand_errors = propagated_errors;
          AddOperandRounding(x, is_computed, arithmetic.values, operand_errors);
          const RowErrorQuery row = {x,
                                     {&y, 1},
                                     propagated_errors,
                                     operand_errors,
                                     arithmetic,
                                     query.bound_kind,
                                     MakeSumErrorEstimate(query, std::ssize(x), arithmetic)};
          errors[offset] = ComputeReductionError(*reduction_, row, NanRule::kUnspecified);
        } else {
          const bool agree = std::equal(x.begin() + 2, x.end(), x.begin() + 1);
          errors[offset] =
              agree || query.bound_kind != BoundKind::kUncapped ? propagated_errors.back() : kInf;
        }
        errors[offset] = SanitizeError(errors[offset], query.bound_kind, dtype_);
      });
  if (query.bound_kind == BoundKind::kUncapped && !(in_range && indices_certain))
    std::ranges::fill(errors, kInf);
}

void Scatter::ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const {
  cache_.Read(RowCache::PassKind::kReference, {.inputs = inputs}, ElementCount(shape()), first,
              values,
              [&](int64_t /*row*/, std::span<double> all) { ComputeFullReference(inputs, all); });
}

void Scatter::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                std::span<double> errors) const {
  cache_.Read(RowCache::PassKind::kErrorBound, query, ElementCount(shape()), first, errors,
              [&](int64_t /*row*/, std::span<double> all) { ComputeFullErrorBound(query, all); });
}

}  // namespace verifyop::core
