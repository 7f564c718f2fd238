// Helpers that transform, count and describe regions of a tensor.

#ifndef VERIFYOP_SERVER_DIAGNOSE_REGIONS_H_
#define VERIFYOP_SERVER_DIAGNOSE_REGIONS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "server/diagnose/diagnosis_context.h"

namespace verifyop::core {

// Returns a zero tensor of `shape` with `tensor` placed at `origin`, cropped to fit.
Tensor EmbedInZeros(const Tensor& tensor, const Shape& origin, const Shape& shape);
// Like EmbedInZeros(), but returns a hypothesis whose coverage mask excludes the zero fill.
Hypothesis MakeEmbeddedHypothesis(const Tensor& tensor, const Shape& origin, const Shape& shape);

// The elements of `tensor` that a View with these arguments reads.
Tensor MakeStridedView(const Tensor& tensor, Shape sizes, const Shape& strides, int64_t offset = 0);

// Returns a lazy tensor whose elements are `transform(index, value)` of those of `tensor`.
template <typename TransformFn>
Tensor TransformLazily(const Tensor& tensor, const TransformFn& transform) {
  return Tensor::MakeLazy(tensor.shape(), [=](int64_t first, std::span<double> values) {
    tensor.Read(first, values);
    for (double& value : values) value = transform(first++, value);
  });
}

// Returns counts[axis][i]: the number of elements set in `mask` that have index i on `axis`.
std::vector<std::vector<int64_t>> CountBySlice(const std::vector<uint8_t>& mask,
                                               const Shape& shape);

// Returns "batch" or "channel" if the role of `axis` is known, or else text like "axis 1 index".
std::string GetAxisIndexName(const DiagnosisContext& context, size_t axis);

// Returns whether the sorted `indices` are consecutive, or evenly spaced over an axis of `size`.
bool IsRegularPattern(const Ints& indices, int64_t size);

// Formats `indices` along `axis`, such as "channel 3" or "channel 8 to 15, 24 to 31".
std::string DescribeSlices(const DiagnosisContext& context, size_t axis, const Ints& indices);

// Describes the flat index `start`, such as "from channel 65536 on" if it begins a slice.
std::string DescribeTailStart(const DiagnosisContext& context, int64_t start);

// Formats `count` and `noun`, such as "1 value" or "2 values".
std::string FormatCount(int64_t count, std::string_view noun);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_REGIONS_H_
