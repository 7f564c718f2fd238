// The dialect registry, with operator and attribute lookup.

#ifndef VERIFYOP_SERVER_DIALECTS_DIALECTS_H_
#define VERIFYOP_SERVER_DIALECTS_DIALECTS_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dialects/op_spec.h"
#include "server/dialects/table.h"

namespace verifyop::core {

const std::vector<Dialect>& GetDialects();

// Both return UNIMPLEMENTED for an unknown name, and suggest the closest known name.
absl::StatusOr<const Dialect*> FindDialect(std::string_view name);
absl::StatusOr<const OpDef*> FindOp(const Dialect& dialect, std::string_view op, int opset);

// Converts `requested` to the types that `op` declares, fills in defaults and drops ignored
// attributes.
absl::StatusOr<Attributes> ResolveAttributes(const OpDef& op, const Attributes& requested);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_DIALECTS_H_
