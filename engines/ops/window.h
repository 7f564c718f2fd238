// A kernel sliding along one axis.

#ifndef VERIFYOP_ENGINES_OPS_WINDOW_H_
#define VERIFYOP_ENGINES_OPS_WINDOW_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"

namespace verifyop::core {

// Which side gets the extra element when an odd total padding is split in two.
enum class ExtraPadSide : uint8_t { kAtEnd, kAtBegin };

// At output position p, tap j reads input index p * stride + j * dilation - begin.
struct Window {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;  // 1 is dense.
  // Padding. A transposed convolution crops this many output elements instead, and a negative
  // number adds elements that hold only the bias.
  int64_t begin = 0;
  int64_t end = 0;

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  int64_t GetInputIndex(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - begin;
  }
  // Returns the number of window positions on an axis of `input_size`.
  int64_t GetOutputSize(int64_t input_size) const {
    const int64_t slack = input_size + begin + end - extent();
    return slack < 0 ? 0 : slack / stride + 1;
  }
  // Returns the number of elements that `output_size` positions span, before cropping.
  int64_t GetCoveredSize(int64_t output_size) const {
    return (output_size - 1) * stride + extent();
  }

  void SplitPadding(int64_t total, ExtraPadSide extra_side);
  // Sets the padding so that the output size is ceil(input_size / stride).
  void PadSame(int64_t input_size, ExtraPadSide extra_side);

  // Rejects parameters that are not positive, or so large that the methods above overflow.
  absl::Status Validate(int64_t input_size) const;

  bool operator==(const Window&) const = default;
};

using Windows = std::vector<Window>;

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_WINDOW_H_
