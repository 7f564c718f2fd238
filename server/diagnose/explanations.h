// The fault detectors, one source file per kind of fault. They depend on primitives and dialect
// tables, never on individual operators.

#ifndef VERIFYOP_SERVER_DIAGNOSE_EXPLANATIONS_H_
#define VERIFYOP_SERVER_DIAGNOSE_EXPLANATIONS_H_

#include "server/diagnose/diagnosis_context.h"

namespace verifyop::core {

// Each function adds the explanations that it confirms to `context`.
void ExplainByAttribute(DiagnosisContext& context);
void ExplainByFittedAttribute(DiagnosisContext& context);
void ExplainByViewStrides(DiagnosisContext& context);
void ExplainByCopiedInput(DiagnosisContext& context);
void ExplainByActivation(DiagnosisContext& context);
void ExplainByRowStatistics(DiagnosisContext& context);
void ExplainByMask(DiagnosisContext& context);
void ExplainByCoordinates(DiagnosisContext& context);
void ExplainByPoolPadding(DiagnosisContext& context);
void ExplainByQuantization(DiagnosisContext& context);
void ExplainByScaleIndex(DiagnosisContext& context);
void ExplainByIntegerRange(DiagnosisContext& context);
void ExplainByShift(DiagnosisContext& context);
void ExplainAsUnwritten(DiagnosisContext& context);
void ExplainByOutputLayout(DiagnosisContext& context);
void ExplainByOutputDType(DiagnosisContext& context);
void ExplainByScaleOrOffset(DiagnosisContext& context);
void ExplainByRange(DiagnosisContext& context);
void ExplainByUnreadInput(DiagnosisContext& context);
void ExplainByLostTerms(DiagnosisContext& context);
void ExplainByOperand(DiagnosisContext& context);
void ExplainByInputLayout(DiagnosisContext& context);
void ExplainByInputDType(DiagnosisContext& context);
void ExplainBySliceScaleOrOffset(DiagnosisContext& context);
void ExplainAsLocal(DiagnosisContext& context);

// Explains an output of the wrong shape, which cannot be compared elementwise.
Finding ExplainShape(const Request& request, const VerificationResult& verification,
                     size_t output_index, const CheckResources& resources);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_EXPLANATIONS_H_
