#include "server/dialects/steps/blocks.h"

#include <memory>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/quantized_blocks.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

absl::StatusOr<int64_t> CountValueBlocks(const Value& x, int64_t block_length) {
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  if (x.rank() == 0 || x.shape.back() % block_length != 0)
    return InvalidArgumentError("the rows of ", ToString(x.shape), " are not whole blocks of ",
                                block_length);
  return x.size() / block_length;
}

}  // namespace

absl::StatusOr<Shape> GetUnpackedShape(const Shape& shape, DType dtype, BlockFormat format) {
  const BlockFormatInfo& info = GetBlockFormatInfo(format);
  const bool has_whole_blocks = !shape.empty() && shape.back() % info.bytes_per_block == 0;
  if (dtype != DType::kU8 || !has_whole_blocks) {
    return InvalidArgumentError("a ", info.name, " tensor must be u8, in rows of whole ",
                                info.bytes_per_block, "-byte blocks, but one is ", Name(dtype),
                                " of shape ", ToString(shape));
  }
  Shape unpacked = shape;
  unpacked.back() /= info.bytes_per_block;
  if (!IsValidShape(Concat(unpacked, {info.values_per_block})))
    return InvalidArgumentError("a ", info.name, " tensor of shape ", ToString(shape),
                                " has too many values");
  unpacked.back() *= info.values_per_block;
  return unpacked;
}

absl::StatusOr<Value> Unpack(OpLowering& op, const Value& blocks, BlockFormat format) {
  if (format == BlockFormat::kNone) return blocks;
  ABSL_ASSIGN_OR_RETURN(const Shape shape, GetUnpackedShape(blocks.shape, blocks.dtype, format));
  const int64_t block_count = blocks.size() / GetBlockFormatInfo(format).bytes_per_block;
  ABSL_ASSIGN_OR_RETURN(
      const Value y,
      op.AddStep(std::make_shared<UnpackBlocks>(block_count, format), {blocks}, DType::kF32));
  return Reshape(op, y, shape);
}

absl::StatusOr<Value> RoundToBlockFormat(OpLowering& op, const Value& x, BlockFormat format) {
  ABSL_ASSIGN_OR_RETURN(const int64_t block_count,
                        CountValueBlocks(x, GetBlockFormatInfo(format).values_per_block));
  ABSL_ASSIGN_OR_RETURN(const Value y,
                        op.AddStep(RoundToBlocks::Create(block_count, format), {x}, DType::kF32));
  return Reshape(op, y, x.shape);
}

absl::StatusOr<Value> AllowQ8Rounding(OpLowering& op, const Value& x, int64_t block_length) {
  ABSL_ASSIGN_OR_RETURN(const int64_t block_count, CountValueBlocks(x, block_length));
  ABSL_ASSIGN_OR_RETURN(
      const Value y,
      op.AddStep(std::make_shared<OptionalBlockQuantize>(block_count, block_length), {x}));
  return Reshape(op, y, x.shape);
}

}  // namespace verifyop::core
