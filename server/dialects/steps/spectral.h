// The Fourier transforms of numpy.fft, which PyTorch and MLX follow, and short-time transforms.
// Unlike in fourier.h, complex values have a complex dtype.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_SPECTRAL_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_SPECTRAL_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/fourier.h"

namespace verifyop::core {

struct FourierTransform {
  // With kRealToOneSided or kOneSidedToReal, only the last of `axes` is one-sided.
  DftKind kind = DftKind::kComplex;
  bool inverse = false;
  DftScaling scaling = DftScaling::kBackward;
  Ints axes;
  Ints lengths;  // One for each axis, or empty. -1 selects the default of DftOptions::length.

  absl::StatusOr<Value> Lower(OpLowering& op, const Value& x) const;
};

// A dialect's names for the arguments of its transforms.
struct FftArgumentNames {
  std::string input;
  std::string axis;
  std::string axes;
};

// Builds the rows NAME, NAME2 and NAMEn, which transform one, two or any number of axes.
OpTable MakeFftOps(const std::string& name, DftKind kind, bool inverse,
                   const FftArgumentNames& names);
// Builds those of fft, ifft, rfft and irfft, and the rows fftshift and ifftshift.
OpTable MakeStandardFftOps(const FftArgumentNames& names);

AttributeDef MakeFftNormAttribute();
DftScaling ReadFftNorm(const OpLowering& op);

// Both read the signal from inputs[0] and the optional window from inputs[1], and the attributes
// n_fft, hop_length, win_length and center. The spectrum is [..., frequencies, frames].
// Also reads pad_mode, onesided and align_to_window.
absl::StatusOr<Value> LowerShortTimeTransform(OpLowering& op, DftScaling scaling);
// Also reads length. The result is real.
absl::StatusOr<Value> LowerInverseShortTimeTransform(OpLowering& op, DftScaling scaling);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_SPECTRAL_H_
