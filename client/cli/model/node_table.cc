#include "client/cli/model/node_table.h"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/model/depth_chart.h"
#include "client/report/outcome.h"
#include "verifyop/case_json.h"

namespace verifyop::cli {
namespace {

constexpr size_t kFixedColumnCount = 2;

// Each row holds its rank in each column, and the checked radio button selects the rank that orders
// the rows. CI servers that publish reports block scripts.
constexpr std::string_view kTableStyle = R"css(
.nodes input { position: absolute; opacity: 0; } .nodes label { cursor: pointer; text-decoration: underline dotted; }
.nodes table { display: block; } .nodes tbody { display: flex; flex-direction: column; }
.nodes thead { display: block; position: sticky; top: 0; background: #fff; }
.nodes tr { display: grid; grid-template-columns: 4fr 4fr repeat(var(--columns), 1.6fr); gap: 0 12px; padding: 3px 0; border-bottom: 1px solid #eceff3; }
.nodes th, .nodes td { min-width: 0; padding: 0; } .nodes tr > :nth-child(2) { text-align: left; }
.nodes .verdict { font-size: 11px; padding: 1px 5px; white-space: nowrap; } .nodes .reverse { display: none; }
@media (max-width: 720px) {
  .nodes tr { grid-template-columns: repeat(var(--columns), 1fr); } .nodes tr > :nth-child(3) { text-align: left; }
  .nodes td:nth-child(-n+2) { grid-column: 1 / -1; } .nodes td:first-child { font-weight: 600; }
  .nodes th:nth-child(2) { grid-column: 2 / -1; }
}
)css";

std::string FormatSortRules(size_t column) {
  return absl::StrFormat(
      "#f%1$d:checked ~ * tbody tr { order: var(--r%1$d); } "
      "#r%1$d:checked ~ * tbody tr { order: calc(-1 * var(--r%1$d)); }\n"
      "#f%1$d:checked ~ * [for=f%1$d] { display: none; } "
      "#f%1$d:checked ~ * [for=r%1$d] { display: inline; } "
      "#f%1$d:checked ~ * [for=r%1$d]::after { content: ' ▼'; } "
      "#r%1$d:checked ~ * [for=f%1$d]::after { content: ' ▲'; }\n",
      column);
}

std::string FormatOperator(const Op& op) {
  constexpr size_t kMaxValueLength = 48;
  std::string attributes;
  for (const auto& [name, attribute] : op.attributes) {
    const auto* tensor = std::get_if<Tensor>(&attribute.value);
    std::string value =
        tensor != nullptr ? absl::StrCat(Name(tensor->dtype), ToString(tensor->shape))
                          : absl::StrReplaceAll(json::AttributeValue(attribute, ""), {{", ", ","}});
    if (const auto* number = std::get_if<double>(&attribute.value)) value = absl::StrCat(*number);
    if (value.size() > kMaxValueLength) value = value.substr(0, kMaxValueLength) + "…";
    absl::StrAppend(&attributes, " ", name, "=", value);
  }
  return absl::StrCat(EscapeMarkup(op.name), "<small>", EscapeMarkup(attributes), "</small>");
}

// Returns the position of each of `rows` when they are sorted by `column`.
std::vector<size_t> RankRows(std::span<const NodeTableRow> rows, size_t column) {
  std::vector<size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  if (column == 1) {
    std::ranges::stable_sort(
        order, {}, [&](size_t row) -> const std::string& { return rows[row].node->op.name; });
  } else if (column >= kFixedColumnCount) {
    std::ranges::stable_sort(order, {}, [&](size_t row) {
      return -rows[row].cells[column - kFixedColumnCount].sort_key;
    });
  }
  std::vector<size_t> ranks(rows.size());
  for (size_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;
  return ranks;
}

}  // namespace

NodeTableCell MakeErrorCell(std::optional<double> error) {
  return error ? NodeTableCell{FormatRelativeError(*error), *error} : NodeTableCell{"", -1};
}

std::string FormatNodeTable(std::span<const std::string_view> headings,
                            std::span<const NodeTableRow> rows) {
  std::vector<std::string_view> columns = {"Node", "Operator"};
  columns.insert(columns.end(), headings.begin(), headings.end());
  std::string style(kTableStyle);
  std::string buttons;
  std::string header;
  std::vector<std::vector<size_t>> ranks;
  ranks.reserve(columns.size());
  for (size_t column = 0; column < columns.size(); ++column) {
    style += FormatSortRules(column);
    absl::StrAppendFormat(
        &buttons,
        R"(<input type="radio" name="sort" id="f%1$d"%2$s><input type="radio" name="sort" id="r%1$d">)",
        column, column == 0 ? " checked" : "");
    absl::StrAppendFormat(
        &header,
        R"(<th><label for="f%1$d">%2$s</label><label for="r%1$d" class="reverse">%2$s</label>)",
        column, columns[column]);
    ranks.push_back(RankRows(rows, column));
  }
  std::string body;
  for (size_t row = 0; row < rows.size(); ++row) {
    body += "<tr style=\"";
    for (size_t column = 0; column < columns.size(); ++column)
      absl::StrAppend(&body, "--r", column, ":", ranks[column][row], ";");
    absl::StrAppend(&body, "\"><td>", EscapeMarkup(rows[row].node->name), "<td>",
                    FormatOperator(rows[row].node->op));
    for (const NodeTableCell& cell : rows[row].cells) absl::StrAppend(&body, "<td>", cell.html);
    body += "\n";
  }
  return absl::StrFormat(
      "<style>%s</style><div class=\"nodes\" "
      "style=\"--columns:%d\">%s<table><thead><tr>%s<tbody>\n%s</table></div>\n",
      style, headings.size(), buttons, header, body);
}

}  // namespace verifyop::cli
