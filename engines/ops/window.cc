#include "engines/ops/window.h"

#include <algorithm>

#include "base/errors.h"

namespace verifyop::core {

void Window::SplitPadding(int64_t total, ExtraPadSide extra_side) {
  const int64_t half = total >> 1;  // Rounds down, also below zero.
  begin = extra_side == ExtraPadSide::kAtEnd ? half : total - half;
  end = total - begin;
}

void Window::PadSame(int64_t input_size, ExtraPadSide extra_side) {
  const int64_t output_size = (input_size + stride - 1) / stride;
  SplitPadding(std::max<int64_t>(0, GetCoveredSize(output_size) - input_size), extra_side);
}

absl::Status Window::Validate(int64_t input_size) const {
  if (kernel < 1 || stride < 1 || dilation < 1) {
    return InvalidArgumentError("kernel size ", kernel, ", stride ", stride, " and dilation ",
                                dilation, " must all be positive");
  }
  constexpr int64_t kLimit = int64_t{1} << 58;
  const auto exceeds_limit = [](int64_t pad) { return pad > kLimit || pad < -kLimit; };
  if (dilation > kLimit / kernel || stride > kLimit / (input_size + 1) || exceeds_limit(begin) ||
      exceeds_limit(end)) {
    return InvalidArgumentError("kernel size ", kernel, ", stride ", stride, ", dilation ",
                                dilation, " and pads ", begin, ", ", end,
                                " overflow on an axis of ", input_size);
  }
  return absl::OkStatus();
}

}  // namespace verifyop::core
