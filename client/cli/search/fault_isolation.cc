#include "client/cli/search/fault_isolation.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace verifyop::cli {
namespace {

// More segments take fewer runs, but each run returns more tensors and fuses fewer nodes.
constexpr size_t kMaxSegmentCount = 16;
// Trying each unit of a larger group takes too many runs.
constexpr size_t kMaxPrunedGroupSize = 16;

UnitSet ToUnitSet(std::span<const size_t> units) { return {units.begin(), units.end()}; }

// A wrong output is narrowed by runs with cuts, each of which shows its first wrong segment. A cut
// prevents fusion across it and a crash leaves no outputs, so the rest is bisection without cuts.
class FaultIsolator {
 public:
  FaultIsolator(FailingRun failing_run, SubmodelRunner& runner, const SubmodelJudge& judge)
      : runner_(runner), judge_(judge), evidence_(std::move(failing_run)) {}

  IsolatedFault Run() && {
    using enum IsolatedFault::Kind;
    FailingRun initial = evidence_;
    std::vector<UnitSet> suspects = {evidence_.failure.units};  // Each contains the next.
    while (!evidence_.run.crashed_or_hung() && NarrowToSegment())
      suspects.push_back(evidence_.failure.units);
    const bool is_confirmed = std::ranges::any_of(suspects | std::views::reverse, [&](auto& units) {
      return (!initial.run.has_cuts && units == initial.run.units) || FailsWithoutCuts(units);
    });
    if (evidence_.run.has_cuts) {
      if (runner_.GetStopReason()) return Finish(kUnfinished);
      if (initial.run.has_cuts && !is_confirmed) return Finish(kOnlyInContext);
      evidence_ = std::move(initial);
    }
    RemoveTrailingUnits();
    RemoveLeadingUnits();
    RemoveInnerUnits();
    // A small error may show only once later units have amplified it, or in its own unit alone.
    if (evidence_.run.is_done() && evidence_.run.units.size() > 1)
      FailsWithoutCuts({evidence_.run.units.front()});
    if (evidence_.run.units.size() == 1) return Finish(kSingleUnit);
    if (std::optional<FailingRun> cause = FindCauseOfCrash())
      return IsolateFault(*std::move(cause), runner_, judge_);
    const bool is_reproducible = is_reproduced_ || FailsWithoutCuts(evidence_.run.units);
    if (runner_.GetStopReason()) return Finish(kUnfinished);
    return Finish(!is_reproducible     ? kNotReproducible
                  : has_undecided_run_ ? kDeclinedParts
                                       : kGroup);
  }

 private:
  IsolatedFault Finish(IsolatedFault::Kind kind) {
    UnitSet units = evidence_.run.has_cuts ? evidence_.failure.units : evidence_.run.units;
    return {kind, std::move(units), std::move(evidence_)};
  }

  // Returns the run of `units`, if it fails as `evidence_` does: by a wrong output, or not.
  std::optional<FailingRun> FindFailure(const UnitSet& units, const UnitSet& cuts) {
    SubmodelRun run = runner_.Run(units, cuts);
    const bool is_comparable = evidence_.run.is_done() ? run.is_done() : run.crashed_or_hung();
    RunJudgement judgement = is_comparable ? judge_.Judge(run) : RunJudgement();
    if (judgement.failure) return FailingRun{std::move(run), *std::move(judgement.failure)};
    if (cuts.empty() && (!run.is_done() || !judgement.undecided.empty())) has_undecided_run_ = true;
    // A unit that passes between two cuts need not be run alone.
    for (OutputCheck& output : judgement.passed) {
      if (output.units.size() == 1 && cuts.size() + 1 == units.size())
        passing_sets_.insert(std::move(output.units));
    }
    return std::nullopt;
  }

  // Returns whether it has replaced `evidence_` by a failure that depends on fewer units.
  bool NarrowToSegment() {
    const UnitSet units = evidence_.failure.units;
    const size_t segment_size = GetSegmentSize(units.size());
    // If the first cuts divide a fused group, those halfway between them do not.
    for (const size_t first_index : {segment_size, segment_size / 2}) {
      if (first_index == 0 || first_index >= units.size()) continue;
      std::optional<FailingRun> found =
          FindFailure(units, SelectCuts(units, first_index, segment_size));
      if (!found) continue;
      is_reproduced_ = true;
      if (found->failure.units.size() == units.size()) return false;
      evidence_ = *std::move(found);
      return true;
    }
    return false;
  }

  // If `units` fail, their run replaces `evidence_`.
  bool FailsWithoutCuts(UnitSet units) {
    if (passing_sets_.contains(units)) return false;
    std::optional<FailingRun> found = FindFailure(units, {});
    if (!found) {
      passing_sets_.insert(std::move(units));
      return false;
    }
    is_reproduced_ = true;
    evidence_ = *std::move(found);
    return true;
  }

  // Bisects for the shortest prefix that fails.
  void RemoveTrailingUnits() {
    const UnitSet units = evidence_.run.units;
    for (size_t passing_count = 0; evidence_.run.units.size() - passing_count > 1;) {
      const size_t count = std::midpoint(passing_count, evidence_.run.units.size());
      if (!FailsWithoutCuts(ToUnitSet(std::span(units).first(count)))) passing_count = count;
    }
  }

  // Finds the shortest suffix that fails. Most are short, so their size is doubled until one fails.
  void RemoveLeadingUnits() {
    const UnitSet units = evidence_.run.units;
    for (size_t passing_count = 0; evidence_.run.units.size() - passing_count > 1;) {
      const size_t count = std::min(std::max<size_t>(2 * passing_count, 1),
                                    std::midpoint(passing_count, evidence_.run.units.size()));
      if (!FailsWithoutCuts(ToUnitSet(std::span(units).last(count)))) passing_count = count;
    }
  }

  // Removes the units that only lie between the group's in the order of the graph.
  void RemoveInnerUnits() {
    if (evidence_.failure.units != evidence_.run.units) FailsWithoutCuts(evidence_.failure.units);
    if (evidence_.run.units.size() > kMaxPrunedGroupSize) return;
    for (size_t index = 1; index + 1 < evidence_.run.units.size();) {
      UnitSet units = evidence_.run.units;
      std::erase(units, evidence_.run.units[index]);
      if (!FailsWithoutCuts(std::move(units))) ++index;
    }
  }

  // A group's last unit may crash only because it gets a wrong shape or index from the others.
  std::optional<FailingRun> FindCauseOfCrash() {
    const UnitSet& units = evidence_.run.units;
    if (evidence_.run.is_done()) return std::nullopt;
    SubmodelRun run = runner_.Run({units.begin(), units.end() - 1});
    RunJudgement judgement = run.is_done() ? judge_.Judge(run) : RunJudgement();
    if (!judgement.failure) return std::nullopt;
    return FailingRun{std::move(run), *std::move(judgement.failure)};
  }

  SubmodelRunner& runner_;
  const SubmodelJudge& judge_;
  FailingRun evidence_;
  std::set<UnitSet> passing_sets_;
  bool is_reproduced_ = false;
  bool has_undecided_run_ = false;
};

}  // namespace

size_t GetSegmentSize(size_t unit_count) {
  return (unit_count + kMaxSegmentCount - 1) / kMaxSegmentCount;
}

UnitSet SelectCuts(const UnitSet& units, size_t first_index, size_t segment_size) {
  UnitSet cuts;
  for (size_t index = first_index; index < units.size(); index += segment_size)
    cuts.push_back(units[index]);
  return cuts;
}

IsolatedFault IsolateFault(FailingRun failing_run, SubmodelRunner& runner,
                           const SubmodelJudge& judge) {
  return FaultIsolator(std::move(failing_run), runner, judge).Run();
}

}  // namespace verifyop::cli
