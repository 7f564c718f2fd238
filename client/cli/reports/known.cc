#include "client/cli/reports/known.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/json.h"
#include "nlohmann/json.hpp"

namespace verifyop::cli {
namespace {

constexpr unsigned kAllLabelsMask = (1U << kDeviceFields.size()) - 1;

// Returns the labels of `device` whose bits are set in `mask`. The others are empty.
auto SelectDeviceLabels(const Device& device, unsigned mask) {
  std::array<std::string, kDeviceFields.size()> labels;
  for (size_t i = 0; i < labels.size(); ++i) {
    if ((mask >> i & 1U) != 0) labels[i] = device.*kDeviceFields[i].second;
  }
  return labels;
}

}  // namespace

absl::StatusOr<KnownFailureList> KnownFailureList::Read(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const files::Json json, files::ReadJson(path));
  if (!json.is_array())
    return files::AnnotateStatus(path.string(), files::JsonTypeError("a list", json));
  std::map<DeviceLabels, std::vector<KnownFailure>> groups;
  for (size_t i = 0; i < json.size(); ++i) {
    const std::string context = absl::StrCat(path.string(), ": entry ", i + 1);
    ABSL_ASSIGN_OR_RETURN(KnownFailure entry,
                          files::AnnotateStatus(context, ParseKnownFailure(json[i])));
    groups[SelectDeviceLabels(entry.device, kAllLabelsMask)].push_back(std::move(entry));
  }
  KnownFailureList list;
  for (auto& [labels, entries] : groups) {
    std::vector<std::string> patterns;
    for (const KnownFailure& entry : entries) patterns.push_back(entry.case_pattern);
    list.entries_by_device_.emplace(
        labels, DeviceEntries{std::move(entries), PathPatternIndex(std::move(patterns))});
  }
  return list;
}

std::vector<const KnownFailure*> KnownFailureList::FindEntries(const CaseOutcome& outcome) const {
  // An entry may name any subset of the device's labels. The most specific subsets sort first.
  std::set<DeviceLabels, std::greater<>> label_subsets;
  for (unsigned mask = 0; mask <= kAllLabelsMask; ++mask)
    label_subsets.insert(SelectDeviceLabels(outcome.result.device, mask));
  const std::string path = NormalizeCasePath(outcome.name);
  std::vector<const KnownFailure*> entries;
  for (const DeviceLabels& labels : label_subsets) {
    const auto group = entries_by_device_.find(labels);
    if (group == entries_by_device_.end()) continue;
    for (const size_t index : group->second.case_index.FindMatches(path))
      entries.push_back(&group->second.entries[index]);
  }
  return entries;
}

void KnownFailureList::Apply(CaseOutcome& outcome) const {
  std::vector<const KnownFailure*> entries = FindEntries(outcome);
  // An entry for skipped cases often matches every path, and says nothing about a judged case.
  std::erase_if(entries, [&](const KnownFailure* entry) {
    return !outcome.skip_reason &&
           absl::EqualsIgnoreCase(entry->verdict, Name(Verdict::kNotJudged));
  });
  if (outcome.result.matches() && !entries.empty())
    outcome.note = "Listed as a known failure, but it matches now";
  const std::vector<OutputFailure> failures = GetOutputFailures(outcome);
  std::vector<std::string> missing_entries;
  std::string exceeded_limit;
  for (const OutputFailure& failure : failures) {
    const KnownFailure* entry = FindAcceptingEntry(entries, failure, exceeded_limit);
    if (entry == nullptr) {
      missing_entries.push_back(FormatKnownFailure(outcome.name, outcome.result.device, failure));
    } else if (!entry->note.empty()) {
      outcome.note = "Known: " + entry->note;
    }
  }
  outcome.known = !failures.empty() && missing_entries.empty();
  if (missing_entries.empty()) return;
  outcome.note = absl::StrCat(entries.empty() ? "A new failure" : "A changed failure",
                              exceeded_limit.empty() ? "" : ": ", exceeded_limit,
                              ". To accept it, list ", absl::StrJoin(missing_entries, ", "));
}

}  // namespace verifyop::cli
