// Read in column-major order a row-major matrix is its transpose, so cuBLAS is
// asked for Y' = W' X'.

#include "engines/ops/matmul.h"

#include <vector>

#include "absl/status/status_macros.h"
#include "engines/cudnn/mappings/elementwise.h"
#include "engines/cudnn/mappings/mapping.h"

namespace verifyop::core {
namespace {

// CUDA's limit on the number of blocks along a grid's batch axis.
constexpr int kMaxBatchCount = 65535;

void AppendMatrix(int64_t a_offset, int64_t b_offset,
                  std::vector<GemmCall::StridedBatch>& batches) {
  if (!batches.empty() && batches.back().count < kMaxBatchCount) {
    GemmCall::StridedBatch& last_batch = batches.back();
    if (last_batch.count == 1 && a_offset >= last_batch.a_offset &&
        b_offset >= last_batch.b_offset) {
      last_batch.a_stride = a_offset - last_batch.a_offset;
      last_batch.b_stride = b_offset - last_batch.b_offset;
    }
    if (a_offset == last_batch.a_offset + last_batch.count * last_batch.a_stride &&
        b_offset == last_batch.b_offset + last_batch.count * last_batch.b_stride) {
      ++last_batch.count;
      return;
    }
  }
  batches.push_back({a_offset, b_offset});
}

std::vector<GemmCall::StridedBatch> MakeStridedBatches(const MatMul& matmul) {
  const Shape batch(matmul.shape().begin(), matmul.shape().end() - 2);
  std::vector<GemmCall::StridedBatch> batches;
  for (int64_t matrix = 0; matrix < ElementCount(batch); ++matrix) {
    const Shape position = Unravel(matrix, batch);
    int64_t w_offset = 0;
    int64_t x_offset = 0;
    for (size_t axis = 0; axis < batch.size(); ++axis) {
      w_offset += position[axis] * matmul.w_strides()[axis];
      x_offset += position[axis] * matmul.x_strides()[axis];
    }
    AppendMatrix(w_offset, x_offset, batches);
  }
  return batches;
}

absl::StatusOr<DeviceArray> RunMatMul(const MatMul& matmul, DeviceArraySpan inputs,
                                      GpuStream& stream) {
  const MatMulParams& params = matmul.params();
  const Shape& shape = matmul.shape();
  const GemmCall call{.result = shape,
                      .transpose_a = params.transpose_w,
                      .transpose_b = params.transpose_x,
                      .m = static_cast<int>(shape.back()),
                      .n = static_cast<int>(shape[shape.size() - 2]),
                      .k = static_cast<int>(matmul.fan_in()),
                      .lda = static_cast<int>(params.w.back()),
                      .ldb = static_cast<int>(params.x.back()),
                      .batches = MakeStridedBatches(matmul)};
  ABSL_ASSIGN_OR_RETURN(DeviceArray y, stream.Multiply(call, inputs[1], inputs[0]));
  if (inputs.size() < 3 || !inputs[2].present()) return y;
  return ApplyOnDevice(stream, {ElementwiseFunction::kAdd}, {y, inputs[2].WithShape(params.bias)},
                       y.dtype);
}

std::vector<MappingSample> MakeMatMulSamples(DType /*dtype*/) {
  const MatMulParams params = {
      .x = {2, 16, 32}, .w = {1, 8, 32}, .bias = {1, 1, 8}, .transpose_w = true};
  return {{*MatMul::Create(params), {params.x, params.w, params.bias}}};
}

}  // namespace

GpuMapping MakeMatMulGpuMapping() {
  return MakeGpuMapping<MatMul>(GpuLibrary::kCublas, RunMatMul, MakeMatMulSamples);
}

}  // namespace verifyop::core
