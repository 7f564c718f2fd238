// Reads a tensor's bits as another dtype.

#ifndef VERIFYOP_ENGINES_OPS_REINTERPRET_H_
#define VERIFYOP_ENGINES_OPS_REINTERPRET_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "engines/ops/primitive.h"

namespace verifyop::core {

// Reads the little-endian bit stream of an input of dtype `from` as elements of dtype `to`. The
// caller ensures that `shape` has as many bits as the input. An element is undefined if it has bits
// of an inexact input.
class Reinterpret final : public Primitive {
 public:
  Reinterpret(Shape shape, DType from, DType to)
      : Primitive(std::move(shape)), from_(from), to_(to) {}

  std::string_view name() const override { return "reinterpret"; }
  bool is_exact() const override { return true; }
  bool HasUniqueResult(TensorSpan inputs) const override;
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;

 private:
  // Whether `input` still has the caller's bits. A double loses the payload of a NaN, and the low
  // bits of a large integer.
  bool HasOriginalBits(const Tensor& input) const {
    return input.stored() && input.dtype() == from_;
  }

  DType from_;
  DType to_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_REINTERPRET_H_
