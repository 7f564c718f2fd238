#include "client/cpp/http/proto_json.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace verifyop::plain {
namespace {

constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

constexpr std::array<int8_t, 256> kBase64Values = [] {
  std::array<int8_t, 256> values = {};
  values.fill(-1);
  for (size_t i = 0; i < kBase64Digits.size(); ++i)
    values[static_cast<uint8_t>(kBase64Digits[i])] = static_cast<int8_t>(i);
  return values;
}();

}  // namespace

// Protobuf needs no padding.
std::string EncodeBase64(std::string_view bytes) {
  std::string text;
  text.reserve((bytes.size() / 3 * 4) + 3);
  uint32_t bits = 0;
  int bit_count = 0;
  for (const char byte : bytes) {
    bits = (bits << 8) | static_cast<uint8_t>(byte);
    for (bit_count += 8; bit_count >= 6; bit_count -= 6) {
      text += kBase64Digits[(bits >> (bit_count - 6)) & 63];
    }
  }
  if (bit_count > 0) text += kBase64Digits[(bits << (6 - bit_count)) & 63];
  return text;
}

std::string DecodeBase64(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3);
  uint32_t bits = 0;
  int bit_count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const int8_t value = kBase64Values[static_cast<uint8_t>(digit)];
    if (value < 0) throw std::invalid_argument("a bytes field is not base64");
    bits = (bits << 6) | static_cast<uint8_t>(value);
    bit_count += 6;
    if (bit_count < 8) continue;
    bit_count -= 8;
    bytes += static_cast<char>(bits >> bit_count);
  }
  return bytes;
}

std::string ToJsonName(std::string_view field_name) {
  std::string name;
  char previous = 0;
  for (const char c : field_name) {
    if (c != '_') name += previous == '_' && c >= 'a' ? static_cast<char>(c - 'a' + 'A') : c;
    previous = c;
  }
  return name;
}

}  // namespace verifyop::plain
