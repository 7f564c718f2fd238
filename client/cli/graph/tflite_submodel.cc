#include "client/cli/graph/tflite_submodel.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/graph/tensor_values.h"
#include "client/cli/graph/tflite_file.h"
#include "client/cli/graph/tflite_options.h"
#include "verifyop/file_writer.h"

namespace verifyop::cli {
namespace {

// Copies operators from `file`, and the tensors that they use, into a new model.
class TfliteSubmodelBuilder {
 public:
  TfliteSubmodelBuilder(TfliteFile& file, const Graph& graph, const Submodel& submodel)
      : file_(file), graph_(graph), submodel_(submodel) {
    model_.version = file.model().version();
    model_.buffers.push_back(std::make_unique<tflite::BufferT>());  // Buffer 0 is always empty.
    model_.subgraphs.push_back(std::make_unique<tflite::SubGraphT>());
    GetSubgraph().name = "main";
    for (const auto* ports : {&submodel.inputs, &submodel.outputs}) {
      for (const SubmodelPort& port : *ports) port_names_.insert(port.name);
    }
  }

  absl::Status Write(const std::filesystem::path& output_path) && {
    for (const SubmodelPort& port : submodel_.inputs) {
      ABSL_ASSIGN_OR_RETURN(const int32_t index, AddSuppliedTensor(port.tensor));
      GetSubgraph().inputs.push_back(MakePort(index, port));
    }
    for (const auto& [name, value] : submodel_.constants) {
      ABSL_RETURN_IF_ERROR(AddConstant(name, value));
    }
    for (const size_t index : submodel_.nodes) ABSL_RETURN_IF_ERROR(AddNode(graph_.nodes[index]));
    for (const SubmodelPort& port : submodel_.outputs) {
      ABSL_ASSIGN_OR_RETURN(const int32_t source_index, FindSourceTensor(port.tensor));
      ABSL_ASSIGN_OR_RETURN(const int32_t index, AddTensorOnce(source_index));
      GetSubgraph().outputs.push_back(MakePort(index, port));
    }
    flatbuffers::FlatBufferBuilder builder;
    tflite::FinishModelBuffer(builder, tflite::Model::Pack(builder, &model_));
    const std::string error =
        WriteFile(output_path,
                  {{reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()}});
    return error.empty() ? absl::OkStatus() : absl::UnknownError(error);
  }

 private:
  tflite::SubGraphT& GetSubgraph() { return *model_.subgraphs.front(); }

  absl::StatusOr<int32_t> FindSourceTensor(const std::string& name) const {
    if (const std::optional<int32_t> index = file_.FindTensor(name)) return *index;
    return UnimplementedError(QuoteName(name), " is not a tensor of the TFLite file");
  }

  absl::Status SetData(int32_t index, std::string_view data) {
    constexpr size_t kMaxDataBytes = FLATBUFFERS_MAX_BUFFER_SIZE - (size_t{128} << 20);
    if (data.empty()) return absl::OkStatus();
    data_byte_count_ += data.size();
    if (data_byte_count_ > kMaxDataBytes)
      return UnimplementedError("the submodel's weights exceed the 2 GiB of a FlatBuffer");
    GetSubgraph().tensors[index]->buffer = static_cast<uint32_t>(model_.buffers.size());
    model_.buffers.push_back(std::make_unique<tflite::BufferT>());
    model_.buffers.back()->data.assign(data.begin(), data.end());
    return absl::OkStatus();
  }

  // Appends a copy of the file's tensor `source_index` without its data, and returns its index.
  absl::StatusOr<int32_t> AddDeclaration(int32_t source_index) {
    std::unique_ptr<tflite::TensorT> tensor(file_.GetTensor(source_index).UnPack());
    tensor->buffer = tensor->external_buffer = 0;
    tensor->name = file_.GetTensorName(source_index);
    while (port_names_.contains(tensor->name)) tensor->name += "_";
    tflite::BlockwiseQuantizationT* blocks =
        tensor->quantization ? tensor->quantization->details.AsBlockwiseQuantization() : nullptr;
    const auto index = static_cast<int32_t>(GetSubgraph().tensors.size());
    GetSubgraph().tensors.push_back(std::move(tensor));
    if (blocks == nullptr) return index;
    for (int32_t* parameter : {&blocks->scales, &blocks->zero_points}) {
      if (*parameter == TfliteFile::kAbsentTensor) continue;
      // The second test stops a cycle of such references.
      if (std::cmp_greater_equal(static_cast<uint32_t>(*parameter),
                                 file_.graph().tensors()->size()) ||
          HasBlockQuantization(file_.GetTensor(*parameter)))
        return InvalidArgumentError("the blockwise quantization refers to tensor ", *parameter);
      ABSL_ASSIGN_OR_RETURN(*parameter, AddTensorOnce(*parameter));
    }
    return index;
  }

  static bool HasBlockQuantization(const tflite::Tensor& tensor) {
    return tensor.quantization() != nullptr &&
           tensor.quantization()->details_as_BlockwiseQuantization() != nullptr;
  }

  // Returns the new index of the file's tensor `source_index`, which is copied on its first use.
  absl::StatusOr<int32_t> AddTensorOnce(int32_t source_index) {
    if (const auto added = new_indices_.find(source_index); added != new_indices_.end())
      return added->second;
    ABSL_ASSIGN_OR_RETURN(const int32_t index, AddDeclaration(source_index));
    new_indices_[source_index] = index;
    if (file_.FindProducer(source_index) != nullptr) return index;
    ABSL_ASSIGN_OR_RETURN(const files::SharedBytes data,
                          file_.ReadData(file_.GetTensor(source_index)));
    ABSL_RETURN_IF_ERROR(SetData(index, data.view));
    return index;
  }

  // Adds the tensor `name`, whose dense value comes from outside the submodel.
  absl::StatusOr<int32_t> AddSuppliedTensor(const std::string& name) {
    ABSL_ASSIGN_OR_RETURN(const int32_t source_index, FindSourceTensor(name));
    ABSL_ASSIGN_OR_RETURN(const int32_t index, AddDeclaration(source_index));
    GetSubgraph().tensors[index]->sparsity.reset();
    supplied_tensors_.insert(source_index);
    return new_indices_[source_index] = index;
  }

  void SetStaticShape(int32_t index, const Shape& shape) {
    tflite::TensorT& tensor = *GetSubgraph().tensors[index];
    tensor.shape.assign(shape.begin(), shape.end());
    tensor.shape_signature.clear();
    tensor.has_rank = true;
  }

  // Returns `index`.
  int32_t MakePort(int32_t index, const SubmodelPort& port) {
    GetSubgraph().tensors[index]->name = port.name;
    if (port.shape) SetStaticShape(index, *port.shape);
    return index;
  }

  absl::Status AddConstant(const std::string& name, Tensor value) {
    ABSL_ASSIGN_OR_RETURN(const int32_t index, AddSuppliedTensor(name));
    ABSL_ASSIGN_OR_RETURN(const DType dtype, FromTfliteType(GetSubgraph().tensors[index]->type));
    // The reader widens f16 weights.
    if (value.dtype != dtype && IsFloat(value.dtype) && IsFloat(dtype))
      value = ConvertFloats(value, dtype);
    if (value.dtype != dtype) {
      return InvalidArgumentError("the constant ", QuoteName(name), " is ", Name(value.dtype),
                                  ", but the model declares ", Name(dtype));
    }
    value = Packed(std::move(value));
    SetStaticShape(index, value.shape);
    if (IsSubByte(dtype))
      return SetData(index, PackElements(dtype, value.data, ElementCount(value.shape)));
    return SetData(index, {static_cast<const char*>(value.data), value.bytes});
  }

  absl::Status AddNode(const GraphNode& node) {
    const std::optional<int32_t> first_output = file_.FindTensor(node.name);
    const tflite::Operator* source = first_output ? file_.FindProducer(*first_output) : nullptr;
    if (!first_output ||
        (source != nullptr && source->builtin_options_2_as_StableHLOCompositeOptions() != nullptr))
      return UnimplementedError(QuoteName(node.name), " has no output, or is in a composite");
    if (source == nullptr) return absl::OkStatus();  // The reader's DENSIFY of a sparse operand.
    if (const auto options = ReadTfliteOptions(*source); !options.ok())
      return UnimplementedError(node.op.name, " has ", options.status().message());

    std::unique_ptr<tflite::OperatorT> op(source->UnPack());
    if (op->large_custom_options_offset > 1)
      return UnimplementedError(node.op.name, " has options outside the FlatBuffer");
    if (op->builtin_options.value == nullptr) op->builtin_options.Reset();
    if (op->builtin_options_2.value == nullptr) op->builtin_options_2.Reset();
    const auto [code, is_new_code] = new_opcode_indices_.emplace(
        op->opcode_index, static_cast<uint32_t>(model_.operator_codes.size()));
    if (is_new_code) model_.operator_codes.emplace_back(file_.GetOperatorCode(*source).UnPack());
    op->opcode_index = code->second;
    for (auto* indices : {&op->inputs, &op->intermediates, &op->outputs}) {
      for (int32_t& index : *indices) {
        // An operator must not overwrite an input or a constant of the submodel.
        const bool is_discarded = indices == &op->outputs && supplied_tensors_.contains(index);
        ABSL_ASSIGN_OR_RETURN(index, is_discarded ? AddDeclaration(index) : AddTensorOnce(index));
      }
    }
    GetSubgraph().operators.push_back(std::move(op));
    return absl::OkStatus();
  }

  TfliteFile& file_;
  const Graph& graph_;
  const Submodel& submodel_;
  tflite::ModelT model_;
  size_t data_byte_count_ = 0;
  std::set<std::string> port_names_;
  // These are keyed by indices in the file.
  std::set<int32_t> supplied_tensors_;
  std::map<int32_t, int32_t> new_indices_ = {
      {TfliteFile::kAbsentTensor, TfliteFile::kAbsentTensor}};
  std::map<uint32_t, uint32_t> new_opcode_indices_;
};

}  // namespace

absl::StatusOr<SubmodelWriter> OpenTfliteSubmodelWriter(const std::filesystem::path& model_path,
                                                        const Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(TfliteFile file,
                        files::AnnotateStatus(model_path.string(), TfliteFile::Open(model_path)));
  return [file = std::move(file), &graph](const Submodel& submodel,
                                          const std::filesystem::path& output_path) mutable {
    return TfliteSubmodelBuilder(file, graph, submodel).Write(output_path);
  };
}

}  // namespace verifyop::cli
