// ONNX: gather, scatter, and operators that generate a tensor from parameters.

#include "server/dialects/steps/indexing.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

LoweringResult LowerGather(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", op.input(0).rank()));
  return GatherAlong(op, op.input(0), op.input(1), axis);
}

LoweringResult LowerGatherElements(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", op.input(0).rank()));
  return GatherElements(op, op.input(0), op.input(1), axis);
}

LoweringResult LowerGatherNd(OpLowering& op) {
  return GatherNd(op, op.input(0), op.input(1), op.GetInt("batch_dims"));
}

using ScatterFunction = absl::FunctionRef<absl::StatusOr<Value>(
    const Value& data, const Value& updates, std::optional<Reduction> reduction)>;

// An integer mean rounds down, so it is the exact sum divided by the count.
absl::StatusOr<Value> ScatterIntegerMean(OpLowering& op, ScatterFunction scatter) {
  const Value& data = op.input(0);
  const Value one = MakeScalar(op, 1, DType::kI64);
  ABSL_ASSIGN_OR_RETURN(const Value wide_data, Cast(op, data, DType::kI64));
  ABSL_ASSIGN_OR_RETURN(const Value data_counts, Broadcast(op, one, data.shape));
  ABSL_ASSIGN_OR_RETURN(const Value update_counts, Broadcast(op, one, op.input(2).shape));
  return Apply(op, ElementwiseFunction::kFloorDiv,
               {scatter(wide_data, op.input(2), Reduction::kSum),
                scatter(data_counts, update_counts, Reduction::kSum)},
               data.dtype);
}

absl::StatusOr<Value> ScatterWithReduction(OpLowering& op, ScatterFunction scatter) {
  std::optional<Reduction> reduction;
  if (op.AttributeEquals("reduction", "add")) reduction = Reduction::kSum;
  if (op.AttributeEquals("reduction", "mul")) reduction = Reduction::kProduct;
  if (op.AttributeEquals("reduction", "max")) reduction = Reduction::kMax;
  if (op.AttributeEquals("reduction", "min")) reduction = Reduction::kMin;
  if (op.AttributeEquals("reduction", "mean")) reduction = Reduction::kMean;
  if (reduction == Reduction::kMean && !IsFloat(op.input(0).dtype))
    return ScatterIntegerMean(op, scatter);
  return scatter(op.input(0), op.input(2), reduction);
}

LoweringResult LowerScatterNd(OpLowering& op) {
  return ScatterWithReduction(op, [&](const Value& data, const Value& updates, auto reduction) {
    return ScatterNd(op, data, op.input(1), updates, reduction);
  });
}

LoweringResult LowerScatterElements(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", op.input(0).rank()));
  return ScatterWithReduction(op, [&](const Value& data, const Value& updates, auto reduction) {
    return ScatterElements(op, data, op.input(1), updates, axis, reduction);
  });
}

LoweringResult LowerTensorScatter(OpLowering& op) {
  const Value& cache = op.input(0);
  const Value& update = op.input(1);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", cache.rank()));
  if (axis == 0) return op.InvalidAttributeError("axis", "it must not be the batch axis");
  Shape shape = cache.shape;
  if (update.rank() == cache.rank()) shape[axis] = std::min(update.shape[axis], shape[axis]);
  if (update.shape != shape)
    return InvalidArgumentError(op.DescribeInput(1), " does not fit ", op.DescribeInput(0));
  ABSL_ASSIGN_OR_RETURN(Value indices,
                        MakeIota(op, Concat({shape[axis]}, Ints(cache.rank() - axis - 1, 1))));
  if (op.input(2).present()) {
    ABSL_ASSIGN_OR_RETURN(indices, Apply(op, ElementwiseFunction::kAdd,
                                         {indices, AlignToAxis(op, op.input(2), cache, 0)}));
  }
  if (op.AttributeEquals("mode", "circular")) {
    ABSL_ASSIGN_OR_RETURN(indices, Apply(op, ElementwiseFunction::kMod,
                                         {indices, static_cast<double>(cache.shape[axis])}));
  }
  ABSL_ASSIGN_OR_RETURN(indices, Broadcast(op, indices, shape));
  return ScatterElements(op, cache, indices, update, axis, std::nullopt);
}

LoweringResult LowerOneHot(OpLowering& op) {
  using enum ElementwiseFunction;
  ABSL_ASSIGN_OR_RETURN(const double depth, op.ReadInputFloat(1));
  if (!(depth >= 1 && depth < 0x1p40))
    return InvalidArgumentError("depth is ", depth, ", but must be from 1 to 2^40");
  if (op.input(2).shape != Shape{2})
    return InvalidArgumentError(op.DescribeInput(2), " must be [off_value, on_value]");
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> values, Unstack(op, op.input(2), 0));
  ABSL_ASSIGN_OR_RETURN(Value indices, Cast(op, op.input(0), DType::kI64));
  ABSL_ASSIGN_OR_RETURN(
      indices, Apply(op, kMulAdd, {Apply(op, kLess, {indices, 0.0}), std::trunc(depth), indices}));
  return OneHot(op, indices, static_cast<int64_t>(depth), op.GetInt("axis"), values[1], values[0]);
}

LoweringResult LowerEyeLike(OpLowering& op) {
  const Value& x = op.input(0);
  if (x.rank() != 2) return InvalidArgumentError(op.DescribeInput(0), " must be a matrix");
  ABSL_ASSIGN_OR_RETURN(const DType dtype,
                        op.HasAttribute("dtype") ? onnx::ReadDType(op, "dtype") : x.dtype);
  return AddLazyConstant(op, x.shape, dtype, [width = x.shape[1], k = op.GetInt("k")](int64_t i) {
    return i % width - i / width == k ? 1.0 : 0.0;
  });
}

LoweringResult LowerReverseSequence(OpLowering& op) {
  return ReverseSequences(op, op.input(0), op.input(1), op.GetInt("time_axis"),
                          op.GetInt("batch_axis"));
}

LoweringResult LowerTrilu(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t diagonal, op.input(1).present() ? op.ReadInputInt(1) : 0);
  return TriangularPart(op, op.input(0), diagonal, op.GetFlag("upper"));
}

LoweringResult LowerShape(OpLowering& op) {
  const Shape& shape = op.input(0).shape;
  const int64_t rank = std::ssize(shape);
  const auto clamp_axis = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamp_axis(op.GetInt("start"));
  const int64_t end = std::max(start, op.HasAttribute("end") ? clamp_axis(op.GetInt("end")) : rank);
  return OpOutputs(op.AddConstant(Tensor::FromValues(
      DType::kI64, {end - start}, Floats(shape.begin() + start, shape.begin() + end))));
}

LoweringResult LowerSize(OpLowering& op) {
  return OpOutputs(op.AddConstant(
      Tensor::FromValues(DType::kI64, {}, {static_cast<double>(op.input(0).size())})));
}

LoweringResult LowerConstant(OpLowering& op) {
  std::vector<Tensor> tensors;
  const auto add_vector = [&](DType dtype, const Floats& values) {
    tensors.push_back(Tensor::FromValues(dtype, {std::ssize(values)}, values));
  };
  if (op.HasAttribute("value")) tensors.push_back(std::get<Tensor>(op.GetAttribute("value")));
  if (op.HasAttribute("value_float"))
    tensors.push_back(Tensor::FromValues(DType::kF32, {}, {op.GetFloat("value_float")}));
  if (op.HasAttribute("value_int"))
    tensors.push_back(
        Tensor::FromValues(DType::kI64, {}, {static_cast<double>(op.GetInt("value_int"))}));
  if (op.HasAttribute("value_floats"))
    add_vector(DType::kF32, std::get<Floats>(op.GetAttribute("value_floats")));
  if (op.HasAttribute("value_ints")) {
    const Ints ints = op.GetIntList("value_ints");
    add_vector(DType::kI64, Floats(ints.begin(), ints.end()));
  }
  if (tensors.size() != 1)
    return InvalidArgumentError("exactly one value attribute must be set; got ", tensors.size());
  return OpOutputs(op.AddConstant(tensors[0]));
}

LoweringResult LowerConstantOfShape(OpLowering& op) {
  const Tensor value = op.HasAttribute("value") ? std::get<Tensor>(op.GetAttribute("value"))
                                                : Tensor::FromValues(DType::kF32, {}, {0});
  if (value.size() != 1) return op.InvalidAttributeError("value", "it must hold one element");
  ABSL_ASSIGN_OR_RETURN(const Shape shape, op.ReadInputInts(0));
  return Broadcast(op, op.AddConstant(value.WithShape({})), shape);
}

LoweringResult LowerRange(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const double start, op.ReadInputFloat(0));
  ABSL_ASSIGN_OR_RETURN(const double limit, op.ReadInputFloat(1));
  ABSL_ASSIGN_OR_RETURN(const double delta, op.ReadInputFloat(2));
  return MakeRange(op, start, limit, delta, op.input(0).dtype);
}

}  // namespace

OpTable MakeOnnxIndexingOps() {
  const AttributeDef axis = {"axis", kAxis, 0};
  const AttributeDef reduction = {
      "reduction", kString, "none", {"none", "add", "mul", "max", "min"}};
  AttributeDef reduction_or_mean = reduction;
  reduction_or_mean.choices.emplace_back("mean");
  const std::vector<std::string> scatter = {"data", "indices", "updates"};
  const AttributeDefs constant = {{"value", kTensor},
                                  {"value_float", kFloat},
                                  {"value_floats", kFloats},
                                  {"value_int", kInt},
                                  {"value_ints", kInts}};
  return {
      {"Constant", {}, constant, LowerConstant, 1},
      {"ConstantOfShape", {"input"}, {{"value", kTensor}}, LowerConstantOfShape, 9},
      WithShapeOnlyInputs(
          {0}, {"EyeLike", {"input"}, {{"dtype", kInt}, {"k", kInt, 0}}, LowerEyeLike, 9}),
      {"Gather", {"data", "indices"}, {axis}, LowerGather, 1},
      {"GatherElements", {"data", "indices"}, {axis}, LowerGatherElements, 11},
      {"GatherND", {"data", "indices"}, {{"batch_dims", kInt, 0}}, LowerGatherNd, 11},
      {"OneHot", {"indices", "depth", "values"}, {{"axis", kAxis, -1}}, LowerOneHot, 9},
      {"Range", {"start", "limit", "delta"}, {{"stash_type", kIgnored}}, LowerRange, 11},
      {"ReverseSequence",
       {"input", "sequence_lens"},
       {{"batch_axis", kInt, 1}, {"time_axis", kInt, 0}},
       LowerReverseSequence,
       10},
      {"Scatter", scatter, {axis}, LowerScatterElements, 9},
      {"ScatterElements", scatter, {axis, reduction}, LowerScatterElements, 11},
      {"ScatterElements", scatter, {axis, reduction_or_mean}, LowerScatterElements, 29},
      {"ScatterND", scatter, {reduction}, LowerScatterNd, 11},
      {"ScatterND", scatter, {reduction_or_mean}, LowerScatterNd, 29},
      {"TensorScatter",
       {"past_cache", "update", "write_indices?"},
       {{"axis", kAxis, -2}, {"mode", kString, "linear", {"linear", "circular"}}},
       LowerTensorScatter,
       24},
      WithShapeOnlyInputs({0},
                          {"Shape", {"data"}, {{"end", kInt}, {"start", kInt, 0}}, LowerShape, 1}),
      WithShapeOnlyInputs({0}, {"Size", {"data"}, {}, LowerSize, 1}),
      {"Trilu", {"input", "k?"}, {{"upper", kFlag, true}}, LowerTrilu, 14},
  };
}

}  // namespace verifyop::core
