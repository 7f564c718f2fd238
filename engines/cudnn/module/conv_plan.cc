// This uses the frontend's builders rather than its Graph class, which gives
// cuDNN a float alpha and beta even for f64.

#include "engines/cudnn/module/conv_plan.h"

#include <cudnn_frontend.h>

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/cudnn/module/errors.h"

namespace verifyop::core {
namespace {

namespace fe = cudnn_frontend;

constexpr int64_t kAlignment = 16;
constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 30;
constexpr std::array<int64_t, 3> kTensorIds = {'x', 'w', 'y'};

// The frontend reports errors by throwing.
template <typename Function>
auto CatchCudnnErrors(const Function& function) -> decltype(function()) {
  try {
    return function();
  } catch (const fe::cudnnException& error) {
    const absl::Status status = ToStatus(error.error_status);
    return status.ok() ? absl::InternalError(error.what()) : status;
  }
}

cudnnDataType_t GetCudnnDataType(const ConvCall& call) {
  return call.dtype == DType::kF64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

fe::Tensor MakeTensorDescriptor(const ConvCall& call, const Shape& shape, int64_t id) {
  const Shape strides = DenseStrides(shape);
  return fe::TensorBuilder()
      .setDataType(GetCudnnDataType(call))
      .setDim(std::ssize(shape), shape.data())
      .setStride(std::ssize(strides), strides.data())
      .setId(id)
      .setAlignment(kAlignment)
      .build();
}

fe::Operation MakeConvOperation(const ConvCall& call) {
  const int64_t axes = std::ssize(call.pads);
  const fe::ConvDesc window = fe::ConvDescBuilder()
                                  .setComputeType(GetCudnnDataType(call))
                                  .setMathMode(CUDNN_CROSS_CORRELATION)
                                  .setSpatialDimCount(axes)
                                  .setSpatialStride(axes, call.strides.data())
                                  .setPrePadding(axes, call.pads.data())
                                  .setPostPadding(axes, call.pads.data())
                                  .setDilation(axes, call.dilations.data())
                                  .build();
  return fe::OperationBuilder(call.backward
                                  ? CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR
                                  : CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .setxDesc(MakeTensorDescriptor(call, call.x, kTensorIds[0]))
      .setwDesc(MakeTensorDescriptor(call, call.w, kTensorIds[1]))
      .setyDesc(MakeTensorDescriptor(call, call.y, kTensorIds[2]))
      .setcDesc(window)
      .build();
}

template <cudnnBackendNumericalNote_t... kNotes>
bool HasAnyNote(cudnnBackendDescriptor_t config) {
  return (fe::hasNumericalNote<kNotes>(config) || ...);
}

bool IsExcludedEngine(cudnnBackendDescriptor_t config) {
  return HasAnyNote<CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                    CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, CUDNN_NUMERICAL_NOTE_FFT,
                    CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_WINOGRAD,
                    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
                    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13>(config) ||
         // Compiling takes seconds for each new shape.
         fe::hasBehaviorNote<CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION>(config);
}

absl::Status LaunchPlan(cudnnHandle_t handle, const fe::ExecutionPlan& plan,
                        const ConvBuffers& buffers) {
  std::array pointers = {buffers.x, buffers.w, buffers.y};
  const fe::VariantPack pack = fe::VariantPackBuilder()
                                   .setWorkspacePointer(buffers.workspace)
                                   .setDataPointers(std::ssize(pointers), pointers.data())
                                   .setUids(std::ssize(kTensorIds), kTensorIds.data())
                                   .build();
  return ToStatus(cudnnBackendExecute(handle, plan.get_raw_desc(), pack.get_raw_desc()));
}

absl::StatusOr<ConvPlan> BuildPlan(cudnnHandle_t handle, const fe::ManagedOpaqueDescriptor& config,
                                   const std::shared_ptr<fe::OperationGraph>& graph) {
  const auto plan =
      std::make_shared<fe::ExecutionPlan>(fe::ExecutionPlanBuilder()
                                              .setHandle(handle)
                                              .setEngineConfig(config, graph->getTag())
                                              .build());
  const auto launch = [handle, plan, graph](const ConvBuffers& buffers) {
    return CatchCudnnErrors([&] { return LaunchPlan(handle, *plan, buffers); });
  };
  return ConvPlan{plan->getWorkspaceSize(), launch};
}

absl::StatusOr<ConvPlan> ChoosePlan(cudnnHandle_t handle, const ConvCall& call) {
  const fe::Operation operation = MakeConvOperation(call);
  std::array<const fe::Operation*, 1> operations = {&operation};
  const auto graph =
      std::make_shared<fe::OperationGraph>(fe::OperationGraphBuilder()
                                               .setHandle(handle)
                                               .setOperationGraph(1, operations.data())
                                               .build());
  // IsExcludedEngine() may reject every engine that mode A lists.
  for (const fe::HeurMode_t mode : {fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}) {
    fe::EngineConfigList configs;
    fe::get_heuristics_list(std::vector{mode}, *graph, IsExcludedEngine, configs);
    for (const fe::ManagedOpaqueDescriptor& config : configs) {
      absl::StatusOr<ConvPlan> plan =
          CatchCudnnErrors([&] { return BuildPlan(handle, config, graph); });
      if (plan.ok() && plan->workspace_bytes <= kMaxWorkspaceBytes) return plan;
    }
  }
  return UnimplementedError("cuDNN has no exact and repeatable engine for this convolution");
}

}  // namespace

absl::StatusOr<ConvPlan> PlanConv(cudnnHandle_t handle, const ConvCall& call) {
  return CatchCudnnErrors([&] { return ChoosePlan(handle, call); });
}

absl::Status ValidateConv(const ConvCall& call) {
  return CatchCudnnErrors([&] { return ToStatus(MakeConvOperation(call).get_status()); });
}

}  // namespace verifyop::core
