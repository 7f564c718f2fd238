#include "server/judge/quantized_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>

#include "absl/strings/str_format.h"
#include "engines/ops/kernel_constants.h"
#include "engines/ops/map.h"
#include "engines/ops/reduce.h"
#include "engines/program/random.h"
#include "engines/program/simulated_kernels.h"

namespace verifyop::core {
namespace {

// How the device rounded one value, which is in quantization steps.
struct QuantizedResult {
  bool is_off = false;
  double tie_distance = 0;  // Less the value's own error.
};

struct OffByOneCount {
  double total = 0;
  double off = 0;

  void Add(bool is_off) {
    ++total;
    off += is_off ? 1 : 0;
  }
  // Returns whether a kernel that errs with `probability` is this often off only by a rare chance.
  bool Exceeds(double probability) const {
    constexpr double kBinomialSigmaCount = 3;
    return off > total * probability + 1 +
                     kBinomialSigmaCount * std::sqrt(total * probability * (1 - probability));
  }
};

// Returns by how many steps a correct kernel may move a value before its final rounding.
double GetMaxPerturbation(const Program& program, const ProgramStep& quantizer) {
  // Frameworks do not say how an integer image is rounded after resizing, and some truncate.
  if (!AppliesFunction(program.steps()[quantizer.inputs[0]], ElementwiseFunction::kDiv)) return 1;
  // A fixed-point mean also rounds the offset between the two zero points to a whole step.
  const bool has_reduction = std::ranges::any_of(program.steps(), [](const ProgramStep& step) {
    return dynamic_cast<const Reduce*>(step.primitive.get()) != nullptr;
  });
  return has_reduction ? 2 * kDoubleRoundingError : kDoubleRoundingError;
}

// Returns a sample of the unsaturated results, by unrounded value. Equal values round in the same
// way, so each counts once.
std::map<double, QuantizedResult> SampleQuantizedResults(const ExpectedOutput& expectation,
                                                         const Tensor& actual,
                                                         const ProgramStep& quantizer) {
  constexpr int64_t kSampleSize = 1024;
  const Tensor& unrounded = expectation.reference().values[quantizer.inputs[0]];
  const Tensor& unrounded_errors = expectation.errors(quantizer.inputs[0]);
  const Tensor& quantized = expectation.reference().values[quantizer.result.step];
  const MapParams& params = dynamic_cast<const Map&>(*quantizer.primitive).params();
  const double zero_point = expectation.reference().values[quantizer.inputs[1]].At(0);
  std::map<double, QuantizedResult> results;
  for (int64_t i = 0; i < std::min(actual.size(), kSampleSize); ++i) {
    const int64_t index =
        actual.size() <= kSampleSize ? i : static_cast<int64_t>(SplitMix64(i + 1) % actual.size());
    const double value = unrounded.At(index);
    const double expected = expectation.values().At(index);
    const double storage_error = 4 * expectation.result_format().roundoff * std::abs(expected) +
                                 expectation.criteria().uncertainty.Evaluate(expected);
    const bool differs = std::abs(actual.At(index) - expected) > storage_error;
    const bool saturates =
        quantized.At(index) != std::rint(value) + zero_point &&
        (quantized.At(index) == params.alpha || quantized.At(index) == params.beta);
    if (!std::isfinite(value) || (saturates && !differs)) continue;
    const double tie_distance = 0.5 - std::abs(value - std::rint(value)) -
                                (unrounded_errors.present() ? unrounded_errors.At(index) : 0);
    // A value that is within its own error of a tie may round either way.
    results[value] = {differs && tie_distance > 0, tie_distance};
  }
  return results;
}

}  // namespace

std::optional<std::string> FindOffByOneFault(const ExpectedOutput& expectation,
                                             const Tensor& actual, const ProgramStep& quantizer) {
  const double perturbation = GetMaxPerturbation(expectation.reference().program, quantizer);
  OffByOneCount all;
  // The values too far from a tie for a second rounding to change them. Truncation changes all
  // that should round up, or away from zero, however few they are among the rest.
  std::array<OffByOneCount, 2> by_direction;
  OffByOneCount away_from_zero;
  for (const auto& [value, result] : SampleQuantizedResults(expectation, actual, quantizer)) {
    all.Add(result.is_off);
    if (result.tie_distance <= perturbation) continue;
    by_direction[std::rint(value) > value ? 1 : 0].Add(result.is_off);
    if (std::abs(std::rint(value)) > std::abs(value)) away_from_zero.Add(result.is_off);
  }
  if (all.Exceeds(perturbation)) {
    return absl::StrFormat(
        "%.0f%% of the distinct results are off by one quantization step, but rounding twice "
        "changes at most %.0f%%. Truncation changes about half.",
        100 * all.off / all.total, 100 * perturbation);
  }
  // Fixed-point activations round more often, which changes a few of these values too.
  constexpr double kMaxFarOffFraction = 0.125;
  for (const OffByOneCount& count : {by_direction[0], by_direction[1], away_from_zero}) {
    if (!count.Exceeds(kMaxFarOffFraction)) continue;
    return absl::StrFormat(
        "Of %.0f distinct results that are far from a tie and round in the same direction, %.0f "
        "are "
        "off by one quantization step. Rounding twice changes none of them.",
        count.total, count.off);
  }
  return std::nullopt;
}

}  // namespace verifyop::core
