// Attributes that name a dtype.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_DTYPE_NAMES_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_DTYPE_NAMES_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/dialects/lowering.h"

namespace verifyop::core {

// Returns NumPy's dtype names, which PyTorch, TensorFlow and TFLite share: those up to bool, in the
// order of DType, and then those of `additional_dtypes`.
inline std::vector<std::string> GetDTypeChoices(const std::vector<DType>& additional_dtypes = {}) {
  std::vector<std::string> names;
  names.reserve(kDTypeInfos.size());
  for (const DTypeInfo& info : std::span(kDTypeInfos).first(static_cast<size_t>(DType::kBool)))
    names.emplace_back(info.numpy_name);
  for (const DType dtype : additional_dtypes) names.emplace_back(GetDTypeInfo(dtype).numpy_name);
  return names;
}

// Returns the dtype that attribute `name` selects, or `default_dtype` if it is absent. Its choices
// must be among the names in kDTypeInfos, and MIL's "fp32" and "fp16".
inline DType GetDTypeAttribute(const OpLowering& op, std::string_view name, DType default_dtype) {
  for (size_t i = 0; i < kDTypeInfos.size(); ++i) {
    if (op.AttributeEquals(name, kDTypeInfos[i].numpy_name) ||
        op.AttributeEquals(name, kDTypeInfos[i].name))
      return static_cast<DType>(i + 1);
  }
  return op.AttributeEquals(name, "fp32")   ? DType::kF32
         : op.AttributeEquals(name, "fp16") ? DType::kF16
                                            : default_dtype;
}

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_DTYPE_NAMES_H_
