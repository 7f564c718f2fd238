#include "engines/ops/roi_pool.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "engines/cancellation.h"
#include "engines/ops/rounding.h"

namespace verifyop::core {
namespace {

struct RoiTap {
  int64_t index;
  double weight;
};

// The pixels that one bin reads along one axis.
struct RoiAxisTaps {
  std::vector<RoiTap> taps;
  double sample_count = 1;
  bool has_outside_sample = false;  // Such a sample is zero.
};

// The extent of a region along one axis, after scaling.
struct RoiInterval {
  double start;
  double end;
  double grid_extent;  // The extent that determines an adaptive sample count.
};

RoiAxisTaps ListAlignedTaps(const RoiPoolParams& params, RoiInterval roi, int64_t bin,
                            int64_t bin_count, int64_t size) {
  const auto get_bin_size = [&](double extent) {
    return (params.half_pixel ? extent : std::max(extent, 1.0)) / static_cast<double>(bin_count);
  };
  const double bin_size = get_bin_size(roi.end - roi.start);
  const double count = params.sampling_ratio > 0 ? static_cast<double>(params.sampling_ratio)
                                                 : std::ceil(get_bin_size(roi.grid_extent));
  if (!(count > 0)) return {};
  const double step = bin_size / count;
  const double origin =
      roi.start - (params.half_pixel ? 0.5 : 0) + static_cast<double>(bin) * bin_size + step / 2;
  const auto limit = static_cast<double>(size);
  // An adaptive grid may be far larger than the image. Its samples are over half a pixel apart.
  const bool skips = params.sampling_ratio == 0 && count > 1;
  const double first = skips ? std::clamp(std::floor((-1 - origin) / step), 0.0, count) : 0;
  const double visited = skips ? std::min(count - first, 2 * limit + 4) : count;
  RoiAxisTaps result = {.sample_count = count, .has_outside_sample = visited < count};
  for (int64_t i = 0; i < static_cast<int64_t>(visited); ++i) {
    const double position = origin + (first + static_cast<double>(i)) * step;
    if (!(position >= -1 && position <= limit)) {
      result.has_outside_sample = true;
      continue;
    }
    const double clamped = std::clamp(position, 0.0, limit - 1);
    const auto low = static_cast<int64_t>(clamped);
    const double fraction = clamped - std::floor(clamped);
    result.taps.insert(result.taps.end(),
                       {{low, 1 - fraction}, {std::min(low + 1, size - 1), fraction}});
  }
  return result;
}

// `slack` widens the bin, because its borders are computed in floating point.
RoiAxisTaps ListWholePixelTaps(RoiInterval roi, int64_t bin, int64_t bin_count, int64_t size,
                               double slack) {
  const double start = std::round(roi.start);
  const double extent = std::max(std::round(roi.end) - start + 1, 1.0);
  const auto get_border = [&](int64_t index) {
    return extent * static_cast<double>(index) / static_cast<double>(bin_count);
  };
  const auto clamp_index = [&](double index) {
    return static_cast<int64_t>(std::clamp(start + index, 0.0, static_cast<double>(size)));
  };
  const int64_t end = clamp_index(std::ceil(get_border(bin + 1) * (1 + slack)));
  RoiAxisTaps result;
  for (int64_t i = clamp_index(std::floor(get_border(bin) * (1 - slack))); i < end; ++i)
    result.taps.push_back({i, 1});
  return result;
}

struct RoiTerms {
  std::vector<double> weighted_pixels;
  double result;  // Their sum or maximum.
  double slope;   // Bounds the change of `result` when each sample moves on its own by one pixel.
};

// One element of the result.
class RoiBin {
 public:
  // The corners as x1, y1, x2, y2.
  using Corners = std::array<double, 4>;

  // Returns nullopt if the element is undefined.
  static std::optional<RoiBin> Create(const RoiPoolParams& params, TensorSpan inputs,
                                      const Shape& coordinates) {
    Corners corners;
    inputs[1].Read(4 * coordinates[0], corners);
    for (double& corner : corners) corner *= params.spatial_scale;
    const double batch = inputs[2].At(coordinates[0]);
    const auto is_in_range = [](double corner) { return std::abs(corner) <= kF32.max; };
    if (!(batch >= 0 && batch < static_cast<double>(params.x[0])) ||
        !std::ranges::all_of(corners, is_in_range))
      return std::nullopt;
    return RoiBin(params, coordinates, corners, static_cast<int64_t>(batch));
  }

  const Corners& corners() const { return corners_; }

  // If a kernel computes the region's extents in `format` without error, makes ReadTerms() keep
  // their sample counts when the corners move.
  void FixSampleCountsIfExact(const FloatFormat& format) {
    const auto is_exact = [&](double x) { return format.Round(x) == x; };
    for (const size_t axis : {0, 1}) {
      const double start = corners_[axis];
      const double end = corners_[axis + 2];
      has_fixed_count_[axis] = std::ranges::all_of(
          std::array{start, end, start - 0.5, end - 0.5, end - start}, is_exact);
    }
  }

  // Reads `image` for the region `corners`.
  RoiTerms ReadTerms(const Tensor& image, const Corners& corners, double slack = 0) const {
    const RoiAxisTaps rows = ListTaps(GetInterval(corners, 1), 2, params_.height, slack);
    const RoiAxisTaps columns = ListTaps(GetInterval(corners, 0), 3, params_.width, slack);
    const bool is_mean = params_.pooling == RoiPooling::kAlignedMean;
    const double divisor = is_mean ? rows.sample_count * columns.sample_count : 1;
    std::vector<double> terms;
    terms.reserve(rows.taps.size() * columns.taps.size() + 1);
    double lowest = kInf;
    double highest = -kInf;
    for (const RoiTap& row : rows.taps) {
      for (const RoiTap& column : columns.taps) {
        const double pixel = image.At(plane_ + row.index * params_.x[3] + column.index);
        terms.push_back(row.weight * column.weight * pixel / divisor);
        lowest = std::min(lowest, pixel);
        highest = std::max(highest, pixel);
      }
    }
    CountWork(std::ssize(terms) + std::ssize(rows.taps) + std::ssize(columns.taps));
    if (terms.empty() || rows.has_outside_sample || columns.has_outside_sample) terms.push_back(0);
    const double result = is_mean ? ComputeSum(terms) : ComputeMax(terms);
    const double slope =
        is_mean ? (highest - lowest) / std::sqrt(divisor) : std::max(highest, -lowest);
    return {std::move(terms), result, std::max(slope, 0.0)};
  }

 private:
  RoiBin(const RoiPoolParams& params, const Shape& coordinates, const Corners& corners,
         int64_t batch)
      : params_(params),
        coordinates_(coordinates),
        corners_(corners),
        plane_((batch * params.x[1] + coordinates[1]) * params.x[2] * params.x[3]) {}

  RoiInterval GetInterval(const Corners& corners, size_t axis) const {
    const Corners& grid_corners = has_fixed_count_[axis] ? corners_ : corners;
    return {corners[axis], corners[axis + 2], grid_corners[axis + 2] - grid_corners[axis]};
  }

  RoiAxisTaps ListTaps(RoiInterval roi, size_t axis, int64_t bin_count, double slack) const {
    return params_.pooling == RoiPooling::kMax
               ? ListWholePixelTaps(roi, coordinates_[axis], bin_count, params_.x[axis], slack)
               : ListAlignedTaps(params_, roi, coordinates_[axis], bin_count, params_.x[axis]);
  }

  const RoiPoolParams& params_;
  Shape coordinates_;
  Corners corners_;
  int64_t plane_;
  std::array<bool, 2> has_fixed_count_ = {};  // For x and y.
};

// Returns how far the result `y` moves when the corners move by `errors`. Trying the ends of their
// intervals also covers a sample that leaves the image, and a change of the sample count.
double ComputeRoiCornerError(const RoiBin& bin, const Tensor& image, double y,
                             const RoiBin::Corners& errors) {
  double total = 0;
  for (const size_t axis : {0, 1}) {
    double largest = 0;
    for (const int signs : {0, 1, 2, 3}) {
      RoiBin::Corners moved = bin.corners();
      moved[axis] += (signs & 1) != 0 ? errors[axis] : -errors[axis];
      moved[axis + 2] += (signs & 2) != 0 ? errors[axis + 2] : -errors[axis + 2];
      largest = std::max(largest, std::abs(bin.ReadTerms(image, moved).result - y));
    }
    total += largest;
  }
  return total;
}

}  // namespace

absl::StatusOr<PrimitivePtr> RoiPool::Create(RoiPoolParams params) {
  constexpr int64_t kMaxSamplingRatio = 1024;
  if (params.x.size() != 4 || params.x[2] == 0 || params.x[3] == 0) {
    return InvalidArgumentError("the image has shape ", ToString(params.x),
                                ", but must be [N, C, H, W] with at least one pixel");
  }
  if (params.sampling_ratio < 0 || params.sampling_ratio > kMaxSamplingRatio) {
    return InvalidArgumentError("sampling_ratio is ", params.sampling_ratio,
                                ", but must be from 0 to ", kMaxSamplingRatio);
  }
  Shape shape = {params.roi_count, params.x[1], params.height, params.width};
  return PrimitivePtr(new RoiPool(std::move(params), std::move(shape)));
}

// The regions are not known yet, so this assumes that each covers the image.
int64_t RoiPool::fan_in() const {
  if (params_.sampling_ratio > 0) return 4 * params_.sampling_ratio * params_.sampling_ratio + 1;
  return 4 * (params_.x[2] / params_.height + 2) * (params_.x[3] / params_.width + 2);
}

void RoiPool::ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const {
  for (double& value : values) {
    const std::optional bin = RoiBin::Create(params_, inputs, Unravel(first++, shape()));
    value = bin ? bin->ReadTerms(inputs[0], bin->corners()).result : 0;
  }
}

void RoiPool::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                std::span<double> errors) const {
  const FloatFormat& format = query.arithmetic.values;
  // Coordinates are computed in f32 unless all arithmetic has 16 bits.
  const double coordinate_roundoff = std::max(query.arithmetic.sums.roundoff, kF32.roundoff);
  const bool is_aligned = params_.pooling != RoiPooling::kMax;
  for (double& error : errors) {
    const Shape coordinates = Unravel(first++, shape());
    std::optional bin = RoiBin::Create(params_, query.inputs, coordinates);
    error = GetUndefinedBound(query.bound_kind);
    if (!bin) continue;
    if (!query.input_errors[1].present()) bin->FixSampleCountsIfExact(format);
    const RoiBin::Corners& corners = bin->corners();
    const auto [terms, y, slope] = bin->ReadTerms(query.inputs[0], corners);
    if (!std::isfinite(y)) continue;

    RoiBin::Corners corner_errors;
    ReadOrZero(query.input_errors[1], 4 * coordinates[0], corner_errors);
    for (size_t i = 0; i < corners.size(); ++i) {
      const double given = query.inputs[1].At(4 * coordinates[0] + static_cast<int64_t>(i));
      const double reach = std::max({std::abs(corners[i]), std::abs(corners[i ^ 2]), 1.0});
      corner_errors[i] = std::abs(params_.spatial_scale) *
                             ComputeOperandError(given, query.input_errors[1].present(),
                                                 corner_errors[i], format) +
                         (is_aligned ? 4 * coordinate_roundoff * reach
                                     : std::abs(format.Round(corners[i]) - corners[i]));
    }
    error = is_aligned ? slope * ComputeMax(corner_errors) : 0;
    if (!query.result.present())
      error = std::max(error, ComputeRoiCornerError(*bin, query.inputs[0], y, corner_errors));
    if (!is_aligned) {
      const double slack = 4 * coordinate_roundoff;
      error += std::abs(bin->ReadTerms(query.inputs[0], corners, slack).result - y);
    } else if (params_.pooling == RoiPooling::kAlignedMean) {
      error +=
          ComputePlainSumError(terms, query.arithmetic, query.bound_kind,
                               MakeSumErrorEstimate(query, std::ssize(terms), query.arithmetic)) +
          4 * format.roundoff * std::sqrt(Dot(terms, terms));
    }
    error += (is_aligned ? 4 : 1) * format.roundoff * std::abs(y);
    if (query.input_errors[0].present())
      error += bin->ReadTerms(query.input_errors[0], corners).result;
    error = SanitizeError(error, query.bound_kind);
  }
}

}  // namespace verifyop::core
