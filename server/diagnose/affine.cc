// SCALE and OFFSET: the reference times, or plus, a constant: overall, or for each slice.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "engines/blocks.h"
#include "engines/ops/rounding.h"
#include "engines/program/audit.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/judge/simulated_output.h"

namespace verifyop::core {
namespace {

// The weighted least-squares c in: error = c * basis.
class LineFit {
 public:
  void Add(double error, double basis, double allowed) {
    const double e = error / allowed;
    const double b = basis / allowed;
    if (!std::isfinite(e * b)) return;
    ++count_;
    errors_ += e * e;
    products_ += e * b;
    bases_ += b * b;
  }
  double constant() const { return bases_ > 0 ? products_ / bases_ : 0; }
  // Energy, in allowances squared.
  double explained() const { return constant() * products_; }
  double total() const { return errors_; }

  double mean_residual() const { return (total() - explained()) / count_; }

 private:
  double count_ = 0;
  double errors_ = 0;
  double products_ = 0;
  double bases_ = 0;
};

// Partitions the output into slices by the axes [first, end). An empty range gives one slice.
struct AxisSlicing {
  AxisSlicing(const Shape& shape, size_t first, size_t end)
      : first(first),
        end(end),
        inner(ElementCount(shape, end)),
        count(ElementCount(shape, first) / inner),
        slice_size(ElementCount(shape) / count) {}
  // Partitions `size` elements in flat order into the lanes of a vector of `width`.
  AxisSlicing(int64_t size, int64_t width)
      : inner(1), count(width), slice_size(size / width), is_lanes(true) {}

  int64_t GetSliceIndex(int64_t index) const { return count == 1 ? 0 : index / inner % count; }
  int64_t GetFlatIndex(int64_t slice, int64_t offset_in_slice) const {
    return (offset_in_slice / inner * count + slice) * inner + offset_in_slice % inner;
  }

  size_t first = 0;
  size_t end = 0;
  int64_t inner;
  int64_t count;
  int64_t slice_size;
  bool is_lanes = false;
};

class AffineSearch {
 public:
  AffineSearch(DiagnosisContext& context, FindingKind kind)
      : context_(context),
        kind_(kind),
        is_scale_(kind == FindingKind::kScale),
        unrounded_(context.expected()) {
    const ProgramStep* quantizer = FindOutputQuantizer(context.program(), context.output());
    if (quantizer == nullptr || IsFloat(context.output().dtype)) return;
    const Tensor& zero_points = context.values()[quantizer->inputs[1]];
    if (zero_points.size() != 1) return;
    origin_ = zero_points.At(0);
    unrounded_ = MapElements(context.values()[quantizer->inputs[0]],
                             [origin = origin_](double x) { return x + origin; });
    quantized_range_ = GetIntegerRange(quantizer->result.dtype);
  }

  // Returns the residual energy of the fit in the slice that contains the worst element.
  double ComputeResidual(const AxisSlicing& slicing) const {
    const LineFit fit =
        FitSlice(slicing, slicing.GetSliceIndex(context_.failing_indices()[0]), 256);
    return fit.total() - fit.explained();
  }

  void TrySlicing(const AxisSlicing& slicing) {
    const LineFit initial_fit =
        FitSlice(slicing, slicing.GetSliceIndex(context_.failing_indices()[0]), 24);
    if (!(initial_fit.explained() > initial_fit.total() / 2)) return;

    const int64_t sample_size = slicing.count == 1 ? 4096 : 256;
    if (!context_.budget().TryConsume(
            30 * static_cast<double>(slicing.count * std::min(sample_size, slicing.slice_size))))
      return;
    Floats constants(slicing.count);
    Ints affected;
    for (int64_t slice = 0; slice < slicing.count; ++slice) {
      const LineFit fit = FitSlice(slicing, slice, sample_size);
      if (fit.explained() < std::max(1.0, fit.total() / 2)) continue;
      // Scale the residual limit with the fitted factor. Otherwise any small output would fit.
      if (is_scale_ &&
          fit.mean_residual() + 1e-9 > kPredictionToleranceFactor * std::pow(1 + fit.constant(), 2))
        return;
      constants[slice] = fit.constant();
      affected.push_back(slice);
    }
    if (std::ranges::none_of(constants, [&](double c) { return IsBeyondRounding(c); })) return;

    const Tensor predicted = TransformLazily(unrounded_, [&](int64_t index, double y) {
      const double value = y + constants[slicing.GetSliceIndex(index)] * GetBasis(y);
      if (!quantized_range_) return value;
      return std::clamp(std::rint(value), quantized_range_->lowest, quantized_range_->highest);
    });
    const int fitted_count = static_cast<int>(affected.size());
    if (const auto fit = context_.TestHypothesis(
            {.predicted = predicted, .fitted_parameter_count = fitted_count})) {
      context_.AddExplanation({MakeFinding(slicing, affected, constants), *fit, 1 + fitted_count});
    }
  }

 private:
  double GetBasis(double y) const { return is_scale_ ? y - origin_ : 1; }

  LineFit FitSlice(const AxisSlicing& slicing, int64_t slice, int64_t max_samples) const {
    // An exact operator has zero allowances, but the weights must be finite.
    const double min_allowance =
        quantized_range_
            ? 1
            : context_.judgement().check_result.comparison.rms * kF32.roundoff + kF64.min_normal;
    LineFit fit;
    for (const int64_t offset_in_slice : SampleElementIndices({slicing.slice_size}, max_samples)) {
      const int64_t index = slicing.GetFlatIndex(slice, offset_in_slice);
      const double y = unrounded_.At(index);
      const double actual = context_.actual().At(index);
      // A saturated element does not show the constant.
      if (quantized_range_ &&
          (actual == quantized_range_->lowest || actual == quantized_range_->highest))
        continue;
      fit.Add(actual - y, GetBasis(y), std::max(context_.allowance().At(index), min_allowance));
    }
    return fit;
  }

  // Returns whether `constant` is too large for lower precision to explain. Rounding one weight
  // scales every result that uses it, so a small constant is not a fault.
  bool IsBeyondRounding(double constant) const {
    const OutputJudgement& judgement = context_.judgement();
    if (judgement.verdict == Verdict::kMismatch) return constant != 0;
    return std::abs(constant) >
           4 * kF16.roundoff * (is_scale_ ? 1 : judgement.check_result.comparison.rms);
  }

  Finding MakeFinding(const AxisSlicing& slicing, const Ints& affected,
                      const Floats& constants) const {
    Floats reported;
    for (const int64_t slice : affected) reported.push_back(constants[slice] + (is_scale_ ? 1 : 0));
    const auto [min_value, max_value] = std::ranges::minmax(reported);
    const std::string min_text = absl::StrFormat("%.5g", min_value);
    const bool all_equal = min_text == absl::StrFormat("%.5g", max_value);
    Finding finding = {.kind = kind_};
    finding.summary = absl::StrCat(
        "The output is the reference ", is_scale_ ? "times " : "plus ",
        all_equal ? min_text : absl::StrFormat("a constant from %s to %.5g", min_text, max_value));
    if (slicing.is_lanes) {
      absl::StrAppend(&finding.summary, " in lane ", absl::StrJoin(affected, ", "), " of every ",
                      slicing.count, " elements");
    } else if (slicing.end - slicing.first > 1) {
      absl::StrAppend(&finding.summary, " at ", affected.size(), " of the ", slicing.count,
                      " positions of axes ", slicing.first, " to ", slicing.end - 1,
                      AreAllOnBorder(slicing, affected) ? ", all on the border" : "");
    } else if (slicing.count > 1) {
      absl::StrAppend(&finding.summary,
                      std::ssize(affected) == slicing.count
                          ? " for each " + GetAxisIndexName(context_, slicing.first)
                          : " at " + DescribeSlices(context_, slicing.first, affected));
    }
    finding.summary += ".";
    constexpr size_t kMaxListedSlices = 64;
    reported.resize(std::min(reported.size(), kMaxListedSlices));
    finding.parameters[is_scale_ ? "scale" : "offset"] =
        slicing.count == 1 ? Attribute(min_value) : Attribute(reported);
    if (slicing.count > 1) {
      finding.parameters[slicing.is_lanes ? "period" : "axis"] =
          slicing.is_lanes ? slicing.count : static_cast<int64_t>(slicing.first);
      finding.parameters["indices"] =
          Ints(affected.begin(), affected.begin() + std::ssize(reported));
    }
    return finding;
  }

  bool AreAllOnBorder(const AxisSlicing& slicing, const Ints& affected) const {
    const Shape sizes(context_.shape().begin() + static_cast<int64_t>(slicing.first),
                      context_.shape().begin() + static_cast<int64_t>(slicing.end));
    return std::ranges::all_of(affected, [&](int64_t slice) {
      const Shape position = Unravel(slice, sizes);
      return !std::ranges::equal(position, sizes, [](int64_t i, int64_t size) {
        return std::min(i, size - 1 - i) >= (size + 3) / 4;
      });
    });
  }

  DiagnosisContext& context_;
  FindingKind kind_;
  bool is_scale_;
  Tensor unrounded_;  // The reference, before any quantization rounds it.
  // For a quantized output, its zero point and the range at which it saturates.
  double origin_ = 0;
  std::optional<IntegerRange> quantized_range_;
};

// Both a scale and an offset can fit a nearly constant reference. Skips the clearly worse fit.
void TryScaleAndOffset(DiagnosisContext& context, const AxisSlicing& slicing) {
  constexpr int64_t kMinSliceSize = 4;
  constexpr double kMaxResidualRatio = 1.25;
  if (slicing.slice_size < kMinSliceSize || context.failing_indices().empty()) return;
  AffineSearch scale(context, FindingKind::kScale);
  AffineSearch offset(context, FindingKind::kOffset);
  const double scale_residual = scale.ComputeResidual(slicing) + 1e-3;
  const double offset_residual = offset.ComputeResidual(slicing) + 1e-3;
  if (!(scale_residual > kMaxResidualRatio * offset_residual)) scale.TrySlicing(slicing);
  if (!(offset_residual > kMaxResidualRatio * scale_residual)) offset.TrySlicing(slicing);
}

// Fits a few distinct scale factors. A wrong divisor scales edges by one constant and corners by
// another, and a single image has too few elements to fit each position.
void TryDiscreteScales(DiagnosisContext& context) {
  constexpr size_t kMaxScales = 4;
  constexpr double kScaleTolerance = 4 * kF16.roundoff;
  // On smooth data, any neighbouring value would pass as a scale of a few percent.
  constexpr double kMinScaleChange = 0.1;
  Floats scales;
  for (const int64_t index : context.failing_indices()) {
    const double scale = context.actual().At(index) / context.expected().At(index);
    if (!(scale > 0) || std::isinf(scale) || std::abs(scale - 1) < kMinScaleChange) return;
    if (std::ranges::none_of(
            scales, [&](double known) { return std::abs(scale / known - 1) < kScaleTolerance; }))
      scales.push_back(scale);
  }
  if (scales.size() > kMaxScales || 2 * scales.size() > context.failing_indices().size()) return;
  const Tensor predicted = TransformLazily(context.expected(), [&](int64_t index, double y) {
    if (context.failure_mask()[index] == 0) return y;
    return y * std::ranges::min(scales, {}, [&](double scale) {
             return std::abs(scale * y - context.actual().At(index));
           });
  });
  const int fitted_count = static_cast<int>(scales.size());
  const std::optional<PredictionFit> fit =
      context.TestHypothesis({.predicted = predicted, .fitted_parameter_count = fitted_count});
  if (!IsExact(fit)) return;
  const int64_t first =
      std::ranges::find(context.failure_mask(), 1) - context.failure_mask().begin();
  context.AddExplanation(
      {{FindingKind::kScale,
        absl::StrCat("The output is the reference times ", absl::StrJoin(scales, " or "), " at ",
                     context.failure_count(), " elements, the first at ",
                     ToString(Unravel(first, context.shape())), ", and right elsewhere."),
        {{"scale", scales}, {"count", context.failure_count()}}},
       *fit,
       1 + fitted_count});
}

}  // namespace

void ExplainByScaleOrOffset(DiagnosisContext& context) {
  TryScaleAndOffset(context, {context.shape(), 0, 0});
}

// Fits a constant per channel, row, column, vector lane or spatial position (a wrong border
// divisor).
void ExplainBySliceScaleOrOffset(DiagnosisContext& context) {
  const Shape& shape = context.shape();
  const size_t rank = shape.size();
  std::vector<AxisSlicing> slicings;
  slicings.reserve(rank + 8);
  for (size_t axis = 0; axis < rank; ++axis) slicings.emplace_back(shape, axis, axis + 1);
  if (rank > 3)
    slicings.insert(slicings.end(), {{shape, 0, 2}, {shape, 2, rank}, {shape, 1, rank - 1}});
  for (const int64_t width : {2, 4, 8, 16, 32})
    slicings.emplace_back(context.expected().size(), width);
  // Of two partitions that fit, the coarser one is the fault.
  std::ranges::stable_sort(slicings, {}, &AxisSlicing::count);
  for (const AxisSlicing& slicing : slicings) {
    if (slicing.count > 1 && !context.HasExactExplanation()) TryScaleAndOffset(context, slicing);
  }
  if (!context.HasExactExplanation() && context.judgement().verdict == Verdict::kMismatch &&
      context.failure_count() < context.actual().size())
    TryDiscreteScales(context);
}

}  // namespace verifyop::core
