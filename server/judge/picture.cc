#include "server/judge/picture.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>

#include "engines/blocks.h"
#include "engines/program/random.h"
#include "server/judge/diff.h"

namespace verifyop::core {
namespace {

constexpr int64_t kMaxGridSize = 128;  // Along each side of a map.
constexpr int64_t kMaxCurves = 8;
constexpr int64_t kMaxCurvePoints = 1024;
constexpr int64_t kMaxPlaneCount = 3;
constexpr int64_t kMaxPlaneGridSize = 80;

// Splits the axes so that the matrix is as near to square as it gets. An image
// with one channel keeps its own rows and columns.
int ChooseFirstColumnAxis(const Shape& shape) {
  const auto size = static_cast<double>(ElementCount(shape));
  const auto log_aspect_ratio = [&](int axis) {
    const auto columns = static_cast<double>(ElementCount(shape, axis));
    return std::abs(std::log(columns * columns / size));
  };
  int best = std::max(static_cast<int>(shape.size()) - 1, 0);
  while (best > 0 && ElementCount(shape, best) == 1) --best;
  for (int axis = best; axis-- > 1;) {
    if (log_aspect_ratio(axis) < log_aspect_ratio(best) - 1e-9) best = axis;
  }
  return best;
}

// The tensors that a picture shows. They have the same element count.
struct PictureSource {
  Tensor actual;
  Tensor expected;
  Tensor allowance;
  FloatFormat storage_format;
};

// The planes of a tensor whose axes are batch, channels, height and width, in either usual order.
struct PlaneLayout {
  int64_t plane_count() const { return shape[0] * channel_count(); }
  int64_t channel_count() const { return shape[channels_last ? 3 : 1]; }
  int64_t height() const { return shape[channels_last ? 1 : 2]; }
  int64_t width() const { return shape[channels_last ? 2 : 3]; }
  int64_t GetPlane(int64_t element) const {
    const int64_t plane_size = height() * width();
    if (!channels_last) return element / plane_size;
    return element / (plane_size * channel_count()) * channel_count() + element % channel_count();
  }

  Shape shape;
  bool channels_last = false;
};

// Returns the mean absolute difference between neighbours along `axis`, from a sample.
double MeasureRoughness(const Tensor& values, int axis) {
  constexpr int kSampleCount = 2048;
  const int64_t stride = ElementCount(values.shape(), axis + 1);
  double total = 0;
  for (int sample = 0; sample < kSampleCount; ++sample) {
    const auto index = static_cast<int64_t>(SplitMix64(sample + 1) % values.size());
    const int64_t neighbour =
        index + (index / stride % values.shape()[axis] > 0 ? -stride : stride);
    const double difference = values.At(index) - values.At(neighbour);
    if (std::isfinite(difference)) total += std::abs(difference);
  }
  return total / kSampleCount;
}

// A feature map varies less along its height and width than from channel to channel.
std::optional<PlaneLayout> FindPlaneLayout(const Tensor& values) {
  constexpr int64_t kMinPlaneSize = 5;
  constexpr double kMinRoughnessRatio = 1.5;
  const Shape& shape = values.shape();
  if (shape.size() != 4 || shape[2] < kMinPlaneSize || std::max(shape[1], shape[3]) < kMinPlaneSize)
    return std::nullopt;
  if (std::min(shape[1], shape[3]) < kMinPlaneSize) return PlaneLayout{shape, shape[3] < shape[1]};
  const double first = MeasureRoughness(values, 1);
  const double last = MeasureRoughness(values, 3);
  if (std::max(first, last) > kMinRoughnessRatio * std::min(first, last))
    return PlaneLayout{shape, last > first};
  return PlaneLayout{shape, shape[1] == shape[2] && shape[2] != shape[3]};
}

// Fills the grid of `picture`, whose size is set, from `source` as a matrix with `columns`. Calls
// `visit` with the index and the error ratio of each element.
template <typename Visit>
void FillGrid(const PictureSource& source, int64_t columns, Picture& picture, const Visit& visit) {
  const int64_t size = source.actual.size();
  const int64_t rows = size / columns;
  const size_t pixel_count = static_cast<size_t>(picture.rows) * picture.columns;
  picture.reference.resize(pixel_count);
  picture.actual.resize(pixel_count);
  picture.error_over_allowance.assign(pixel_count, -1);

  for (int64_t first = 0; first < size; first += kBlockSize) {
    const int64_t count = std::min(kBlockSize, size - first);
    const TensorBlock a(source.actual, first, count);
    const TensorBlock y(source.expected, first, count);
    const TensorBlock allowed(source.allowance, first, count);
    // Each iteration handles the consecutive elements that map to one pixel.
    for (int64_t i = 0; i < count;) {
      const int64_t column = (first + i) % columns;
      const int64_t pixel_column = column * picture.columns / columns;
      const int64_t pixel =
          (first + i) / columns * picture.rows / rows * picture.columns + pixel_column;
      const int64_t next_column =
          ((pixel_column + 1) * columns + picture.columns - 1) / picture.columns;
      for (const int64_t end = std::min(count, i + next_column - column); i < end; ++i) {
        const double ratio = ComputeErrorRatio(
            ComputeAbsError(a[i], y[i], allowed[i], source.storage_format), allowed[i]);
        visit(first + i, ratio);
        if (ratio <= picture.error_over_allowance[pixel]) continue;
        picture.error_over_allowance[pixel] = static_cast<float>(ratio);
        picture.reference[pixel] = static_cast<float>(y[i]);
        picture.actual[pixel] = static_cast<float>(a[i]);
      }
    }
  }
}

Picture MakePlanePicture(PictureSource source, const PlaneLayout& layout, int64_t plane) {
  const int64_t plane_size = layout.height() * layout.width();
  const int64_t batch = plane / layout.channel_count();
  const int64_t channel = plane % layout.channel_count();
  const int64_t stride = layout.channels_last ? layout.channel_count() : 1;
  const int64_t start =
      layout.channels_last ? batch * plane_size * stride + channel : plane * plane_size;
  for (Tensor* tensor : {&source.actual, &source.expected, &source.allowance}) {
    if (!tensor->present()) continue;
    *tensor = Tensor::MakeLazy({plane_size},
                               [=, whole = *tensor](int64_t first, std::span<double> values) {
                                 whole.Read(start + first * stride, values, stride);
                               });
  }
  // Both sides shrink by the same factor, so that the plane keeps its proportions.
  const int64_t factor = (std::max(layout.height(), layout.width()) - 1) / kMaxPlaneGridSize + 1;
  Picture picture = {.rows = static_cast<int>((layout.height() - 1) / factor + 1),
                     .columns = static_cast<int>((layout.width() - 1) / factor + 1),
                     .first_column_axis = 1,
                     .plane_index = layout.channels_last ? Shape{batch, -1, -1, channel}
                                                         : Shape{batch, channel, -1, -1}};
  FillGrid(source, layout.width(), picture, [](int64_t /*index*/, double /*ratio*/) {});
  return picture;
}

}  // namespace

Picture MakePicture(const Tensor& actual, const ExpectedOutput& expectation) {
  Picture picture = {.histogram_edges = {0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 1e3, 1e4, 1e5}};
  picture.histogram.resize(picture.histogram_edges.size() + 1);
  if (actual.size() == 0) return picture;

  const PictureSource source = {actual, expectation.values(), expectation.allowance(),
                                expectation.storage_format()};
  const Shape& shape = source.expected.shape();
  picture.first_column_axis = ChooseFirstColumnAxis(shape);
  const int64_t columns = ElementCount(shape, picture.first_column_axis);
  const int64_t rows = actual.size() / columns;
  picture.signal = rows == 1 || (shape.size() <= 3 && rows <= kMaxCurves && columns > rows);
  picture.rows = static_cast<int>(std::min(rows, kMaxGridSize));
  picture.columns =
      static_cast<int>(std::min(columns, picture.signal ? kMaxCurvePoints : kMaxGridSize));

  const std::optional<PlaneLayout> layout = FindPlaneLayout(source.expected);
  std::vector<float> plane_ratios(layout ? layout->plane_count() : 0);
  FillGrid(source, columns, picture, [&](int64_t index, double ratio) {
    ++picture.histogram[std::ranges::count_if(picture.histogram_edges,
                                              [&](double edge) { return ratio > edge; })];
    if (!layout) return;
    float& worst = plane_ratios[layout->GetPlane(index)];
    worst = std::max(worst, static_cast<float>(ratio));
  });
  while (layout && std::ssize(picture.planes) < std::min(kMaxPlaneCount, layout->plane_count())) {
    const auto worst = std::ranges::max_element(plane_ratios);
    *worst = -1;
    picture.planes.push_back(MakePlanePicture(source, *layout, worst - plane_ratios.begin()));
  }
  return picture;
}

}  // namespace verifyop::core
