// PyTorch's gathers, scatters, advanced indexing and embeddings.

#include "server/dialects/steps/indexing.h"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/selection.h"
#include "server/dialects/steps/views.h"
#include "server/dialects/torch/arguments.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

LoweringResult LowerGather(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadDim(op));
  const Shape& shape = op.input(1).shape;
  if (op.input(1).size() == 0) return MakeUniformValue(op, 0, op.input(0).dtype, shape);
  ABSL_ASSIGN_OR_RETURN(Value y, AtLeastVector(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(const Value indices, AtLeastVector(op, op.input(1)));
  ABSL_ASSIGN_OR_RETURN(y, GatherElements(op, y, indices, axis));
  return Reshape(op, y, shape);
}

absl::StatusOr<Value> ReadIndexVector(OpLowering& op) {
  if (op.input(1).rank() > 1) return InvalidArgumentError(op.DescribeInput(1), " must be a vector");
  return FlattenToVector(op, op.input(1));
}

LoweringResult LowerIndexSelect(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadDim(op));
  ABSL_ASSIGN_OR_RETURN(const Value indices, ReadIndexVector(op));
  ABSL_ASSIGN_OR_RETURN(Value y, AtLeastVector(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(y, GatherAlong(op, y, indices, axis, 0, /*wraps_negative=*/false));
  return op.input(0).rank() == 0 ? Reshape(op, y, {}) : y;
}

// Returns the value that `reduction` leaves a value of `dtype` unchanged by.
double GetReductionIdentity(Reduction reduction, DType dtype) {
  const IntegerRange range = IsFloat(dtype) ? IntegerRange{-kInf, kInf} : GetIntegerRange(dtype);
  if (reduction == Reduction::kMax) return range.lowest;
  if (reduction == Reduction::kMin) return range.highest;
  return reduction == Reduction::kProduct ? 1 : 0;
}

// ScatterElements() with PyTorch's options. `indices` broadcast to the shape of `updates`.
struct ScatterReduction {
  absl::StatusOr<Value> Lower(OpLowering& op, Value x, Value indices, const Value& updates,
                              int64_t axis) const {
    ABSL_ASSIGN_OR_RETURN(indices, BroadcastExactly(op, indices, updates.shape));
    const auto scatter_number = [&](const Value& base, double number,
                                    std::optional<Reduction> kind) -> absl::StatusOr<Value> {
      ABSL_ASSIGN_OR_RETURN(const Value numbers,
                            MakeUniformValue(op, number, base.dtype, updates.shape));
      return ScatterElements(op, base, indices, numbers, axis, kind);
    };
    if (reduction && !includes_self) {
      ABSL_ASSIGN_OR_RETURN(
          x, scatter_number(x, GetReductionIdentity(*reduction, x.dtype), std::nullopt));
    }
    if (reduction != Reduction::kMean)
      return ScatterElements(op, x, indices, updates, axis, reduction);
    ABSL_ASSIGN_OR_RETURN(const Value self_counts,
                          MakeUniformValue(op, includes_self ? 1 : 0, DType::kI32, x.shape));
    return Apply(op, IsFloat(x.dtype) ? kDiv : kFloorDiv,
                 {ScatterElements(op, x, indices, updates, axis, Reduction::kSum),
                  Apply(op, kMax, {scatter_number(self_counts, 1, Reduction::kSum), 1})},
                 x.dtype);
  }

  std::optional<Reduction> reduction;
  bool includes_self = true;
};

ScatterReduction ReadScatterReduction(const OpLowering& op) {
  ScatterReduction result = {.includes_self =
                                 !op.HasAttribute("include_self") || op.GetFlag("include_self")};
  for (const auto& [name, reduction] : {std::pair{"add", Reduction::kSum},
                                        {"sum", Reduction::kSum},
                                        {"multiply", Reduction::kProduct},
                                        {"prod", Reduction::kProduct},
                                        {"mean", Reduction::kMean},
                                        {"amax", Reduction::kMax},
                                        {"amin", Reduction::kMin}}) {
    if (op.AttributeEquals("reduce", name)) result.reduction = reduction;
  }
  return result;
}

// Returns inputs[2], or the attribute `value` in the dtype of inputs[0] and in `shape`.
absl::StatusOr<Value> ReadUpdates(OpLowering& op, const Shape& shape) {
  ABSL_RETURN_IF_ERROR(ReadTensorOrScalar(op, 2, "value").status());
  return op.input(2).present()
             ? AtLeastVector(op, op.input(2))
             : MakeUniformValue(op, op.GetFloat("value"), op.input(0).dtype, shape);
}

// `src` may be larger than `index`, and is sliced to its shape.
LoweringResult LowerScatter(OpLowering& op, const ScatterReduction& reduction) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadDim(op));
  if (op.input(1).size() == 0) return op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Value indices, AtLeastVector(op, op.input(1)));
  ABSL_ASSIGN_OR_RETURN(Value updates, ReadUpdates(op, indices.shape));
  ABSL_ASSIGN_OR_RETURN(updates,
                        SliceBySize(op, updates, Ints(indices.shape.size(), 0), indices.shape));
  ABSL_ASSIGN_OR_RETURN(Value y, AtLeastVector(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(y, reduction.Lower(op, y, indices, updates, axis));
  return Reshape(op, y, op.input(0).shape);
}

// index_add, index_copy and index_fill write whole slices.
LoweringResult LowerIndexUpdate(OpLowering& op, const ScatterReduction& reduction) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadDim(op));
  ABSL_ASSIGN_OR_RETURN(Value y, AtLeastVector(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(Value indices, ReadIndexVector(op));
  Shape shape = y.shape;
  shape[axis] = indices.size();
  ABSL_ASSIGN_OR_RETURN(indices,
                        Reshape(op, indices, Concat(indices.shape, Ints(y.rank() - axis - 1, 1))));
  ABSL_ASSIGN_OR_RETURN(Value updates, ReadUpdates(op, shape));
  ABSL_ASSIGN_OR_RETURN(updates, BroadcastExactly(op, updates, shape));
  if (op.HasAttribute("alpha") && op.GetFloat("alpha") != 1) {
    ABSL_ASSIGN_OR_RETURN(updates, Apply(op, {kAffine, op.GetFloat("alpha")}, {updates}));
  }
  ABSL_ASSIGN_OR_RETURN(y, reduction.Lower(op, y, indices, updates, axis));
  return Reshape(op, y, op.input(0).shape);
}

// NumPy's advanced indexing. An absent index is a full slice, and a mask indexes as many axes as it
// has.
struct AdvancedIndex {
  static absl::StatusOr<AdvancedIndex> Create(OpLowering& op, std::span<const Value> indices) {
    const Value& x = op.input(0);
    std::vector<Value> components;
    Ints axes;
    int64_t axis = 0;
    bool is_provisional = false;
    for (const Value& index : indices) {
      const bool is_mask =
          index.present() && (index.dtype == DType::kBool || index.dtype == DType::kU8);
      const int64_t end = axis + (is_mask ? index.rank() : 1);
      if (end > x.rank() || (index.present() && IsFloat(index.dtype)) ||
          (is_mask && index.shape != Shape(x.shape.begin() + axis, x.shape.begin() + end))) {
        return InvalidArgumentError("an index of ", Name(index.dtype), " and shape ",
                                    ToString(index.shape), " does not fit axis ", axis, " of ",
                                    op.DescribeInput(0));
      }
      if (is_mask) {
        ABSL_ASSIGN_OR_RETURN(const Tensor mask, op.ReadData(index));
        is_provisional = is_provisional || !mask.has_values();
        ABSL_ASSIGN_OR_RETURN(const Value coordinates, FindNonZero(op, index));
        ABSL_ASSIGN_OR_RETURN(const std::vector<Value> columns, Unstack(op, coordinates, 1));
        components.insert(components.end(), columns.begin(), columns.end());
      } else if (index.present()) {
        ABSL_ASSIGN_OR_RETURN(components.emplace_back(), Cast(op, index, DType::kI64));
      }
      if (index.present()) axes = Concat(axes, MakeAxisRange(axis, end));
      axis = end;
    }
    if (axes.empty()) return InvalidArgumentError("at least one index must be a tensor");
    Shape shape;
    for (const Value& component : components) {
      ABSL_ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, component.shape));
    }
    for (Value& component : components) {
      ABSL_ASSIGN_OR_RETURN(component, Broadcast(op, component, shape));
    }
    AdvancedIndex result = {.is_provisional = is_provisional, .data_order = axes};
    std::ranges::set_difference(MakeAxisRange(0, x.rank()), axes,
                                std::back_inserter(result.data_order));
    ABSL_ASSIGN_OR_RETURN(result.tuples, Stack(op, components, -1));
    ABSL_ASSIGN_OR_RETURN(result.data, Transpose(op, x, result.data_order));
    result.gathered_shape =
        Concat(shape, {result.data.shape.begin() + std::ssize(axes), result.data.shape.end()});
    // The axes of the indices replace the indexed axes if those are adjacent, and otherwise lead.
    const bool are_adjacent = axes.back() - axes.front() + 1 == std::ssize(axes);
    result.result_order = MakeAxisRange(0, std::ssize(result.gathered_shape));
    const auto index_end = result.result_order.begin() + std::ssize(shape);
    std::rotate(result.result_order.begin(), index_end,
                index_end + (are_adjacent ? axes.front() : 0));
    return result;
  }

  // Whether a mask has not been read yet, so that the shapes are only upper bounds.
  bool is_provisional = false;
  Ints data_order;  // Moves the indexed axes to the front.
  Value data;       // inputs[0] in that order.
  Value tuples;     // For GatherNd().
  Shape gathered_shape;
  Ints result_order;  // Transposes `gathered_shape` to the result of indexing.
};

absl::StatusOr<Value> UndoTranspose(OpLowering& op, const Value& x, const Ints& order) {
  Ints inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return Transpose(op, x, inverse);
}

LoweringResult LowerIndex(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const AdvancedIndex index,
                        AdvancedIndex::Create(op, std::span(op.context().inputs).subspan(1)));
  ABSL_ASSIGN_OR_RETURN(const Value y, GatherNd(op, index.data, index.tuples));
  return Transpose(op, y, index.result_order);
}

LoweringResult LowerIndexPut(OpLowering& op) {
  const std::span<const Value> inputs = op.context().inputs;
  if (inputs.size() < 3 || !inputs.back().present())
    return InvalidArgumentError("the inputs must be the tensor, its indices and then the values");
  ABSL_ASSIGN_OR_RETURN(const AdvancedIndex index,
                        AdvancedIndex::Create(op, inputs.subspan(1, inputs.size() - 2)));
  const Shape shape = PermuteDims(index.gathered_shape, index.result_order);
  ABSL_ASSIGN_OR_RETURN(Value y, index.is_provisional
                                     ? MakeUniformValue(op, 0, index.data.dtype, shape)
                                     : BroadcastExactly(op, inputs.back(), shape));
  ABSL_ASSIGN_OR_RETURN(y, UndoTranspose(op, y, index.result_order));
  ABSL_ASSIGN_OR_RETURN(
      y, ScatterNd(op, index.data, index.tuples, y,
                   op.GetFlag("accumulate") ? std::optional(Reduction::kSum) : std::nullopt));
  return UndoTranspose(op, y, index.data_order);
}

// `as_tuple` returns a vector for each axis, and counts a scalar as a vector.
LoweringResult LowerNonZero(OpLowering& op) {
  if (!op.GetFlag("as_tuple")) return FindNonZero(op, op.input(0));
  ABSL_ASSIGN_OR_RETURN(Value y, AtLeastVector(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(y, FindNonZero(op, y));
  return Unstack(op, y, 1);
}

// Returns inputs[0] and the mask in inputs[1], broadcast against each other.
absl::StatusOr<std::pair<Value, Value>> ReadMaskedInput(OpLowering& op) {
  if (op.input(1).dtype != DType::kBool)
    return InvalidArgumentError(op.DescribeInput(1), " must be bool");
  ABSL_ASSIGN_OR_RETURN(Value x, Broadcast(op, op.input(0), op.input(1).shape));
  ABSL_ASSIGN_OR_RETURN(Value mask, Broadcast(op, op.input(1), x.shape));
  ABSL_ASSIGN_OR_RETURN(mask, FlattenToVector(op, mask));
  return std::pair(std::move(x), std::move(mask));
}

LoweringResult LowerMaskedSelect(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const auto operands, ReadMaskedInput(op));
  ABSL_ASSIGN_OR_RETURN(const Value flat, FlattenToVector(op, operands.first));
  return CompressAlong(op, flat, operands.second, 0);
}

// The masked elements take the elements of `source` in order.
LoweringResult LowerMaskedScatter(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const auto operands, ReadMaskedInput(op));
  const auto& [x, mask] = operands;
  if (op.input(2).size() == 0) return x;
  ABSL_ASSIGN_OR_RETURN(Value indices, Cast(op, mask, DType::kI64));
  ABSL_ASSIGN_OR_RETURN(
      indices,
      Apply(op, kMul,
            {CumSumAlong(op, indices, 0, /*exclusive=*/true, /*reverse=*/false), indices}));
  ABSL_ASSIGN_OR_RETURN(Value y, FlattenToVector(op, op.input(2)));
  ABSL_ASSIGN_OR_RETURN(
      y,
      Apply(op, kSelect, {mask, GatherAlong(op, y, indices, 0), FlattenToVector(op, x)}, x.dtype));
  return Reshape(op, y, x.shape);
}

absl::StatusOr<Value> LookUpEmbeddings(OpLowering& op, size_t weight_index) {
  const Value& weight = op.input(weight_index);
  if (weight.rank() != 2)
    return InvalidArgumentError(op.DescribeInput(weight_index), " must be a matrix");
  if (op.HasAttribute("max_norm"))
    return op.InvalidAttributeError(
        "max_norm", "it modifies weight in place; omit it and send the renormalised weight");
  return GatherAlong(op, weight, op.input(1 - weight_index), 0, 0, /*wraps_negative=*/false);
}

// Returns the bag of each index, given the offsets at which `bag_count` bags start. Padding
// indices, and any outside the bags, get `bag_count`.
absl::StatusOr<Value> AssignBags(OpLowering& op, int64_t bag_count) {
  const Value& indices = op.input(1);
  const Value& offsets = op.input(2);
  ABSL_ASSIGN_OR_RETURN(Value bags, MakeUniformValue(op, 0, DType::kI64, {indices.size() + 1}));
  ABSL_ASSIGN_OR_RETURN(const Value ones, MakeUniformValue(op, 1, DType::kI64, offsets.shape));
  ABSL_ASSIGN_OR_RETURN(bags, ScatterElements(op, bags, offsets, ones, 0, Reduction::kSum));
  ABSL_ASSIGN_OR_RETURN(bags, Slice(op, bags, {{0, 0, indices.size()}}));
  const absl::StatusOr<Value> is_padding =
      Apply(op, kEqual, {indices, static_cast<double>(op.GetInt("padding_idx"))});
  return Apply(op, kSelect,
               {is_padding, static_cast<double>(bag_count),
                Apply(op, kSub, {CumSumAlong(op, bags, 0, false, false), 1})});
}

// Returns only the first output. The others are buffers for the backward pass that differ between
// backends.
LoweringResult LowerEmbeddingBag(OpLowering& op) {
  constexpr std::array kModes = {Reduction::kSum, Reduction::kMean, Reduction::kMax};
  if (op.GetInt("mode") < 0 || op.GetInt("mode") >= std::ssize(kModes))
    return op.InvalidAttributeError("mode", "it must be 0 (sum), 1 (mean) or 2 (max)");
  const int64_t bag_count = op.input(2).size() - (op.GetFlag("include_last_offset") ? 1 : 0);
  if (op.input(1).rank() != 1 || op.input(2).rank() != 1 || bag_count < 0)
    return InvalidArgumentError(op.DescribeInput(1), " and ", op.DescribeInput(2),
                                " must be vectors");
  ABSL_ASSIGN_OR_RETURN(Value rows, LookUpEmbeddings(op, 0));
  if (op.input(3).present()) {
    ABSL_ASSIGN_OR_RETURN(rows, Apply(op, kMul, {rows, AlignToAxis(op, op.input(3), rows, 0)}));
  }
  ABSL_ASSIGN_OR_RETURN(Value bags, AssignBags(op, bag_count));
  ABSL_ASSIGN_OR_RETURN(bags, Unsqueeze(op, bags, {1}));
  ABSL_ASSIGN_OR_RETURN(Value y,
                        MakeUniformValue(op, 0, rows.dtype, {bag_count + 1, rows.shape[1]}));
  const ScatterReduction reduction = {kModes[op.GetInt("mode")], /*includes_self=*/false};
  ABSL_ASSIGN_OR_RETURN(y, reduction.Lower(op, y, bags, rows, 0));
  return Slice(op, y, {{0, 0, bag_count}});
}

}  // namespace

OpTable MakeTorchIndexingOps() {
  const std::vector<std::string> source_inputs = {"input", "index", "source"};
  const AttributeDef dim = {"dim", kAxis, kRequired};
  const AttributeDef value = {"value", kFloat};
  const AttributeDefs gradient = {{"scale_grad_by_freq", kIgnored}, {"sparse", kIgnored}};
  const AttributeDefs embedding = gradient + AttributeDefs{{"padding_idx", kIgnored}};
  const ScatterReduction sum = {Reduction::kSum};
  const auto lower_scatter = [](OpLowering& op) {
    return LowerScatter(op, ReadScatterReduction(op));
  };
  return {
      {"gather", {"input", "index"}, {dim, {"sparse_grad", kIgnored}}, LowerGather},
      {"index_select", {"input", "index"}, {dim}, LowerIndexSelect},
      {"scatter",
       {"input", "index", "src?"},
       {dim, value, {"reduce", kString, Attribute(), {"add", "multiply"}}},
       lower_scatter},
      {"scatter_add", {"input", "index", "src"}, {dim}, std::bind_back(LowerScatter, sum)},
      {"scatter_reduce",
       {"input", "index", "src"},
       {dim,
        {"reduce", kString, kRequired, {"sum", "prod", "mean", "amax", "amin"}},
        {"include_self", kFlag, true}},
       lower_scatter},
      {"index_add",
       source_inputs,
       {dim, {"alpha", kFloat, 1}},
       std::bind_back(LowerIndexUpdate, sum)},
      {"index_copy", source_inputs, {dim}, std::bind_back(LowerIndexUpdate, ScatterReduction())},
      {"index_fill",
       {"input", "index", "value?"},
       {dim, value},
       std::bind_back(LowerIndexUpdate, ScatterReduction())},
      {"index", {"input", "indices?..."}, {}, LowerIndex},
      {"index_put",
       {"input", "indices_and_values?..."},
       {{"accumulate", kFlag, false}},
       LowerIndexPut},
      {"nonzero", {"input"}, {{"as_tuple", kFlag, false}}, LowerNonZero},
      {"masked_select", {"input", "mask"}, {}, LowerMaskedSelect},
      {"masked_scatter", {"input", "mask", "source"}, {}, LowerMaskedScatter},
      // Float indices cannot be meant, so they select ATen's order.
      {"embedding",
       {"input", "weight"},
       embedding + AttributeDefs{{"max_norm", kFloat}, {"norm_type", kIgnored}},
       [](OpLowering& op) { return LookUpEmbeddings(op, IsFloat(op.input(0).dtype) ? 0 : 1); }},
      {"aten.embedding", {"weight", "indices"}, embedding, std::bind_back(LookUpEmbeddings, 0)},
      {"_embedding_bag",
       {"weight", "indices", "offsets", "per_sample_weights?"},
       gradient + AttributeDefs{{"mode", kInt, 0},
                                {"include_last_offset", kFlag, false},
                                {"padding_idx", kInt, -1}},
       LowerEmbeddingBag},
  };
}

}  // namespace verifyop::core
