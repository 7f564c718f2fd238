// Pools regions of interest, whose corners come as a tensor, to a fixed size.

#ifndef VERIFYOP_ENGINES_OPS_ROI_POOL_H_
#define VERIFYOP_ENGINES_OPS_ROI_POOL_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "engines/ops/primitive.h"

namespace verifyop::core {

enum class RoiPooling : uint8_t {
  kAlignedMean,  // The mean of a grid of bilinear samples in each bin.
  // The largest of the four weighted pixels of any sample, which is how ONNX defines it.
  kAlignedMax,
  kMax,  // The largest pixel of each bin, with the region's corners rounded to whole pixels.
};

struct RoiPoolParams {
  Shape x;  // [N, C, H, W]
  int64_t roi_count = 0;
  int64_t height = 1;  // This and `width` count bins, and are positive.
  int64_t width = 1;
  RoiPooling pooling = RoiPooling::kAlignedMean;
  double spatial_scale = 1;    // Multiplies the corners.
  int64_t sampling_ratio = 0;  // Samples per bin and axis. If 0, the bin's size rounded up.
  // Whether the corners are shifted by half a pixel. If not, a region spans at least one pixel.
  bool half_pixel = true;
};

// Inputs: (x, corners [roi_count, 4] as x1, y1, x2, y2, batch indices [roi_count]). The result is
// [roi_count, C, height, width]. It is undefined for a region whose batch index is out of range, or
// whose corners are not finite.
class RoiPool final : public Primitive {
 public:
  static absl::StatusOr<PrimitivePtr> Create(RoiPoolParams params);

  std::string_view name() const override { return "roi_pool"; }
  bool rounds_sum() const override { return params_.pooling == RoiPooling::kAlignedMean; }
  int64_t fan_in() const override;
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;

 private:
  RoiPool(RoiPoolParams params, Shape shape)
      : Primitive(std::move(shape)), params_(std::move(params)) {}

  RoiPoolParams params_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_ROI_POOL_H_
