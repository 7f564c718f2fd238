// Converts printed numbers to a tensor whose uncertainty covers the rounding of printing.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/formats.h"
#include "client/cli/tensor_files/printed_digits.h"
#include "client/cli/tensor_files/tensor_file.h"
#include "client/cli/tensor_files/text_encoding.h"
#include "client/cli/tensor_files/text_layout.h"
#include "client/cli/tensor_files/text_words.h"
#include "re2/re2.h"

namespace verifyop::files {
namespace {

// Ends each line of `text` with "\n" alone, removes terminal colours, and replaces U+2212.
void NormalizeText(std::string& text) {
  static constexpr LazyRE2 kColourCode = {"\x1B\\[[0-9;]*m", RE2::Latin1};
  RE2::GlobalReplace(&text, *kColourCode, "");
  absl::StrReplaceAll({{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}, {"−", "-"}}, &text);
}

std::string_view GetTextAfterNumbers(std::string_view text, const TextLayout& layout) {
  const std::string_view last = layout.numbers.back().text;
  return text.substr(last.data() + last.size() - text.data());
}

// Finds "dtype=float16" after the numbers, or MLMultiArray's "Float16 2 × 3 matrix" before them.
std::optional<DType> FindPrintedDType(std::string_view text, const TextLayout& layout) {
  static constexpr LazyRE2 kKeyword = {R"(dtype=(?:\w+\.)*(\w+))"};
  static constexpr LazyRE2 kMultiArray = {
      R"((Float16|Int32) \d+(?: (?:x|×) \d+)* (?:vector|matrix|array))"};
  const std::string_view header(text.begin(), layout.numbers.front().text.begin());
  std::string_view name;
  if (!RE2::PartialMatch(GetTextAfterNumbers(text, layout), *kKeyword, &name))
    RE2::PartialMatch(header, *kMultiArray, &name);
  return ParseDTypeName(name);
}

DType InferDType(const TextLayout& layout) {
  const auto is_boolean = [](const PrintedNumber& number) {
    return absl::ascii_tolower(number.text.back()) == 'e';
  };
  if (std::ranges::all_of(layout.numbers, is_boolean)) return DType::kBool;
  if (!std::ranges::all_of(layout.numbers, IsIntegerLiteral)) return DType::kF32;
  // NumPy and PyTorch print every float with a decimal point. std::cout prints a float with no
  // point or exponent only below 10^6, where f32 holds every integer.
  const auto [min, max] = std::ranges::minmax(layout.numbers, {}, &PrintedNumber::value);
  if (min.value < -0x1p63 || max.value > 0x1p64) return DType::kF32;
  uint64_t largest = 0;
  if (absl::SimpleAtoi(max.text, &largest) && !std::in_range<int64_t>(largest)) return DType::kU64;
  const bool is_from_python = layout.label.ends_with("array(") || layout.label.ends_with("tensor(");
  return is_from_python || std::max(-min.value, max.value) >= 1e6 ? DType::kI64 : DType::kF32;
}

// `known_dtype` is the stated or printed dtype.
Uncertainty GetPrintUncertainty(const TextLayout& layout, std::optional<DType> known_dtype,
                                bool is_output) {
  if (known_dtype && !IsFloat(*known_dtype) && !IsMiniFloat(*known_dtype)) return {};
  // With no dtype, integers may be rounded floats. The server knows whether an output's are.
  if (is_output) return ComputeWorstCasePrintUncertainty(layout.numbers);
  if (!known_dtype && std::ranges::all_of(layout.numbers, IsIntegerLiteral)) return {};
  return EstimatePrintUncertainty(layout.numbers);
}

template <typename T>
std::optional<T> ConvertNumber(const PrintedNumber& number) {
  if constexpr (std::is_integral_v<T>) {
    // Doubles cannot hold every 64-bit integer.
    std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t> integer = 0;
    if (!absl::SimpleAtoi(number.text, &integer)) {
      if (!(std::fabs(number.value) < 0x1p53) || number.value != std::floor(number.value) ||
          (number.value < 0 && !std::is_signed_v<T>)) {
        return std::nullopt;
      }
      integer = static_cast<decltype(integer)>(number.value);
    }
    return std::in_range<T>(integer) ? std::optional(static_cast<T>(integer)) : std::nullopt;
  } else if constexpr (kIsNarrowElement<T>) {
    // Converting saturates, so a value that is out of range is further off than rounding takes it.
    const T stored(number.value);
    const auto value = static_cast<double>(stored);
    const double max_error = IsMiniFloat(T::kDType) ? 0.25 * std::max(std::fabs(value), 1.0) : 0;
    const bool fits =
        std::isfinite(number.value) && std::isfinite(value)
            ? std::fabs(value - number.value) <= max_error
            : value == number.value || (std::isnan(value) && std::isnan(number.value));
    return fits ? std::optional(stored) : std::nullopt;
  } else {
    const auto stored = static_cast<T>(number.value);
    const bool overflows = std::isinf(static_cast<double>(stored)) && std::isfinite(number.value);
    return overflows ? std::nullopt : std::optional(stored);
  }
}

template <typename T>
absl::StatusOr<Tensor> MakeTensorFromLayout(const TextLayout& layout,
                                            const Uncertainty& print_uncertainty,
                                            const LineLocator& locator) {
  // Converting to T rounds again, but by no more than printing did: the true value is a T.
  double rounding_fraction = 0;
  std::vector<T> values;
  values.reserve(layout.numbers.size());
  for (const PrintedNumber& number : layout.numbers) {
    const std::optional<T> value = ConvertNumber<T>(number);
    if (!value) {
      return locator.MakeError(number.text, absl::StrCat(QuoteExcerpt(number.text),
                                                         " does not fit ", Name(DTypeOf<T>())));
    }
    values.push_back(*value);
    const double bound =
        print_uncertainty.absolute + (print_uncertainty.relative * std::fabs(number.value));
    const double conversion_error = std::fabs(static_cast<double>(*value) - number.value);
    if (bound > 0 && conversion_error > 0)
      rounding_fraction = std::max(rounding_fraction, std::min(conversion_error / bound, 1.0));
  }
  Tensor tensor(std::move(values), layout.shape);
  tensor.uncertainty = {print_uncertainty.absolute * (1 + rounding_fraction),
                        print_uncertainty.relative * (1 + rounding_fraction)};
  tensor.flat = layout.flat;
  return tensor;
}

// Reads pairs of real and imaginary parts as the complex dtype of `file`.
absl::StatusOr<Tensor> ParseComplexPairs(std::string_view bytes, const TensorFile& file) {
  TensorFile real_view = file;
  real_view.dtype = GetComponentDType(*file.dtype);
  if (real_view.shape) real_view.shape->push_back(2);
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, ParseTextDump(bytes, real_view));
  if (tensor.shape.empty() || tensor.shape.back() % 2 != 0) {
    return InvalidArgumentError(Name(*file.dtype), " needs pairs of real and imaginary parts, but ",
                                "the numbers have shape ", ToString(tensor.shape));
  }
  tensor.dtype = *file.dtype;
  tensor.shape.back() /= 2;
  if (tensor.shape.back() == 1 && !tensor.flat) tensor.shape.pop_back();
  return tensor;
}

}  // namespace

absl::StatusOr<Tensor> ParseTextDump(std::string_view bytes, const TensorFile& file) {
  if (file.dtype && IsComplex(*file.dtype)) return ParseComplexPairs(bytes, file);
  ABSL_ASSIGN_OR_RETURN(std::string text, DecodeText(bytes));
  NormalizeText(text);
  const LineLocator locator(text);
  ABSL_ASSIGN_OR_RETURN(const TextLayout layout, ParseTextLayout(text, file));
  if (GetTextAfterNumbers(text, layout).empty() && IsLastNumberTruncated(layout.numbers)) {
    const std::string_view last = layout.numbers.back().text;
    return locator.MakeError(last, "the file ends in " + QuoteExcerpt(last) +
                                       ", which has too few decimals; the dump may be truncated");
  }
  const std::optional<DType> known_dtype = file.dtype ? file.dtype : FindPrintedDType(text, layout);
  if (known_dtype && IsComplex(*known_dtype)) {
    return InvalidArgumentError(
        "printed ", Name(*known_dtype),
        " values cannot be read; print their real view, and state the dtype");
  }
  const Uncertainty uncertainty = GetPrintUncertainty(layout, known_dtype, file.is_output);
  return VisitDType(known_dtype ? *known_dtype : InferDType(layout), [&](auto zero) {
    return MakeTensorFromLayout<decltype(zero)>(layout, uncertainty, locator);
  });
}

}  // namespace verifyop::files
