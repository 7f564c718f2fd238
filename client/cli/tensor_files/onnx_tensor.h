#ifndef VERIFYOP_CLIENT_CLI_TENSOR_FILES_ONNX_TENSOR_H_
#define VERIFYOP_CLIENT_CLI_TENSOR_FILES_ONNX_TENSOR_H_

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"
#include "verifyop/tensor.h"

namespace verifyop::files {

// Moves the data of `proto` into the returned tensor.
absl::StatusOr<Tensor> FromOnnxTensor(onnx::TensorProto proto);

// Converts an onnx.TensorProto.DataType to a DType.
absl::StatusOr<DType> FromOnnxDataType(int data_type);

}  // namespace verifyop::files

#endif  // VERIFYOP_CLIENT_CLI_TENSOR_FILES_ONNX_TENSOR_H_
