// The base class of convolution and matrix multiplication.

#ifndef VERIFYOP_ENGINES_OPS_SUM_OF_PRODUCTS_H_
#define VERIFYOP_ENGINES_OPS_SUM_OF_PRODUCTS_H_

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engines/ops/primitive.h"
#include "engines/ops/sum.h"

namespace verifyop::core {

// The offsets of one output element's factors. For each of `channels` and each tap, the element
// multiplies x[tap.x + channel * x_stride] by w[tap.w + channel * w_stride].
struct TermLayout {
  struct Tap {
    int64_t x = 0;
    int64_t w = 0;
  };
  std::vector<Tap> taps;  // Without those that fall on padding.
  int64_t taps_per_row = 1;
  bool overlaps_padding = false;
  int64_t channels = 0;
  int64_t x_stride = 0;
  int64_t w_stride = 0;
  int64_t bias = 0;  // The element's index in the bias tensor.

  // These read factors tap by tap. An absent tensor reads as zeros.
  void GatherX(const Tensor& x, std::vector<double>& factors) const;
  void GatherW(const Tensor& w, std::vector<double>& factors, int64_t offset = 0) const;
  void Gather(const Tensor& x, const Tensor& w, const Tensor& biases, SumTerms& sum) const;
};

// A primitive with inputs (x, w, optional bias), each of whose output elements
// is a bias plus products of an element of x and one of w.
class SumOfProducts : public Primitive {
 public:
  // The position of a weight within the sums that use it.
  struct WeightPosition {
    int64_t group = 0;
    int64_t channel = 0;  // Within the group.
    int64_t tap = 0;      // Row-major within kernel_shape().
  };

  // The count and strides of the output elements that differ only in their weights and bias.
  struct OutputChannelLayout {
    int64_t count = 0;
    int64_t y_stride = 0;
    int64_t w_stride = 0;
    int64_t bias_stride = 0;
  };

  bool rounds_sum() const final { return true; }
  virtual OutputChannelLayout output_channel_layout() const = 0;
  virtual void GetTermLayout(int64_t index, TermLayout& layout) const = 0;
  virtual WeightPosition GetWeightPosition(int64_t weight_index) const = 0;
  // Empty for a matrix product.
  virtual Shape kernel_shape() const { return {}; }

  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const final;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const final;
  void SimulateNaiveKernel(TensorSpan inputs, const ArithmeticModel& arithmetic, int64_t first,
                           std::span<double> values) const final;
  // The root sum of squares of each element's terms.
  absl::StatusOr<Tensor> ComputeTermNorm(TensorSpan inputs, const ComputeFn& compute) const final;
  absl::StatusOr<Tensor> EstimateErrorBound(const ErrorQuery& query, const Tensor& result,
                                            const Tensor& term_norm,
                                            const ComputeFn& compute) const final;

  struct TermNormEstimate {
    Tensor term_norm;                    // Absent if there is no cheap estimate.
    double max_overestimate_factor = 1;  // Bounds term_norm / ComputeTermNorm().
  };
  absl::StatusOr<TermNormEstimate> EstimateTermNorm(TensorSpan inputs, const Tensor& result,
                                                    const ComputeFn& compute) const;

 protected:
  using Primitive::Primitive;

  // The shapes that x and w are read in, and the axis of each that is summed over.
  struct ChannelAxes {
    std::array<Shape, 2> shapes;
    std::array<size_t, 2> axes;
  };
  virtual ChannelAxes channel_axes() const = 0;
  // Returns this primitive for the input shapes `x` and `w`, which have fewer channels.
  virtual absl::StatusOr<PrimitivePtr> CloneWithShapes(Shape x, Shape w) const = 0;

  // Winograd and FFT kernels mix the errors of this many consecutive output
  // elements. 0 where no such kernel applies.
  virtual int64_t transform_plane_size() const { return 0; }
  // See SumTerms::stored_part_count.
  virtual int64_t stored_part_count() const { return 1; }

 private:
  // Estimates the term norm from the first channels, if there are many.
  absl::StatusOr<TermNormEstimate> SampleTermNorm(TensorSpan inputs,
                                                  const ComputeFn& compute) const;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_SUM_OF_PRODUCTS_H_
