#include "server/sweep/templates.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "server/sweep/case_builder.h"

namespace verifyop::core::sweep {
namespace {

constexpr int64_t kMaxTemplateLiteralSize = 256;
constexpr double kMaxTemplateInteger = 1 << 30;

using SizeMap = std::map<int64_t, int64_t>;  // From a size in the template to that in the case.

SizeMap ChooseTemplateSizes(const std::vector<OperandSpec>& operands, const OpDef& def,
                            ChoiceSource& chooser) {
  SizeMap sizes;
  for (size_t index = 0; index < operands.size(); ++index) {
    if (operands[index].fill == FillKind::kLiteral) continue;
    const Shape& shape = operands[index].shape;
    const std::string name = index < def.inputs.size() ? std::string(def.GetInputName(index))
                                                       : absl::StrCat("input ", index);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1 && !sizes.contains(shape[axis]))
        sizes[shape[axis]] = chooser.ChooseSize(absl::StrCat(name, " axis ", axis), shape[axis]);
    }
  }
  return sizes;
}

void ReplaceSize(const SizeMap& sizes, int64_t& size) {
  if (const auto found = sizes.find(size); found != sizes.end()) size = found->second;
}

// Returns `value` with its sizes replaced, if the attribute `name` repeats sizes of the inputs.
Attribute ReplaceAttributeSizes(const std::string& name, Attribute value, const SizeMap& sizes) {
  if (!MatchesAnyPattern(name, "group groups kernel_shape")) return value;
  if (auto* size = std::get_if<int64_t>(&value)) ReplaceSize(sizes, *size);
  if (auto* list = std::get_if<Ints>(&value)) {
    for (int64_t& size : *list) ReplaceSize(sizes, size);
  }
  return value;
}

// Keeps the indices of `operand` within an axis that has shrunk, such as an embedding table's.
void WrapIndices(const SizeMap& sizes, OperandSpec& operand) {
  if (!IsInteger(operand.dtype) || SizeOf(operand.dtype) < 4 || operand.constant) return;
  for (const auto& [old_size, new_size] : sizes) {
    const int64_t end_index = operand.first_index + operand.bound;
    if (operand.fill == FillKind::kIndices && end_index > new_size && end_index <= old_size) {
      operand.first_index = 0;
      operand.bound = new_size;
    }
    for (double& index : operand.literal) {
      if (index >= 0 && index < static_cast<double>(old_size))
        index = std::fmod(index, static_cast<double>(new_size));
    }
  }
}

}  // namespace

absl::StatusOr<OperandSpec> MakeTemplateOperand(const RequestTensor& input, bool is_constant,
                                                double min_value, double max_value) {
  const Tensor& tensor = input.tensor;
  if (!tensor.present()) return OperandSpec();
  OperandSpec operand = {.shape = tensor.shape(),
                         .dtype = tensor.dtype(),
                         .constant = is_constant,
                         .quantization = input.quantization};
  if (std::isnan(min_value) || std::isnan(max_value) || min_value > max_value)
    return InvalidArgumentError("min_value is ", min_value, ", and max_value is ", max_value);
  if (tensor.has_values()) {
    if (tensor.size() > kMaxTemplateLiteralSize)
      return InvalidArgumentError("it has data of ", tensor.size(), " elements; the maximum is ",
                                  kMaxTemplateLiteralSize);
    operand.fill = FillKind::kLiteral;
    operand.literal = tensor.ToVector();
  } else if (input.is_complex) {
    operand.fill = FillKind::kData;
  } else if (IsMiniFloat(operand.dtype)) {
    operand.fill = FillKind::kBytes;
  } else if (!IsFloat(operand.dtype)) {
    const auto to_integer = [](double x) {
      return static_cast<int64_t>(std::clamp(x, -kMaxTemplateInteger, kMaxTemplateInteger));
    };
    operand.fill = FillKind::kIndices;
    operand.first_index = to_integer(min_value);
    operand.bound = to_integer(max_value) - operand.first_index + 1;
  } else if (is_constant && min_value > 0) {
    operand.fill = FillKind::kScales;
    operand.bound = static_cast<int64_t>(std::clamp(1 / max_value, 1.0, kMaxTemplateInteger));
  } else {
    operand.fill = is_constant      ? FillKind::kWeights
                   : min_value >= 0 ? FillKind::kPositive
                                    : FillKind::kData;
  }
  if (input.is_complex) {
    operand.dtype = GetComplexDType(operand.dtype);
    operand.shape.pop_back();
  }
  return operand;
}

DType GetNarrowestFloatDType(const CaseTemplate& case_template) {
  std::vector<DType> dtypes;
  dtypes.reserve(case_template.operands.size() + case_template.outputs.size());
  for (const OperandSpec& operand : case_template.operands) {
    if (operand.fill != FillKind::kAbsent) dtypes.push_back(operand.dtype);
  }
  for (const Tensor& output : case_template.outputs) dtypes.push_back(output.dtype());
  std::erase_if(dtypes, [](DType dtype) { return !IsFloat(dtype); });
  const auto get_roundoff = [](DType dtype) { return GetFloatFormat(dtype).roundoff; };
  return dtypes.empty() ? DType::kF32 : std::ranges::max(dtypes, {}, get_roundoff);
}

CaseTemplate VaryTemplate(CaseTemplate case_template, const OpDef& def, ChoiceSource& chooser) {
  const SizeMap sizes = ChooseTemplateSizes(case_template.operands, def, chooser);
  for (size_t index = 0; index < case_template.operands.size(); ++index) {
    OperandSpec& operand = case_template.operands[index];
    WrapIndices(sizes, operand);
    if (operand.fill == FillKind::kLiteral) continue;
    for (int64_t& size : operand.shape) ReplaceSize(sizes, size);
    if (operand.fill == FillKind::kWeights && !operand.shape.empty() && index < def.inputs.size() &&
        MatchesAnyPattern(std::string(def.GetInputName(index)), "R *recurrent* weight_hh*"))
      operand.fill = FillKind::kRecurrentWeights;
  }
  Attributes attributes;
  for (const auto& [name, value] : case_template.spec.attributes) {
    const Attribute resized = ReplaceAttributeSizes(name, value, sizes);
    chooser.ChooseOption(name, {std::string("default"), resized});
    if (chooser.choices().back().value > 0) attributes[name] = resized;
  }
  case_template.spec.attributes = std::move(attributes);
  return case_template;
}

}  // namespace verifyop::core::sweep
