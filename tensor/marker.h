// The marker that reveals the elements of an output buffer that a kernel did not write.

#ifndef VERIFYOP_TENSOR_MARKER_H_
#define VERIFYOP_TENSOR_MARKER_H_

#include <cstdint>

#include "tensor/dtype.h"

namespace verifyop {

// Returns the byte that output buffers are filled with before a run. For floats, it forms a NaN
// that no arithmetic produces.
constexpr uint8_t GetMarkerByte(DType dtype) {
  return IsFloat(GetComponentDType(dtype)) ? 0xFF : 0xA5;
}

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_MARKER_H_
