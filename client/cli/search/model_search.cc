#include "client/cli/search/model_search.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "client/cli/model/reference_values.h"
#include "client/cli/reports/terminal.h"
#include "client/cli/search/fault_isolation.h"
#include "client/cli/search/fault_report.h"
#include "client/cli/search/submodel_judge.h"
#include "client/cli/search/submodel_runner.h"

namespace verifyop::cli {
namespace {

constexpr int kMaxFaultCount = 12;
constexpr int kMaxImpreciseCount = 3;  // A wrong --precision would make every node IMPRECISE.
constexpr int kMaxHangCount = 16;
constexpr int kMaxInitialDeclineCount = 64;

// Units that have no verdict yet, to be run as one submodel.
struct PendingUnits {
  UnitSet units;
  size_t segment_size = SIZE_MAX;
};

UnitSet SubtractUnits(const UnitSet& units, const UnitSet& removed_units) {
  UnitSet difference;
  std::ranges::set_difference(units, removed_units, std::back_inserter(difference));
  return difference;
}

class ModelSearch {
 public:
  ModelSearch(const GraphChecker& checker, const GraphUnits& units, SubmodelWriter write_submodel,
              const Client& client)
      : checker_(checker),
        units_(units),
        client_(client),
        references_(checker),
        runner_(checker, units, references_, std::move(write_submodel)),
        judge_(checker, units, client, runner_) {}

  SearchResult Run(const UnitSet& scope) && {
    AddPending({ComputeReferences(scope)});
    while (!pending_.empty()) {
      const PendingUnits next = std::move(pending_.back());
      pending_.pop_back();
      if (const std::optional<std::string> reason = GetReasonToSkip()) {
        RecordUnjudged(next.units, UnimplementedError(*reason));
      } else if (!SeparateDeclinedOps(next)) {
        Examine(next);
      }
    }
    ShowStatusLine("");
    std::ranges::stable_sort(result_.checks, {},
                             [](const SubgraphCheck& check) { return check.subgraph.last; });
    result_.run_count = runner_.run_count();
    result_.stop_reason = runner_.GetStopReason();
    return std::move(result_);
  }

 private:
  // Computes the outputs of `units` in order, and returns the units that have a reference.
  UnitSet ComputeReferences(const UnitSet& units) {
    std::map<std::string, size_t> last_consumers;
    for (const size_t& unit : units) {
      for (const std::string& name : units_.ListInputs({&unit, 1})) last_consumers[name] = unit;
    }
    UnitSet supported_units;
    for (size_t i = 0; i < units.size(); ++i) {
      ShowStatusLine(absl::StrCat("Computing the reference: ", 100 * i / units.size(), "%"));
      if (runner_.GetStopReason() || ComputeUnit(units[i])) supported_units.push_back(units[i]);
      for (const std::string& name : units_.ListInputs({&units[i], 1})) {
        if (last_consumers.at(name) == units[i]) references_.ReleaseIfOverLimit(name);
      }
    }
    return supported_units;
  }

  // Returns false if `unit` has no reference.
  bool ComputeUnit(size_t unit) {
    std::vector<std::string> inputs = units_.ListInputs({&unit, 1});
    std::erase_if(inputs, [&](const auto& name) { return units_.graph().weights.contains(name); });
    const std::vector<std::string> outputs = units_.ListOutputs({unit}, {});
    absl::Status input_status = ComputeTensors(inputs);
    const absl::Status status = input_status.ok() ? ComputeTensors(outputs) : input_status;
    if (status.ok()) return true;
    if (!absl::IsUnimplemented(status)) judge_.StopIfServerIsDown();
    if (runner_.GetStopReason()) return true;

    if (input_status.ok()) {
      result_.checks.push_back(judge_.MakeUnitsCheck({unit}, MakeErrorResult(status)));
      TakeOutputsFromDevice(unit);
    } else {
      RecordUnjudged({unit}, input_status);
    }
    input_status.Update(UnimplementedError("it needs the output of ",
                                           QuoteName(units_.GetMainNode(unit).name),
                                           ", which neither verifyop nor the back end computes"));
    for (const std::string& name : outputs) references_.SetGiven(name, input_status);
    return false;
  }

  absl::Status ComputeTensors(const std::vector<std::string>& tensors) {
    for (const std::string& name : tensors) {
      ABSL_RETURN_IF_ERROR(references_.GetOrCompute(name).status());
    }
    return absl::OkStatus();
  }

  void TakeOutputsFromDevice(size_t unit) {
    const SubmodelRun run = runner_.Run({unit});
    if (run.crashed_or_hung())
      RecordFault({.units = {unit}, .evidence = {run, *judge_.Judge(run).failure}});
    result_.device_tensors.insert(run.outputs.begin(), run.outputs.end());
    for (const auto& [name, output] : run.outputs) references_.SetGiven(name, output);
  }

  std::optional<std::string> GetReasonToSkip() {
    if (accepted_ops_.empty() && decline_count_ >= kMaxInitialDeclineCount)
      runner_.Stop(absl::StrCat("the back end declined ", decline_count_, " submodels in a row"));
    if (runner_.GetStopReason()) return "the search stopped early";
    if (fault_count_ >= kMaxFaultCount)
      return absl::StrCat("the search ends after ", kMaxFaultCount, " faults");
    if (imprecise_count_ >= kMaxImpreciseCount) {
      return absl::StrCat("the search ends after ", kMaxImpreciseCount,
                          " IMPRECISE nodes; declare the device's --precision or --approximations");
    }
    if (runner_.hang_count() >= kMaxHangCount)
      return absl::StrCat("the search ends after ", kMaxHangCount, " hangs");
    return std::nullopt;
  }

  void AddPending(PendingUnits pending) {
    if (!pending.units.empty()) pending_.push_back(std::move(pending));
  }

  // Splits `pending` if it has an operator that the back end has only declined, so that its other
  // units need no bisection. Each such unit is still tried. Returns whether it has split.
  bool SeparateDeclinedOps(const PendingUnits& pending) {
    UnitSet suspects = pending.units;
    std::erase_if(suspects, [&](size_t unit) {
      const std::string& op = units_.GetMainNode(unit).op.name;
      return !declined_ops_.contains(op) || accepted_ops_.contains(op);
    });
    if (suspects.empty() || pending.units.size() == 1) return false;
    AddPending({{suspects.begin() + 1, suspects.end()}});
    AddPending({{suspects.front()}});
    AddPending({SubtractUnits(pending.units, suspects), pending.segment_size});
    return true;
  }

  void Examine(const PendingUnits& pending) {
    const UnitSet& units = pending.units;
    SubmodelRun run =
        runner_.Run(units, SelectCuts(units, pending.segment_size, pending.segment_size));
    if (run.ran.status == Ran::Status::kDeclined) return HandleDeclined(run);
    if (run.is_done()) RecordAccepted(run);
    RunJudgement judgement = judge_.Judge(run);
    if (judgement.failure) {
      IsolatedFault fault =
          IsolateFault({std::move(run), *std::move(judgement.failure)}, runner_, judge_);
      AddPending({SubtractUnits(units, fault.units), pending.segment_size});
      return RecordFault(std::move(fault));
    }
    if (runner_.GetStopReason()) return AddPending(pending);
    for (OutputCheck& output : judgement.passed) result_.checks.push_back(std::move(output.check));
    HandleUndecided(judgement.undecided, std::min(pending.segment_size, units.size()));
  }

  void HandleDeclined(const SubmodelRun& run) {
    ++decline_count_;
    const UnitSet& units = run.units;
    if (units.size() > 1) {
      const auto middle = units.begin() + (std::ssize(units) / 2);
      AddPending({{middle, units.end()}});
      return AddPending({{units.begin(), middle}});
    }
    declined_ops_.insert(units_.GetMainNode(units.front()).op.name);
    const std::string& reason = run.ran.detail;
    result_.checks.push_back(judge_.MakeUnitsCheck(
        units, MakeErrorResult(UnimplementedError("the back end declined it",
                                                  reason.empty() ? "" : ": ", reason))));
  }

  // Runs the units of `undecided` again, in segments that are shorter than `segment_size`.
  void HandleUndecided(std::span<OutputCheck> undecided, size_t segment_size) {
    std::set<size_t> units;
    for (OutputCheck& output : undecided) {
      if (output.units.size() > 1 && segment_size > 1) {
        units.insert(output.units.begin(), output.units.end());
        continue;
      }
      judge_.Diagnose(output.check);
      result_.checks.push_back(std::move(output.check));
    }
    AddPending({{units.begin(), units.end()}, GetSegmentSize(segment_size)});
  }

  void RecordAccepted(const SubmodelRun& run) {
    for (const size_t unit : run.units) accepted_ops_.insert(units_.GetMainNode(unit).op.name);
    for (const std::string& name : units_.graph().outputs) {
      if (run.outputs.contains(name)) result_.device_tensors.emplace(name, run.outputs.at(name));
    }
  }

  void RecordUnjudged(const UnitSet& units, const absl::Status& reason) {
    SubgraphCheck check = judge_.MakeUnitsCheck(units, MakeErrorResult(reason));
    check.subgraph.status = reason;
    result_.checks.push_back(std::move(check));
  }

  void RecordFault(IsolatedFault fault) {
    SubgraphCheck check = ReportFault(std::move(fault), checker_, runner_, judge_, client_);
    ++fault_count_;
    if (check.result.verdict == Verdict::kImprecise) ++imprecise_count_;
    result_.checks.push_back(std::move(check));
  }

  const GraphChecker& checker_;
  const GraphUnits& units_;
  const Client& client_;
  ReferenceValues references_;
  SubmodelRunner runner_;
  SubmodelJudge judge_;
  std::vector<PendingUnits> pending_;  // The last is run next.
  std::set<std::string> accepted_ops_;
  std::set<std::string> declined_ops_;
  int decline_count_ = 0;
  int fault_count_ = 0;
  int imprecise_count_ = 0;
  SearchResult result_;
};

}  // namespace

SearchResult SearchModel(const GraphChecker& checker, const GraphUnits& units, const UnitSet& scope,
                         SubmodelWriter write_submodel, const Client& client) {
  return ModelSearch(checker, units, std::move(write_submodel), client).Run(scope);
}

}  // namespace verifyop::cli
