#include "engines/program/row_tiles.h"

#include <algorithm>
#include <numeric>

namespace verifyop::core {
namespace {

int64_t GetMatrixRowCount(const Shape& shape) {
  return shape.size() < 2 ? 1 : shape[shape.size() - 2];
}

// Returns a row count such that no matrix of a streamed step ends within a group of that many rows.
// The steps may differ: grouped-query attention multiplies several heads as one matrix.
int64_t GetRowGroupSize(const Program& program, const ProgramStep& product) {
  int64_t size = GetMatrixRowCount(product.result.shape);
  for (const ProgramStep& step : program.steps()) {
    if (step.is_streamed && step.primitive != nullptr && step.primitive->is_elementwise())
      size = std::gcd(size, GetMatrixRowCount(step.result.shape));
  }
  return size;
}

int64_t DivideRoundingUp(int64_t dividend, int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

}  // namespace

RowTiling::RowTiling(const Program& program, const ProgramStep& product, TensorSpan values)
    : program_(program),
      product_(product),
      values_(values),
      group_size_(std::max<int64_t>(GetRowGroupSize(program, product), 1)),
      rows_per_tile_(DivideRoundingUp(kRowTileElementCount, product.primitive->fan_in() + 1)),
      tiles_per_group_(DivideRoundingUp(group_size_, rows_per_tile_)),
      tile_count_(product.result.size() / std::max<int64_t>(product.result.shape.back(), 1) /
                  group_size_ * tiles_per_group_) {
  rows_per_tile_ = DivideRoundingUp(group_size_, tiles_per_group_);  // Makes the tiles even.
}

int64_t RowTiling::FindTile(int64_t flat_index) const {
  const int64_t row = flat_index / product_.result.shape.back();
  return row / group_size_ * tiles_per_group_ + row % group_size_ / rows_per_tile_;
}

TensorBox RowTiling::GetRows(int64_t tile_index) const {
  const int64_t row_length = product_.result.shape.back();
  const int64_t row_in_group = tile_index % tiles_per_group_ * rows_per_tile_;
  return *TensorBox::FromRange(
      product_.result.shape,
      (tile_index / tiles_per_group_ * group_size_ + row_in_group) * row_length,
      std::min(rows_per_tile_, group_size_ - row_in_group) * row_length);
}

ProgramPart RowTiling::MakeTile(int64_t tile_index, PartScope scope) const {
  ProgramPart tile = ProgramPart::Make(program_, product_.result.step, GetRows(tile_index), scope);
  tile.BindInputs(values_);
  return tile;
}

}  // namespace verifyop::core
