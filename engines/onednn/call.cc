#include "engines/onednn/call.h"

#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace verifyop::core {

dnnl::memory::desc MakeLayout(const Shape& shape, Shape strides) {
  if (strides.empty()) strides = DenseStrides(shape);
  return {shape, dnnl::memory::data_type::f32, strides};
}

dnnl::memory::desc MakeAnyLayout(const Shape& shape) {
  return {shape, dnnl::memory::data_type::f32, dnnl::memory::format_tag::any};
}

bool HasIsa(dnnl::cpu_isa isa) {
  const auto required = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & required) == required;
}

bool UsesKernel(const dnnl::primitive_desc& descriptor, std::string_view prefix) {
  // A name such as "conv:any+x64:gemm:jit" lists nested kernels, some with an architecture.
  for (std::string_view name : absl::StrSplit(descriptor.impl_info_str(), '+')) {
    if (absl::StripPrefix(name, "x64:").starts_with(prefix)) return true;
  }
  return false;
}

absl::Status CheckOptimizedKernel(const dnnl::primitive_desc& descriptor, double work) {
  constexpr double kMaxReferenceKernelWork = 1 << 15;
  if (work < kMaxReferenceKernelWork || !UsesKernel(descriptor, "ref")) return absl::OkStatus();
  return absl::UnimplementedError("oneDNN has no optimised kernel for these shapes");
}

OneDnnCall::OneDnnCall(const dnnl::engine& engine, double work)
    : engine_(engine), work_(work), stream_(engine) {
  // Environment variables could otherwise make oneDNN compute f32 in bf16.
  attributes_.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes_.set_deterministic(true);
  // The library's own scratchpad is not safe across threads.
  attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
}

void OneDnnCall::BindArgument(int argument, const Tensor& tensor, const dnnl::memory::desc& layout,
                              const dnnl::memory::desc& required_layout) {
  dnnl::memory source(layout, engine_, const_cast<void*>(tensor.data()));
  dnnl::memory& bound = arguments_[argument] =
      layout == required_layout ? source : AllocateScratch(required_layout);
  if (bound != source) Reorder(source, bound);
}

absl::StatusOr<Tensor> OneDnnCall::Execute(const dnnl::primitive_desc& descriptor,
                                           const Shape& shape) {
  return Execute(descriptor, shape, MakeLayout(descriptor.dst_desc().get_dims()));
}

absl::StatusOr<Tensor> OneDnnCall::Execute(const dnnl::primitive_desc& descriptor,
                                           const Shape& shape, const dnnl::memory::desc& layout) {
  ABSL_RETURN_IF_ERROR(CheckOptimizedKernel(descriptor, work_));
  Tensor result;
  ExecuteInto(descriptor, layout,
              [&] { return (result = Tensor::Allocate(DType::kF32, shape)).mutable_data(); });
  return result;
}

void OneDnnCall::ExecuteInto(const dnnl::primitive_desc& descriptor,
                             const dnnl::memory::desc& layout,
                             absl::FunctionRef<void*()> allocate) {
  const bool direct = layout == descriptor.dst_desc();
  arguments_[DNNL_ARG_SCRATCHPAD] = AllocateScratch(descriptor.scratchpad_desc());
  dnnl::memory destination =
      direct ? dnnl::memory(layout, engine_, allocate()) : AllocateScratch(descriptor.dst_desc());
  arguments_[DNNL_ARG_DST] = destination;
  dnnl::primitive(descriptor).execute(stream_, arguments_);
  stream_.wait();
  arguments_.clear();
  if (!direct) {
    // Free all scratch buffers but the last, the destination, before allocating the result.
    scratch_.erase(scratch_.begin(), scratch_.end() - 1);
    dnnl::memory dense(layout, engine_, allocate());
    Reorder(destination, dense);
  }
  scratch_.clear();
}

dnnl::memory OneDnnCall::AllocateScratch(const dnnl::memory::desc& layout) {
  Tensor& buffer = scratch_.emplace_back(
      Tensor::Allocate(DType::kU8, {static_cast<int64_t>(layout.get_size())}));
  return {layout, engine_, buffer.mutable_data()};
}

void OneDnnCall::Reorder(dnnl::memory& from, dnnl::memory& to) {
  const dnnl::reorder::primitive_desc descriptor(from, to, attributes_);
  dnnl::reorder(descriptor)
      .execute(stream_, {{DNNL_ARG_FROM, from},
                         {DNNL_ARG_TO, to},
                         {DNNL_ARG_SCRATCHPAD, AllocateScratch(descriptor.scratchpad_desc())}});
  stream_.wait();
}

}  // namespace verifyop::core
