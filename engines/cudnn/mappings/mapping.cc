#include "engines/cudnn/mappings/mapping.h"

#include <algorithm>
#include <cstdint>

#include "absl/base/no_destructor.h"
#include "base/errors.h"

namespace verifyop::core {

const std::vector<GpuMapping>& GetGpuMappings() {
  static const absl::NoDestructor kMappings(
      std::vector{MakeConvGpuMapping(), MakeElementwiseGpuMapping(), MakeMatMulGpuMapping(),
                  MakeNormalizeGpuMapping(), MakePoolGpuMapping(), MakeReduceGpuMapping(),
                  MakeRunningSumGpuMapping(), MakeSoftmaxGpuMapping()});
  return *kMappings;
}

const GpuMapping* FindGpuMapping(const Primitive& primitive) {
  const auto found = std::ranges::find_if(
      GetGpuMappings(), [&](const GpuMapping& mapping) { return mapping.supports(primitive); });
  return found == GetGpuMappings().end() ? nullptr : &*found;
}

absl::Status CheckIndexable(const Shape& shape) {
  constexpr int64_t kMaxElementCount = (int64_t{1} << 31) - (1 << 16);
  if (IsValidShape(shape) && ElementCount(shape) > 0 && ElementCount(shape) <= kMaxElementCount &&
      std::ssize(shape) <= KernelAxes::kCapacity)
    return absl::OkStatus();
  return UnimplementedError("the GPU takes no tensor of shape ", ToString(shape));
}

KernelAxes ToKernelAxes(const Shape& values) {
  KernelAxes axes = {.count = static_cast<int>(values.size())};
  std::ranges::copy(values, axes.values);
  return axes;
}

}  // namespace verifyop::core
