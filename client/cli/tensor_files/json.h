// A lenient JSON parser, and type-checked access to JSON values.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_JSON_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_JSON_H_

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"

namespace verifyop::files {

using Json = nlohmann::json;

// Also accepts comments, trailing commas and Python literals: 'text', (1, 2), True, None, NaN. A
// duplicate key is an error.
absl::StatusOr<Json> ParseJson(std::string_view text);
absl::StatusOr<Json> ReadJson(const std::filesystem::path& path);

// Each overload returns an error if `json` has another type. A double may also be the string "NaN",
// "Infinity" or "-Infinity".
absl::Status ConvertJson(const Json& json, bool& value);
absl::Status ConvertJson(const Json& json, int64_t& value);
absl::Status ConvertJson(const Json& json, double& value);
absl::Status ConvertJson(const Json& json, std::string& value);
// A scalar converts to a one-element list.
absl::Status ConvertJson(const Json& json, std::vector<int64_t>& values);
absl::Status ConvertJson(const Json& json, std::vector<double>& values);
absl::Status ConvertJson(const Json& json, std::vector<std::string>& values);

// Returns an error such as "expected a list, not 3".
absl::Status JsonTypeError(std::string_view expected_type, const Json& json);

// Reads the members of a JSON object, and keeps the first error in status().
class JsonObjectReader {
 public:
  // `json` must be an object with no key outside `allowed_keys`. An empty list allows every key.
  JsonObjectReader(const Json& json, std::initializer_list<std::string_view> allowed_keys);

  // Returns nullptr if `key` is missing or its value is null.
  const Json* Find(std::string_view key) const;

  template <typename T>
  std::optional<T> GetOptional(std::string_view key) {
    const Json* member = Find(key);
    if (member == nullptr) return std::nullopt;
    T value{};
    RecordStatus(key, ConvertJson(*member, value));
    return value;
  }

  template <typename T>
  T GetRequired(std::string_view key) {
    if (Find(key) == nullptr) RecordStatus(key, absl::InvalidArgumentError("missing"));
    return GetOptional<T>(key).value_or(T{});
  }

  const absl::Status& status() const { return status_; }

 private:
  void RecordStatus(std::string_view key, const absl::Status& status);

  const Json& json_;
  absl::Status status_;
};

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_JSON_H_
