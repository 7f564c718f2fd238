// Narrows a primitive to a box of its result.

#ifndef VERIFYOP_ENGINES_PROGRAM_NARROWING_H_
#define VERIFYOP_ENGINES_PROGRAM_NARROWING_H_

#include <optional>
#include <vector>

#include "engines/ops/matmul.h"
#include "engines/ops/primitive.h"
#include "engines/program/tensor_box.h"

namespace verifyop::core {

struct NarrowedPrimitive {
  PrimitivePtr primitive;
  std::vector<TensorBox> inputs;  // It has a box for an optional input too.
};

// Returns `primitive` if it is a matrix product with no bias and no transposed x, or null.
const MatMul* GetPlainMatMul(const Primitive* primitive);

// Returns the primitive that computes only `box` of the result of `primitive`, or nullopt if there
// is none. Maps, convolutions and matrix products have one for almost every box. Pooling, resizing,
// transposes, softmax, normalisation and reductions have one for some.
std::optional<NarrowedPrimitive> NarrowPrimitive(const Primitive& primitive, const TensorBox& box);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_NARROWING_H_
