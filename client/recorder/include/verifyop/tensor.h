// The tensor type of the client API.

#ifndef VERIFYOP_TENSOR_H_
#define VERIFYOP_TENSOR_H_

#include <complex>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensor/bit_packing.h"
#include "tensor/dtype.h"
#include "tensor/quantization.h"
#include "tensor/shape.h"
#include "tensor/view.h"

namespace verifyop {

// The precision lost by printing a tensor as text: each true value is within `absolute + relative *
// |value|` of the stored one.
struct Uncertainty {
  double absolute = 0;
  double relative = 0;
};

template <typename T>
inline constexpr bool kIsNarrowElement = false;
template <DType kDType>
inline constexpr bool kIsNarrowElement<NarrowElement<kDType>> = true;

// The dtype of a C++ element type. Half floats held in uint16_t need their dtype stated.
template <typename T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, BoolByte>) {
    return DType::kBool;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr int kLog2Size = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
    return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::kI8 : DType::kU8) +
                              kLog2Size);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::kF16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::kBF16;
  } else if constexpr (kIsNarrowElement<T>) {
    return T::kDType;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::kC64;
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return DType::kC128;
  } else {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                  "state the dtype: Tensor(DType::kF16, data, bytes, shape)");
    return std::is_same_v<T, float> ? DType::kF32 : DType::kF64;
  }
}

// A view of the caller's buffer, which must outlive the check, unless `owner` keeps it alive.
// A default-constructed Tensor marks an omitted input or output.
struct Tensor : TensorView {
  enum class Content : uint8_t { kAbsent, kShapeOnly, kValues };

  Tensor() = default;

  // Strides are in elements; none means densely packed.
  Tensor(DType type, const void* buffer, size_t size_in_bytes, Shape sizes,
         Shape element_strides = {})
      : TensorView{type, std::move(sizes), std::move(element_strides), buffer, size_in_bytes},
        content(Content::kValues) {}

  // Views a std::vector, array or span.
  template <typename Values, typename = decltype(std::data(std::declval<const Values&>()))>
  Tensor(const Values& values, Shape sizes, Shape element_strides = {})
      : Tensor(DTypeOf<std::decay_t<decltype(*std::data(values))>>(), std::data(values),
               std::size(values) * sizeof(*std::data(values)), std::move(sizes),
               std::move(element_strides)) {}

  // Takes ownership of a temporary vector.
  template <typename T>
  Tensor(std::vector<T>&& values, Shape sizes, Shape element_strides = {}) {
    auto storage = std::make_shared<const std::vector<T>>(std::move(values));
    *this = Tensor(*storage, std::move(sizes), std::move(element_strides));
    owner = std::move(storage);
  }

  // Copies the elements of a sub-byte `type`, such as i4, from a bit-packed `buffer`. Returns
  // nullopt unless `buffer` has exactly the packed size of `sizes`.
  static std::optional<Tensor> FromBitPacked(DType type, const void* buffer, size_t size_in_bytes,
                                             Shape sizes) {
    if (!IsSubByte(type) || !IsValidShape(sizes) || (buffer == nullptr && size_in_bytes > 0) ||
        size_in_bytes != static_cast<uint64_t>(GetPackedSize(type, ElementCount(sizes))))
      return std::nullopt;
    auto storage =
        std::make_shared<const std::string>(UnpackElements(type, buffer, ElementCount(sizes)));
    Tensor tensor(type, storage->data(), storage->size(), std::move(sizes));
    tensor.owner = std::move(storage);
    return tensor;
  }

  // A device's output of which only the shape is known.
  static Tensor ShapeOnly(Shape sizes) {
    Tensor tensor;
    tensor.shape = std::move(sizes);
    tensor.content = Content::kShapeOnly;
    return tensor;
  }

  Content content = Content::kAbsent;
  std::optional<Quantization> quantization;
  Uncertainty uncertainty;
  // Marks an output dumped without its shape. It is given the operator's output shape if the
  // element counts are equal.
  bool flat = false;
  std::shared_ptr<const void> owner;
};

inline bool HasValues(const Tensor& tensor) { return tensor.content == Tensor::Content::kValues; }

// Returns the reason that `tensor` is unsafe to read, or nullopt if it is valid.
inline std::optional<std::string> TensorProblem(const Tensor& tensor) {
  if (!HasValues(tensor)) return std::nullopt;
  if (tensor.data == nullptr && tensor.bytes > 0) return "the data pointer is null";
  return LayoutProblem(tensor);
}

// Returns `tensor` densely packed, copying the data only if it is strided. Requires that
// TensorProblem(tensor) is nullopt.
inline Tensor Packed(Tensor tensor) {
  if (!HasValues(tensor)) return tensor;
  const auto bytes = static_cast<size_t>(ElementCount(tensor.shape) * SizeOf(tensor.dtype));
  if (!IsDense(tensor)) {
    auto copy = std::make_shared<std::vector<char>>(bytes);
    CopyDense(tensor, copy->data());
    tensor.data = copy->data();
    tensor.owner = std::move(copy);
  }
  tensor.strides.clear();
  tensor.bytes = bytes;
  return tensor;
}

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_H_
