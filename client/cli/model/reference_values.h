// The values that a correct run of a model gives its tensors.

#ifndef VERIFYOP_CLIENT_CLI_MODEL_REFERENCE_VALUES_H_
#define VERIFYOP_CLIENT_CLI_MODEL_REFERENCE_VALUES_H_

#include <cstddef>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/graph/graph.h"
#include "client/cli/model/graph_checker.h"

namespace verifyop::cli {

class ReferenceValues {
 public:
  struct TensorType {
    DType dtype = DType::kF32;
    Shape shape;
  };

  // Starts with the weights and inputs of `checker`, which must outlive this object.
  explicit ReferenceValues(const GraphChecker& checker)
      : checker_(checker), values_(checker.initial_values()) {}

  // Returns the value of `tensor`. If it is not stored, the server computes it from those that are.
  // The error is UNIMPLEMENTED if it needs an unsupported node.
  absl::StatusOr<Tensor> GetOrCompute(const std::string& tensor);

  // Stores the device's `value` for a `tensor` that has no reference, or why there is none.
  // Has no effect if `tensor` has a value.
  void SetGiven(const std::string& tensor, const absl::StatusOr<Tensor>& value);

  // Frees the computed value of `tensor`, if the computed values exceed their memory limit.
  void ReleaseIfOverLimit(const std::string& tensor);

  // Returns null unless `tensor` has been computed.
  const TensorType* FindType(const std::string& tensor) const;

 private:
  absl::Status ComputeNodeOutputs(size_t node);

  const GraphChecker& checker_;
  TensorValueMap values_;
  std::map<std::string, TensorType> types_;
  size_t computed_byte_count_ = 0;
};

// Returns `tensor` as a `dtype` tensor. Returns an error if an integer `dtype` cannot hold a value.
absl::StatusOr<Tensor> ConvertToDType(const Tensor& tensor, DType dtype);

}  // namespace verifyop::cli

#endif  // VERIFYOP_CLIENT_CLI_MODEL_REFERENCE_VALUES_H_
