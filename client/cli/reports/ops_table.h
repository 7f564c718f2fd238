// Formats the list of operators that a server supports.

#ifndef VERIFYOP_CLIENT_CLI_REPORTS_OPS_TABLE_H_
#define VERIFYOP_CLIENT_CLI_REPORTS_OPS_TABLE_H_

#include <span>
#include <string>

#include "verifyop/client.h"

namespace verifyop::cli {

// Returns a line such as "onnx Conv(X, W, B?)  [oneDNN, cuDNN]" per operator, and its attributes.
std::string FormatOpsAsText(std::span<const OpInfo> ops);

// Returns a heading and a table per dialect.
std::string FormatOpsAsMarkdown(std::span<const OpInfo> ops);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_REPORTS_OPS_TABLE_H_
