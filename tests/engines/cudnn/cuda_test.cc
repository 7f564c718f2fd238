#include "engines/cudnn/module/conv_plan.h"
#include "engines/cudnn/module/cuda_device.h"
#include "engines/cudnn/module/kernel_library.h"
#include "gmock/gmock.h"
#include "tests/engines/cudnn/gpu_engine_test.h"

namespace verifyop::core {
namespace {

INSTANTIATE_TEST_SUITE_P(Cuda, GpuEngineTest, testing::Values(OpenCudaDevice));

// Returns an emulated device that validates each ConvCall with cuDNN, which needs no GPU.
absl::StatusOr<std::unique_ptr<GpuDevice>> MakeCudnnValidatedEmulator() {
  return MakeEmulatedDevice({.on_convolution = [](const ConvCall& call) {
    EXPECT_EQ(ValidateConv(call), absl::OkStatus());
  }});
}

INSTANTIATE_TEST_SUITE_P(DescribedToCudnn, GpuEngineTest,
                         testing::Values(MakeCudnnValidatedEmulator));

TEST(NvrtcTest, CompilesKernels) {
  const absl::StatusOr<std::string> code = CompileKernels(90);
  ASSERT_EQ(code.status(), absl::OkStatus());
  EXPECT_TRUE(code->contains("RunElementwiseKernel"));
  EXPECT_THAT(CompileKernels(1).status().message(), testing::HasSubstr("sm_1"));
}

TEST(CudnnTest, RejectsDescriptorWithWrongOutputShape) {
  ConvCall call = {DType::kF32,  false,  {1, 1, 4, 4}, {1, 1, 2, 2},
                   {1, 1, 3, 3}, {0, 0}, {1, 1},       {1, 1}};
  EXPECT_TRUE(ValidateConv(call).ok());
  call.y[3] = 4;
  EXPECT_FALSE(ValidateConv(call).ok());
}

}  // namespace
}  // namespace verifyop::core
