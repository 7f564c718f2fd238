#include "client/cli/sweep/sweep_gate.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace verifyop::cli {
namespace {

GateCase MakeFailureCase(const SweptOp& op, const SweepFailure& failure,
                         const std::string& dialect) {
  Result result = failure.result;
  if (result.verdict == Verdict::kError) {
    // A crash or a hang is the back end's failure, not the sweep's.
    result.verdict = Verdict::kMismatch;
    result.findings = {{.kind = failure.kind, .summary = std::exchange(result.error, {})}};
  }
  result.detail_lines = Details(failure);
  result.saved_to.clear();  // It is among the details.
  const std::string key = MakeSweepFailureKey(op.op, failure.smallest_case);
  return {{absl::StrCat(dialect, "/", key), std::move(result)}, key};
}

GateCase MakeOpCase(const SweptOp& op, const SweepOptions& options) {
  const std::string name = absl::StrCat(options.dialect, "/", op.op);
  const std::string counts = ToString(op.counts);
  if (op.counts.failed > 0 && op.failures.empty()) {
    return {{name, MakeSyntheticResult(Verdict::kImprecise,
                                       counts + ". " + std::string(kRepeatedPrecisionNote),
                                       options.device)},
            op.op};
  }
  if (op.counts.passed > 0) {
    return {{name, MakeSyntheticResult(Verdict::kMatch, counts, options.device)},
            op.op,
            op.counts.relative_error()};
  }
  GateCase item = MakeUnjudgedCase(
      name, absl::StrCat(counts, op.why_declined.empty() ? "" : ": ", op.why_declined),
      options.device);
  item.baseline_key = op.op;
  item.is_optional = options.ops.empty() && options.templates.empty();
  return item;
}

}  // namespace

std::vector<GateCase> ListGateCases(const SweptOp& op, const SweepOptions& options) {
  std::vector<GateCase> cases;
  cases.reserve(op.failures.size());
  for (const SweepFailure& failure : op.failures)
    cases.push_back(MakeFailureCase(op, failure, options.dialect));
  if (cases.empty() || op.counts.passed > 0) {
    cases.push_back(MakeOpCase(op, options));
    cases.back().has_failing_siblings = !op.failures.empty();
  }
  if (op.omitted_cases > 0) {
    const std::string reason = absl::StrCat(
        op.omitted_cases, " cases were not run, because the operator has too many failures");
    cases.push_back(
        {{absl::StrCat(options.dialect, "/", op.op),
          {.verdict = Verdict::kNotJudged, .device = options.device, .detail_lines = {reason}}}});
    cases.back().outcome.note = reason;
  }
  return cases;
}

}  // namespace verifyop::cli
