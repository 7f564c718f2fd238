#include "server/diagnose/program_edit.h"

#include <algorithm>
#include <map>
#include <memory>
#include <ranges>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engines/cancellation.h"
#include "engines/ops/sum_of_products.h"
#include "engines/program/streaming.h"

namespace verifyop::core {
namespace {

// Predictions are only evaluated, so the two primitives below have no error model.
class BlockFunction final : public Primitive {
 public:
  BlockFunction(Shape shape, int64_t fan_in, StepEditor::BlockFn compute)
      : Primitive(std::move(shape)), fan_in_(fan_in), compute_(std::move(compute)) {}

  std::string_view name() const override { return "faulty_step"; }
  int64_t fan_in() const override { return fan_in_; }
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override {
    compute_(inputs, first, values);
  }
  void ComputeErrorBound(const ErrorQuery& /*query*/, int64_t /*first*/,
                         std::span<double> errors) const override {
    std::ranges::fill(errors, 0);
  }

 private:
  int64_t fan_in_;
  StepEditor::BlockFn compute_;
};

class RowFunction final : public RowWisePrimitive {
 public:
  RowFunction(const RowWisePrimitive& original, StepEditor::RowFn compute)
      : RowWisePrimitive(original.rows(), original.shape()[1]), compute_(std::move(compute)) {}

  std::string_view name() const override { return "faulty_rows"; }

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override {
    compute_(x, y);
  }
  void ComputeErrorBoundRow(const RowErrorQuery& /*row*/, std::span<double> errors) const override {
    std::ranges::fill(errors, 0);
  }

  StepEditor::RowFn compute_;
};

// Returns the indices of the steps that satisfy `matches`, by the index of their node.
std::map<size_t, std::vector<int>> FindStepsByNode(
    const DiagnosisContext& context, const std::function<bool(const ProgramStep&)>& matches) {
  const LoweredRequest& lowered = context.verification().lowered;
  const std::vector<bool> live = context.program().FindLiveSteps({context.output()});
  std::map<size_t, std::vector<int>> steps_by_node;
  size_t original = 0;  // The output's program is a subsequence of the request's.
  for (const ProgramStep& step : context.program().steps()) {
    if (step.primitive == nullptr || !live[step.result.step] || step.result.size() == 0 ||
        !matches(step))
      continue;
    while (lowered.nodes.size() > 1 &&
           lowered.program.steps()[original].primitive != step.primitive)
      ++original;
    steps_by_node[lowered.step_nodes[original]].push_back(step.result.step);
  }
  return steps_by_node;
}

}  // namespace

Value StepEditor::AddPrimitive(PrimitivePtr primitive) {
  // A fault can put fractions into an integer sum, which the engines' integer path cannot compute.
  DType dtype = step_.result.dtype;
  const auto is_transformed = [](const Value& x) { return x.present() && x.dtype == DType::kF64; };
  if (!IsFloat(dtype) && std::ranges::any_of(inputs_, is_transformed)) {
    if (primitive->is_copy()) dtype = DType::kF64;
    if (dynamic_cast<const SumOfProducts*>(primitive.get()) != nullptr) dtype = DType::kF32;
  }
  return *program_.AddStep(std::move(primitive), inputs_, dtype);
}

Value StepEditor::AddMap(MapParams params) {
  params.operands.clear();
  for (const Value& input : inputs_) params.operands.push_back({input.shape, input.dtype});
  return AddPrimitive(*Map::Create(std::move(params)));
}

Value StepEditor::AddBlockFunction(BlockFn compute) {
  return AddPrimitive(std::make_shared<BlockFunction>(step_.result.shape, step_.primitive->fan_in(),
                                                      std::move(compute)));
}

Value StepEditor::AddRowFunction(RowFn compute) {
  return AddPrimitive(
      std::make_shared<RowFunction>(*GetPrimitiveAs<RowWisePrimitive>(step_), std::move(compute)));
}

Value StepEditor::AddTransform(const Value& x, ElementFn transform) {
  const auto compute = [transform = std::move(transform)](TensorSpan inputs, int64_t first,
                                                          std::span<double> values) {
    inputs[0].Read(first, values);
    for (double& value : values) value = transform(first++, value);
  };
  return *program_.AddStep(std::make_shared<BlockFunction>(x.shape, 1, compute), {x}, DType::kF64);
}

std::vector<StepGroup> FindStepGroups(const DiagnosisContext& context,
                                      const std::function<bool(const ProgramStep&)>& matches) {
  constexpr size_t kMaxNodeCount = 8;
  constexpr size_t kMaxStepsTriedAlone = 4;
  const std::map<size_t, std::vector<int>> steps_by_node = FindStepsByNode(context, matches);
  std::vector<StepGroup> groups;
  if (steps_by_node.size() > 1) {
    StepGroup& all = groups.emplace_back(StepGroup{.location = " in every node that has one"});
    for (const auto& [node, steps] : steps_by_node)
      all.steps.insert(all.steps.end(), steps.begin(), steps.end());
  }
  for (const auto& [node, steps] :
       steps_by_node | std::views::reverse | std::views::take(kMaxNodeCount)) {
    const bool is_only_node = context.request().nodes.size() == 1;
    const std::string name = is_only_node ? "the operator" : DescribeNode(context.request(), node);
    groups.push_back({steps, is_only_node ? "" : " in " + name});
    if (steps.size() == 1 || steps.size() > kMaxStepsTriedAlone) continue;
    for (size_t i = 0; i < steps.size(); ++i) {
      groups.push_back(
          {{steps[i]},
           absl::StrCat(" in step ", i + 1, " of the ", steps.size(), " such steps of ", name)});
    }
  }
  return groups;
}

std::optional<ModifiedRun> EditSteps(DiagnosisContext& context, const StepGroup& group,
                                     const StepEdit& edit) {
  constexpr double kCostPerStep = 2000;
  // Streamed values are slow to read whole, so the edited program computes them again.
  const bool has_streamed_steps = HasStreamedSteps(context.program());
  const auto steps = std::span(context.program().steps())
                         .first(context.output().step + 1)
                         .subspan(has_streamed_steps ? 0 : group.steps.front());
  if (!context.budget().TryConsume(kCostPerStep * static_cast<double>(steps.size())))
    return std::nullopt;
  PollCancellation();
  Program program;
  std::map<int, Value> changed_values;  // By original step index.
  for (const ProgramStep& step : steps) {
    const bool is_edited = std::ranges::binary_search(group.steps, step.result.step);
    const auto is_changed = [&](int input) { return changed_values.contains(input); };
    const bool is_streamed = step.is_streamed && step.primitive != nullptr;
    if (!is_edited && !is_streamed && std::ranges::none_of(step.inputs, is_changed)) continue;
    std::vector<Value> inputs(step.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int input = step.inputs[i];
      if (input < 0) continue;
      if (is_changed(input)) {
        inputs[i] = changed_values.at(input);
      } else {
        inputs[i] = program.AddInput(context.values()[input]);
        inputs[i].dtype = context.program().steps()[input].result.dtype;
      }
    }
    StepEditor editor(program, step, std::move(inputs));
    changed_values[step.result.step] = is_edited ? edit(editor) : editor.AddOriginal();
  }
  if (has_streamed_steps) MarkStreamedSteps(program, {changed_values.at(context.output().step)});
  if (!IsWithinAdmittedCost(program, context.verification().lowered.program)) return std::nullopt;
  return ModifiedRun(context, std::move(program), changed_values.at(context.output().step));
}

std::optional<PredictionFit> TestStepEdit(DiagnosisContext& context, const StepGroup& group,
                                          const StepEdit& edit, bool has_many_candidates) {
  std::optional<ModifiedRun> run = EditSteps(context, group, edit);
  if (!run) return std::nullopt;
  return run->TestAgainstOutput([=](const Tensor& result) {
    return Hypothesis{.predicted = result, .has_many_candidates = has_many_candidates};
  });
}

std::string DescribeStepFault(const StepGroup& group, const std::string& fault) {
  return absl::StrCat("The output is the result with ", fault, group.location, ".");
}

}  // namespace verifyop::core
