// Primitives that read and write ggml's block formats.

#ifndef VERIFYOP_ENGINES_OPS_QUANTIZED_BLOCKS_H_
#define VERIFYOP_ENGINES_OPS_QUANTIZED_BLOCKS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "engines/ops/row_wise.h"
#include "tensor/quantization.h"

namespace verifyop::core {

// Unpacks [block_count, bytes per block] to [block_count, values per block].
class UnpackBlocks final : public RowWisePrimitive {
 public:
  UnpackBlocks(int64_t block_count, BlockFormat format)
      : RowWisePrimitive({block_count, GetBlockFormatInfo(format).bytes_per_block, DType::kU8},
                         GetBlockFormatInfo(format).values_per_block),
        format_(format) {}

  std::string_view name() const override { return "unpack_blocks"; }
  bool is_exact() const override { return true; }
  DType reference_dtype() const override { return DType::kF32; }

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;

  BlockFormat format_;
};

// The identity on [block_count, block_length], with an error bound that allows 8-bit quantization
// with one scale for each block, or for each part of a block.
class OptionalBlockQuantize final : public RowWisePrimitive {
 public:
  OptionalBlockQuantize(int64_t block_count, int64_t block_length)
      : RowWisePrimitive({block_count, block_length}, block_length) {}

  std::string_view name() const override { return "may_round_to_blocks"; }

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;
};

// Quantizes [block_count, values per block] as ggml does, and returns the dequantized values.
class RoundToBlocks final : public RowWisePrimitive {
 public:
  // Returns UNIMPLEMENTED unless `format` is one that llama.cpp offers for its KV cache.
  static absl::StatusOr<PrimitivePtr> Create(int64_t block_count, BlockFormat format);

  std::string_view name() const override { return "round_to_blocks"; }
  DType reference_dtype() const override { return DType::kF32; }

 private:
  RoundToBlocks(int64_t block_count, BlockFormat format)
      : RowWisePrimitive({block_count, GetBlockFormatInfo(format).values_per_block},
                         GetBlockFormatInfo(format).values_per_block),
        format_(format) {}

  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;

  BlockFormat format_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_QUANTIZED_BLOCKS_H_
