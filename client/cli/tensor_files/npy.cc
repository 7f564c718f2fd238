// NumPy's .npy: a magic string, a version, a Python dict and the elements.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/tensor_files/formats.h"
#include "client/cli/tensor_files/json.h"
#include "nlohmann/json.hpp"
#include "verifyop/file_writer.h"

namespace verifyop::files {
namespace {

// Removes the header from `file`, and returns the header's dict.
absl::StatusOr<Json> ConsumeNpyHeader(std::string_view& file) {
  constexpr std::string_view kMagic = "\x93NUMPY";
  if (!file.starts_with(kMagic))
    return InvalidArgumentError("not a .npy file: it starts with ",
                                QuoteExcerpt(file.substr(0, 16)));
  const absl::Status truncated_error = InvalidArgumentError("the file ends inside its header");
  if (file.size() < 12) return truncated_error;
  const int version = static_cast<uint8_t>(file[kMagic.size()]);
  if (version < 1 || version > 3) return InvalidArgumentError("unknown .npy version ", version);
  const size_t start = version == 1 ? 10 : 12;
  size_t length = 0;
  for (size_t i = start; i-- > 8;) length = (length << 8) | static_cast<uint8_t>(file[i]);
  if (length > file.size() - start) return truncated_error;
  std::string dict(file.substr(start, length));
  std::erase(dict, 'L');  // Python 2 wrote sizes as 3L.
  file.remove_prefix(start + length);
  return AnnotateStatus("header", ParseJson(dict));
}

absl::StatusOr<DType> ParseNpyDType(std::string_view descr, std::optional<DType> stated_dtype) {
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  if (code == "V2") {
    if (stated_dtype && SizeOf(*stated_dtype) == 2) return *stated_dtype;
    return InvalidArgumentError(
        "the file does not say what its two-byte elements are; state the dtype (bf16?)");
  }
  // NumPy saves ml_dtypes' float8_e5m2 as "f1", and its other one-byte types as "V1".
  if (code == "f1" || code == "V1") {
    if (stated_dtype && SizeOf(*stated_dtype) == 1) return *stated_dtype;
    if (code == "f1") return DType::kF8E5M2;
    return InvalidArgumentError(
        "the file does not say what its one-byte elements are; state the dtype (f8e4m3fn? i4?)");
  }
  if (code == "u2") return DType::kU16;
  const auto* match = std::ranges::find(kNpyTypeCodes, code);
  if (match == kNpyTypeCodes.end())
    return UnimplementedError("unsupported dtype ", QuoteExcerpt(descr));
  return static_cast<DType>(match - kNpyTypeCodes.begin() + 1);
}

SharedBytes SwapByteOrder(std::string_view elements, size_t size) {
  std::string swapped(elements);
  for (size_t offset = 0; offset + size <= swapped.size(); offset += size) {
    std::reverse(swapped.data() + offset, swapped.data() + offset + size);
  }
  return MakeSharedBytes(std::move(swapped));
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(const SharedBytes& bytes, std::optional<DType> stated_dtype) {
  SharedBytes elements = bytes;
  ABSL_ASSIGN_OR_RETURN(const Json dict, ConsumeNpyHeader(elements.view));
  JsonObjectReader header(dict, {"descr", "fortran_order", "shape"});
  const auto descr = header.GetRequired<std::string>("descr");
  const auto fortran_order = header.GetRequired<bool>("fortran_order");
  auto shape = header.GetRequired<Shape>("shape");
  ABSL_RETURN_IF_ERROR(AnnotateStatus("header", header.status()));

  ABSL_ASSIGN_OR_RETURN(const DType dtype, ParseNpyDType(descr, stated_dtype));
  if (descr.starts_with('>'))
    elements = SwapByteOrder(elements.view, SizeOf(GetComponentDType(dtype)));
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, MakeTensorView(std::move(elements), dtype, shape));
  if (!fortran_order) return tensor;
  std::ranges::reverse(shape);
  tensor.strides = DenseStrides(shape);
  std::ranges::reverse(tensor.strides);
  return Packed(std::move(tensor));
}

}  // namespace verifyop::files
