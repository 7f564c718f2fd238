#include "server/verify/parts.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "engines/ops/rounding.h"
#include "engines/program/program_part.h"
#include "engines/program/simulation.h"
#include "engines/program/streaming.h"
#include "server/judge/simulated_output.h"
#include "server/judge/verdict_rules.h"
#include "server/verify/verify.h"

namespace verifyop::core {
namespace {

// Returns the elements of the results that a run of `program` stores.
int64_t CountStoredElements(const Program& program) {
  int64_t count = 0;
  for (const ProgramStep& step : program.steps()) {
    if (step.primitive != nullptr && !step.primitive->is_reshape()) count += step.result.size();
  }
  return count;
}

bool MayPassInParts(const Request& request, const LoweredRequest& lowered) {
  if (!request.omit_references || request.want_pictures || !lowered.expected_values.empty() ||
      lowered.ambiguity || lowered.outputs.empty())
    return false;
  const auto is_sent = [](const RequestTensor& actual) { return actual.tensor.present(); };
  const Tensor& actual = lowered.actual[0].tensor;
  return actual.has_values() && actual.shape() == lowered.outputs[0].shape &&
         std::ranges::count_if(lowered.actual, is_sent) == 1 &&
         std::ssize(lowered.program.steps()) <= kMaxLazyStepCount &&
         !HasStreamedSteps(lowered.program) && !IsDeepProgram(lowered.program, lowered.outputs[0]);
}

// Divides the first output of a request into boxes that repeat little of each other's work.
class OutputDivider {
 public:
  OutputDivider(const LoweredRequest& lowered, int64_t max_element_count)
      : whole_(lowered.program),
        output_(lowered.outputs[0]),
        max_element_count_(max_element_count) {}

  std::vector<TensorBox> Divide() {
    AddBoxes(TensorBox(output_.shape));
    return std::move(boxes_);
  }

 private:
  ProgramPart MakePart(const TensorBox& box) const {
    return ProgramPart::Make(whole_, output_.step, box, PartScope::kAllSteps);
  }

  // Returns the cost in multiply-adds, or infinity if a step that `part` needs does not divide.
  double EstimateCost(const ProgramPart& part) const {
    constexpr double kCostPerElement = 256;  // Of converting, reordering and comparing it.
    auto element_count = static_cast<double>(CountStoredElements(part.program));
    for (const auto& [step, box] : part.input_boxes) {
      if (whole_.steps()[part.original_steps[step]].primitive != nullptr) return kInf;
      element_count += static_cast<double>(box.size());
    }
    return part.program.EstimateWork() + kCostPerElement * element_count;
  }

  void AddBoxes(const TensorBox& box) {
    constexpr double kMaxCostGrowth = 1.05;
    // Halves along an earlier axis have longer runs of consecutive elements.
    constexpr double kMinGainOfLaterAxis = 1.01;
    const ProgramPart part = MakePart(box);
    std::optional<std::array<TensorBox, 2>> best;
    double max_cost = kMaxCostGrowth * EstimateCost(part);
    const bool is_too_large = CountStoredElements(part.program) > max_element_count_;
    for (size_t axis = 0; is_too_large && axis < box.sizes.size(); ++axis) {
      if (box.sizes[axis] == 1) continue;
      const std::array halves = box.Split(axis, box.sizes[axis] / 2);
      const double cost = EstimateCost(MakePart(halves[0])) + EstimateCost(MakePart(halves[1]));
      if (cost > max_cost) continue;
      best = halves;
      max_cost = cost / kMinGainOfLaterAxis;
    }
    if (!best) return boxes_.push_back(box);
    for (const TensorBox& half : *best) AddBoxes(half);
  }

  const Program& whole_;
  const Value& output_;
  int64_t max_element_count_;
  std::vector<TensorBox> boxes_;
};

// Returns `lowered` with only `box` of its first output.
LoweredRequest NarrowRequest(const LoweredRequest& lowered, const TensorBox& box) {
  ProgramPart part =
      ProgramPart::Make(lowered.program, lowered.outputs[0].step, box, PartScope::kAllSteps);
  std::vector<Tensor> inputs;
  for (const ProgramStep& step : lowered.program.steps()) inputs.push_back(step.input_tensor);
  part.BindInputs(inputs);

  LoweredRequest narrowed = lowered;
  narrowed.step_nodes.clear();
  for (const int step : part.original_steps)
    narrowed.step_nodes.push_back(lowered.step_nodes[step]);
  narrowed.outputs = {part.program.steps().back().result};
  narrowed.program = std::move(part.program);
  narrowed.actual.resize(1);
  narrowed.actual[0].tensor = box.Select(lowered.actual[0].tensor);
  narrowed.is_screening = true;
  return narrowed;
}

// Returns whether `part` leaves nothing to report but its metrics.
bool IsPlainMatch(const Report& part) {
  const OutputReport& output = part.outputs[0];
  return output.verdict == Verdict::kMatch && part.agreement != EngineAgreement::kDisagree &&
         output.device_vs_reference->overflowed_elements == 0;
}

bool HasSameEngines(const Report& a, const Report& b) {
  return a.cpu.computed_by == b.cpu.computed_by && a.gpu.computed_by == b.gpu.computed_by &&
         a.gpu.status == b.gpu.status;
}

constexpr std::array kDiffs = {&OutputReport::device_vs_reference, &OutputReport::device_vs_cpu,
                               &OutputReport::device_vs_gpu, &OutputReport::gpu_vs_cpu};

// Gives `output`, which describes `box`, the shape and the indices of the whole tensor.
void MoveToWholeTensor(const TensorBox& box, OutputReport& output) {
  output.shape = box.shape;
  output.cpu = output.gpu = {};
  for (const auto member : kDiffs) {
    if (!(output.*member)) continue;
    for (ElementDiff& element : (output.*member)->worst) {
      for (size_t axis = 0; axis < box.origin.size(); ++axis)
        element.index[axis] += box.origin[axis];
    }
  }
}

void MergeReport(const Report& part, Report& report) {
  OutputReport& output = report.outputs[0];
  for (const auto member : kDiffs) {
    if (output.*member) MergeDiff(*(part.outputs[0].*member), *(output.*member));
  }
  output.detection_limit = std::max(output.detection_limit, part.outputs[0].detection_limit);
  report.cpu.audited_elements += part.cpu.audited_elements;
  report.gpu.audited_elements += part.gpu.audited_elements;
  for (const auto stage : {&Timings::cpu, &Timings::gpu, &Timings::judge})
    report.timings.*stage += part.timings.*stage;
}

}  // namespace

absl::StatusOr<std::optional<Report>> PassInParts(const Request& request,
                                                  const LoweredRequest& lowered,
                                                  const CheckResources& resources,
                                                  int64_t max_element_count) {
  constexpr size_t kPartsPerAudit = 4;  // The parts run the same kernels.
  if (CountStoredElements(lowered.program) <= 2 * max_element_count ||
      !MayPassInParts(request, lowered))
    return std::nullopt;
  const std::vector<TensorBox> boxes = OutputDivider(lowered, max_element_count).Divide();
  if (boxes.size() == 1) return std::nullopt;
  std::optional<Report> report;
  for (size_t index = 0; index < boxes.size(); ++index) {
    const TensorBox& box = boxes[index];
    LoweredRequest narrowed = NarrowRequest(lowered, box);
    narrowed.audits_engines = index % kPartsPerAudit == 0;
    ABSL_ASSIGN_OR_RETURN(VerificationResult verification,
                          RunVerification(request, resources, std::move(narrowed)));
    Report& part = verification.report;
    if (!IsPlainMatch(part) || (report && !HasSameEngines(part, *report))) return std::nullopt;
    MoveToWholeTensor(box, part.outputs[0]);
    if (report) {
      MergeReport(part, *report);
    } else {
      report = std::move(part);
    }
  }
  for (size_t index = 1; index < lowered.outputs.size(); ++index)
    SetInitialVerdict({}, std::nullopt,
                      report->outputs.emplace_back(DescribeOutput(lowered, index)));
  report->resolved = MakeResolvedOp(lowered);
  report->verdict = Verdict::kMatch;
  return report;
}

}  // namespace verifyop::core
