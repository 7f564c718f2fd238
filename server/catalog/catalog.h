// Lists the operators of the dialect tables, and derives the libraries that compute each.

#ifndef VERIFYOP_SERVER_CATALOG_CATALOG_H_
#define VERIFYOP_SERVER_CATALOG_CATALOG_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensor/op_role.h"

namespace verifyop::core {

// The fields of AttributeInfo and OpInfo are documented in the proto.
struct AttributeInfo {
  std::string name;
  std::string type;
  std::string default_value;
  bool required = false;
  std::vector<std::string> choices;
};

struct OpInfo {
  std::string dialect;
  std::string op;
  std::vector<std::string> inputs;
  std::vector<AttributeInfo> attributes;
  int since_opset = 0;
  std::vector<std::string> engines;
  std::vector<int> shape_only_inputs;
  OpRole role = OpRole::kNone;
};

// The operators of `dialect`, or of all dialects if it is empty. The result is the same on every
// host. Deriving `engines` takes most of the time, and is done once for each dialect. Thread-safe.
absl::StatusOr<std::vector<OpInfo>> ListOps(std::string_view dialect, bool omit_engines = false);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_CATALOG_CATALOG_H_
