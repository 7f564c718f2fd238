// The operator tables of MLX, and the names under which its operators are found.

#ifndef VERIFYOP_SERVER_DIALECTS_MLX_OPERATORS_H_
#define VERIFYOP_SERVER_DIALECTS_MLX_OPERATORS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dialects/table.h"

namespace verifyop::core {

OpTable MakeMlxElementwiseOps();
OpTable MakeMlxFastOps();
OpTable MakeMlxMovementOps();
OpTable MakeMlxProductOps();
OpTable MakeMlxQuantizedOps();
OpTable MakeMlxReductionOps();
OpTable MakeMlxSpectralOps();

// Implements Dialect::list_row_names.
absl::StatusOr<std::vector<std::string>> ListMlxRowNames(std::string_view name);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_MLX_OPERATORS_H_
