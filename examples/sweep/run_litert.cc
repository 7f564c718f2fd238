// Runs one trial of a `tflite` sweep on LiteRT, once tflite_model.py has added its model.
//
//   run_litert CPU|GPU|NPU DIRECTORY

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "litert/c/litert_compiled_model.h"
#include "litert/c/litert_environment.h"
#include "litert/c/litert_model.h"
#include "litert/c/litert_options.h"
#include "litert/c/litert_tensor_buffer.h"
#include "trial_directory.h"

namespace {

void ExitOnError(LiteRtStatus status, int exit_status = trial::kHarnessFailed) {
  if (status != kLiteRtStatusOk)
    trial::Exit(exit_status, "LiteRT gave status " + std::to_string(status));
}

template <typename Callback>
void WithLockedBuffer(LiteRtTensorBuffer buffer, LiteRtTensorBufferLockMode mode,
                      const Callback& callback) {
  void* memory = nullptr;
  ExitOnError(LiteRtLockTensorBuffer(buffer, &memory, mode));
  callback(memory);
  ExitOnError(LiteRtUnlockTensorBuffer(buffer));
}

// The buffers of the model's inputs or outputs, each initialized from the .npy file named after its
// tensor.
struct TensorBindings {
  void Add(LiteRtEnvironment environment, const std::string& directory, LiteRtTensor tensor,
           LiteRtTensorBufferRequirements requirements) {
    const char* name = nullptr;
    LiteRtRankedTensorType type;
    ExitOnError(LiteRtGetTensorName(tensor, &name));
    ExitOnError(LiteRtGetRankedTensorType(tensor, &type));
    ExitOnError(LiteRtCreateManagedTensorBufferFromRequirements(environment, &type, requirements,
                                                                &buffers.emplace_back()),
                trial::kDeclined);
    const trial::NpyArray& array =
        arrays.emplace_back(trial::ReadNpy(files.emplace_back(directory + name + ".npy")));
    WithLockedBuffer(buffers.back(), kLiteRtTensorBufferLockModeWrite, [&](void* memory) {
      std::memcpy(memory, array.data.data(), array.data.size());
    });
  }

  std::vector<std::string> files;
  std::vector<trial::NpyArray> arrays;
  std::vector<LiteRtTensorBuffer> buffers;
};

// Compiles `model` for `accelerator` alone, so that an unsupported node is an error instead of
// falling back to the CPU.
LiteRtCompiledModel CompileModel(LiteRtEnvironment environment, LiteRtModel model,
                                 LiteRtHwAccelerators accelerator) {
  LiteRtOptions options = nullptr;
  LiteRtCompiledModel compiled = nullptr;
  bool accelerated = false;
  ExitOnError(LiteRtCreateOptions(&options));
  ExitOnError(LiteRtSetOptionsHardwareAccelerators(options, accelerator));
  ExitOnError(LiteRtCreateCompiledModel(environment, model, options, &compiled), trial::kDeclined);
  ExitOnError(LiteRtCompiledModelIsNonCpuFullyAccelerated(compiled, &accelerated));
  if (accelerator != kLiteRtHwAcceleratorCpu && !accelerated)
    trial::Exit(trial::kDeclined, "the accelerator does not take this node");
  return compiled;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, LiteRtHwAccelerators> accelerators = {
      {"CPU", kLiteRtHwAcceleratorCpu},
      {"GPU", kLiteRtHwAcceleratorGpu},
      {"NPU", kLiteRtHwAcceleratorNpu}};
  if (argc != 3 || accelerators.count(argv[1]) == 0)
    trial::Exit(trial::kHarnessFailed, "usage: run_litert CPU|GPU|NPU DIRECTORY");
  const std::string directory = std::string(argv[2]) + "/";
  LiteRtEnvironment environment = nullptr;
  LiteRtModel model = nullptr;
  LiteRtSignature signature = nullptr;
  ExitOnError(LiteRtCreateEnvironment(0, nullptr, &environment));
  ExitOnError(LiteRtCreateModelFromFile(environment, (directory + "model.tflite").c_str(), &model));
  ExitOnError(LiteRtGetModelSignature(model, 0, &signature));
  LiteRtCompiledModel compiled = CompileModel(environment, model, accelerators.at(argv[1]));

  TensorBindings inputs;
  TensorBindings outputs;
  LiteRtTensor tensor = nullptr;
  LiteRtTensorBufferRequirements requirements = nullptr;
  for (size_t i = 0; LiteRtGetSignatureInputTensorByIndex(signature, i, &tensor) == kLiteRtStatusOk;
       ++i) {
    ExitOnError(LiteRtGetCompiledModelInputBufferRequirements(compiled, 0, i, &requirements));
    inputs.Add(environment, directory, tensor, requirements);
  }
  for (size_t i = 0;
       LiteRtGetSignatureOutputTensorByIndex(signature, i, &tensor) == kLiteRtStatusOk; ++i) {
    ExitOnError(LiteRtGetCompiledModelOutputBufferRequirements(compiled, 0, i, &requirements));
    outputs.Add(environment, directory, tensor, requirements);
  }
  ExitOnError(LiteRtRunCompiledModel(compiled, 0, inputs.buffers.size(), inputs.buffers.data(),
                                     outputs.buffers.size(), outputs.buffers.data()),
              trial::kDeclined);
  for (size_t i = 0; i < outputs.files.size(); ++i) {
    std::vector<char>& data = outputs.arrays[i].data;
    WithLockedBuffer(outputs.buffers[i], kLiteRtTensorBufferLockModeRead,
                     [&](const void* memory) { std::memcpy(data.data(), memory, data.size()); });
    trial::WriteNpy(outputs.files[i], outputs.arrays[i]);
  }
}
