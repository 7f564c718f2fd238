#include "engines/cudnn/mappings/reduce.h"

#include <cmath>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "engines/cudnn/mappings/mapping.h"

namespace verifyop::core {
namespace {

// clang-format off
// Folds each row of `length` elements into `lane_count` partial results. Neighbouring threads read
// neighbouring elements.
VERIFYOP_GPU_STRUCT(FoldKernel,
  enum Fold { kSum, kMax, kMin, kProduct, kLogSumExp };

  Fold fold;
  KernelArray x;
  KernelArray y;
  int64_t length;
  int64_t lane_count;
  double divisor;

  double Combine(double a, double b) const {
    switch (fold) {
      case kSum: return a + b;
      case kMax: return fmax(a, b);
      case kMin: return fmin(a, b);
      case kProduct: return a * b;
      case kLogSumExp: return fmax(a, b) + log1p(exp(-fabs(a - b)));
    }
    return 0;
  }
  void operator()(int64_t index) const {
    const int64_t start = index / lane_count * length;
    int64_t column = index % lane_count;
    double total = x.Load(start + column);
    while ((column += lane_count) < length) total = Combine(total, x.Load(start + column));
    y.Store(index, total / divisor);
  }
);
// clang-format on

FoldKernel::Fold GetFold(Reduction reduction) {
  if (reduction == Reduction::kMax) return FoldKernel::kMax;
  if (reduction == Reduction::kMin) return FoldKernel::kMin;
  if (reduction == Reduction::kProduct) return FoldKernel::kProduct;
  return reduction == Reduction::kLogSumExp ? FoldKernel::kLogSumExp : FoldKernel::kSum;
}

absl::StatusOr<DeviceArray> RunReduce(const Reduce& reduce, DeviceArraySpan inputs,
                                      GpuStream& stream) {
  return ReduceOnDevice(stream, reduce.reduction(),
                        inputs[0].WithShape({reduce.rows().count, reduce.rows().length}),
                        inputs[0].dtype);
}

std::vector<MappingSample> MakeReduceSamples(DType dtype) {
  using enum Reduction;
  std::vector<MappingSample> samples;
  for (const Reduction reduction : {kSum, kMean, kMax, kMin, kProduct, kLogSumExp})
    samples.push_back({std::make_shared<Reduce>(RowSpec{3, 70, dtype}, reduction), {{3, 70}}});
  return samples;
}

}  // namespace

absl::StatusOr<DeviceArray> ReduceOnDevice(GpuStream& stream, Reduction reduction, DeviceArray x,
                                           DType dtype) {
  constexpr int64_t kMaxTermsPerThread = 32;
  const double divisor = reduction == Reduction::kMean ? static_cast<double>(x.shape[1]) : 1;
  do {
    const int64_t lane_count = (x.shape[1] + kMaxTermsPerThread - 1) / kMaxTermsPerThread;
    const bool is_last = lane_count == 1;
    ABSL_ASSIGN_OR_RETURN(DeviceArray y,
                          stream.Allocate(is_last ? dtype : DType::kF64, {x.shape[0], lane_count}));
    ABSL_RETURN_IF_ERROR(stream.Launch(FoldKernel{GetFold(reduction), x.view(), y.view(),
                                                  x.shape[1], lane_count, is_last ? divisor : 1},
                                       y.size()));
    x = std::move(y);
  } while (x.shape[1] > 1);
  return x;
}

GpuMapping MakeReduceGpuMapping() {
  return MakeGpuMapping<Reduce>(GpuLibrary::kCuda, RunReduce, MakeReduceSamples,
                                {FoldKernel::kSource});
}

}  // namespace verifyop::core
