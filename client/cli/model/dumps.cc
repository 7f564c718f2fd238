#include "client/cli/model/dumps.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/graph/model_file.h"
#include "client/cli/model/dump_conversion.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/tensor_entry.h"
#include "nlohmann/json.hpp"
#include "verifyop/file_writer.h"

namespace verifyop::cli {
namespace {

namespace fs = std::filesystem;

bool PathExists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// NumPy saves the arrays of ml_dtypes without a usable dtype, and ONNX Runtime returns float8 as
// bytes.
bool MayHoldUntypedBits(const absl::StatusOr<Tensor>& tensor) {
  return !tensor.ok() || tensor->dtype == DType::kU8 || tensor->dtype == DType::kI8;
}

absl::StatusOr<std::vector<Dump>> LoadDumpsFromFile(const fs::path& path, const fs::path& relative,
                                                    Dump::NameSource name_source) {
  // Strip only tensor extensions, so that "x.json" next to "x.raw" is not a second dump of x.
  const bool is_tensor = files::IsTensorFile(path);
  const std::string stem =
      (is_tensor ? fs::path(relative).replace_extension() : relative).generic_string();
  Dump file_dump = {.origin = path.string(),
                    .name = stem,
                    .name_source = name_source,
                    .file_name = stem,
                    .is_tensor_file = is_tensor};
  if (files::IsHeaderless(path)) {
    file_dump.headerless = {.path = path};
    return std::vector{file_dump};
  }
  absl::StatusOr<std::vector<files::NamedTensor>> tensors = files::ReadTensors(path);
  if (!tensors.ok()) {
    if (files::IsArchive(path)) return tensors.status();
    file_dump.tensor = tensors.status();
    return std::vector{file_dump};
  }
  std::vector<Dump> dumps;
  for (auto& [name, tensor] : *tensors) {
    Dump& dump = dumps.emplace_back(file_dump);
    dump.tensor = std::move(tensor);
    if (is_tensor && MayHoldUntypedBits(dump.tensor))
      dump.untyped = {.path = path, .name = files::IsArchive(path) ? name : ""};
    if (!name.empty()) dump.name = name;
    if (files::IsArchive(path)) {
      dump.origin += ":" + name;
      dump.file_name.clear();
    }
    if (files::IsArchive(path) ||
        (!name.empty() && name_source == Dump::NameSource::kDirectoryEntry))
      dump.name_source = Dump::NameSource::kExplicit;
  }
  return dumps;
}

// Searches recursively, because some tools turn the slashes in a tensor name into subdirectories.
absl::StatusOr<std::vector<Dump>> LoadDumpsFromDirectory(const fs::path& directory) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.') || IsModelFile(entry->path())) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(ignored)) {
      paths.push_back(entry->path());
    }
  }
  if (error) return InvalidArgumentError(directory.string(), ": ", error.message());
  if (paths.empty())
    return InvalidArgumentError(directory.string(), ": the directory contains no tensor files");
  std::ranges::sort(paths);
  std::vector<Dump> dumps;
  for (const fs::path& path : paths) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Dump> found,
                          LoadDumpsFromFile(path, path.lexically_relative(directory),
                                            Dump::NameSource::kDirectoryEntry));
    std::ranges::move(found, std::back_inserter(dumps));
  }
  return dumps;
}

absl::StatusOr<Dump> LoadDumpFromEntry(const std::string& text) {
  ABSL_ASSIGN_OR_RETURN(const files::Json entry, files::ParseTensorFlag(text));
  files::JsonObjectReader members(entry, {});
  const fs::path path = members.GetOptional<std::string>("file").value_or("");
  Dump dump = {.origin = text,
               .name = members.GetOptional<std::string>("name").value_or(path.stem().string()),
               .name_source = Dump::NameSource::kStandaloneFile};
  if (files::IsHeaderless(path) && PathExists(path) && entry.size() <= 1U + entry.count("shape")) {
    dump.headerless = {.path = path, .shape = members.GetOptional<Shape>("shape")};
  } else {
    ABSL_ASSIGN_OR_RETURN(dump.tensor, files::LoadTensorEntry(entry, ""));
  }
  ABSL_RETURN_IF_ERROR(files::AnnotateStatus(text, members.status()));
  return dump;
}

// Infers a raw file's dtype from its size. Dump tools write floats as f32 or in the device's
// format, regardless of the declared `dtype`.
DType InferStoredDType(const files::TensorFile& file, DType dtype, int64_t element_count,
                       Precision claimed_precision) {
  std::error_code error;
  const auto byte_count = static_cast<int64_t>(fs::file_size(file.path, error));
  if (!files::IsRaw(file.path) || byte_count == element_count * SizeOf(dtype)) return dtype;
  // Narrow integers are often quantized values that were dumped dequantized.
  if (byte_count == element_count * SizeOf(DType::kF32) && (IsFloat(dtype) || SizeOf(dtype) < 4))
    return DType::kF32;
  if (!IsFloat(dtype)) return dtype;
  if (byte_count != element_count * SizeOf(DType::kF16) || claimed_precision < Precision::kF16Acc32)
    return dtype;
  return claimed_precision == Precision::kBF16 ? DType::kBF16 : DType::kF16;
}

}  // namespace

void Dump::ResolveDTypeAndShape(std::optional<DType> dtype, const std::optional<Shape>& shape,
                                Precision claimed_precision) {
  if (headerless) {
    if (const std::optional<Shape>& effective_shape = headerless->shape ? headerless->shape : shape;
        dtype && effective_shape && IsValidShape(*effective_shape)) {
      dtype =
          InferStoredDType(*headerless, *dtype, ElementCount(*effective_shape), claimed_precision);
    }
    headerless->dtype = dtype;
    if (dtype && IsSubByte(*dtype) && !headerless->shape && files::IsRaw(headerless->path))
      headerless->shape = shape;
    tensor = files::ReadTensor(*headerless);
    headerless.reset();
  }
  if (untyped && dtype && IsStoredAsBits(*dtype) && (!tensor.ok() || SizeOf(*dtype) == 1)) {
    untyped->dtype = dtype;
    if (tensor.ok() && IsSubByte(*dtype) && shape &&
        std::cmp_equal(tensor->bytes, GetPackedSize(*dtype, ElementCount(*shape))))
      untyped->shape = shape;
    tensor = files::ReadTensor(*untyped);
  }
  untyped.reset();
  if (tensor.ok() && tensor->flat && shape && ElementCount(*shape) == ElementCount(tensor->shape)) {
    tensor->shape = *shape;
    tensor->flat = false;
    is_shape_inferred = true;
  }
}

void Dump::ResolveAxisOrder(const TensorInfo& expected, const Tensor& reference) {
  if (std::exchange(is_channels_last, false) && tensor.ok())
    tensor = RestoreAxisOrder(*tensor, is_shape_inferred, expected, reference);
}

absl::StatusOr<std::vector<Dump>> FindDumps(const std::string& flag) {
  if (std::error_code ignored; fs::is_directory(flag, ignored)) return LoadDumpsFromDirectory(flag);
  if (PathExists(flag))
    return LoadDumpsFromFile(flag, fs::path(flag).filename(), Dump::NameSource::kStandaloneFile);
  const size_t equals = flag.starts_with('{') ? std::string::npos : flag.find('=');
  const bool named = equals != std::string::npos && !PathExists(flag.substr(0, flag.find(':')));
  if (!named && flag.find_first_of(":{") == std::string::npos)
    return InvalidArgumentError(flag, ": no such file or directory");
  ABSL_ASSIGN_OR_RETURN(Dump dump, LoadDumpFromEntry(named ? flag.substr(equals + 1) : flag));
  if (named) {
    dump.name = flag.substr(0, equals);
    dump.name_source = Dump::NameSource::kExplicit;
  }
  return std::vector{dump};
}

}  // namespace verifyop::cli
