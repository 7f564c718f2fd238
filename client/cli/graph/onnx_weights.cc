#include "client/cli/graph/onnx_weights.h"

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "base/errors.h"
#include "client/cli/tensor_files/onnx_tensor.h"

namespace verifyop::cli {
namespace {

using files::AnnotateStatus;
using files::QuoteExcerpt;

}  // namespace

absl::StatusOr<onnx::ModelProto> ReadModelProto(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const files::SharedBytes bytes, files::ReadBytes(path));
  onnx::ModelProto model;
  if (model.ParseFromString(bytes.view) && model.has_graph()) return model;
  return InvalidArgumentError("not an ONNX model, or truncated");
}

absl::StatusOr<Tensor> WeightReader::Read(onnx::TensorProto proto) {
  if (proto.data_location() != onnx::TensorProto::EXTERNAL)
    return files::FromOnnxTensor(std::move(proto));
  ABSL_ASSIGN_OR_RETURN(const DType dtype, files::FromOnnxDataType(proto.data_type()));
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (!IsValidShape(shape)) return InvalidArgumentError("shape ", ToString(shape), " is not valid");
  std::string location;
  uint64_t offset = 0;
  uint64_t length = GetPackedSize(dtype, ElementCount(shape));
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    uint64_t* number = entry.key() == "offset"   ? &offset
                       : entry.key() == "length" ? &length
                                                 : nullptr;
    if (number != nullptr && !absl::SimpleAtoi(entry.value(), number))
      return InvalidArgumentError("external_data.", entry.key(), " ", QuoteExcerpt(entry.value()),
                                  " is not an unsigned integer");
  }
  const std::string context = "external_data.location " + QuoteExcerpt(location);
  ABSL_ASSIGN_OR_RETURN(files::SharedBytes bytes,
                        AnnotateStatus(context, files_.MapRange(location, offset, length)));
  return files::ReadBitPackedTensor(std::move(bytes), dtype, shape);
}

}  // namespace verifyop::cli
