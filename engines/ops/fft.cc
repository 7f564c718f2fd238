#include "engines/ops/fft.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <utility>

#include "engines/cancellation.h"

namespace verifyop::core {
namespace {

// Returns exp(-2 pi i numerator / denominator).
FftPlan::Complex ComputeRootOfUnity(size_t numerator, size_t denominator) {
  CountWork(1);
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator) /
                             static_cast<double>(denominator));
}

}  // namespace

FftPlan::FftPlan(int64_t length) {
  const auto n = static_cast<size_t>(length);
  const size_t size = std::has_single_bit(n) ? n : std::bit_ceil(2 * n - 1);
  twiddles_.resize(size / 2);
  for (size_t k = 0; k < size / 2; ++k) twiddles_[k] = ComputeRootOfUnity(k, size);
  if (size == n) return;
  chirp_.resize(n);
  filter_spectrum_.resize(size);
  // Reducing k^2 modulo 2n keeps the angle accurate.
  for (size_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), ++k) {
    chirp_[k] = ComputeRootOfUnity(square, 2 * n);
    filter_spectrum_[k] = filter_spectrum_[(size - k) % size] =
        std::conj(chirp_[k]) / static_cast<double>(size);
  }
  TransformPowerOfTwo(filter_spectrum_);
}

void FftPlan::Transform(std::span<Complex> values) const {
  if (chirp_.empty()) return TransformPowerOfTwo(values);
  std::vector<Complex> padded(filter_spectrum_.size());
  for (size_t k = 0; k < values.size(); ++k) padded[k] = values[k] * chirp_[k];
  TransformPowerOfTwo(padded);
  // Conjugating before and after a forward transform inverts it.
  for (size_t k = 0; k < padded.size(); ++k) padded[k] = std::conj(padded[k] * filter_spectrum_[k]);
  TransformPowerOfTwo(padded);
  for (size_t k = 0; k < values.size(); ++k) values[k] = std::conj(padded[k]) * chirp_[k];
}

void FftPlan::TransformPowerOfTwo(std::span<Complex> values) const {
  const size_t size = values.size();
  for (size_t index = 1, reversed = 0; index < size; ++index) {
    size_t bit = size / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (index < reversed) std::swap(values[index], values[reversed]);
  }
  for (size_t half = 1; half < size; half *= 2) {
    CountWork(static_cast<int64_t>(size));
    const size_t twiddle_stride = size / (2 * half);
    for (size_t start = 0; start < size; start += 2 * half) {
      for (size_t k = 0; k < half; ++k) {
        const Complex odd = values[start + half + k] * twiddles_[k * twiddle_stride];
        values[start + half + k] = values[start + k] - odd;
        values[start + k] += odd;
      }
    }
  }
}

}  // namespace verifyop::core
