// The role of an operator in a quantized graph.

#ifndef VERIFYOP_TENSOR_OP_ROLE_H_
#define VERIFYOP_TENSOR_OP_ROLE_H_

#include <cstdint>

namespace verifyop {

// Values match the proto enum, which describes them.
enum class OpRole : uint8_t { kNone, kQuantize, kDequantize, kQuantizedKernel, kFusableActivation };

// Returns whether an operator of `role` shows that its graph is quantized.
constexpr bool ImpliesQuantization(OpRole role) {
  return role != OpRole::kNone && role != OpRole::kFusableActivation;
}

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_OP_ROLE_H_
