// Bounds the rounding error of a text dump from its printed digits.
//
// Formatters round to a number of decimals (%.4f, NumPy) or of significant digits (%g, std::cout),
// and most then drop trailing zeros. So the longest numbers of a dump give its minimum precision.

#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_PRINTED_DIGITS_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_PRINTED_DIGITS_H_

#include <span>

#include "client/cli/tensor_files/text_words.h"
#include "verifyop/tensor.h"

namespace verifyop::files {

// Returns a bound that holds for any formatter that could have printed `numbers`. An output needs
// this one, so that it is never blamed for digits that it does not show.
Uncertainty ComputeWorstCasePrintUncertainty(std::span<const PrintedNumber> numbers);

// Assumes the default precision of NumPy and std::cout unless `numbers` show evidence of a lower
// one. An input needs this one: "0.5, 2" is probably exact, and a wide bound would hide faults.
Uncertainty EstimatePrintUncertainty(std::span<const PrintedNumber> numbers);

// Whether the last of `numbers` has fewer decimals than the fixed format of the others.
bool IsLastNumberTruncated(std::span<const PrintedNumber> numbers);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_PRINTED_DIGITS_H_
