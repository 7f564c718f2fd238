// Hypotheses that replace steps of the output's program with faulty ones.

#ifndef VERIFYOP_SERVER_DIAGNOSE_PROGRAM_EDIT_H_
#define VERIFYOP_SERVER_DIAGNOSE_PROGRAM_EDIT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engines/ops/map.h"
#include "engines/ops/row_wise.h"
#include "server/diagnose/diagnosis_context.h"
#include "server/diagnose/rerun.h"

namespace verifyop::core {

// Returns the primitive of `step` if it is a T, or else null.
template <typename T>
const T* GetPrimitiveAs(const ProgramStep& step) {
  return dynamic_cast<const T*>(step.primitive.get());
}

// Builds the replacement of one step. Each Add method appends a step to the modified program.
class StepEditor {
 public:
  using ElementFn = std::function<double(int64_t index, double value)>;
  using BlockFn = std::function<void(TensorSpan inputs, int64_t first, std::span<double> values)>;
  using RowFn = std::function<void(std::span<const double> x, std::span<double> y)>;

  StepEditor(Program& program, const ProgramStep& step, std::vector<Value> inputs)
      : program_(program), step_(step), inputs_(std::move(inputs)) {}

  // The original step. Its input indices are those of DiagnosisContext::program().
  const ProgramStep& step() const { return step_; }
  // The inputs of the steps that are added. Assigning to one replaces it.
  Value& input(size_t index) { return inputs_[index]; }

  Value AddOriginal() { return AddPrimitive(step_.primitive); }
  Value AddPrimitive(PrimitivePtr primitive);
  // Adds a Map with `params`, whose operand descriptions are taken from input().
  Value AddMap(MapParams params);
  // Adds a step with the original's shape, which `compute` evaluates.
  Value AddBlockFunction(BlockFn compute);
  // Like AddBlockFunction(), for an original that is a RowWisePrimitive.
  Value AddRowFunction(RowFn compute);
  // Adds `transform` of each element of `x`, in floating point.
  Value AddTransform(const Value& x, ElementFn transform);
  Value AddConstant(Tensor tensor) { return program_.AddInput(std::move(tensor)); }

 private:
  Program& program_;
  const ProgramStep& step_;
  std::vector<Value> inputs_;
};

// Returns the value that takes the place of the editor's step. It must have that step's shape.
using StepEdit = std::function<Value(StepEditor&)>;

// Steps that one faulty kernel may have computed.
struct StepGroup {
  std::vector<int> steps;  // Ascending.
  std::string location;    // Such as ` in node "stem"`; empty for all of a single operator.
};

// Groups the steps that satisfy `matches`: all of them, those of each of the last nodes, and each
// one alone where a node has only a few.
std::vector<StepGroup> FindStepGroups(const DiagnosisContext& context,
                                      const std::function<bool(const ProgramStep&)>& matches);

// Returns the program with `edit` applied to each step of `group`, or nullopt if the budget has run
// out. Steps that do not depend on those keep their values.
std::optional<ModifiedRun> EditSteps(DiagnosisContext& context, const StepGroup& group,
                                     const StepEdit& edit);
// Tests the result of EditSteps() against the output. See Hypothesis::has_many_candidates.
std::optional<PredictionFit> TestStepEdit(DiagnosisContext& context, const StepGroup& group,
                                          const StepEdit& edit, bool has_many_candidates = true);

// Returns the sentence "The output is the result with <fault><location of `group`>."
std::string DescribeStepFault(const StepGroup& group, const std::string& fault);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_PROGRAM_EDIT_H_
