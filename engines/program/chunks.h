// Runs a map or a row-wise primitive on chunks that fit a core's cache. Its inputs are then read
// from memory once, and are never widened whole.

#ifndef VERIFYOP_ENGINES_PROGRAM_CHUNKS_H_
#define VERIFYOP_ENGINES_PROGRAM_CHUNKS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engines/engine.h"

namespace verifyop::core {

// The most elements of one operand in a chunk, unless one row is longer.
inline constexpr int64_t kChunkElementCount = int64_t{1} << 16;

// Returns whether `primitive` is large, and of a kind that RunInChunks() takes.
bool ShouldRunInChunks(const Primitive& primitive);

// Like engine.Run() on `inputs` converted to `dtype`. The chunks run in parallel.
absl::StatusOr<Tensor> RunInChunks(const Primitive& primitive, TensorSpan inputs, Engine& engine,
                                   DType dtype, int64_t chunk_size = kChunkElementCount);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_CHUNKS_H_
