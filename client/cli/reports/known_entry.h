// One entry of the file that --known reads.

#ifndef VERIFYOP_CLIENT_CLI_REPORTS_KNOWN_ENTRY_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_KNOWN_ENTRY_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/tensor_files/json.h"
#include "client/report/outcome.h"
#include "verifyop/result.h"

namespace verifyop::cli {

// An output that is not a MATCH.
struct OutputFailure {
  std::optional<int64_t> output_index;  // Set if the operator has several outputs.
  Verdict verdict = Verdict::kMismatch;
  Finding finding;  // The top-ranked one, if any.
  std::optional<Diff> diff;
};

// One value for each metric that the key "limits" can bound.
using ErrorMetrics = std::array<double, 5>;

// An empty field matches anything, but `finding` or `verdict` must be set.
struct KnownFailure {
  std::string case_pattern;  // A suffix of the case's path. May contain shell wildcards.
  Device device;
  std::optional<int64_t> output_index;
  std::string verdict;
  std::string finding;
  std::string summary;  // A substring of the finding's summary.
  std::optional<ErrorMetrics> limits;
  std::string note;
};

// Removes "." components and a trailing slash from `path`.
std::string NormalizeCasePath(const std::string& path);

absl::StatusOr<KnownFailure> ParseKnownFailure(const files::Json& json);

std::vector<OutputFailure> GetOutputFailures(const CaseOutcome& outcome);

// Returns the first of `entries` that accepts `failure`, or null. If an entry rejects it only for
// the size of its error, sets `exceeded_limit` to the reason.
const KnownFailure* FindAcceptingEntry(std::span<const KnownFailure* const> entries,
                                       const OutputFailure& failure, std::string& exceeded_limit);

// Returns the JSON of an entry that accepts `failure`, and errors up to twice as large.
std::string FormatKnownFailure(const std::string& case_path, const Device& device,
                               const OutputFailure& failure);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_KNOWN_ENTRY_H_
