// Writes binary and .npy files. Each function returns an error message, or "" on success.

#ifndef VERIFYOP_FILE_WRITER_H_
#define VERIFYOP_FILE_WRITER_H_

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <system_error>

#include "verifyop/tensor.h"

namespace verifyop {

// NumPy's type codes, in DType's order. A dtype that NumPy lacks is stored as its bits: a sub-byte
// one as NumPy saves it from ml_dtypes, because its unused bits are not part of an integer.
inline constexpr std::array<std::string_view, kDTypeNames.size()> kNpyTypeCodes = {
    "f8", "f4", "f2", "u2", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1", "V1",
    "V1", "V1", "V1", "u1", "u1", "u1", "u1", "u1", "V1", "V1", "V1", "c8", "c16"};

// Whether NumPy lacks `dtype`, so that a .npy file cannot name it.
constexpr bool IsStoredAsBits(DType dtype) {
  return dtype == DType::kBF16 || IsSubByte(dtype) || IsMiniFloat(dtype);
}

[[nodiscard]] inline std::string WriteFile(const std::filesystem::path& path,
                                           std::initializer_list<std::string_view> pieces) {
  std::FILE* file = std::fopen(path.string().c_str(), "wb");
  bool written = file != nullptr;
  for (const std::string_view piece : pieces) {
    written = written && (piece.empty() || std::fwrite(piece.data(), piece.size(), 1, file) == 1);
  }
  if (file != nullptr && std::fclose(file) == 0 && written) return "";
  const std::string cause = std::generic_category().message(errno);
  return "cannot write " + path.string() + ": " + cause;
}

// Requires HasValues(tensor), and that TensorProblem(tensor) is nullopt.
[[nodiscard]] inline std::string WriteNpy(const std::filesystem::path& path, const Tensor& tensor) {
  std::string header = SizeOf(tensor.dtype) == 1 ? "{'descr': '|" : "{'descr': '<";
  header += kNpyTypeCodes[static_cast<size_t>(tensor.dtype) - 1];
  header += "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : tensor.shape) header += std::to_string(size) + ",";
  header += ")}";

  std::string preamble("\x93NUMPY\x01\x00..", 10);
  header.append(63 - ((preamble.size() + header.size()) % 64), ' ').push_back('\n');
  preamble[8] = static_cast<char>(header.size() % 256);
  preamble[9] = static_cast<char>(header.size() / 256);
  const Tensor packed = Packed(tensor);
  return WriteFile(path, {preamble, header, {static_cast<const char*>(packed.data), packed.bytes}});
}

}  // namespace verifyop

#endif  // VERIFYOP_FILE_WRITER_H_
