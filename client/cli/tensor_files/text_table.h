// Validates the separators of a list of numbers, and infers the shape of rows with no brackets.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_TABLE_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_TABLE_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/tensor_files/tensor_file.h"
#include "client/cli/tensor_files/text_scanner.h"
#include "client/cli/tensor_files/text_words.h"
#include "tensor/shape.h"

namespace verifyop::files {

// Rejects empty cells, and commas that may be decimal or thousands separators.
absl::Status ValidateSeparators(const NumberList& list, const TensorFile& file,
                                const LineLocator& locator);

// Returns the shape of `list`, which has no brackets. If its first row is a shape or a count, that
// row is removed. A number that might not be an element is an error.
absl::StatusOr<Shape> ResolveTableShape(NumberList& list, const TensorFile& file,
                                        const LineLocator& locator);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_TEXT_TABLE_H_
