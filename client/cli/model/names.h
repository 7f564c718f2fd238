// Matches dump names to a model's tensor names.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_NAMES_H_
#define VERIFYOP_CLIENT_CLI_MODEL_NAMES_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "client/cli/graph/graph.h"

namespace verifyop::cli {

class TensorNameIndex {
 public:
  explicit TensorNameIndex(const Graph& graph);

  // Returns the tensor named exactly `name`, or else those whose names differ only in punctuation.
  std::vector<std::string> FindMatchingNames(const std::string& name) const;
  // Returns the other tensors whose names a dump tool could mangle into `name`.
  std::vector<std::string> FindCollidingNames(const std::string& name) const;

 private:
  std::vector<std::string> FindSimilarNames(const std::string& name) const;

  std::map<std::string, std::set<std::string>> by_normalized_name_;
};

// Whether `pattern` equals `name`, or matches it as a shell wildcard.
bool MatchesNamePattern(const std::string& pattern, const std::string& name);

// Whether `pattern` matches `prefix` and the name of `node`, or its operator, with or without the
// operator's domain.
bool MatchesNodePattern(const std::string& pattern, const Node& node,
                        const std::string& prefix = "");

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_NAMES_H_
