#include "client/cli/tensor_files/tensor_entry.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/formats.h"
#include "nlohmann/json.hpp"

namespace verifyop::files {
namespace {

absl::StatusOr<Quantization> ParseQuantization(const Json& json) {
  JsonObjectReader members(json, {"scales", "zero_points", "axis", "block_size", "block_format"});
  Quantization quantization = {
      .scales = members.GetOptional<std::vector<double>>("scales").value_or(std::vector<double>()),
      .zero_points = members.GetOptional<Shape>("zero_points").value_or(Shape()),
      .axis = members.GetOptional<int64_t>("axis").value_or(0),
      .block_size = members.GetOptional<int64_t>("block_size").value_or(0)};
  const std::string format = members.GetOptional<std::string>("block_format").value_or("");
  ABSL_RETURN_IF_ERROR(members.status());
  const std::optional<BlockFormat> block_format = ParseBlockFormat(absl::AsciiStrToLower(format));
  if (!block_format) {
    return InvalidArgumentError("block_format ", QuoteExcerpt(format), " is none of ",
                                absl::StrJoin(std::span(kBlockFormatNames).subspan(1), ", "));
  }
  quantization.block_format = *block_format;
  return quantization;
}

absl::StatusOr<Uncertainty> ParseUncertainty(const Json& json) {
  JsonObjectReader members(json, {"absolute", "relative"});
  const Uncertainty uncertainty = {members.GetOptional<double>("absolute").value_or(0),
                                   members.GetOptional<double>("relative").value_or(0)};
  ABSL_RETURN_IF_ERROR(members.status());
  return uncertainty;
}

absl::StatusOr<TensorFile> ParseTensorFileEntry(JsonObjectReader& members) {
  TensorFile file = {.path = members.GetOptional<std::string>("file").value_or(""),
                     .name = members.GetOptional<std::string>("name").value_or(""),
                     .shape = members.GetOptional<Shape>("shape"),
                     .strides = members.GetOptional<Shape>("strides").value_or(Shape())};
  const std::optional<std::string> dtype = members.GetOptional<std::string>("dtype");
  ABSL_RETURN_IF_ERROR(members.status());
  if (dtype) file.dtype = ParseDTypeName(*dtype);
  if (dtype && !file.dtype) {
    return InvalidArgumentError("dtype ", QuoteExcerpt(*dtype), " is none of ",
                                absl::StrJoin(kDTypeNames, ", "));
  }
  return file;
}

// Inline `values` in case.json are exact, so the tensor has no uncertainty.
absl::StatusOr<Tensor> ParseInlineTensor(const Json& values, const TensorFile& metadata) {
  if (!metadata.dtype) return InvalidArgumentError("values need a dtype");
  if (values == Json::array())
    return MakeTensorView({}, *metadata.dtype, metadata.shape.value_or(Shape{0}));
  std::string text = values.dump(-1, ' ', true);
  std::erase(text, '"');
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, ParseTextDump(text, metadata));
  if (!values.is_array()) tensor.shape.clear();
  tensor.uncertainty = {};
  tensor.flat = false;
  return ApplyFileMetadata(std::move(tensor), metadata);
}

absl::StatusOr<Tensor> LoadValues(JsonObjectReader& members, const std::filesystem::path& directory,
                                  const TensorFile& declared) {
  ABSL_ASSIGN_OR_RETURN(TensorFile file, ParseTensorFileEntry(members));
  if (const Json* values = members.Find("values")) {
    if (!file.path.empty()) return InvalidArgumentError("give a file or values, not both");
    return AnnotateStatus("values", ParseInlineTensor(*values, file));
  }
  if (file.path.empty()) {
    if (!file.shape) return InvalidArgumentError("give a file, values or a shape");
    return Tensor::ShapeOnly(*file.shape);
  }
  file.path = directory / file.path;
  file.is_output = declared.is_output;
  if (IsHeaderless(file.path)) {
    if (!file.dtype) file.dtype = declared.dtype;
    if (!file.shape) file.shape = declared.shape;
  }
  return ReadTensor(file);
}

// Parses "1x3x4", "1,3,4" or "[1,3,4]".
std::optional<Shape> ParseShape(std::string_view text) {
  Shape shape;
  for (const std::string_view size :
       absl::StrSplit(text, absl::ByAnyChar("x,[]() "), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(size, &shape.emplace_back())) return std::nullopt;
  }
  return shape.empty() && text != "[]" ? std::nullopt : std::optional(shape);
}

}  // namespace

absl::StatusOr<Tensor> LoadTensorEntry(const Json& entry, const std::filesystem::path& directory,
                                       const TensorFile& declared) {
  if (entry.is_null()) return Tensor();
  if (entry.is_string()) return LoadTensorEntry({{"file", entry}}, directory, declared);
  if (!entry.is_object()) return JsonTypeError("a file's name, an object or null", entry);
  JsonObjectReader members(entry, {"file", "name", "values", "dtype", "shape", "strides",
                                   "quantization", "uncertainty", "flat"});
  const std::optional<bool> flat = members.GetOptional<bool>("flat");
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, LoadValues(members, directory, declared));
  tensor.flat = flat.value_or(tensor.flat);
  if (const Json* json = members.Find("quantization")) {
    ABSL_ASSIGN_OR_RETURN(tensor.quantization,
                          AnnotateStatus("quantization", ParseQuantization(*json)));
  }
  if (const Json* json = members.Find("uncertainty")) {
    ABSL_ASSIGN_OR_RETURN(tensor.uncertainty,
                          AnnotateStatus("uncertainty", ParseUncertainty(*json)));
  }
  return tensor;
}

absl::StatusOr<Intermediate> ParseIntermediateEntry(const Json& entry) {
  JsonObjectReader members(entry, {"name", "dtype", "quantization"});
  ABSL_ASSIGN_OR_RETURN(const TensorFile metadata, ParseTensorFileEntry(members));
  if (metadata.name.empty() || !metadata.dtype)
    return InvalidArgumentError("give a name and a dtype");
  Intermediate intermediate = {metadata.name, *metadata.dtype};
  if (const Json* json = members.Find("quantization")) {
    ABSL_ASSIGN_OR_RETURN(intermediate.quantization,
                          AnnotateStatus("quantization", ParseQuantization(*json)));
  }
  return intermediate;
}

absl::StatusOr<Json> ParseTensorFlag(std::string_view flag) {
  if (flag == "none") return Json();
  if (flag.starts_with('{')) return ParseJson(flag);
  // Paths and tensor names may contain colons, so the path is the longest prefix that exists.
  size_t end = flag.size();
  for (std::error_code ignored; !std::filesystem::exists(flag.substr(0, end), ignored);) {
    const size_t colon = flag.substr(0, end).rfind(':');
    if (colon == std::string_view::npos) break;
    end = colon;
  }
  Json entry = Json::object();
  if (flag.substr(0, end) != "shape") entry["file"] = flag.substr(0, end);
  std::vector<std::string> parts = absl::StrSplit(flag.substr(end), ':', absl::SkipEmpty());
  const bool archive = IsArchive(flag.substr(0, end));
  // An archive's first part is a member name even if it parses as a dtype. So is all of "out:0".
  while (parts.size() > (archive ? 1 : 0)) {
    const auto shape = ParseShape(parts.back());
    const bool is_name_suffix = archive && std::ranges::all_of(parts.back(), absl::ascii_isdigit);
    if (shape && !is_name_suffix && !entry.contains("shape")) {
      entry["shape"] = *shape;
    } else if (ParseDTypeName(parts.back()) && !entry.contains("dtype")) {
      entry["dtype"] = parts.back();
    } else {
      break;
    }
    parts.pop_back();
  }
  if (!parts.empty()) entry["name"] = absl::StrJoin(parts, ":");
  return entry;
}

}  // namespace verifyop::files
