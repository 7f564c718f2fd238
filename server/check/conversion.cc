#include "server/check/conversion.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "server/judge/source_comparison.h"
#include "server/judge/verdict_rules.h"
#include "tensor/op_role.h"

namespace verifyop::core {
namespace {

Tensor ReshapeIfFlat(const RequestTensor& sent, const Value& value) {
  const bool fits = sent.flat && sent.tensor.size() == value.size();
  return fits ? sent.tensor.WithShape(value.shape) : sent.tensor;
}

bool HasQuantizedNode(const LoweredRequest& lowered) {
  return std::ranges::any_of(
      lowered.nodes, [](const LoweredOp& node) { return ImpliesQuantization(node.def->role); });
}

// Prefixes each summary, because "the output" in it is not the device's here.
std::vector<Finding> SelectSourceFindings(const Report& report, size_t output_index) {
  std::vector<Finding> findings;
  for (const Finding& finding : report.findings) {
    if (std::cmp_not_equal(finding.output, output_index) ||
        finding.kind == FindingKind::kUnexplained)
      continue;
    findings.emplace_back(finding).summary.insert(0, "Of the source's tensor: ");
  }
  return findings;
}

void ClearOutputResults(Report& report) {
  report.findings.clear();
  for (OutputReport& output : report.outputs) {
    output = {.rule = output.rule,
              .shape = output.shape,
              .dtype = output.dtype,
              .is_complex = output.is_complex,
              .cpu = output.cpu,
              .gpu = output.gpu,
              .gpu_vs_cpu = output.gpu_vs_cpu};
    SetInitialVerdict(Tensor(), std::nullopt, output);
  }
}

}  // namespace

void CompareExpectedTensors(const Request& request, const CheckResources& resources,
                            VerificationResult& verification) {
  const ConversionCheck& conversion = request.conversion;
  const LoweredRequest& lowered = verification.lowered;
  const std::vector<double> roundoffs = ComputeStepRoundoffs(lowered.program);
  const bool is_quantized = conversion.quantized_model || HasQuantizedNode(lowered);
  Report& report = verification.report;
  for (size_t i = 0; i < conversion.expected.size() && !resources.cancelled(); ++i) {
    const ExpectedTensor& expected = conversion.expected[i];
    const Value& value = lowered.expected_values[i];
    const bool is_output = expected.node_index + 1 == request.nodes.size();
    SourceReport source_report = {CompareWithSource(
        {.name = expected.name,
         .reference = verification.expected_references[i].ToStored(),
         .source = ReshapeIfFlat(expected.source, value),
         .device = ReshapeIfFlat(expected.device, value),
         .allowance_result = is_output ? &report.outputs[expected.output_index] : nullptr,
         .graph_roundoff = roundoffs[value.step],
         .device_precision = conversion.device_precision,
         .tolerance = request.tolerance,
         .is_quantized = is_quantized})};
    const Verdict verdict = source_report.comparison.verdict;
    if (is_output && (verdict == Verdict::kMismatch || verdict == Verdict::kImprecise))
      source_report.findings = SelectSourceFindings(report, expected.output_index);
    report.source_reports.push_back(std::move(source_report));
  }
  ClearOutputResults(report);
}

}  // namespace verifyop::core
