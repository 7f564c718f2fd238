// One thread sums each row.

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/cudnn/mappings/mapping.h"
#include "engines/ops/reduce.h"

namespace verifyop::core {
namespace {

// clang-format off
VERIFYOP_GPU_STRUCT(RunningSumKernel,
  KernelArray x;
  KernelArray y;
  int64_t length;

  void operator()(int64_t row) const {
    double total = 0;
    for (int64_t index = row * length; index < (row + 1) * length; ++index)
      y.Store(index, total += x.Load(index));
  }
);
// clang-format on

absl::StatusOr<DeviceArray> RunRunningSum(const RunningSum& sum, DeviceArraySpan inputs,
                                          GpuStream& stream) {
  // A kernel cannot be cancelled.
  constexpr int64_t kMaxLength = int64_t{1} << 18;
  const RowSpec& rows = sum.rows();
  if (rows.length > kMaxLength)
    return UnimplementedError("the GPU has no running sum of more than ", kMaxLength, " terms");
  ABSL_ASSIGN_OR_RETURN(DeviceArray y, stream.Allocate(inputs[0].dtype, sum.shape()));
  ABSL_RETURN_IF_ERROR(
      stream.Launch(RunningSumKernel{inputs[0].view(), y.view(), rows.length}, rows.count));
  return y;
}

std::vector<MappingSample> MakeRunningSumSamples(DType dtype) {
  return {{std::make_shared<RunningSum>(RowSpec{3, 9, dtype}), {{3, 9}}}};
}

}  // namespace

GpuMapping MakeRunningSumGpuMapping() {
  return MakeGpuMapping<RunningSum>(GpuLibrary::kCuda, RunRunningSum, MakeRunningSumSamples,
                                    {RunningSumKernel::kSource});
}

}  // namespace verifyop::core
