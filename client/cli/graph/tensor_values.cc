#include "client/cli/graph/tensor_values.h"

#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

namespace verifyop::cli {

std::vector<double> ReadElements(const Tensor& tensor) {
  const Tensor packed = Packed(tensor);
  std::vector<double> values(static_cast<size_t>(ElementCount(packed.shape)));
  VisitDType(packed.dtype, [&]<typename T>(T element) {
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(static_cast<void*>(&element),
                  static_cast<const char*>(packed.data) + (i * sizeof(T)), sizeof(T));
      values[i] = static_cast<double>(element);
    }
  });
  return values;
}

Tensor MakeTensorFromValues(std::span<const double> values, DType dtype, Shape shape) {
  auto bytes = std::make_shared<std::string>(values.size() * SizeOf(dtype), '\0');
  VisitDType(dtype, [&]<typename T>(T element) {
    for (size_t i = 0; i < values.size(); ++i) {
      element = static_cast<T>(values[i]);
      std::memcpy(bytes->data() + (i * sizeof(T)), &element, sizeof(T));
    }
  });
  Tensor tensor(dtype, bytes->data(), bytes->size(), std::move(shape));
  tensor.owner = std::move(bytes);
  return tensor;
}

Tensor ConvertFloats(const Tensor& tensor, DType dtype) {
  return MakeTensorFromValues(ReadElements(tensor), dtype, tensor.shape);
}

Tensor WidenStoredWeight(const Tensor& weight) {
  return weight.dtype == DType::kF16 ? ConvertFloats(weight, DType::kF32) : weight;
}

}  // namespace verifyop::cli
