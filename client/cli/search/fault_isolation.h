// Reduces a failing submodel to the smallest that still fails.

#ifndef VERIFYOP_CLIENT_CLI_SEARCH_FAULT_ISOLATION_H_
#define VERIFYOP_CLIENT_CLI_SEARCH_FAULT_ISOLATION_H_

#include <cstddef>
#include <cstdint>

#include "client/cli/search/graph_units.h"
#include "client/cli/search/submodel_judge.h"
#include "client/cli/search/submodel_runner.h"

namespace verifyop::cli {

struct FailingRun {
  SubmodelRun run;
  OutputCheck failure;
};

struct IsolatedFault {
  enum class Kind : uint8_t {
    kSingleUnit,
    kGroup,            // The submodels with fewer of its units pass.
    kDeclinedParts,    // Likewise, but some of them were declined or could not be judged.
    kOnlyInContext,    // It fails only within the larger submodel that `evidence` ran.
    kNotReproducible,  // The same submodel passed when it ran again.
    kUnfinished,       // The runner stopped.
  };

  Kind kind = Kind::kSingleUnit;
  UnitSet units;
  FailingRun evidence;
};

// Returns the size of the segments into which one run divides `unit_count` units. It is less than
// `unit_count`, unless that is 1.
size_t GetSegmentSize(size_t unit_count);

// Returns every `segment_size`th of `units`, starting at the index `first_index`.
UnitSet SelectCuts(const UnitSet& units, size_t first_index, size_t segment_size);

// Isolates the first fault that `failing_run` shows.
IsolatedFault IsolateFault(FailingRun failing_run, SubmodelRunner& runner,
                           const SubmodelJudge& judge);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_SEARCH_FAULT_ISOLATION_H_
