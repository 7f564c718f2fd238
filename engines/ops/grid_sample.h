// Reads an image at coordinates that come as a tensor.

#ifndef VERIFYOP_ENGINES_OPS_GRID_SAMPLE_H_
#define VERIFYOP_ENGINES_OPS_GRID_SAMPLE_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "engines/ops/copy.h"
#include "engines/ops/filter.h"

namespace verifyop::core {

struct GridSampleParams {
  Shape x;  // [N, C, spatial_dims...]
  // [N, positions..., axes]. Coordinates run from -1 to 1, the last axis's first.
  Shape grid;
  InterpolationFilter filter;             // Nearest rounds halves to even.
  PadMode pad_mode = PadMode::kConstant;  // The constant is zero.
  // Whether -1 and 1 are the centres of the corner pixels, not their outer edges.
  bool align_corners = false;
  bool has_unspecified_ties = false;  // Whether nearest may round a half either way.
};

// The result is [N, C, positions...]. It is undefined where a coordinate is not finite.
class GridSample final : public Primitive {
 public:
  static absl::StatusOr<PrimitivePtr> Create(GridSampleParams params);

  const GridSampleParams& params() const { return params_; }
  std::string_view name() const override { return "grid_sample"; }
  int64_t fan_in() const override;
  bool is_selection() const override {
    return params_.filter.interpolation == Interpolation::kNearest;
  }
  bool rounds_sum() const override { return !is_selection(); }
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;

 private:
  GridSample(GridSampleParams params, Shape shape)
      : Primitive(std::move(shape)), params_(std::move(params)) {}

  GridSampleParams params_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_GRID_SAMPLE_H_
