// The operator tables of PyTorch, and the names under which its operators are found.
//
// A row serves a Python function and all overloads of the ATen operator of that name. A row with
// the prefix "aten." has a signature that only ATen uses.

#ifndef VERIFYOP_SERVER_DIALECTS_TORCH_OPERATORS_H_
#define VERIFYOP_SERVER_DIALECTS_TORCH_OPERATORS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dialects/table.h"

namespace verifyop::core {

OpTable MakeTorchBackwardOps();
OpTable MakeTorchConvMatMulOps();
OpTable MakeTorchElementwiseOps();
OpTable MakeTorchFactoryOps();
OpTable MakeTorchIndexingOps();
OpTable MakeTorchLinearAlgebraOps();
OpTable MakeTorchMovementOps();
OpTable MakeTorchNormOps();
OpTable MakeTorchRecurrentOps();
OpTable MakeTorchReductionOps();
OpTable MakeTorchSpatialOps();
OpTable MakeTorchSpecialOps();
OpTable MakeTorchSpectralOps();

// Implements Dialect::list_row_names.
absl::StatusOr<std::vector<std::string>> ListTorchRowNames(std::string_view name);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_TORCH_OPERATORS_H_
