// The operators of ONNX Runtime's own domain, which are part of the onnx dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_ONNXRUNTIME_OPERATORS_H_
#define VERIFYOP_SERVER_DIALECTS_ONNXRUNTIME_OPERATORS_H_

#include <string_view>

#include "server/dialects/table.h"

namespace verifyop::core {

inline constexpr std::string_view kOnnxRuntimePrefix = "com.microsoft.";

// Each row's name starts with kOnnxRuntimePrefix.
OpTable MakeOnnxRuntimeOps();

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_ONNXRUNTIME_OPERATORS_H_
