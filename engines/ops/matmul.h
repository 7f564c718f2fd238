// Batched matrix multiplication.

#ifndef VERIFYOP_ENGINES_OPS_MATMUL_H_
#define VERIFYOP_ENGINES_OPS_MATMUL_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "engines/ops/sum_of_products.h"

namespace verifyop::core {

// The result is [batch..., M, N]. All shapes have its rank, and an axis of size
// 1 is broadcast: any batch axis of x or w, and any axis of the bias.
struct MatMulParams {
  Shape x;     // [batch..., M, K]; transposed, [batch..., K, M].
  Shape w;     // [batch..., K, N]; transposed, [batch..., N, K].
  Shape bias;  // Empty if there is none.
  bool transpose_x = false;
  bool transpose_w = false;
};

class MatMul final : public SumOfProducts {
 public:
  static absl::StatusOr<PrimitivePtr> Create(MatMulParams params);

  const MatMulParams& params() const { return params_; }
  // Element strides over [batch..., M, K] and [batch..., K, N], 0 on broadcast axes.
  const Shape& x_strides() const { return x_strides_; }
  const Shape& w_strides() const { return w_strides_; }

  std::string_view name() const override { return "matmul"; }
  int64_t fan_in() const override { return depth_; }
  OutputChannelLayout output_channel_layout() const override {
    return {shape().back(), 1, w_strides_.back(), bias_strides_.back()};
  }
  void GetTermLayout(int64_t index, TermLayout& layout) const override;
  WeightPosition GetWeightPosition(int64_t weight_index) const override;

 private:
  MatMul(MatMulParams params, Shape shape, int64_t depth);

  ChannelAxes channel_axes() const override;
  absl::StatusOr<PrimitivePtr> CloneWithShapes(Shape x, Shape w) const override;

  MatMulParams params_;
  int64_t depth_;
  Shape x_strides_;
  Shape w_strides_;
  Shape bias_strides_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_MATMUL_H_
