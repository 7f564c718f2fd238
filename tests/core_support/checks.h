// Helpers that build tensors and run checks in process on the real oneDNN engine.

#ifndef VERIFYOP_TESTS_CORE_SUPPORT_CHECKS_H_
#define VERIFYOP_TESTS_CORE_SUPPORT_CHECKS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
#include <random>
#include <vector>

#include "absl/status/statusor.h"
#include "server/report/report.h"
#include "server/verify/request.h"
#include "server/verify/resources.h"

namespace verifyop {

// Prints `verdict` in GoogleTest failure messages.
void PrintTo(Verdict verdict, std::ostream* out);

}  // namespace verifyop

namespace verifyop::core {

Tensor MakeF32(Shape shape, const std::vector<double>& values);
Tensor MakeFilled(Shape shape, double value, DType dtype = DType::kF32);
// Returns a tensor whose element i is value_at(i).
Tensor GenerateTensor(Shape shape, const std::function<double(int64_t)>& value_at,
                      DType dtype = DType::kF32);
// Returns uniform random values between `low` and `high`. A given `seed` yields the same values on
// every platform.
Tensor MakeUniform(Shape shape, uint64_t seed, double low = -1, double high = 1,
                   DType dtype = DType::kF32);
// Returns a tensor whose element i is transform(i, tensor[i]).
Tensor TransformElements(const Tensor& tensor,
                         const std::function<double(int64_t, double)>& transform);

// Seeded random number generator for property tests. NextInt's bounds are inclusive.
class TestRandom {
 public:
  explicit TestRandom(uint64_t seed) : generator_(seed) {}
  int64_t NextInt(int64_t min_value, int64_t max_value) {
    return min_value + static_cast<int64_t>(generator_() % (max_value - min_value + 1));
  }
  bool NextBool() { return NextInt(0, 1) == 1; }

 private:
  std::mt19937_64 generator_;
};

// Returns resources with the oneDNN engine and no GPU engine.
const CheckResources& GetCpuOnlyResources();

Request MakeRequest(OpSpec spec, const std::vector<Tensor>& inputs, const Tensor& actual = {},
                    std::optional<Precision> precision = std::nullopt);

absl::StatusOr<Report> TryCheck(OpSpec spec, const std::vector<Tensor>& inputs,
                                const Tensor& actual = {},
                                std::optional<Precision> precision = std::nullopt);

// Both overloads throw if the request is rejected, which fails the test with the status message.
Report CheckOrThrow(const Request& request,
                    const CheckResources& resources = GetCpuOnlyResources());
Report CheckOrThrow(OpSpec spec, const std::vector<Tensor>& inputs, const Tensor& actual,
                    std::optional<Precision> precision = std::nullopt);
// Returns the CPU reference for the output of `spec` at index `output`.
Tensor EvaluateOp(OpSpec spec, const std::vector<Tensor>& inputs, size_t output = 0);

// Printers for GoogleTest failure messages.
void PrintTo(FindingKind kind, std::ostream* out);
std::ostream& operator<<(std::ostream& out, const Report& report);

}  // namespace verifyop::core

#endif  // VERIFYOP_TESTS_CORE_SUPPORT_CHECKS_H_
