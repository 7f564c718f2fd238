// A function applied element by element.

#ifndef VERIFYOP_ENGINES_OPS_MAP_H_
#define VERIFYOP_ENGINES_OPS_MAP_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/ops/copy.h"
#include "engines/ops/function.h"
#include "engines/ops/rounding.h"

namespace verifyop::core {

// How a cast to a mini-float dtype converts.
struct MiniFloatRounding {
  enum class Overflow : uint8_t {
    kNonFinite,  // Infinity or NaN, if the format has either.
    kSaturate,
    kSaturateFinite,  // Like kSaturate, but the result for an infinite operand is undefined.
  };

  Overflow overflow = Overflow::kNonFinite;
  RoundingMode mode = RoundingMode::kNearestEven;
};

struct MapParams {
  struct Operand {
    Shape shape;  // Broadcast by NumPy's rules.
    DType dtype = DType::kF32;
  };

  ElementwiseFunction function = ElementwiseFunction::kCast;
  double alpha = 0;
  double beta = 0;
  std::vector<Operand> operands;
  // An integer result is truncated, and wraps around. It is undefined where that
  // is not integer arithmetic: a division by zero, or a float that does not fit.
  DType dtype = DType::kF32;
  NanRule nan_rule = NanRule::kUnspecified;
  MiniFloatRounding mini_float_rounding;  // Only kCast may have a mini-float result.
};

class Map final : public Primitive {
 public:
  static absl::StatusOr<PrimitivePtr> Create(MapParams params);

  const MapParams& params() const { return params_; }

  std::string_view name() const override { return def_.name; }
  int64_t fan_in() const override { return def_.arity; }
  bool is_elementwise() const override { return true; }
  DType reference_dtype() const override;
  bool HasUniqueResult(TensorSpan inputs) const override;
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;
  void SimulateNaiveKernel(TensorSpan inputs, const ArithmeticModel& arithmetic, int64_t first,
                           std::span<double> values) const override;

 private:
  class OperandBatch;

  Map(MapParams params, Shape shape);

  // Reads `tensor`, broadcast as input `operand`, for the output elements from `first` on.
  void ReadOperand(int operand, const Tensor& tensor, int64_t first, std::span<double> out) const;
  void Evaluate(const OperandArrays& operands, double* values) const;
  void MarkUndefined(const OperandArrays& operands, double* errors) const;
  void ComputeFunctionErrors(const ErrorQuery& query, const OperandArrays& operands,
                             double* errors) const;
  void AddOperandErrors(const ErrorQuery& query, int64_t first, const OperandArrays& operands,
                        double* errors) const;

  MapParams params_;
  bool reads_floats_;
  const FunctionDef& def_;
  std::vector<StridedView> views_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_MAP_H_
