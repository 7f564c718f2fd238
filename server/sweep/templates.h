// Makes a test case's operator and inputs from a node of a model.

#ifndef VERIFYOP_SERVER_SWEEP_TEMPLATES_H_
#define VERIFYOP_SERVER_SWEEP_TEMPLATES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/dialects/table.h"
#include "server/sweep/choices.h"
#include "server/sweep/values.h"
#include "server/verify/request.h"

namespace verifyop::core::sweep {

// See v1::SweepTemplate for the fields.
struct CaseTemplate {
  OpSpec spec;
  std::vector<OperandSpec> operands;
  std::vector<Tensor> outputs;  // Placeholders.
  Quantization output_quantization;
};

// Returns how to generate an input like `input`, whose values in the model are within `min_value`
// and `max_value`. If `input` has values, they become a literal.
absl::StatusOr<OperandSpec> MakeTemplateOperand(const RequestTensor& input, bool is_constant,
                                                double min_value, double max_value);

// Returns the float dtype of `case_template` that has the lowest precision, or f32 if it has none.
DType GetNarrowestFloatDType(const CaseTemplate& case_template);

// Returns `case_template` changed by the choices of `chooser`: whether each attribute is set, and
// one size for all the axes that have the same size. With each choice at its `max_value`, the
// result equals `case_template`. `def` is the row of its operator.
CaseTemplate VaryTemplate(CaseTemplate case_template, const OpDef& def, ChoiceSource& chooser);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_TEMPLATES_H_
