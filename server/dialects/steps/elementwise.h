// Elementwise steps, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_ELEMENTWISE_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_ELEMENTWISE_H_

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/ops/function.h"
#include "engines/ops/map.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// A value, an error status or a scalar. Accepting a status lets calls to Apply() nest.
struct ElementwiseOperand {
  // NOLINTBEGIN(*-explicit-*)
  ElementwiseOperand(Value value) : source(absl::StatusOr<Value>(std::move(value))) {}
  ElementwiseOperand(absl::StatusOr<Value> value) : source(std::move(value)) {}
  ElementwiseOperand(double number) : source(number) {}
  // NOLINTEND(*-explicit-*)

  std::variant<absl::StatusOr<Value>, double> source;
};

// A function with its parameters.
struct ElementwiseFormula {
  ElementwiseFormula(ElementwiseFunction function, double alpha = 0,
                     double beta = 0)  // NOLINT(*-explicit-*)
      : function(function), alpha(alpha), beta(beta) {}

  ElementwiseFunction function;
  double alpha;
  double beta;
};

// Applies `formula` to `operands` with NumPy broadcasting. `dtype` defaults to bool for a
// predicate, and otherwise to the widest dtype of the non-literal operands, preferring floats.
absl::StatusOr<Value> Apply(OpLowering& op, const ElementwiseFormula& formula,
                            const std::vector<ElementwiseOperand>& operands,
                            std::optional<DType> dtype = std::nullopt);

// Left-folds the binary `function` over `values`, which must not be empty.
absl::StatusOr<Value> FoldElementwise(OpLowering& op, ElementwiseFunction function,
                                      const std::vector<Value>& values);

// A cast to a float dtype rounds to nearest. A cast to an integer dtype truncates and wraps.
absl::StatusOr<Value> Cast(OpLowering& op, const Value& x, DType dtype);
// Like Cast(), with `rounding` if `dtype` is a mini-float.
absl::StatusOr<Value> CastWithRounding(OpLowering& op, const Value& x, DType dtype,
                                       MiniFloatRounding rounding);

// Wraps an exactly computed integer result `y` into its dtype's range. Floats are unchanged.
absl::StatusOr<Value> WrapIntegerOverflow(OpLowering& op, const Value& y);

// Computes x * scale + bias. `scale` and `bias` may be absent, and must broadcast to x's shape.
absl::StatusOr<Value> ScaleAndShift(OpLowering& op, const Value& x, const Value& scale,
                                    const Value& bias);

// Reshapes `vector` to broadcast along `axis` of `x`. It must have one element, or one per index
// of that axis. An absent `vector` stays absent.
absl::StatusOr<Value> AlignToAxis(OpLowering& op, const Value& vector, const Value& x,
                                  int64_t axis);

absl::Status RequireFloat(const Value& x);

// Builds the table row of an operator that applies `formula` to its inputs.
OpDef MakeElementwiseOp(std::string name, std::vector<std::string> inputs,
                        const ElementwiseFormula& formula, int since_opset = 0);
// As above, with the formula's alpha and beta read from the first two attributes in `parameters`.
OpDef MakeElementwiseOp(std::string name, std::vector<std::string> inputs,
                        ElementwiseFunction function, const AttributeDefs& parameters,
                        int since_opset = 0);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_ELEMENTWISE_H_
