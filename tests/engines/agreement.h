// Helpers that compare an engine's results with the float64 reference.

#ifndef VERIFYOP_TESTS_ENGINES_AGREEMENT_H_
#define VERIFYOP_TESTS_ENGINES_AGREEMENT_H_

#include <cmath>
#include <vector>

#include "engines/engine.h"
#include "engines/program/run.h"
#include "gtest/gtest.h"

namespace verifyop::core {

// Returns the error bound of each output element of `primitive`, treating `inputs` as exact.
inline std::vector<double> ComputeElementErrorBounds(const Primitive& primitive,
                                                     const std::vector<Tensor>& inputs,
                                                     Precision precision = Precision::kF32) {
  std::vector<double> bounds(ElementCount(primitive.shape()));
  primitive.ComputeErrorBound(
      {inputs, std::vector<Tensor>(inputs.size()), GetArithmeticModel(precision)}, 0, bounds);
  return bounds;
}

// Returns whether `engine` implements `primitive`. If so, expects its result to be within the error
// bound of the float64 reference.
inline bool RunAndExpectAgreement(Engine& engine, const PrimitivePtr& primitive,
                                  const std::vector<Tensor>& inputs) {
  const absl::StatusOr<Tensor> result = engine.Run(*primitive, inputs);
  if (!result.ok()) {
    EXPECT_TRUE(absl::IsUnimplemented(result.status())) << result.status();
    return false;
  }
  EXPECT_EQ(result->shape(), primitive->shape());
  EXPECT_EQ(result->dtype(), inputs[0].dtype());
  const bool is_f64 = result->dtype() == DType::kF64;
  const std::vector<double> expected = ComputeReferenceLazily(primitive, inputs).ToVector();
  const std::vector<double> bounds =
      ComputeElementErrorBounds(*primitive, inputs, is_f64 ? Precision::kF64 : Precision::kF32);
  for (int64_t i = 0; i < result->size(); ++i) {
    // In f64 the reference has its own rounding error, so allow a full ULP.
    const double tolerance =
        bounds[i] + (is_f64 ? kF64.Ulp(expected[i]) : kF32.Ulp(expected[i]) / 2);
    const double actual = result->At(i);
    if (std::abs(actual - expected[i]) <= tolerance || actual == expected[i] ||
        (std::isnan(actual) && std::isnan(expected[i])))
      continue;
    ADD_FAILURE() << primitive->name() << " at " << i << " of " << ToString(primitive->shape())
                  << " has error " << result->At(i) - expected[i] << ", above the tolerance "
                  << tolerance;
    break;
  }
  return true;
}

}  // namespace verifyop::core

#endif  // VERIFYOP_TESTS_ENGINES_AGREEMENT_H_
