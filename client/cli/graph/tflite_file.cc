#include "client/cli/graph/tflite_file.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "client/cli/graph/graph.h"

namespace verifyop::cli {
namespace {

using flatbuffers::VectorLength;

// Returns an upper bound of the bytes that the description of `tensor` takes in a Graph.
uint64_t GetDescriptionSize(const tflite::Tensor& tensor) {
  uint64_t number_count = VectorLength(tensor.shape()) + VectorLength(tensor.shape_signature());
  if (const tflite::QuantizationParameters* quantization = tensor.quantization())
    number_count += VectorLength(quantization->scale()) + VectorLength(quantization->zero_point());
  return sizeof(TensorInfo) + flatbuffers::GetStringView(tensor.name()).size() +
         (number_count * sizeof(int64_t));
}

flatbuffers::Verifier MakeVerifier(std::string_view bytes) {
  // A larger file has its weights after the FlatBuffer.
  return flatbuffers::Verifier(reinterpret_cast<const uint8_t*>(bytes.data()),
                               std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
}

// The generated verifier skips a union member that the schema lacks, but its vtable is read too.
bool VerifyOptionsTables(std::string_view bytes, const tflite::Operator& op) {
  flatbuffers::Verifier verifier = MakeVerifier(bytes);
  return std::ranges::all_of(
      std::array{op.builtin_options(), op.builtin_options_2()}, [&](const void* table) {
        return table == nullptr || (verifier.VerifyTableStart(static_cast<const uint8_t*>(table)) &&
                                    verifier.EndTable());
      });
}

}  // namespace

absl::StatusOr<DType> FromTfliteType(tflite::TensorType type) {
  const std::string name = absl::AsciiStrToLower(tflite::EnumNameTensorType(type));
  if (const std::optional<DType> dtype = FindDType(&DTypeInfo::numpy_name, name)) return *dtype;
  return UnimplementedError("unsupported tensor type ",
                            name.empty() ? absl::StrCat(static_cast<int>(type)) : name);
}

absl::StatusOr<TfliteFile> TfliteFile::Open(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(files::SharedBytes bytes, files::ReadBytes(path));
  if (flatbuffers::Verifier verifier = MakeVerifier(bytes.view);
      bytes.view.empty() || !tflite::VerifyModelBuffer(verifier))
    return InvalidArgumentError("not a TFLite model, or truncated");
  TfliteFile file(std::make_shared<Storage>(Storage{std::move(bytes), WeightFiles(path)}),
                  /*subgraph_index=*/0, /*depth=*/0);
  if (VectorLength(file.model().subgraphs()) == 0)
    return InvalidArgumentError("the model has no subgraph");
  for (const auto* buffer :
       CopyVectorField<const tflite::ExternalBuffer*>(file.model().external_buffers()))
    file.storage_->external_buffers[buffer->id()] = buffer;
  ABSL_RETURN_IF_ERROR(file.IndexTensors(""));
  ABSL_RETURN_IF_ERROR(file.IndexOperators());
  return file;
}

absl::StatusOr<TfliteFile> TfliteFile::OpenDecomposition(const tflite::Operator& composite) const {
  constexpr int kMaxDepth = 16;
  const auto index = static_cast<uint32_t>(
      composite.builtin_options_2_as_StableHLOCompositeOptions()->decomposition_subgraph_index());
  if (index >= model().subgraphs()->size())
    return InvalidArgumentError("decomposition_subgraph_index ", index, " is out of range");
  if (depth_ == kMaxDepth)
    return InvalidArgumentError("composites are nested more than ", kMaxDepth, " deep");
  TfliteFile body(storage_, index, depth_ + 1);
  ABSL_RETURN_IF_ERROR(body.IndexTensors(
      MakeBodyPrefix(GetTensorName(composite.outputs()->Get(0)), "decomposition")));
  ABSL_RETURN_IF_ERROR(body.IndexOperators());
  std::set<int32_t> renamed;
  for (const auto& [inner, outer] : {std::pair(body.graph().inputs(), composite.inputs()),
                                     std::pair(body.graph().outputs(), composite.outputs())}) {
    if (VectorLength(inner) != VectorLength(outer))
      return InvalidArgumentError(
          "a composite and its decomposition have different numbers of tensors");
    for (flatbuffers::uoffset_t i = 0; i < VectorLength(inner); ++i) {
      if (outer->Get(i) == kAbsentTensor || !renamed.insert(inner->Get(i)).second)
        return UnimplementedError("the decomposition omits a tensor, or returns one unchanged");
      body.tensor_names_[inner->Get(i)] = GetTensorName(outer->Get(i));
    }
  }
  return body;
}

absl::Status TfliteFile::IndexTensors(const std::string& name_prefix) {
  const auto tensor_count = static_cast<int32_t>(VectorLength(graph().tensors()));
  std::map<std::string_view, int> name_counts = {{"", 1}};
  for (int32_t i = 0; i < tensor_count; ++i) {
    ABSL_RETURN_IF_ERROR(CountCopiedBytes(name_prefix.size() + GetDescriptionSize(GetTensor(i))));
    ++name_counts[flatbuffers::GetStringView(GetTensor(i).name())];
  }
  for (int32_t i = 0; i < tensor_count; ++i) {
    std::string name = flatbuffers::GetString(GetTensor(i).name());
    if (name_counts.at(name) > 1) absl::StrAppend(&name, "#", i);
    if (!tensor_indices_.emplace(name, i).second)
      return InvalidArgumentError("two tensors have the name ", files::QuoteExcerpt(name));
    tensor_names_.push_back(name_prefix + name);
  }
  ABSL_RETURN_IF_ERROR(ValidateIndices(graph().inputs(), 0));
  return ValidateIndices(graph().outputs(), 0);
}

absl::Status TfliteFile::IndexOperators() {
  operators_ = CopyVectorField<const tflite::Operator*>(graph().operators());
  producers_.resize(tensor_names_.size());
  ABSL_RETURN_IF_ERROR(CountCopiedBytes(operators_.size() * sizeof(GraphNode)));
  for (const tflite::Operator* op : operators_) {
    if (!VerifyOptionsTables(bytes(), *op))
      return InvalidArgumentError("an operator's options are corrupted");
    if (op->opcode_index() >= VectorLength(model().operator_codes()))
      return InvalidArgumentError("opcode_index ", op->opcode_index(), " is out of range");
    for (const auto* indices : {op->inputs(), op->outputs(), op->intermediates()})
      ABSL_RETURN_IF_ERROR(ValidateIndices(indices, kAbsentTensor));
    for (const int32_t index : CopyVectorField<int32_t>(op->outputs())) {
      if (index != kAbsentTensor) producers_[index] = op;
    }
  }
  return absl::OkStatus();
}

absl::Status TfliteFile::ValidateIndices(const flatbuffers::Vector<int32_t>* indices,
                                         int32_t min_index) {
  for (const int32_t index : CopyVectorField<int32_t>(indices)) {
    if (index < min_index || index >= std::ssize(tensor_names_)) {
      return InvalidArgumentError("tensor index ", index, " is out of range: the subgraph has ",
                                  tensor_names_.size(), " tensors");
    }
    ABSL_RETURN_IF_ERROR(CountCopiedBytes(sizeof(std::string) + GetTensorName(index).size()));
  }
  return absl::OkStatus();
}

absl::Status TfliteFile::CountCopiedBytes(uint64_t byte_count) {
  constexpr uint64_t kMaxCopiedBytes = uint64_t{1} << 30;
  storage_->copied_byte_count += byte_count;
  if (storage_->copied_byte_count <= kMaxCopiedBytes) return absl::OkStatus();
  return InvalidArgumentError("the graph takes more than 1 GiB without its weights");
}

std::optional<int32_t> TfliteFile::FindTensor(const std::string& name) const {
  const auto found = tensor_indices_.find(name);
  return found == tensor_indices_.end() ? std::nullopt : std::optional(found->second);
}

absl::StatusOr<files::SharedBytes> TfliteFile::ReadData(const tflite::Tensor& tensor) {
  if (tensor.external_buffer() != 0) {
    const auto found = storage_->external_buffers.find(tensor.external_buffer());
    if (found == storage_->external_buffers.end() ||
        found->second->group() >= VectorLength(model().external_buffer_groups()))
      return InvalidArgumentError("external_buffer ", tensor.external_buffer(), " is not defined");
    const tflite::ExternalBuffer& buffer = *found->second;
    const std::string_view packing = flatbuffers::GetStringView(buffer.packing());
    if (!packing.empty() && packing != "unpacked")
      return UnimplementedError("unsupported packing ", files::QuoteExcerpt(packing));
    const std::string location =
        flatbuffers::GetString(model().external_buffer_groups()->Get(buffer.group())->name());
    return files::AnnotateStatus(
        "external buffer " + files::QuoteExcerpt(location),
        storage_->weight_files.MapRange(location, buffer.offset(), buffer.length()));
  }
  if (tensor.buffer() == 0) return files::SharedBytes();
  if (tensor.buffer() >= VectorLength(model().buffers()))
    return InvalidArgumentError("buffer ", tensor.buffer(), " is out of range");
  const tflite::Buffer& buffer = *model().buffers()->Get(tensor.buffer());
  if (buffer.offset() > 1) return SliceBytes(storage_->bytes, buffer.offset(), buffer.size());
  if (buffer.data() == nullptr) return files::SharedBytes();
  return files::SharedBytes{
      {reinterpret_cast<const char*>(buffer.data()->data()), buffer.data()->size()},
      storage_->bytes.owner};
}

}  // namespace verifyop::cli
