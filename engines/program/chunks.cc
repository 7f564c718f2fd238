#include "engines/program/chunks.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/ops/row_wise.h"
#include "engines/program/narrowing.h"

namespace verifyop::core {
namespace {

// Divides a result evenly along the first axis whose slices fit a chunk. Rows stay whole.
class ChunkLayout {
 public:
  ChunkLayout(const Primitive& primitive, int64_t chunk_size)
      : whole_shape_(primitive.shape()), shape_(whole_shape_) {
    int64_t slice_size = primitive.fan_in();
    if (primitive.is_elementwise()) {
      while (ElementCount(shape_, 1) > chunk_size) {
        outer_count_ *= shape_[0];
        shape_.erase(shape_.begin());
      }
      slice_size = ElementCount(shape_, 1);
    }
    const int64_t max_slice_count = std::max<int64_t>(chunk_size / slice_size, 1);
    part_count_ = (shape_[0] + max_slice_count - 1) / max_slice_count;
  }

  int64_t chunk_count() const { return outer_count_ * part_count_; }

  TensorBox GetChunk(int64_t index) const {
    const int64_t part = index % part_count_;
    const int64_t begin = part * shape_[0] / part_count_;
    const int64_t end = (part + 1) * shape_[0] / part_count_;
    const int64_t slice_size = ElementCount(shape_, 1);
    return *TensorBox::FromRange(whole_shape_,
                                 (index / part_count_ * shape_[0] + begin) * slice_size,
                                 (end - begin) * slice_size);
  }

 private:
  Shape whole_shape_;
  Shape shape_;  // The divided axis, and those after it.
  int64_t outer_count_ = 1;
  int64_t part_count_;
};

}  // namespace

bool ShouldRunInChunks(const Primitive& primitive) {
  constexpr int64_t kMinElementCount = 4 * kChunkElementCount;
  if (primitive.is_elementwise()) return ElementCount(primitive.shape()) >= kMinElementCount;
  const auto* row_wise = dynamic_cast<const RowWisePrimitive*>(&primitive);
  return row_wise != nullptr && row_wise->rows().count > 1 &&
         row_wise->rows().count * row_wise->rows().length >= kMinElementCount &&
         NarrowPrimitive(primitive, TensorBox(primitive.shape()));
}

absl::StatusOr<Tensor> RunInChunks(const Primitive& primitive, TensorSpan inputs, Engine& engine,
                                   DType dtype, int64_t chunk_size) {
  const ChunkLayout layout(primitive, chunk_size);
  Tensor result = Tensor::Allocate(dtype, primitive.shape());
  ABSL_RETURN_IF_ERROR(RunInParallel(layout.chunk_count(), [&](int64_t index) -> absl::Status {
    const TensorBox chunk = layout.GetChunk(index);
    const NarrowedPrimitive narrowed = *NarrowPrimitive(primitive, chunk);
    std::vector<Tensor> operands(narrowed.inputs.size());
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = narrowed.inputs[i].Read(inputs[i], dtype);
    ABSL_ASSIGN_OR_RETURN(const Tensor values, engine.Run(*narrowed.primitive, operands));
    chunk.Write(values, result);
    return absl::OkStatus();
  }));
  return result;
}

}  // namespace verifyop::core
