#include "server/dialects/torch/arguments.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/promotion.h"

namespace verifyop::core {
namespace {

int GetDTypeCategory(DType dtype) {
  return IsComplex(dtype) ? 3 : IsFloat(dtype) ? 2 : dtype == DType::kBool ? 0 : 1;
}

}  // namespace

AttributeDef MakeDTypeAttribute() {
  return {"dtype", AttributeType::kString, Attribute(),
          GetDTypeChoices({DType::kF8E4M3FN, DType::kF8E4M3FNUZ, DType::kF8E5M2, DType::kF8E5M2FNUZ,
                           DType::kC64, DType::kC128})};
}

AttributeDefs MakeTensorOptions() {
  AttributeDefs options = {MakeDTypeAttribute()};
  for (const char* name : {"layout", "device", "pin_memory", "memory_format", "requires_grad"})
    options.emplace_back(name, AttributeType::kIgnored);
  return options;
}

DType GetRequestedDType(const OpLowering& op, DType default_dtype) {
  return op.IsOutputRequested(0) ? op.context().output_dtypes[0].value_or(default_dtype)
                                 : default_dtype;
}

DType GetResultDType(const OpLowering& op, const Value& a, size_t index, std::string_view name) {
  if (const Value& b = op.input(index); b.present()) {
    const auto& [tensor, scalar] = a.rank() == 0 ? std::pair(b, a) : std::pair(a, b);
    const bool ignores_scalar = tensor.rank() > 0 && scalar.rank() == 0 &&
                                GetDTypeCategory(scalar.dtype) <= GetDTypeCategory(tensor.dtype);
    return ignores_scalar ? tensor.dtype : PromoteDTypes(a.dtype, b.dtype);
  }
  if (!op.HasAttribute(name) || IsFloat(a.dtype) || IsComplex(a.dtype)) return a.dtype;
  const DType requested = GetRequestedDType(op, DType::kI64);
  if (IsFloat(requested) || op.GetFloat(name) != std::trunc(op.GetFloat(name))) return DType::kF32;
  return a.dtype == DType::kBool && requested != DType::kBool ? DType::kI64 : a.dtype;
}

absl::StatusOr<int64_t> ReadDim(const OpLowering& op) {
  return op.GetAxis("dim", std::max(op.input(0).rank(), 1));
}

absl::StatusOr<Ints> ReadDims(const OpLowering& op) {
  const int rank = op.input(0).rank();
  if (!op.HasAttribute("dim") || op.GetIntList("dim").empty()) return MakeAxisRange(0, rank);
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes(op.GetIntList("dim"), std::max(rank, 1)));
  return rank == 0 ? Ints() : axes;
}

absl::StatusOr<Ints> ReadNormalizedAxes(const OpLowering& op, size_t index) {
  const Shape& shape = op.input(index).shape;
  const Ints trailing = op.GetIntList("normalized_shape");
  if (trailing.empty() || trailing.size() > shape.size() ||
      !std::equal(trailing.rbegin(), trailing.rend(), shape.rbegin())) {
    return op.InvalidAttributeError(
        "normalized_shape", "it must equal the trailing sizes of " + op.DescribeInput(index));
  }
  return MakeAxisRange(std::ssize(shape) - std::ssize(trailing), std::ssize(shape));
}

OpDef MakeTensorOrScalarOp(std::string name, BinaryLowering lower, const AttributeDefs& attributes,
                           const std::string& other) {
  return {std::move(name),
          {"input", other + "?"},
          AttributeDefs{{other, AttributeType::kFloat}} + attributes,
          [lower = std::move(lower), other](OpLowering& op) -> LoweringResult {
            ABSL_ASSIGN_OR_RETURN(const ElementwiseOperand b, ReadTensorOrScalar(op, 1, other));
            return lower(op, op.input(0), b, GetResultDType(op, op.input(0), 1, other));
          }};
}

}  // namespace verifyop::core
