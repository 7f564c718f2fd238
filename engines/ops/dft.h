// The discrete Fourier transform along the last axis.

#ifndef VERIFYOP_ENGINES_OPS_DFT_H_
#define VERIFYOP_ENGINES_OPS_DFT_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

#include "engines/ops/row_wise.h"

namespace verifyop::core {

// A one-sided spectrum holds the first n / 2 + 1 values. The rest are their complex conjugates.
enum class DftKind : uint8_t {
  kComplex,
  kRealToComplex,
  kRealToOneSided,
  kOneSidedToReal,
};

struct DftParams {
  DftKind kind = DftKind::kComplex;
  int64_t length = 1;    // Positive.
  bool inverse = false;  // Whether the exponent is positive.
  double scale = 1;

  bool has_real_input() const {
    return kind == DftKind::kRealToComplex || kind == DftKind::kRealToOneSided;
  }
  bool has_real_output() const { return kind == DftKind::kOneSidedToReal; }
  // These count a complex value once.
  int64_t input_count() const { return has_real_output() ? length / 2 + 1 : length; }
  int64_t output_count() const {
    return kind == DftKind::kRealToOneSided ? length / 2 + 1 : length;
  }
};

class FftPlan;

// Complex rows interleave real and imaginary parts. A row with NaN or infinity is undefined.
class Dft final : public RowWisePrimitive {
 public:
  Dft(int64_t row_count, DType dtype, const DftParams& params);

  std::string_view name() const override { return "dft"; }
  bool rounds_sum() const override { return true; }
  double work() const override;

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;

  DftParams params_;
  // Built on first use, because lowering must not allocate in proportion to the result.
  mutable std::once_flag plan_built_;
  mutable std::shared_ptr<const FftPlan> plan_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_DFT_H_
