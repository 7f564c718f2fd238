#include "server/dialects/lowering.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "engines/ops/gather.h"
#include "engines/ops/reinterpret.h"
#include "server/dialects/dialects.h"
#include "server/dialects/steps/complex.h"

namespace verifyop::core {
namespace {

constexpr int64_t kMaxAttributeSize = int64_t{1} << 40;
constexpr int64_t kMaxParameterElements = 4096;

std::string FormatSizeRange(int64_t min_value) {
  return absl::StrCat("from ", min_value, " to 2^40");
}

absl::Status CheckInputs(const OpDef& op, const LoweringContext& context) {
  const std::vector<Value>& inputs = context.inputs;
  const bool variadic = !op.inputs.empty() && op.inputs.back().ends_with("...");
  const auto signature = [&] { return absl::StrCat("(", absl::StrJoin(op.inputs, ", "), ")"); };
  if (!variadic && inputs.size() > op.inputs.size()) {
    return InvalidArgumentError("inputs has ", inputs.size(), " tensors, but the operator takes ",
                                signature());
  }
  for (size_t i = 0; i < std::max(inputs.size(), op.inputs.size()); ++i) {
    const bool optional = op.inputs[std::min(i, op.inputs.size() - 1)].contains('?');
    if (!optional && (i >= inputs.size() || !inputs[i].present())) {
      return InvalidArgumentError("inputs[", i, "] (", op.GetInputName(i),
                                  ") is missing: the operator takes ", signature());
    }
  }
  if (!op.supports_quantization &&
      (std::ranges::any_of(context.input_quantization, &Quantization::present) ||
       std::ranges::any_of(context.output_quantization, &Quantization::present))) {
    return UnimplementedError("a tensor has quantization, which this operator does not take");
  }
  return absl::OkStatus();
}

// Returns whether `op` reads the values of a complex input.
bool ReadsComplexInput(const OpDef& op, const LoweringContext& context) {
  for (int i = 0; i < std::ssize(context.inputs); ++i) {
    if (IsComplex(context.inputs[i].dtype) && !std::ranges::contains(op.shape_only_inputs, i))
      return true;
  }
  return false;
}

// Primitives compute in real numbers, and only an elementwise cast rounds to a mini-float.
absl::Status CheckStepDTypes(const Primitive& primitive, const std::vector<Value>& inputs,
                             DType dtype) {
  if (IsComplex(dtype) || std::ranges::any_of(inputs, IsComplex, &Value::dtype))
    return UnimplementedError("a tensor is complex, which this operator does not take");
  if (IsMiniFloat(dtype) && !primitive.is_copy() && !primitive.is_elementwise() &&
      dynamic_cast<const Scatter*>(&primitive) == nullptr &&
      dynamic_cast<const Reinterpret*>(&primitive) == nullptr)
    return UnimplementedError(primitive.name(), " cannot compute in ", Name(dtype));
  return absl::OkStatus();
}

absl::Status ValidateAndLower(LoweredOp& result, const Attributes& attributes,
                              const LoweringContext& context, Program& program) {
  ABSL_ASSIGN_OR_RETURN(result.spec.attributes, ResolveAttributes(*result.def, attributes));
  ABSL_RETURN_IF_ERROR(CheckInputs(*result.def, context));
  OpLowering lowering(context, program, result);
  const OpDef& def = *result.def;
  ABSL_ASSIGN_OR_RETURN(OpOutputs outputs, !def.supports_complex && ReadsComplexInput(def, context)
                                               ? LowerComplexMovement(lowering, def)
                                               : def.lower(lowering));
  result.outputs = std::move(outputs.values);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LoweredOp> LowerOp(const OpSpec& spec, const LoweringContext& context,
                                  Program& program) {
  LoweredOp result = {.spec = {.dialect = spec.dialect, .op = spec.op}};
  ABSL_ASSIGN_OR_RETURN(result.dialect, FindDialect(spec.dialect));
  result.spec.opset = spec.opset != 0 ? spec.opset : result.dialect->max_opset;
  ABSL_ASSIGN_OR_RETURN(result.def, FindOp(*result.dialect, spec.op, result.spec.opset));
  const absl::Status status = ValidateAndLower(result, spec.attributes, context, program);
  if (!status.ok())
    return absl::Status(status.code(),
                        absl::StrCat(spec.dialect, " ", spec.op, ": ", status.message()));
  return result;
}

const Value& OpLowering::input(size_t index) const {
  static const Value kAbsent;
  return index < context_.inputs.size() ? context_.inputs[index] : kAbsent;
}

const Tensor& OpLowering::GetDeviceOutput(size_t index) const {
  static const Tensor kAbsent;
  return index < context_.device_outputs.size() ? context_.device_outputs[index] : kAbsent;
}

std::string OpLowering::DescribeInput(size_t index) const {
  return absl::StrCat("inputs[", index, "] (", result_.def->GetInputName(index), ") of shape ",
                      ToString(input(index).shape));
}

absl::StatusOr<Floats> OpLowering::ReadInputFloats(size_t index) {
  if (!input(index).present())
    return InvalidArgumentError("inputs[", index, "] (", result_.def->GetInputName(index),
                                ") is missing");
  if (IsComplex(input(index).dtype))
    return InvalidArgumentError(DescribeInput(index), " is a parameter, and must not be complex");
  if (input(index).size() > kMaxParameterElements) {
    return InvalidArgumentError(DescribeInput(index), " is a parameter, and may have ",
                                kMaxParameterElements, " elements at most");
  }
  Tensor tensor = program_.steps()[input(index).step].input_tensor;
  if (!tensor.present() && context_.evaluate) {
    tensor = context_.evaluate(input(index));
    if (!tensor.present()) {
      return UnimplementedError(
          DescribeInput(index),
          " is a parameter that is computed from data, so its values are needed");
    }
  }
  if (!tensor.has_values())
    return InvalidArgumentError(DescribeInput(index),
                                " is a parameter, so its values must come with the spec");
  result_.parameter_inputs.push_back(static_cast<int>(index));
  return tensor.ToVector();
}

absl::StatusOr<Ints> OpLowering::ReadInputInts(size_t index) {
  ABSL_ASSIGN_OR_RETURN(const Floats values, ReadInputFloats(index));
  if (std::ranges::any_of(values, [](double value) { return value != std::trunc(value); })) {
    return InvalidArgumentError(DescribeInput(index), " must hold integers, not ",
                                ToString(Attribute(values)));
  }
  // Frameworks write the largest int64 for "to the end". As a double it is out of range, so clamp.
  constexpr double kMaxMagnitude = 0x1p62;
  Ints ints;
  for (const double value : values)
    ints.push_back(static_cast<int64_t>(std::clamp(value, -kMaxMagnitude, kMaxMagnitude)));
  return ints;
}

absl::StatusOr<double> OpLowering::ReadInputFloat(size_t index) {
  ABSL_ASSIGN_OR_RETURN(const Floats values, ReadInputFloats(index));
  if (values.size() != 1)
    return InvalidArgumentError(DescribeInput(index), " must have exactly one element");
  return values[0];
}

absl::StatusOr<int64_t> OpLowering::ReadInputInt(size_t index) {
  ABSL_ASSIGN_OR_RETURN(const Ints values, ReadInputInts(index));
  if (values.size() != 1)
    return InvalidArgumentError(DescribeInput(index), " must have exactly one element");
  return values[0];
}

absl::StatusOr<Tensor> OpLowering::ReadData(const Value& value) {
  const ProgramStep* step = &program_.steps()[value.step];
  while (step->primitive != nullptr && step->primitive->is_reshape())
    step = &program_.steps()[step->inputs[0]];
  Tensor tensor = step->input_tensor;
  if (!tensor.present() && context_.evaluate) tensor = context_.evaluate(value);
  if (!tensor.present()) {
    return UnimplementedError("a computed tensor of shape ", ToString(value.shape),
                              " determines the output's shape, so its values are needed");
  }
  // An empty tensor may still have a long axis.
  const bool is_large = value.size() > 2 * kMaxParameterElements ||
                        std::ranges::any_of(value.shape, [](int64_t size) {
                          return size > 2 * kMaxParameterElements;
                        });
  if (tensor.has_values() && !(context_.defers_data && is_large))
    return tensor.WithShape(value.shape);
  result_.is_provisional = true;
  return Tensor();
}

std::vector<std::string> OpLowering::GetStringList(std::string_view name) const {
  return absl::StrSplit(std::get<JsonAttribute>(GetAttribute(name)).text,
                        absl::ByAnyChar("[]\", \n"), absl::SkipEmpty());
}

Ints OpLowering::GetIntList(std::string_view name) const {
  const auto* scalar = std::get_if<int64_t>(&GetAttribute(name));
  return scalar != nullptr ? Ints{*scalar} : std::get<Ints>(GetAttribute(name));
}

bool OpLowering::AttributeEquals(std::string_view name, std::string_view choice) const {
  const auto* text = HasAttribute(name) ? std::get_if<std::string>(&GetAttribute(name)) : nullptr;
  return text != nullptr && *text == choice;
}

absl::StatusOr<int64_t> OpLowering::GetSize(std::string_view name, int64_t min_value) const {
  if (GetInt(name) < min_value || GetInt(name) > kMaxAttributeSize)
    return InvalidAttributeError(name, "it must be " + FormatSizeRange(min_value));
  return GetInt(name);
}

absl::StatusOr<Ints> OpLowering::ResolvePerAxis(std::string_view name, size_t count,
                                                int64_t min_value) {
  Ints values = GetIntList(name);
  if (std::holds_alternative<int64_t>(GetAttribute(name)) ||
      (values.size() == 1 && result_.dialect->broadcasts_single_element_lists)) {
    values = Ints(count, values[0]);
  }
  if (values.size() != count)
    return InvalidAttributeError(name, absl::StrCat("these inputs need ", count, " values"));
  if (std::ranges::any_of(
          values, [&](int64_t value) { return value < min_value || value > kMaxAttributeSize; })) {
    return InvalidAttributeError(name, "each value must be " + FormatSizeRange(min_value));
  }
  result_.spec.attributes.find(name)->second = values;
  return values;
}

absl::StatusOr<int64_t> OpLowering::GetAxis(std::string_view name, int64_t rank) const {
  const int64_t axis = GetInt(name);
  if (axis < -rank || axis >= rank)
    return InvalidAttributeError(name, absl::StrCat("there are ", rank, " axes"));
  return axis < 0 ? axis + rank : axis;
}

absl::Status OpLowering::InvalidAttributeError(std::string_view name,
                                               std::string_view reason) const {
  return InvalidArgumentError("attributes.", name, " is ", ToString(GetAttribute(name)), ": ",
                              reason);
}

absl::StatusOr<Value> OpLowering::AddStep(absl::StatusOr<PrimitivePtr> primitive,
                                          const std::vector<Value>& inputs,
                                          std::optional<DType> dtype) {
  ABSL_RETURN_IF_ERROR(primitive.status());
  if (!dtype) dtype = inputs[0].dtype;
  ABSL_RETURN_IF_ERROR(CheckStepDTypes(**primitive, inputs, *dtype));
  ABSL_ASSIGN_OR_RETURN(Value result, program_.AddStep(*std::move(primitive), inputs, *dtype));
  program_.step(result.step).factor_format = factor_format_;
  program_.step(result.step).sum_format = sum_format_;
  return result;
}

absl::StatusOr<std::vector<Value>> OpLowering::AddOp(std::string_view name,
                                                     std::vector<Value> inputs,
                                                     const std::optional<Attributes>& attributes) {
  const Dialect& dialect = *result_.dialect;
  LoweredOp nested = {.dialect = &dialect, .spec = {.opset = dialect.max_opset}};
  ABSL_ASSIGN_OR_RETURN(nested.def, FindOp(dialect, name, dialect.max_opset));
  Attributes requested = attributes.value_or(result_.spec.attributes);
  std::erase_if(requested, [&](const auto& entry) {
    return !attributes &&
           !std::ranges::contains(nested.def->attributes, entry.first, &AttributeDef::name);
  });
  LoweringContext context = {
      .inputs = std::move(inputs), .fused = context_.fused, .evaluate = context_.evaluate};
  context.input_quantization.resize(context.inputs.size());
  ABSL_RETURN_IF_ERROR(ValidateAndLower(nested, requested, context, program_));
  result_.derived.merge(nested.derived);
  if (!attributes) {
    // Diagnosis varies the lists that ResolvePerAxis() has expanded.
    for (const auto& [key, value] : requested)
      result_.spec.attributes[key] = nested.spec.attributes[key];
  }
  return std::move(nested.outputs);
}

void OpLowering::SetDerivedAttribute(std::string name, Attribute value) {
  result_.derived.insert_or_assign(std::move(name), std::move(value));
}

size_t OpLowering::SelectInterpretation(SpecAmbiguity ambiguity) {
  const size_t selected_index =
      std::min<size_t>(context_.interpretation_index, ambiguity.interpretations.size() - 1);
  if (ambiguity.interpretations.size() > 1) result_.ambiguity = std::move(ambiguity);
  return selected_index;
}

}  // namespace verifyop::core
