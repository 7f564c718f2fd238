#include "server/sweep/observation.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/sweep/case_builder.h"
#include "tensor/marker.h"

namespace verifyop::core::sweep {
namespace {

bool DiffersFromReference(const OutputReport& output) {
  return output.device_vs_reference && output.device_vs_reference->max_abs_error > 0;
}

bool HasNonIntegerValues(const RequestTensor& actual) {
  return std::ranges::any_of(actual.tensor.ToVector(), [](double x) { return x != std::trunc(x); });
}

// Even a correct kernel may overflow an intermediate value when a result is within `kHeadroom` of
// the format's maximum.
bool IsNearOverflow(const Report& report) {
  constexpr double kHeadroom = 16;
  return std::ranges::any_of(report.outputs, [&](const OutputReport& output) {
    const MagnitudeStats magnitudes = ComputeMagnitudeStats(output.cpu);
    const double max_value =
        GetCoarserFormat(GetArithmeticModel(report.precision).values, GetFloatFormat(output.dtype))
            .max;
    return magnitudes.max_abs > max_value / kHeadroom;
  });
}

// On exact inputs all precisions give the same result, so the check uses f32 or higher, which
// distinguishes faults best.
absl::Status CheckWithZeroTolerance(Request& request, const CheckFunction& check,
                                    RunEvaluation& result) {
  const Precision claimed = result.report.precision;
  request.precision = std::min(claimed, Precision::kF32);
  request.tolerance = Tolerance();
  result.exact = true;
  ABSL_ASSIGN_OR_RETURN(result.report, check(request));
  for (Finding& finding : result.report.findings) {
    if (finding.kind != FindingKind::kPrecision) continue;
    finding.summary = absl::StrCat("These inputs need no rounding in ", Name(claimed),
                                   ", yet the output is a little off.");
    finding.next_step.clear();
  }
  return absl::OkStatus();
}

// An element that still holds the marker was never written, unless that is its expected value.
std::optional<Finding> FindUnwrittenElements(const Tensor& actual, const OutputReport& output) {
  if (actual.shape() != output.shape) return std::nullopt;
  const auto element_size = static_cast<size_t>(SizeOf(actual.dtype()));
  const std::span bytes(static_cast<const uint8_t*>(actual.data()), actual.bytes());
  const auto is_marker = [&](uint8_t byte) { return byte == GetMarkerByte(actual.dtype()); };
  int64_t count = 0;
  int64_t first_index = 0;
  for (int64_t index = actual.size() - 1; index >= 0; --index) {
    if (!std::ranges::all_of(bytes.subspan(index * element_size, element_size), is_marker) ||
        actual.At(index) == output.cpu.At(index))
      continue;
    ++count;
    first_index = index;
  }
  // For 1-byte elements, one incorrect value in 256 equals the marker by chance.
  const int64_t mismatch_count =
      output.device_vs_reference ? output.device_vs_reference->outside_allowance : 0;
  if (count == 0 || (element_size == 1 && (count < 3 || 8 * count < mismatch_count)))
    return std::nullopt;
  const Shape start = Unravel(first_index, output.shape);
  return Finding{
      .kind = FindingKind::kUnwritten,
      .summary =
          count == actual.size()
              ? "Nothing was written: the whole output still holds the marker."
              : absl::StrCat(
                    count, " of ", actual.size(),
                    " elements were never written: they still hold the marker. The first is at ",
                    ToString(start), "."),
      .parameters = {{"start", start}, {"start_element", first_index}, {"count", count}}};
}

// A remaining marker proves that an element was not written, so this finding replaces those that
// only describe the marker's NaNs.
void ReportUnwrittenElements(const std::vector<RequestTensor>& actual, Report& report) {
  for (int index = 0; index < std::ssize(report.outputs); ++index) {
    const OutputReport& output = report.outputs[index];
    std::optional<Finding> unwritten_finding = FindUnwrittenElements(actual[index].tensor, output);
    if (!unwritten_finding || output.verdict != Verdict::kMismatch) continue;
    unwritten_finding->output = index;
    const bool explains_all_mismatches =
        output.device_vs_reference && std::get<int64_t>(unwritten_finding->parameters["count"]) >=
                                          output.device_vs_reference->outside_allowance;
    std::erase_if(report.findings, [&](const Finding& finding) {
      return finding.output == index &&
             (explains_all_mismatches || finding.kind != FindingKind::kAttribute);
    });
    report.findings.push_back(*std::move(unwritten_finding));
  }
}

std::string GetSymptom(const Finding& finding) {
  for (const char* key : {"attribute", "precision"}) {
    const auto found = finding.parameters.find(key);
    const auto* text =
        found == finding.parameters.end() ? nullptr : std::get_if<std::string>(&found->second);
    if (text == nullptr) continue;
    // Dialects express padding through several attributes, so they all map to one symptom.
    return absl::StrCat(
        Name(finding.kind), " ",
        MatchesAnyPattern(*text, "auto_pad pad_type pad pads padding explicit_paddings") ? "padding"
                                                                                         : *text);
  }
  return std::string(Name(finding.kind));
}

}  // namespace

absl::StatusOr<RunEvaluation> EvaluateRun(const CaseSpec& case_spec, Request request,
                                          const CheckFunction& check) {
  RunEvaluation result;
  Report& report = result.report;
  ABSL_ASSIGN_OR_RETURN(report, check(request));
  if (case_spec.distribution.exact_range) {
    const bool differs = std::ranges::any_of(report.outputs, DiffersFromReference);
    result.exact = report.verdict == Verdict::kMatch && !differs;
    // Winograd and FFT convolutions divide, so their results need not be integers.
    const bool is_direct =
        !case_spec.has_convolution || (!request.approximations.contains(Approximation::kWinograd) &&
                                       std::ranges::none_of(request.actual, HasNonIntegerValues));
    if (differs && is_direct && report.verdict != Verdict::kMismatch) {
      ABSL_RETURN_IF_ERROR(CheckWithZeroTolerance(request, check, result));
    }
  }
  if (report.verdict == Verdict::kMatch) return result;

  if (report.verdict == Verdict::kInconclusive || report.findings.empty() ||
      IsNearOverflow(report)) {
    result.observation.outcome = RunOutcome::kInconclusive;
    return result;
  }
  ReportUnwrittenElements(request.actual, report);
  result.observation.outcome = RunOutcome::kWrongOutput;
  for (const Finding& finding : report.findings)
    result.observation.symptoms.push_back(GetSymptom(finding));
  return result;
}

}  // namespace verifyop::core::sweep
