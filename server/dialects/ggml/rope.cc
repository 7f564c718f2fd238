// ggml's rotary position embedding, including YaRN and M-RoPE (several positions per token).

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/ggml/tensors.h"
#include "server/dialects/steps/attention.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

enum RopeMode : uint8_t {
  kNormal = 0,
  kNeox = 2,
  kMulti = 8,
  kVision = 24,
  kInterleavedMulti = 40
};

// Computes the rotation angle of each element pair of each token.
struct RopeAngles {
  // Returns the section (which of the token's positions `pair` uses) and its frequency index.
  std::pair<int64_t, int64_t> GetSectionAndFrequencyIndex(int64_t pair) const {
    if (sections.empty()) return {0, pair};
    const int64_t sector = pair % std::reduce(sections.begin(), sections.end());
    if (mode == kInterleavedMulti)
      return {sector < 3 * sections[sector % 3] ? sector % 3 : 3, pair};
    int64_t section = 0;
    int64_t section_offset = sector;
    while (section_offset >= sections[section]) section_offset -= sections[section++];
    return {section, mode == kVision ? section_offset : pair};
  }

  // YaRN leaves high-frequency pairs unscaled, and ramps to `freq_scale` for low-frequency ones.
  double ComputeFrequencyScale(double pair) const {
    if (ext_factor == 0) return freq_scale;
    const double ramp = (pair - ramp_low) / std::max(0.001, ramp_high - ramp_low);
    return std::lerp(freq_scale, 1.0, ext_factor * (1 - std::clamp(ramp, 0.0, 1.0)));
  }

  double ComputeAngle(int64_t index, double ramp_shift = 0) const {
    const int64_t pair = index % pair_count;
    const auto [section, frequency_index] = GetSectionAndFrequencyIndex(pair);
    return positions[section * token_count + index / pair_count] *
           ComputeFrequencyScale(static_cast<double>(pair) + ramp_shift) *
           std::pow(freq_base, -2 * static_cast<double>(frequency_index) / n_dims) /
           (freq_factors.empty() ? 1 : freq_factors[pair]);
  }

  // Kernels compute the frequency in f32, as a power of a rounded ratio or by repeated
  // multiplication, so the error grows with the frequency index.
  double ComputeAngleErrorBound(int64_t index) const {
    const auto frequency_index =
        static_cast<double>(GetSectionAndFrequencyIndex(index % pair_count).second);
    const double exponent = 2 * frequency_index / n_dims * std::abs(std::log(freq_base));
    const double angle = ComputeAngle(index);
    return (8 + 2 * frequency_index + exponent) * kF32.roundoff * std::abs(angle) +
           std::abs(ComputeAngle(index, -ramp_error) - ComputeAngle(index, ramp_error)) / 2;
  }

  int64_t mode = kNormal;
  int64_t token_count = 0;
  int64_t pair_count = 0;
  double n_dims = 0;
  Floats positions;
  Floats freq_factors;
  Ints sections;
  double freq_base = 10000;
  double freq_scale = 1;
  double ext_factor = 0;
  double ramp_low = 0;
  double ramp_high = 0;
  double ramp_error = 0;  // Of each of the two bounds.
  double magnitude = 1;
};

void ReadYarn(const OpLowering& op, RopeAngles& angles) {
  angles.freq_base = op.GetFloat("freq_base");
  angles.freq_scale = op.GetFloat("freq_scale");
  angles.ext_factor = op.GetFloat("ext_factor");
  angles.magnitude = op.GetFloat("attn_factor");
  if (angles.ext_factor != 0) angles.magnitude *= 1 - 0.1 * std::log(angles.freq_scale);
  const auto compute_correction_dim = [&](std::string_view rotations_attribute) {
    const auto context_length = static_cast<double>(op.GetInt("n_ctx_orig"));
    return angles.n_dims *
           std::log(context_length / (op.GetFloat(rotations_attribute) * 2 * std::numbers::pi)) /
           (2 * std::log(angles.freq_base));
  };
  const double low = compute_correction_dim("beta_fast");
  const double high = compute_correction_dim("beta_slow");
  const bool truncates = op.GetFlag("truncate");
  angles.ramp_low = std::max(0.0, truncates ? std::floor(low) : low);
  angles.ramp_high = std::min(angles.n_dims - 1, truncates ? std::ceil(high) : high);
  // Bounds that are not whole numbers have the error of f32 logarithms.
  if (!truncates && angles.ext_factor != 0)
    angles.ramp_error = 4 * kF32.roundoff * std::max(angles.ramp_low, angles.ramp_high);
}

absl::StatusOr<RopeAngles> ReadAngles(OpLowering& op, const Shape& x) {
  RopeAngles angles = {.mode = op.GetInt("mode"), .token_count = x[1]};
  const bool has_sections = op.HasAttribute("sections");
  if (has_sections
          ? angles.mode != kMulti && angles.mode != kVision && angles.mode != kInterleavedMulti
          : angles.mode != kNormal && angles.mode != kNeox)
    return op.InvalidAttributeError("mode",
                                    has_sections ? "it must be 8, 24 or 40" : "it must be 0 or 2");
  ABSL_ASSIGN_OR_RETURN(const int64_t n_dims, op.GetSize("n_dims", 2));
  angles.n_dims = static_cast<double>(n_dims);
  angles.pair_count = angles.mode == kVision ? n_dims : n_dims / 2;
  if (n_dims % 2 != 0 || 2 * angles.pair_count > x[3])
    return op.InvalidAttributeError("n_dims",
                                    "it must be even, and fit the rows of " + op.DescribeInput(0));
  if (has_sections) {
    ABSL_ASSIGN_OR_RETURN(angles.sections, op.ResolvePerAxis("sections", 4, 0));
    if (std::ranges::max(angles.sections) == 0)
      return op.InvalidAttributeError("sections", "at least one size must be positive");
  }
  ABSL_ASSIGN_OR_RETURN(angles.positions, op.ReadInputFloats(1));
  if (std::ssize(angles.positions) != angles.token_count * (has_sections ? 4 : 1))
    return InvalidArgumentError(op.DescribeInput(1), " must have ", has_sections ? 4 : 1,
                                " position(s) for each of the ", angles.token_count,
                                " tokens of inputs[0]");
  if (op.input(2).present()) {
    ABSL_ASSIGN_OR_RETURN(angles.freq_factors, op.ReadInputFloats(2));
    if (std::ssize(angles.freq_factors) < angles.pair_count)
      return InvalidArgumentError(op.DescribeInput(2), " needs a factor for each of ",
                                  angles.pair_count, " pairs");
  }
  if (op.HasAttribute("freq_base")) ReadYarn(op, angles);
  return angles;
}

// inputs[0] has the shape [batch, tokens, heads, head size]. Its first n_offs columns are not
// rotated. `direction` is 1, or -1 for the inverse rotation.
LoweringResult LowerRope(OpLowering& op, double direction) {
  ABSL_ASSIGN_OR_RETURN(const Value x, ggml::ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(const int64_t offset, op.GetSize("n_offs", 0));
  if (offset % 2 != 0 || offset > x.shape[3])
    return op.InvalidAttributeError("n_offs",
                                    "it must be even, and fit the rows of " + op.DescribeInput(0));
  std::vector<Value> parts = {x};
  if (offset > 0) {
    ABSL_ASSIGN_OR_RETURN(parts, SplitAlong(op, x, 3, {offset, x.shape[3] - offset}));
  }
  ABSL_ASSIGN_OR_RETURN(const RopeAngles angles, ReadAngles(op, parts.back().shape));
  const Shape shape = {angles.token_count, 1, angles.pair_count};
  ABSL_ASSIGN_OR_RETURN(const Value error,
                        AddLazyConstant(op, shape, DType::kF32, [angles](int64_t index) {
                          return std::abs(angles.magnitude) *
                                 (angles.ComputeAngleErrorBound(index) + 8 * kF32.roundoff);
                        }));
  const auto make_table = [&](double (*trig_function)(double)) -> absl::StatusOr<Value> {
    ABSL_ASSIGN_OR_RETURN(
        const Value exact, AddLazyConstant(op, shape, DType::kF64, [=](int64_t index) {
          return angles.magnitude * trig_function(direction * angles.ComputeAngle(index));
        }));
    return AllowAbsoluteError(op, exact, error);
  };
  ABSL_ASSIGN_OR_RETURN(const Value cos, make_table([](double angle) { return std::cos(angle); }));
  ABSL_ASSIGN_OR_RETURN(const Value sin, make_table([](double angle) { return std::sin(angle); }));
  ABSL_ASSIGN_OR_RETURN(parts.back(), ApplyRotaryEmbedding(op, parts.back(), cos, sin,
                                                           /*interleaved=*/angles.mode == kNormal));
  return offset > 0 ? ConcatAlong(op, parts, 3) : parts.back();
}

}  // namespace

OpTable MakeGgmlRopeOps() {
  const AttributeDef dims = {"n_dims", kInt, kRequired};
  const AttributeDefs basic_attributes = {dims, {"mode", kInt, 0}};
  const AttributeDefs multi = {dims, {"sections", kInts, kRequired}, {"mode", kInt, 8}};
  const AttributeDefs yarn = {{"n_ctx_orig", kInt, 0},    {"freq_base", kFloat, 10000},
                              {"freq_scale", kFloat, 1},  {"ext_factor", kFloat, 0},
                              {"attn_factor", kFloat, 1}, {"beta_fast", kFloat, 0},
                              {"beta_slow", kFloat, 0},   {"truncate", kFlag, true}};
  const auto forward = [](OpLowering& op) { return LowerRope(op, 1); };
  const auto inverse = [](OpLowering& op) { return LowerRope(op, -1); };
  return WithAttributes({{"rope", {"a", "b"}, basic_attributes, forward},
                         {"rope_ext", {"a", "b", "c?"}, basic_attributes + yarn, forward},
                         {"rope_ext_back", {"a", "b", "c?"}, basic_attributes + yarn, inverse},
                         {"rope_multi", {"a", "b", "c?"}, multi + yarn, forward},
                         {"rope_multi_back", {"a", "b", "c?"}, multi + yarn, inverse}},
                        {{"n_offs", kInt, 0}});
}

}  // namespace verifyop::core
