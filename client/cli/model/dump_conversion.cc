#include "client/cli/model/dump_conversion.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "client/cli/graph/tensor_values.h"

namespace verifyop::cli {
namespace {

constexpr size_t kMinFeatureMapRank = 3;

// Returns a view of `tensor` with its last axis moved to axis 1.
Tensor MoveChannelsFirst(Tensor tensor) {
  if (tensor.strides.empty()) tensor.strides = DenseStrides(tensor.shape);
  for (Shape* axes : {&tensor.shape, &tensor.strides})
    std::rotate(axes->begin() + 1, axes->end() - 1, axes->end());
  return tensor;
}

// Returns the sum of the finite absolute differences.
double ComputeDistance(const Tensor& tensor, const std::vector<double>& reference) {
  const std::vector<double> values = ReadElements(tensor);
  double distance = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (const double difference = values[i] - reference[i]; std::isfinite(difference))
      distance += std::abs(difference);
  }
  return distance;
}

}  // namespace

bool LayoutMatters(const Shape& shape) {
  return shape.size() >= kMinFeatureMapRank && shape[1] > 1 && ElementCount(shape, 2) > 1;
}

Tensor RestoreAxisOrder(const Tensor& dump, bool is_shape_inferred, const TensorInfo& expected,
                        const Tensor& reference) {
  if (dump.flat || dump.shape.size() < kMinFeatureMapRank) return dump;
  Tensor transposed = dump;
  if (is_shape_inferred)
    std::rotate(transposed.shape.begin() + 1, transposed.shape.begin() + 2, transposed.shape.end());
  transposed = MoveChannelsFirst(std::move(transposed));
  if (!HasValues(dump)) transposed.strides.clear();
  transposed = Packed(std::move(transposed));

  const bool fits_transposed = expected.IsCompatibleShape(transposed.shape);
  if (fits_transposed != expected.IsCompatibleShape(dump.shape))
    return fits_transposed ? transposed : dump;
  const bool is_usually_transposed = dump.shape.size() > kMinFeatureMapRank;
  const Tensor& usual = is_usually_transposed ? transposed : dump;
  const Tensor& other = is_usually_transposed ? dump : transposed;
  if (!HasValues(dump) || !HasValues(reference) || IsComplex(dump.dtype) ||
      IsComplex(reference.dtype) || usual.shape != reference.shape || other.shape != usual.shape)
    return usual;
  const std::vector<double> reference_values = ReadElements(reference);
  return 2 * ComputeDistance(other, reference_values) < ComputeDistance(usual, reference_values)
             ? other
             : usual;
}

Tensor RestoreQuantizedValues(const Tensor& dump, const TensorInfo& declared) {
  // Far above the rounding error of an f32 product, in quantization steps.
  constexpr double kMaxStepError = 1.0 / 64;
  if (!declared.quantization || declared.quantization->scales.size() != 1 || !HasValues(dump) ||
      !IsFloat(dump.dtype) || !IsInteger(*declared.dtype) || SizeOf(*declared.dtype) > 2)
    return dump;
  const Quantization& quantization = *declared.quantization;
  const double zero_point =
      quantization.zero_points.empty() ? 0 : static_cast<double>(quantization.zero_points[0]);
  const double code_count = std::ldexp(1.0, GetBitWidth(*declared.dtype));
  const double lowest = IsSignedInteger(*declared.dtype) ? -code_count / 2 : 0;
  std::vector<double> values = ReadElements(dump);
  for (double& value : values) {
    const double steps = (value / quantization.scales[0]) + zero_point;
    value = std::round(steps);
    if (!(std::abs(steps - value) <= kMaxStepError && value >= lowest &&
          value < lowest + code_count))
      return dump;
  }
  Tensor integers = MakeTensorFromValues(values, *declared.dtype, dump.shape);
  integers.flat = dump.flat;
  return integers;
}

Tensor RestoreNarrowTensor(Tensor dump, const TensorInfo& declared, bool is_input) {
  if (!HasValues(dump) || dump.flat) return dump;
  if (declared.shape == Shape() && dump.shape == Shape{1}) {
    dump = Packed(std::move(dump));
    dump.shape.clear();
  }
  if (declared.dtype != DType::kF16 || dump.dtype != DType::kF32) return dump;
  Tensor narrow = ConvertFloats(dump, DType::kF16);
  const auto is_same = [](double a, double b) { return a == b || std::isnan(a); };
  return is_input || std::ranges::equal(ReadElements(dump), ReadElements(narrow), is_same) ? narrow
                                                                                           : dump;
}

}  // namespace verifyop::cli
