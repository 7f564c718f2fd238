#include "server/dialects/steps/bit_cast.h"

#include <cstdint>
#include <memory>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/reinterpret.h"
#include "server/dialects/steps/complex.h"

namespace verifyop::core {

absl::StatusOr<Value> ReinterpretAs(OpLowering& op, const Value& x, DType dtype,
                                    const Shape& shape) {
  const auto count_bits = [](DType type, const Shape& sizes) {
    return static_cast<uint64_t>(ElementCount(sizes)) * GetBitWidth(type);
  };
  if (!IsValidShape(shape) || count_bits(dtype, shape) != count_bits(x.dtype, x.shape)) {
    return InvalidArgumentError(Name(x.dtype), " of shape ", ToString(x.shape), " and ",
                                Name(dtype), " of shape ", ToString(shape),
                                " differ in their number of bits");
  }
  const Value input = ViewAsReal(x);
  const Value layout = ViewAsReal({.dtype = dtype, .shape = shape});
  ABSL_ASSIGN_OR_RETURN(const Value y, op.AddStep(std::make_shared<Reinterpret>(
                                                      layout.shape, input.dtype, layout.dtype),
                                                  {input}, layout.dtype));
  return IsComplex(dtype) ? ViewAsComplex(y) : y;
}

}  // namespace verifyop::core
