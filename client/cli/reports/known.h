// The list of accepted failures that --known reads.

#ifndef VERIFYOP_CLIENT_CLI_REPORTS_KNOWN_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_KNOWN_H_

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/reports/known_entry.h"
#include "client/cli/reports/path_pattern_index.h"
#include "client/report/outcome.h"
#include "verifyop/case.h"

namespace verifyop::cli {

// Thread-safe. The entries are indexed by device and by path, so a case is compared with few.
class KnownFailureList {
 public:
  static absl::StatusOr<KnownFailureList> Read(const std::filesystem::path& path);

  // Sets `outcome.known` if an entry accepts each failing output. Otherwise, sets `outcome.note` to
  // the entries that would accept them, or to say that a listed case now matches.
  void Apply(CaseOutcome& outcome) const;

 private:
  using DeviceLabels = std::array<std::string, kDeviceFields.size()>;

  struct DeviceEntries {
    std::vector<KnownFailure> entries;
    PathPatternIndex case_index;
  };

  std::vector<const KnownFailure*> FindEntries(const CaseOutcome& outcome) const;

  std::map<DeviceLabels, DeviceEntries> entries_by_device_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_KNOWN_H_
