#include "client/cli/graph/model_file.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/errors.h"
#include "client/cli/graph/coreml_reader.h"
#include "client/cli/graph/onnx_control_flow.h"
#include "client/cli/graph/onnx_expose.h"
#include "client/cli/graph/onnx_reader.h"
#include "client/cli/graph/onnx_submodel.h"
#include "client/cli/graph/tflite_expose.h"
#include "client/cli/graph/tflite_reader.h"
#include "client/cli/graph/tflite_submodel.h"

namespace verifyop::cli {
namespace {

struct ModelFormat {
  std::string_view extension;
  absl::StatusOr<Graph> (*read_graph)(const std::filesystem::path&);
  // Null if the format has no such writer.
  decltype(&WriteModelWithOutputs) write_with_outputs = nullptr;
  decltype(&OpenSubmodelWriter) open_submodel_writer = nullptr;
};

constexpr auto kModelFormats = std::to_array<ModelFormat>({
    {".onnx", ReadOnnxGraph, WriteOnnxModelWithOutputs, OpenOnnxSubmodelWriter},
    {".tflite", ReadTfliteGraph, WriteTfliteModelWithOutputs, OpenTfliteSubmodelWriter},
    {".mlpackage", ReadCoreMlGraph},
});

// Returns null if no format has the extension of `path`, which may end in a slash.
const ModelFormat* FindModelFormat(const std::filesystem::path& path) {
  const std::string extension =
      absl::AsciiStrToLower((path.has_filename() ? path : path.parent_path()).extension().string());
  const auto format = std::ranges::find(kModelFormats, extension, &ModelFormat::extension);
  return format == kModelFormats.end() ? nullptr : &*format;
}

// A file with an unknown extension is read as ONNX.
const ModelFormat& GetModelFormat(const std::filesystem::path& path) {
  const ModelFormat* format = FindModelFormat(path);
  return format != nullptr ? *format : kModelFormats.front();
}

}  // namespace

bool IsModelFile(const std::filesystem::path& path) { return FindModelFormat(path) != nullptr; }

absl::StatusOr<Graph> ReadModelFile(const std::filesystem::path& path) {
  if (path.string().contains(".mlmodel") && !IsModelFile(path)) {
    return UnimplementedError(path.string(),
                              ": pass a Core ML model as the .mlpackage of its ML Program");
  }
  return GetModelFormat(path).read_graph(path);
}

absl::Status InlineControlFlow(TensorValueMap known_values, const TensorEvaluator& evaluate,
                               Graph& graph) {
  return InlineOnnxControlFlow(std::move(known_values), evaluate, graph);
}

absl::StatusOr<size_t> WriteModelWithOutputs(const std::filesystem::path& model_path,
                                             const std::vector<std::string>& tensors,
                                             const std::filesystem::path& output_path) {
  const ModelFormat& format = GetModelFormat(model_path);
  if (format.write_with_outputs == nullptr)
    return UnimplementedError("outputs cannot be added to a ", format.extension, " model");
  return format.write_with_outputs(model_path, tensors, output_path);
}

absl::StatusOr<SubmodelWriter> OpenSubmodelWriter(const std::filesystem::path& model_path,
                                                  const Graph& graph) {
  const ModelFormat& format = GetModelFormat(model_path);
  if (format.open_submodel_writer == nullptr)
    return UnimplementedError("submodels of a ", format.extension, " model cannot be written");
  return format.open_submodel_writer(model_path, graph);
}

}  // namespace verifyop::cli
