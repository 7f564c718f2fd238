// libFuzzer's entry points. `./dev fuzz` runs them.

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>

#include "tests/fuzz/fuzzing.h"

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (seed % 5 == 0) return LLVMFuzzerMutate(data, size, max_size);
  auto* bytes = reinterpret_cast<char*>(data);
  // Mutation keeps an input's RPC, so some inputs are replaced by the start of a sweep.
  const std::string_view parent =
      seed % 64 == 1 ? verifyop::test::kSweepPrefix : std::string_view(bytes, size);
  return verifyop::test::MutateRequest(parent, seed).copy(bytes, max_size);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (std::getenv("VERIFYOP_SHOW_REQUESTS") != nullptr) {
    std::cerr << verifyop::test::DescribeRequest(bytes) << '\n';
  }
  const std::string violation = verifyop::test::RunRequest(bytes).violation;
  if (violation.empty()) return 0;
  std::cerr << violation << '\n' << verifyop::test::DescribeRequest(bytes) << '\n';
  std::abort();
}

}  // extern "C"
