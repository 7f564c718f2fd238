#include "engines/cudnn/engine.h"

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/cudnn/mappings/mapping.h"
#include "engines/cudnn/resident_tensors.h"
#include "engines/program/audit.h"
#include "engines/program/random.h"

namespace verifyop::core {
namespace {

constexpr int64_t kMaxResidentBytes = int64_t{1} << 30;

std::vector<Tensor> MakeSampleInputs(const MappingSample& sample, DType dtype) {
  std::vector<Tensor> inputs;
  for (const Shape& shape : sample.input_shapes) {
    std::vector<double> values(ElementCount(shape));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const auto fraction = static_cast<double>(SplitMix64(i << 2 | std::ssize(inputs))) * 0x1p-64;
      values[i] = sample.low + (sample.high - sample.low) * fraction;
    }
    inputs.push_back(Tensor::FromValues(dtype, shape, values));
  }
  return inputs;
}

class GpuEngine final : public Engine {
 public:
  explicit GpuEngine(std::unique_ptr<GpuDevice> device) : device_(std::move(device)) {}

  // Enables `mapping` for the primitive of `sample` if it agrees with the definition.
  absl::Status TestMapping(const GpuMapping& mapping, const MappingSample& sample, DType dtype) {
    const std::vector<Tensor> inputs = MakeSampleInputs(sample, dtype);
    ABSL_ASSIGN_OR_RETURN(const Tensor result, RunMapping(mapping, *sample.primitive, inputs));
    const AuditReport audit = AuditEngineResult(*sample.primitive, inputs, result);
    if (!audit.discrepancy.empty()) return absl::InternalError(audit.discrepancy);
    enabled_.emplace(&mapping, sample.primitive->name(), dtype);
    return absl::OkStatus();
  }

  std::string GetDescription(const Primitive& primitive) const override {
    const GpuMapping* mapping = FindGpuMapping(primitive);
    return device_->GetDescription(mapping == nullptr ? GpuLibrary::kCudnn : mapping->library);
  }

  bool is_accelerator() const override { return true; }

  absl::StatusOr<Tensor> Run(const Primitive& primitive, TensorSpan inputs) override {
    const GpuMapping* mapping = FindGpuMapping(primitive);
    if (mapping == nullptr) return UnimplementedError(primitive.name(), " has no GPU mapping");
    if (!enabled_.contains({mapping, primitive.name(), inputs[0].dtype()}))
      return UnimplementedError("this GPU's ", primitive.name(), " failed its test at start-up");
    ABSL_RETURN_IF_ERROR(CheckIndexable(primitive.shape()));
    for (const Tensor& input : inputs) ABSL_RETURN_IF_ERROR(CheckIndexable(input.shape()));
    return RunMapping(*mapping, primitive, inputs);
  }

 private:
  absl::StatusOr<Tensor> RunMapping(const GpuMapping& mapping, const Primitive& primitive,
                                    TensorSpan inputs) {
    Tensor result;
    ABSL_RETURN_IF_ERROR(device_->RunOnStream([&](GpuStream& stream) -> absl::Status {
      std::vector<DeviceArray> arrays(inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i].present()) continue;
        const std::optional<DeviceArray> resident = resident_->Find(inputs[i]);
        ABSL_ASSIGN_OR_RETURN(arrays[i], resident ? *resident : stream.Upload(inputs[i]));
      }
      ABSL_ASSIGN_OR_RETURN(DeviceArray y, mapping.run(primitive, arrays, stream));
      ABSL_ASSIGN_OR_RETURN(result, stream.Download(y));
      result = resident_->Keep(result.WithShape(primitive.shape()), std::move(y));
      return absl::OkStatus();
    }));
    return result;
  }

  const std::unique_ptr<GpuDevice> device_;
  const std::shared_ptr<ResidentTensors> resident_ =
      std::make_shared<ResidentTensors>(kMaxResidentBytes);
  // The mapping, the primitive's name, which is a literal, and the dtype.
  std::set<std::tuple<const GpuMapping*, std::string_view, DType>> enabled_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> MakeGpuEngine(std::unique_ptr<GpuDevice> device,
                                                      std::vector<std::string>& warnings) {
  auto engine = std::make_unique<GpuEngine>(std::move(device));
  for (const GpuMapping& mapping : GetGpuMappings()) {
    for (const DType dtype : {DType::kF32, DType::kF64}) {
      for (const MappingSample& sample : mapping.make_samples(dtype)) {
        const absl::Status status = engine->TestMapping(mapping, sample, dtype);
        if (absl::IsUnavailable(status)) return status;
        if (!status.ok())
          warnings.push_back(
              absl::StrCat(sample.primitive->name(), " in ", Name(dtype), ": ", status.message()));
      }
    }
  }
  return engine;
}

}  // namespace verifyop::core
