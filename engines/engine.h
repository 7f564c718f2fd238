// A library that computes primitives.

#ifndef VERIFYOP_ENGINES_ENGINE_H_
#define VERIFYOP_ENGINES_ENGINE_H_

#include <string>

#include "absl/status/statusor.h"
#include "engines/tensor.h"

namespace verifyop::core {

class Primitive;

// Implementations are thread-safe.
class Engine {
 public:
  virtual ~Engine() = default;

  // Returns the library that Run() uses for `primitive`, for replies: "oneDNN 3.13.4 (AVX2)".
  virtual std::string GetDescription(const Primitive& primitive) const = 0;

  // Whether it computes in its own memory, and so is fastest with few, large calls.
  virtual bool is_accelerator() const { return false; }

  // Computes `primitive` in strict arithmetic of the inputs' dtype. The inputs
  // are stored, not empty, and all f32 or all f64; an omitted one is absent.
  // Fails with
  //   UNIMPLEMENTED       if the library has no suitable kernel; the message gives the reason;
  //   RESOURCE_EXHAUSTED  if the engine is out of memory for this call alone;
  //   UNAVAILABLE         if the engine is unusable until the process restarts.
  virtual absl::StatusOr<Tensor> Run(const Primitive& primitive, TensorSpan inputs) = 0;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_ENGINE_H_
