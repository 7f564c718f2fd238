// Generates an operator's test cases, from a case index or from modified choice values.

#ifndef VERIFYOP_SERVER_SWEEP_CASES_H_
#define VERIFYOP_SERVER_SWEEP_CASES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/sweep/choices.h"
#include "server/sweep/sweep_target.h"
#include "server/sweep/values.h"
#include "server/verify/request.h"

namespace verifyop::core::sweep {

// The maximum total size of a case's inputs and outputs, so that it fits in one message.
inline constexpr int64_t kMaxCaseTensorBytes = 4 << 20;
// The same for a case of a template, but for its inputs and for its outputs separately.
inline constexpr int64_t kMaxTemplateTensorBytes = 15 << 20;

// A valid test case whose input values are not yet computed.
struct CaseSpec {
  Choices choices;
  OpSpec spec;
  std::vector<OperandSpec> operands;
  std::vector<Tensor> outputs;       // Placeholders, which may have a complex dtype.
  Quantization output_quantization;  // Of the quantized outputs.
  ValueDistribution distribution;
  bool has_convolution = false;
  bool is_reduced = false;  // Whether it has smaller sizes than its template.
};

// Generates case `case_index` of `target`. Returns nullopt if no attempt produces a valid case.
std::optional<CaseSpec> GenerateCase(const SweepTarget& target, int case_index);

// Builds the case defined by `choice_values`, with the value seed of `case_index`. Returns nullopt
// if it is invalid or too large.
std::optional<CaseSpec> RebuildCase(const SweepTarget& target, int case_index,
                                    const ChoiceValues& choice_values);

// Returns the program of a small random case of `target`, or an empty one if no attempt lowers.
// Unlike GenerateCase(), it does not validate the case against the framework's own schema.
Program LowerSampleCase(const SweepTarget& target);

// Computes and stores the input tensors of `case_spec`.
std::vector<Tensor> MaterializeInputs(const CaseSpec& case_spec);

// Returns the request that checks the device outputs `actual` for `case_spec`.
Request MakeCheckRequest(const SweepTarget& target, const CaseSpec& case_spec, TensorSpan inputs,
                         std::vector<RequestTensor> actual);

// "ConvTranspose(f32[1,1,2], f32[1,1,1], strides=[2])"
std::string FormatCase(const CaseSpec& case_spec);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_CASES_H_
