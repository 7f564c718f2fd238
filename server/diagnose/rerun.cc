#include "server/diagnose/rerun.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engines/blocks.h"
#include "engines/cancellation.h"
#include "engines/ops/row_wise.h"
#include "engines/program/narrowing.h"
#include "engines/program/recurrence.h"
#include "engines/program/run.h"
#include "engines/program/streaming.h"
#include "server/diagnose/regions.h"

namespace verifyop::core {

namespace {

// Marks the steps deeper than kMaxLazyDepth. Each lazy step uses a few stack frames, and a subgraph
// may have thousands of steps.
std::vector<bool> MarkStepsBeyondLazyDepth(const Program& program) {
  constexpr int kMaxLazyDepth = 64;
  std::vector<int> depths;
  std::vector<bool> too_deep;
  for (const ProgramStep& step : program.steps()) {
    int depth = 0;
    for (const int input : step.inputs) depth = std::max(depth, input < 0 ? 0 : depths[input] + 1);
    if (GetRecurrence(step) != nullptr) depth += kMaxLazyDepth;  // It is computed as a whole.
    depths.push_back(depth);
    too_deep.push_back(depth > kMaxLazyDepth);
  }
  return too_deep;
}

// Returns the data of the program's inputs that the sampled failing elements read, or an empty set
// if finding them is too expensive.
std::set<const void*> FindInputsOfFailingElements(const DiagnosisContext& context) {
  constexpr double kMaxElementCost = 1e6;
  std::set<const void*> read_data;
  Program program = context.program();
  for (int index = 0; index < std::ssize(program.steps()); ++index) {
    Tensor& input = program.step(index).input_tensor;
    if (!input.stored()) continue;
    input = TransformLazily(input, [&read_data, data = input.data()](int64_t /*index*/, double x) {
      read_data.insert(data);
      return x;
    });
  }
  if (EstimateLazyElementCost(program, context.output()) > kMaxElementCost) return {};
  const Tensor output = EvaluateLazily(program)[context.output().step];
  for (const int64_t index : context.failing_indices()) output.At(index);
  return read_data;
}

}  // namespace

bool IsWithinAdmittedCost(const Program& modified, const Program& admitted) {
  const auto count_elements = [](const Program& program) {
    double total = 0;
    for (const ProgramStep& step : program.steps())
      total += static_cast<double>(CountResidentElements(step));
    return total;
  };
  constexpr double kBaseElementLimit = 1 << 22;
  return count_elements(modified) <= kBaseElementLimit + 5 * count_elements(admitted) &&
         EstimateRunCost(modified) <= 1e8 + 16 * EstimateRunCost(admitted);
}

ModifiedRun::ModifiedRun(DiagnosisContext& context, Program program, const Value& output)
    : context_(context), program_(std::move(program)), output_(output) {}

std::optional<ModifiedRun> ModifiedRun::Create(DiagnosisContext& context, const RequestEdit& edit) {
  if (!context.budget().TryConsume(context.lowering_cost())) return std::nullopt;
  PollCancellation();
  Request modified_request = context.request();
  edit(modified_request);
  absl::StatusOr<LoweredRequest> lowered =
      LowerRequest(modified_request, context.verification().interpretation);
  if (!lowered.ok() || context.output_index() >= lowered->outputs.size() ||
      lowered->outputs[context.output_index()].size() == 0)
    return std::nullopt;
  if (!IsWithinAdmittedCost(lowered->program, context.verification().lowered.program))
    return std::nullopt;
  return ModifiedRun(context, std::move(lowered->program),
                     lowered->outputs[context.output_index()]);
}

std::optional<PredictionFit> ModifiedRun::TestAgainstOutput(
    const std::function<Hypothesis(const Tensor&)>& make_hypothesis) {
  const double lazy_cost = EstimateLazyElementCost(program_, output_);
  const bool screen_lazily =
      !full_result_.present() && 2 * lazy_cost < EstimateRunCost(program_) + 1e4;
  if (screen_lazily && !context_.ScreenHypothesis(
                           make_hypothesis(EvaluateLazily(program_)[output_.step]), lazy_cost))
    return std::nullopt;
  return ComputeFullResult().present() ? context_.TestHypothesis(make_hypothesis(full_result_))
                                       : std::nullopt;
}

std::optional<PredictionFit> ModifiedRun::TestAgainstOutput(int fitted_parameter_count) {
  if (shape() != context_.shape()) return std::nullopt;
  return TestAgainstOutput([=](const Tensor& result) {
    return Hypothesis{.predicted = result, .fitted_parameter_count = fitted_parameter_count};
  });
}

std::optional<Floats> ModifiedRun::ReadSample(const std::vector<int64_t>& indices) {
  if (shape() != context_.shape()) return std::nullopt;
  const double lazy_cost =
      EstimateLazyElementCost(program_, output_) * static_cast<double>(indices.size());
  const bool reads_lazily = lazy_cost < EstimateRunCost(program_) + 1e4;
  if (reads_lazily && !context_.budget().TryConsume(lazy_cost)) return std::nullopt;
  const Tensor result = reads_lazily ? EvaluateLazily(program_)[output_.step] : ComputeFullResult();
  if (!result.present()) return std::nullopt;
  Floats values(indices.size());
  result.Gather(indices, values);
  return values;
}

const Tensor& ModifiedRun::ComputeFullResult() {
  if (full_result_.present() || !context_.budget().TryConsume(EstimateRunCost(program_)))
    return full_result_;
  for (int index = 0; index < std::ssize(program_.steps()); ++index) {
    if (program_.step(index).is_streamed) continue;
    Tensor& input_tensor = program_.step(index).input_tensor;
    // A hypothesis, such as i8 read as u8, may give values that the input's dtype cannot hold.
    const bool widens = !input_tensor.stored() && SizeOf(input_tensor.dtype()) == 1;
    input_tensor = input_tensor.ConvertTo(widens ? DType::kF32 : input_tensor.dtype());
  }
  const absl::StatusOr<ExecutionTrace> trace =
      RunProgramOnFastestEngine(program_, context_.verification().reference->options);
  if (trace.ok()) full_result_ = trace->values[output_.step];
  return full_result_;
}

std::vector<Tensor> EvaluateLazily(const Program& program,
                                   const std::optional<ArithmeticModel>& arithmetic) {
  std::vector<Tensor> values;
  values.reserve(program.steps().size());
  const std::vector<bool> too_deep = MarkStepsBeyondLazyDepth(program);
  for (const ProgramStep& step : program.steps()) {
    if (too_deep[step.result.step]) {
      values.push_back(Tensor::MakePlaceholder(step.result.dtype, step.result.shape));
    } else if (step.primitive == nullptr) {
      values.push_back(step.input_tensor);
    } else if (!arithmetic || step.primitive->is_copy()) {
      values.push_back(ComputeReferenceLazily(step.primitive, step.SelectInputs(values)));
    } else {
      values.push_back(Tensor::MakeLazy(
          step.result.shape,
          [primitive = step.primitive, inputs = step.SelectInputs(values),
           naive = step.AdjustArithmetic(*arithmetic)](int64_t first, std::span<double> results) {
            primitive->SimulateNaiveKernel(inputs, naive, first, results);
          }));
    }
  }
  return values;
}

double EstimateLazyElementCost(const Program& program, const Value& output) {
  if (MarkStepsBeyondLazyDepth(program)[output.step]) return kInf;
  constexpr double kStoredReadCost = 1;
  constexpr double kLazyReadCost = 20;
  std::vector<double> costs;      // Of one element, read alone.
  std::vector<double> row_costs;  // Of one element, read with the rest of its row.
  for (const ProgramStep& step : program.steps()) {
    if (step.primitive == nullptr) {
      costs.push_back(step.input_tensor.stored() ? kStoredReadCost : kLazyReadCost);
      row_costs.push_back(costs.back());
      continue;
    }
    const Primitive& primitive = *step.primitive;
    const bool is_row_wise = dynamic_cast<const RowWisePrimitive*>(&primitive) != nullptr;
    const MatMul* matmul = GetPlainMatMul(&primitive);
    const bool keeps_rows = primitive.is_reshape() || primitive.is_elementwise();
    const auto row_length =
        static_cast<double>(std::max<int64_t>(GetRowLength(step.result.shape), 1));
    const auto read_count = static_cast<double>(keeps_rows ? 1 : primitive.fan_in());
    double cost = primitive.is_reshape() ? 0 : kLazyReadCost;
    double row_cost = cost;
    for (const int input : step.inputs) {
      if (input < 0) continue;
      const bool reads_rows =
          is_row_wise ||
          (matmul != nullptr && (input == step.inputs[0] || (matmul->params().transpose_w &&
                                                             program.steps()[input].is_streamed)));
      const double read_cost = read_count * (reads_rows ? row_costs : costs)[input];
      cost += read_cost;
      if (is_row_wise) {
        row_cost += read_cost / row_length;
      } else if (primitive.is_elementwise() &&
                 GetRowLength(program.steps()[input].result.shape) == 1) {
        row_cost += read_cost / std::min<double>(row_length, kBlockSize);
      } else {
        row_cost += keeps_rows ? row_costs[input] : read_cost;
      }
    }
    costs.push_back(cost);
    row_costs.push_back(row_cost);
  }
  return costs[output.step];
}

std::vector<DataInput> ListDataInputs(const DiagnosisContext& context) {
  const Request& request = context.request();
  std::vector<DataInput> inputs;
  for (size_t n = 0; n < request.nodes.size(); ++n) {
    const LoweredOp& op = context.verification().lowered.nodes[n];
    for (int i = 0; i < std::ssize(request.nodes[n].inputs); ++i) {
      const auto entry = request.inputs.find(request.nodes[n].inputs[i]);
      if (entry == request.inputs.end() || entry->second.tensor.size() == 0 ||
          std::ranges::contains(op.parameter_inputs, i))
        continue;
      const std::string_view role = op.def->GetInputName(i);
      inputs.push_back({entry->first,
                        request.nodes.size() == 1
                            ? absl::StrCat(entry->first, " (", role, ")")
                            : absl::StrCat(QuoteForMessage(entry->first), " (", role, " of ",
                                           DescribeNode(request, n), ")"),
                        i, entry->second.tensor});
    }
  }
  constexpr int64_t kMaxInputCount = 16;
  if (std::ssize(inputs) <= kMaxInputCount) return inputs;
  if (const std::set read_data = FindInputsOfFailingElements(context); !read_data.empty()) {
    std::erase_if(inputs,
                  [&](const DataInput& input) { return !read_data.contains(input.tensor.data()); });
  }
  if (std::ssize(inputs) > kMaxInputCount)
    inputs.erase(inputs.begin(), inputs.end() - kMaxInputCount);
  return inputs;
}

std::optional<PredictionFit> TestWithInput(DiagnosisContext& context, const DataInput& input,
                                           const Tensor& tensor) {
  std::optional<ModifiedRun> rerun = ModifiedRun::Create(context, [&](Request& request) {
    // Keep the input's declared dtype, which determines the result's dtype.
    request.inputs[input.key].tensor = tensor.WithDType(input.tensor.dtype());
  });
  return rerun ? rerun->TestAgainstOutput() : std::nullopt;
}

}  // namespace verifyop::core
