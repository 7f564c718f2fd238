#include "client/cli/tensor_files/json.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <set>
#include <tuple>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/text_encoding.h"
#include "nlohmann/json.hpp"

namespace verifyop::files {
namespace {

constexpr int kMaxDepth = 64;

std::string_view ConsumeChars(std::string_view& text, size_t count) {
  const std::string_view prefix = text.substr(0, count);
  text.remove_prefix(prefix.size());
  return prefix;
}

// Consumes a single- or double-quoted string from `text`, and returns it double-quoted.
std::string ConsumeString(std::string_view& text) {
  const std::string_view quote = ConsumeChars(text, 1);
  std::string string = "\"";
  while (!text.empty()) {
    const std::string_view piece = ConsumeChars(text, text.front() == '\\' ? 2 : 1);
    if (piece == quote) return string + '"';
    string += piece == "\"" ? "\\\"" : piece == "\\'" ? "'" : piece;
  }
  return string;
}

std::string_view ConsumeWord(std::string_view& text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kSpellings = {{
      {"True", "true"},
      {"False", "false"},
      {"None", "null"},
      {"NaN", R"("NaN")"},
      {"nan", R"("NaN")"},
      {"Infinity", R"("Infinity")"},
      {"inf", R"("Infinity")"},
      {"-Infinity", R"("-Infinity")"},
      {"-inf", R"("-Infinity")"},
  }};
  size_t length = 1;
  while (length < text.size() && absl::ascii_isalpha(text[length])) ++length;
  const std::string_view word = ConsumeChars(text, length);
  for (const auto& [python, json] : kSpellings) {
    if (word == python) return json;
  }
  return word;
}

// Consumes a comment from `text`, and returns its newlines so that errors keep their line numbers.
std::string ConsumeComment(std::string_view& text) {
  const bool block = text.starts_with("/*");
  const size_t end = std::min(block ? text.find("*/", 2) : text.find('\n'), text.size());
  return std::string(std::ranges::count(ConsumeChars(text, end + (block ? 2 : 0)), '\n'), '\n');
}

void DropTrailingComma(std::string& json) {
  const size_t last = json.find_last_not_of(" \t\r\n");
  if (last != std::string::npos && json[last] == ',') json[last] = ' ';
}

std::string ToStrictJson(std::string_view text) {
  std::string json;
  while (!text.empty()) {
    const char c = text.front();
    if (c == '"' || c == '\'') {
      json += ConsumeString(text);
    } else if (c == '#' || text.starts_with("//") || text.starts_with("/*")) {
      json += ConsumeComment(text);
    } else if (c == '-' || absl::ascii_isalpha(c)) {
      json += ConsumeWord(text);
    } else {
      if (c == ')' || c == ']' || c == '}') DropTrailingComma(json);
      json += c == '(' ? '[' : c == ')' ? ']' : c;
      text.remove_prefix(1);
    }
  }
  return json;
}

template <typename T>
absl::Status ConvertJsonList(const Json& json, std::vector<T>& values) {
  if (!json.is_array()) return ConvertJson(json, values.emplace_back());
  for (const Json& element : json)
    ABSL_RETURN_IF_ERROR(ConvertJson(element, values.emplace_back()));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text) {
  if (text.contains('\0')) return InvalidArgumentError("the JSON text contains a NUL byte");
  absl::Status parse_status;
  std::vector<std::set<std::string>> keys_by_depth(kMaxDepth + 1);
  const auto validate_event = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth >= kMaxDepth) {
      parse_status.Update(InvalidArgumentError("nested more than ", kMaxDepth, " deep"));
      return false;
    }
    if (event == Json::parse_event_t::object_start) keys_by_depth[depth + 1].clear();
    if (event == Json::parse_event_t::key && !keys_by_depth[depth].insert(parsed).second) {
      parse_status.Update(InvalidArgumentError("the key ", parsed.dump(), " is given twice"));
    }
    return false;
  };
  try {
    const std::string strict_json = ToStrictJson(text);
    // The validating pass keeps nothing: with a callback, building a list of objects is quadratic.
    std::ignore = Json::parse(strict_json, validate_event);
    ABSL_RETURN_IF_ERROR(parse_status);
    return Json::parse(strict_json);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.parse_error.101] parse..."
    std::string cause(message.substr(message.find(' ') + 1, 300));
    std::ranges::replace_if(cause, [](char c) { return !absl::ascii_isprint(c); }, '?');
    return InvalidArgumentError(cause);
  }
}

absl::StatusOr<Json> ReadJson(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const SharedBytes bytes, AnnotateStatus(path.string(), ReadBytes(path)));
  ABSL_ASSIGN_OR_RETURN(const std::string text,
                        AnnotateStatus(path.string(), DecodeText(bytes.view)));
  return AnnotateStatus(path.string(), ParseJson(text));
}

absl::Status JsonTypeError(std::string_view expected_type, const Json& json) {
  return InvalidArgumentError("expected ", expected_type, ", not ",
                              json.dump(-1, ' ', true).substr(0, 60));
}

absl::Status ConvertJson(const Json& json, bool& value) {
  if (!json.is_boolean()) return JsonTypeError("true or false", json);
  value = json;
  return absl::OkStatus();
}

absl::Status ConvertJson(const Json& json, int64_t& value) {
  if (!json.is_number_integer() ||
      (json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max())) {
    return JsonTypeError("a 64-bit integer", json);
  }
  value = json;
  return absl::OkStatus();
}

absl::Status ConvertJson(const Json& json, double& value) {
  const bool is_non_finite_name = json == "NaN" || json == "Infinity" || json == "-Infinity";
  if (is_non_finite_name && absl::SimpleAtod(json.get<std::string>(), &value))
    return absl::OkStatus();
  if (!json.is_number()) return JsonTypeError("a number", json);
  value = json;
  return absl::OkStatus();
}

absl::Status ConvertJson(const Json& json, std::string& value) {
  if (!json.is_string()) return JsonTypeError("a string", json);
  value = json;
  return absl::OkStatus();
}

absl::Status ConvertJson(const Json& json, std::vector<int64_t>& values) {
  return ConvertJsonList(json, values);
}

absl::Status ConvertJson(const Json& json, std::vector<double>& values) {
  return ConvertJsonList(json, values);
}

absl::Status ConvertJson(const Json& json, std::vector<std::string>& values) {
  return ConvertJsonList(json, values);
}

JsonObjectReader::JsonObjectReader(const Json& json,
                                   std::initializer_list<std::string_view> allowed_keys)
    : json_(json) {
  if (!json.is_object()) {
    status_ = JsonTypeError("an object", json);
    return;
  }
  for (const auto& member : json.items()) {
    if (allowed_keys.size() > 0 && !std::ranges::contains(allowed_keys, member.key())) {
      status_.Update(InvalidArgumentError("unknown key ", QuoteExcerpt(member.key()),
                                          "; the keys are ", absl::StrJoin(allowed_keys, ", ")));
    }
  }
}

const Json* JsonObjectReader::Find(std::string_view key) const {
  const auto member = json_.find(key);
  return member == json_.end() || member->is_null() ? nullptr : &*member;
}

void JsonObjectReader::RecordStatus(std::string_view key, const absl::Status& status) {
  status_.Update(AnnotateStatus(key, status));
}

}  // namespace verifyop::files
