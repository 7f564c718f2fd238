#ifndef VERIFYOP_TESTS_CLIENT_VALUES_H_
#define VERIFYOP_TESTS_CLIENT_VALUES_H_

#include <cstring>
#include <vector>

#include "verifyop/tensor.h"

namespace verifyop::test {

// Returns the elements of `tensor` in row-major order.
inline std::vector<double> GetValues(const Tensor& tensor) {
  const Tensor packed = Packed(tensor);
  return VisitDType(packed.dtype, [&](auto element) {
    std::vector<double> values;
    for (size_t offset = 0; offset < packed.bytes; offset += sizeof element) {
      std::memcpy(&element, static_cast<const char*>(packed.data) + offset, sizeof element);
      values.push_back(static_cast<double>(element));
    }
    return values;
  });
}

}  // namespace verifyop::test

#endif  // VERIFYOP_TESTS_CLIENT_VALUES_H_
