// Turns the judgement of an output into its reported verdict. Every rule that overrides a judgement
// is in verdict_rules.cc.

#ifndef VERIFYOP_SERVER_JUDGE_VERDICT_RULES_H_
#define VERIFYOP_SERVER_JUDGE_VERDICT_RULES_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "engines/tensor.h"
#include "server/judge/judge.h"
#include "server/judge/output_report.h"
#include "server/judge/reference.h"

namespace verifyop::core {

// The properties of a whole check that the rules depend on.
struct VerdictContext {
  struct Ambiguity {
    std::string reason;
    size_t interpretation_count = 0;
    std::string selected_description;  // Of the interpretation that `reference` computes.
  };

  ReferencePtr reference;
  // False if the CPU result is wrong and the program is too large to evaluate in float64.
  bool references_reconciled = true;
  // Names the node that a step belongs to. Set only if the request is part of a model.
  std::function<std::string(const ProgramStep&)> describe_node;
  std::optional<Ambiguity> ambiguity;  // Set if the spec has several interpretations.
};

// Sets the verdict and reason of `report`, whose shape must be set, for the tensor `actual`.
// `judgement` is set if `actual` has values in that shape.
void SetInitialVerdict(const Tensor& actual, const std::optional<OutputJudgement>& judgement,
                       OutputReport& report);

// Ranks the initial verdicts of one interpretation of an ambiguous spec. The lowest rank is
// reported, and none is lower than 0.
int RankInterpretation(std::span<const OutputReport> outputs);

// Applies the rules that precede diagnosis to the initial verdict in `report`.
absl::Status ApplyVerdictRules(const VerdictContext& context, const Tensor& actual,
                               const std::optional<OutputJudgement>& judgement,
                               OutputReport& report);

// The last rule, for an output whose values diagnosis has predicted from a fault.
void ApplyConfirmedFaultRule(OutputReport& report);
// Likewise, for an output whose values it has predicted from the rounding of `precision`.
void ApplyConfirmedPrecisionRule(Precision precision, OutputReport& report);
// Likewise, for an output that both a fault and a coarser precision can give.
void ApplyAmbiguousCauseRule(OutputReport& report);

// Returns the worst verdict among the `outputs` that were sent, or NOT_JUDGED if none was.
Verdict AggregateVerdicts(std::span<const OutputReport> outputs);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_VERDICT_RULES_H_
