// Reading and writing elements at indices that come as a tensor.

#ifndef VERIFYOP_ENGINES_OPS_GATHER_H_
#define VERIFYOP_ENGINES_OPS_GATHER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "engines/ops/primitive.h"
#include "engines/ops/reduce.h"
#include "engines/ops/row_cache.h"

namespace verifyop::core {

// Maps each element of `shape` to an offset in a data tensor. The element's coordinates give one
// part of the offset, and a tuple of indices the rest.
struct IndexMapping {
  // A data axis that one component of the index tuple selects along.
  struct IndexedAxis {
    int64_t size;
    int64_t stride;
  };

  Shape shape;
  Shape data_strides;   // For each axis of `shape`.
  Shape index_strides;  // Likewise, to the tuple's first component in the indices.
  std::vector<IndexedAxis> axes;
  bool wraps_negative = true;  // Whether -1 is the last index, or out of range.

  // Returns the data offset of `element`, or nullopt if one of its indices is out of range.
  std::optional<int64_t> GetDataOffsets(int64_t element, const Tensor& indices) const;
  // Writes the data offsets of the elements from `first` on to `offsets`; -1 if out of range.
  void GetDataOffsets(int64_t first, const Tensor& indices, std::span<int64_t> offsets) const;
  // Returns whether `index_errors` is at least 1 for any index of `element`.
  bool HasUncertainIndex(int64_t element, const Tensor& index_errors) const;
  // How many elements from `element` on share its tuple and are consecutive in the data.
  int64_t GetRunLength(int64_t element) const;
  bool AllInRange(const Tensor& indices) const;

 private:
  // Returns `index` wrapped into `axis`, or a negative value if it is out of range.
  double ResolveIndex(const IndexedAxis& axis, double index) const;
};

// Inputs: (data, indices). An element whose index is out of range is undefined.
class Gather final : public Primitive {
 public:
  explicit Gather(IndexMapping indexing)
      : Primitive(indexing.shape), indexing_(std::move(indexing)) {}

  std::string_view name() const override { return "gather"; }
  bool is_copy() const override { return true; }
  bool HasUniqueResult(TensorSpan inputs) const override { return indexing_.AllInRange(inputs[1]); }
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;

 private:
  IndexMapping indexing_;
};

// Inputs: (data, indices, updates). Returns the data with each update written to its destination
// or, given `reduction`, reduced into it. Writing different values to one destination leaves that
// element undefined; an index out of range leaves the whole result undefined.
class Scatter final : public Primitive {
 public:
  Scatter(Shape data, DType dtype, IndexMapping updates, std::optional<Reduction> reduction)
      : Primitive(std::move(data)),
        dtype_(dtype),
        indexing_(std::move(updates)),
        reduction_(reduction) {}

  std::string_view name() const override { return "scatter"; }
  bool rounds_sum() const override { return reduction_ && !IsExtremum(*reduction_); }
  // Above the threshold for cheap primitives: one element takes a pass over all updates.
  int64_t fan_in() const override { return 8; }
  double work() const override;
  bool HasUniqueResult(TensorSpan /*inputs*/) const override { return false; }
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;

 private:
  template <typename Visit>
  bool ForEachDestination(const Tensor& indices, const Visit& visit) const;
  void ComputeFullReference(TensorSpan inputs, std::span<double> values) const;
  void ComputeFullErrorBound(const ErrorQuery& query, std::span<double> errors) const;

  DType dtype_;
  IndexMapping indexing_;
  std::optional<Reduction> reduction_;
  mutable RowCache cache_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_GATHER_H_
