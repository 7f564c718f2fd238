// The flags that several commands share.

#ifndef VERIFYOP_CLIENT_CLI_RUN_FLAGS_H_
#define VERIFYOP_CLIENT_CLI_RUN_FLAGS_H_

#include <optional>
#include <string>

#include "verifyop/client.h"

namespace verifyop::cli {

// The files that make a run a gate in CI. An empty path is unset.
struct GateFlags {
  std::string junit_path;
  std::string known_failures_path;
  std::string baseline_path;  // The JSON of an earlier run.
};

struct RunFlags {
  std::optional<Tolerance> tolerance() const {
    if (!atol && !rtol) return std::nullopt;
    return Tolerance{atol.value_or(0), rtol.value_or(0)};
  }

  // These override the values in each case.
  Precision precision = Precision::kOfTensors;
  ApproximationSet approximations;  // Added to those of each case.
  std::optional<double> atol;
  std::optional<double> rtol;
  Device device;

  Purpose purpose = Purpose::kTest;
  int jobs = 4;
  bool json = false;
  std::string report;
  std::string save_failures;
  GateFlags gate;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_RUN_FLAGS_H_
