#include "client/cli/tensor_files/onnx_tensor.h"

#include <cstddef>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/tensor_files/formats.h"

namespace verifyop::files {
namespace {

using Proto = onnx::TensorProto;

// Concatenates the low `size` bytes of each of `values`. ONNX stores narrow integers and 16-bit
// floats in wider fields.
template <typename Field>
std::string PackLowBytes(const Field& values, size_t size) {
  std::string bytes;
  bytes.reserve(values.size() * size);
  for (const auto& value : values) bytes.append(reinterpret_cast<const char*>(&value), size);
  return bytes;
}

std::string ExtractElementBytes(Proto& proto, DType dtype) {
  if (proto.has_raw_data()) return std::move(*proto.mutable_raw_data());
  const size_t size = SizeOf(GetComponentDType(dtype));
  switch (GetComponentDType(dtype)) {
    case DType::kF64:
      return PackLowBytes(proto.double_data(), size);
    case DType::kF32:
      return PackLowBytes(proto.float_data(), size);
    case DType::kI64:
      return PackLowBytes(proto.int64_data(), size);
    case DType::kU32:
    case DType::kU64:
      return PackLowBytes(proto.uint64_data(), size);
    default:
      return PackLowBytes(proto.int32_data(), size);
  }
}

}  // namespace

absl::StatusOr<DType> FromOnnxDataType(int data_type) {
  if (const auto dtype = FindDType(&DTypeInfo::onnx_code, data_type)) return *dtype;
  return UnimplementedError("unsupported element type ", data_type, " (",
                            Proto::DataType_Name(data_type), ")");
}

absl::StatusOr<Tensor> FromOnnxTensor(onnx::TensorProto proto) {
  if (proto.data_location() == Proto::EXTERNAL) {
    return UnimplementedError("data_location is EXTERNAL, which is supported only inside a model");
  }
  ABSL_ASSIGN_OR_RETURN(const DType dtype, FromOnnxDataType(proto.data_type()));
  // Only in int32_data are 6-bit elements not packed.
  const bool is_packed = proto.has_raw_data() || GetBitWidth(dtype) != 6;
  SharedBytes bytes = MakeSharedBytes(ExtractElementBytes(proto, dtype));
  Shape shape(proto.dims().begin(), proto.dims().end());
  return is_packed ? ReadBitPackedTensor(std::move(bytes), dtype, std::move(shape))
                   : MakeTensorView(std::move(bytes), dtype, std::move(shape));
}

absl::StatusOr<NamedTensor> ParseOnnxTensor(const SharedBytes& bytes) {
  Proto proto;
  if (!proto.ParseFromString(bytes.view) || !proto.has_data_type()) {
    return InvalidArgumentError("not an ONNX TensorProto, or truncated");
  }
  std::string name = proto.name();
  return NamedTensor{std::move(name), FromOnnxTensor(std::move(proto))};
}

}  // namespace verifyop::files
