#include "engines/tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "engines/blocks.h"
#include "engines/buffers.h"
#include "engines/cancellation.h"
#include "engines/widen.h"

namespace verifyop::core {
namespace {

// Borrowed bytes need not be aligned.
template <typename T>
double LoadElement(const char* bytes, int64_t index) {
  T element;
  std::memcpy(&element, bytes + index * int64_t{sizeof(T)}, sizeof(T));
  return static_cast<double>(element);
}

template <typename T>
T SaturateCast(double value) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_integral_v<T>) {
    constexpr auto kMinValue = static_cast<double>(Limits::min());
    constexpr auto kMaxValue = static_cast<double>(Limits::max());
    value = std::isnan(value) ? 0.0 : SimdMin(SimdMax(value, kMinValue), kMaxValue);
    if (sizeof(T) == 8 && value == kMaxValue) return Limits::max();  // kMaxValue rounds up.
  }
  return static_cast<T>(value);
}

MagnitudeStats ComputeArrayStats(const double* values, int64_t count) {
  const auto is_finite = [=](int64_t i) {
    return std::abs(values[i]) <= std::numeric_limits<double>::max();
  };
  return {MaxLanes(count, [=](int64_t i) { return is_finite(i) ? std::abs(values[i]) : 0.0; }),
          !AnyLane(count, [=](int64_t i) { return !is_finite(i); })};
}

// Compares magnitudes by their bit patterns, in which infinity and NaN order last.
template <typename Float, typename Bits>
double ComputeMaxAbs(const void* data, int64_t first, int64_t count) {
  return RunVectorized([=] {
    const char* bytes = static_cast<const char*>(data) + first * sizeof(Bits);
    Bits largest = 0;
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; ++i) {
      Bits bits;
      std::memcpy(&bits, bytes + i * sizeof bits, sizeof bits);
      bits &= std::numeric_limits<Bits>::max();
      largest = bits > largest ? bits : largest;
    }
    return static_cast<double>(BitCast<Float>(Bits{largest}));
  });
}

MagnitudeStats ComputeBlockStats(const Tensor& tensor, int64_t first, int64_t count) {
  double largest = std::numeric_limits<double>::infinity();
  if (const void* data = tensor.data()) {
    if (tensor.dtype() == DType::kF32) largest = ComputeMaxAbs<float, int32_t>(data, first, count);
    if (tensor.dtype() == DType::kF16)
      largest = ComputeMaxAbs<Float16, int16_t>(data, first, count);
    if (tensor.dtype() == DType::kBF16)
      largest = ComputeMaxAbs<BFloat16, int16_t>(data, first, count);
  }
  if (std::isfinite(largest)) return {largest};
  return ComputeArrayStats(TensorBlock(tensor, first, count).data(), count);
}

}  // namespace

void MagnitudeStats::Merge(const MagnitudeStats& other) {
  max_abs = std::max(max_abs, other.max_abs);
  all_finite = all_finite && other.all_finite;
}

Tensor Tensor::MakePlaceholder(DType dtype, Shape shape) {
  Tensor tensor;
  tensor.present_ = true;
  tensor.dtype_ = dtype;
  tensor.size_ = ElementCount(shape);
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Tensor::Allocate(DType dtype, Shape shape) {
  Tensor tensor = MakePlaceholder(dtype, std::move(shape));
  tensor.data_ = AllocateBuffer(tensor.bytes());
  return tensor;
}

Tensor Tensor::Borrow(DType dtype, Shape shape, const void* data,
                      std::shared_ptr<const void> owner) {
  Tensor tensor = MakePlaceholder(dtype, std::move(shape));
  tensor.data_ = std::shared_ptr<const void>(std::move(owner), data);
  return tensor;
}

Tensor Tensor::FromValues(DType dtype, Shape shape, const std::vector<double>& values) {
  Tensor tensor = Allocate(dtype, std::move(shape));
  tensor.Write(0, values);
  return tensor;
}

Tensor Tensor::MakeLazy(Shape shape, ElementSource source, DType dtype) {
  Tensor tensor = MakePlaceholder(dtype, std::move(shape));
  tensor.source_ = std::make_shared<const StridedElementSource>(
      [source = std::move(source)](int64_t first, std::span<double> values, int64_t stride) {
        const int64_t count = std::ssize(values);
        const int64_t run_length = stride == 1 ? kBlockSize : 1;
        for (int64_t offset = 0; offset < count; offset += run_length)
          source(first + offset * stride,
                 values.subspan(offset, std::min(run_length, count - offset)));
      });
  return tensor;
}

void* Tensor::mutable_data() {
  if (known_stats_) known_stats_.reset();  // Conditional, since many threads may fill one tensor.
  return const_cast<void*>(data_.get());
}

double Tensor::At(int64_t index) const {
  if (source_ != nullptr) {
    double value = 0;
    (*source_)(index, {&value, 1}, 1);
    return value;
  }
  const auto* bytes = static_cast<const char*>(data());
  return VisitDType(dtype_, [&]<typename T>(T) { return LoadElement<T>(bytes, index); });
}

void Tensor::Read(int64_t first, std::span<double> values, int64_t stride) const {
  const int64_t count = std::ssize(values);
  if (count == 0) return;
  CountWork(count);
  double* out = values.data();
  if (stride == 0) return ForEachLane(count, [=, value = At(first)](int64_t i) { out[i] = value; });
  if (source_ != nullptr) return (*source_)(first, values, stride);
  const char* bytes = static_cast<const char*>(data()) + first * SizeOf(dtype_);
  if (dtype_ == DType::kF16 && stride == 1) return WidenF16(bytes, values);
  VisitDType(dtype_, [&]<typename T>(T) {
    if (stride == 1)
      return ForEachLane(count, [=](int64_t i) { out[i] = LoadElement<T>(bytes, i); });
    for (int64_t i = 0; i < count; ++i) out[i] = LoadElement<T>(bytes, i * stride);
  });
}

void Tensor::ReadF32(int64_t first, std::span<float> values) const {
  if (f32_source_ != nullptr) return (*f32_source_)(first, values);
  if (source_ == nullptr && !values.empty()) {
    const char* bytes = static_cast<const char*>(data()) + first * SizeOf(dtype_);
    if (dtype_ == DType::kF16) return WidenF16(bytes, values);
    if (dtype_ == DType::kBF16) return WidenBF16(bytes, values);
    if (dtype_ == DType::kF32) {
      std::memcpy(values.data(), bytes, values.size_bytes());
      return;
    }
  }
  for (int64_t offset = 0; offset < std::ssize(values); offset += kBlockSize) {
    const int64_t count = std::min(kBlockSize, std::ssize(values) - offset);
    const TensorBlock block(*this, first + offset, count);
    ForEachLane(count, [out = &values[offset], wide = block.data()](int64_t i) {
      out[i] = static_cast<float>(wide[i]);
    });
  }
}

void Tensor::Gather(std::span<const int64_t> indices, std::span<double> values) const {
  CountWork(std::ssize(indices));
  const auto gather = [&](const auto& at) {
    for (size_t i = 0; i < indices.size(); ++i) values[i] = indices[i] < 0 ? 0.0 : at(indices[i]);
  };
  if (source_ != nullptr) return gather([&](int64_t index) { return At(index); });
  const auto* bytes = static_cast<const char*>(data());
  VisitDType(dtype_, [&]<typename T>(T) {
    gather([=](int64_t index) { return LoadElement<T>(bytes, index); });
  });
}

std::vector<double> Tensor::ToVector() const {
  std::vector<double> values(size_);
  Read(0, values);
  return values;
}

void Tensor::Write(int64_t first, std::span<const double> values) {
  VisitDType(dtype_, [&]<typename T>(T) {
    T* elements = static_cast<T*>(mutable_data()) + first;
    ForEachLane(std::ssize(values), [=](int64_t i) { elements[i] = SaturateCast<T>(values[i]); });
  });
}

Tensor Tensor::ConvertTo(DType dtype) const {
  if (!present_ || (stored() && dtype == dtype_)) return *this;
  Tensor result = Allocate(dtype, shape_);
  const auto convert = [&](int /*shard*/, int64_t first, int64_t count) {
    CopyElements(*this, first, count, result, first);
  };
  ForEachBlock(size_, 1, convert, GetRowLength(shape_));
  return result;
}

Tensor Tensor::MapLazily(std::function<void(std::span<double>)> transform, DType dtype) const {
  Tensor tensor = MakePlaceholder(dtype, shape_);
  tensor.source_ = std::make_shared<const StridedElementSource>(
      [original = *this, transform = std::move(transform)](int64_t first, std::span<double> values,
                                                           int64_t stride) {
        original.Read(first, values, stride);
        transform(values);
      });
  return tensor;
}

Tensor Tensor::MapLazilyInF32(std::function<void(std::span<float>)> transform) const {
  const auto source = std::make_shared<const F32ElementSource>(
      [original = *this, transform = std::move(transform)](int64_t first, std::span<float> values) {
        original.ReadF32(first, values);
        transform(values);
      });
  const auto read_widened = [source](int64_t first, std::span<double> values) {
    std::array<float, kBlockSize> narrow;
    (*source)(first, std::span(narrow).first(values.size()));
    std::copy_n(narrow.begin(), values.size(), values.begin());
  };
  Tensor tensor = MakeLazy(shape_, read_widened, DType::kF32);
  tensor.f32_source_ = source;
  return tensor;
}

Tensor Tensor::WithDType(DType dtype) const {
  return dtype == dtype_ ? *this : MapLazily([](std::span<double> /*values*/) {}, dtype);
}

Tensor Tensor::WithShape(Shape shape) const {
  Tensor tensor = *this;
  if (present_) tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Tensor::WithKnownStats(MagnitudeStats stats) const {
  Tensor tensor = *this;
  tensor.known_stats_ = stats;
  return tensor;
}

MagnitudeStats ComputeMagnitudeStats(const Tensor& tensor) {
  if (tensor.known_stats()) return *tensor.known_stats();
  return FoldBlocks<MagnitudeStats>(tensor.size(),
                                    [&](MagnitudeStats& stats, int64_t first, int64_t size) {
                                      stats.Merge(ComputeBlockStats(tensor, first, size));
                                    });
}

}  // namespace verifyop::core
