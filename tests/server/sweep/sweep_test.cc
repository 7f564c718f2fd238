// In-process sweeps against fake backends that return the reference with one injected fault.

#include "server/sweep/sweep.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ostream>
#include <set>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/check/check.h"
#include "server/dialects/dialects.h"
#include "tests/core_support/checks.h"

namespace verifyop::core::sweep {

void PrintTo(const FailureSummary& failure, std::ostream* out) {
  *out << failure.kind << " " << failure.smallest_case << " needs "
       << ::testing::PrintToString(failure.needs);
}

namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

using FakeBackend = std::function<DeviceRun(const SweepCase&)>;

absl::StatusOr<Report> CheckInProcess(const Request& request) {
  return CheckAndDiagnose(request, GetCpuOnlyResources());
}

DeviceRun RunCorrectBackend(const SweepCase& test_case) {
  const CaseSpec& case_spec = test_case.case_spec;
  const SweepTarget target = {.precision = test_case.precision};
  const Report report = CheckOrThrow(MakeCheckRequest(
      target, case_spec, test_case.inputs, std::vector<RequestTensor>(case_spec.outputs.size())));
  DeviceRun run = {RunStatus::kDone};
  for (const OutputReport& output : report.outputs)
    run.actual.push_back({output.cpu.ConvertTo(output.dtype)});
  return run;
}

DeviceRun RunWithTransformedOutput(const SweepCase& test_case,
                                   const std::function<double(int64_t, double)>& transform) {
  DeviceRun run = RunCorrectBackend(test_case);
  Tensor& y = run.actual[0].tensor;
  y = TransformElements(y, transform).ConvertTo(y.dtype());
  return run;
}

std::vector<OpSweepResult> SweepAllOps(const SweepPlan& plan, const FakeBackend& backend) {
  std::vector<OpSweepResult> ops;
  DeviceRun run;
  for (StepResult step; !step.done;) {
    step = AdvanceSweep(plan, step.state, run, CheckInProcess).value();
    if (step.finished) ops.push_back(*step.finished);
    run = step.next ? backend(*step.next) : DeviceRun();
  }
  return ops;
}

OpSweepResult SweepSingleOp(SweepPlan plan, const FakeBackend& backend) {
  if (plan.case_count == 0) plan.case_count = 40;
  return SweepAllOps(plan, backend).at(0);
}

SweepTarget MakeTargetFromPlan(const SweepPlan& plan) {
  return MakeSweepTarget(ResolvePlan(plan).value(), plan.ops[0]).value();
}

TEST(SweepTest, CorrectBackendPassesAllOperatorsWithDataInputs) {
  std::set<std::string> ops_without_cases;
  for (const Dialect& dialect : GetDialects()) {
    for (const OpSweepResult& op :
         SweepAllOps({.dialect = dialect.name, .case_count = 2}, RunCorrectBackend)) {
      EXPECT_THAT(op.failures, IsEmpty()) << dialect.name << " " << op.op;
      if (op.counts.passed + op.counts.inconclusive == 0) ops_without_cases.insert(op.op);
    }
  }
  EXPECT_THAT(ops_without_cases,
              UnorderedElementsAre("fill", "range_1d", "BroadcastArgs", "BROADCAST_ARGS",
                                   "Constant", "ConstantOfShape", "Range", "arange", "Fill", "FILL",
                                   "RANGE", "QUANTIZE", "BlackmanWindow", "HammingWindow",
                                   "HannWindow", "MelWeightMatrix", "OptionalHasElement", "Scatter",
                                   "Upsample", "aten.full", "aten.scalar_tensor"));
}

TEST(SweepTest, NarrowDTypeCasesPassAndRevealSwappedElements) {
  for (const DType dtype : {DType::kI4, DType::kU2, DType::kF8E4M3FN, DType::kF4E2M1}) {
    SweepPlan plan = {.dialect = "onnx",
                      .ops = {"DequantizeLinear", "QuantizeLinear", "Cast", "Transpose"},
                      .case_count = 3,
                      .dtype = dtype};
    for (const OpSweepResult& op : SweepAllOps(plan, RunCorrectBackend))
      EXPECT_EQ(op.counts.passed, plan.case_count) << Name(dtype) << " " << op.op;
    if (dtype != DType::kI4) continue;
    plan.ops.resize(1);
    const auto swap_nibbles = [](SweepCase test_case) {
      const Tensor x = test_case.inputs[0];
      const auto read_neighbour = [&](int64_t i) { return x.At(std::min(i ^ 1, x.size() - 1)); };
      test_case.inputs[0] = GenerateTensor(x.shape(), read_neighbour, x.dtype());
      return RunCorrectBackend(test_case);
    };
    EXPECT_FALSE(SweepSingleOp(plan, swap_nibbles).failures.empty());
  }
}

TEST(SweepTest, CasesDependOnlyOnSeed) {
  const auto describe_case = [](const SweepPlan& plan) {
    const CaseSpec case_spec = GenerateCase(MakeTargetFromPlan(plan), 3).value();
    return std::pair(FormatCase(case_spec), MaterializeInputs(case_spec)[0].ToVector());
  };
  EXPECT_EQ(describe_case({"onnx", {"Conv"}}), describe_case({"onnx", {"Conv", "Relu"}, 7}));
  EXPECT_NE(describe_case({"onnx", {"Conv"}}),
            describe_case({.dialect = "onnx", .ops = {"Conv"}, .seed = 1}));
}

TEST(SweepTest, CasesCoverKnownFaultTriggers) {
  const SweepTarget target = MakeTargetFromPlan({"onnx", {"Conv"}});
  std::set<std::string> seen;
  for (int number = 0; number < 200; ++number) {
    const CaseSpec case_spec = GenerateCase(target, number).value();
    for (const auto& [name, value] : case_spec.spec.attributes) seen.insert(name);
    for (const Choice& choice : case_spec.choices) {
      if (choice.value > 1024)
        seen.insert(std::string(choice.base_name()) +
                    (choice.value > 65536 ? " past 65536" : " past 1024"));
      if (choice.name == kDistributionChoice || choice.name == "auto_pad")
        seen.insert(choice.display_value);
    }
  }
  EXPECT_THAT(seen, ::testing::IsSupersetOf(
                        {"dilations", "group", "pads", "strides", "\"SAME_LOWER\"",
                         "\"SAME_UPPER\"", "\"VALID\"", "\"large\"", "\"tiny\"", "batch past 1024",
                         "channels past 1024", "filters past 65536", "cells past 65536"}));
}

TEST(SweepTest, ExactInputsKeepEveryPartialSumRepresentable) {
  for (const Precision precision : {Precision::kF16, Precision::kBF16}) {
    for (const char* op : {"conv2d", "conv_transpose1d", "linear", "sum", "cumsum"}) {
      const SweepTarget target =
          MakeTargetFromPlan({.dialect = "torch", .ops = {op}, .precision = precision});
      int exact_count = 0;
      for (int number = 0; number < 40; ++number) {
        const CaseSpec case_spec = GenerateCase(target, number).value();
        if (!case_spec.distribution.exact_range) continue;
        ++exact_count;
        // The sum of the term magnitudes bounds every partial sum in any order.
        std::vector<Tensor> magnitudes = MaterializeInputs(case_spec);
        for (Tensor& input : magnitudes) {
          if (input.present())
            input = TransformElements(input, [](int64_t, double x) { return std::abs(x); });
        }
        EXPECT_LE(ComputeMagnitudeStats(EvaluateOp(case_spec.spec, magnitudes)).max_abs,
                  1 / GetArithmeticModel(precision).values.roundoff)
            << FormatCase(case_spec);
      }
      EXPECT_GT(exact_count, 10) << op;
    }
  }
}

TEST(SweepTest, ExactInputsDetectOneUlpErrorInF16) {
  const auto one_ulp_off = [](const SweepCase& test_case) {
    const auto transform = [](int64_t i, double y) {
      return i == 0 && y != 0 ? y + kF16.Ulp(y) : y;
    };
    return RunWithTransformedOutput(test_case, transform);
  };
  const OpSweepResult op = SweepSingleOp(
      {.dialect = "onnx", .ops = {"MatMul"}, .precision = Precision::kF16}, one_ulp_off);
  EXPECT_GT(op.counts.failed, 5);
  EXPECT_GT(op.counts.passed, 15);
  EXPECT_EQ(op.failures.size(), 1);
}

TEST(SweepTest, ConvolutionMayRoundOnExactInputs) {
  const auto with_rounding_error = [](const SweepCase& test_case) {
    return RunWithTransformedOutput(
        test_case, [](int64_t i, double y) { return y * (i % 2 == 0 ? 1 + 0x1p-23 : 1); });
  };
  EXPECT_THAT(SweepSingleOp({"onnx", {"Conv"}}, with_rounding_error).failures, IsEmpty());
}

TEST(SweepTest, ShrinksToExactSizeThreshold) {
  TestRandom rng(7);
  for (int round = 0; round < 5; ++round) {
    const int64_t limit = rng.NextInt(20, 60000);
    const OpSweepResult op = SweepSingleOp({"onnx", {"Neg"}}, [&](const SweepCase& test_case) {
      return test_case.inputs[0].size() > limit ? DeviceRun{RunStatus::kCrashed}
                                                : RunCorrectBackend(test_case);
    });
    ASSERT_EQ(op.failures.size(), 1) << limit;
    EXPECT_EQ(op.failures[0].smallest_case, "Neg(f32[" + std::to_string(limit + 1) + "])");
    EXPECT_EQ(op.failures[0].cases, op.counts.failed);
  }
}

TEST(SweepTest, ThresholdOnProductOfSizesIsOneCause) {
  const OpSweepResult op = SweepSingleOp({"torch", {"conv1d"}, 80}, [](const SweepCase& test_case) {
    const Shape& y = test_case.case_spec.outputs[0].shape();
    return RunWithTransformedOutput(
        test_case, [&](int64_t i, double value) { return i / y[2] % y[1] < 1024 ? value : 0; });
  });
  ASSERT_THAT(op.failures, ElementsAre(Field(&FailureSummary::kind, "UNWRITTEN")));
  EXPECT_THAT(op.failures[0].needs,
              ElementsAre(::testing::MatchesRegex("filters x groups = 102. .1024 passes.")));
}

TEST(SweepTest, ShrinksInputValues) {
  const OpSweepResult op = SweepSingleOp({"onnx", {"Softplus"}}, [](const SweepCase& test_case) {
    return RunWithTransformedOutput(test_case,
                                    [](int64_t, double y) { return y > 88.8 ? INFINITY : y; });
  });
  ASSERT_THAT(op.failures, ElementsAre(Field(&FailureSummary::kind, "RANGE")));
  EXPECT_THAT(op.failures[0].needs, Contains(::testing::StartsWith("values = ")));
  EXPECT_THAT(op.failures[0].smallest_case, ::testing::MatchesRegex("Softplus.f32.[1-9].."));
}

TEST(SweepTest, SkipsCasesThatTriggerKnownHang) {
  int hang_count = 0;
  const OpSweepResult op = SweepSingleOp({"onnx", {"Conv"}}, [&](const SweepCase& test_case) {
    if (!test_case.case_spec.spec.attributes.contains("dilations"))
      return RunCorrectBackend(test_case);
    ++hang_count;
    return DeviceRun{RunStatus::kHung};
  });
  ASSERT_THAT(op.failures, ElementsAre(Field(&FailureSummary::kind, "HANG")));
  EXPECT_THAT(op.failures[0].needs, ElementsAre("dilation[0] = 2 (1 passes)"));
  EXPECT_GT(op.counts.skipped, 5);
  EXPECT_LE(hang_count, 16);
}

TEST(SweepTest, ReducedPrecisionIsReportedOnceForAllOperators) {
  const std::vector<OpSweepResult> ops =
      SweepAllOps({"onnx", {"Sigmoid", "Sin", "Sqrt"}, 10}, [](const SweepCase& test_case) {
        return RunWithTransformedOutput(test_case, [](int64_t, double y) { return kF16.Round(y); });
      });
  EXPECT_THAT(ops[0].failures, ElementsAre(Field(&FailureSummary::kind, "PRECISION")));
  EXPECT_THAT(ops[1].failures, IsEmpty());
  EXPECT_GT(ops[1].counts.failed, 0);
}

TEST(SweepTest, StateIsValidOnlyForMatchingCase) {
  const SweepPlan plan = {"onnx", {"Relu"}};
  const StepResult step = AdvanceSweep(plan, {}, {}, CheckInProcess).value();
  const DeviceRun run = RunCorrectBackend(*step.next);
  EXPECT_TRUE(AdvanceSweep(plan, step.state, run, CheckInProcess).ok());
  EXPECT_TRUE(absl::IsFailedPrecondition(
      AdvanceSweep({.dialect = "onnx", .ops = {"Relu"}, .seed = 1}, step.state, run, CheckInProcess)
          .status()));
  EXPECT_TRUE(absl::IsInvalidArgument(AdvanceSweep(plan, step.state, {}, CheckInProcess).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(
      AdvanceSweep(plan, step.state, {RunStatus::kDone}, CheckInProcess).status()));
}

TEST(SweepTest, StateDescribesFailureUnderInvestigation) {
  const SweepPlan plan = {"onnx", {"Conv"}};
  const StepResult first = AdvanceSweep(plan, {}, {}, CheckInProcess).value();
  StepResult step = AdvanceSweep(plan, first.state, {RunStatus::kCrashed}, CheckInProcess).value();
  // A passing smaller case leaves the description unchanged.
  step = AdvanceSweep(plan, step.state, RunCorrectBackend(*step.next), CheckInProcess).value();
  ASSERT_EQ(step.state.causes.size(), 1);
  const FailureSummary& failure = step.state.causes[0].failure;
  EXPECT_EQ(failure.kind, "CRASH");
  EXPECT_EQ(failure.smallest_case, FormatCase(first.next->case_spec));
  EXPECT_FALSE(failure.fully_shrunk);

  step.state.causes.clear();
  EXPECT_TRUE(absl::IsFailedPrecondition(
      AdvanceSweep(plan, step.state, {RunStatus::kCrashed}, CheckInProcess).status()));
}

TEST(SweepTest, CorruptedStateReturnsResultOrError) {
  const SweepPlan plan = {"onnx", {"Conv"}};
  TestRandom rng(3);
  const auto number = [&] { return static_cast<int>(rng.NextInt(-1, 7)); };
  StepResult step;
  int rejected_count = 0;
  for (int iteration = 0; iteration < 300; ++iteration) {
    const DeviceRun run = {static_cast<RunStatus>(step.next ? rng.NextInt(2, 4) : 0)};
    SweepState corrupted = step.state;
    corrupted.history.push_back(
        {static_cast<RunOutcome>(number()), std::vector<std::string>(rng.NextInt(0, 1), "CRASH")});
    if (rng.NextBool()) corrupted = step.state;
    corrupted.causes.push_back(
        {.observation = {static_cast<RunOutcome>(number()), {"CRASH"}},
         .triggers = {{static_cast<Choice::Kind>(number()),
                       std::vector<std::string>(rng.NextInt(0, 2), "batch"), number()}}});
    rejected_count += AdvanceSweep(plan, corrupted, run, CheckInProcess).ok() ? 0 : 1;
    step = AdvanceSweep(plan, step.state, run, CheckInProcess).value();
    if (step.done) step = {};
  }
  EXPECT_GT(rejected_count, 100);
}

}  // namespace
}  // namespace verifyop::core::sweep
