// Checks a Neg of argv[1] elements with the settings of the environment, and prints the verdict or
// the error. tests/client/python/connection_cases.py has the cases.

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "verifyop/client.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int64_t count = std::stoll(argv[1]);
  const std::vector<float> x(count, 1);
  const std::vector<float> y(count, -1);
  const verifyop::Client client({.unreachable_seconds = 0.2});
  const verifyop::Result result = client.Check({{"onnx", "Neg"}, {{x, {count}}}, {{y, {count}}}});
  std::cout << (result.error.empty() ? Name(result.verdict) : result.error);
}
