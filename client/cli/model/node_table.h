// An HTML table of nodes that sorts by any column, with no script.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_NODE_TABLE_H_
#define VERIFYOP_CLIENT_CLI_MODEL_NODE_TABLE_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "verifyop/case.h"

namespace verifyop::cli {

struct NodeTableCell {
  std::string html;
  double sort_key = 0;  // The first click on the column's heading puts the largest key first.
};

struct NodeTableRow {
  const Node* node = nullptr;
  std::vector<NodeTableCell> cells;
};

// A missing `error` gives an empty cell, which sorts last.
NodeTableCell MakeErrorCell(std::optional<double> error);

// The columns are the node, in the order of `rows`, its operator with its attributes, and then
// `headings`. Each row has one cell for each heading. A page may have one such table.
std::string FormatNodeTable(std::span<const std::string_view> headings,
                            std::span<const NodeTableRow> rows);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_NODE_TABLE_H_
