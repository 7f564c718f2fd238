// Convolution and its transpose, over one to three spatial axes.

#ifndef VERIFYOP_ENGINES_OPS_CONV_H_
#define VERIFYOP_ENGINES_OPS_CONV_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "engines/ops/sum_of_products.h"
#include "engines/ops/window.h"

namespace verifyop::core {

// x is [N, Ci, spatial_dims...], the bias [Co], and the result [N, Co, spatial_dims...].
struct ConvParams {
  Shape x;
  Shape w;  // [Co, Ci/groups, taps...]; transposed, [Ci, Co/groups, taps...].
  Windows windows;
  int64_t groups = 1;
  bool transposed = false;
};

// Cross-correlation: y[p] = bias + sum of w[j] * x[window.GetInputIndex(p, j)].
// Transposed, x[p] * w[j] is added into y[window.GetInputIndex(p, j)].
class Conv final : public SumOfProducts {
 public:
  static absl::StatusOr<PrimitivePtr> Create(ConvParams params);

  const ConvParams& params() const { return params_; }

  std::string_view name() const override { return params_.transposed ? "conv_transpose" : "conv"; }
  int64_t fan_in() const override;
  double work() const override;
  OutputChannelLayout output_channel_layout() const override;
  void GetTermLayout(int64_t index, TermLayout& layout) const override;
  WeightPosition GetWeightPosition(int64_t weight_index) const override;
  Shape kernel_shape() const override { return {params_.w.begin() + 2, params_.w.end()}; }

 private:
  Conv(ConvParams params, Shape shape);

  int64_t transform_plane_size() const override { return ElementCount(shape(), 2); }
  int64_t stored_part_count() const override;
  ChannelAxes channel_axes() const override;
  absl::StatusOr<PrimitivePtr> CloneWithShapes(Shape x, Shape w) const override;

  ConvParams params_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_CONV_H_
