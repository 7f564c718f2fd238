// Converts a TFLite operator's options to attributes, through the schema's reflection data.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_OPTIONS_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_OPTIONS_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/graph/tflite_schema.h"
#include "verifyop/case.h"

namespace verifyop::cli {

// Returns every option of `op`, with the schema's default if it is absent. Returns UNIMPLEMENTED if
// `op` sets an option or an enum value that tflite.fbs lacks, because it may change the result.
// The message is a noun phrase that names it.
absl::StatusOr<std::map<std::string, Attribute>> ReadTfliteOptions(const tflite::Operator& op);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_OPTIONS_H_
