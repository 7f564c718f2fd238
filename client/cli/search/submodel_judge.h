// Has the server judge the outputs of a submodel's run.

#ifndef VERIFYOP_CLIENT_CLI_SEARCH_SUBMODEL_JUDGE_H_
#define VERIFYOP_CLIENT_CLI_SEARCH_SUBMODEL_JUDGE_H_

#include <optional>
#include <vector>

#include "client/cli/model/graph_checker.h"
#include "client/cli/search/graph_units.h"
#include "client/cli/search/submodel_runner.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// The check of one node's outputs, and the units of the run that they depend on.
struct OutputCheck {
  SubgraphCheck check;
  UnitSet units;
};

struct RunJudgement {
  std::vector<OutputCheck> passed;
  std::vector<OutputCheck> undecided;  // INCONCLUSIVE, or rejected by the server.
  // The first wrong output, without findings, or else a crash or hang. Later outputs are not
  // judged.
  std::optional<OutputCheck> failure;
};

class SubmodelJudge {
 public:
  // The references must outlive this object.
  SubmodelJudge(const GraphChecker& checker, const GraphUnits& units, const Client& client,
                SubmodelRunner& runner)
      : checker_(checker), units_(units), client_(client), runner_(runner) {}

  // Judges each output from the run's inputs and its earlier outputs. A run that was declined or
  // stopped has no checks.
  RunJudgement Judge(const SubmodelRun& run) const;

  // Repeats `check` with diagnosis, and with the purpose that the user gave.
  void Diagnose(SubgraphCheck& check) const;

  // Returns a check that gives `result` to every node of `units`.
  SubgraphCheck MakeUnitsCheck(const UnitSet& units, Result result) const;

  // To be called after a request has failed. Stops the runner if the server is not available.
  void StopIfServerIsDown() const;

 private:
  OutputCheck MakeCrashCheck(const SubmodelRun& run) const;

  const GraphChecker& checker_;
  const GraphUnits& units_;
  const Client& client_;
  SubmodelRunner& runner_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SEARCH_SUBMODEL_JUDGE_H_
