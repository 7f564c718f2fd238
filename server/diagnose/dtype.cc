// DTYPE: bytes of one type read as another, and sub-byte elements packed in the wrong order.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engines/program/audit.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/diagnose/rerun.h"

namespace verifyop::core {
namespace {

constexpr std::array kCommonDTypes = {DType::kF32, DType::kF16, DType::kBF16, DType::kF64,
                                      DType::kI32, DType::kI64, DType::kI8,   DType::kU8};

// Returns the dtypes that a device is likely to confuse with `dtype`.
std::vector<DType> ListConfusableDTypes(DType dtype) {
  if (!IsSubByte(dtype) && !IsMiniFloat(dtype)) return {kCommonDTypes.begin(), kCommonDTypes.end()};
  std::vector<DType> dtypes;
  for (size_t i = 0; i < kDTypeInfos.size(); ++i) {
    const auto candidate = static_cast<DType>(i + 1);
    if (GetBitWidth(candidate) == GetBitWidth(dtype) && candidate != DType::kBool)
      dtypes.push_back(candidate);
  }
  return dtypes;
}

// Returns `tensor` as it reads if each byte of its packed elements of `dtype` has its first element
// in the high bits. Returns nullopt unless a byte holds several whole elements.
std::optional<Tensor> ReverseWithinBytes(const Tensor& tensor, DType dtype) {
  const int64_t per_byte = 8 / GetBitWidth(dtype);
  if (per_byte < 2) return std::nullopt;
  const Tensor reversed = TransformLazily(tensor, [=](int64_t index, double /*value*/) {
    const int64_t source = index ^ (per_byte - 1);
    return source < tensor.size() ? tensor.At(source) : 0.0;
  });
  return reversed.WithDType(tensor.dtype());
}

Finding MakePackingOrderFinding(const std::string& subject, DType dtype) {
  return {.kind = FindingKind::kDType,
          .summary = absl::StrCat(subject, " with the ", Name(dtype),
                                  " elements of each byte in reverse order."),
          .parameters = {{"stored_as", std::string(Name(dtype))}, {"packing", "high bits first"}},
          .next_step = "The first element of a packed byte belongs in its low bits."};
}

// Views the bytes of `tensor` as a vector of `dtype`, with at most tensor.size() elements.
Tensor ReinterpretBytes(const Tensor& tensor, DType dtype) {
  return Tensor::Borrow(dtype, {std::min(tensor.size(), tensor.bytes() / SizeOf(dtype))},
                        tensor.data());
}

}  // namespace

// The low bytes of a value are rounding noise and cannot be predicted, so this
// decodes the device's bytes and compares values.
void ExplainByOutputDType(DiagnosisContext& context) {
  constexpr int64_t kMinSignificantElements = 4;
  const Tensor& actual = context.actual();
  const DType output_dtype = context.output().dtype;
  if (const std::optional reversed = ReverseWithinBytes(context.expected(), output_dtype)) {
    if (const auto fit = context.TestHypothesis({.predicted = *reversed}))
      context.AddExplanation(
          {MakePackingOrderFinding("The output is the reference", output_dtype), *fit});
  }
  for (const DType dtype : ListConfusableDTypes(output_dtype)) {
    if (dtype == actual.dtype() || !actual.stored()) continue;
    const Tensor decoded = ReinterpretBytes(actual, dtype);
    const Tensor expected = MakeStridedView(context.expected(), decoded.shape(), {1});
    const FloatFormat format = GetFloatFormat(dtype);
    const Tensor allowance = TransformLazily(expected, [&](int64_t index, double y) {
      return kPredictionToleranceFactor * context.allowance().At(index) + format.Ulp(y);
    });
    int64_t significant_count = 0;
    const auto matches = [&](int64_t index) {
      // Small integers have the same bytes in several dtypes.
      const bool is_significant = std::abs(expected.At(index)) > 8 * allowance.At(index) &&
                                  decoded.At(index) != actual.At(index);
      significant_count += is_significant ? 1 : 0;
      return std::abs(decoded.At(index) - expected.At(index)) <= allowance.At(index);
    };
    if (!std::ranges::all_of(SampleElementIndices(decoded.shape(), 32), matches) ||
        significant_count < kMinSignificantElements)
      continue;
    if (CompareTensors(decoded, expected, allowance, format, format).diff.outside_allowance > 0)
      continue;
    context.AddExplanation(
        {{.kind = FindingKind::kDType,
          .summary = absl::StrCat("The output's bytes are the reference stored as ", Name(dtype),
                                  ", but read as ", Name(actual.dtype()), "."),
          .parameters = {{"stored_as", std::string(Name(dtype))},
                         {"read_as", std::string(Name(actual.dtype()))}},
          .next_step = absl::StrCat("If the device's buffer is ", Name(dtype),
                                    ", send it with that dtype.")}});
    return;
  }
}

void ExplainByInputDType(DiagnosisContext& context) {
  for (const DataInput& input : ListDataInputs(context)) {
    const Tensor& original = context.original_request().inputs.at(input.key).tensor;
    const DType stored = original.dtype();
    if (const std::optional reversed = ReverseWithinBytes(original, stored)) {
      if (const auto fit = TestWithInput(context, input, *reversed)) {
        Finding finding = MakePackingOrderFinding(
            absl::StrCat("The output is the result of reading ", input.description), stored);
        finding.parameters["input"] = int64_t{input.index};
        context.AddExplanation({std::move(finding), *fit});
      }
    }
    for (const DType dtype : ListConfusableDTypes(stored)) {
      // A wider type would read past the end of the buffer.
      if (dtype == stored || SizeOf(dtype) > SizeOf(stored) || !original.stored()) continue;
      const auto fit = TestWithInput(context, input,
                                     ReinterpretBytes(original, dtype).WithShape(original.shape()));
      if (!fit) continue;
      context.AddExplanation(
          {{FindingKind::kDType,
            absl::StrCat("The output is the result with the ", Name(stored), " bytes of ",
                         input.description, " read as ", Name(dtype), "."),
            {{"input", int64_t{input.index}},
             {"stored_as", std::string(Name(stored))},
             {"read_as", std::string(Name(dtype))}}},
           *fit,
           1});
    }
  }
}

}  // namespace verifyop::core
