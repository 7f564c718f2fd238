#include "client/cli/model/channels_last.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/errors.h"
#include "client/cli/model/dump_binding.h"
#include "client/cli/model/dump_conversion.h"

namespace verifyop::cli {
namespace {

size_t CountFailedChecks(std::span<const SubgraphCheck> checks) {
  return std::ranges::count_if(checks, [](const SubgraphCheck& check) {
    return check.result.verdict == Verdict::kMismatch ||
           (check.result.verdict == Verdict::kError && !check.result.unsupported);
  });
}

bool HasWrongFeatureMap(const SubgraphCheck& check) {
  return std::ranges::any_of(check.result.outputs, [](const Output& output) {
    return output.verdict == Verdict::kMismatch && LayoutMatters(output.shape);
  });
}

}  // namespace

absl::Status RejectUndeclaredChannelsLast(const GraphChecker& checker,
                                          std::span<const SubgraphCheck> checks,
                                          const Client& client) {
  // One transposed output is a fault of its node. Another layout fails many feature maps, though
  // not those of elementwise nodes, so a few failures in a large model need no second run.
  const size_t failure_count = CountFailedChecks(checks);
  const auto has_feature_map = [](const SubgraphCheck& check) {
    return check.has_dumped_values &&
           std::ranges::any_of(check.result.outputs, LayoutMatters, &Output::shape);
  };
  const auto feature_map_count = std::ranges::count_if(checks, has_feature_map);
  if (checker.flags().channels_last || failure_count < 2 ||
      10 * std::ranges::count_if(checks, HasWrongFeatureMap) <= feature_map_count)
    return absl::OkStatus();

  ModelFlags flags = checker.flags();
  flags.channels_last = true;
  flags.purpose = Purpose::kReplay;
  flags.expected.clear();
  absl::StatusOr<BoundDumps> bound_dumps = BindDumps(checker.graph(), flags);
  if (!bound_dumps.ok()) return absl::OkStatus();
  const size_t remaining_count =
      CountFailedChecks(GraphChecker(checker.graph(), flags, client, *bound_dumps).Run());
  if (2 * remaining_count >= failure_count) return absl::OkStatus();
  return InvalidArgumentError("the dumps are channels-last: ", failure_count,
                              " checks fail in the model's layout, and ", remaining_count,
                              " in that one. If the dump tool writes that layout, as Qualcomm's "
                              "do, pass --channels-last");
}

}  // namespace verifyop::cli
