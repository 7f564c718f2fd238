// Converts the classes of plain_message.h to and from protobuf's JSON mapping.

#ifndef VERIFYOP_CLIENT_CPP_HTTP_PROTO_JSON_H_
#define VERIFYOP_CLIENT_CPP_HTTP_PROTO_JSON_H_

#include <cmath>
#include <concepts>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "client/cpp/http/plain_message.h"
#include "nlohmann/json.hpp"
#include "verifyop/v1/fields.h"

namespace verifyop::plain {

using Json = nlohmann::json;

std::string EncodeBase64(std::string_view bytes);
// Throws std::invalid_argument if `text` is not base64.
std::string DecodeBase64(std::string_view text);
// Returns "streamedBytes" for "streamed_bytes".
std::string ToJsonName(std::string_view field_name);

template <typename T>
concept IsMap = requires { typename T::mapped_type; };
template <typename T>
concept IsRepeated = std::same_as<T, Repeated<typename T::value_type>>;
template <typename T>
concept IsOptional = std::same_as<T, std::optional<typename T::value_type>>;

// Unset fields are omitted, because an older server rejects a field that it does not know.
template <typename T>
bool IsSet(const T& field) {
  if constexpr (requires { field.empty(); }) {
    return !field.empty();
  } else {
    return field != T();
  }
}

template <typename T>
bool IsSet(const std::optional<T>& field) {
  return field.has_value();
}

template <typename T>
Json EncodeJson(const T& value) {
  if constexpr (std::derived_from<T, Message>) {
    Json object = Json::object();
    for (const auto& [name, text] : value.unknown_fields) object[name] = Json::parse(text);
    T::VisitMembers(value, [&](std::string_view name, const auto& field) {
      if (IsSet(field)) object[ToJsonName(name)] = EncodeJson(field);
    });
    return object;
  } else if constexpr (IsMap<T>) {
    Json object = Json::object();
    for (const auto& [key, entry] : value) object[key] = EncodeJson(entry);
    return object;
  } else if constexpr (IsRepeated<T>) {
    Json array = Json::array();
    for (const auto& element : value) array.push_back(EncodeJson(element));
    return array;
  } else if constexpr (IsOptional<T>) {
    return EncodeJson(*value);
  } else if constexpr (std::same_as<T, Bytes>) {
    return EncodeBase64(value);
  } else if constexpr (std::floating_point<T>) {
    if (std::isfinite(value)) return value;
    return std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  } else if constexpr (std::integral<T> && sizeof(T) == 8) {
    return std::to_string(value);
  } else {
    return value;  // An enum is sent as its number.
  }
}

// Protobuf quotes 64-bit integers and the floats that are not finite.
template <typename Number>
Number ParseQuotedNumber(const std::string& text) {
  if constexpr (std::floating_point<Number>) {
    using Limits = std::numeric_limits<Number>;
    if (text == "NaN") return Limits::quiet_NaN();
    if (text == "Infinity") return Limits::infinity();
    if (text == "-Infinity") return -Limits::infinity();
  }
  return Json::parse(text).get<Number>();
}

// Moves the contents of `json` into `value`, which must be new. Throws if their types differ.
template <typename T>
void DecodeJson(Json& json, T& value) {
  if constexpr (std::derived_from<T, Message>) {
    auto& object = json.get_ref<Json::object_t&>();
    T::VisitMembers(value, [&](std::string_view name, auto& field) {
      if (const auto member = object.extract(ToJsonName(name))) DecodeJson(member.mapped(), field);
    });
    for (const auto& [name, member] : object) value.unknown_fields[name] = member.dump();
  } else if constexpr (IsMap<T>) {
    for (auto& [key, entry] : json.get_ref<Json::object_t&>()) DecodeJson(entry, value[key]);
  } else if constexpr (IsRepeated<T>) {
    for (Json& element : json.get_ref<Json::array_t&>()) DecodeJson(element, value.emplace_back());
  } else if constexpr (IsOptional<T>) {
    DecodeJson(json, value.emplace());
  } else if constexpr (std::same_as<T, Bytes>) {
    value = DecodeBase64(json.get_ref<std::string&>());
  } else if constexpr (std::is_enum_v<T>) {
    // A name that only a newer server knows leaves the value unspecified.
    for (const auto& [number, name] : GetEnumValues(value)) {
      if (json == name || json == number) value = static_cast<T>(number);
    }
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = json.is_string() ? ParseQuotedNumber<T>(json.get<std::string>()) : json.get<T>();
  } else {
    json.get_to(value);
  }
}

}  // namespace verifyop::plain

#endif  // VERIFYOP_CLIENT_CPP_HTTP_PROTO_JSON_H_
