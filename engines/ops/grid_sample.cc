#include "engines/ops/grid_sample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/errors.h"
#include "engines/ops/blend.h"

namespace verifyop::core {
namespace {

constexpr size_t kMaxSpatialAxes = 4;

// Returns the smallest and the largest value that the usual formulas give for the pixel coordinate
// `grid_value` * `half` + `centre`. A kernel evaluates them in `format` or in f32.
std::pair<double, double> ComputeCoordinateRange(double grid_value, double half, double centre,
                                                 const FloatFormat& format) {
  double low = grid_value * half + centre;
  double high = low;
  for (const FloatFormat& inner : {format, format == kF64 ? kF64 : kF32}) {
    for (const double value : {inner.Round(grid_value), format.Round(grid_value)}) {
      for (const auto& [factor, offset] :
           {std::pair(inner.Round(value + 1), centre - half), {value, inner.Round(centre)}}) {
        const double product = factor * inner.Round(half);
        for (const double term : {product, inner.Round(product)}) {
          low = std::min(low, inner.Round(term + offset));
          high = std::max(high, inner.Round(term + offset));
        }
      }
    }
  }
  return {low, high};
}

// The input elements and weights that consecutive output elements interpolate.
class StencilBatch {
 public:
  // If `query` is not null, widens each stencil by the error of its coordinates.
  StencilBatch(const GridSampleParams& params, const Shape& result, const Tensor& grid,
               const ErrorQuery* query, int64_t first, int64_t count)
      : params_(params),
        count_(count),
        planes_(count),
        error_fractions_(count, 0),
        non_finite_(count, 0) {
    const int64_t positions = ElementCount(result, 2);
    const int64_t axes = params.grid.back();
    const int64_t plane_size = ElementCount(params.x, 2);
    absl::FixedArray<int64_t, 16> grid_offsets(count);  // Offsets of the coordinates in `grid`.
    for (int64_t i = 0; i < count;) {
      const int64_t plane = (first + i) / positions;
      const int64_t origin = plane / params.x[1] * positions;
      for (int64_t at = (first + i) % positions; at < positions && i < count; ++at, ++i) {
        planes_.indices[i] = plane * plane_size;
        planes_.weights[i] = 1;
        grid_offsets[i] = (origin + at) * axes + axes - 1;
      }
    }
    for (int64_t axis = 0; axis < axes; ++axis) {
      ScratchBuffer grid_values(count);
      ScratchBuffer errors(count, 0);
      grid.Gather(grid_offsets, grid_values);
      if (query != nullptr && query->input_errors[1].present())
        query->input_errors[1].Gather(grid_offsets, errors);
      AddAxis(axis, grid_values, errors, query);
      for (int64_t& index : grid_offsets) --index;
    }
  }

  // Returns whether a coordinate of element `i` is not finite.
  bool is_non_finite(int64_t i) const { return non_finite_[i] > 0; }
  // Returns the effect of coordinate errors on element `i`, as a fraction of its taps' range.
  double error_fraction(int64_t i) const { return SimdMin(error_fractions_[i], 1); }

  void ForEachTap(absl::FunctionRef<void(const TapBatch&)> visit) const {
    VisitTapCombinations(0, planes_, visit);
  }

 private:
  // Scaling a coordinate takes three operations, in the tensors' own format.
  static void AddScalingErrors(const ErrorQuery& query, std::span<const double> grid_values,
                               std::span<double> errors) {
    AddOperandRounding(grid_values, query.input_errors[1].present(), query.arithmetic.values,
                       errors);
    ForEachLane(std::ssize(grid_values),
                [=, roundoff = GetInternalRoundoff(query.arithmetic)](int64_t i) {
                  errors[i] += 3 * roundoff * (std::abs(grid_values[i]) + 1);
                });
  }

  // Converts `grid_values` and their `propagated_errors` to tap indices and weights along `axis`.
  void AddAxis(int64_t axis, std::span<const double> grid_values,
               std::span<const double> propagated_errors, const ErrorQuery* query) {
    ScratchBuffer coordinates(count_);
    ScratchBuffer coordinate_errors(propagated_errors.begin(), propagated_errors.end());
    if (query != nullptr) AddScalingErrors(*query, grid_values, coordinate_errors);
    double* at = coordinates.data();
    double* errors = coordinate_errors.data();
    const int64_t input_size = params_.x[axis + 2];
    const double half = static_cast<double>(input_size - (params_.align_corners ? 1 : 0)) / 2;
    const double centre = static_cast<double>(input_size - 1) / 2;
    ForEachLane(count_, [=, is_non_finite = non_finite_.data()](int64_t i) {
      const double coordinate = grid_values[i] * half + centre;
      const bool in_range = std::abs(coordinate) <= 0x1p52;
      at[i] = in_range ? coordinate : 0.0;
      errors[i] = SimdMin(half * errors[i], 1);
      is_non_finite[i] += in_range ? 0.0 : 1.0;
    });
    ScratchBuffer firsts(count_);
    ScratchBuffer lasts(count_);
    double* first = firsts.data();
    double* last = lasts.data();
    double* error_fractions = error_fractions_.data();
    const InterpolationFilter filter = params_.filter;
    const bool nearest = filter.interpolation == Interpolation::kNearest;
    if (nearest) {
      // Selecting another pixel changes a result entirely, so only a coordinate this close to a
      // tie, in pixels, may do so in a MATCH.
      constexpr double kMaxTieDistance = 0.05;
      const bool is_capped = query != nullptr && query->bound_kind != BoundKind::kUncapped;
      ForEachLane(count_, [=](int64_t i) {
        const double cap = is_capped ? SimdMax(kMaxTieDistance, half * propagated_errors[i]) : 1;
        first[i] = std::rint(at[i] - SimdMin(errors[i], cap));
        last[i] = std::rint(at[i] + SimdMin(errors[i], cap));
      });
      // Near a tie, another pixel is correct only if one of the usual formulas selects it.
      // Reflecting a coordinate adds roundings, and can change the parity of a tie.
      const bool reflects =
          params_.pad_mode == PadMode::kReflect || params_.pad_mode == PadMode::kSymmetric;
      const double tie_margin = params_.has_unspecified_ties ? 0x1p-30 : 0;
      for (int64_t i = 0; i < count_ && query != nullptr; ++i) {
        const double value = grid_values[i];
        if (first[i] < last[i] && std::isfinite(propagated_errors[i]) &&
            !(reflects && std::abs(value) > 1)) {
          const auto compute_range = [&](double error) {
            return ComputeCoordinateRange(value + error, half, centre, query->arithmetic.values);
          };
          first[i] = std::max(first[i],
                              std::rint(compute_range(-propagated_errors[i]).first - tie_margin));
          last[i] =
              std::min(last[i], std::rint(compute_range(propagated_errors[i]).second + tie_margin));
        }
        error_fractions[i] += last[i] - first[i];
      }
    } else {
      ForEachLane(count_, [=, radius = filter.radius(), slope = filter.slope()](int64_t i) {
        first[i] = std::floor(at[i] - errors[i] - radius) + 1;
        last[i] = std::ceil(at[i] + errors[i] + radius) - 1;
        error_fractions[i] += errors[i] * slope;
      });
    }
    const double max_tap_index = MaxLanes(count_, [=](int64_t i) { return last[i] - first[i]; });
    const int64_t stride = ElementCount(params_.x, axis + 3);
    for (int tap_index = 0; tap_index <= max_tap_index; ++tap_index) {
      TapBatch& axis_taps = taps_by_axis_[axis].emplace_back(count_);
      const auto set_weights = [&](const auto& compute_weight) {
        ForEachLane(count_, [=, weights = axis_taps.weights.data()](int64_t i) {
          const double weight = compute_weight(first[i] + tap_index, at[i]);
          weights[i] = first[i] + tap_index <= last[i] ? weight : 0.0;
        });
      };
      if (nearest) {
        set_weights(
            [](double index, double exact) { return index == std::rint(exact) ? 1.0 : 0.0; });
      } else {
        set_weights(
            [=](double index, double exact) { return filter.ComputeWeight(index - exact); });
      }
      for (int64_t i = 0; i < count_; ++i)
        axis_taps.indices[i] =
            stride *
            ResolveIndex(static_cast<int64_t>(SimdMin(first[i] + tap_index, last[i])), input_size);
    }
  }

  // Applies the pad mode to `input_index`. Returns -1 on constant padding.
  int64_t ResolveIndex(int64_t input_index, int64_t input_size) const {
    if (input_index >= 0 && input_index < input_size) return input_index;
    return params_.pad_mode == PadMode::kConstant
               ? -1
               : MapPaddedIndex(input_index, input_size, params_.pad_mode);
  }

  // Visits each combination of `outer` with taps along the axes from `axis` on.
  void VisitTapCombinations(int64_t axis, const TapBatch& outer,
                            absl::FunctionRef<void(const TapBatch&)> visit) const {
    if (axis == params_.grid.back()) return visit(outer);
    TapBatch combined(count_);
    for (const TapBatch& inner : taps_by_axis_[axis]) {
      ForEachLane(count_, [a = outer.indices.data(), b = inner.indices.data(),
                           indices = combined.indices.data()](int64_t i) {
        indices[i] = (a[i] | b[i]) < 0 ? -1 : a[i] + b[i];
      });
      ForEachLane(count_,
                  [a = outer.weights.data(), b = inner.weights.data(),
                   weights = combined.weights.data()](int64_t i) { weights[i] = a[i] * b[i]; });
      VisitTapCombinations(axis + 1, combined, visit);
    }
  }

  const GridSampleParams& params_;
  int64_t count_;
  TapBatch planes_;
  std::array<std::deque<TapBatch>, kMaxSpatialAxes> taps_by_axis_;
  ScratchBuffer error_fractions_;
  ScratchBuffer non_finite_;
};

}  // namespace

absl::StatusOr<PrimitivePtr> GridSample::Create(GridSampleParams params) {
  const size_t rank = params.x.size();
  if (rank < 3 || rank > kMaxSpatialAxes + 2 || params.grid.size() != rank ||
      params.grid[0] != params.x[0] || params.grid.back() != std::ssize(params.x) - 2 ||
      ElementCount(params.x, 2) == 0) {
    return InvalidArgumentError(
        "the input ", ToString(params.x), " and the grid ", ToString(params.grid),
        " must be [N, C, spatial_dims...] and [N, positions..., axes], with 1 to ", kMaxSpatialAxes,
        " axes that are not empty");
  }
  Shape shape = {params.x[0], params.x[1]};
  shape.insert(shape.end(), params.grid.begin() + 1, params.grid.end() - 1);
  return PrimitivePtr(new GridSample(std::move(params), std::move(shape)));
}

int64_t GridSample::fan_in() const {
  return static_cast<int64_t>(std::pow(2 * params_.filter.radius(), params_.grid.back()));
}

void GridSample::ComputeReference(TensorSpan inputs, int64_t first,
                                  std::span<double> values) const {
  const StencilBatch stencils(params_, shape(), inputs[1], nullptr, first, std::ssize(values));
  std::ranges::fill(values, 0);
  stencils.ForEachTap([&](const TapBatch& taps) { AccumulateTaps(taps, inputs[0], values); });
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (stencils.is_non_finite(i)) values[i] = 0;
  }
}

void GridSample::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                   std::span<double> errors) const {
  const FloatFormat& format = query.arithmetic.values;
  // The weights depend on the data, so a kernel may evaluate their cubic in the data's format.
  const double cubic =
      params_.filter.interpolation == Interpolation::kCubic ? 12 * format.roundoff : 0;
  const double relative_error = static_cast<double>(params_.grid.back()) *
                                (params_.filter.ComputeRelativeError(4, query.arithmetic) + cubic);
  const StencilBatch stencils(params_, shape(), query.inputs[1], &query, first, std::ssize(errors));
  TapStats stats(query, format, relative_error > 0, errors.size());
  stencils.ForEachTap([&](const TapBatch& taps) { stats.AddTaps(taps); });
  for (int64_t i = 0; i < std::ssize(errors); ++i) {
    const double range = stats.high[i] - stats.low[i];
    const double largest = SimdMax(stats.high[i], -stats.low[i]);
    double coordinate_error = stencils.error_fraction(i) * range;
    if (stats.interpolates)
      coordinate_error =
          CapError(coordinate_error, range, query.bound_kind) + SimdMin(largest, format.min_normal);
    errors[i] = stencils.is_non_finite(i) || std::isinf(largest)
                    ? GetUndefinedBound(query.bound_kind)
                    : SanitizeError(stats.errors[i] + coordinate_error + relative_error * largest,
                                    query.bound_kind);
  }
}

}  // namespace verifyop::core
