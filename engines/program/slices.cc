#include "engines/program/slices.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/cancellation.h"
#include "engines/ops/conv.h"
#include "engines/ops/matmul.h"
#include "engines/ops/pool.h"
#include "engines/program/chunks.h"
#include "engines/program/narrowing.h"

namespace verifyop::core {
namespace {

// The box `y` of a result, and the primitive that computes it.
struct ResultSlice {
  int64_t CountFactors() const {
    return narrowed.inputs[0].size() + (narrowed.inputs.size() > 1 ? narrowed.inputs[1].size() : 0);
  }

  TensorBox y;
  NarrowedPrimitive narrowed;
};

// Libraries vectorise across channels, so they are up to this many times slower with only one.
constexpr int64_t kFullSpeedChannelCount = 64;

double EstimateCallCost(const Primitive& primitive, int64_t channel_count) {
  return primitive.work() * kFullSpeedChannelCount /
         static_cast<double>(std::min(channel_count, kFullSpeedChannelCount));
}

// oneDNN takes up to 2 microseconds for each element of an output row to generate a kernel.
bool HasLongRows(const Conv& conv) {
  constexpr int64_t kMaxRowLengthPerChannel = 1 << 14;
  return conv.shape().back() > kMaxRowLengthPerChannel * std::min<int64_t>(conv.shape()[1], 16);
}

// A transposed convolution's kernel may store each tap's sum before it adds them.
bool HasLargeTapBuffer(const Conv& conv) {
  constexpr double kMaxElementCount = 1 << 22;
  const ConvParams& params = conv.params();
  const auto output_size = static_cast<double>(ElementCount(conv.shape()));
  const int64_t tap_count = conv.fan_in() / (params.x[1] / params.groups);
  return params.transposed &&
         output_size * static_cast<double>(tap_count) >
             kMaxElementCount + 3 * (output_size + static_cast<double>(ElementCount(params.x)));
}

bool ShouldSplitCall(const Conv& conv, double max_cost) {
  const int64_t groups = conv.params().groups;
  const int64_t group_size = conv.shape()[1] / groups;
  const int64_t channel_count = group_size == 1 ? std::min<int64_t>(groups, 16) : group_size;
  return EstimateCallCost(conv, channel_count) > max_cost || HasLongRows(conv) ||
         HasLargeTapBuffer(conv);
}

bool ShouldSplitCall(const MatMul& matmul, double max_cost) {
  const Shape& shape = matmul.shape();
  return EstimateCallCost(matmul, std::max(shape[shape.size() - 2], shape.back())) > max_cost;
}

bool ShouldSplitCall(const Pool& pool, double max_cost) {
  return EstimateCallCost(pool, ElementCount(pool.shape()) /
                                    ElementCount(pool.params().output_sizes)) > max_cost;
}

bool ShouldSplitCall(const Primitive& primitive, double max_cost) {
  if (const auto* conv = dynamic_cast<const Conv*>(&primitive))
    return ShouldSplitCall(*conv, max_cost);
  if (const auto* matmul = dynamic_cast<const MatMul*>(&primitive))
    return ShouldSplitCall(*matmul, max_cost);
  return ShouldSplitCall(dynamic_cast<const Pool&>(primitive), max_cost);
}

// Returns whether reading the weights of `matmul` takes longer than multiplying them.
bool IsMemoryBound(const MatMul& matmul) {
  constexpr double kMaxUsesPerWeight = 8;
  return matmul.work() <= kMaxUsesPerWeight * static_cast<double>(ElementCount(matmul.params().w));
}

// A slice of weights that is read once should stay in the cache, unless that makes its rows short.
// One that is read for many rows should be wide enough to amortise packing those rows.
bool HasManyWeights(const MatMul& matmul) {
  constexpr int64_t kMinRowLength = 256;
  const MatMulParams& params = matmul.params();
  const bool has_long_rows = params.transpose_w || params.w.back() >= 2 * kMinRowLength;
  const int64_t min_count = int64_t{1} << (IsMemoryBound(matmul) && has_long_rows ? 17 : 20);
  return ElementCount(params.w) >
         std::clamp<int64_t>(4 * ElementCount(params.x), min_count, int64_t{1} << 23);
}

// Returns the maximum cost of one library call, in vectorised multiply-adds: about a quarter of a
// second on one core. A call on many cores must stay long enough to amortise copying its operands.
double GetMaxLibraryCallCost(const Engine& engine) {
  constexpr int kCoresPerAccelerator = 256;
  const int core_count = engine.is_accelerator() ? kCoresPerAccelerator : omp_get_max_threads();
  return 0x1p33 * std::max(core_count / 4, 1);
}

absl::StatusOr<Tensor> RunWhole(const Primitive& primitive, TensorSpan inputs, Engine& engine,
                                DType dtype) {
  std::vector<Tensor> operands(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) operands[i] = inputs[i].ConvertTo(dtype);
  return engine.Run(primitive, operands);
}

// Computes a convolution, a matrix product or a pooling.
class SlicedRun {
 public:
  SlicedRun(const Primitive& whole, TensorSpan inputs, Engine& engine, DType dtype,
            double max_call_cost)
      : whole_(whole),
        inputs_(inputs.begin(), inputs.end()),
        engine_(engine),
        dtype_(dtype),
        max_call_cost_(max_call_cost) {}

  absl::StatusOr<Tensor> Run() {
    if (!MustSplit(whole_) && !ShouldSliceData(inputs_[0].size()))
      return RunWhole(whole_, inputs_, engine_, dtype_);
    const TensorBox box(whole_.shape());
    std::optional<NarrowedPrimitive> narrowed = NarrowPrimitive(whole_, box);
    if (!narrowed) return RunWhole(whole_, inputs_, engine_, dtype_);
    // Several slices may read one input, so a small one is converted only once.
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].size() <= kMaxWidenedCount && !(i == 1 && ShouldSliceWeights(whole_)))
        inputs_[i] = inputs_[i].ConvertTo(dtype_);
    }
    result_ = Tensor::Allocate(dtype_, whole_.shape());
    std::vector<ResultSlice> slices = {{box, *std::move(narrowed)}};
    for (int round = 0; round < CountParallelSplitRounds(); ++round) {
      for (const ResultSlice& slice : std::exchange(slices, {})) {
        if (const std::optional<Halves> halves = SplitIfNeeded(slice)) {
          slices.append_range(*halves);
        } else {
          slices.push_back(slice);
        }
      }
    }
    ABSL_RETURN_IF_ERROR(
        RunInParallel(std::ssize(slices), [&](int64_t index) { return RunSlice(slices[index]); }));
    return result_;
  }

 private:
  using Halves = std::array<ResultSlice, 2>;
  static constexpr int64_t kMaxWidenedCount = int64_t{1} << 22;

  bool NeedsConversion(size_t input) const {
    return !inputs_[input].stored() || inputs_[input].dtype() != dtype_;
  }

  bool ShouldSliceWeights(const Primitive& primitive) const {
    const auto* matmul = dynamic_cast<const MatMul*>(&primitive);
    return matmul != nullptr && NeedsConversion(1) &&
           (engine_.is_accelerator() ? ElementCount(matmul->params().w) > kMaxWidenedCount
                                     : HasManyWeights(*matmul));
  }

  bool ShouldSliceData(int64_t element_count) const {
    return NeedsConversion(0) && element_count > kMaxWidenedCount;
  }

  bool MustSplit(const Primitive& primitive) const {
    return ShouldSplitCall(primitive, max_call_cost_) || ShouldSliceWeights(primitive);
  }

  // The library runs each slice on all threads, except those that are too small for that.
  int CountParallelSplitRounds() const {
    const bool has_small_slices = !engine_.is_accelerator() && ShouldSliceWeights(whole_) &&
                                  IsMemoryBound(dynamic_cast<const MatMul&>(whole_));
    return has_small_slices ? 6 : 0;
  }

  // Keeps the groups of a convolution whole.
  Halves Halve(const ResultSlice& slice, size_t axis) const {
    const auto* conv = dynamic_cast<const Conv*>(slice.narrowed.primitive.get());
    const int64_t size = slice.y.sizes[axis];
    const int64_t groups = conv != nullptr && axis == 1 ? conv->params().groups : 1;
    const auto [lower, upper] =
        slice.y.Split(axis, groups > 1 ? groups / 2 * (size / groups) : size / 2);
    return {{{lower, *NarrowPrimitive(whole_, lower)}, {upper, *NarrowPrimitive(whole_, upper)}}};
  }

  // Returns the halves of `slice` that read the fewest input elements.
  std::optional<Halves> HalveAlongCheapestAxis(const ResultSlice& slice) const {
    const auto count_factors = [](const Halves& halves) {
      return halves[0].CountFactors() + halves[1].CountFactors();
    };
    std::optional<Halves> best;
    for (size_t axis = 0; axis < slice.y.sizes.size(); ++axis) {
      if (slice.y.sizes[axis] == 1) continue;
      Halves halves = Halve(slice, axis);
      if (!best || count_factors(halves) < count_factors(*best)) best = std::move(halves);
    }
    return best;
  }

  std::optional<Halves> SplitIfNeeded(const ResultSlice& slice) const {
    const Primitive& primitive = *slice.narrowed.primitive;
    if (const auto* conv = dynamic_cast<const Conv*>(&primitive); conv && HasLongRows(*conv))
      return Halve(slice, slice.y.sizes.size() - 1);
    if (MustSplit(primitive)) return HalveAlongCheapestAxis(slice);
    const auto count_data = [](const ResultSlice& part) { return part.narrowed.inputs[0].size(); };
    const int64_t count = count_data(slice);
    if (!ShouldSliceData(count)) return std::nullopt;
    // Halves that overlap, as those of a wide window do, would convert the same data many times.
    std::optional<Halves> halves = HalveAlongCheapestAxis(slice);
    if (halves && count_data((*halves)[0]) + count_data((*halves)[1]) > count + count / 4)
      return std::nullopt;
    return halves;
  }

  absl::Status RunSlice(const ResultSlice& slice) {
    if (const std::optional<Halves> halves = SplitIfNeeded(slice)) {
      for (const ResultSlice& half : *halves) ABSL_RETURN_IF_ERROR(RunSlice(half));
      return absl::OkStatus();
    }
    PollCancellation();
    std::vector<Tensor> operands(inputs_.size());
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = slice.narrowed.inputs[i].Read(inputs_[i], dtype_);
    ABSL_ASSIGN_OR_RETURN(const Tensor values, engine_.Run(*slice.narrowed.primitive, operands));
    slice.y.Write(values, result_);
    return absl::OkStatus();
  }

  const Primitive& whole_;
  std::vector<Tensor> inputs_;
  Engine& engine_;
  DType dtype_;
  double max_call_cost_;
  Tensor result_;
};

}  // namespace

absl::StatusOr<Tensor> RunInSlices(const Primitive& primitive, TensorSpan inputs, Engine& engine,
                                   DType dtype, std::optional<double> max_call_cost) {
  PollCancellation();
  if (dynamic_cast<const SumOfProducts*>(&primitive) != nullptr ||
      dynamic_cast<const Pool*>(&primitive) != nullptr) {
    return SlicedRun(primitive, inputs, engine, dtype,
                     max_call_cost.value_or(GetMaxLibraryCallCost(engine)))
        .Run();
  }
  // Chunks save the passes that convert and scan the inputs, but cost one that copies the result.
  const auto needs_pass = [&](const Tensor& input) {
    return input.size() > kChunkElementCount &&
           !(input.stored() && input.dtype() == dtype && input.known_stats());
  };
  if (!engine.is_accelerator() && std::ranges::any_of(inputs, needs_pass) &&
      ShouldRunInChunks(primitive))
    return RunInChunks(primitive, inputs, engine, dtype);
  return RunWhole(primitive, inputs, engine, dtype);
}

}  // namespace verifyop::core
