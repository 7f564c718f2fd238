#include "engines/onednn/engine.h"

#include <string>

#include "base/errors.h"
#include "engines/onednn/kernels.h"

namespace verifyop::core {
namespace {

std::string GetLibraryName() {
  const dnnl::version_t& version = *dnnl::version();
  const std::string name =
      absl::StrCat("oneDNN ", version.major, ".", version.minor, ".", version.patch);
  if (HasIsa(dnnl::cpu_isa::avx512_core)) return name + " (AVX-512)";
  return HasIsa(dnnl::cpu_isa::avx2) ? name + " (AVX2)" : name;
}

template <typename First, typename... Rest>
absl::StatusOr<Tensor> Dispatch(const Primitive& primitive, TensorSpan inputs, OneDnnCall& call) {
  if (const auto* typed = dynamic_cast<const First*>(&primitive))
    return RunKernel(*typed, inputs, call);
  if constexpr (sizeof...(Rest) > 0) return Dispatch<Rest...>(primitive, inputs, call);
  return UnimplementedError("oneDNN has no ", primitive.name());
}

template <typename First, typename... Rest>
bool HasKernelAsAnyOf(const Primitive& primitive) {
  if (const auto* typed = dynamic_cast<const First*>(&primitive)) return HasKernel(*typed);
  if constexpr (sizeof...(Rest) > 0) return HasKernelAsAnyOf<Rest...>(primitive);
  return false;
}

class OneDnnEngine final : public Engine {
 public:
  std::string GetDescription(const Primitive& /*primitive*/) const override { return name_; }

  absl::StatusOr<Tensor> Run(const Primitive& primitive, TensorSpan inputs) override {
    if (inputs[0].dtype() != DType::kF32) return UnimplementedError("oneDNN has no f64 on the CPU");
    try {
      OneDnnCall call(engine_, primitive.work());
      return Dispatch<Conv, MatMul, Map, Normalize, Pool, Reduce, Resample, Softmax>(primitive,
                                                                                     inputs, call);
    } catch (const dnnl::error& error) {
      if (error.status == dnnl_out_of_memory)
        return absl::ResourceExhaustedError("oneDNN is out of memory");
      return UnimplementedError("oneDNN has no ", primitive.name(),
                                " with these shapes and parameters");
    }
  }

 private:
  const dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  const std::string name_ = GetLibraryName();
};

}  // namespace

bool OneDnnSupports(const Primitive& primitive) {
  return HasKernelAsAnyOf<Conv, MatMul, Map, Normalize, Pool, Reduce, Resample, Softmax>(primitive);
}

std::unique_ptr<Engine> MakeOneDnnEngine() { return std::make_unique<OneDnnEngine>(); }

}  // namespace verifyop::core
