// Resizing along one axis. Several axes take one step each.

#ifndef VERIFYOP_ENGINES_OPS_RESAMPLE_H_
#define VERIFYOP_ENGINES_OPS_RESAMPLE_H_

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/ops/filter.h"
#include "engines/ops/primitive.h"

namespace verifyop::core {

// How a nearest-neighbour resize rounds a coordinate to an input index.
enum class NearestMode : uint8_t { kFloor, kCeil, kHalfDown, kHalfUp };

// Output position p, below `size`, reads the input at the coordinate
// (p + pre_offset) * step + post_offset.
struct AxisSampling {
  int64_t size = 0;
  double step = 1;
  double pre_offset = 0;
  double post_offset = 0;

  bool operator==(const AxisSampling&) const = default;
};

struct ResampleOptions {
  InterpolationFilter filter;
  NearestMode nearest = NearestMode::kHalfUp;
  // Drops the taps beyond the edge and scales the rest up, instead of repeating the edge.
  bool drops_outside = false;
  std::optional<double> fill;  // For coordinates outside [0, input_size - 1].
};

struct ResampleParams {
  Shape x;
  DType dtype = DType::kF32;
  size_t axis = 0;
  AxisSampling sampling;
  ResampleOptions options;
  double filter_scale = 1;  // Widens the filter, for antialiasing.
};

class Resample final : public Primitive {
 public:
  static absl::StatusOr<PrimitivePtr> Create(ResampleParams params);

  const ResampleParams& params() const { return params_; }
  // Whether floats hold the coordinates exactly, however a kernel computes them.
  bool has_exact_coordinates() const;

  std::string_view name() const override { return "resample"; }
  int64_t fan_in() const override;
  bool is_copy() const override;
  bool is_selection() const override {
    return params_.options.filter.interpolation == Interpolation::kNearest;
  }
  bool rounds_sum() const override { return !is_selection(); }
  bool HasUniqueResult(TensorSpan /*inputs*/) const override { return has_exact_coordinates(); }
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;

 private:
  struct Tap {
    int64_t input_index;
    double weight;  // 0 for an element that only a coordinate error can select.
  };
  struct PositionTaps {
    size_t first_tap = 0;
    size_t tap_count = 0;  // 0 where the result is the fill value.
    // The effect of the coordinate's error, as a fraction of the taps' range.
    double error_fraction = 0;
    // Whether that error could select another element, or the fill value.
    bool is_ambiguous = false;
  };

  class OutputRun;

  Resample(ResampleParams params, Shape shape)
      : Primitive(std::move(shape)), params_(std::move(params)) {}

  void ComputeRunErrorBound(const ErrorQuery& query, const OutputRun& run,
                            std::span<double> errors) const;
  // Calls `visit(run, part)` for consecutive parts of `values`, which start at the index `first`.
  template <typename Visit>
  void ForEachRun(int64_t first, std::span<double> values, const Visit& visit) const;
  PositionTaps ComputeTaps(int64_t position) const;
  PositionTaps ComputeNearestTaps(int64_t position, double coordinate, double error) const;

  ResampleParams params_;
  // The tap table is built on first use, since it is as long as the output axis.
  mutable std::once_flag taps_once_;
  mutable std::vector<Tap> taps_;
  mutable std::vector<PositionTaps> positions_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_RESAMPLE_H_
