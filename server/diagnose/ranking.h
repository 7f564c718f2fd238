// Selects the confirmed explanations to report.

#ifndef VERIFYOP_SERVER_DIAGNOSE_RANKING_H_
#define VERIFYOP_SERVER_DIAGNOSE_RANKING_H_

#include <string>
#include <string_view>
#include <vector>

#include "server/diagnose/diagnosis_context.h"

namespace verifyop::core {

inline constexpr std::string_view kCoarseRoundingNote =
    " Its rounding is also coarser than claimed.";

// Returns the explanations with the best coverage whose misfit is near the lowest, best first.
std::vector<Explanation> SelectBestExplanations(const DiagnosisContext& context);

// Returns the first findings of `ranked`, with advice if they are ambiguous.
std::vector<Finding> MakeFindings(const DiagnosisContext& context, std::vector<Explanation> ranked);

// Describes an input on which different faults give different outputs, as the end of a sentence.
std::string SuggestTestInput(const DiagnosisContext& context);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_RANKING_H_
