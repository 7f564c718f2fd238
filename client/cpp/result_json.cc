// Formats a reply as JSON with the conventions of case.json. Protobuf's JSON mapping would quote
// 64-bit integers, prefix each enum value and wrap each attribute.

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "verifyop/case_json.h"
#include "verifyop/json_writer.h"
#include "verifyop/result.h"
#include "verifyop/v1/fields.h"

namespace verifyop {
namespace {

template <typename T, typename... Candidates>
concept OneOf = (std::same_as<T, Candidates> || ...);

// "MATCH" for VERDICT_MATCH, "f16" for PRECISION_F16.
template <typename Enum>
std::string EnumToJson(Enum value) {
  std::string name(v1::GetEnumName(value));
  if (value == 0 || name.empty()) return "null";
  name.erase(0, v1::GetEnumName(Enum()).rfind('_') + 1);
  if (OneOf<Enum, v1::Precision, v1::DataType, v1::Approximation>) {
    for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return json::String(name);
}

template <typename Message>
json::Members GetJsonMembers(const Message& message);

template <typename T>
std::string ValueToJson(const T& value) {
  if constexpr (std::same_as<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_enum_v<T>) {
    return EnumToJson(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return json::Number(static_cast<std::conditional_t<std::integral<T>, int64_t, double>>(value));
  } else if constexpr (std::same_as<T, std::string>) {
    return json::String(value);
  } else if constexpr (OneOf<T, v1::Attribute, v1::IntList, v1::FloatList>) {
    const json::Members members = GetJsonMembers(value);
    return members.empty() ? "null" : members.front().second;
  } else {
    return json::Object(GetJsonMembers(value));
  }
}

// `field` is one `Element`, or a map or a list of them.
template <typename Element, typename Field>
std::string FieldToJson(const Field& field) {
  if constexpr (std::same_as<Field, Element>) {
    return ValueToJson(field);
  } else if constexpr (requires { typename Field::mapped_type; }) {
    json::Members entries;
    entries.reserve(field.size());
    for (const auto& [key, value] : field) entries.emplace_back(key, ValueToJson(value));
    std::sort(entries.begin(), entries.end());
    return json::Object(entries);
  } else {
    std::vector<std::string> elements;
    elements.reserve(field.size());
    // Protobuf stores a list of enums as integers.
    for (const auto& value : field) elements.push_back(ValueToJson(static_cast<Element>(value)));
    return json::Array(elements);
  }
}

template <typename Message>
json::Members GetJsonMembers(const Message& message) {
  json::Members members;
  VisitFields(message, [&]<typename Element>(std::string_view name, const auto& field,
                                             std::type_identity<Element> /*type*/) {
    if constexpr (std::same_as<Element, v1::SourceComparison>) {
      if (field.empty()) return;
    }
    if constexpr (!OneOf<Element, v1::Tensor, v1::Picture>) {
      if (name != "detail_lines") members.emplace_back(name, FieldToJson<Element>(field));
    }
  });
  return members;
}

// Returns the members of a result that has `findings` and no reply, such as a crash.
json::Members GetMembersWithoutReply(const std::vector<Finding>& findings) {
  std::vector<std::string> objects;
  objects.reserve(findings.size());
  for (const Finding& finding : findings) {
    objects.push_back(json::Object(
        {{"kind", json::String(finding.kind)}, {"summary", json::String(finding.summary)}}));
  }
  return {{"verdict", "null"}, {"findings", json::Array(objects)}};
}

}  // namespace

std::string ToJson(const Result& result) {
  if (result.verdict == Verdict::kError || (!result.reply && result.findings.empty())) {
    return json::Object({{"error", json::String(result.error)}});
  }
  json::Members members =
      result.reply ? GetJsonMembers(*result.reply) : GetMembersWithoutReply(result.findings);
  // Replace the reply's verdict, which may be a value that this client does not know.
  members.front() = {"verdict", json::String(Name(result.verdict))};
  members.emplace_back("device", json::DeviceObject(result.device));
  if (!result.saved_to.empty()) members.emplace_back("saved_to", json::String(result.saved_to));
  return json::Object(members);
}

}  // namespace verifyop
