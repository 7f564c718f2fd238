#include "engines/ops/reinterpret.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "engines/ops/rounding.h"
#include "tensor/bit_packing.h"

namespace verifyop::core {

bool Reinterpret::HasUniqueResult(TensorSpan inputs) const { return HasOriginalBits(inputs[0]); }

void Reinterpret::ComputeReference(TensorSpan inputs, int64_t first,
                                   std::span<double> values) const {
  // A group of this many bits holds whole bytes, and whole elements of both dtypes.
  const int64_t group_bits = std::lcm(std::lcm(GetBitWidth(from_), GetBitWidth(to_)), 8);
  const int64_t inputs_per_group = group_bits / GetBitWidth(from_);
  const int64_t outputs_per_group = group_bits / GetBitWidth(to_);
  const int64_t skipped_count = first % outputs_per_group;
  const int64_t output_count = skipped_count + std::ssize(values);
  const int64_t input_first = first / outputs_per_group * inputs_per_group;
  const int64_t input_count =
      std::min((output_count + outputs_per_group - 1) / outputs_per_group * inputs_per_group,
               inputs[0].size() - input_first);

  Tensor converted;
  const void* data = nullptr;
  if (HasOriginalBits(inputs[0])) {
    data = static_cast<const char*>(inputs[0].data()) + input_first * SizeOf(from_);
  } else {
    std::vector<double> input_values(input_count);
    inputs[0].Read(input_first, input_values);
    converted = Tensor::FromValues(from_, {input_count}, input_values);
    data = converted.data();
  }
  std::string elements;
  if (IsSubByte(from_)) {
    elements = PackElements(from_, data, input_count);
    data = elements.data();
  }
  if (IsSubByte(to_)) {
    elements = UnpackElements(to_, data, output_count);
    data = elements.data();
  }
  Tensor::Borrow(to_, {output_count}, data).Read(skipped_count, values);
}

void Reinterpret::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                    std::span<double> errors) const {
  std::ranges::fill(errors, 0);
  if (query.bound_kind != BoundKind::kUncapped) return;
  const Tensor& input = query.inputs[0];
  const Tensor& input_errors = query.input_errors[0];
  const auto is_inexact = [&](int64_t index) {
    // The error bound of a computed float excludes its own rounding.
    if (input_errors.present() && (IsFloat(from_) || input_errors.At(index) > 0)) return true;
    const double x = input.At(index);
    return !HasOriginalBits(input) &&
           (std::isnan(x) || (IsInteger(from_) && std::abs(x) >= 0x1p53));
  };
  for (int64_t i = 0; i < std::ssize(errors); ++i) {
    const int64_t first_bit = (first + i) * GetBitWidth(to_);
    const int64_t last_index = (first_bit + GetBitWidth(to_) - 1) / GetBitWidth(from_);
    for (int64_t index = first_bit / GetBitWidth(from_); index <= last_index; ++index) {
      if (is_inexact(index)) errors[i] = kInf;
    }
  }
}

}  // namespace verifyop::core
