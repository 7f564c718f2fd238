// Selects the tensor among the lists of numbers in a text dump, and determines its shape.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_LAYOUT_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_LAYOUT_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/tensor_files/tensor_file.h"
#include "client/cli/tensor_files/text_words.h"
#include "tensor/shape.h"

namespace verifyop::files {

struct TextLayout {
  std::vector<PrintedNumber> numbers;  // At least one.
  Shape shape;
  bool flat = false;       // Neither nested brackets nor a printed shape determined `shape`.
  std::string_view label;  // The text before the numbers: "array(".
};

// Returns an error that names a line if `text` may hold two tensors, or a number that might not be
// an element. The result refers to `text`.
absl::StatusOr<TextLayout> ParseTextLayout(std::string_view text, const TensorFile& file);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_LAYOUT_H_
