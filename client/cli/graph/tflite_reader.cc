#include "client/cli/graph/tflite_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "client/cli/graph/tensor_values.h"
#include "client/cli/graph/tflite_file.h"
#include "client/cli/graph/tflite_options.h"

namespace verifyop::cli {
namespace {

using files::AnnotateStatus;
using files::QuoteExcerpt;
using tflite::BuiltinOperator;

// An attribute that the builtin's kernel takes from the type of an output.
struct OutputTypeAttribute {
  BuiltinOperator builtin;
  size_t output_index;
  std::string_view name;
};

constexpr auto kOutputTypeAttributes = std::to_array<OutputTypeAttribute>({
    {BuiltinOperator::BITCAST, 0, "type"},
    {BuiltinOperator::CAST, 0, "out_data_type"},
    {BuiltinOperator::TOPK_V2, 1, "index_type"},
});

constexpr std::array kRandomBuiltins = {BuiltinOperator::MULTINOMIAL,
                                        BuiltinOperator::RANDOM_STANDARD_NORMAL,
                                        BuiltinOperator::RANDOM_UNIFORM};

// Older files have only the 8-bit field, and newer ones saturate it.
BuiltinOperator GetBuiltin(const tflite::OperatorCode& code) {
  return std::max(code.builtin_code(), BuiltinOperator{code.deprecated_builtin_code()});
}

std::optional<Shape> ReadDeclaredShape(const tflite::Tensor& tensor) {
  Shape shape = CopyVectorField<int64_t>(tensor.shape_signature());
  if (shape.empty()) shape = CopyVectorField<int64_t>(tensor.shape());
  if (shape.empty() && !tensor.has_rank()) return std::nullopt;
  for (int64_t& size : shape) size = std::max(size, TensorInfo::kDynamic);
  return shape;
}

absl::StatusOr<Tensor> ReadSparseIndices(tflite::SparseIndexVector type, const void* table) {
  const auto to_tensor = [](const auto* indices) {
    std::vector<int32_t> values = CopyVectorField<int32_t>(indices->values());
    const Shape shape = {std::ssize(values)};
    return Tensor(std::move(values), shape);
  };
  switch (table == nullptr ? tflite::SparseIndexVector::NONE : type) {
    case tflite::SparseIndexVector::Int32Vector:
      return to_tensor(static_cast<const tflite::Int32Vector*>(table));
    case tflite::SparseIndexVector::Uint16Vector:
      return to_tensor(static_cast<const tflite::Uint16Vector*>(table));
    case tflite::SparseIndexVector::Uint8Vector:
      return to_tensor(static_cast<const tflite::Uint8Vector*>(table));
    default:
      return InvalidArgumentError("a sparse dimension lacks array_segments or array_indices");
  }
}

class TfliteGraphReader {
 public:
  TfliteGraphReader(TfliteFile& file, Graph& graph) : file_(file), graph_(graph) {}

  absl::Status ReadMainGraph() {
    for (const int32_t index : CopyVectorField<int32_t>(file_.graph().inputs())) {
      ABSL_RETURN_IF_ERROR(Declare(index));
      graph_.inputs.push_back(file_.GetTensorName(index));
    }
    ABSL_RETURN_IF_ERROR(AddNodes());
    for (const int32_t index : CopyVectorField<int32_t>(file_.graph().outputs())) {
      ABSL_RETURN_IF_ERROR(AddOperand(index));
      graph_.outputs.push_back(file_.GetTensorName(index));
    }
    return SortNodesTopologically(graph_);
  }

 private:
  absl::Status AddNodes() {
    for (const int32_t index : CopyVectorField<int32_t>(file_.graph().inputs()))
      added_tensors_.insert(index);
    for (const tflite::Operator* op : file_.operators()) ABSL_RETURN_IF_ERROR(AddNode(*op));
    return absl::OkStatus();
  }

  // Returns `status` with the name of tensor `index`.
  absl::Status AnnotateTensor(int32_t index, const absl::Status& status) const {
    return status.ok() ? status : AnnotateStatus(QuoteExcerpt(file_.GetTensorName(index)), status);
  }

  absl::StatusOr<Tensor> ReadConstant(const tflite::Tensor& tensor) {
    ABSL_ASSIGN_OR_RETURN(const DType dtype, FromTfliteType(tensor.type()));
    ABSL_ASSIGN_OR_RETURN(files::SharedBytes bytes, file_.ReadData(tensor));
    return files::ReadBitPackedTensor(std::move(bytes), dtype,
                                      CopyVectorField<int64_t>(tensor.shape()));
  }

  // Returns the elements of a tensor that holds the scales or zero points of another.
  absl::StatusOr<std::vector<double>> ReadBlockParameters(int32_t index) {
    if (index < 0 || std::cmp_greater_equal(index, file_.graph().tensors()->size()))
      return InvalidArgumentError("the blockwise quantization refers to tensor ", index);
    ABSL_ASSIGN_OR_RETURN(const Tensor parameters, ReadConstant(file_.GetTensor(index)));
    if (IsComplex(parameters.dtype)) return InvalidArgumentError("the scales are complex");
    return ReadElements(parameters);
  }

  absl::StatusOr<Quantization> ReadBlockQuantization(const tflite::BlockwiseQuantization& blocks,
                                                     int64_t rank) {
    if (blocks.block_size() <= 0)
      return UnimplementedError("unsupported quantization in blocks of several axes");
    Quantization quantization = {.axis = rank - 1, .block_size = blocks.block_size()};
    ABSL_ASSIGN_OR_RETURN(quantization.scales, ReadBlockParameters(blocks.scales()));
    if (blocks.zero_points() == TfliteFile::kAbsentTensor) return quantization;
    ABSL_ASSIGN_OR_RETURN(const std::vector<double> zero_points,
                          ReadBlockParameters(blocks.zero_points()));
    if (!std::ranges::all_of(zero_points, [](double value) {
          return value == std::trunc(value) && std::abs(value) <= INT32_MAX;
        }))
      return UnimplementedError("unsupported zero points that are not integers");
    quantization.zero_points.assign(zero_points.begin(), zero_points.end());
    return quantization;
  }

  absl::StatusOr<Quantization> ReadQuantization(const tflite::Tensor& tensor) {
    const tflite::QuantizationParameters* parameters = tensor.quantization();
    if (parameters == nullptr) return Quantization();
    const int64_t rank = flatbuffers::VectorLength(tensor.shape());
    if (const auto* blocks = parameters->details_as_BlockwiseQuantization())
      return ReadBlockQuantization(*blocks, rank);
    if (parameters->details_type() != tflite::QuantizationDetails::NONE)
      return UnimplementedError("unsupported quantization details");
    Quantization quantization = {CopyVectorField<double>(parameters->scale()),
                                 CopyVectorField<int64_t>(parameters->zero_point())};
    // Converters write a scale of 0 for plain integers.
    if (quantization.scales == std::vector{0.0}) return Quantization();
    if (quantization.zero_points.size() == 1)
      quantization.zero_points.resize(quantization.scales.size(), quantization.zero_points[0]);
    // Older converters give a bias the quantized_dimension of its filter.
    if (quantization.scales.size() > 1 && rank > 1)
      quantization.axis = parameters->quantized_dimension();
    return quantization;
  }

  absl::Status ReadDTypeAndQuantization(const tflite::Tensor& tensor, TensorInfo& info) {
    ABSL_ASSIGN_OR_RETURN(info.dtype, FromTfliteType(tensor.type()));
    if (IsFloat(*info.dtype) || info.dtype == DType::kBool) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(Quantization quantization, ReadQuantization(tensor));
    if (quantization.present()) info.quantization = std::move(quantization);
    return absl::OkStatus();
  }

  absl::Status Declare(int32_t index) {
    const auto [entry, is_new] = graph_.declared.try_emplace(file_.GetTensorName(index));
    if (!is_new) return absl::OkStatus();
    const tflite::Tensor& tensor = file_.GetTensor(index);
    TensorInfo& info = entry->second;
    info.shape = ReadDeclaredShape(tensor);
    info.is_overwritten = tensor.is_variable();
    info.unsupported = AnnotateTensor(index, ReadDTypeAndQuantization(tensor, info));
    return absl::IsUnimplemented(info.unsupported) ? absl::OkStatus() : info.unsupported;
  }

  // Returns the value that the interpreter resets a variable tensor to.
  static absl::StatusOr<Tensor> MakeInitialState(const tflite::Tensor& tensor,
                                                 const TensorInfo& info) {
    constexpr int64_t kMaxStateElements = int64_t{1} << 24;
    const Shape shape = CopyVectorField<int64_t>(tensor.shape());
    if (!IsValidShape(shape) || ElementCount(shape) > kMaxStateElements || IsComplex(*info.dtype))
      return UnimplementedError("the variable of shape ", ToString(shape), " needs --input");
    const bool has_zero_point =
        info.dtype == DType::kI8 && info.quantization && !info.quantization->zero_points.empty();
    const double value =
        has_zero_point ? static_cast<int8_t>(info.quantization->zero_points[0]) : 0;
    return MakeTensorFromValues(std::vector(static_cast<size_t>(ElementCount(shape)), value),
                                *info.dtype, shape);
  }

  // Adds the stored values and the indices of sparse tensor `index` as the inputs of `densify`.
  absl::Status AddSparseInputs(int32_t index, GraphNode& densify) {
    const tflite::Tensor& tensor = file_.GetTensor(index);
    const auto add_input = [&](const std::string& suffix, Tensor value) {
      densify.inputs.push_back(absl::StrCat(file_.GetTensorName(index), "/sparse/", suffix));
      graph_.weights[densify.inputs.back()] = std::move(value);
    };
    ABSL_ASSIGN_OR_RETURN(const DType dtype, FromTfliteType(tensor.type()));
    ABSL_ASSIGN_OR_RETURN(const files::SharedBytes bytes, file_.ReadData(tensor));
    const int64_t value_count = std::ssize(bytes.view) * 8 / GetBitWidth(dtype);
    ABSL_ASSIGN_OR_RETURN(const Tensor values,
                          files::ReadBitPackedTensor(bytes, dtype, {value_count}));
    densify.inputs.clear();
    add_input("values", WidenStoredWeight(values));

    const tflite::SparsityParameters& sparsity = *tensor.sparsity();
    if (flatbuffers::VectorLength(sparsity.dim_metadata()) > 2 * kMaxRank)
      return InvalidArgumentError("dim_metadata has more than ", 2 * kMaxRank, " entries");
    std::vector<int64_t> dense_sizes;
    for (const auto* level :
         CopyVectorField<const tflite::DimensionMetadata*>(sparsity.dim_metadata())) {
      const bool is_dense = level->format() == tflite::DimensionType::DENSE;
      dense_sizes.push_back(is_dense ? level->dense_size() : 0);
      if (is_dense) continue;
      ABSL_ASSIGN_OR_RETURN(Tensor segments, ReadSparseIndices(level->array_segments_type(),
                                                               level->array_segments()));
      ABSL_ASSIGN_OR_RETURN(Tensor indices,
                            ReadSparseIndices(level->array_indices_type(), level->array_indices()));
      add_input(absl::StrCat("segments_", dense_sizes.size() - 1), std::move(segments));
      add_input(absl::StrCat("indices_", dense_sizes.size() - 1), std::move(indices));
    }
    densify.op.attributes = {
        {"shape", CopyVectorField<int64_t>(tensor.shape())},
        {"traversal_order", CopyVectorField<int64_t>(sparsity.traversal_order())},
        {"block_map", CopyVectorField<int64_t>(sparsity.block_map())},
        {"dense_size", dense_sizes}};
    return absl::OkStatus();
  }

  // Some kernels read a sparse tensor directly. The reference expands it first.
  absl::Status AddImplicitDensify(int32_t index) {
    const std::string name = file_.GetTensorName(index);
    GraphNode densify = {{.op = {graph_.dialect, "DENSIFY"}, .outputs = {name}, .name = name}};
    ABSL_RETURN_IF_ERROR(AddSparseInputs(index, densify));
    graph_.nodes.push_back(std::move(densify));
    return absl::OkStatus();
  }

  // Adds the value of tensor `index`, if it has one before the model runs.
  absl::Status AddInitialValue(int32_t index) {
    const tflite::Tensor& tensor = file_.GetTensor(index);
    const std::string name = file_.GetTensorName(index);
    const TensorInfo& info = graph_.declared.at(name);
    if (!info.unsupported.ok()) return absl::OkStatus();
    if (tensor.sparsity() != nullptr) return AddImplicitDensify(index);
    if (tensor.is_variable()) {
      graph_.overridable_inputs.push_back(name);
      graph_.weights[name] = MakeInitialState(tensor, info);
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(const files::SharedBytes bytes, file_.ReadData(tensor));
    if (bytes.view.empty() && !std::ranges::contains(CopyVectorField<int64_t>(tensor.shape()), 0))
      return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(graph_.weights[name], ReadConstant(tensor));
    return absl::OkStatus();
  }

  // Adds tensor `index`, which a node or the caller reads.
  absl::Status AddOperand(int32_t index) {
    ABSL_RETURN_IF_ERROR(Declare(index));
    if (file_.FindProducer(index) != nullptr || !added_tensors_.insert(index).second)
      return absl::OkStatus();
    absl::Status status = AnnotateTensor(index, AddInitialValue(index));
    if (!absl::IsUnimplemented(status)) return status;
    graph_.weights[file_.GetTensorName(index)] = std::move(status);
    return absl::OkStatus();
  }

  absl::Status AddInputs(const tflite::Operator& op, GraphNode& node) {
    const BuiltinOperator builtin = GetBuiltin(file_.GetOperatorCode(op));
    for (const int32_t index : CopyVectorField<int32_t>(op.inputs())) {
      const std::string& name = node.inputs.emplace_back(file_.GetTensorName(index));
      if (index == TfliteFile::kAbsentTensor) continue;
      const tflite::Tensor& tensor = file_.GetTensor(index);
      if (builtin == BuiltinOperator::DENSIFY && tensor.sparsity() != nullptr) {
        node.unsupported = AnnotateTensor(index, AddSparseInputs(index, node));
        return absl::IsUnimplemented(node.unsupported) ? absl::OkStatus() : node.unsupported;
      }
      ABSL_RETURN_IF_ERROR(AddOperand(index));
      node.unsupported.Update(graph_.declared.at(name).unsupported);
      if (tensor.is_variable() && !updated_variables_.insert(index).second) {
        node.unsupported.Update(
            UnimplementedError("an earlier node updates the variable ", QuoteExcerpt(name)));
      }
      const auto weight = graph_.weights.find(name);
      if (builtin == BuiltinOperator::DEQUANTIZE && weight != graph_.weights.end() &&
          weight->second.ok())
        weight->second = WidenStoredWeight(*weight->second);
    }
    while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
    return absl::OkStatus();
  }

  // Returns the reason that `op` is unsupported, if it is.
  absl::Status ReadOp(const tflite::Operator& op, GraphNode& node) const {
    const tflite::OperatorCode& code = file_.GetOperatorCode(op);
    const BuiltinOperator builtin = GetBuiltin(code);
    if (builtin == BuiltinOperator::CUSTOM) {
      constexpr size_t kMaxNameLength = 100;
      node.op.name = absl::CHexEscape(
          flatbuffers::GetStringView(code.custom_code()).substr(0, kMaxNameLength));
      return UnimplementedError(node.op.name, " is a custom operator");
    }
    node.op.name = tflite::EnumNameBuiltinOperator(builtin);
    if (node.op.name.empty()) node.op.name = absl::StrCat("builtin ", static_cast<int>(builtin));
    node.is_random = std::ranges::contains(kRandomBuiltins, builtin);
    if (node.is_random)
      return UnimplementedError(node.op.name, " is random, so its output needs a dump");
    auto options = ReadTfliteOptions(op);
    if (!options.ok()) return UnimplementedError(node.op.name, " has ", options.status().message());
    node.op.attributes.merge(*options);
    for (const OutputTypeAttribute& attribute : kOutputTypeAttributes) {
      if (attribute.builtin != builtin || attribute.output_index >= node.outputs.size()) continue;
      const auto output = graph_.declared.find(node.outputs[attribute.output_index]);
      if (output == graph_.declared.end() || !output->second.dtype) continue;
      node.op.attributes[std::string(attribute.name)] =
          std::string(GetDTypeInfo(*output->second.dtype).numpy_name);
    }
    return absl::OkStatus();
  }

  absl::Status AddNode(const tflite::Operator& op) {
    GraphNode node = {{.op = {.dialect = graph_.dialect}}};
    ABSL_RETURN_IF_ERROR(AddInputs(op, node));
    for (const int32_t index : CopyVectorField<int32_t>(op.outputs())) {
      const std::string& name = node.outputs.emplace_back(file_.GetTensorName(index));
      if (name.empty()) continue;
      ABSL_RETURN_IF_ERROR(Declare(index));
      node.unsupported.Update(graph_.declared.at(name).unsupported);
      if (node.name.empty()) node.name = name;
    }
    if (absl::Status status = ReadOp(op, node); !status.ok()) node.unsupported = std::move(status);
    if (!node.name.empty() && op.builtin_options_2_as_StableHLOCompositeOptions() != nullptr) {
      absl::StatusOr<TfliteFile> body = file_.OpenDecomposition(op);
      if (body.ok()) return TfliteGraphReader(*body, graph_).AddNodes();
      if (!absl::IsUnimplemented(body.status())) return body.status();
      node.unsupported = body.status();
    }
    if (node.name.empty()) node.name = absl::StrCat(node.op.name, "#", graph_.nodes.size());
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  TfliteFile& file_;
  Graph& graph_;
  std::set<int32_t> added_tensors_;
  std::set<int32_t> updated_variables_;
};

}  // namespace

absl::StatusOr<Graph> ReadTfliteGraph(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(TfliteFile file, AnnotateStatus(path.string(), TfliteFile::Open(path)));
  Graph graph = {.dialect = "tflite"};
  ABSL_RETURN_IF_ERROR(
      AnnotateStatus(path.string(), TfliteGraphReader(file, graph).ReadMainGraph()));
  return graph;
}

}  // namespace verifyop::cli
