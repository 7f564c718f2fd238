// Builds the ggml node for a case's operator.

#ifndef VERIFYOP_EXAMPLES_SWEEP_GGML_OPS_H_
#define VERIFYOP_EXAMPLES_SWEEP_GGML_OPS_H_

#include <array>
#include <string>

#include "ggml.h"
#include "nlohmann/json.hpp"

using Inputs = std::array<ggml_tensor*, GGML_MAX_SRC>;

// Returns null if `op` is not supported by this adapter.
ggml_tensor* BuildNode(ggml_context* context, const std::string& op, const Inputs& inputs,
                       const nlohmann::json& attributes);

#endif  // VERIFYOP_EXAMPLES_SWEEP_GGML_OPS_H_
