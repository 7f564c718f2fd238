// An engine that computes any primitive by its definition, so that no call is unsupported.

#ifndef VERIFYOP_TESTS_ENGINES_DEFINITION_ENGINE_H_
#define VERIFYOP_TESTS_ENGINES_DEFINITION_ENGINE_H_

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <string>

#include "engines/engine.h"
#include "engines/program/run.h"

namespace verifyop::core {

class DefinitionEngine final : public Engine {
 public:
  std::string GetDescription(const Primitive& /*primitive*/) const override { return ""; }

  absl::StatusOr<Tensor> Run(const Primitive& primitive, TensorSpan inputs) override {
    const std::scoped_lock lock(mutex_);
    ++call_count_;
    for (const Tensor& input : inputs) max_input_size_ = std::max(max_input_size_, input.size());
    return MakeComputeFn({})(primitive, inputs);
  }

  int call_count() const { return call_count_; }
  int64_t max_input_size() const { return max_input_size_; }

 private:
  std::mutex mutex_;
  int call_count_ = 0;
  int64_t max_input_size_ = 0;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_TESTS_ENGINES_DEFINITION_ENGINE_H_
