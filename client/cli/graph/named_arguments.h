// Turns the arguments that a node passes by name into its inputs and attributes.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_NAMED_ARGUMENTS_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_NAMED_ARGUMENTS_H_

#include "client/cli/graph/graph.h"
#include "verifyop/client.h"

namespace verifyop::cli {

// Moves each of `node.named_arguments` to the input or the attribute of that name in `signature`.
// An attribute that is not one of `weights` goes to `node.computed_attributes`.
void BindNamedArguments(const OpInfo& signature, const TensorValueMap& weights, GraphNode& node);

// Sets the computed attributes of each node from `known_values`, or else from `evaluate`. A node
// for which that fails gets the reason in `unsupported`.
void ResolveComputedAttributes(TensorValueMap known_values, const TensorEvaluator& evaluate,
                               Graph& graph);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_NAMED_ARGUMENTS_H_
