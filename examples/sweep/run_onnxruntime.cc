// Runs one trial of an `onnx` sweep on ONNX Runtime.
//
//   run_onnxruntime [PROVIDER [OPTION=VALUE]...] DIRECTORY     such as QNN backend_type=gpu

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "onnxruntime_cxx_api.h"
#include "trial_directory.h"

namespace {

Ort::SessionOptions MakeSessionOptions(const std::vector<std::string>& provider) {
  Ort::SessionOptions options;
  // The optimizer could fold the node away, or replace it.
  options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  if (provider.empty()) return options;
  // Otherwise a node that the provider declines runs on the CPU, and passes.
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  std::unordered_map<std::string, std::string> settings;
  for (size_t i = 1; i < provider.size(); ++i) {
    const size_t equals = provider[i].find('=');
    settings[provider[i].substr(0, equals)] = provider[i].substr(equals + 1);
  }
  options.AppendExecutionProvider(provider[0], settings);
  return options;
}

// The model's inputs or outputs, each backed by the contents of the .npy file named after it.
struct TensorBindings {
  void Add(const std::string& directory, const std::string& name, const Ort::TypeInfo& type) {
    const Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
    trial::NpyArray& array = arrays.emplace_back(trial::ReadNpy(directory + name + ".npy"));
    values.push_back(Ort::Value::CreateTensor(memory, array.data.data(), array.data.size(),
                                              array.shape.data(), array.shape.size(),
                                              type.GetTensorTypeAndShapeInfo().GetElementType()));
    names.push_back(name);
  }

  std::vector<std::string> names;
  std::vector<trial::NpyArray> arrays;
  std::vector<Ort::Value> values;
};

void RunSession(Ort::Session& session, const TensorBindings& inputs, TensorBindings& outputs) {
  Ort::IoBinding binding(session);
  for (size_t i = 0; i < inputs.names.size(); ++i)
    binding.BindInput(inputs.names[i].c_str(), inputs.values[i]);
  for (size_t i = 0; i < outputs.names.size(); ++i)
    binding.BindOutput(outputs.names[i].c_str(), outputs.values[i]);
  try {
    session.Run(Ort::RunOptions(), binding);
    return;
  } catch (const Ort::Exception&) {
    // The prefilled buffers may have been rejected because the output has another shape, which must
    // be reported. Retry with outputs that the runtime allocates.
    binding.ClearBoundOutputs();
  }
  for (const std::string& name : outputs.names)
    binding.BindOutput(name.c_str(), outputs.values[0].GetTensorMemoryInfo());
  session.Run(Ort::RunOptions(), binding);
  const std::vector<Ort::Value> results = binding.GetOutputValues();
  for (size_t i = 0; i < results.size(); ++i) {
    const auto* bytes = static_cast<const char*>(results[i].GetTensorRawData());
    outputs.arrays[i].shape = results[i].GetTensorTypeAndShapeInfo().GetShape();
    outputs.arrays[i].data.assign(bytes, bytes + results[i].GetTensorSizeInBytes());
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2)
    trial::Exit(trial::kHarnessFailed,
                "usage: run_onnxruntime [PROVIDER [OPTION=VALUE]...] DIRECTORY");
  const std::string directory = std::string(argv[argc - 1]) + "/";
  int error_exit_status = trial::kHarnessFailed;
  try {
    const Ort::Env environment(ORT_LOGGING_LEVEL_FATAL, "verifyop");
    const Ort::SessionOptions options = MakeSessionOptions({argv + 1, argv + argc - 1});
    // Kernels reject some arguments only at run time. Report errors as declined, not as wrong
    // output.
    error_exit_status = trial::kDeclined;
    Ort::Session session(environment, (directory + "model.onnx").c_str(), options);
    TensorBindings inputs;
    TensorBindings outputs;
    for (const std::string& name : session.GetInputNames())
      inputs.Add(directory, name, session.GetInputTypeInfo(inputs.names.size()));
    for (const std::string& name : session.GetOutputNames())
      outputs.Add(directory, name, session.GetOutputTypeInfo(outputs.names.size()));
    RunSession(session, inputs, outputs);
    for (size_t i = 0; i < outputs.names.size(); ++i)
      trial::WriteNpy(directory + outputs.names[i] + ".npy", outputs.arrays[i]);
  } catch (const Ort::Exception& error) {
    trial::Exit(error_exit_status, error.what());
  }
}
