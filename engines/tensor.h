// The tensor type of the engines: stored or lazily computed, and read as doubles.

#ifndef VERIFYOP_ENGINES_TENSOR_H_
#define VERIFYOP_ENGINES_TENSOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace verifyop::core {

// The largest finite magnitude, and whether every element is finite.
struct MagnitudeStats {
  void Merge(const MagnitudeStats& other);

  double max_abs = 0;
  bool all_finite = true;
};

// A dense row-major tensor whose elements read as doubles. Copies share the
// elements, which do not change once filled, so reading is thread-safe.
// A complex tensor is held as a real one with a last axis of size 2.
class Tensor {
 public:
  // Writes the elements from index `first` on to `values`, which has at most kBlockSize entries.
  using ElementSource = std::function<void(int64_t first, std::span<double> values)>;

  // An absent tensor: an omitted input, or the error of an exact value.
  Tensor() = default;

  // Uninitialised, to be filled through Write() or mutable_data().
  static Tensor Allocate(DType dtype, Shape shape);
  // Wraps `data` without copying. `owner` keeps it alive; without one it must outlive every copy.
  static Tensor Borrow(DType dtype, Shape shape, const void* data,
                       std::shared_ptr<const void> owner = nullptr);
  static Tensor FromValues(DType dtype, Shape shape, const std::vector<double>& values);
  // A tensor with only `dtype` and `shape`, whose values are unknown or not yet received.
  static Tensor MakePlaceholder(DType dtype, Shape shape);
  // A tensor that calls `source` on every read, so that reading a few elements of a large result
  // computes only those.
  static Tensor MakeLazy(Shape shape, ElementSource source, DType dtype = DType::kF64);

  bool present() const { return present_; }
  bool has_values() const { return stored() || source_ != nullptr; }
  bool stored() const { return data_ != nullptr || (present_ && size_ == 0); }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  int64_t bytes() const { return size_ * SizeOf(dtype_); }
  bool SharesElementsWith(const Tensor& other) const {
    return data_ == other.data_ && source_ == other.source_;
  }

  // Null unless stored().
  const void* data() const { return data_.get(); }
  void* mutable_data();
  const std::optional<MagnitudeStats>& known_stats() const { return known_stats_; }

  double At(int64_t index) const;
  // Reads elements first, first + stride, and so on.
  void Read(int64_t first, std::span<double> values, int64_t stride = 1) const;
  // Like Read(), but rounds to f32. Stored 16-bit floats do not pass through f64.
  void ReadF32(int64_t first, std::span<float> values) const;
  // Reads the elements at `indices`. A negative one reads as zero.
  void Gather(std::span<const int64_t> indices, std::span<double> values) const;
  std::vector<double> ToVector() const;
  // Floats round to nearest; integers truncate and saturate.
  void Write(int64_t first, std::span<const double> values);

  // Returns the values stored as `dtype`. Does not copy if they are already stored as `dtype`.
  Tensor ConvertTo(DType dtype) const;
  Tensor ToStored() const { return ConvertTo(dtype_); }
  // Returns a lazy tensor that applies the elementwise `transform` in place on every read.
  Tensor MapLazily(std::function<void(std::span<double>)> transform,
                   DType dtype = DType::kF64) const;
  // Like MapLazily(), but rounds the elements to f32 first, which is faster.
  Tensor MapLazilyInF32(std::function<void(std::span<float>)> transform) const;
  // Returns a tensor that reports `dtype`. Its values are converted only when they are stored.
  Tensor WithDType(DType dtype) const;
  // Returns the same elements with `shape`, which must have the same element count.
  Tensor WithShape(Shape shape) const;
  // Returns the same elements, for which ComputeMagnitudeStats() returns `stats` without a pass.
  Tensor WithKnownStats(MagnitudeStats stats) const;

 private:
  using StridedElementSource =
      std::function<void(int64_t first, std::span<double>, int64_t stride)>;
  using F32ElementSource = std::function<void(int64_t first, std::span<float>)>;

  bool present_ = false;
  DType dtype_ = DType::kF32;
  Shape shape_;
  int64_t size_ = 0;
  std::shared_ptr<const void> data_;
  std::shared_ptr<const StridedElementSource> source_;
  std::shared_ptr<const F32ElementSource> f32_source_;  // Optional; it has the values of `source_`.
  std::optional<MagnitudeStats> known_stats_;
};

using TensorSpan = std::span<const Tensor>;

MagnitudeStats ComputeMagnitudeStats(const Tensor& tensor);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_TENSOR_H_
