#include "client/cli/graph/coreml_package.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "client/cli/tensor_files/json.h"
#include "nlohmann/json.hpp"

namespace verifyop::cli {
namespace {

using files::AnnotateStatus;
using files::QuoteExcerpt;

constexpr std::string_view kManifestName = "Manifest.json";

// The start of each record in a weight file.
struct BlobHeader {
  static constexpr uint32_t kSentinel = 0xDEADBEEF;

  uint32_t sentinel;
  uint32_t data_type;
  uint64_t byte_count;
  uint64_t data_offset;
};

// Returns the bit width of `type` if no DType has it, else 0.
int GetOddBitWidth(coreml::DataType type) {
  return type == coreml::UINT1 ? 1 : type == coreml::UINT3 ? 3 : type == coreml::UINT6 ? 6 : 0;
}

// Returns one byte for each element of the bit stream `packed`, whose lowest bits come first.
absl::StatusOr<files::SharedBytes> UnpackOddBitWidth(std::string_view packed, int bit_width,
                                                     int64_t count) {
  if (const int64_t byte_count = ((count * bit_width) + 7) / 8;
      std::cmp_not_equal(packed.size(), byte_count)) {
    return InvalidArgumentError(count, " elements of ", bit_width, " bits need ", byte_count,
                                " bytes, but the data has ", packed.size());
  }
  std::string elements(static_cast<size_t>(count), '\0');
  for (size_t bit = 0; bit < elements.size() * bit_width; ++bit) {
    const int value = (packed[bit / 8] >> (bit % 8)) & 1;
    elements[bit / bit_width] |= static_cast<char>(value << (bit % bit_width));
  }
  return files::MakeSharedBytes(std::move(elements));
}

template <typename Element, typename Repeated>
files::SharedBytes CopyRepeatedField(const Repeated& field) {
  const std::vector<Element> elements(field.values().begin(), field.values().end());
  return files::MakeSharedBytes(
      {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)});
}

// Returns the bytes of `tensor` as a weight file would hold them.
absl::StatusOr<files::SharedBytes> ReadImmediateBytes(const coreml::TensorValue& tensor,
                                                      DType dtype) {
  if (tensor.has_bytes()) return files::MakeSharedBytes(tensor.bytes().values());
  if (tensor.has_floats()) return CopyRepeatedField<float>(tensor.floats());
  if (tensor.has_bools()) return CopyRepeatedField<uint8_t>(tensor.bools());
  if (!tensor.has_ints()) return UnimplementedError("unsupported constant of ", Name(dtype));
  return SizeOf(dtype) == sizeof(int16_t) ? CopyRepeatedField<int16_t>(tensor.ints())
                                          : CopyRepeatedField<int32_t>(tensor.ints());
}

// Returns the path of the root model, relative to the package.
absl::StatusOr<std::filesystem::path> ReadManifest(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const files::SharedBytes text, files::ReadBytes(path));
  ABSL_ASSIGN_OR_RETURN(const files::Json manifest, files::ParseJson(text.view));
  files::JsonObjectReader members(manifest, {});
  const auto identifier = members.GetRequired<std::string>("rootModelIdentifier");
  ABSL_RETURN_IF_ERROR(members.status());
  const files::Json* items = members.Find("itemInfoEntries");
  if (items == nullptr || !items->contains(identifier))
    return InvalidArgumentError("itemInfoEntries lacks the root model ", QuoteExcerpt(identifier));
  files::JsonObjectReader item(items->at(identifier), {});
  const auto location = item.GetRequired<std::string>("path");
  ABSL_RETURN_IF_ERROR(item.status());
  return std::filesystem::path("Data") / location;
}

}  // namespace

TensorInfo ReadCoreMlType(const coreml::ValueType& type) {
  if (type.has_state_type()) return ReadCoreMlType(type.state_type().wrapped_type());
  if (!type.has_tensor_type())
    return {.unsupported = UnimplementedError("a list, tuple or dictionary is not a tensor")};
  const coreml::TensorType& tensor = type.tensor_type();
  const std::string type_name = absl::AsciiStrToLower(coreml::DataType_Name(tensor.data_type()));
  TensorInfo info = {.dtype = GetOddBitWidth(tensor.data_type()) > 0
                                  ? DType::kU8
                                  : FindDType(&DTypeInfo::numpy_name, type_name)};
  if (!info.dtype) info.unsupported = UnimplementedError("unsupported tensor type ", type_name);
  if (tensor.rank() != tensor.dimensions_size()) return info;
  info.shape.emplace().reserve(tensor.dimensions_size());
  for (const coreml::Dimension& dimension : tensor.dimensions()) {
    const auto size = static_cast<int64_t>(dimension.constant().size());
    info.shape->push_back(dimension.has_constant() && size >= 0 ? size : TensorInfo::kDynamic);
  }
  return info;
}

absl::StatusOr<CoreMlPackage> CoreMlPackage::Open(const std::filesystem::path& directory) {
  CoreMlPackage package(directory / kManifestName);
  ABSL_ASSIGN_OR_RETURN(package.model_location_,
                        AnnotateStatus(kManifestName, ReadManifest(directory / kManifestName)));
  const std::string context = QuoteExcerpt(package.model_location_.string());
  ABSL_ASSIGN_OR_RETURN(const files::SharedBytes bytes,
                        AnnotateStatus(context, package.files_.MapFile(package.model_location_)));
  if (!package.model_.ParseFromString(bytes.view))
    return InvalidArgumentError(context, " is not a Core ML model, or truncated");
  if (!package.model_.has_ml_program()) {
    return InvalidArgumentError(context,
                                " is not an ML Program, or truncated; neural networks and "
                                "pipelines are not supported");
  }
  return package;
}

absl::StatusOr<files::SharedBytes> CoreMlPackage::ReadBlob(
    const coreml::Value::BlobFileValue& blob) {
  const std::string location =
      model_location_.parent_path() / absl::StripPrefix(blob.file_name(), "@model_path/");
  ABSL_ASSIGN_OR_RETURN(const files::SharedBytes header_bytes,
                        files_.MapRange(location, blob.offset(), sizeof(BlobHeader)));
  BlobHeader header = {};
  std::memcpy(&header, header_bytes.view.data(), header_bytes.view.size());
  if (header.sentinel != BlobHeader::kSentinel)
    return InvalidArgumentError("no weight starts at offset ", blob.offset());
  return files_.MapRange(location, header.data_offset, header.byte_count);
}

absl::StatusOr<Tensor> CoreMlPackage::ReadTensor(const coreml::Value& value) {
  const TensorInfo info = ReadCoreMlType(value.type());
  ABSL_RETURN_IF_ERROR(info.unsupported);
  if (!info.shape || !IsValidShape(*info.shape))
    return InvalidArgumentError("a constant cannot have ", info.FormatShape());
  const coreml::Value::BlobFileValue& blob = value.blob_file_value();
  ABSL_ASSIGN_OR_RETURN(files::SharedBytes bytes,
                        value.has_blob_file_value()
                            ? AnnotateStatus(QuoteExcerpt(blob.file_name()), ReadBlob(blob))
                            : ReadImmediateBytes(value.immediate_value().tensor(), *info.dtype));
  if (const int bit_width = GetOddBitWidth(value.type().tensor_type().data_type())) {
    ABSL_ASSIGN_OR_RETURN(bytes,
                          UnpackOddBitWidth(bytes.view, bit_width, ElementCount(*info.shape)));
  }
  return files::ReadBitPackedTensor(std::move(bytes), *info.dtype, *info.shape);
}

}  // namespace verifyop::cli
