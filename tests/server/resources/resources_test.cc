// Checks that the work and memory of a check follow the admission estimate, and that cancellation
// stops it. Work is counted on one thread, not timed.

#include "server/verify/resources.h"

#include <omp.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engines/cancellation.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/check/check.h"
#include "tests/core_support/checks.h"
#include "tests/server/resources/allocations.h"
#include "tests/server/resources/extreme_requests.h"

namespace verifyop::core {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// Forwards calls to oneDNN, and adds up their work.
class WorkCountingEngine final : public Engine {
 public:
  std::string GetDescription(const Primitive& primitive) const override {
    return GetCpuOnlyResources().cpu->GetDescription(primitive);
  }
  absl::StatusOr<Tensor> Run(const Primitive& primitive, TensorSpan inputs) override {
    absl::StatusOr<Tensor> result = GetCpuOnlyResources().cpu->Run(primitive, inputs);
    if (result.ok()) work += primitive.work();
    return result;
  }

  double work = 0;
};

struct MeasuredCheck {
  absl::StatusOr<Report> report;
  double work = 0;  // Elements read, library operations, and 16 for each allocation.
  double peak_bytes = 0;
};

// Runs the check, and cancels it once it has done `work_before_cancel`.
MeasuredCheck MeasureCheck(const Request& request, double work_before_cancel = kNever) {
  omp_set_num_threads(1);
  WorkCountingEngine engine;
  const AllocationMeter meter;
  const auto get_work = [&, initial_count = GetThreadWorkCount()] {
    return engine.work + static_cast<double>(GetThreadWorkCount() - initial_count +
                                             16 * meter.GetAllocationCount());
  };
  return {
      CheckAndDiagnose(
          request, {.cpu = &engine, .cancelled = [&] { return get_work() >= work_before_cancel; }}),
      get_work(), static_cast<double>(meter.GetPeakBytes())};
}

// Returns `request` with `transform(reference)` as each device output.
Request AddDeviceOutputs(Request request, const std::function<Tensor(const Tensor&)>& transform) {
  for (const OutputReport& output : CheckOrThrow(request).outputs)
    request.actual.push_back({transform(output.cpu.ConvertTo(output.dtype))});
  return request;
}

Tensor KeepValues(const Tensor& tensor) { return tensor; }
Tensor MakeUnrelatedValues(const Tensor& tensor) {
  return MakeUniform(tensor.shape(), 7, 2, 9, tensor.dtype());
}
Tensor AddLeadingAxis(const Tensor& tensor) {
  return tensor.WithShape({1, 1, 1, tensor.size(), 1});
}

TEST(ResourcesTest, ExtremeRequestsStayWithinEstimateAndStopOnCancellation) {
  // A wrong output adds the fixed part of the diagnosis budget.
  constexpr double kWorkFactor = 256;
  constexpr double kBaseWork = 1 << 22;
  constexpr double kDiagnosisWork = 1 << 28;
  constexpr double kMemoryFactor = 4;
  constexpr double kBaseBytes = 16 << 20;
  constexpr double kMaxWorkAfterCancel = 1 << 21;
  constexpr uint64_t kSeedCount = 81;
  uint64_t checked_count = 0;
  for (uint64_t seed = 0; seed < kSeedCount; ++seed) {
    Request request = MakeExtremeRequest(seed);
    SCOPED_TRACE(absl::StrCat("seed ", seed, ", ", request.nodes.back().spec.op));
    const absl::StatusOr<LoweredRequest> lowered = LowerRequest(request);
    if (!lowered.ok() || lowered->program.EstimateWork() > 1e7) continue;
    ++checked_count;
    const auto transform = seed % 8 == 0   ? MakeUnrelatedValues
                           : seed % 8 == 1 ? AddLeadingAxis
                                           : KeepValues;
    request = AddDeviceOutputs(request, transform);
    const RequestCost cost = EstimateRequestCost(*LowerRequest(request));

    const MeasuredCheck check = MeasureCheck(request);
    ASSERT_TRUE(check.report.ok()) << check.report.status();
    EXPECT_LE(check.work, kWorkFactor * cost.operations + kBaseWork +
                              (transform == KeepValues ? 0 : kDiagnosisWork));
    EXPECT_LE(check.peak_bytes, kMemoryFactor * cost.bytes + kBaseBytes);

    const double work_before_cancel = check.work * static_cast<double>(1 + seed % 3) / 10;
    const MeasuredCheck cancelled = MeasureCheck(request, work_before_cancel);
    // The library calls of these requests are too short to be split.
    EXPECT_LE(cancelled.work,
              work_before_cancel + kMaxWorkAfterCancel + lowered->program.EstimateWork());
    if (check.work > kMaxWorkAfterCancel) {
      EXPECT_TRUE(absl::IsCancelled(cancelled.report.status())) << cancelled.report.status();
    }
  }
  EXPECT_GT(checked_count, kSeedCount * 3 / 4);
}

// Expects 4 times the inputs or outputs to take at most 5 times the work and memory.
void ExpectLinearGrowth(const std::function<Request(int64_t count)>& make_request) {
  const MeasuredCheck small = MeasureCheck(make_request(150));
  const MeasuredCheck large = MeasureCheck(make_request(600));
  ASSERT_TRUE(large.report.ok()) << large.report.status();
  EXPECT_LE(large.work, 5 * small.work);
  EXPECT_LE(large.peak_bytes, 5 * small.peak_bytes);
}

TEST(ResourcesTest, DiagnosisIsLinearInInputCount) {
  ExpectLinearGrowth([](int64_t count) {
    return AddDeviceOutputs(MakeConcatRequest(count), MakeUnrelatedValues);
  });
}

TEST(ResourcesTest, CheckAndDiagnosisAreLinearInOutputCount) {
  for (const auto transform : {KeepValues, MakeUnrelatedValues, AddLeadingAxis}) {
    ExpectLinearGrowth([=](int64_t count) {
      Request request = MakeSplitRequest(count);
      request.inputs.begin()->second.uncertainty = {1e-6, 0};
      return AddDeviceOutputs(request, transform);
    });
  }
}

TEST(ResourcesTest, DiagnosisFindsSwappedPairAmongManyInputs) {
  Request swapped = MakeConcatRequest(300);
  std::swap(swapped.inputs["inputs[70]"], swapped.inputs["inputs[210]"]);
  Request request = MakeConcatRequest(300);
  request.actual = AddDeviceOutputs(swapped, KeepValues).actual;
  const Report report = CheckOrThrow(request);
  ASSERT_EQ(report.findings.at(0).kind, FindingKind::kOperand) << report;
  EXPECT_THAT(report.findings[0].summary,
              testing::AllOf(testing::HasSubstr("inputs[70]"), testing::HasSubstr("inputs[210]"),
                             testing::HasSubstr("swapped")));
}

TEST(ResourcesTest, EveryWrongOutputAmongManyGetsItsFinding) {
  const auto double_values = [](const Tensor& tensor) {
    return TransformElements(tensor, [](int64_t /*index*/, double y) { return 2 * y; });
  };
  const Report report = CheckOrThrow(AddDeviceOutputs(MakeSplitRequest(100), double_values));
  ASSERT_EQ(report.findings.size(), 100);
  EXPECT_EQ(report.findings.back().kind, FindingKind::kScale);
  EXPECT_EQ(report.findings.back().output, 99);
}

TEST(ResourcesTest, LongLibraryCallStopsOnCancellation) {
  const Request request = MakeRequest(
      {"onnx", "Conv"}, {MakeUniform({1, 1, 400'000}, 1), MakeUniform({1, 1, 4001}, 2)});
  const MeasuredCheck check = MeasureCheck(request, 1e7);
  EXPECT_TRUE(absl::IsCancelled(check.report.status()));
  EXPECT_LT(check.work, EstimateRequestCost(*LowerRequest(request)).operations / 16);
}

TEST(ResourcesTest, LoweringRejectsTooManySteps) {
  Request request = MakeSplitRequest(4096);
  request.nodes.resize(40, request.nodes[0]);
  EXPECT_TRUE(absl::IsResourceExhausted(LowerRequest(request).status()));
}

}  // namespace
}  // namespace verifyop::core
