#ifndef VERIFYOP_EXAMPLES_GGML_NODE_OP_H_
#define VERIFYOP_EXAMPLES_GGML_NODE_OP_H_

#include <optional>
#include <string>
#include <vector>

#include "ggml.h"
#include "verifyop/case.h"

// Returns the ggml call that created `node`, or nullopt if verifyop's ggml dialect lacks it.
std::optional<verifyop::Op> GetNodeOp(const ggml_tensor& node);

// Returns the tensor arguments of that call, in order. An omitted one is null.
std::vector<const ggml_tensor*> GetNodeInputs(const ggml_tensor& node);

// verifyop has ggml's names of operators and types in lower case.
std::string ToLowerCase(std::string name);

#endif  // VERIFYOP_EXAMPLES_GGML_NODE_OP_H_
