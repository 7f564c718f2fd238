// Finds a smallest case that fails the same way.

#ifndef VERIFYOP_SERVER_SWEEP_SHRINK_H_
#define VERIFYOP_SERVER_SWEEP_SHRINK_H_

#include <string>

#include "server/sweep/experiments.h"

namespace verifyop::core::sweep {

// A failing run, and the symptom that shrinking preserves.
struct FailingRun {
  const Experiment* experiment = nullptr;
  std::string symptom;
};

FailingRun ShrinkFailure(ExperimentRunner& runner, const Experiment& failing);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_SHRINK_H_
