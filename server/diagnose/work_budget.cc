#include "server/diagnose/work_budget.h"

#include <optional>

#include "engines/ops/sum_of_products.h"

namespace verifyop::core {

WorkBudget MakeWorkBudget(const Request& request, const VerificationResult& verification,
                          size_t output_index) {
  constexpr double kBaseBudget = 2e8;
  constexpr double kMatchBaseBudget = 2e7;
  constexpr double kReducedBaseBudget = 1e5;
  constexpr double kBudgetInChecks = 16;
  constexpr double kMatchBudgetInChecks = 6;
  constexpr size_t kMaxFullyDiagnosedFindings = 8;
  const LoweredRequest& lowered = verification.lowered;
  const double pass_cost =
      kPassCostPerElement * static_cast<double>(lowered.outputs[output_index].size());
  const bool is_match = verification.report.outputs[output_index].verdict == Verdict::kMatch;
  if ((is_match ? output_index : verification.report.findings.size()) >= kMaxFullyDiagnosedFindings)
    return WorkBudget(kReducedBaseBudget + kBudgetInChecks * pass_cost);
  const double check_cost =
      EstimateLoweringCost(request, lowered.program) + EstimateRunCost(lowered.program) + pass_cost;
  if (is_match) return WorkBudget(kMatchBaseBudget + kMatchBudgetInChecks * check_cost);
  // No budget covers the hypotheses of a whole model, so each detector gets its likeliest one.
  if (IsDeepSubgraph(verification, output_index))
    return WorkBudget(kBaseBudget, /*detector_reserve=*/check_cost);
  return WorkBudget(kBaseBudget + kBudgetInChecks * check_cost);
}

bool IsDeepSubgraph(const VerificationResult& verification, size_t output_index) {
  const std::optional<OutputJudgement>& judgement = verification.judgements[output_index];
  return verification.lowered.nodes.size() > 1 && judgement &&
         judgement->expectation.simulated() != nullptr;
}

double EstimateRunCost(const Program& program) {
  constexpr double kLibraryOperationCost = 0.04;
  constexpr double kOtherOperationCost = 2;
  double cost = 0;
  for (const ProgramStep& step : program.steps()) {
    if (step.primitive != nullptr && step.primitive->is_reshape()) continue;
    cost += static_cast<double>(step.result.size());
    if (step.primitive == nullptr) continue;
    const bool on_library = dynamic_cast<const SumOfProducts*>(step.primitive.get()) != nullptr &&
                            step.result.dtype != DType::kF64;
    cost += step.primitive->work() * (on_library ? kLibraryOperationCost : kOtherOperationCost);
  }
  return cost;
}

double EstimateLoweringCost(const Request& request, const Program& program) {
  constexpr size_t kCostPerNode = 20'000;
  constexpr size_t kCostPerTensor = 2'000;
  constexpr size_t kCostPerScale = 20;
  size_t cost = kCostPerNode * request.nodes.size() +
                kCostPerTensor * (program.steps().size() + request.actual.size());
  for (const auto& [name, input] : request.inputs)
    cost += kCostPerTensor + name.size() + kCostPerScale * input.quantization.scales.size();
  return static_cast<double>(cost);
}

}  // namespace verifyop::core
