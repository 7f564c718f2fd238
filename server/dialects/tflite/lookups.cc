// TFLite's builtins that read sparse tensors and tables.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// One entry of a sparse tensor's `dim_metadata`: an axis of the grid of blocks, or of a block.
struct SparseLevel {
  int64_t size = 0;
  int64_t stride = 0;  // In the dense tensor.
  bool is_sparse = false;
};

// Returns the levels of a sparse tensor of `shape`, in traversal order.
absl::StatusOr<std::vector<SparseLevel>> ReadSparseLevels(OpLowering& op, const Shape& shape) {
  ABSL_ASSIGN_OR_RETURN(const Ints block_map,
                        ResolveAxes(op.GetIntList("block_map"), std::ssize(shape)));
  const size_t count = shape.size() + block_map.size();
  ABSL_ASSIGN_OR_RETURN(Ints order, op.ResolvePerAxis("traversal_order", count, 0));
  ABSL_ASSIGN_OR_RETURN(order, ResolveAxes(order, static_cast<int64_t>(count)));
  ABSL_ASSIGN_OR_RETURN(const Ints dense_sizes, op.ResolvePerAxis("dense_size", count, 0));
  Shape sizes = shape;
  Shape strides = DenseStrides(shape);
  for (const int64_t axis : block_map) {
    const int64_t block_size =
        dense_sizes[std::ranges::find(order, std::ssize(sizes)) - order.begin()];
    if (block_size == 0 || block_size > shape[axis] || shape[axis] % block_size != 0)
      return op.InvalidAttributeError("dense_size",
                                      absl::StrCat("its blocks do not divide ", ToString(shape)));
    sizes.push_back(block_size);
    strides.push_back(strides[axis]);
    sizes[axis] /= block_size;
    strides[axis] *= block_size;
  }
  std::vector<SparseLevel> levels;
  levels.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    if (dense_sizes[i] != 0 && dense_sizes[i] != sizes[order[i]])
      return op.InvalidAttributeError(
          "dense_size", absl::StrCat("element ", i, " must be 0 or ", sizes[order[i]]));
    levels.push_back({sizes[order[i]], strides[order[i]], dense_sizes[i] == 0});
  }
  return levels;
}

// Repeats offsets[i] for each of the `count` entries from segments[i] up to segments[i + 1].
absl::StatusOr<Value> RepeatBySegments(OpLowering& op, const Value& offsets, const Value& segments,
                                       int64_t count) {
  ABSL_ASSIGN_OR_RETURN(const Value ends, SliceBySize(op, segments, {1}, {-1}));
  ABSL_ASSIGN_OR_RETURN(const Value ones,
                        BroadcastScalar(op, MakeScalar(op, 1, DType::kI64), ends.shape));
  // An entry's segment is the number of segments that end at or before it.
  ABSL_ASSIGN_OR_RETURN(Value parents,
                        BroadcastScalar(op, MakeScalar(op, 0, DType::kI64), {count + 1}));
  ABSL_ASSIGN_OR_RETURN(parents, ScatterElements(op, parents, ends, ones, 0, Reduction::kSum));
  ABSL_ASSIGN_OR_RETURN(parents, SliceBySize(op, parents, {0}, {count}));
  ABSL_ASSIGN_OR_RETURN(parents,
                        CumSumAlong(op, parents, 0, /*exclusive=*/false, /*reverse=*/false));
  return GatherAlong(op, offsets, parents, 0);
}

// Walks the levels from the outermost, and keeps the dense offset of each stored entry. The stored
// values are copied, so a quantized tensor's other elements are 0, not its zero point.
LoweringResult LowerDensify(OpLowering& op) {
  const Shape shape = op.GetIntList("shape");
  if (!IsValidShape(shape)) return op.InvalidAttributeError("shape", "it is negative or overflows");
  ABSL_ASSIGN_OR_RETURN(const std::vector<SparseLevel> levels, ReadSparseLevels(op, shape));
  if (std::ssize(op.context().inputs) !=
      1 + 2 * std::ranges::count_if(levels, &SparseLevel::is_sparse))
    return InvalidArgumentError(
        "the inputs must be the stored values, then array_segments and array_indices for each 0 in "
        "dense_size");
  ABSL_ASSIGN_OR_RETURN(Value offsets, MakeIota(op, {1}));
  size_t input_index = 1;
  for (const SparseLevel& level : levels) {
    Value coordinates;
    if (level.is_sparse) {
      coordinates = op.input(input_index + 1);
      if (op.input(input_index).shape != Shape{offsets.size() + 1} || coordinates.rank() != 1 ||
          !IsInteger(coordinates.dtype))
        return InvalidArgumentError(op.DescribeInput(input_index), " must have ",
                                    offsets.size() + 1,
                                    " elements, and be followed by a vector of integers");
      ABSL_ASSIGN_OR_RETURN(
          offsets, RepeatBySegments(op, offsets, op.input(input_index), coordinates.size()));
      input_index += 2;
    } else {
      ABSL_ASSIGN_OR_RETURN(coordinates, MakeIota(op, {level.size}));
      ABSL_ASSIGN_OR_RETURN(offsets, Unsqueeze(op, offsets, {1}));
    }
    const Value stride = MakeScalar(op, static_cast<double>(level.stride), DType::kI64);
    ABSL_ASSIGN_OR_RETURN(offsets, Apply(op, kMulAdd, {coordinates, stride, offsets}));
    ABSL_ASSIGN_OR_RETURN(offsets, Reshape(op, offsets, {offsets.size()}));
  }
  const Value& values = op.input(0);
  ABSL_ASSIGN_OR_RETURN(
      Value y, BroadcastScalar(op, MakeScalar(op, 0, values.dtype), {ElementCount(shape)}));
  ABSL_ASSIGN_OR_RETURN(y, ScatterElements(op, y, offsets, values, 0, std::nullopt));
  return Reshape(op, y, shape);
}

// Each row of `indices` gives the output position of one id, followed by its unused rank there.
LoweringResult LowerEmbeddingLookupSparse(OpLowering& op) {
  const Value& ids = op.input(0);
  const Value& table = op.input(4);
  ABSL_ASSIGN_OR_RETURN(Shape positions, op.ReadInputInts(2));
  if (positions.empty() || ids.rank() != 1 ||
      op.input(1).shape != Shape{ids.size(), std::ssize(positions)} ||
      op.input(3).shape != ids.shape || table.rank() < 2) {
    return InvalidArgumentError(
        "ids and weights must be vectors of one size N, indices must be [N, ", positions.size(),
        "], and value must have rank 2 or more");
  }
  positions.pop_back();
  ABSL_ASSIGN_OR_RETURN(const Value targets, Slice(op, op.input(1), {{.axis = 1, .end = -1}}));
  const auto sum_by_position = [&](const absl::StatusOr<Value>& terms) -> absl::StatusOr<Value> {
    ABSL_RETURN_IF_ERROR(terms.status());
    ABSL_ASSIGN_OR_RETURN(
        const Value zeros,
        BroadcastScalar(op, MakeScalar(op, 0, terms->dtype),
                        Concat(positions, {terms->shape.begin() + 1, terms->shape.end()})));
    return ScatterNd(op, zeros, targets, *terms, Reduction::kSum);
  };
  const absl::StatusOr<Value> weights =
      Reshape(op, op.input(3), Concat(ids.shape, Ints(table.rank() - 1, 1)));
  const absl::StatusOr<Value> sums = sum_by_position(
      Apply(op, kMul, {GatherAlong(op, table, ids, 0, 0, /*wraps_negative=*/false), weights}));
  if (op.AttributeEquals("combiner", "SUM")) return sums;
  return Apply(op, kDivOrZero,
               {sums, op.AttributeEquals("combiner", "MEAN")
                          ? sum_by_position(weights)
                          : Apply(op, kSqrt, {sum_by_position(Apply(op, kSquare, {weights}))})});
}

// Returns the row of `value` for each of `lookup`, or zeros, and whether `key` holds it.
LoweringResult LowerHashtableLookup(OpLowering& op) {
  const Value& keys = op.input(1);
  const Value& table = op.input(2);
  if (op.input(0).rank() != 1 || table.rank() == 0 || keys.shape != Shape{table.shape[0]})
    return InvalidArgumentError(op.DescribeInput(0), " must be a vector, and ", op.DescribeInput(1),
                                " must have a key for each row of ", op.DescribeInput(2));
  // The last column matches every lookup, and selects an additional row of zeros.
  ABSL_ASSIGN_OR_RETURN(Value matches,
                        Apply(op, kEqual, {Unsqueeze(op, op.input(0), {1}), keys}, DType::kU8));
  ABSL_ASSIGN_OR_RETURN(matches, PadByPairs(op, matches, 1, {0, 1}, PadMode::kConstant,
                                            MakeScalar(op, 1, DType::kU8)));
  ABSL_ASSIGN_OR_RETURN(const Value rows, ArgExtremeAlong(op, matches, 1, {}));
  ABSL_ASSIGN_OR_RETURN(Value values, PadByPairs(op, table, 0, {0, 1}));
  ABSL_ASSIGN_OR_RETURN(values, GatherAlong(op, values, rows, 0));
  ABSL_ASSIGN_OR_RETURN(const Value hits,
                        Apply(op, kLess, {rows, static_cast<double>(keys.size())}, DType::kU8));
  return std::vector{values, hits};
}

}  // namespace

OpTable MakeTfLiteLookupOps() {
  return {
      {.name = "DENSIFY",
       .inputs = {"values_then_metadata..."},
       .attributes = {{"shape", kInts, kRequired},
                      {"traversal_order", kInts, kRequired},
                      {"block_map", kInts, Ints()},
                      {"dense_size", kInts, kRequired}},
       .lower = LowerDensify,
       .supports_quantization = true},
      {"EMBEDDING_LOOKUP_SPARSE",
       {"ids", "indices", "dense_shape", "weights", "value"},
       {{"combiner", kString, "SUM", {"SUM", "MEAN", "SQRTN"}}},
       LowerEmbeddingLookupSparse},
      {"HASHTABLE_LOOKUP", {"lookup", "key", "value"}, {}, LowerHashtableLookup},
  };
}

}  // namespace verifyop::core
