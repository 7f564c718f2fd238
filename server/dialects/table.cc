#include "server/dialects/table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"

namespace verifyop::core {
namespace {

std::optional<int64_t> AsInt(double value) {
  if (value != std::trunc(value) || std::abs(value) >= 0x1p63) return std::nullopt;
  return static_cast<int64_t>(value);
}

std::optional<int64_t> AsInt(const Attribute& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return *number;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
  if (const auto* real = std::get_if<double>(&value)) return AsInt(*real);
  return std::nullopt;
}

// The proto has no bool list type, so MIL's mask attributes arrive as JSON.
std::optional<Floats> AsFlags(const JsonAttribute& json) {
  Floats flags;
  for (const std::string_view token :
       absl::StrSplit(json.text, absl::ByAnyChar("[], \n"), absl::SkipEmpty())) {
    if (token != "true" && token != "false") return std::nullopt;
    flags.push_back(token == "true" ? 1 : 0);
  }
  return flags;
}

// PyTorch's output sizes may be None, so they arrive as JSON. Such a size becomes -1.
std::optional<Attribute> AsOptionalSizes(const JsonAttribute& json) {
  Ints sizes;
  for (const std::string_view token :
       absl::StrSplit(json.text, absl::ByAnyChar("[], \n"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(token == "null" ? "-1" : token, &sizes.emplace_back()))
      return std::nullopt;
  }
  return sizes;
}

std::optional<Floats> AsFloats(const Attribute& value) {
  if (const auto* json = std::get_if<JsonAttribute>(&value)) return AsFlags(*json);
  if (const auto* reals = std::get_if<Floats>(&value)) return *reals;
  if (const auto* ints = std::get_if<Ints>(&value)) return Floats(ints->begin(), ints->end());
  if (const auto* real = std::get_if<double>(&value)) return Floats{*real};
  if (const std::optional<int64_t> number = AsInt(value))
    return Floats{static_cast<double>(*number)};
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor != nullptr && tensor->has_values()) return tensor->ToVector();
  return std::nullopt;
}

std::optional<Attribute> AsInts(const Attribute& value) {
  if (std::holds_alternative<Ints>(value)) return value;
  if (const std::optional<int64_t> integer = AsInt(value)) return *integer;
  const std::optional<Floats> reals = AsFloats(value);
  if (!reals) return std::nullopt;
  Ints ints;
  for (const double real : *reals) {
    const std::optional<int64_t> integer = AsInt(real);
    if (!integer) return std::nullopt;
    ints.push_back(*integer);
  }
  return ints;
}

std::optional<Attribute> ConvertAttribute(const Attribute& value, AttributeType type) {
  switch (type) {
    case AttributeType::kInt:
    case AttributeType::kAxis:
      return AsInt(value);
    case AttributeType::kInts:
      return AsInts(value);
    case AttributeType::kFloat:
      if (const auto reals = AsFloats(value); reals && reals->size() == 1) return reals->front();
      break;
    case AttributeType::kFloats:
      return AsFloats(value);
    case AttributeType::kFlag:
      if (const auto number = AsInt(value); number == 0 || number == 1) return number == 1;
      break;
    case AttributeType::kString:
      if (std::holds_alternative<std::string>(value)) return value;
      break;
    case AttributeType::kTensor:
      if (const auto* tensor = std::get_if<Tensor>(&value);
          tensor != nullptr && tensor->has_values())
        return value;
      break;
    case AttributeType::kStrings:
      if (std::holds_alternative<JsonAttribute>(value)) return value;
      break;
    case AttributeType::kIgnored:
      return Attribute();
  }
  return std::nullopt;
}

}  // namespace

std::string_view Name(AttributeType type) {
  constexpr std::array kNames = {"int",  "axis",   "ints",   "float",   "floats",
                                 "flag", "string", "tensor", "ignored", "strings"};
  return kNames[std::to_underlying(type)];
}

AttributeDef::AttributeDef(std::string name, AttributeType type, Attribute default_value,
                           std::vector<std::string> choices)
    : name(std::move(name)), type(type), choices(std::move(choices)) {
  this->default_value = ConvertAttribute(default_value, type).value_or(std::move(default_value));
}

AttributeDef::AttributeDef(std::string name, AttributeType type, RequiredTag /*required*/,
                           std::vector<std::string> choices)
    : name(std::move(name)), type(type), required(true), choices(std::move(choices)) {}

absl::StatusOr<Attribute> AttributeDef::CoerceValue(const Attribute& value) const {
  const auto* text = std::get_if<std::string>(&value);
  if (text != nullptr && !choices.empty()) {
    // Core ML and Keras match these strings case-insensitively.
    const auto choice = std::ranges::find_if(choices, [&](const std::string& candidate) {
      return absl::EqualsIgnoreCase(candidate, *text);
    });
    if (choice != choices.end()) return *choice;
    return InvalidArgumentError("attributes.", name, " is ", ToString(value), ", not one of ",
                                absl::StrJoin(choices, ", "));
  }
  const auto* json = std::get_if<JsonAttribute>(&value);
  if (std::optional<Attribute> converted =
          json != nullptr && type == AttributeType::kInts && name == "output_size"
              ? AsOptionalSizes(*json)
              : ConvertAttribute(value, type))
    return *std::move(converted);
  return InvalidArgumentError("attributes.", name, " is ", ToString(value), ", but its type is ",
                              Name(type));
}

AttributeDefs operator+(AttributeDefs a, const AttributeDefs& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

OpDef WithShapeOnlyInputs(std::vector<int> indices, OpDef row) {
  row.shape_only_inputs = std::move(indices);
  return row;
}

OpDef WithRole(OpRole role, OpDef row) {
  row.role = role;
  return row;
}

OpDef WithComplexInputs(OpDef row) {
  row.supports_complex = true;
  return row;
}

OpTable operator+(OpTable a, const OpTable& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

OpTable WithAttributes(OpTable table, const AttributeDefs& attributes) {
  for (OpDef& row : table) row.attributes = std::move(row.attributes) + attributes;
  return table;
}

std::string_view OpDef::GetInputName(size_t index) const {
  const std::string_view declaration = inputs[std::min(index, inputs.size() - 1)];
  return declaration.substr(0, declaration.find_first_of("?."));
}

}  // namespace verifyop::core
