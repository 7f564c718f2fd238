// Decodes the bytes of a text file.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_ENCODING_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_ENCODING_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace verifyop::files {

// Returns `bytes` as UTF-8 with no byte order mark. `bytes` is UTF-8, or UTF-16 that starts with a
// byte order mark, as Windows PowerShell writes it.
absl::StatusOr<std::string> DecodeText(std::string_view bytes);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_ENCODING_H_
