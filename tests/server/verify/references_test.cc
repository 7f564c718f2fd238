// Tests that engine results are audited against the float64 reference and report which engine
// computed them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "engines/ops/matmul.h"
#include "engines/program/run.h"
#include "server/check/check.h"
#include "tests/core_support/checks.h"
#include "tests/server/verify/operator_cases.h"

namespace verifyop::core {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

// Runs oneDNN and passes each result through `inject_fault`.
class FaultInjectingEngine : public Engine {
 public:
  explicit FaultInjectingEngine(std::function<absl::StatusOr<Tensor>(const Tensor&)> inject_fault)
      : inject_fault_(std::move(inject_fault)) {}
  std::string GetDescription(const Primitive& /*primitive*/) const override { return "tampered"; }
  absl::StatusOr<Tensor> Run(const Primitive& primitive, TensorSpan inputs) override {
    return inject_fault_(GetCpuOnlyResources().cpu->Run(primitive, inputs).value());
  }

 private:
  std::function<absl::StatusOr<Tensor>(const Tensor&)> inject_fault_;
};

Tensor CorruptAllElements(const Tensor& y) {
  return TransformElements(y, [](int64_t, double value) { return value * 1.01; });
}
Tensor CorruptOneElement(const Tensor& y) {
  return TransformElements(y,
                           [](int64_t i, double value) { return i == 4321 ? value + 1 : value; });
}

class ReferencesTest : public ::testing::Test {
 protected:
  Report CheckWithEngines(Engine* cpu, Engine* gpu, const Tensor& actual) const {
    return CheckOrThrow(MakeRequest(spec_, inputs_, actual), {.cpu = cpu, .gpu = gpu});
  }

  const OpSpec spec_ = {"onnx", "MatMul"};
  const std::vector<Tensor> inputs_ = {MakeUniform({100, 64}, 1), MakeUniform({64, 100}, 2)};
  const Tensor expected_ = EvaluateOp(spec_, inputs_);
};

TEST_F(ReferencesTest, MissingGpuIsReportedAsCpuOnly) {
  const Report report = CheckOrThrow(spec_, inputs_, expected_);
  EXPECT_THAT(report.cpu.computed_by, StartsWith("oneDNN 3."));
  EXPECT_GT(report.cpu.audited_elements, 0);
  EXPECT_EQ(report.agreement, EngineAgreement::kCpuOnly);
  EXPECT_EQ(report.gpu.detail, "this test has no GPU");
}

TEST_F(ReferencesTest, CorrectEnginesAgree) {
  const Report report =
      CheckWithEngines(GetCpuOnlyResources().cpu, GetCpuOnlyResources().cpu, expected_);
  EXPECT_EQ(report.agreement, EngineAgreement::kAgree);
  EXPECT_EQ(report.outputs[0].gpu_vs_cpu->outside_allowance, 0);
  EXPECT_EQ(report.outputs[0].device_vs_gpu->elements, 10000);
}

TEST_F(ReferencesTest, FaultyCpuEngineDoesNotChangeVerdict) {
  for (const auto inject_fault : {CorruptAllElements, CorruptOneElement}) {
    FaultInjectingEngine cpu(inject_fault);
    const Report report = CheckWithEngines(&cpu, nullptr, expected_);
    EXPECT_EQ(report.verdict, Verdict::kMatch);
    EXPECT_EQ(report.agreement, EngineAgreement::kDisagree);
    EXPECT_THAT(report.cpu.detail, HasSubstr("where the definition gives"));
  }
  FaultInjectingEngine cpu(CorruptAllElements);
  EXPECT_NE(CheckWithEngines(&cpu, nullptr, CorruptAllElements(expected_)).verdict,
            Verdict::kMatch);
}

TEST_F(ReferencesTest, Float64ReferenceResolvesEngineDisagreement) {
  FaultInjectingEngine faulty_engine(CorruptOneElement);
  const Report faulty_gpu_report =
      CheckWithEngines(GetCpuOnlyResources().cpu, &faulty_engine, expected_);
  EXPECT_EQ(faulty_gpu_report.verdict, Verdict::kMatch);
  EXPECT_TRUE(faulty_gpu_report.gpu.disagrees);
  EXPECT_FALSE(faulty_gpu_report.cpu.disagrees);

  const Report faulty_cpu_report =
      CheckWithEngines(&faulty_engine, GetCpuOnlyResources().cpu, CorruptOneElement(expected_));
  EXPECT_EQ(faulty_cpu_report.verdict, Verdict::kMismatch);
  EXPECT_TRUE(faulty_cpu_report.cpu.disagrees);
  EXPECT_FALSE(faulty_cpu_report.gpu.disagrees);
}

TEST(AcceleratorTest, ComputesLargeErrorScaleOnlyIfItPassesAudit) {
  const PrimitivePtr matmul = MatMul::Create({.x = {1024, 1024}, .w = {1024, 1024}}).value();
  const std::vector inputs(2, MakeFilled({1024, 1024}, 1));
  for (const double gpu_factor : {1.0, 2.0}) {
    int cpu_call_count = 0;
    FaultInjectingEngine cpu([&](const Tensor& y) {
      ++cpu_call_count;
      return y;
    });
    FaultInjectingEngine gpu([=](const Tensor& y) { return ScaleElements(y, gpu_factor); });
    const ComputeFn compute = MakeComputeFn({.engine = &cpu, .accelerator = &gpu});
    EXPECT_EQ(matmul->ComputeTermNorm(inputs, compute)->At(5), 32);
    EXPECT_EQ(cpu_call_count, gpu_factor == 1 ? 0 : 1);
  }
}

// Computes f64 too, through f32, which is exact for small integers.
class WideningEngine : public Engine {
 public:
  std::string GetDescription(const Primitive& /*primitive*/) const override { return "widening"; }
  absl::StatusOr<Tensor> Run(const Primitive& primitive, TensorSpan inputs) override {
    std::vector<Tensor> narrow;
    for (const Tensor& input : inputs) narrow.push_back(input.ConvertTo(DType::kF32));
    return GetCpuOnlyResources().cpu->Run(primitive, narrow)->ConvertTo(inputs[0].dtype());
  }
};

TEST(AcceleratorTest, SettlesProductThatIsTooLargeForDefinition) {
  const Tensor x = MakeUniform({1000, 10100}, 1, -9, 9, DType::kI8).ConvertTo(DType::kF32);
  const OpSpec spec = {"torch", "linear"};
  const Request request = MakeRequest(spec, {x, x}, EvaluateOp(spec, {x, x}));
  FaultInjectingEngine cpu(CorruptAllElements);
  WideningEngine gpu;
  const Report report = CheckOrThrow(request, {.cpu = &cpu, .gpu = &gpu});
  EXPECT_EQ(report.verdict, Verdict::kMatch);
  EXPECT_TRUE(report.cpu.disagrees);
}

TEST_F(ReferencesTest, GpuFailureFallsBackToCpuOnly) {
  FaultInjectingEngine gpu(
      [](const Tensor&) { return absl::ResourceExhaustedError("out of memory"); });
  const Report report = CheckWithEngines(GetCpuOnlyResources().cpu, &gpu, expected_);
  EXPECT_EQ(report.verdict, Verdict::kMatch);
  EXPECT_EQ(report.gpu.status, EngineStatus::kFailed);
  EXPECT_EQ(report.agreement, EngineAgreement::kCpuOnly);
}

TEST_F(ReferencesTest, ReportsFloat64FallbackForUnsupportedDTypeOrOp) {
  const Report f64_report = CheckOrThrow(
      spec_, {inputs_[0].ConvertTo(DType::kF64), inputs_[1].ConvertTo(DType::kF64)}, {});
  EXPECT_EQ(f64_report.cpu.computed_by, "float64 definition");
  EXPECT_THAT(f64_report.cpu.detail, HasSubstr("no f64"));
  EXPECT_EQ(f64_report.outputs[0].cpu.dtype(), DType::kF64);
  EXPECT_EQ(CheckOrThrow({"torch", "unfold", {{"kernel_size", 1}}}, {MakeFilled({1, 2, 2}, 1)}, {})
                .cpu.computed_by,
            "float64 definition");
}

TEST_F(ReferencesTest, SaturatedLibraryResultIsNotUsedAsReference) {
  const OpSpec spec = {"coreml", "linear_activation", {{"alpha", 2.0}, {"beta", -HUGE_VAL}}};
  const Tensor x = MakeUniform({100000}, 1);
  EXPECT_EQ(CheckOrThrow(spec, {x}, MakeFilled(x.shape(), -HUGE_VAL)).verdict, Verdict::kMatch);
  EXPECT_EQ(CheckOrThrow(spec, {x}, MakeFilled(x.shape(), -core::kF32.max)).verdict,
            Verdict::kMismatch);
}

TEST_F(ReferencesTest, ParameterOutsideF32RangeFallsBackToFloat64) {
  const OpSpec spec = {"coreml", "linear_activation", {{"alpha", 1e50}, {"beta", 0.0}}};
  EXPECT_NEAR(EvaluateOp(spec, {MakeFilled({8}, 1e-30)}).At(0), 1e20, 1e14);
}

TEST_F(ReferencesTest, CancellationStopsCheck) {
  const CheckResources cancelled = {.cpu = GetCpuOnlyResources().cpu,
                                    .cancelled = [] { return true; }};
  EXPECT_TRUE(absl::IsCancelled(
      CheckAndDiagnose(MakeRequest(spec_, inputs_, expected_), cancelled).status()));
}

}  // namespace

}  // namespace verifyop::core
