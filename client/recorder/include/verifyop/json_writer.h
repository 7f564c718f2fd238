// A minimal JSON writer, which keeps the recorder free of dependencies.

#ifndef VERIFYOP_JSON_WRITER_H_
#define VERIFYOP_JSON_WRITER_H_

#include <cmath>
#include <cstdint>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace verifyop::json {

// An object's members, as (key, serialized value) pairs.
using Members = std::vector<std::pair<std::string, std::string>>;

inline std::string String(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < 0x20) {
      quoted += {'\\', 'u', '0', '0', kHex[c >> 4], kHex[c & 15]};
      continue;
    }
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

inline std::string Number(int64_t number) { return std::to_string(number); }

// Formats `number` so that it round-trips and parses as floating point. JSON has no NaN or
// infinity, so those are written as strings.
inline std::string Number(double number) {
  if (std::isnan(number)) return R"("NaN")";
  if (std::isinf(number)) return number > 0 ? R"("Infinity")" : R"("-Infinity")";
  std::string text;
  for (const int digits : {15, 17}) {
    std::stringstream stream;
    stream.imbue(std::locale::classic());
    stream.precision(digits);
    stream << number;
    text = stream.str();
    if (double parsed = 0; stream >> parsed && parsed == number) break;
  }
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

inline std::string Array(const std::vector<std::string>& elements) {
  std::string text;
  for (const std::string& element : elements) text += (text.empty() ? "" : ", ") + element;
  return "[" + text + "]";
}

template <typename T>
std::string Numbers(const std::vector<T>& numbers) {
  std::vector<std::string> elements;
  elements.reserve(numbers.size());
  for (const T number : numbers) elements.push_back(Number(number));
  return Array(elements);
}

inline std::string Strings(std::vector<std::string> texts) {
  for (std::string& text : texts) text = String(text);
  return Array(texts);
}

enum class Layout : uint8_t { kOneLine, kMemberPerLine };

inline std::string Object(const Members& members, Layout layout = Layout::kOneLine) {
  const bool multiline = layout == Layout::kMemberPerLine;
  std::string text;
  for (const auto& [key, value] : members) {
    if (!text.empty()) text += multiline ? ",\n  " : ", ";
    text.append(String(key)).append(": ").append(value);
  }
  return multiline ? "{\n  " + text + "\n}\n" : "{" + text + "}";
}

}  // namespace verifyop::json

#endif  // VERIFYOP_JSON_WRITER_H_
