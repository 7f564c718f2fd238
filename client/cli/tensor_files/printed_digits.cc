#include "client/cli/tensor_files/printed_digits.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace verifyop::files {
namespace {

constexpr int kDefaultDecimals = 8;           // NumPy's.
constexpr int kDefaultSignificantDigits = 6;  // std::cout's and %g's.
constexpr int kMaxDigits = 999;               // 10^-kMaxDigits is 0.

struct DigitCounts {
  double magnitude = 0;
  int decimals = 0;  // The last digit's unit is 10^-decimals.
  int significant = 0;
  bool is_scientific = false;
  bool ends_in_zero = false;  // After the point, which only a fixed format prints.
  bool is_exact = false;      // Shows every digit of an f32: "0.125", but not "1.2e+03".
  // Excel's "1.23E-05", which it writes among numbers of up to 11 digits.
  bool is_spreadsheet_scientific = false;
};

DigitCounts CountDigits(const PrintedNumber& number) {
  const size_t exponent_offset = number.text.find_first_of("eE");
  const std::string_view mantissa = number.text.substr(0, exponent_offset);
  const size_t point = mantissa.find('.');
  DigitCounts digits = {.magnitude = std::fabs(number.value),
                        .is_scientific = exponent_offset != std::string_view::npos,
                        .is_exact = static_cast<float>(number.value) == number.value};
  if (point != std::string_view::npos) {
    digits.decimals = static_cast<int>(std::min<size_t>(mantissa.size() - point - 1, kMaxDigits));
    digits.ends_in_zero = mantissa.ends_with('0');
  }
  if (int exponent = 0; digits.is_scientific &&
                        absl::SimpleAtoi(number.text.substr(exponent_offset + 1), &exponent)) {
    digits.is_spreadsheet_scientific = digits.decimals == 2 &&
                                       number.text[exponent_offset] == 'E' &&
                                       number.text.size() == exponent_offset + 4;
    digits.decimals -= std::clamp(exponent, -kMaxDigits, kMaxDigits);
    digits.is_exact &= digits.decimals >= 0;
  }
  const size_t first = std::min(mantissa.find_first_of("123456789"), mantissa.size());
  digits.significant =
      static_cast<int>(std::ranges::count_if(mantissa.substr(first), absl::ascii_isdigit));
  return digits;
}

// Skips the numbers that have no digits, such as "nan" and "true".
std::vector<DigitCounts> CountDigitsOfEach(std::span<const PrintedNumber> numbers) {
  std::vector<DigitCounts> samples;
  samples.reserve(numbers.size());
  for (const PrintedNumber& number : numbers) {
    if (std::isfinite(number.value) && !absl::ascii_isalpha(number.text.front()))
      samples.push_back(CountDigits(number));
  }
  return samples;
}

int GetMaxCount(std::span<const DigitCounts> samples, int DigitCounts::* count) {
  return std::ranges::max(samples, {}, count).*count;
}

// Returns the formatter's precision: the maximum of `count` over `samples` if they show that it
// rounded there, else at least `default_precision`.
int InferPrintPrecision(std::span<const DigitCounts> samples, int DigitCounts::* count,
                        int default_precision) {
  // A few numbers of one or two digits may have been typed, so they do not imply rounding.
  constexpr int kMaxTypedDigits = 2;
  constexpr size_t kMaxTypedCount = 4;
  const int max_count = GetMaxCount(samples, count);
  size_t rounded_count = 0;
  size_t inexact_count = 0;
  size_t max_length_count = 0;
  bool is_zero_padded = false;
  for (const DigitCounts& digits : samples) {
    if (digits.is_exact && !digits.ends_in_zero) continue;
    if (digits.significant == 0 && count == &DigitCounts::significant) continue;
    ++rounded_count;
    inexact_count += digits.is_exact ? 0 : 1;
    max_length_count += digits.*count == max_count ? 1 : 0;
    is_zero_padded |= digits.ends_in_zero && digits.decimals > 1;
  }
  const bool is_evident =
      (max_count > kMaxTypedDigits || inexact_count > kMaxTypedCount || is_zero_padded) &&
      max_length_count > 0 && 2 * max_length_count >= rounded_count;
  return is_evident ? max_count : std::max(max_count, default_precision);
}

double ComputeRoundingBound(int decimals) { return 0.5 * std::pow(10.0, -decimals); }

// Returns a bound for `samples` that holds whether they were rounded to `decimals` or to
// `significant` digits.
Uncertainty FitUncertainty(std::span<const DigitCounts> samples, int decimals, int significant) {
  // A format that uses exponents has no fixed number of decimals.
  const bool is_scientific = std::ranges::any_of(samples, &DigitCounts::is_scientific);
  Uncertainty uncertainty = {.absolute = is_scientific ? 0 : ComputeRoundingBound(decimals)};
  for (const DigitCounts& digits : samples) {
    if (digits.is_spreadsheet_scientific && digits.significant < significant &&
        digits.magnitude < 1)
      uncertainty.absolute = std::max(uncertainty.absolute, ComputeRoundingBound(digits.decimals));
  }
  for (const DigitCounts& digits : samples) {
    if (digits.magnitude == 0) continue;
    const int padding = digits.is_spreadsheet_scientific ? 0 : significant - digits.significant;
    const double bound = ComputeRoundingBound(digits.decimals + padding);
    // The server applies the bound to the reference, which may be smaller than the printed value.
    uncertainty.relative =
        std::max(uncertainty.relative, (bound - uncertainty.absolute) / (digits.magnitude - bound));
  }
  return uncertainty;
}

}  // namespace

Uncertainty ComputeWorstCasePrintUncertainty(std::span<const PrintedNumber> numbers) {
  const std::vector<DigitCounts> samples = CountDigitsOfEach(numbers);
  // This is how std::cout prints a buffer that was never written.
  const auto is_plain_zero = [](const PrintedNumber& number) { return number.text == "0"; };
  if (samples.empty() || std::ranges::all_of(numbers, is_plain_zero)) return {};
  // With one significant digit, "0.5, 1" would hide an error of 50%.
  constexpr int kMinSignificantDigits = 2;
  return FitUncertainty(
      samples, GetMaxCount(samples, &DigitCounts::decimals),
      std::max(GetMaxCount(samples, &DigitCounts::significant), kMinSignificantDigits));
}

Uncertainty EstimatePrintUncertainty(std::span<const PrintedNumber> numbers) {
  const std::vector<DigitCounts> samples = CountDigitsOfEach(numbers);
  if (samples.empty()) return {};
  return FitUncertainty(
      samples, InferPrintPrecision(samples, &DigitCounts::decimals, kDefaultDecimals),
      InferPrintPrecision(samples, &DigitCounts::significant, kDefaultSignificantDigits));
}

bool IsLastNumberTruncated(std::span<const PrintedNumber> numbers) {
  const std::vector<DigitCounts> others = CountDigitsOfEach(numbers.first(numbers.size() - 1));
  if (others.empty() || !std::isfinite(numbers.back().value)) return false;
  const int decimals = others.front().decimals;
  // Java prints "2.0" in a format that is not fixed.
  return decimals > 1 && std::ranges::any_of(others, &DigitCounts::ends_in_zero) &&
         std::ranges::all_of(others,
                             [&](const DigitCounts& digits) {
                               return !digits.is_scientific && digits.decimals == decimals;
                             }) &&
         CountDigits(numbers.back()).decimals < decimals;
}

}  // namespace verifyop::files
