#include "client/cli/tensor_files/text_encoding.h"

#include <iconv.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "absl/strings/strip.h"
#include "base/errors.h"

namespace verifyop::files {

absl::StatusOr<std::string> DecodeText(std::string_view bytes) {
  std::string text;
  size_t undecoded_size = 0;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    undecoded_size = bytes.size();
    size_t unused_size = bytes.size() / 2 * 3;  // A code unit takes at most 3 bytes of UTF-8.
    text.resize(unused_size);
    char* input = const_cast<char*>(bytes.data());
    char* output = text.data();
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    iconv(converter, &input, &undecoded_size, &output, &unused_size);
    iconv_close(converter);
    text.resize(text.size() - unused_size);
  } else {
    text = absl::StripPrefix(bytes, "\xEF\xBB\xBF");
  }
  if (undecoded_size == 0 && !text.contains('\0')) return text;
  return InvalidArgumentError("line ",
                              1 + std::count(text.begin(), std::ranges::find(text, '\0'), '\n'),
                              ": the file is neither UTF-8 nor UTF-16 with a byte order mark");
}

}  // namespace verifyop::files
