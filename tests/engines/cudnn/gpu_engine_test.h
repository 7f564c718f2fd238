// Property tests that any Device must pass, run on an emulation and on the real one.

#ifndef VERIFYOP_TESTS_ENGINES_CUDNN_GPU_ENGINE_TEST_H_
#define VERIFYOP_TESTS_ENGINES_CUDNN_GPU_ENGINE_TEST_H_

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/cudnn/device.h"
#include "engines/engine.h"
#include "gtest/gtest.h"

namespace verifyop::core {

struct EmulationHooks {
  std::function<void()> on_upload = [] {};
  std::function<void(const ConvCall&)> on_convolution = [](const ConvCall& /*call*/) {};
  std::function<void(std::vector<double>&)> edit_product = [](std::vector<double>& /*c*/) {};
};

// Returns a scalar CPU implementation of the documented cuDNN and cuBLAS behavior, which fails the
// test on a call that NVIDIA's documentation forbids. It runs the project's own kernels as they
// are.
std::unique_ptr<GpuDevice> MakeEmulatedDevice(EmulationHooks hooks = {});

// If the factory returns an error, the tests are skipped.
using DeviceFactory = absl::StatusOr<std::unique_ptr<GpuDevice>> (*)();

class GpuEngineTest : public testing::TestWithParam<DeviceFactory> {
 protected:
  void SetUp() override;

  std::unique_ptr<Engine> engine_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_TESTS_ENGINES_CUDNN_GPU_ENGINE_TEST_H_
