#include "engines/ops/row_wise.h"

#include <algorithm>

#include "engines/blocks.h"

namespace verifyop::core {

double RowWisePrimitive::work() const {
  constexpr double kWorkPerElement = 4;
  return kWorkPerElement * static_cast<double>(rows_.count) *
         static_cast<double>(std::max(rows_.length, shape()[1]));
}

// Calls `visit(row, x, out)` for the rows that hold the elements from `first` on.
template <typename Visit>
void RowWisePrimitive::ForEachRow(RowCache::PassKind pass, const ErrorQuery& query, int64_t first,
                                  std::span<double> values, const Visit& visit) const {
  const int64_t width = shape()[1];
  cache_.Read(pass, query, width, first, values, [&](int64_t row, std::span<double> out) {
    ScratchBuffer x(rows_.length);
    for (; !out.empty(); out = out.subspan(width), ++row) {
      query.inputs[0].Read(row * rows_.length, x);
      visit(row, std::span<double>(x), out.first(width));
    }
  });
}

void RowWisePrimitive::ComputeReference(TensorSpan inputs, int64_t first,
                                        std::span<double> values) const {
  ForEachRow(RowCache::PassKind::kReference, {.inputs = inputs}, first, values,
             [&](int64_t /*row*/, std::span<double> x, std::span<double> y) {
               ComputeReferenceRow(x, y);
             });
}

void RowWisePrimitive::SimulateNaiveKernel(TensorSpan inputs, const ArithmeticModel& arithmetic,
                                           int64_t first, std::span<double> values) const {
  if (!IsFloat(rows_.dtype)) return ComputeReference(inputs, first, values);
  ForEachRow(RowCache::PassKind::kNaiveKernel, {.inputs = inputs, .arithmetic = arithmetic}, first,
             values, [&](int64_t /*row*/, std::span<double> x, std::span<double> y) {
               for (double& element : x) element = RoundToFormat(arithmetic.values, element);
               SimulateNaiveKernelRow(x, arithmetic, y);
             });
}

void RowWisePrimitive::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                         std::span<double> errors) const {
  const bool is_float = IsFloat(rows_.dtype);
  const ArithmeticModel arithmetic =
      is_float ? query.arithmetic : GetArithmeticModel(Precision::kF64);
  const Tensor& input_errors = query.input_errors[0];
  const bool is_estimate = query.result.present();
  const bool rounds_operands = is_float && !CanAssumeExact(query, 0, arithmetic.values);
  const std::optional estimate = MakeSumErrorEstimate(query, rows_.length, arithmetic);
  const auto bound_row = [&](int64_t row, std::span<double> x, std::span<double> out) {
    // The result and the errors are stored, unless the rows are very short.
    LeafScratchBuffer y(out.size());
    if (is_estimate) {
      query.result.Read(row * shape()[1], y);
    } else {
      ComputeReferenceRow(x, y);
    }
    LeafScratchBuffer propagated_errors(x.size());
    ReadOrZero(input_errors, row * rows_.length, propagated_errors);
    LeafScratchBuffer operand_errors(propagated_errors.begin(), rounds_operands
                                                                    ? propagated_errors.end()
                                                                    : propagated_errors.begin());
    if (rounds_operands)
      AddOperandRounding(x, input_errors.present(), arithmetic.values, operand_errors);
    ComputeErrorBoundRow(
        {x, y, propagated_errors, rounds_operands ? operand_errors : propagated_errors, arithmetic,
         query.bound_kind, estimate},
        out);
    if (is_float && !AnyLane(std::ssize(out), [=](int64_t i) { return !(out[i] <= kF64.max); }))
      return;
    for (double& error : out) error = SanitizeError(error, query.bound_kind, rows_.dtype);
  };
  ForEachRow(RowCache::PassKind::kErrorBound, query, first, errors, bound_row);
}

}  // namespace verifyop::core
