// safetensors: the header's length, a JSON header and the tensors' bytes.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/tensor_files/formats.h"
#include "client/cli/tensor_files/json.h"
#include "nlohmann/json.hpp"

namespace verifyop::files {
namespace {

absl::StatusOr<Tensor> ParseSafetensorsEntry(const Json& entry, SharedBytes data) {
  JsonObjectReader members(entry, {});
  const auto type_name = members.GetRequired<std::string>("dtype");
  auto shape = members.GetRequired<Shape>("shape");
  const auto offsets = members.GetRequired<Shape>("data_offsets");
  ABSL_RETURN_IF_ERROR(members.status());
  const std::optional<DType> dtype = type_name == "F8_E4M3" ? DType::kF8E4M3FN
                                     : type_name == "F4"    ? DType::kF4E2M1
                                                            : ParseDTypeName(type_name);
  // The format does not specify how it packs 6-bit elements.
  if (!dtype || GetBitWidth(*dtype) == 6)
    return UnimplementedError("unsupported dtype ", QuoteExcerpt(type_name));
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[0] > offsets[1] ||
      std::cmp_greater(offsets[1], data.view.size())) {
    return InvalidArgumentError("data_offsets ", ToString(offsets), " are not within the ",
                                data.view.size(), " bytes after the header");
  }
  data.view = data.view.substr(offsets[0], offsets[1] - offsets[0]);
  return ReadBitPackedTensor(std::move(data), *dtype, std::move(shape));
}

}  // namespace

absl::StatusOr<std::vector<NamedTensor>> ParseAllSafetensors(const SharedBytes& bytes) {
  uint64_t length = 0;
  if (bytes.view.size() >= sizeof length) std::memcpy(&length, bytes.view.data(), sizeof length);
  if (length == 0 || length > bytes.view.size() - sizeof length) {
    return InvalidArgumentError("not a safetensors file, or it ends inside its header");
  }
  ABSL_ASSIGN_OR_RETURN(
      Json header, AnnotateStatus("header", ParseJson(bytes.view.substr(sizeof length, length))));
  if (!header.is_object()) return AnnotateStatus("header", JsonTypeError("an object", header));
  header.erase("__metadata__");
  const SharedBytes data = {bytes.view.substr(sizeof length + length), bytes.owner};
  std::vector<NamedTensor> tensors;
  for (const auto& [name, entry] : header.items())
    tensors.push_back(
        {name, AnnotateStatus(QuoteExcerpt(name), ParseSafetensorsEntry(entry, data))});
  return tensors;
}

absl::StatusOr<Tensor> ParseSafetensors(const SharedBytes& bytes, std::string_view name) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<NamedTensor> tensors, ParseAllSafetensors(bytes));
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const NamedTensor& tensor : tensors) names.push_back(tensor.name);
  ABSL_ASSIGN_OR_RETURN(const size_t index, FindArchiveMember(names, name));
  return tensors[index].tensor;
}

}  // namespace verifyop::files
