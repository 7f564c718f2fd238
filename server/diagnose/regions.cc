#include "server/diagnose/regions.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engines/ops/conv.h"
#include "engines/ops/copy.h"
#include "engines/program/run.h"

namespace verifyop::core {
namespace {

// Returns whether the output still has the [N, C, spatial...] axes of a convolution.
bool HasConvAxes(const DiagnosisContext& context) {
  const std::vector<ProgramStep>& steps = context.verification().lowered.program.steps();
  for (int index = context.verification().lowered.outputs[context.output_index()].step; index >= 0;
       index = steps[index].inputs[0]) {
    const Primitive* primitive = steps[index].primitive.get();
    if (primitive == nullptr || primitive->shape() != context.shape()) return false;
    if (dynamic_cast<const Conv*>(primitive) != nullptr) return true;
    if (steps[index].inputs.empty() || (primitive->is_copy() && !primitive->is_reshape()))
      return false;
  }
  return false;
}

bool IsEvenlySpaced(const Ints& indices) {
  const auto uneven = [&](int64_t a, int64_t b) { return b - a != indices[1] - indices[0]; };
  return std::ranges::adjacent_find(indices, uneven) == indices.end();
}

// Formats the sorted `indices` as runs, such as "2, 8 to 15, 24 to 31".
std::string FormatIndexRanges(const Ints& indices) {
  constexpr size_t kMaxListedRanges = 8;
  std::vector<std::string> ranges;
  size_t range_count = 0;
  for (size_t first = 0, end = 0; first < indices.size(); first = end) {
    for (++end; end < indices.size() && indices[end] == indices[end - 1] + 1;) ++end;
    if (++range_count > kMaxListedRanges) continue;
    ranges.push_back(end - first == 1 ? absl::StrCat(indices[first])
                                      : absl::StrCat(indices[first], " to ", indices[end - 1]));
  }
  const std::string listed = absl::StrJoin(ranges, ", ");
  if (range_count == ranges.size()) return listed;
  return absl::StrCat(listed, " and ",
                      FormatCount(static_cast<int64_t>(range_count - ranges.size()), "more range"));
}

}  // namespace

Tensor EmbedInZeros(const Tensor& tensor, const Shape& origin, const Shape& shape) {
  Shape ends = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    ends[axis] -= origin[axis] + tensor.shape()[axis];
  return ComputeReferenceLazily(*Pad::Create(tensor.shape(), origin, ends), {tensor});
}

Hypothesis MakeEmbeddedHypothesis(const Tensor& tensor, const Shape& origin, const Shape& shape) {
  const Tensor ones = Tensor::MakeLazy(
      tensor.shape(),
      [](int64_t /*first*/, std::span<double> values) { std::ranges::fill(values, 1); });
  return {EmbedInZeros(tensor, origin, shape), EmbedInZeros(ones, origin, shape)};
}

Tensor MakeStridedView(const Tensor& tensor, Shape sizes, const Shape& strides, int64_t offset) {
  return ComputeReferenceLazily(
      std::make_shared<StridedView>(std::move(sizes), strides, offset, tensor.size()), {tensor});
}

std::vector<std::vector<int64_t>> CountBySlice(const std::vector<uint8_t>& mask,
                                               const Shape& shape) {
  std::vector<std::vector<int64_t>> counts;
  for (const int64_t size : shape) counts.emplace_back(size);
  if (shape.empty()) return counts;
  const int64_t width = shape.back();
  for (int64_t first = 0; first < std::ssize(mask); first += width) {
    int64_t row_count = 0;
    for (int64_t i = 0; i < width; ++i) {
      counts.back()[i] += mask[first + i];
      row_count += mask[first + i];
    }
    int64_t row = first / width;
    for (size_t axis = shape.size() - 1; row_count > 0 && axis-- > 0; row /= shape[axis])
      counts[axis][row % shape[axis]] += row_count;
  }
  return counts;
}

std::string GetAxisIndexName(const DiagnosisContext& context, size_t axis) {
  if (axis < 2 && HasConvAxes(context)) return axis == 0 ? "batch" : "channel";
  return absl::StrCat("axis ", axis, " index");
}

bool IsRegularPattern(const Ints& indices, int64_t size) {
  if (indices.size() < 2) return true;
  const int64_t step = indices[1] - indices[0];
  return IsEvenlySpaced(indices) &&
         (step == 1 || (indices.front() < step && indices.back() + step >= size));
}

std::string DescribeSlices(const DiagnosisContext& context, size_t axis, const Ints& indices) {
  const std::string name = GetAxisIndexName(context, axis);
  const int64_t size = context.shape()[axis];
  if (indices.size() == 1)
    return absl::StrCat(name, " ", indices[0], indices[0] == size - 1 ? " (the last)" : "");
  if (indices.back() - indices.front() + 1 == std::ssize(indices)) {
    return absl::StrCat(name, " ", indices.front(),
                        indices.back() == size - 1 ? " on" : absl::StrCat(" to ", indices.back()));
  }
  if (indices.size() > 2 && IsEvenlySpaced(indices)) {
    return absl::StrCat(name, " ", indices.front(), " to ", indices.back(), " in steps of ",
                        indices[1] - indices[0]);
  }
  return absl::StrCat(name, " ", FormatIndexRanges(indices));
}

std::string DescribeTailStart(const DiagnosisContext& context, int64_t start) {
  const Shape position = Unravel(start, context.shape());
  const auto axis = static_cast<size_t>(
      std::ranges::find_if(position, [](int64_t i) { return i != 0; }) - position.begin());
  if (start % ElementCount(context.shape(), axis + 1) == 0)
    return absl::StrCat("from ", GetAxisIndexName(context, axis), " ", position[axis], " on");
  return absl::StrCat("from element ", start, ", at ", ToString(position), ", on");
}

std::string FormatCount(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace verifyop::core
