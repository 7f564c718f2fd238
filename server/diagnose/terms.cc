// TERMS: the sum with terms dropped: a channel, a tap or the remainder of a vector loop.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engines/ops/sum_of_products.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/diagnose/rerun.h"

namespace verifyop::core {
namespace {

using WeightIndex = SumOfProducts::WeightPosition;

// One output element's error and terms, in units of its allowance.
struct ElementTerms {
  double error = 0;
  std::vector<WeightIndex> taps;  // Of the first channel.
  std::vector<double> terms;      // Tap by tap.
};

// Numbers the terms of a sum, so that the dropped terms are a single number or a suffix.
struct TermNumbering {
  int64_t count = 0;
  // A term's number is group * group_stride + channel * channel_stride + get_tap_offset(tap).
  int64_t group_stride = 0;
  int64_t channel_stride = 0;
  std::function<int64_t(int64_t)> get_tap_offset = [](int64_t /*tap*/) { return int64_t{0}; };
  // Describe dropping one number, and all numbers from it on. Either may be null.
  std::function<std::string(int64_t)> describe_single;
  std::function<std::string(int64_t)> describe_tail;
  std::string parameter;

  int64_t GetTermNumber(const WeightIndex& weight_index) const {
    return weight_index.group * group_stride + weight_index.channel * channel_stride +
           get_tap_offset(weight_index.tap);
  }
};

std::vector<TermNumbering> ListTermNumberings(const Shape& kernel, int64_t channels,
                                              int64_t groups) {
  const int64_t taps = ElementCount(kernel);
  const std::string channel = kernel.empty() ? "inner index " : "input channel ";
  const std::string group_suffix = groups > 1 ? " of each group" : "";
  const auto describe_tap = [=](int64_t tap) {
    return "kernel tap " + ToString(Unravel(tap, kernel));
  };
  const auto describe_last_terms = [=](const char* order) {
    return [=](int64_t first) {
      return absl::StrCat("the last ", channels * taps - first, " of the ", channels * taps,
                          " terms, counted ", order);
    };
  };
  std::vector<TermNumbering> numberings;
  if (channels > 1) {
    numberings.push_back(
        {.count = channels,
         .channel_stride = 1,
         .describe_single = [=](int64_t c) { return absl::StrCat(channel, c, group_suffix); },
         .describe_tail =
             [=](int64_t c) {
               return absl::StrCat(channel, c, " to ", channels - 1, group_suffix);
             },
         .parameter = "channel"});
  }
  if (groups > 1) {
    numberings.push_back({.count = groups * channels,
                          .group_stride = channels,
                          .channel_stride = 1,
                          .describe_single = [=](int64_t c) { return absl::StrCat(channel, c); },
                          .parameter = "channel"});
  }
  if (taps == 1) return numberings;
  numberings.push_back(
      {.count = taps,
       .get_tap_offset = std::identity(),
       .describe_single = describe_tap,
       .describe_tail = [=](int64_t tap) { return "the taps from " + describe_tap(tap) + " on"; },
       .parameter = "tap"});
  for (size_t axis = 0; axis < kernel.size() && kernel.size() > 1; ++axis) {
    numberings.push_back(
        {.count = kernel[axis],
         .get_tap_offset =
             [=](int64_t tap) { return tap / ElementCount(kernel, axis + 1) % kernel[axis]; },
         .describe_single =
             [=](int64_t i) {
               return absl::StrCat("the taps at index ", i, " of the kernel's spatial axis ", axis);
             },
         .parameter = absl::StrCat("kernel_axis_", axis)});
  }
  if (channels == 1) return numberings;
  numberings.push_back({.count = channels * taps,
                        .channel_stride = taps,
                        .get_tap_offset = std::identity(),
                        .describe_single =
                            [=](int64_t term) {
                              return absl::StrCat(describe_tap(term % taps), " of ", channel,
                                                  term / taps, group_suffix);
                            },
                        .describe_tail = describe_last_terms("channel by channel"),
                        .parameter = "term"});
  numberings.push_back({.count = channels * taps,
                        .channel_stride = 1,
                        .get_tap_offset = [=](int64_t tap) { return tap * channels; },
                        .describe_tail = describe_last_terms("tap by tap"),
                        .parameter = "term"});
  return numberings;
}

class TermSearch {
 public:
  TermSearch(DiagnosisContext& context, const ProgramStep& step, const SumOfProducts& sum)
      : context_(context),
        step_(step),
        sum_(sum),
        output_(context.output()),
        inputs_(step.SelectInputs(context.values())) {}

  void Run() {
    if (inputs_[0].size() == 0 || inputs_[1].size() == 0) return;
    constexpr size_t kCostPerCopiedStep = 1000;
    if (!context_.budget().TryConsume(
            static_cast<double>(kCostPerCopiedStep * context_.program().steps().size() +
                                20 * context_.sample_indices().size() * sum_.fan_in())))
      return;
    GatherElementTerms();
    if (elements_.empty()) return;
    for (const TermNumbering& numbering :
         ListTermNumberings(sum_.kernel_shape(), channels_,
                            sum_.GetWeightPosition(inputs_[1].size() - 1).group + 1)) {
      if (!found_ &&
          context_.budget().TryConsume(4 * static_cast<double>(elements_.size() * numbering.count)))
        TryNumbering(numbering);
    }
  }

 private:
  // Returns the program with the constant `tensor` substituted for the result of `step`.
  Program ReplaceStepResult(int step, Tensor tensor) const {
    Program program = context_.program();
    program.step(step) = {.result = program.step(step).result, .input_tensor = std::move(tensor)};
    return program;
  }

  void GatherElementTerms() {
    // Finds the sum behind an output element by seeing which one that element reads.
    int64_t last_read_index = -1;
    double perturbation = 0;
    const Tensor tracked_sum =
        TransformLazily(context_.values()[step_.result.step], [&](int64_t index, double value) {
          last_read_index = index;
          return value + perturbation;
        });
    const Program program = ReplaceStepResult(step_.result.step, tracked_sum);
    if (EstimateLazyElementCost(program, output_) > 1e3) return;  // The output mixes many sums.
    const Tensor output = EvaluateLazily(program)[output_.step];
    TermLayout layout;
    SumTerms sum;
    for (const int64_t index : context_.sample_indices()) {
      last_read_index = -1;
      perturbation = 0;
      const double allowed = context_.GetErrorScale(index);
      const double error = (context_.actual().At(index) - output.At(index)) / allowed;
      if (last_read_index < 0 || !std::isfinite(error)) continue;
      sum_.GetTermLayout(last_read_index, layout);
      layout.Gather(inputs_[0], inputs_[1], {}, sum);
      channels_ = layout.channels;
      ElementTerms& element = elements_.emplace_back(ElementTerms{.error = error});
      for (const TermLayout::Tap& tap : layout.taps)
        element.taps.push_back(sum_.GetWeightPosition(tap.w));
      for (size_t k = 0; k < sum.x.size(); ++k) element.terms.push_back(sum.x[k] * sum.w[k]);
      // Later steps may scale the sum, as a quantization does.
      const double distance = std::sqrt(Dot(element.terms, element.terms)) / 2;
      perturbation = distance;
      const double above = output.At(index);
      perturbation = -distance;
      const double gain = (above - output.At(index)) / (2 * distance);
      for (double& term : element.terms) term *= (std::isfinite(gain) ? gain : 1) / allowed;
    }
  }

  // Finds the dropped terms that minimize the residual of the sampled elements, and tests them.
  void TryNumbering(const TermNumbering& numbering) {
    std::vector<double> single_residuals(numbering.count);
    std::vector<double> tail_residuals(numbering.count);
    double total_energy = 0;
    for (const ElementTerms& element : elements_) {
      std::vector<double> totals(numbering.count);
      for (size_t tap = 0; tap < element.taps.size(); ++tap) {
        const int64_t first = numbering.GetTermNumber(element.taps[tap]);
        for (int64_t c = 0; c < channels_; ++c)
          totals[first + c * numbering.channel_stride] += element.terms[tap * channels_ + c];
      }
      double tail_error = element.error;
      for (int64_t number = numbering.count; number-- > 0;) {
        tail_error += totals[number];
        single_residuals[number] +=
            (element.error + totals[number]) * (element.error + totals[number]);
        tail_residuals[number] += tail_error * tail_error;
      }
      total_energy += element.error * element.error;
    }
    // Ties go to the last number. The suffix from 0 is skipped, since it drops every term.
    const auto find_best = [](const std::vector<double>& residuals, int skipped) {
      return std::min_element(residuals.rbegin(), residuals.rend() - skipped).base() -
             residuals.begin() - 1;
    };
    if (const int64_t single = find_best(single_residuals, 0);
        numbering.describe_single && single_residuals[single] < total_energy / 2)
      TestDroppedTerms(numbering, single, single + 1, numbering.describe_single(single));
    if (const int64_t first = find_best(tail_residuals, 1);
        numbering.describe_tail && first + 1 < numbering.count &&
        tail_residuals[first] < total_energy / 2 && !found_) {
      TestDroppedTerms(numbering, first, numbering.count, numbering.describe_tail(first));
    }
  }

  void TestDroppedTerms(const TermNumbering& numbering, int64_t first, int64_t end,
                        const std::string& description) {
    const Tensor masked_weights = TransformLazily(inputs_[1], [&](int64_t index, double weight) {
      const int64_t number = numbering.GetTermNumber(sum_.GetWeightPosition(index));
      return number >= first && number < end ? 0 : weight;
    });
    const auto fit =
        ModifiedRun(context_, ReplaceStepResult(step_.inputs[1], masked_weights), output_)
            .TestAgainstOutput();
    if (!fit) return;
    found_ = IsExact(fit);
    context_.AddExplanation({{FindingKind::kTerms,
                              absl::StrCat("The output is the sum without ", description, "."),
                              {{numbering.parameter, first}, {"count", end - first}}},
                             *fit,
                             1});
  }

  DiagnosisContext& context_;
  const ProgramStep& step_;
  const SumOfProducts& sum_;
  const Value& output_;
  std::vector<Tensor> inputs_;
  std::vector<ElementTerms> elements_;
  int64_t channels_ = 0;
  bool found_ = false;
};

}  // namespace

void ExplainByLostTerms(DiagnosisContext& context) {
  for (const ProgramStep& step : context.program().steps()) {
    const auto* sum = dynamic_cast<const SumOfProducts*>(step.primitive.get());
    if (sum != nullptr) TermSearch(context, step, *sum).Run();
  }
}

}  // namespace verifyop::core
