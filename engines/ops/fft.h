// The fast Fourier transform of any length, in float64.

#ifndef VERIFYOP_ENGINES_OPS_FFT_H_
#define VERIFYOP_ENGINES_OPS_FFT_H_

#include <complex>
#include <cstdint>
#include <span>
#include <vector>

namespace verifyop::core {

// Radix 2 for a power of two. Bluestein's algorithm reduces any other length to a convolution of
// such a length. Immutable, so thread-safe.
class FftPlan {
 public:
  using Complex = std::complex<double>;

  explicit FftPlan(int64_t length);

  // Replaces `values`, which has the plan's length, with its forward transform.
  void Transform(std::span<Complex> values) const;

 private:
  void TransformPowerOfTwo(std::span<Complex> values) const;

  std::vector<Complex> twiddles_;
  std::vector<Complex> chirp_;  // exp(-pi i k^2 / length). Empty for a power of two.
  std::vector<Complex> filter_spectrum_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_FFT_H_
