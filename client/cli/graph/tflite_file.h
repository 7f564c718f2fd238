// A verified .tflite file, and the names, types and data of one subgraph's tensors.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_FILE_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_FILE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/graph/tflite_schema.h"
#include "client/cli/graph/weight_files.h"
#include "client/cli/tensor_files/bytes.h"

namespace verifyop::cli {

// Copies a vector field, which is null if it is absent.
template <typename T, typename Element>
std::vector<T> CopyVectorField(const flatbuffers::Vector<Element>* field) {
  return field == nullptr ? std::vector<T>() : std::vector<T>(field->begin(), field->end());
}

absl::StatusOr<DType> FromTfliteType(tflite::TensorType type);

class TfliteFile {
 public:
  static constexpr int32_t kAbsentTensor = -1;

  // Opens the first subgraph, after verifying the FlatBuffer and every index in that subgraph.
  // Errors do not include `path`.
  static absl::StatusOr<TfliteFile> Open(const std::filesystem::path& path);

  // Opens the subgraph that defines `composite`, which has StableHLOCompositeOptions and an output.
  // Its inputs and outputs get the names of those of `composite`, and its other tensors the prefix
  // "OUTPUT/decomposition/".
  absl::StatusOr<TfliteFile> OpenDecomposition(const tflite::Operator& composite) const;

  std::string_view bytes() const { return storage_->bytes.view; }
  const tflite::Model& model() const {
    return *tflite::GetModel(static_cast<const void*>(bytes().data()));
  }
  const tflite::SubGraph& graph() const { return *model().subgraphs()->Get(subgraph_index_); }
  const std::vector<const tflite::Operator*>& operators() const { return operators_; }

  const tflite::Tensor& GetTensor(int32_t index) const { return *graph().tensors()->Get(index); }
  // Returns "NAME#INDEX" if the tensor's name is empty or not unique, and "" for kAbsentTensor.
  std::string GetTensorName(int32_t index) const {
    return index == kAbsentTensor ? "" : tensor_names_[index];
  }
  std::optional<int32_t> FindTensor(const std::string& name) const;
  // Returns the operator that computes tensor `index`, or null.
  const tflite::Operator* FindProducer(int32_t index) const { return producers_[index]; }
  const tflite::OperatorCode& GetOperatorCode(const tflite::Operator& op) const {
    return *model().operator_codes()->Get(op.opcode_index());
  }

  // Returns no bytes unless `tensor` is a constant.
  absl::StatusOr<files::SharedBytes> ReadData(const tflite::Tensor& tensor);

 private:
  // What the subgraphs of one file share.
  struct Storage {
    files::SharedBytes bytes;
    WeightFiles weight_files;
    std::map<uint32_t, const tflite::ExternalBuffer*> external_buffers;
    uint64_t copied_byte_count = 0;
  };

  TfliteFile(std::shared_ptr<Storage> storage, uint32_t subgraph_index, int depth)
      : storage_(std::move(storage)), subgraph_index_(subgraph_index), depth_(depth) {}

  absl::Status IndexTensors(const std::string& name_prefix);
  absl::Status IndexOperators();
  absl::Status ValidateIndices(const flatbuffers::Vector<int32_t>* indices, int32_t min_index);
  // Counts the bytes that a reader will copy. Tables can share strings and vectors, so a small file
  // could otherwise take any amount of memory.
  absl::Status CountCopiedBytes(uint64_t byte_count);

  std::shared_ptr<Storage> storage_;
  uint32_t subgraph_index_;
  int depth_;  // The number of composites that enclose the subgraph.
  std::vector<std::string> tensor_names_;
  std::map<std::string, int32_t> tensor_indices_;
  std::vector<const tflite::Operator*> operators_;
  std::vector<const tflite::Operator*> producers_;
};

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_FILE_H_
