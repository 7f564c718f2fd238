// The oneDNN mapping of each primitive. On UNIMPLEMENTED the caller uses the float64 definition.

#ifndef VERIFYOP_ENGINES_ONEDNN_KERNELS_H_
#define VERIFYOP_ENGINES_ONEDNN_KERNELS_H_

#include "absl/status/statusor.h"
#include "engines/onednn/call.h"
#include "engines/ops/conv.h"
#include "engines/ops/map.h"
#include "engines/ops/matmul.h"
#include "engines/ops/normalize.h"
#include "engines/ops/pool.h"
#include "engines/ops/reduce.h"
#include "engines/ops/resample.h"
#include "engines/ops/softmax.h"

namespace verifyop::core {

// Each returns false if RunKernel() declines the primitive's parameters for every input.
inline bool HasKernel(const Conv& /*conv*/) { return true; }
inline bool HasKernel(const MatMul& /*matmul*/) { return true; }
bool HasKernel(const Map& map);
bool HasKernel(const Normalize& normalize);
bool HasKernel(const Pool& pool);
bool HasKernel(const Reduce& reduce);
bool HasKernel(const Resample& resample);
inline bool HasKernel(const Softmax& /*softmax*/) { return true; }

absl::StatusOr<Tensor> RunKernel(const Conv& conv, TensorSpan inputs, OneDnnCall& call);
absl::StatusOr<Tensor> RunKernel(const MatMul& matmul, TensorSpan inputs, OneDnnCall& call);
absl::StatusOr<Tensor> RunKernel(const Map& map, TensorSpan inputs, OneDnnCall& call);
absl::StatusOr<Tensor> RunKernel(const Normalize& normalize, TensorSpan inputs, OneDnnCall& call);
absl::StatusOr<Tensor> RunKernel(const Pool& pool, TensorSpan inputs, OneDnnCall& call);
absl::StatusOr<Tensor> RunKernel(const Reduce& reduce, TensorSpan inputs, OneDnnCall& call);
absl::StatusOr<Tensor> RunKernel(const Resample& resample, TensorSpan inputs, OneDnnCall& call);
absl::StatusOr<Tensor> RunKernel(const Softmax& softmax, TensorSpan inputs, OneDnnCall& call);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_ONEDNN_KERNELS_H_
