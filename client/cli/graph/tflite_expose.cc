#include "client/cli/graph/tflite_expose.h"

#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/graph/tflite_file.h"
#include "verifyop/file_writer.h"

namespace verifyop::cli {

// A copy through tflite.fbs would lose the fields that it lacks. So the copy has the model's bytes,
// followed by a new vector of outputs, and only the offset of that vector is changed.
absl::StatusOr<size_t> WriteTfliteModelWithOutputs(const std::filesystem::path& model_path,
                                                   const std::vector<std::string>& tensors,
                                                   const std::filesystem::path& output_path) {
  using flatbuffers::uoffset_t;
  ABSL_ASSIGN_OR_RETURN(const TfliteFile file,
                        files::AnnotateStatus(model_path.string(), TfliteFile::Open(model_path)));
  const std::string_view bytes = file.bytes();
  const auto* field =
      reinterpret_cast<const char*>(reinterpret_cast<const flatbuffers::Table&>(file.graph())
                                        .GetAddressOf(tflite::SubGraph::VT_OUTPUTS));
  if (field == nullptr) return InvalidArgumentError(model_path.string(), " has no outputs");
  const std::string_view before_field = bytes.substr(0, field - bytes.data());
  const std::string_view after_field = bytes.substr(before_field.size() + sizeof(uoffset_t));

  // A vector is its length, then its elements.
  std::vector<int32_t> vector = CopyVectorField<int32_t>(file.graph().outputs());
  const size_t original_count = vector.size();
  for (const std::string& name : tensors) {
    const std::optional<int32_t> index = file.FindTensor(name);
    if (index && file.FindProducer(*index) != nullptr) vector.push_back(*index);
  }
  const size_t output_count = vector.size();
  vector.insert(vector.begin(), static_cast<int32_t>(output_count));
  const std::string_view vector_bytes(reinterpret_cast<const char*>(vector.data()),
                                      vector.size() * sizeof(int32_t));
  const std::string padding(flatbuffers::PaddingBytes(bytes.size(), sizeof(uoffset_t)), '\0');
  if (bytes.size() + padding.size() + vector_bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
    return UnimplementedError("outputs cannot be added to a TFLite file of 2 GiB or more");
  const auto offset = static_cast<uoffset_t>(bytes.size() + padding.size() - before_field.size());

  if (std::error_code ignored;
      flatbuffers::VectorLength(file.model().external_buffers()) > 0 &&
      !std::filesystem::equivalent(std::filesystem::absolute(model_path, ignored).parent_path(),
                                   std::filesystem::absolute(output_path, ignored).parent_path(),
                                   ignored))
    return InvalidArgumentError("the model has external weights, so write the copy beside it");
  if (const absl::StatusOr<files::SharedBytes> existing = files::ReadBytes(output_path);
      existing.ok() && !existing->view.empty() &&
      !(existing->view.size() > bytes.size() && existing->view.starts_with(before_field) &&
        existing->view.substr(0, bytes.size()).ends_with(after_field))) {
    return InvalidArgumentError(output_path.string(),
                                " exists and is not an earlier copy, so it is not overwritten; "
                                "name another file, or delete it");
  }
  const std::string error =
      WriteFile(output_path, {before_field,
                              {reinterpret_cast<const char*>(&offset), sizeof(offset)},
                              after_field,
                              padding,
                              vector_bytes});
  if (!error.empty()) return absl::UnknownError(error);
  return output_count - original_count;
}

}  // namespace verifyop::cli
