#include "tests/support/fake_gpu.h"

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "engines/module.h"
#include "engines/ops/primitive.h"

namespace verifyop::test {
namespace {

class FakeGpu final : public core::Engine {
 public:
  std::string GetDescription(const core::Primitive& /*primitive*/) const override {
    return "fake GPU";
  }

  absl::StatusOr<core::Tensor> Run(const core::Primitive& primitive,
                                   core::TensorSpan inputs) override {
    const double trigger = inputs[0].At(0);
    if (trigger == kTriggerOutOfMemory)
      return absl::ResourceExhaustedError("the GPU is out of memory");
    if (trigger == kTriggerStickyError) return absl::UnavailableError("an illegal memory access");
    while (trigger == kTriggerBlock && !std::filesystem::exists(std::getenv(kUnblockFileEnvVar))) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    const auto compute_block = [&](int64_t first, std::span<double> values) {
      primitive.ComputeReference(inputs, first, values);
      if (trigger != kTriggerWrongResult) return;
      for (double& value : values) value += 1;
    };
    return core::Tensor::MakeLazy(primitive.shape(), compute_block).ConvertTo(inputs[0].dtype());
  }
};

}  // namespace
}  // namespace verifyop::test

void VerifyopMakeEngine(absl::StatusOr<std::unique_ptr<verifyop::core::Engine>>* engine,
                        std::vector<std::string>* /*warnings*/) {
  *engine = std::make_unique<verifyop::test::FakeGpu>();
}
