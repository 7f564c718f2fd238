#include "engines/cudnn/module/kernel_library.h"

#include <nvrtc.h>

#include <array>
#include <cstddef>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "engines/cudnn/mappings/mapping.h"
#include "engines/cudnn/module/errors.h"

namespace verifyop::core {
namespace {

std::string MakeKernelProgram() {
  constexpr std::string_view kEntryPoint = R"(
      extern "C" __global__ void Run$0(const $0 kernel, int64_t count) {
        const int64_t index = blockIdx.x * static_cast<int64_t>(blockDim.x) + threadIdx.x;
        if (index < count) kernel(index);
      })";
  std::string program = absl::StrCat("using int64_t = long long;", KernelArray::kSource.text,
                                     KernelAxes::kSource.text);
  for (const GpuMapping& mapping : GetGpuMappings()) {
    for (const KernelSource& kernel : mapping.kernels)
      absl::StrAppend(&program, kernel.text, absl::Substitute(kEntryPoint, kernel.name));
  }
  return program;
}

// NVRTC returns each output through a pair of functions.
absl::StatusOr<std::string> ReadOutput(nvrtcProgram program,
                                       nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                                       nvrtcResult (*get_bytes)(nvrtcProgram, char*)) {
  size_t size = 0;
  ABSL_RETURN_IF_ERROR(ToStatus(get_size(program, &size)));
  std::string bytes(size, '\0');
  ABSL_RETURN_IF_ERROR(ToStatus(get_bytes(program, bytes.data())));
  return bytes;
}

}  // namespace

absl::StatusOr<std::string> CompileKernels(int architecture) {
  nvrtcProgram program = nullptr;
  ABSL_RETURN_IF_ERROR(ToStatus(nvrtcCreateProgram(&program, MakeKernelProgram().c_str(),
                                                   "kernels.cu", 0, nullptr, nullptr)));
  const absl::Cleanup destroy_program = [&] { nvrtcDestroyProgram(&program); };
  const std::string target = absl::StrCat("--gpu-architecture=sm_", architecture);
  // Fused multiply-adds would make the results differ from those that the tests check.
  const std::array options = {target.c_str(), "--device-as-default-execution-space",
                              "--fmad=false"};
  if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    ABSL_ASSIGN_OR_RETURN(const std::string log,
                          ReadOutput(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog));
    return absl::InternalError(
        absl::StrCat("NVRTC cannot compile for sm_", architecture, ": ", log.c_str()));
  }
  return ReadOutput(program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

absl::StatusOr<KernelTable> LoadKernels(int architecture) {
  ABSL_ASSIGN_OR_RETURN(const std::string code, CompileKernels(architecture));
  cudaLibrary_t library = nullptr;
  ABSL_RETURN_IF_ERROR(ToStatus(
      cudaLibraryLoadData(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0)));
  KernelTable kernels;
  for (const GpuMapping& mapping : GetGpuMappings()) {
    for (const KernelSource& kernel : mapping.kernels) {
      ABSL_RETURN_IF_ERROR(ToStatus(cudaLibraryGetKernel(
          &kernels[kernel.name], library, absl::StrCat("Run", kernel.name).c_str())));
    }
  }
  return kernels;
}

}  // namespace verifyop::core
