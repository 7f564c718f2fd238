// ggml's operators that select or write rows and views, or generate values from indices.

#include "server/dialects/steps/indexing.h"

#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/ggml/tensors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/blocks.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;
using ggml::MakeOp;
using ggml::ReadInput;
using ggml::ReshapeResult;
using ggml::WithQuantizedInputs;

LoweringResult LowerGetRows(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ggml::ReadPackedInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(const Value rows, ReadInput(op, 1, 3));
  ABSL_ASSIGN_OR_RETURN(Value y, GatherAlong(op, a, rows, 2, 2, /*wraps_negative=*/false));
  ABSL_ASSIGN_OR_RETURN(y, Unpack(op, y, ggml::GetBlockFormat(op, 0)));
  return IsFloat(y.dtype) ? Cast(op, y, DType::kF32) : y;
}

// Returns all of a, with the rows that c selects replaced by those of b. c is tiled over b's batch.
LoweringResult LowerSetRows(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(Value b, ReadInput(op, 1));
  ABSL_ASSIGN_OR_RETURN(Value rows, ReadInput(op, 2, 3));
  if (b.shape != Shape{a.shape[0], a.shape[1], rows.shape[2], a.shape[3]})
    return InvalidArgumentError(op.DescribeInput(1), " must have a row for each index of ",
                                op.DescribeInput(2), ", and otherwise the shape ",
                                ToString(a.shape), " of the destination");
  ABSL_ASSIGN_OR_RETURN(rows, Unsqueeze(op, rows, {-1}));
  ABSL_ASSIGN_OR_RETURN(rows, ggml::RepeatToShape(op, rows, b.shape));
  ABSL_ASSIGN_OR_RETURN(rows, Broadcast(op, rows, b.shape));
  ABSL_ASSIGN_OR_RETURN(b, ggml::ConvertToInputType(op, b, 0));
  return ScatterElements(op, a, rows, b, 2, std::nullopt);
}

// Adds to each row of a the row of b that its id selects, or nothing if the id is -1.
LoweringResult LowerAddId(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 0, 3));
  ABSL_ASSIGN_OR_RETURN(Value b, ReadInput(op, 1, 2));
  ABSL_ASSIGN_OR_RETURN(Value ids, ReadInput(op, 2, 2));
  if (a.shape != Concat(ids.shape, {b.shape[1]}))
    return InvalidArgumentError(op.DescribeInput(0), " must have a row for each element of ",
                                op.DescribeInput(2), ", as long as those of ", op.DescribeInput(1));
  ABSL_ASSIGN_OR_RETURN(b, PadByPairs(op, b, 0, {1, 0}));
  ABSL_ASSIGN_OR_RETURN(ids, Apply(op, kAdd, {ids, 1.0}));
  ABSL_ASSIGN_OR_RETURN(
      const Value y,
      Apply(op, kAdd, {a, GatherAlong(op, b, ids, 0, 0, /*wraps_negative=*/false)}, a.dtype));
  return ReshapeResult(op, y, y.shape, y.dtype);
}

// Writes b to, or adds it to, a view of a. The view's strides and offset are in bytes.
LoweringResult LowerViewUpdate(OpLowering& op, std::optional<Reduction> reduction) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(const Value b, ReadInput(op, 1));
  Ints sizes;
  for (const std::string_view name : {"nb3", "nb2", "nb1", "offset"}) {
    ABSL_ASSIGN_OR_RETURN(const int64_t byte_count, op.GetSize(name, 0));
    if (byte_count % SizeOf(a.dtype) != 0)
      return op.InvalidAttributeError(name, "it must be a multiple of the element size");
    sizes.push_back(byte_count / SizeOf(a.dtype));
  }
  const auto get_target = [shape = b.shape, sizes](int64_t index) {
    const Shape coordinates = Unravel(index, shape);
    auto target = static_cast<double>(sizes[3] + coordinates[3]);
    for (size_t axis = 0; axis < 3; ++axis)
      target += static_cast<double>(coordinates[axis]) * static_cast<double>(sizes[axis]);
    return target;
  };
  if (b.size() == 0) return a;
  if (b.dtype != a.dtype || get_target(b.size() - 1) >= static_cast<double>(a.size()))
    return InvalidArgumentError(op.DescribeInput(1), " must have the dtype of ",
                                op.DescribeInput(0), ", and its view must lie within it");
  ABSL_ASSIGN_OR_RETURN(const Value targets,
                        AddLazyConstant(op, {b.size()}, DType::kI64, get_target));
  ABSL_ASSIGN_OR_RETURN(const Value updates, Reshape(op, b, {b.size()}));
  ABSL_ASSIGN_OR_RETURN(Value y, Reshape(op, a, {a.size()}));
  ABSL_ASSIGN_OR_RETURN(y, ScatterElements(op, y, targets, updates, 0, reduction));
  return Reshape(op, y, a.shape);
}

absl::StatusOr<Value> LowerDiag(OpLowering& op, const Value& a) {
  if (a.shape[2] != 1)
    return InvalidArgumentError(op.DescribeInput(0), " must have one row in each matrix");
  ABSL_ASSIGN_OR_RETURN(const Value rows, Broadcast(op, a, {a.shape[3], a.shape[3]}));
  return BandPart(op, rows, 0, 0);
}

absl::StatusOr<Value> LowerTri(OpLowering& op, const Value& a) {
  if (a.shape[2] != a.shape[3])
    return InvalidArgumentError(op.DescribeInput(0), " must hold square matrices");
  const std::string& type = op.GetString("type");
  const bool upper = type.starts_with("upper");
  const int64_t distance = type.ends_with("diag") ? 0 : 1;
  return TriangularPart(op, a, upper ? distance : -distance, upper);
}

OpDef MakeDiagonalMaskOp(std::string name, double fill) {
  return MakeOp(std::move(name), {{"n_past", kInt, 0}}, [=](OpLowering& op, const Value& a) {
    return Apply(
        op, kSelect,
        {MakeTriangularMask(op, a.shape[2], a.shape[3], op.GetInt("n_past"), false), a, fill});
  });
}

absl::StatusOr<Value> AddIndexVector(OpLowering& op, int64_t count) {
  return AddLazyConstant(op, {count}, DType::kF32,
                         [](int64_t index) { return static_cast<double>(index); });
}

// ggml computes the length in f32.
LoweringResult LowerArange(OpLowering& op) {
  const auto read_f32 = [&](std::string_view name) {
    return RoundToFormat(kF32, op.GetFloat(name));
  };
  const double start = read_f32("start");
  const double step = read_f32("step");
  const double count =
      std::ceil(RoundToFormat(kF32, RoundToFormat(kF32, read_f32("stop") - start) / step));
  if (!(step > 0 && count >= 1 && count < 0x1p40))
    return InvalidArgumentError(
        "attributes.start, stop and step must give from 1 to 2^40 ascending values");
  ABSL_ASSIGN_OR_RETURN(
      const Value y,
      Apply(op, kMulAdd, {AddIndexVector(op, static_cast<int64_t>(count)), step, start}));
  return ReshapeResult(op, y, y.shape);
}

// Each row has dim / 2 cosines, as many sines, and a zero if dim is odd.
LoweringResult LowerTimestepEmbedding(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value timesteps, ReadInput(op, 0, 1));
  ABSL_RETURN_IF_ERROR(RequireFloat(timesteps));
  ABSL_ASSIGN_OR_RETURN(const int64_t dim, op.GetSize("dim", 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t max_period, op.GetSize("max_period", 1));
  const int64_t half = dim / 2;
  const absl::StatusOr<Value> exponents = Apply(
      op, kDiv,
      {Apply(op, kMul, {AddIndexVector(op, half), -std::log(static_cast<double>(max_period))}),
       static_cast<double>(half)});
  ABSL_ASSIGN_OR_RETURN(timesteps, Unsqueeze(op, timesteps, {-1}));
  const absl::StatusOr<Value> angles = Apply(op, kMul, {timesteps, Apply(op, kExp, {exponents})});
  ABSL_ASSIGN_OR_RETURN(const Value cosines, Apply(op, kCos, {angles}));
  ABSL_ASSIGN_OR_RETURN(const Value sines, Apply(op, kSin, {angles}));
  ABSL_ASSIGN_OR_RETURN(Value y, ConcatAlong(op, {cosines, sines}, 1));
  ABSL_ASSIGN_OR_RETURN(y, PadByPairs(op, y, 1, {0, dim % 2}));
  return ReshapeResult(op, y, y.shape);
}

}  // namespace

OpTable MakeGgmlIndexingOps() {
  const AttributeDefs view = {{"nb1", kInt, kRequired},
                              {"nb2", kInt, kRequired},
                              {"nb3", kInt, kRequired},
                              {"offset", kInt, 0}};
  const auto fill = [](OpLowering& op, const Value& a) {
    return Broadcast(op, MakeScalar(op, op.GetFloat("c"), a.dtype), a.shape);
  };
  return {
      WithQuantizedInputs({"get_rows", {"a", "b"}, {}, LowerGetRows}),
      WithQuantizedInputs({"set_rows", {"a", "b", "c"}, {}, LowerSetRows}),
      {"add_id", {"a", "b", "ids"}, {}, LowerAddId},
      {"set", {"a", "b"}, view, [](OpLowering& op) { return LowerViewUpdate(op, std::nullopt); }},
      {"acc",
       {"a", "b"},
       view,
       [](OpLowering& op) { return LowerViewUpdate(op, Reduction::kSum); }},
      MakeOp("diag", {}, LowerDiag),
      MakeOp("tri", {{"type", kString, kRequired, {"upper_diag", "upper", "lower_diag", "lower"}}},
             LowerTri),
      MakeDiagonalMaskOp("diag_mask_inf", -kInf),
      MakeDiagonalMaskOp("diag_mask_zero", 0),
      WithShapeOnlyInputs({0}, MakeOp("fill", {{"c", kFloat, kRequired}}, fill)),
      {"arange",
       {},
       {{"start", kFloat, 0}, {"stop", kFloat, kRequired}, {"step", kFloat, 1}},
       LowerArange},
      {"timestep_embedding",
       {"timesteps"},
       {{"dim", kInt, kRequired}, {"max_period", kInt, kRequired}},
       LowerTimestepEmbedding},
  };
}

}  // namespace verifyop::core
