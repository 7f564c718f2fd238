// Operators with inputs, and kernels for them that round as a device does.

#ifndef VERIFYOP_TESTS_SERVER_VERIFY_OPERATOR_CASES_H_
#define VERIFYOP_TESTS_SERVER_VERIFY_OPERATOR_CASES_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tests/core_support/checks.h"

namespace verifyop::core {

inline Tensor RoundElements(const Tensor& x, const FloatFormat& format) {
  return TransformElements(x, [&](int64_t /*index*/, double value) { return format.Round(value); });
}

inline Tensor ScaleElements(const Tensor& x, double factor) {
  return TransformElements(x, [=](int64_t /*index*/, double value) { return factor * value; });
}

// Returns the softmax of each row of `x`, whose denominator is added sequentially in f16.
inline Tensor ComputeSoftmaxWithF16Sums(const Tensor& x) {
  const int64_t length = x.shape().back();
  std::vector<double> y = RoundElements(x, core::kF16).ToVector();
  for (auto row = y.begin(); row != y.end(); row += length) {
    const double largest = *std::max_element(row, row + length);
    double sum = 0;
    for (auto it = row; it != row + length; ++it) {
      *it = core::kF16.Round(std::exp(*it - largest));
      sum = core::kF16.Round(sum + *it);
    }
    for (auto it = row; it != row + length; ++it) *it = core::kF16.Round(*it / sum);
  }
  return MakeF32(x.shape(), y);
}

struct OperatorCase {
  OpSpec spec;
  std::vector<Tensor> inputs;

  // Returns the output of a kernel that rounds its operands and its result, and is otherwise exact
  // apart from the factor `scale`.
  Tensor RunKernel(Precision precision, double scale = 1) const {
    const ArithmeticModel arithmetic = GetArithmeticModel(precision);
    std::vector<Tensor> rounded;
    rounded.reserve(inputs.size());
    for (const Tensor& input : inputs) rounded.push_back(RoundElements(input, arithmetic.values));
    return RoundElements(ScaleElements(EvaluateOp(spec, rounded), scale), arithmetic.values);
  }
  Report Check(const Tensor& actual, Precision precision) const {
    return CheckOrThrow(spec, inputs, actual, precision);
  }
};

inline OperatorCase MakeAttentionCase(int64_t key_count) {
  return {{"onnx", "Attention"},
          {MakeUniform({1, 2, 1, 64}, 1, -2, 2), MakeUniform({1, 2, key_count, 64}, 2, -2, 2),
           MakeUniform({1, 2, key_count, 64}, 3)}};
}

inline std::vector<OperatorCase> MakeOperatorCases() {
  return {
      {{"onnx", "MatMul"}, {MakeUniform({16, 4096}, 1), MakeUniform({4096, 16}, 2)}},
      {{"onnx", "Conv"}, {MakeUniform({1, 64, 10, 10}, 1), MakeUniform({8, 64, 3, 3}, 2)}},
      MakeAttentionCase(1024),
      {{"onnx", "Softmax"}, {MakeUniform({24, 64}, 1, -3, 3)}},
      {{"onnx", "LayerNormalization"}, {MakeUniform({24, 256}, 1, 2, 4), MakeUniform({256}, 2)}},
      {{"onnx", "GlobalAveragePool"}, {MakeUniform({1, 32, 56, 56}, 1, 0, 1)}},
      {{"onnx", "Sigmoid"}, {MakeUniform({512}, 1, -8, -6)}},
      {{"onnx", "Gelu"}, {MakeUniform({512}, 1, -0.03, 0.03)}},
  };
}

}  // namespace verifyop::core

#endif  // VERIFYOP_TESTS_SERVER_VERIFY_OPERATOR_CASES_H_
