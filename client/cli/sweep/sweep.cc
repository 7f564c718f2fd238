#include "client/cli/sweep/sweep.h"

#include <chrono>
#include <cstdio>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/reports/terminal.h"
#include "client/cli/sweep/command_backend.h"
#include "client/cli/sweep/process.h"
#include "client/cli/sweep/sweep_gate.h"
#include "client/report/outcome.h"

namespace verifyop::cli {
namespace {

std::string FormatSweptOp(const SweptOp& op) {
  if (op.counts.cases() == 0) return op.op + "  has no cases\n";
  std::string text = absl::StrCat(op.op, "  ", ToString(op.counts), "\n");
  if (op.counts.declined == op.counts.cases() && !op.why_declined.empty())
    absl::StrAppend(&text, "  Declined: ", ToPrintable(op.why_declined), "\n");
  if (op.counts.failed > 0 && op.failures.empty())
    absl::StrAppend(&text, "  ", kRepeatedPrecisionNote, "\n");
  for (const SweepFailure& failure : op.failures) {
    const char* indent = "  ";
    for (const std::string& line : Details(failure))
      absl::StrAppend(&text, std::exchange(indent, "    "), ToPrintable(line), "\n");
  }
  return text;
}

std::string FormatOpReport(const SweptOp& op, std::span<const GateCase> noted_cases, bool as_json) {
  if (!as_json) {
    std::string text = FormatSweptOp(op);
    for (const std::string& line : FormatGateLines(noted_cases))
      absl::StrAppend(&text, "  ", ToPrintable(line), "\n");
    return text;
  }
  std::string line = ToJson(op);
  if (!noted_cases.empty())
    line.insert(line.size() - 1, ", \"gate\": " + FormatGateJson(noted_cases));
  return ToPrintable(line) + "\n";
}

void PrintAndFlush(const std::string& text) {
  ShowStatusLine("");
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

// These go to stderr, because each line of JSON on stdout describes an operator that was swept.
std::vector<GateCase> ReportUnsweptOps(const SweepFlags& flags, const Gate& gate) {
  std::vector<GateCase> cases;
  cases.reserve(flags.unswept_ops.size());
  for (const auto& [op, reason] : flags.unswept_ops) {
    cases.push_back(MakeUnjudgedCase(absl::StrCat(flags.options.dialect, "/", op), reason,
                                     flags.options.device));
  }
  gate.Apply(cases);
  for (const GateCase& item : cases) {
    const CaseOutcome& outcome = item.outcome;
    const std::string line =
        absl::StrCat("Not swept: ", outcome.name, ": ", outcome.skip_reason.value_or(""),
                     outcome.note.empty() ? "" : ". ", outcome.note);
    std::fputs((ToPrintable(line) + "\n").c_str(), stderr);
  }
  return cases;
}

}  // namespace

absl::StatusOr<int> RunSweep(const SweepFlags& flags, const Client& client) {
  ABSL_ASSIGN_OR_RETURN(const Gate gate, Gate::Read(flags.gate, BaselineKind::kSweep));
  const InterruptGuard interrupt_guard;
  int run_count = 0;
  std::vector<GateCase> cases;
  SweepOptions options = flags.options;
  options.on_op = [&](const SweptOp& op) {
    std::vector<GateCase> op_cases = ListGateCases(op, flags.options);
    gate.Apply(op_cases);
    cases.append_range(op_cases);
    if (!gate.has_expectations()) op_cases.clear();
    PrintAndFlush(FormatOpReport(op, op_cases, flags.json));
    run_count = 0;
  };
  const SweepReport report = client.Sweep(options, [&](Trial& trial) {
    ShowStatusLine(absl::StrCat(ToPrintable(trial.item.op.name), ": run ", ++run_count));
    return RunTrialCommand(flags.command, std::chrono::duration<double>(flags.run_timeout_seconds),
                           trial);
  });
  PrintAndFlush(
      flags.json || report.ops.size() < 2
          ? ""
          : absl::StrCat(report.ops.size(), " operators, ", ToString(report.counts), "\n"));
  cases.append_range(ReportUnsweptOps(flags, gate));

  absl::Status status = report.error.empty() ? absl::OkStatus() : absl::UnknownError(report.error);
  // Ctrl-C also ends a private server, which the report would call unreachable.
  if (InterruptGuard::WasInterrupted()) status = absl::CancelledError("the sweep was interrupted");
  if (!status.ok()) cases.push_back({{"sweep", {.error = std::string(status.message())}}});
  const absl::StatusOr<int> exit_status = gate.Finish(cases);
  return status.ok() ? exit_status : status;
}

}  // namespace verifyop::cli
