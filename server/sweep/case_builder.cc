#include "server/sweep/case_builder.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "server/dialects/onnxruntime/operators.h"

namespace verifyop::core::sweep {

bool MatchesAnyPattern(const std::string& name, NamePatterns names) {
  for (const std::string_view pattern : absl::StrSplit(names, ' ')) {
    const bool has_wildcard = pattern.find_first_of("*?[") != std::string_view::npos;
    if (has_wildcard ? fnmatch(std::string(pattern).c_str(), name.c_str(), FNM_PATHNAME) == 0
                     : pattern == name)
      return true;
  }
  return false;
}

Shape WithAxisSize(Shape shape, int64_t axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

Ints InterleaveValues(const Ints& a, const Ints& b) {
  Ints pairs;
  for (size_t i = 0; i < a.size(); ++i) pairs.insert(pairs.end(), {a[i], b[i]});
  return pairs;
}

CaseBuilder::CaseBuilder(const SweepTarget& target, ChoiceSource& chooser)
    : target_(target),
      chooser_(chooser),
      name_(absl::AsciiStrToLower(
          absl::StrReplaceAll(target.def.name, {{"_", ""}, {kOnnxRuntimePrefix, ""}}))),
      qualified_name_(absl::StrCat(target.dialect, "/", name_)) {}

const AttributeDef* CaseBuilder::FindAttribute(NamePatterns names) const {
  for (const AttributeDef& def : target_.def.attributes) {
    if (def.type != AttributeType::kIgnored && MatchesAnyPattern(def.name, names)) return &def;
  }
  return nullptr;
}

std::optional<size_t> CaseBuilder::FindInput(NamePatterns names) const {
  for (size_t index = 0; index < target_.def.inputs.size(); ++index) {
    if (MatchesAnyPattern(std::string(target_.def.GetInputName(index)), names)) return index;
  }
  return std::nullopt;
}

OperandSpec& CaseBuilder::AddOperand(size_t index, Shape shape, FillKind fill) {
  assigned_arguments_.emplace(target_.def.GetInputName(index));
  operands_.resize(std::max(operands_.size(), index + 1));
  DType dtype = target_.dtype;
  if (fill == FillKind::kBooleans) dtype = DType::kBool;
  if (fill == FillKind::kIndices) dtype = MatchesOp("onnx/* torch/*") ? DType::kI64 : DType::kI32;
  return operands_[index] = {.fill = fill, .shape = std::move(shape), .dtype = dtype};
}

void CaseBuilder::AddRuntimeInput(size_t index, Shape shape, FillKind fill) {
  AddOperand(index, std::move(shape), fill);
}

void CaseBuilder::AddRuntimeInput(NamePatterns input, Shape shape, FillKind fill) {
  if (const std::optional<size_t> index = FindInput(input))
    AddOperand(*index, std::move(shape), fill);
}

bool CaseBuilder::AddConstantInput(NamePatterns input, Shape shape, FillKind fill) {
  const std::optional<size_t> index = FindInput(input);
  if (index) AddOperand(*index, std::move(shape), fill).constant = true;
  return index.has_value();
}

bool CaseBuilder::MaybeAddConstantInput(NamePatterns input, Shape shape, FillKind fill) {
  const std::optional<size_t> index = FindInput(input);
  if (!index) return false;
  const std::string name(target_.def.GetInputName(*index));
  assigned_arguments_.insert(name);
  return (!IsOptional(*index) || chooser_.ChooseBool("with " + name)) &&
         AddConstantInput(input, std::move(shape), fill);
}

void CaseBuilder::AddIndexInput(NamePatterns input, Shape shape, int64_t bound) {
  if (const std::optional<size_t> index = FindInput(input))
    AddOperand(*index, std::move(shape), FillKind::kIndices).bound = bound;
}

void CaseBuilder::SetArgument(NamePatterns argument, const Attribute& value, Shape input_shape) {
  if (const AttributeDef* def = FindAttribute(argument)) {
    SetAttribute(*def, value);
  } else if (const std::optional<size_t> index = FindInput(argument)) {
    SetLiteralInput(*index, value, std::move(input_shape));
  }
}

// Omits a value that equals the default, so that a shrunk case lists only relevant attributes.
void CaseBuilder::SetAttribute(const AttributeDef& def, const Attribute& value) {
  assigned_arguments_.insert(def.name);
  const auto* list = std::get_if<Ints>(&value);
  const auto is_default = [&](const Attribute& candidate) {
    return !def.required && ToString(candidate) == ToString(def.default_value);
  };
  if (is_default(value) || (list != nullptr && std::ranges::all_of(*list, is_default))) return;
  const bool is_scalar = def.type == AttributeType::kInt || def.type == AttributeType::kAxis;
  attributes_[def.name] = list != nullptr && is_scalar ? list->front() : value;
}

void CaseBuilder::SetLiteralInput(size_t index, const Attribute& value, Shape input_shape) {
  OperandSpec& operand = AddOperand(index, std::move(input_shape), FillKind::kIndices);
  operand.fill = FillKind::kLiteral;
  operand.constant = true;
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    operand.literal = {static_cast<double>(*integer)};
  } else if (const auto* real = std::get_if<double>(&value)) {
    operand.dtype = target_.dtype;
    operand.literal = {*real};
  } else {
    if (const auto* ints = std::get_if<Ints>(&value)) {
      operand.literal.assign(ints->begin(), ints->end());
    } else {
      operand.dtype = DType::kF32;
      operand.literal = std::get<Floats>(value);
    }
    if (operand.shape.empty()) operand.shape = {std::ssize(operand.literal)};
  }
}

void CaseBuilder::KeepDefaults(NamePatterns arguments) {
  for (const std::string_view name : absl::StrSplit(arguments, ' '))
    assigned_arguments_.emplace(name);
}

bool CaseBuilder::ChooseFlag(NamePatterns attribute) {
  const AttributeDef* def = FindAttribute(attribute);
  if (def == nullptr) return false;
  const bool default_value = ToString(def->default_value) == ToString(true);
  const Attribute value = chooser_.ChooseOption(def->name, {default_value, !default_value});
  SetAttribute(*def, value);
  return std::get<bool>(value);
}

// Whether `choice` is an option that the dialect table accepts but the framework rejects or
// ignores.
bool CaseBuilder::IsExcludedOption(const std::string& choice) const {
  if (choice == "EXPLICIT") return !MatchesOp("conv2d* depthwise* maxpool maxpool[12]d");
  return choice == "tf_half_pixel_for_nn" || (choice == "TANH" && MatchesOp("tflite/*"));
}

std::string CaseBuilder::ChooseEnum(NamePatterns attribute,
                                    std::initializer_list<NamePatterns> preferred_options) {
  const AttributeDef* def = FindAttribute(attribute);
  if (def == nullptr || def->choices.empty()) return "";
  std::vector<std::string> choices = def->choices;
  std::erase_if(choices, [&](const std::string& candidate) { return IsExcludedOption(candidate); });
  std::ranges::stable_partition(choices, [&](const std::string& candidate) {
    return ToString(candidate) == ToString(def->default_value);
  });
  for (const NamePatterns names : std::views::reverse(preferred_options))
    std::ranges::stable_partition(
        choices, [&](const std::string& candidate) { return MatchesAnyPattern(candidate, names); });
  const Attribute value = chooser_.ChooseOption(def->name, {choices.begin(), choices.end()});
  SetAttribute(*def, value);
  return std::get<std::string>(value);
}

Shape CaseBuilder::ChooseShape(int64_t min_rank, int64_t max_rank) {
  if (MatchesOp("keras/*")) min_rank = std::max<int64_t>(min_rank, 2);
  if (MatchesOp("ggml/*")) max_rank = std::min<int64_t>(max_rank, 4);
  Shape shape(chooser_.ChooseRank(min_rank, max_rank));
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] =
        chooser_.ChooseSize(MakeAxisName("size", axis), axis + 1 == shape.size() ? 12 : 5);
  return shape;
}

int64_t CaseBuilder::ChooseAxis(NamePatterns argument, int64_t rank) {
  const int64_t from_end = chooser_.ChooseCount("axes after the chosen one", 0, rank - 1);
  const int64_t axis = rank - 1 - from_end;
  if (MatchesOp("ggml/*")) {
    SetArgument(argument, from_end);
  } else {
    SetArgument(argument, chooser_.ChooseBool("negative axis") ? axis - rank : axis);
  }
  return axis;
}

Ints CaseBuilder::ChooseAxes(int64_t rank) {
  const int64_t offset = chooser_.ChooseBool("negative axes") ? rank : 0;
  Ints axes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (chooser_.ChooseBool(MakeAxisName("axes", axis))) axes.push_back(axis - offset);
  }
  return axes.empty() ? Ints{rank - 1 - offset} : axes;
}

}  // namespace verifyop::core::sweep
