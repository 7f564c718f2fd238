#include "client/c/convert.h"

#include <utility>

#include "verifyop/result.h"
#include "verifyop/sweep.h"

// The C API casts between its enums and the C++ ones.
static_assert(VERIFYOP_ERROR == static_cast<int>(verifyop::Verdict::kError));
static_assert(VERIFYOP_MATCH == static_cast<int>(verifyop::Verdict::kMatch));
static_assert(VERIFYOP_IMPRECISE == static_cast<int>(verifyop::Verdict::kImprecise));
static_assert(VERIFYOP_MISMATCH == static_cast<int>(verifyop::Verdict::kMismatch));
static_assert(VERIFYOP_INCONCLUSIVE == static_cast<int>(verifyop::Verdict::kInconclusive));
static_assert(VERIFYOP_NOT_JUDGED == static_cast<int>(verifyop::Verdict::kNotJudged));
static_assert(VERIFYOP_DONE + 1 == static_cast<int>(verifyop::Ran::Status::kDone));
static_assert(VERIFYOP_DECLINED + 1 == static_cast<int>(verifyop::Ran::Status::kDeclined));
static_assert(VERIFYOP_CRASHED + 1 == static_cast<int>(verifyop::Ran::Status::kCrashed));
static_assert(VERIFYOP_HUNG + 1 == static_cast<int>(verifyop::Ran::Status::kHung));
static_assert(VERIFYOP_STOPPED + 1 == static_cast<int>(verifyop::Ran::Status::kStopped));

namespace verifyop::c {

Approximation ToApproximation(const char* name) {
  return static_cast<Approximation>(FindNameIndex(name, kApproximationNames, "approximation") + 1);
}

DType ToDType(const char* name) {
  return static_cast<DType>(FindNameIndex(name, kDTypeNames, "dtype") + 1);
}

Tensor ToTensor(const verifyop_tensor* c_tensor) {
  if (c_tensor == nullptr) return {};
  Shape shape = CopyToVector(c_tensor->shape, c_tensor->rank);
  if (c_tensor->dtype == nullptr && c_tensor->data == nullptr)
    return Tensor::ShapeOnly(std::move(shape));
  Tensor tensor(ToDType(c_tensor->dtype), c_tensor->data, c_tensor->bytes, std::move(shape),
                CopyToVector(c_tensor->strides, c_tensor->strides != nullptr ? c_tensor->rank : 0));
  if (tensor.strides.empty() && LayoutProblem(tensor)) {
    tensor = Tensor::FromBitPacked(tensor.dtype, tensor.data, tensor.bytes, tensor.shape)
                 .value_or(tensor);
  }
  if (c_tensor->scale_count > 0 || c_tensor->block_format != nullptr) {
    tensor.quantization = {
        .scales = CopyToVector(c_tensor->scales, c_tensor->scale_count),
        .zero_points = CopyToVector(c_tensor->zero_points,
                                    c_tensor->zero_points != nullptr ? c_tensor->scale_count : 0),
        .axis = c_tensor->quantized_axis,
        .block_format = static_cast<BlockFormat>(
            FindNameIndex(c_tensor->block_format, kBlockFormatNames, "block format"))};
  }
  return tensor;
}

// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage): the names are literals.
verifyop_tensor ToCTensor(const Tensor& tensor) {
  verifyop_tensor view = {.dtype = Name(tensor.dtype).data(),
                          .rank = tensor.shape.size(),
                          .shape = tensor.shape.data(),
                          .data = tensor.data,
                          .bytes = tensor.bytes};
  if (const auto& quantization = tensor.quantization) {
    view.scale_count = quantization->scales.size();
    view.scales = quantization->scales.data();
    view.zero_points = quantization->zero_points.data();
    view.quantized_axis = quantization->axis;
    if (quantization->block_format != BlockFormat::kNone)
      view.block_format = kBlockFormatNames[static_cast<size_t>(quantization->block_format)].data();
  }
  return view;
}
// NOLINTEND(bugprone-suspicious-stringview-data-usage)

}  // namespace verifyop::c
