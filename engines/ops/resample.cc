#include "engines/ops/resample.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "engines/ops/blend.h"

namespace verifyop::core {
namespace {

// Kernels compute coordinates in f32, whatever the tensors hold: they round the
// ratio, perhaps its reciprocal, a product and a sum.
constexpr double kCoordinateError = 4 * kF32.roundoff;

// Rounds `coordinate` to a multiple of 0.5 if it differs from one only by f64 rounding.
double SnapToHalfInteger(double coordinate) {
  const double half = std::rint(2 * coordinate) / 2;
  return std::abs(coordinate - half) < 1e-12 * (1 + std::abs(half)) ? half : coordinate;
}

double RoundCoordinate(double coordinate, NearestMode nearest) {
  switch (nearest) {
    case NearestMode::kFloor:
      return std::floor(coordinate);
    case NearestMode::kCeil:
      return std::ceil(coordinate);
    case NearestMode::kHalfDown:
      return std::ceil(coordinate - 0.5);
    case NearestMode::kHalfUp:
      break;
  }
  return std::floor(coordinate + 0.5);
}

int64_t ClampIndex(double input_index, int64_t input_size) {
  return static_cast<int64_t>(std::clamp(input_index, 0.0, static_cast<double>(input_size - 1)));
}

}  // namespace

absl::StatusOr<PrimitivePtr> Resample::Create(ResampleParams params) {
  const int64_t input_size = params.x[params.axis];
  const auto [size, step, pre_offset, post_offset] = params.sampling;
  if (size < 0 || (input_size == 0 && size > 0))
    return InvalidArgumentError("an axis of ", input_size, " cannot be resized to ", size);
  const double max_coordinate =
      (static_cast<double>(size) + std::abs(pre_offset)) * std::abs(step) + std::abs(post_offset);
  const bool in_range = max_coordinate < 0x1p52 && params.filter_scale >= 1 &&
                        params.filter_scale <= 4 * static_cast<double>(input_size);
  if (size > 0 && !in_range)
    return InvalidArgumentError("resizing an axis of ", input_size, " in steps of ", step, " from ",
                                post_offset, " overflows");
  if (size == 0) params.filter_scale = 1;
  Shape shape = params.x;
  shape[params.axis] = size;
  return PrimitivePtr(new Resample(std::move(params), std::move(shape)));
}

bool Resample::has_exact_coordinates() const {
  const auto [size, step, pre_offset, post_offset] = params_.sampling;
  int exponent = 0;
  return (step == 0 || std::frexp(step, &exponent) == 0.5) &&
         2 * post_offset == std::rint(2 * post_offset) &&
         std::max(size, params_.x[params_.axis]) < (1 << 20);
}

bool Resample::is_copy() const {
  return params_.options.filter.interpolation == Interpolation::kNearest && !params_.options.fill &&
         has_exact_coordinates();
}

int64_t Resample::fan_in() const {
  if (params_.options.filter.interpolation == Interpolation::kNearest) return 1;
  return static_cast<int64_t>(2 * params_.options.filter.radius() * params_.filter_scale);
}

// If `coordinate` is within `error` of the boundary between two input elements, either one is
// correct, provided that one of the usual f32 formulas selects it.
Resample::PositionTaps Resample::ComputeNearestTaps(int64_t position, double coordinate,
                                                    double error) const {
  const auto to_index = [&](double at) {
    return ClampIndex(RoundCoordinate(at, params_.options.nearest), params_.x[params_.axis]);
  };
  PositionTaps result = {
      .first_tap = taps_.size(),
      .tap_count = 1,
      .is_ambiguous = to_index(coordinate - error) != to_index(coordinate + error)};
  taps_.push_back({to_index(coordinate), 1});
  if (!result.is_ambiguous) return result;
  const auto [size, step, pre_offset, post_offset] = params_.sampling;
  const double p = static_cast<double>(position) + pre_offset;
  const double scale = kF32.Round(1 / step);
  for (const double product : {p * kF32.Round(step), p * kF32.Round(1 / scale), p / scale}) {
    for (const double at : {product + post_offset, kF32.Round(product + post_offset),
                            kF32.Round(kF32.Round(product) + kF32.Round(post_offset))}) {
      if (result.tap_count > 1 || !std::isfinite(at) || to_index(at) == to_index(coordinate))
        continue;
      taps_.push_back({to_index(at), 0});
      result.tap_count = 2;
      result.error_fraction = 1;
    }
  }
  return result;
}

Resample::PositionTaps Resample::ComputeTaps(int64_t position) const {
  const auto [size, step, pre_offset, post_offset] = params_.sampling;
  const ResampleOptions& options = params_.options;
  const int64_t input_size = params_.x[params_.axis];
  const double product = (static_cast<double>(position) + pre_offset) * step;
  const double coordinate = SnapToHalfInteger(product + post_offset);
  const double error =
      has_exact_coordinates()
          ? 0
          : std::min(kCoordinateError * (std::abs(product) + std::abs(post_offset)), 1.0);
  const double overshoot = std::max(-coordinate, coordinate - static_cast<double>(input_size - 1));
  const bool near_edge = options.fill && std::abs(overshoot) < error;
  if (options.fill && overshoot > 0) return {.is_ambiguous = near_edge};
  if (options.filter.interpolation == Interpolation::kNearest) {
    PositionTaps result = ComputeNearestTaps(position, coordinate, error);
    result.is_ambiguous |= near_edge;
    return result;
  }

  const size_t first_tap = taps_.size();
  // Include the elements at the edge of the filter's support, which kernels multiply by zero.
  const double support = options.filter.radius() * params_.filter_scale + std::max(error, 1e-6);
  double total = 0;
  for (auto input_index = static_cast<int64_t>(std::floor(coordinate - support)) + 1;
       static_cast<double>(input_index) < coordinate + support; ++input_index) {
    if (options.drops_outside && (input_index < 0 || input_index >= input_size)) continue;
    const double weight = options.filter.ComputeWeight(
        (static_cast<double>(input_index) - coordinate) / params_.filter_scale);
    taps_.push_back({std::clamp<int64_t>(input_index, 0, input_size - 1), weight});
    total += weight;
  }
  if (taps_.size() == first_tap) taps_.push_back({ClampIndex(coordinate, input_size), 0});
  for (Tap& tap : std::span(taps_).subspan(first_tap)) tap.weight /= total != 0 ? total : 1;
  return {first_tap, taps_.size() - first_tap, error * options.filter.slope(), near_edge};
}

// Consecutive output elements and their taps.
class Resample::OutputRun {
 public:
  OutputRun(const Resample& resample, int64_t first, size_t count)
      : resample_(resample),
        inner_(ElementCount(resample.params_.x, resample.params_.axis + 1)),
        count_(count),
        has_one_position_(first % inner_ + static_cast<int64_t>(count) <= inner_),
        positions_(has_one_position_ ? 1 : count),
        origins_(positions_.size()) {
    const ResampleParams& params = resample.params_;
    const int64_t size = params.sampling.size;
    std::call_once(resample.taps_once_, [&] {
      for (int64_t i = 0; i < size; ++i) resample.positions_.push_back(resample.ComputeTaps(i));
    });
    const int64_t inner = inner_;
    const int64_t outer_stride = params.x[params.axis] * inner;
    int64_t offset = first % inner_;
    int64_t position = first / inner_ % size;
    int64_t outer = first / inner_ / size;
    size_t max_tap_count = 0;
    for (size_t i = 0; i < positions_.size(); ++i) {
      positions_[i] = &resample.positions_[position];
      origins_[i] = outer * outer_stride + offset;
      max_tap_count = std::max(max_tap_count, positions_[i]->tap_count);
      if (++offset < inner) continue;
      offset = 0;
      if (++position < size) continue;
      position = 0;
      ++outer;
    }
    max_tap_count_ = max_tap_count;
  }

  const PositionTaps& position(size_t element) const {
    return *positions_[has_one_position_ ? 0 : element];
  }

  template <typename Visit>
  void ForEachTap(const Visit& visit) const {
    TapBatch taps(count_);
    taps.are_consecutive = has_one_position_;
    for (size_t tap_index = 0; tap_index < max_tap_count_; ++tap_index) {
      ForEachLane(std::ssize(positions_),
                  [tap_index, all_taps = resample_.taps_.data(), positions = positions_.data(),
                   origins = origins_.data(), inner = inner_, indices = taps.indices.data(),
                   weights = taps.weights.data()](int64_t i) {
                    const size_t has_tap = tap_index < positions[i]->tap_count ? 1 : 0;
                    const Tap& tap = all_taps[positions[i]->first_tap + has_tap * tap_index];
                    indices[i] = origins[i] + tap.input_index * inner;
                    weights[i] = static_cast<double>(static_cast<int>(has_tap)) * tap.weight;
                  });
      if (has_one_position_) std::ranges::fill(taps.weights, double{taps.weights[0]});
      visit(taps);
    }
  }

  // Makes `stats` cache the input elements that the taps span, if the taps are dense in them.
  void CacheInputsIfDense(TapStats& stats) const {
    // Only a filter's taps are in ascending order, and a fill value has none.
    if (has_one_position_ || !stats.interpolates || resample_.params_.options.fill) return;
    const int64_t count = std::ssize(origins_);
    const auto get_index = [taps = resample_.taps_.data(), positions = positions_.data(),
                            origins = origins_.data(), inner = inner_](int64_t i, bool is_last) {
      const size_t tap = positions[i]->first_tap + (is_last ? positions[i]->tap_count - 1 : 0);
      return static_cast<double>(origins[i] + taps[tap].input_index * inner);
    };
    const auto begin =
        static_cast<int64_t>(-MaxLanes(count, [=](int64_t i) { return -get_index(i, false); }));
    const auto end =
        static_cast<int64_t>(MaxLanes(count, [=](int64_t i) { return get_index(i, true); })) + 1;
    if (end - begin <= count * static_cast<int64_t>(max_tap_count_)) stats.CacheInputs(begin, end);
  }

 private:
  const Resample& resample_;
  int64_t inner_;
  size_t count_;
  bool has_one_position_;  // If so, the next two hold only the first element's entries.
  absl::FixedArray<const PositionTaps*, 16> positions_;
  absl::FixedArray<int64_t, 16> origins_;  // Input offset of index 0 on the axis, per element.
  size_t max_tap_count_ = 0;
};

// A run that stays at one position reads consecutive elements, which is far faster than a gather.
template <typename Visit>
void Resample::ForEachRun(int64_t first, std::span<double> values, const Visit& visit) const {
  constexpr int64_t kMinRunLength = 32;
  const int64_t inner = ElementCount(params_.x, params_.axis + 1);
  while (!values.empty()) {
    const int64_t count = inner < kMinRunLength
                              ? std::ssize(values)
                              : std::min<int64_t>(std::ssize(values), inner - first % inner);
    visit(OutputRun(*this, first, count), values.first(count));
    first += count;
    values = values.subspan(count);
  }
}

void Resample::ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const {
  const double fill = params_.options.fill.value_or(0);
  ForEachRun(first, values, [&](const OutputRun& run, std::span<double> part) {
    for (size_t i = 0; i < part.size(); ++i) part[i] = run.position(i).tap_count == 0 ? fill : 0;
    run.ForEachTap([&](const TapBatch& taps) { AccumulateTaps(taps, inputs[0], part); });
  });
}

void Resample::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                 std::span<double> errors) const {
  ForEachRun(first, errors, [&](const OutputRun& run, std::span<double> part) {
    ComputeRunErrorBound(query, run, part);
  });
}

void Resample::ComputeRunErrorBound(const ErrorQuery& query, const OutputRun& run,
                                    std::span<double> errors) const {
  const FloatFormat format = IsFloat(params_.dtype) ? query.arithmetic.values : kF64;
  const double relative_error =
      params_.options.filter.ComputeRelativeError(fan_in(), query.arithmetic);
  const bool interpolates = relative_error > 0;
  TapStats stats(query, format, interpolates, errors.size());
  run.CacheInputsIfDense(stats);
  run.ForEachTap([&](const TapBatch& taps) { stats.AddTaps(taps); });
  for (size_t i = 0; i < errors.size(); ++i) errors[i] = run.position(i).error_fraction;
  // Which outputs infinity and NaN reach depends on the kernel's interpolation formula.
  const double if_unbounded = interpolates ? GetUndefinedBound(query.bound_kind) : 0;
  ForEachLane(std::ssize(errors),
              [=, low = stats.low.data(), high = stats.high.data(),
               undefined = stats.undefined.data(), operands = stats.errors.data(),
               underflow = interpolates ? format.min_normal : 0](int64_t i) {
                const double largest = SimdMax(high[i], -low[i]);
                const double error = operands[i] + errors[i] * (high[i] - low[i]) +
                                     relative_error * largest + SimdMin(largest, underflow);
                errors[i] = error + undefined[i] <= kF64.max ? error : if_unbounded;
              });
  if (query.bound_kind != BoundKind::kUncapped && !params_.options.fill) return;
  for (size_t i = 0; i < errors.size(); ++i) {
    if (run.position(i).tap_count == 0) errors[i] = 0;
    if (run.position(i).is_ambiguous && query.bound_kind == BoundKind::kUncapped) errors[i] = kInf;
  }
}

}  // namespace verifyop::core
