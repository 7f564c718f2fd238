#include "client/cli/model/names.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace verifyop::cli {
namespace {

// Maps both "/encoder/Add_output_0" and "_encoder__Add_output_0" to "encoder_Add_output_0".
std::string NormalizeName(std::string name) {
  std::ranges::replace_if(
      name, [](char c) { return absl::ascii_ispunct(c) || absl::ascii_isspace(c); }, '_');
  return absl::StrJoin(absl::StrSplit(name, '_', absl::SkipEmpty()), "_");
}

std::string DecodePercentEscapes(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    std::string byte;
    const bool escape = text[i] == '%' && i + 2 < text.size() &&
                        absl::HexStringToBytes(text.substr(i + 1, 2), &byte);
    decoded += escape ? byte[0] : text[i];
    if (escape) i += 2;
  }
  return decoded;
}

// Whether replacing some characters of `name` with "_" gives `file`.
bool IsMangledAs(const std::string& name, const std::string& file) {
  return std::ranges::equal(name, file, [](char a, char b) { return a == b || b == '_'; });
}

}  // namespace

TensorNameIndex::TensorNameIndex(const Graph& graph) {
  const auto add = [&](const std::string& name) {
    by_normalized_name_[NormalizeName(name)].insert(name);
  };
  for (const auto& [name, node] : graph.producers) add(name);
  for (const auto& [name, weight] : graph.weights) add(name);
  std::ranges::for_each(graph.inputs, add);
  std::ranges::for_each(ListBranchTensors(graph), add);
}

std::vector<std::string> TensorNameIndex::FindMatchingNames(const std::string& name) const {
  // TensorFlow's names end in ":0", which tools often drop.
  for (const std::string& spelling : {name, DecodePercentEscapes(name), name + ":0"}) {
    std::vector<std::string> similar_names = FindSimilarNames(spelling);
    if (std::ranges::contains(similar_names, spelling)) return {spelling};
    std::vector<std::string> closest = similar_names;
    std::erase_if(closest,
                  [&](const std::string& candidate) { return !IsMangledAs(candidate, spelling); });
    if (!similar_names.empty()) return closest.empty() ? similar_names : closest;
  }
  return {};
}

std::vector<std::string> TensorNameIndex::FindCollidingNames(const std::string& name) const {
  std::vector<std::string> colliding_names = FindSimilarNames(name);
  std::erase_if(colliding_names, [&](const std::string& candidate) {
    return candidate == name || !IsMangledAs(candidate, name);
  });
  return colliding_names;
}

std::vector<std::string> TensorNameIndex::FindSimilarNames(const std::string& name) const {
  const auto found = by_normalized_name_.find(NormalizeName(name));
  if (found == by_normalized_name_.end()) return {};
  return {found->second.begin(), found->second.end()};
}

bool MatchesNamePattern(const std::string& pattern, const std::string& name) {
  return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool MatchesNodePattern(const std::string& pattern, const Node& node, const std::string& prefix) {
  const std::string& op = node.op.name;
  return MatchesNamePattern(pattern, op) ||
         MatchesNamePattern(pattern, op.substr(op.rfind('.') + 1)) ||
         MatchesNamePattern(pattern, prefix + node.name);
}

}  // namespace verifyop::cli
