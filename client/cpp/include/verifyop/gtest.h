// GoogleTest matchers. A failure prints the verdict and the finding.
//
//   EXPECT_THAT(output, verifyop::MatchesReference(client, op, {x, w}));

#ifndef VERIFYOP_GTEST_H_
#define VERIFYOP_GTEST_H_

#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "verifyop/client.h"

namespace verifyop {

inline void PrintTo(const Tensor& tensor, std::ostream* stream) {
  *stream << Name(tensor.dtype) << ' ' << ToString(tensor.shape);
}

class ReferenceMatcher {
 public:
  using is_gtest_matcher = void;

  ReferenceMatcher(Client client, Case test_case)
      : client_(std::move(client)), case_(std::move(test_case)) {}

  // `actual` is a Tensor, a std::vector<Tensor>, or a container of numbers, which is given the
  // shape of the operator's output.
  template <typename Actual>
  bool MatchAndExplain(const Actual& actual, std::ostream* explanation) const {
    Case test_case = case_;
    test_case.actual = ToOutputTensors(actual);
    const Result result = CheckWithCache(test_case);
    if (explanation != nullptr) *explanation << "\n" << result;
    return result.matches();
  }

  void DescribeTo(std::ostream* stream) const { *stream << "matches " << DescribeReference(); }
  void DescribeNegationTo(std::ostream* stream) const {
    *stream << "differs from " << DescribeReference();
  }

 private:
  struct CachedFailure {
    std::string fingerprint;
    Result result;
  };

  template <typename Actual>
  static std::vector<Tensor> ToOutputTensors(const Actual& actual) {
    if constexpr (std::is_same_v<Actual, Tensor>) {
      return {actual};
    } else if constexpr (std::is_same_v<Actual, std::vector<Tensor>>) {
      return actual;
    } else {
      Tensor tensor(actual, {static_cast<int64_t>(std::size(actual))});
      tensor.flat = true;
      return {tensor};
    }
  }

  // GoogleTest matches the same values a second time to explain a failure. The failing result is
  // cached so that the case is not counted or saved twice.
  Result CheckWithCache(const Case& test_case) const {
    if (*cached_failure_ && (*cached_failure_)->fingerprint == ComputeFingerprint(test_case))
      return (*cached_failure_)->result;
    CheckOptions options;
    if (const auto* test = ::testing::UnitTest::GetInstance()->current_test_info()) {
      options.label = std::string(test->test_suite_name()) + "-" + test->name();
    }
    Result result = client_.Check(test_case, options);
    // Failing here as well keeps an unreachable server from passing a Not(MatchesReference(...)).
    if (result.verdict == Verdict::kError) ADD_FAILURE() << result;
    if (!result.matches()) *cached_failure_ = CachedFailure{ComputeFingerprint(test_case), result};
    return result;
  }

  static std::string ComputeFingerprint(const Case& test_case) {
    std::string text;
    for (const auto* tensors : {&test_case.inputs, &test_case.actual}) {
      for (const Tensor& tensor : *tensors) {
        text.append(Name(tensor.dtype)).append(ToString(tensor.shape) + ToString(tensor.strides));
        if (tensor.data == nullptr) continue;
        const std::string_view bytes(static_cast<const char*>(tensor.data), tensor.bytes);
        text += std::to_string(std::hash<std::string_view>()(bytes));
      }
    }
    return text;
  }

  std::string DescribeReference() const {
    return "the reference for " + case_.op.dialect + " " + case_.op.name;
  }

  Client client_;
  Case case_;
  std::shared_ptr<std::optional<CachedFailure>> cached_failure_ =
      std::make_shared<std::optional<CachedFailure>>();
};

inline ReferenceMatcher MatchesReference(Client client, Op op, std::vector<Tensor> inputs,
                                         Precision precision = Precision::kOfTensors,
                                         ApproximationSet approximations = {}) {
  Case test_case = {std::move(op), std::move(inputs), {}, precision};
  test_case.approximations = std::move(approximations);
  return {std::move(client), std::move(test_case)};
}

}  // namespace verifyop

#endif  // VERIFYOP_GTEST_H_
