// Conversions between the C API's types and the C++ client's. Invalid arguments throw
// std::invalid_argument.

#ifndef VERIFYOP_CLIENT_C_CONVERT_H_
#define VERIFYOP_CLIENT_C_CONVERT_H_

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

#include "tensor/approximation.h"
#include "verifyop/c_api.h"
#include "verifyop/tensor.h"

namespace verifyop::c {

inline std::string ToStdString(const char* text) { return text != nullptr ? text : ""; }

template <typename T>
std::vector<T> CopyToVector(const T* values, size_t count) {
  if (values == nullptr && count > 0)
    throw std::invalid_argument("the pointer to " + std::to_string(count) + " values is null");
  return count > 0 ? std::vector<T>(values, values + count) : std::vector<T>();
}

template <typename Names>
size_t FindNameIndex(const char* name, const Names& names, const std::string& field_name) {
  const auto* found = std::find(names.begin(), names.end(), ToStdString(name));
  if (found == names.end())
    throw std::invalid_argument("unknown " + field_name + " \"" + ToStdString(name) + '"');
  return found - names.begin();
}

Approximation ToApproximation(const char* name);
DType ToDType(const char* name);
Tensor ToTensor(const verifyop_tensor* c_tensor);

// Returns a view of `tensor`, which must be packed and outlive the view.
verifyop_tensor ToCTensor(const Tensor& tensor);

}  // namespace verifyop::c

#endif  // VERIFYOP_CLIENT_C_CONVERT_H_
