// Runs submodels on the device, with the protocol of a sweep.

#ifndef VERIFYOP_CLIENT_CLI_SEARCH_SUBMODEL_RUNNER_H_
#define VERIFYOP_CLIENT_CLI_SEARCH_SUBMODEL_RUNNER_H_

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/graph/submodel.h"
#include "client/cli/model/graph_checker.h"
#include "client/cli/model/reference_values.h"
#include "client/cli/search/graph_units.h"
#include "verifyop/sweep.h"

namespace verifyop::cli {

struct SubmodelRun {
  bool is_done() const { return ran.status == Ran::Status::kDone; }
  bool crashed_or_hung() const {
    return ran.status == Ran::Status::kCrashed || ran.status == Ran::Status::kHung;
  }

  UnitSet units;
  bool has_cuts = false;  // Whether tensors between `units` were made outputs.
  Submodel submodel;
  TensorValueMap inputs;  // Every tensor that it reads, weights included.
  // If set, `trial.item` is the case of the whole submodel. Otherwise it holds only the ports.
  bool is_complete_case = false;
  Trial trial;
  Ran ran;
  TensorMap outputs;  // The device's, if it is done.
};

class SubmodelRunner {
 public:
  // The references must outlive this object.
  SubmodelRunner(const GraphChecker& checker, const GraphUnits& units, ReferenceValues& references,
                 SubmodelWriter write_submodel)
      : checker_(checker),
        units_(units),
        references_(references),
        write_submodel_(std::move(write_submodel)) {}

  // Runs `units` on reference values. The tensors that cross `cuts` are outputs too.
  SubmodelRun Run(const UnitSet& units, const UnitSet& cuts = {});

  // Writes the files that a trial of `run` has besides those of a sweep's: the model, and
  // submodel.json.
  absl::Status WriteModelFiles(const SubmodelRun& run,
                               const std::filesystem::path& directory) const;

  // Makes every later run end as Ran::Status::kStopped, without running the command.
  void Stop(std::string reason);
  // Set once the test setup has failed, the process was interrupted, or Stop() was called.
  const std::optional<std::string>& GetStopReason();

  int run_count() const { return run_count_; }
  int hang_count() const { return hang_count_; }

 private:
  absl::Status PrepareTrial(const UnitSet& cuts, SubmodelRun& run);
  // Returns the subgraph that computes all of `run`, if it is small and has one last node.
  std::optional<Subgraph> FindCompleteSubgraph(const SubmodelRun& run,
                                               const std::vector<std::string>& outputs) const;
  // In both, an empty name skips an index.
  absl::Status AddInputs(const std::vector<std::string>& tensors, SubmodelRun& run) const;
  void AddOutputs(const std::vector<std::string>& tensors, SubmodelRun& run) const;
  SubmodelPort MakeOutputPort(const std::string& tensor, const SubmodelRun& run) const;

  const GraphChecker& checker_;
  const GraphUnits& units_;
  ReferenceValues& references_;
  SubmodelWriter write_submodel_;
  std::optional<std::string> stop_reason_;
  int run_count_ = 0;
  int hang_count_ = 0;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SEARCH_SUBMODEL_RUNNER_H_
