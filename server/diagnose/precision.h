// PRECISION: an output that is correct in a coarser arithmetic than claimed.

#ifndef VERIFYOP_SERVER_DIAGNOSE_PRECISION_H_
#define VERIFYOP_SERVER_DIAGNOSE_PRECISION_H_

#include <optional>

#include "server/diagnose/diagnose.h"
#include "server/diagnose/diagnosis_context.h"

namespace verifyop::core {

// Returns whether simulated kernels have the output's error.
bool IsAttributedToRounding(const OutputJudgement& judgement);

// Describes an IMPRECISE output in which no fault was found.
Finding MakePrecisionFinding(const OutputJudgement& judgement);

// Describes an output that `possible_fault` predicts, and that a kernel in `precision` can give.
Finding MakeAmbiguousCauseFinding(const Finding& possible_fault, Precision precision);

// Returns a 16-bit precision, coarser than that of `expectation`, that the values of `actual` show.
std::optional<Precision> FindUndeclaredPrecision(const ExpectedOutput& expectation,
                                                 const Tensor& actual);

// Returns a diagnosis if rounding the factors of every product to f16, TF32 or bf16 predicts an f32
// output. ggml's Metal kernels do the first.
std::optional<Diagnosis> ExplainByFactorRounding(DiagnosisContext& context);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_PRECISION_H_
