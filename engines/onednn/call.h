// One strict, thread-safe call of a oneDNN primitive.

#ifndef VERIFYOP_ENGINES_ONEDNN_CALL_H_
#define VERIFYOP_ENGINES_ONEDNN_CALL_H_

#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "engines/tensor.h"

namespace verifyop::core {

inline constexpr auto kInference = dnnl::prop_kind::forward_inference;

// An f32 descriptor; densely packed unless `strides` are given.
dnnl::memory::desc MakeLayout(const Shape& shape, Shape strides = {});

// An f32 descriptor whose layout oneDNN chooses.
dnnl::memory::desc MakeAnyLayout(const Shape& shape);

// Returns whether oneDNN may use the instruction set `isa`.
bool HasIsa(dnnl::cpu_isa isa);

// Returns whether the name of the kernel of `descriptor`, or of one that it calls, starts with
// `prefix`.
bool UsesKernel(const dnnl::primitive_desc& descriptor, std::string_view prefix);

// Returns UNIMPLEMENTED if `descriptor` selects oneDNN's reference kernel, which is several times
// slower than the float64 definition, unless `work` takes it only a few milliseconds.
absl::Status CheckOptimizedKernel(const dnnl::primitive_desc& descriptor, double work);

// Methods throw dnnl::error, which the engine turns into a status.
class OneDnnCall {
 public:
  // `work` is the operation count of the primitive.
  OneDnnCall(const dnnl::engine& engine, double work);

  const dnnl::engine& engine() const { return engine_; }
  // The attributes to pass to every primitive descriptor.
  const dnnl::primitive_attr& attributes() const { return attributes_; }

  // Binds `tensor`, stored in `layout`, to `argument`. Reorders it if `required_layout` differs.
  void BindArgument(int argument, const Tensor& tensor, const dnnl::memory::desc& layout,
                    const dnnl::memory::desc& required_layout);
  void BindArgument(int argument, const Tensor& tensor, const dnnl::memory::desc& layout) {
    BindArgument(argument, tensor, layout, layout);
  }

  // Runs the primitive and returns its destination, densely packed. Fails if
  // CheckOptimizedKernel() does.
  absl::StatusOr<Tensor> Execute(const dnnl::primitive_desc& descriptor, const Shape& shape);
  // As above, but returns the destination in `layout`.
  absl::StatusOr<Tensor> Execute(const dnnl::primitive_desc& descriptor, const Shape& shape,
                                 const dnnl::memory::desc& layout);
  // Runs any kernel, and writes to the memory that `allocate` returns, which it calls as late as
  // possible.
  void ExecuteInto(const dnnl::primitive_desc& descriptor, const dnnl::memory::desc& layout,
                   absl::FunctionRef<void*()> allocate);

 private:
  dnnl::memory AllocateScratch(const dnnl::memory::desc& layout);
  void Reorder(dnnl::memory& from, dnnl::memory& to);

  dnnl::engine engine_;
  double work_;
  dnnl::stream stream_;
  dnnl::primitive_attr attributes_;
  std::unordered_map<int, dnnl::memory> arguments_;
  std::vector<Tensor> scratch_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_ONEDNN_CALL_H_
