// Helpers for adapters: .npy input and output in a trial's directory, and the exit statuses.

#ifndef VERIFYOP_EXAMPLES_SWEEP_TRIAL_DIRECTORY_H_
#define VERIFYOP_EXAMPLES_SWEEP_TRIAL_DIRECTORY_H_

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace trial {

constexpr int kCrashed = 1;
constexpr int kDeclined = 77;
constexpr int kHarnessFailed = 125;

// Prints `reason` and exits with `status`. The sweep takes an adapter's last line of output as its
// reason.
[[noreturn]] inline void Exit(int status, const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  std::_Exit(status);
}

struct NpyArray {
  std::string type;  // NumPy's: "f4", "i8", "b1". bf16 comes as "u2".
  std::vector<int64_t> shape;
  std::vector<char> data;
};

// Reads the .npy file at `path`. Supports only the subset of the format that a sweep writes.
inline NpyArray ReadNpy(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string header;
  if (!std::getline(file.ignore(10), header)) Exit(kHarnessFailed, "cannot read " + path);
  NpyArray array = {header.substr(header.find("'descr': '") + 11, 2), {}, {}};
  std::istringstream sizes(header.substr(header.find('(') + 1));
  for (int64_t size = 0; sizes >> size; sizes.ignore()) array.shape.push_back(size);
  array.data.assign(std::istreambuf_iterator<char>(file), {});
  return array;
}

inline void WriteNpy(const std::string& path, const NpyArray& array) {
  std::string header = "{'descr': '<" + array.type + "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : array.shape) header += std::to_string(size) + ",";
  header += ")}";
  header.resize(245, ' ');
  std::ofstream file(path, std::ios::binary);
  file << std::string("\x93NUMPY\x01\x00\xF6\x00", 10) << header << '\n';
  file.write(array.data.data(), static_cast<std::streamsize>(array.data.size()));
  if (!file.flush()) Exit(kHarnessFailed, "cannot write " + path);
}

}  // namespace trial

#endif  // VERIFYOP_EXAMPLES_SWEEP_TRIAL_DIRECTORY_H_
