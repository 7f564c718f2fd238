// Divides a matrix product and the streamed steps before it into small programs of a few rows each.

#ifndef VERIFYOP_ENGINES_PROGRAM_ROW_TILES_H_
#define VERIFYOP_ENGINES_PROGRAM_ROW_TILES_H_

#include <cstdint>

#include "engines/program/program.h"
#include "engines/program/program_part.h"

namespace verifyop::core {

// The size of each streamed result in a tile, unless one row is longer.
inline constexpr int64_t kRowTileElementCount = int64_t{1} << 20;

// The tiles of one matrix product, in the order of its rows. It refers to its arguments.
class RowTiling {
 public:
  // EndsStream() must be true of `product`. `values` has the results of the earlier steps.
  RowTiling(const Program& program, const ProgramStep& product, TensorSpan values);

  int64_t tile_count() const { return tile_count_; }
  // Returns the tile that computes the product's element at `flat_index`.
  int64_t FindTile(int64_t flat_index) const;
  TensorBox GetRows(int64_t tile_index) const;
  // Streamed values that the tile cannot compute become inputs, which evaluate the definitions.
  ProgramPart MakeTile(int64_t tile_index, PartScope scope) const;

 private:
  const Program& program_;
  const ProgramStep& product_;
  TensorSpan values_;
  int64_t group_size_;  // No tile has rows of two groups.
  int64_t rows_per_tile_;
  int64_t tiles_per_group_;
  int64_t tile_count_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_ROW_TILES_H_
