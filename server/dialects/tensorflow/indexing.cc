// TensorFlow's operators that build a tensor from indices: one-hot, diagonals, sparse tensors,
// buckets and segment reductions.

#include "server/dialects/steps/indexing.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/tensorflow/graph.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

LoweringResult LowerOneHot(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t depth, op.ReadInputInt(1));
  return OneHot(op, op.input(0), depth, op.GetInt("axis"), op.input(2), op.input(3));
}

// `sparse_indices` may be a scalar or a vector if the output is a vector.
LoweringResult LowerSparseToDense(OpLowering& op) {
  Value indices = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints shape, op.ReadInputInts(1));
  if (indices.rank() < 2) {
    ABSL_ASSIGN_OR_RETURN(indices, Reshape(op, indices, {indices.size(), 1}));
  }
  ABSL_ASSIGN_OR_RETURN(const Value values, Broadcast(op, op.input(2), {indices.shape[0]}));
  ABSL_ASSIGN_OR_RETURN(const Value defaults, BroadcastScalar(op, op.input(3), shape));
  return ScatterNd(op, defaults, indices, values, std::nullopt);
}

// The bucket of a value is the number of boundaries that do not exceed it.
LoweringResult LowerBucketize(OpLowering& op) {
  const auto& boundaries = std::get<Floats>(op.GetAttribute("boundaries"));
  if (!std::ranges::is_sorted(boundaries))
    return op.InvalidAttributeError("boundaries", "they must be sorted");
  const Value bounds =
      op.AddConstant(Tensor::FromValues(DType::kF32, {std::ssize(boundaries)}, boundaries));
  const absl::StatusOr<Value> is_below =
      Apply(op, kLess, {Unsqueeze(op, op.input(0), {-1}), bounds});
  ABSL_ASSIGN_OR_RETURN(const Value is_reached, Apply(op, kNot, {is_below}, DType::kI32));
  return ReduceOver(op, is_reached, {-1}, Reduction::kSum, false);
}

// Returns the result of `reduction` for an empty segment. TensorFlow uses finite limits.
double GetEmptySegmentValue(Reduction reduction, DType dtype) {
  if (reduction == Reduction::kSum || reduction == Reduction::kProduct)
    return reduction == Reduction::kSum ? 0 : 1;
  const IntegerRange range =
      IsFloat(dtype) ? IntegerRange{-GetFloatFormat(dtype).max, GetFloatFormat(dtype).max}
                     : GetIntegerRange(dtype);
  return reduction == Reduction::kMax ? range.lowest : range.highest;
}

// Reduces the slices of inputs[0] into `count` segments, by the ids in inputs[1]. Slices with a
// negative id go to an additional first segment, which is dropped.
absl::StatusOr<Value> ReduceSegments(OpLowering& op, int64_t count, Reduction reduction) {
  const Value& data = op.input(0);
  const Value& ids = op.input(1);
  if (!IsInteger(ids.dtype) || ids.rank() > data.rank() || count < 0) {
    return InvalidArgumentError(op.DescribeInput(1), " must be integers for the first axes of ",
                                op.DescribeInput(0), ", and the segment count, ", count,
                                ", must not be negative");
  }
  ABSL_ASSIGN_OR_RETURN(
      const Value rows,
      Apply(op, kMax, {Apply(op, kAdd, {Unsqueeze(op, ids, {-1}), 1}, DType::kI64), 0.0}));
  ABSL_ASSIGN_OR_RETURN(
      Value y,
      BroadcastScalar(op, MakeScalar(op, GetEmptySegmentValue(reduction, data.dtype), data.dtype),
                      Concat({count + 1}, {data.shape.begin() + ids.rank(), data.shape.end()})));
  ABSL_ASSIGN_OR_RETURN(y, ScatterNd(op, y, rows, data, reduction));
  return Slice(op, y, {{.start = 1}});
}

OpDef MakeUnsortedSegmentOp(std::string name, Reduction reduction) {
  const auto lower = [reduction](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const int64_t count, op.ReadInputInt(2));
    return ReduceSegments(op, count, reduction);
  };
  return {std::move(name),
          {"data", "segment_ids", "num_segments"},
          {{"Tnumsegments", kIgnored}},
          lower};
}

// The ids are sorted, so the last one gives the segment count.
LoweringResult LowerSegmentSum(OpLowering& op) {
  const Value& ids = op.input(1);
  if (ids.rank() != 1) return InvalidArgumentError(op.DescribeInput(1), " must be a vector");
  ABSL_ASSIGN_OR_RETURN(const Tensor id_values, op.ReadData(ids));
  // A request may be admitted before its ids are read, so their number must bound the output.
  const int64_t max_count = std::max<int64_t>(ids.size(), 1 << 14);
  if (ids.size() == 0) return ReduceSegments(op, 0, Reduction::kSum);
  if (!id_values.has_values()) return ReduceSegments(op, max_count, Reduction::kSum);
  const Floats sorted_ids = id_values.ToVector();
  if (!std::ranges::is_sorted(sorted_ids) ||
      !(sorted_ids.front() >= 0 && sorted_ids.back() < static_cast<double>(max_count)))
    return InvalidArgumentError(op.DescribeInput(1), " must be sorted, and in [0, ", max_count,
                                ")");
  return ReduceSegments(op, static_cast<int64_t>(sorted_ids.back()) + 1, Reduction::kSum);
}

}  // namespace

OpTable MakeTensorFlowIndexingOps() {
  return WithNodeDefAttributes({
      {"OneHot",
       {"indices", "depth", "on_value", "off_value"},
       {{"axis", kAxis, -1}, {"TI", kIgnored}},
       LowerOneHot},
      {"ReverseSequence",
       {"input", "seq_lengths"},
       {{"seq_dim", kAxis, kRequired}, {"batch_dim", kAxis, 0}},
       [](OpLowering& op) {
         return ReverseSequences(op, op.input(0), op.input(1), op.GetInt("seq_dim"),
                                 op.GetInt("batch_dim"));
       }},
      {"MatrixDiag",
       {"diagonal"},
       {},
       [](OpLowering& op) { return MakeDiagonalMatrix(op, op.input(0)); }},
      {"MatrixSetDiag",
       {"input", "diagonal"},
       {},
       [](OpLowering& op) { return SetDiagonal(op, op.input(0), op.input(1)); }},
      {"SparseToDense",
       {"sparse_indices", "output_shape", "sparse_values", "default_value"},
       {{"validate_indices", kIgnored}},
       LowerSparseToDense},
      {"Bucketize", {"input"}, {{"boundaries", kFloats, kRequired}}, LowerBucketize},
      {"SegmentSum", {"data", "segment_ids"}, {}, LowerSegmentSum},
      MakeUnsortedSegmentOp("UnsortedSegmentSum", Reduction::kSum),
      MakeUnsortedSegmentOp("UnsortedSegmentProd", Reduction::kProduct),
      MakeUnsortedSegmentOp("UnsortedSegmentMax", Reduction::kMax),
      MakeUnsortedSegmentOp("UnsortedSegmentMin", Reduction::kMin),
  });
}

}  // namespace verifyop::core
