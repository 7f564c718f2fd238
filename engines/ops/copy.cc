#include "engines/ops/copy.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace verifyop::core {
namespace {

int64_t Modulo(int64_t value, int64_t period) { return (value % period + period) % period; }

}  // namespace

int64_t MapPaddedIndex(int64_t source_index, int64_t size, PadMode pad_mode) {
  if (pad_mode == PadMode::kRepeat || size == 1)
    return std::clamp<int64_t>(source_index, 0, size - 1);
  if (pad_mode == PadMode::kWrap) return Modulo(source_index, size);
  const int64_t repeated = pad_mode == PadMode::kSymmetric ? 1 : 0;
  const int64_t period = 2 * (size - 1 + repeated);
  source_index = Modulo(source_index, period);
  return source_index < size ? source_index : period - repeated - source_index;
}

void CopyPrimitive::ComputeReference(TensorSpan inputs, int64_t first,
                                     std::span<double> values) const {
  while (!values.empty()) {
    const StridedRun run = GetRunAt(first);
    const std::span<double> part = values.first(std::min<int64_t>(run.length, std::ssize(values)));
    if (run.input < std::ssize(inputs) && inputs[run.input].present()) {
      inputs[run.input].Read(run.start, part, run.stride);
    } else {
      std::ranges::fill(part, 0);
    }
    first += std::ssize(part);
    values = values.subspan(part.size());
  }
}

void CopyPrimitive::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                      std::span<double> errors) const {
  ComputeReference(query.input_errors, first, errors);
}

StridedView::StridedView(Shape shape, const Shape& strides, int64_t offset, int64_t input_size)
    : CopyPrimitive(std::move(shape)), strides_(strides), offset_(offset), input_size_(input_size) {
  const bool has_elements = IsValidShape(this->shape()) && ElementCount(this->shape()) > 0;
  for (size_t axis = 0; has_elements && axis < strides.size(); ++axis) {
    const int64_t size = this->shape()[axis];
    if (size == 1) continue;
    if (merged_sizes_.back() == 1 || merged_strides_.back() == size * strides[axis]) {
      merged_sizes_.back() *= size;
      merged_strides_.back() = strides[axis];
    } else {
      merged_sizes_.push_back(size);
      merged_strides_.push_back(strides[axis]);
    }
  }
  is_reshape_ = has_elements && merged_sizes_ == Shape{input_size} && merged_strides_[0] == 1;
}

CopyPrimitive::StridedRun StridedView::GetRunAt(int64_t index) const {
  StridedRun run = {.start = offset_,
                    .stride = merged_strides_.back(),
                    .length = merged_sizes_.back() - index % merged_sizes_.back()};
  for (size_t axis = merged_sizes_.size(); axis-- > 0; index /= merged_sizes_[axis]) {
    run.start += index % merged_sizes_[axis] * merged_strides_[axis];
  }
  return run;
}

absl::StatusOr<PrimitivePtr> Pad::Create(Shape x, Shape begins, const Shape& ends,
                                         PadMode pad_mode) {
  const auto invalid_pads_error = [&](std::string_view reason) {
    return InvalidArgumentError("pads ", ToString(begins), " and ", ToString(ends), " on ",
                                ToString(x), " ", reason);
  };
  if (begins.size() != x.size() || ends.size() != x.size())
    return invalid_pads_error("need a value for each axis");
  Shape shape = x;
  for (size_t axis = 0; axis < x.size(); ++axis) {
    for (const int64_t pad : {begins[axis], ends[axis]}) {
      if (pad > kMaxElements || pad < -kMaxElements) return invalid_pads_error("overflow");
      shape[axis] += pad;
    }
    if (shape[axis] < 0) return invalid_pads_error("crop more than there is");
    if (x[axis] == 0 && shape[axis] > 0 && pad_mode != PadMode::kConstant)
      return invalid_pads_error("have no edge to copy");
  }
  return PrimitivePtr(new Pad(std::move(shape), std::move(x), std::move(begins), pad_mode));
}

Pad::Pad(Shape shape, Shape x, Shape begins, PadMode pad_mode)
    : CopyPrimitive(std::move(shape)),
      x_(std::move(x)),
      begins_(std::move(begins)),
      pad_mode_(pad_mode) {}

CopyPrimitive::StridedRun Pad::GetRunAt(int64_t index) const {
  StridedRun run;
  int64_t stride = 1;
  for (size_t axis = x_.size(); axis-- > 0; index /= shape()[axis], stride *= x_[axis]) {
    const int64_t position = index % shape()[axis];
    const int64_t source_index = position - begins_[axis];
    const bool inside = source_index >= 0 && source_index < x_[axis];
    if (!inside && pad_mode_ == PadMode::kConstant)
      return {.input = 1, .stride = 0, .length = run.length};
    if (inside && axis + 1 == x_.size())
      run.length = std::min(x_[axis] - source_index, shape()[axis] - position);
    run.start +=
        stride * (inside ? source_index : MapPaddedIndex(source_index, x_[axis], pad_mode_));
  }
  return run;
}

absl::StatusOr<PrimitivePtr> Concatenate::Create(const std::vector<Shape>& parts, size_t axis) {
  Shape shape = parts[0];
  shape[axis] = 0;
  Shape starts = {0};
  for (const Shape& part : parts) {
    Shape comparable_shape = part;
    if (axis < part.size()) comparable_shape[axis] = parts[0][axis];
    if (comparable_shape != parts[0]) {
      return InvalidArgumentError("shapes ", ToString(parts[0]), " and ", ToString(part),
                                  " may differ only on axis ", axis);
    }
    shape[axis] += part[axis];
    if (!IsValidShape(shape))
      return InvalidArgumentError("the result's shape overflows: ", ToString(shape));
    starts.push_back(ElementCount(shape, axis));
  }
  return PrimitivePtr(new Concatenate(std::move(shape), std::move(starts)));
}

CopyPrimitive::StridedRun Concatenate::GetRunAt(int64_t index) const {
  const int64_t inner_index = index % starts_.back();
  const auto end = std::ranges::upper_bound(starts_, inner_index);
  const int64_t start = *(end - 1);
  return {.input = static_cast<int>(end - starts_.begin() - 1),
          .start = index / starts_.back() * (*end - start) + inner_index - start,
          .length = *end - inner_index};
}

}  // namespace verifyop::core
