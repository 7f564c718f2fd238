#include "server/catalog/catalog.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "engines/program/run.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/dialects/dialects.h"
#include "server/sweep/cases.h"
#include "server/verify/lower_request.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

OpInfo GetOpInfo(const std::string& dialect, const std::string& op) {
  const std::vector<OpInfo> ops = ListOps(dialect).value();
  return ops.at(std::ranges::find(ops, op, &OpInfo::op) - ops.begin());
}

TEST(CatalogTest, EnginesFollowFromPrimitives) {
  EXPECT_THAT(GetOpInfo("onnx", "Conv").engines, testing::ElementsAre("oneDNN", "CUDA"));
  EXPECT_THAT(GetOpInfo("torch", "logsigmoid").engines, testing::ElementsAre("oneDNN", "CUDA"));
  EXPECT_THAT(GetOpInfo("torch", "erfinv").engines, testing::IsEmpty());
  EXPECT_THAT(GetOpInfo("onnx", "Transpose").engines, testing::IsEmpty());
  EXPECT_THAT(GetOpInfo("onnx", "Sin").engines, testing::ElementsAre("CUDA"));
}

TEST(CatalogTest, OnlyGeneratorsOfConstantsHaveNoSampleCase) {
  std::vector<std::string> ops_without_cases;
  for (const Dialect& dialect : GetDialects()) {
    for (const OpDef& op : dialect.ops) {
      const sweep::SweepTarget target = {.dialect = dialect.name,
                                         .def = op,
                                         .opset = op.since_opset,
                                         .quantized = op.name == "QUANTIZE"};
      if (sweep::LowerSampleCase(target).steps().empty()) ops_without_cases.push_back(op.name);
    }
  }
  EXPECT_THAT(
      ops_without_cases,
      testing::Each(testing::AnyOf(
          "Constant", "ConstantOfShape", "Range", "RANGE", "range_1d", "arange", "Fill", "FILL",
          "fill", "aten.full", "aten.scalar_tensor", "BroadcastArgs", "BROADCAST_ARGS",
          "MelWeightMatrix", "OptionalHasElement", testing::EndsWith("Window"))));
}

TEST(CatalogTest, OperatorThatRunsOnOneDnnIsListed) {
  const std::vector<OpInfo> ops = ListOps("").value();
  for (const OpInfo& op : ops) {
    if (std::ranges::contains(op.engines, "oneDNN")) continue;
    const OpDef& row = *FindOp(*FindDialect(op.dialect).value(), op.op, op.since_opset).value();
    for (uint64_t seed = 100; seed < 110; ++seed) {
      const Program program = sweep::LowerSampleCase(
          {.dialect = op.dialect, .def = row, .opset = op.since_opset, .seed = seed});
      EXPECT_FALSE(RunProgram(program, {.engine = GetCpuOnlyResources().cpu})->used_engine)
          << op.dialect << " " << op.op;
    }
  }
}

TEST(CatalogTest, ShapeOnlyInputsAreThoseThatNoResultReads) {
  for (const Dialect& dialect : GetDialects()) {
    for (const OpDef& op : dialect.ops) {
      if (op.shape_only_inputs.empty() || op.name == "OptionalHasElement") continue;
      const sweep::SweepTarget target = {dialect.name, op, dialect.max_opset};
      const sweep::CaseSpec case_spec = sweep::GenerateCase(target, 0).value();
      const LoweredRequest lowered =
          LowerRequest(
              sweep::MakeCheckRequest(target, case_spec, sweep::MaterializeInputs(case_spec), {}))
              .value();
      const std::vector<bool> is_read = lowered.program.FindLiveSteps(lowered.outputs);
      // A request's inputs are the first steps of its program.
      for (const int input : op.shape_only_inputs) {
        // A variadic operator lists more inputs than a case may have.
        EXPECT_FALSE(input < std::ssize(case_spec.operands) && is_read[input]) << op.name;
      }
    }
  }
  EXPECT_THAT(GetOpInfo("onnx", "CastLike").shape_only_inputs, testing::ElementsAre(1));
  EXPECT_THAT(GetOpInfo("tflite", "SHAPE").shape_only_inputs, testing::ElementsAre(0));
}

}  // namespace
}  // namespace verifyop::core
