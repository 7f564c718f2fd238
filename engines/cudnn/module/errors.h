// NVIDIA's result codes as statuses.

#ifndef VERIFYOP_ENGINES_CUDNN_MODULE_ERRORS_H_
#define VERIFYOP_ENGINES_CUDNN_MODULE_ERRORS_H_

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <nvrtc.h>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace verifyop::core {

inline absl::Status MakeLibraryError(bool out_of_memory, bool unsupported, const char* library,
                                     const char* error) {
  if (out_of_memory) return absl::ResourceExhaustedError("the GPU is out of memory");
  return {unsupported ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInternal,
          absl::StrCat(library, ": ", error)};
}

inline absl::Status ToStatus(cudaError_t code) {
  if (code == cudaSuccess) return absl::OkStatus();
  return MakeLibraryError(code == cudaErrorMemoryAllocation, false, "CUDA",
                          cudaGetErrorString(code));
}

inline absl::Status ToStatus(nvrtcResult code) {
  if (code == NVRTC_SUCCESS) return absl::OkStatus();
  return MakeLibraryError(false, false, "NVRTC", nvrtcGetErrorString(code));
}

inline absl::Status ToStatus(cublasStatus_t code) {
  if (code == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return MakeLibraryError(code == CUBLAS_STATUS_ALLOC_FAILED, code == CUBLAS_STATUS_NOT_SUPPORTED,
                          "cuBLAS", cublasGetStatusString(code));
}

inline absl::Status ToStatus(cudnnStatus_t code) {
  if (code == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  const int category = CUDNN_STATUS_CATEGORY(code);
  return MakeLibraryError(
      code == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
      category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM, "cuDNN",
      cudnnGetErrorString(code));
}

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_MODULE_ERRORS_H_
