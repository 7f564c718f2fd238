#include "client/cli/tensor_files/tensor_file.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/errors.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/formats.h"

namespace verifyop::files {
namespace {

std::string GetExtension(const std::filesystem::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

bool IsTextExtension(std::string_view extension) {
  return extension == ".txt" || extension == ".csv" || extension == ".tsv" || extension == ".log";
}

absl::StatusOr<Tensor> ParseRaw(const SharedBytes& bytes, const TensorFile& file) {
  if (!file.dtype) return InvalidArgumentError("a file with no header needs its dtype stated");
  if (bytes.view.starts_with("\x93NUMPY"))
    return InvalidArgumentError("this is a .npy file; rename it");
  if (IsSubByte(*file.dtype)) {
    if (!file.shape) {
      return InvalidArgumentError("a file of ", Name(*file.dtype),
                                  " with no header needs its shape stated");
    }
    // ApplyFileMetadata() unpacks and validates the bytes.
    return MakeTensorView(bytes, DType::kU8, {std::ssize(bytes.view)});
  }
  if (file.shape) return MakeTensorView(bytes, *file.dtype, *file.shape, file.strides);
  const int64_t count = static_cast<int64_t>(bytes.view.size()) / SizeOf(*file.dtype);
  if (count == 0) return InvalidArgumentError("the file holds no element");
  absl::StatusOr<Tensor> tensor = MakeTensorView(bytes, *file.dtype, {count});
  if (tensor.ok()) tensor->flat = true;
  return tensor;
}

// Returns the `bytes` as elements of the sub-byte dtype of `file`. They are packed if `file` has a
// shape with another number of elements.
absl::StatusOr<Tensor> ReadSubByteElements(Tensor bytes, const TensorFile& file) {
  const DType dtype = *file.dtype;
  bytes = Packed(std::move(bytes));
  const std::string_view view(static_cast<const char*>(bytes.data), bytes.bytes);
  if (file.shape && file.strides.empty() && IsValidShape(*file.shape) &&
      ElementCount(*file.shape) != std::ssize(view))
    return ReadBitPackedTensor({view, bytes.owner}, dtype, *file.shape);
  const int code_count = 1 << GetBitWidth(dtype);
  const int min_value = IsSignedInteger(dtype) ? -code_count / 2 : 0;
  // Strides may skip padding, which holds anything.
  for (const char byte : file.strides.empty() ? view : std::string_view()) {
    const auto value = static_cast<int8_t>(byte);
    if (value >= min_value && value < code_count) continue;
    return InvalidArgumentError("the byte ", int{static_cast<uint8_t>(byte)}, " is no ",
                                Name(dtype),
                                " element; if the elements are packed, state their shape");
  }
  bytes.dtype = dtype;
  return bytes;
}

absl::StatusOr<Tensor> ParseTensorFile(const SharedBytes& bytes, const TensorFile& file) {
  const std::string extension = GetExtension(file.path);
  if (bytes.view.empty() && !IsRaw(file.path)) return InvalidArgumentError("the file is empty");
  if (extension == ".npz") return ParseNpz(bytes, file.name, file.dtype);
  if (extension == ".safetensors") return ParseSafetensors(bytes, file.name);
  if (!file.name.empty()) {
    return InvalidArgumentError(QuoteExcerpt(file.name),
                                " is no dtype or shape, and only an archive has names");
  }
  if (extension == ".npy") return ParseNpy(bytes, file.dtype);
  if (extension == ".pb") {
    ABSL_ASSIGN_OR_RETURN(NamedTensor named, ParseOnnxTensor(bytes));
    return std::move(named.tensor);
  }
  if (IsRaw(file.path)) return ParseRaw(bytes, file);
  if (IsTextExtension(extension)) return ParseTextDump(bytes.view, file);
  return InvalidArgumentError(
      "unknown format; the extensions are .npy, .npz, .pb, .safetensors, .raw, .bin, ",
      ".txt, .csv, .tsv and .log");
}

absl::StatusOr<Tensor> ReadTensorFile(const TensorFile& file) {
  ABSL_ASSIGN_OR_RETURN(const SharedBytes bytes, ReadBytes(file.path));
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, ParseTensorFile(bytes, file));
  return ApplyFileMetadata(std::move(tensor), file);
}

absl::StatusOr<std::vector<NamedTensor>> ReadAllTensors(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const SharedBytes bytes, ReadBytes(path));
  const std::string extension = bytes.view.empty() ? "" : GetExtension(path);
  if (extension == ".npz") return ParseAllNpzTensors(bytes);
  if (extension == ".safetensors") return ParseAllSafetensors(bytes);
  if (extension != ".pb")
    return std::vector<NamedTensor>{{"", ParseTensorFile(bytes, {.path = path})}};
  ABSL_ASSIGN_OR_RETURN(NamedTensor named, ParseOnnxTensor(bytes));
  return std::vector{std::move(named)};
}

}  // namespace

absl::StatusOr<size_t> FindArchiveMember(const std::vector<std::string>& names,
                                         std::string_view name) {
  if (name.empty() && names.size() == 1) return 0;
  const auto found = std::ranges::find(names, name);
  if (!name.empty() && found != names.end()) return found - names.begin();
  constexpr size_t kMaxListedCount = 12;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMaxListedCount); ++i) {
    absl::StrAppend(&list, i == 0 ? ": " : ", ", QuoteExcerpt(names[i]));
  }
  return InvalidArgumentError(
      name.empty() ? "name a tensor" : "no tensor is named " + QuoteExcerpt(name),
      "; the file has ", names.size(), list, names.size() > kMaxListedCount ? "..." : "");
}

std::optional<DType> ParseDTypeName(std::string_view name) {
  const std::string lower_case = absl::AsciiStrToLower(name);
  if (const auto dtype = FindDType(&DTypeInfo::numpy_name, lower_case)) return dtype;
  return ParseDType(absl::StrReplaceAll(
      lower_case, {{"float", "f"}, {"fp", "f"}, {"uint", "u"}, {"int", "i"}, {"_", ""}}));
}

bool IsTensorFile(const std::filesystem::path& path) {
  return GetExtension(path) == ".npy" || GetExtension(path) == ".pb" || IsArchive(path) ||
         IsHeaderless(path);
}

bool IsArchive(const std::filesystem::path& path) {
  return GetExtension(path) == ".npz" || GetExtension(path) == ".safetensors";
}

bool IsRaw(const std::filesystem::path& path) {
  return GetExtension(path) == ".raw" || GetExtension(path) == ".bin";
}

bool IsHeaderless(const std::filesystem::path& path) {
  return IsRaw(path) || IsTextExtension(GetExtension(path));
}

absl::StatusOr<Tensor> ApplyFileMetadata(Tensor tensor, const TensorFile& file) {
  if (file.dtype && *file.dtype != tensor.dtype) {
    const bool holds_half_bits = (tensor.dtype == DType::kU16 || tensor.dtype == DType::kI16) &&
                                 (file.dtype == DType::kF16 || file.dtype == DType::kBF16);
    const bool holds_narrow_bits = (tensor.dtype == DType::kU8 || tensor.dtype == DType::kI8) &&
                                   (IsSubByte(*file.dtype) || IsMiniFloat(*file.dtype));
    if (!holds_half_bits && !holds_narrow_bits) {
      return InvalidArgumentError("the tensor holds ", Name(tensor.dtype), ", not the ",
                                  Name(*file.dtype), " stated");
    }
    if (IsSubByte(*file.dtype)) {
      ABSL_ASSIGN_OR_RETURN(tensor, ReadSubByteElements(std::move(tensor), file));
    }
    tensor.dtype = *file.dtype;
  }
  if (!file.shape) {
    if (!file.strides.empty()) return InvalidArgumentError("strides need a shape");
    return tensor;
  }
  if (file.strides.empty() && IsValidShape(*file.shape) &&
      ElementCount(*file.shape) != ElementCount(tensor.shape)) {
    return InvalidArgumentError("the tensor holds ", ElementCount(tensor.shape),
                                " values, but shape ", ToString(*file.shape), " has ",
                                ElementCount(*file.shape));
  }
  tensor.shape = *file.shape;
  tensor.strides = file.strides;
  tensor.flat = false;
  if (const auto problem = TensorProblem(tensor)) return InvalidArgumentError(*problem);
  return tensor;
}

absl::StatusOr<std::vector<NamedTensor>> ReadTensors(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors,
                        AnnotateStatus(path.string(), ReadAllTensors(path)));
  for (NamedTensor& named_tensor : tensors)
    named_tensor.tensor = AnnotateStatus(path.string(), std::move(named_tensor.tensor));
  return tensors;
}

absl::StatusOr<Tensor> ReadTensor(const TensorFile& file) {
  return AnnotateStatus(file.path.string(), ReadTensorFile(file));
}

}  // namespace verifyop::files
