// Primitives that only move elements.

#ifndef VERIFYOP_ENGINES_OPS_COPY_H_
#define VERIFYOP_ENGINES_OPS_COPY_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/ops/primitive.h"

namespace verifyop::core {

// A primitive that adds no error: each output element has the error of its source element.
class CopyPrimitive : public Primitive {
 public:
  bool is_copy() const final { return true; }
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const final;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const final;

 protected:
  using Primitive::Primitive;

  // Evenly spaced elements of one input; zeros if that input is absent.
  struct StridedRun {
    int input = 0;
    int64_t start = 0;
    int64_t stride = 1;
    int64_t length = 1;
  };

  // The run that begins at output element `index`. It may be as short as 1.
  virtual StridedRun GetRunAt(int64_t index) const = 0;
};

// y[i...] = x[offset + sum of i * stride]: a reshape, transpose, slice,
// broadcast or sliding window.
class StridedView final : public CopyPrimitive {
 public:
  // The caller keeps every element within x.
  StridedView(Shape shape, const Shape& strides, int64_t offset, int64_t input_size);

  std::string_view name() const override { return is_reshape() ? "reshape" : "view"; }
  bool is_reshape() const override { return is_reshape_; }
  // As passed to the constructor.
  const Shape& strides() const { return strides_; }
  int64_t input_size() const { return input_size_; }

 private:
  StridedRun GetRunAt(int64_t index) const override;

  Shape strides_;
  // The view's sizes and strides, with contiguous axes merged for longer runs.
  Shape merged_sizes_{1};
  Shape merged_strides_{1};
  int64_t offset_;
  int64_t input_size_;
  bool is_reshape_;
};

// How padded elements are filled.
enum class PadMode : uint8_t {
  kConstant,   // The second input, a scalar; zero if it is absent.
  kReflect,    // c b | a b c
  kSymmetric,  // b a | a b c
  kRepeat,     // a a | a b c
  kWrap,       // b c | a b c
};

// Maps an out-of-range `index` on an axis of `size` to its source index. Not for kConstant.
int64_t MapPaddedIndex(int64_t index, int64_t size, PadMode pad_mode);

// Pads each axis by `begins` and `ends`. A negative count crops.
class Pad final : public CopyPrimitive {
 public:
  static absl::StatusOr<PrimitivePtr> Create(Shape x, Shape begins, const Shape& ends,
                                             PadMode pad_mode = PadMode::kConstant);

  std::string_view name() const override { return "pad"; }

 private:
  Pad(Shape shape, Shape x, Shape begins, PadMode pad_mode);

  StridedRun GetRunAt(int64_t index) const override;

  Shape x_;
  Shape begins_;
  PadMode pad_mode_;
};

// Concatenates its inputs along `axis`.
class Concatenate final : public CopyPrimitive {
 public:
  static absl::StatusOr<PrimitivePtr> Create(const std::vector<Shape>& parts, size_t axis);

  std::string_view name() const override { return "concatenate"; }

 private:
  Concatenate(Shape shape, Shape starts)
      : CopyPrimitive(std::move(shape)), starts_(std::move(starts)) {}

  StridedRun GetRunAt(int64_t index) const override;

  // The offset of each input within the elements from `axis` on, followed by the end offset.
  Shape starts_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_COPY_H_
