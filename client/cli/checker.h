// Loads one case, checks it, and saves its failure and references if requested.

#ifndef VERIFYOP_CLIENT_CLI_CHECKER_H_
#define VERIFYOP_CLIENT_CLI_CHECKER_H_

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/check.h"
#include "client/cli/reports/known.h"
#include "client/cli/reports/reference_writer.h"
#include "client/report/outcome.h"
#include "verifyop/client.h"
#include "verifyop/recorder.h"

namespace verifyop::cli {

struct Job {
  std::string name;  // A path, or the --op of a case built from flags.
  std::filesystem::path reference_directory;
};

// Thread-safe.
class CaseChecker {
 public:
  CaseChecker(const CheckFlags& flags, Client client,
              std::optional<KnownFailureList> known_failures, ReferenceWriter reference_writer);

  CaseOutcome Run(const Job& job);

 private:
  absl::StatusOr<std::vector<Case>> LoadJobCases(const std::string& name) const;
  CaseOutcome CheckCase(const Job& job, const Case& test_case, int data_set);

  const CheckFlags& flags_;
  Client client_;
  std::optional<KnownFailureList> known_failures_;
  ReferenceWriter reference_writer_;
  std::optional<Recorder> failure_recorder_;
};

// Returns the last component of a case's `path`, sanitized for use as a directory name.
std::string GetCaseBaseName(const std::string& path);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_CHECKER_H_
