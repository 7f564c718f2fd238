// Takes a sweep's operators, shapes and attributes from a model.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_SWEEP_MODEL_TEMPLATES_H_
#define VERIFYOP_CLIENT_CLI_MODEL_SWEEP_MODEL_TEMPLATES_H_

#include "absl/status/statusor.h"
#include "client/cli/model/model.h"
#include "client/cli/sweep/sweep.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// Returns `flags` with a template for each distinct node of the model that `model_flags` names. The
// server computes the model on its inputs, for the shape and the range of each tensor.
absl::StatusOr<SweepFlags> AddModelTemplates(SweepFlags flags, const ModelFlags& model_flags,
                                             const Client& client);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_SWEEP_MODEL_TEMPLATES_H_
