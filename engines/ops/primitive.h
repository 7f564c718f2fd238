// The few computations that every dialect's operators lower to.

#ifndef VERIFYOP_ENGINES_OPS_PRIMITIVE_H_
#define VERIFYOP_ENGINES_OPS_PRIMITIVE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "engines/arithmetic.h"
#include "engines/tensor.h"

namespace verifyop::core {

// Selects a bound on a correct kernel's error.
enum class BoundKind : uint8_t {
  kRms,         // On the root mean square error over many elements.
  kPerElement,  // On the error of one element, limited by kAllowanceCap.
  kUncapped,    // Like kPerElement, but without the cap that keeps a MATCH meaningful.
};

// The arguments of an error model.
struct ErrorQuery {
  TensorSpan inputs;
  TensorSpan input_errors;  // For each input; absent where it is exact.
  ArithmeticModel arithmetic;
  BoundKind bound_kind = BoundKind::kPerElement;
  // The primitive's result, present only when an estimate is requested. The model may then read it
  // instead of recomputing it, and return a cheap underestimate of the bound.
  Tensor result;
};

// Computes the whole result of a primitive on the fastest available engine.
using ComputeFn = std::function<absl::StatusOr<Tensor>(const class Primitive&, TensorSpan)>;

// A computation with fixed input shapes: its float64 definition, and an error model that bounds a
// correct kernel's distance from it. Immutable, so thread-safe.
class Primitive {
 public:
  virtual ~Primitive() = default;

  virtual std::string_view name() const = 0;
  const Shape& shape() const { return shape_; }

  // About how many input elements one output element reads.
  virtual int64_t fan_in() const { return 1; }
  // About how many operations the whole result takes.
  virtual double work() const {
    return static_cast<double>(ElementCount(shape_)) * static_cast<double>(fan_in());
  }
  // Whether it only moves elements, so that it is exact in any dtype.
  virtual bool is_copy() const { return false; }
  // Whether exact inputs give an exact result in any arithmetic, if HasUniqueResult().
  virtual bool is_exact() const { return is_copy(); }
  // Whether it is its first input under another shape.
  virtual bool is_reshape() const { return false; }
  // Whether each output element reads only the input elements at the same coordinates.
  virtual bool is_elementwise() const { return false; }
  // Whether each output element is a copy of one input element. Rounding may decide of which.
  virtual bool is_selection() const { return is_copy(); }
  // Whether it rounds a sum or a product of its fan_in() terms, as opposed to selecting one.
  virtual bool rounds_sum() const { return false; }
  // A dtype that exactly represents every result of ComputeReference().
  virtual DType reference_dtype() const { return DType::kF64; }
  // Returns whether exact `inputs` allow only one result of a copy or of integer arithmetic. If not
  // (a tie, an index out of range), ComputeErrorBound() gives the permitted deviation.
  virtual bool HasUniqueResult(TensorSpan /*inputs*/) const { return true; }

  // Writes the float64 definition of the output elements from index `first` on to `values`.
  virtual void ComputeReference(TensorSpan inputs, int64_t first,
                                std::span<double> values) const = 0;

  // Writes the error bounds of the output elements from `first` on to `errors`. They cover the
  // rounding of operands and intermediate values; the consumer adds the result's own rounding.
  virtual void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                 std::span<double> errors) const = 0;

  // Writes to `values` the output of a naive kernel that rounds every step to `arithmetic`, and so
  // may overflow, stagnate or cancel. Defaults to ComputeReference().
  virtual void SimulateNaiveKernel(TensorSpan inputs, const ArithmeticModel& /*arithmetic*/,
                                   int64_t first, std::span<double> values) const {
    ComputeReference(inputs, first, values);
  }

  // Where ComputeErrorBound() is too slow for a whole tensor, EstimateErrorBound() estimates it
  // from the result of ComputeTermNorm(), which does not depend on the precision. Elements that
  // exceed the estimate are rechecked with ComputeErrorBound(). By default both return an absent
  // tensor.
  virtual absl::StatusOr<Tensor> ComputeTermNorm(TensorSpan /*inputs*/,
                                                 const ComputeFn& /*compute*/) const {
    return Tensor();
  }
  virtual absl::StatusOr<Tensor> EstimateErrorBound(const ErrorQuery& /*query*/,
                                                    const Tensor& /*result*/,
                                                    const Tensor& /*term_norm*/,
                                                    const ComputeFn& /*compute*/) const {
    return Tensor();
  }

 protected:
  explicit Primitive(Shape shape) : shape_(std::move(shape)) {}

 private:
  Shape shape_;
};

using PrimitivePtr = std::shared_ptr<const Primitive>;

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_PRIMITIVE_H_
