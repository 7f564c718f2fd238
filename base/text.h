// Makes untrusted text safe to display. C++20 with no dependencies, for the C++ client.

#ifndef VERIFYOP_BASE_TEXT_H_
#define VERIFYOP_BASE_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace verifyop {

// Returns the UTF-8 `text` with a space in place of each control character, which terminals
// interpret and XML forbids.
inline std::string ReplaceControlCharacters(std::string_view text) {
  std::string printable;
  printable.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    // U+0080 to U+009F.
    const bool is_c1 =
        byte == 0xC2 && i + 1 < text.size() && static_cast<uint8_t>(text[i + 1]) < 0xA0;
    printable += is_c1 || byte < 0x20 || byte == 0x7F ? ' ' : text[i];
    if (is_c1) ++i;
  }
  return printable;
}

}  // namespace verifyop

#endif  // VERIFYOP_BASE_TEXT_H_
