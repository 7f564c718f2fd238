#include "client/cli/reports/ops_table.h"

#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace verifyop::cli {
namespace {

// Returns "group=1", "pads?: ints", "to: int" or "auto_pad=NOTSET (NOTSET|VALID)".
std::string FormatAttribute(const OpInfo::AttributeInfo& attribute) {
  std::string text =
      attribute.default_value.empty()
          ? absl::StrCat(attribute.name, attribute.required ? ": " : "?: ", attribute.type)
          : absl::StrCat(attribute.name, "=", attribute.default_value);
  if (!attribute.choices.empty())
    absl::StrAppend(&text, " (", absl::StrJoin(attribute.choices, "|"), ")");
  return text;
}

std::vector<std::string> FormatAttributes(const OpInfo& op) {
  std::vector<std::string> attributes;
  attributes.reserve(op.attributes.size());
  for (const OpInfo::AttributeInfo& attribute : op.attributes)
    attributes.push_back(FormatAttribute(attribute));
  return attributes;
}

std::string FormatOpsetRange(const OpInfo& op) {
  return op.since_opset > 1 ? absl::StrCat(" from opset ", op.since_opset) : "";
}

std::string FormatEngines(const OpInfo& op) {
  return op.engines.empty() ? "float64 definition" : absl::StrJoin(op.engines, ", ");
}

std::string FormatCodeList(const std::vector<std::string>& elements) {
  return absl::StrJoin(elements, ", ", [](std::string* text, std::string_view element) {
    absl::StrAppend(text, "`", absl::StrReplaceAll(element, {{"|", "\\|"}}), "`");
  });
}

}  // namespace

std::string FormatOpsAsText(std::span<const OpInfo> ops) {
  std::string text;
  for (const OpInfo& op : ops) {
    absl::StrAppend(&text, op.dialect, " ", op.name, "(", absl::StrJoin(op.inputs, ", "), ")",
                    FormatOpsetRange(op), "  [", FormatEngines(op), "]\n");
    if (!op.attributes.empty())
      absl::StrAppend(&text, "    ", absl::StrJoin(FormatAttributes(op), ", "), "\n");
  }
  return text;
}

std::string FormatOpsAsMarkdown(std::span<const OpInfo> ops) {
  std::string text;
  std::string_view dialect;
  for (const OpInfo& op : ops) {
    if (op.dialect != dialect) {
      dialect = op.dialect;
      absl::StrAppend(&text, text.empty() ? "" : "\n", "## ", dialect,
                      "\n\n| Operator | Inputs | Attributes | Engines |\n|---|---|---|---|\n");
    }
    absl::StrAppend(&text, "| `", op.name, "`", FormatOpsetRange(op), " | ",
                    FormatCodeList(op.inputs), " | ", FormatCodeList(FormatAttributes(op)), " | ",
                    FormatEngines(op), " |\n");
  }
  return text;
}

}  // namespace verifyop::cli
