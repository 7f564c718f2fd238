// In every precision, a correctly rounded special function is a MATCH, and a small fault is not.

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <ostream>
#include <string>
#include <tuple>
#include <vector>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

struct FunctionCase {
  std::string op;  // In the torch dialect.
  double low;      // The range of the operands.
  double high;
  int operand_count = 1;
};

void PrintTo(const FunctionCase& test_case, std::ostream* out) { *out << test_case.op; }

class FunctionSensitivityTest : public testing::TestWithParam<FunctionCase> {};

TEST_P(FunctionSensitivityTest, AcceptsRoundingAndRejectsSmallFaults) {
  const OpSpec spec = {"torch", GetParam().op};
  // Each fault is a relative error: of the whole output, and of its largest element.
  for (const auto& [dtype, precision, scale_fault, element_fault] :
       {std::tuple(DType::kF64, Precision::kF64, 1e-11, 1e-11),
        {DType::kF32, Precision::kF32, 1e-4, 1e-4},
        {DType::kF16, Precision::kF16Acc32, 0.02, 0.05},
        {DType::kF16, Precision::kF16, 0.02, 0.05},
        {DType::kBF16, Precision::kBF16, 0.04, 0.1}}) {
    SCOPED_TRACE(Name(precision));
    std::vector<Tensor> inputs(GetParam().operand_count);
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = MakeUniform({96}, i + 1, GetParam().low, GetParam().high, dtype);
    const Tensor y = EvaluateOp(spec, inputs);
    int64_t largest = 0;
    for (int64_t i = 0; i < y.size(); ++i)
      largest = std::abs(y.At(i)) > std::abs(y.At(largest)) ? i : largest;
    const auto check_with_errors = [&](double everywhere, double at_largest) {
      const auto get_element = [&](int64_t i) {
        return y.At(i) * (1 + (i == largest ? at_largest : everywhere));
      };
      return CheckOrThrow(spec, inputs, GenerateTensor(y.shape(), get_element, dtype), precision)
          .verdict;
    };
    EXPECT_EQ(check_with_errors(0, 0), Verdict::kMatch);
    EXPECT_NE(check_with_errors(scale_fault, scale_fault), Verdict::kMatch);
    EXPECT_NE(check_with_errors(0, element_fault), Verdict::kMatch);
  }
}

// clang-format off
INSTANTIATE_TEST_SUITE_P(Functions, FunctionSensitivityTest, testing::ValuesIn(std::vector<FunctionCase>{
    {"exp2", -3, 3}, {"expm1", -0.01, 0.01}, {"log2", 0.1, 9}, {"log10", 0.1, 90},
    {"log1p", -0.01, 0.01}, {"tan", -1.3, 1.3}, {"asin", -1, 1}, {"acos", -1, 1}, {"atan", -4, 4},
    {"sinh", -3, 3}, {"cosh", -3, 3}, {"asinh", -4, 4}, {"acosh", 1, 9}, {"atanh", -0.9, 0.9},
    {"sinc", -2, 2}, {"erfc", -1, 2}, {"erfcx", -1, 9}, {"erfinv", -0.9, 0.9}, {"log_ndtr", -5, 2},
    {"ndtri", 0.01, 0.99}, {"lgamma", 0.1, 9}, {"digamma", 0.2, 9}, {"bessel_j0", -4, 4},
    {"bessel_y1", 0.5, 5}, {"i0", -3, 3}, {"i1e", -9, 9}, {"modified_bessel_k0", 0.1, 3},
    {"scaled_modified_bessel_k1", 0.5, 9}, {"atan2", -2, 2, 2}, {"hypot", -2, 2, 2},
    {"copysign", -2, 2, 2}, {"logaddexp", -3, 3, 2}, {"zeta", 1.5, 4, 2}, {"igamma", 0.5, 3, 2},
    {"igammac", 0.5, 3, 2}}));
// clang-format on

TEST(ExactFunctionSensitivityTest, RejectsOneWrongElement) {
  const Tensor floats = MakeF32({4}, {-0.0, 1, HUGE_VAL, std::nan("")});
  const std::vector<Tensor> integers = {MakeUniform({4}, 1, -999, 999, DType::kI32),
                                        MakeUniform({4}, 2, 1, 9, DType::kI32)};
  for (const std::string op :
       {"isnan", "isinf", "isfinite", "signbit", "bitwise_not", "bitwise_and", "bitwise_or",
        "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift", "gcd"}) {
    const bool is_predicate = op.starts_with("is") || op == "signbit";
    std::vector<Tensor> inputs = is_predicate ? std::vector{floats} : integers;
    if (op == "bitwise_not") inputs.pop_back();
    const Tensor y = EvaluateOp({"torch", op}, inputs);
    for (const bool is_faulty : {false, true}) {
      const Tensor actual = GenerateTensor(
          y.shape(), [&](int64_t i) { return is_faulty && i == 1 ? 1 - y.At(i) : y.At(i); },
          is_predicate ? DType::kBool : DType::kI32);
      EXPECT_EQ(CheckOrThrow({"torch", op}, inputs, actual, Precision::kF16).verdict,
                is_faulty ? Verdict::kMismatch : Verdict::kMatch)
          << op;
    }
  }
}

}  // namespace
}  // namespace verifyop::core
