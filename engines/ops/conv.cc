#include "engines/ops/conv.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"

namespace verifyop::core {
namespace {

absl::Status ValidateChannels(const ConvParams& p) {
  const int64_t channels = p.x[1];
  if (p.groups < 1 || channels % p.groups != 0 || p.w[0] % p.groups != 0) {
    return InvalidArgumentError(p.groups, " groups do not divide the input's ", channels,
                                " channels and the weight's ", p.transposed ? "input" : "output",
                                " channels, ", p.w[0]);
  }
  const int64_t expected_channels = p.transposed ? p.w[0] : p.w[1];
  if (expected_channels != (p.transposed ? channels : channels / p.groups)) {
    return InvalidArgumentError(
        "the input has ", channels, " channels, but the weight is for ", expected_channels,
        p.transposed || p.groups == 1 ? "" : absl::StrCat(" in each of ", p.groups, " groups"));
  }
  return absl::OkStatus();
}

// Returns the input index that `tap` reads for output `position`; out of range if there is none.
int64_t GetInputIndex(const Window& window, bool transposed, int64_t position, int64_t tap) {
  if (!transposed) return window.GetInputIndex(position, tap);
  const int64_t strided_index = position + window.begin - tap * window.dilation;
  return strided_index % window.stride == 0 ? strided_index / window.stride : -1;
}

}  // namespace

absl::StatusOr<PrimitivePtr> Conv::Create(ConvParams params) {
  const size_t rank = params.windows.size() + 2;
  if (rank < 3 || rank > 5 || params.x.size() != rank || params.w.size() != rank) {
    return InvalidArgumentError("the input ", ToString(params.x), " and the weight ",
                                ToString(params.w), " must have the same rank, from 3 to 5");
  }
  ABSL_RETURN_IF_ERROR(ValidateChannels(params));
  if (params.transposed && !IsValidShape({params.w[1], params.groups})) {
    return InvalidArgumentError(params.groups, " groups overflow the channel count");
  }
  Shape shape = {params.x[0], params.transposed ? params.w[1] * params.groups : params.w[0]};
  for (size_t axis = 2; axis < rank; ++axis) {
    const Window& window = params.windows[axis - 2];
    const int64_t input_size = params.x[axis];
    ABSL_RETURN_IF_ERROR(window.Validate(input_size));
    shape.push_back(params.transposed
                        ? window.GetCoveredSize(input_size) - window.begin - window.end
                        : window.GetOutputSize(input_size));
    if (shape.back() < 1) {
      return InvalidArgumentError("spatial axis ", axis - 2, " has no output: it has input size ",
                                  input_size, ", kernel extent ", window.extent(), " and pads ",
                                  window.begin, ", ", window.end);
    }
  }
  return PrimitivePtr(new Conv(std::move(params), std::move(shape)));
}

Conv::Conv(ConvParams params, Shape shape)
    : SumOfProducts(std::move(shape)), params_(std::move(params)) {}

int64_t Conv::fan_in() const {
  int64_t terms = params_.x[1] / params_.groups;
  for (size_t axis = 0; axis < params_.windows.size(); ++axis) {
    const Window& window = params_.windows[axis];
    const int64_t period =
        params_.transposed ? window.stride / std::gcd(window.stride, window.dilation) : 1;
    terms *= std::min((window.kernel + period - 1) / period, params_.x[axis + 2]);
  }
  return terms;
}

double Conv::work() const {
  auto per_element = static_cast<double>(fan_in());
  // GetTermLayout() also iterates over the taps that fall between strides.
  for (const Window& window : params_.windows) per_element += static_cast<double>(window.kernel);
  return per_element * static_cast<double>(ElementCount(shape()));
}

SumOfProducts::OutputChannelLayout Conv::output_channel_layout() const {
  return {.count = shape()[1] / params_.groups,
          .y_stride = ElementCount(shape(), 2),
          .w_stride = ElementCount(params_.w, params_.transposed ? 2 : 1),
          .bias_stride = 1};
}

void Conv::GetTermLayout(int64_t index, TermLayout& layout) const {
  // Builds the taps from the last axis outward, so that they end up row-major.
  layout.taps.assign(1, {});
  layout.overlaps_padding = false;
  int64_t x_plane = 1;
  int64_t w_plane = 1;
  for (size_t axis = shape().size(); axis-- > 2;) {
    const Window& window = params_.windows[axis - 2];
    const int64_t position = index % shape()[axis];
    index /= shape()[axis];
    const size_t inner = layout.taps.size();
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      const int64_t input_index = GetInputIndex(window, params_.transposed, position, tap);
      if (input_index < 0 || input_index >= params_.x[axis]) {
        layout.overlaps_padding = true;
        continue;
      }
      for (size_t i = 0; i < inner; ++i) {
        layout.taps.push_back(
            {layout.taps[i].x + input_index * x_plane, layout.taps[i].w + tap * w_plane});
      }
    }
    layout.taps.erase(layout.taps.begin(), layout.taps.begin() + static_cast<int64_t>(inner));
    if (axis + 1 == shape().size()) layout.taps_per_row = std::ssize(layout.taps);
    x_plane *= params_.x[axis];
    w_plane *= window.kernel;
  }

  const int64_t channel = index % shape()[1];
  const int64_t batch = index / shape()[1];
  const int64_t outputs_per_group = shape()[1] / params_.groups;
  layout.channels = params_.x[1] / params_.groups;
  const int64_t first_input = channel / outputs_per_group * layout.channels;
  const int64_t first_filter = params_.transposed
                                   ? first_input * outputs_per_group + channel % outputs_per_group
                                   : channel * layout.channels;
  for (TermLayout::Tap& tap : layout.taps) {
    tap.x += (batch * params_.x[1] + first_input) * x_plane;
    tap.w += first_filter * w_plane;
  }
  layout.x_stride = x_plane;
  layout.w_stride = params_.transposed ? outputs_per_group * w_plane : w_plane;
  layout.bias = channel;
}

SumOfProducts::WeightPosition Conv::GetWeightPosition(int64_t weight_index) const {
  const int64_t taps = ElementCount(params_.w, 2);
  const int64_t filter = weight_index / taps;
  const int64_t channels = params_.x[1] / params_.groups;
  return {.group = filter / params_.w[1] / (params_.w[0] / params_.groups),
          .channel = (params_.transposed ? filter / params_.w[1] : filter) % channels,
          .tap = weight_index % taps};
}

// The usual transposed kernel is a matrix product that stores each tap's sum, then col2im.
int64_t Conv::stored_part_count() const {
  return params_.transposed && fan_in() > 0 ? fan_in() / (params_.x[1] / params_.groups) : 1;
}

SumOfProducts::ChannelAxes Conv::channel_axes() const {
  return {{params_.x, params_.w}, {1, params_.transposed ? size_t{0} : size_t{1}}};
}

absl::StatusOr<PrimitivePtr> Conv::CloneWithShapes(Shape x, Shape w) const {
  if (params_.groups != 1)
    return UnimplementedError("channel sampling requires groups = 1; got ", params_.groups);
  return Create({std::move(x), std::move(w), params_.windows, 1, params_.transposed});
}

}  // namespace verifyop::core
