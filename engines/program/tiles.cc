#include "engines/program/tiles.h"

#include <algorithm>
#include <map>
#include <vector>

#include "engines/blocks.h"
#include "engines/cancellation.h"

namespace verifyop::core {
namespace {

constexpr int64_t kMinReuseCount = 4;
// Small enough that a tile's factors of x stay in cache across all output channels.
constexpr int64_t kFactorsPerTile = 48 << 10;
constexpr int64_t kMaxPatchesPerTile = 256;

// The factors of x that one output position reads, in every output channel.
struct InputPatch {
  int64_t first = 0;  // Flat output index in the first output channel.
  int64_t bias = 0;   // Bias index of that element.
  std::vector<double> x;
};

// Patches that use the same weights. Those on a border, or in another group, use others.
struct PatchGroup {
  TermLayout layout;
  std::vector<InputPatch> patches;
};
using Tile = std::map<std::vector<int64_t>, PatchGroup>;  // Keyed by the taps' offsets in w.

Tile ReadTile(const SumOfProducts& sum, const Tensor& x, int64_t begin, int64_t end) {
  const SumOfProducts::OutputChannelLayout output_channels = sum.output_channel_layout();
  Tile tile;
  TermLayout layout;
  std::vector<int64_t> weights;
  for (int64_t index = begin; index < end; ++index) {
    const int64_t position = index % output_channels.y_stride;
    const int64_t first = (index - position) * output_channels.count + position;
    sum.GetTermLayout(first, layout);
    weights.clear();
    for (const TermLayout::Tap& tap : layout.taps) weights.push_back(tap.w);
    PatchGroup& group = tile[weights];
    if (group.patches.empty()) group.layout = layout;
    group.patches.push_back({first, layout.bias});
    layout.GatherX(x, group.patches.back().x);
  }
  return tile;
}

}  // namespace

bool ShouldUseTiles(const SumOfProducts& sum) {
  constexpr double kMinWork = 1 << 16;
  const int64_t channel_count = sum.output_channel_layout().count;
  return sum.work() >= kMinWork && sum.fan_in() > 0 && channel_count >= kMinReuseCount &&
         ElementCount(sum.shape()) / channel_count >= kMinReuseCount;
}

Tensor ComputeReferenceInTiles(const SumOfProducts& sum, TensorSpan inputs) {
  Tensor result = Tensor::Allocate(DType::kF64, sum.shape());
  auto* y = static_cast<double*>(result.mutable_data());
  const Tensor bias = inputs.size() > 2 ? inputs[2] : Tensor();
  const SumOfProducts::OutputChannelLayout output_channels = sum.output_channel_layout();
  const auto compute_group = [&](const PatchGroup& group) {
    std::vector<double> w;
    for (int64_t channel = 0; channel < output_channels.count; ++channel) {
      group.layout.GatherW(inputs[1], w, channel * output_channels.w_stride);
      CountWork(std::ssize(group.patches) * (std::ssize(w) + 1));
      for (const InputPatch& patch : group.patches) {
        y[patch.first + channel * output_channels.y_stride] =
            Dot(patch.x, w) +
            (bias.present() ? bias.At(patch.bias + channel * output_channels.bias_stride) : 0);
      }
    }
  };

  const int64_t patch_count = result.size() / output_channels.count;
  const int64_t patches_per_tile =
      std::clamp(kFactorsPerTile / sum.fan_in(), int64_t{1}, kMaxPatchesPerTile);
  ForEachBlock((patch_count + patches_per_tile - 1) / patches_per_tile, kFactorsPerTile,
               [&](int /*shard*/, int64_t first, int64_t count) {
                 for (int64_t index = first; index < first + count; ++index) {
                   const Tile tile =
                       ReadTile(sum, inputs[0], index * patches_per_tile,
                                std::min((index + 1) * patches_per_tile, patch_count));
                   for (const auto& [weights, group] : tile) compute_group(group);
                 }
               });
  return result;
}

}  // namespace verifyop::core
