// Runs a sweep case of every operator on the GPU engine, as the server does.

#include <algorithm>
#include <iostream>
#include <optional>

#include "engines/program/run.h"
#include "server/dialects/dialects.h"
#include "server/sweep/cases.h"
#include "server/verify/lower_request.h"
#include "tests/core_support/checks.h"
#include "tests/engines/cudnn/gpu_engine_test.h"

namespace verifyop::core {
namespace {

bool DoesFloatArithmetic(const ProgramStep& step) {
  return MayRunOnEngine(step) && IsFloat(step.result.dtype) && !step.primitive->is_selection();
}

TEST_P(GpuEngineTest, MostOperatorsGetResultThatAgreesWithCpu) {
  CheckResources resources = GetCpuOnlyResources();
  resources.gpu = engine_.get();
  int float_count = 0;
  int computed_count = 0;
  for (const Dialect& dialect : GetDialects()) {
    for (const OpDef& op : dialect.ops) {
      const absl::StatusOr<sweep::SweepPlan> plan = sweep::ResolvePlan({dialect.name, {op.name}});
      if (!plan.ok()) continue;
      const sweep::SweepTarget target = sweep::MakeSweepTarget(*plan, op.name).value();
      const std::optional<sweep::CaseSpec> sample = sweep::GenerateCase(target, 0);
      if (!sample) continue;
      const Request request =
          sweep::MakeCheckRequest(target, *sample, sweep::MaterializeInputs(*sample), {});
      if (std::ranges::none_of(LowerRequest(request)->program.steps(), DoesFloatArithmetic))
        continue;
      const Report report = CheckOrThrow(request, resources);
      EXPECT_FALSE(report.gpu.disagrees)
          << dialect.name << " " << sweep::FormatCase(*sample) << ": " << report.gpu.detail;
      ++float_count;
      computed_count += report.gpu.status == EngineStatus::kComputed ? 1 : 0;
    }
  }
  std::cout << computed_count << " of " << float_count << " operators have a GPU result\n";
  EXPECT_GE(computed_count, 0.8 * float_count);
}

}  // namespace
}  // namespace verifyop::core
