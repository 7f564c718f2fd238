// The results of an earlier run, which --baseline reads from that run's JSON.

#ifndef VERIFYOP_CLIENT_CLI_REPORTS_BASELINE_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_BASELINE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/reports/known_entry.h"

namespace verifyop::cli {

enum class BaselineKind : uint8_t { kModel, kSweep };

// What the earlier run found for one node, one operator or one failure of a sweep.
struct BaselineEntry {
  bool is_judged = false;
  bool has_failed = false;
  std::optional<double> relative_error;  // Unless it failed.
  int64_t node_count = 0;                // The number of other nodes that were judged with it.
  std::vector<KnownFailure> failures;    // Each accepts one of its failing outputs.
};

// By the name of a node or an operator, or by MakeSweepFailureKey().
using Baseline = std::map<std::string, BaselineEntry>;

std::string MakeSweepFailureKey(const std::string& op, const std::string& smallest_case);

absl::StatusOr<Baseline> ReadBaseline(const std::filesystem::path& path, BaselineKind kind);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_BASELINE_H_
