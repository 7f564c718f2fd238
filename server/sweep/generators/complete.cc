// Chooses the arguments that no generator has assigned.

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "server/sweep/generators/generators.h"

namespace verifyop::core::sweep {
namespace {

// These attributes select training, another dtype or an alternative form, or take values that no
// dialect table lists.
constexpr NamePatterns kDefaultOnlyAttributes =
    "training_mode spatial renorm dropout_p max_norm keras_version quantization_config "
    "weights_format Truncate crop_to_aspect_ratio pad_to_aspect_ratio use_gate";

constexpr NamePatterns kAxisListArguments = "axes axis dim dims";

struct ArgumentRange {
  NamePatterns attributes;
  int64_t min_value;
  int64_t max_value;
};
constexpr auto kArgumentRanges = std::to_array<ArgumentRange>({
    {"size n", 1, 5},
    {"depth_radius radius n_past lower upper num_lower num_upper", 0, 3},
    {"diagonal k", 0, 3},
    {"p", 1, 2},
    {"decimals interpolation_mode padding_mode", 0, 2},
    {"num_bits", 4, 8},
});

// Returns the candidate values of the argument `name`. Each is exact in every float format.
std::vector<Attribute> GetFloatOptions(const std::string& name) {
  if (MatchesAnyPattern(name, "eps*")) return {0x1p-17, 0x1p-10, 0x1p-3};
  if (MatchesAnyPattern(name, "min min_val clip_value_min")) return {-0.5, -2.0};
  if (MatchesAnyPattern(name, "p ord")) return {1.0, 3.0};
  return {0.5, 2.0, 0.25, 1.5};
}

FillKind SelectFillKind(const CaseBuilder& builder, const std::string& input, size_t index) {
  if (MatchesAnyPattern(input, "cond condition mask") ||
      builder.MatchesOp("logical* and or xor not all any reduceall reduceany"))
    return FillKind::kBooleans;
  if (builder.MatchesOp(index == 0 ? "log log1p *sqrt inverse reciprocal reducelogsum pow"
                                   : "*div divnonan *mod floordivide remainder"))
    return FillKind::kPositive;
  if (builder.MatchesOp("*prod")) return FillKind::kProductFactors;
  return builder.MatchesOp("pow") ? FillKind::kWeights : FillKind::kData;
}

// Returns `shape`, or a shape that broadcasts to it.
Shape MaybeBroadcast(ChoiceSource& chooser, Shape shape, const std::string& input) {
  const std::string name = "broadcast " + input;
  if (!chooser.ChooseBool(name)) return shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!chooser.ChooseBool(MakeAxisName(input + " spans", axis))) shape[axis] = 1;
  }
  if (chooser.ChooseBool(input + " has fewer axes"))
    shape.erase(shape.begin(), std::ranges::find_if(shape, [](int64_t size) { return size > 1; }));
  return shape;
}

void CompleteInput(CaseBuilder& builder, size_t index, const Shape& shape) {
  ChoiceSource& chooser = builder.chooser();
  const std::string& declaration = builder.target().def.inputs[index];
  const std::string name(builder.target().def.GetInputName(index));
  const bool optional = declaration.ends_with('?') && !MatchesAnyPattern(name, "other exponent");
  const int64_t rank = std::ssize(shape);
  if (optional && !MatchesAnyPattern(name, "axes min max k")) return;
  if (optional && !chooser.ChooseBool("with " + name)) return;

  const auto* const range =
      std::ranges::find_if(kArgumentRanges, [&](const ArgumentRange& candidate) {
        return MatchesAnyPattern(name, candidate.attributes);
      });
  if (MatchesAnyPattern(name, "axis dimension") && builder.MatchesOp("cumsum arg*")) {
    builder.ChooseAxis(name, rank);
  } else if (MatchesAnyPattern(name, kAxisListArguments)) {
    builder.SetArgument(name, builder.ChooseAxes(rank));
  } else if (MatchesAnyPattern(name, "min max clip_value_m??")) {
    builder.SetArgument(name, chooser.ChooseOption(name, GetFloatOptions(name)));
  } else if (index > 0 && range != kArgumentRanges.end()) {
    builder.SetArgument(name, chooser.ChooseCount(name, range->min_value, range->max_value));
  } else if (declaration.ends_with("...")) {
    const int64_t count = chooser.ChooseCount("inputs", 2, 4);
    for (int64_t i = 0; i < count; ++i) builder.AddRuntimeInput(index + i, shape);
  } else {
    builder.AddRuntimeInput(index, index == 0 ? shape : MaybeBroadcast(chooser, shape, name),
                            SelectFillKind(builder, name, index));
  }
  // PyTorch takes these as a tensor or as a number, not both.
  builder.KeepDefaults(name);
}

void CompleteAttribute(CaseBuilder& builder, const AttributeDef& def, int64_t rank) {
  ChoiceSource& chooser = builder.chooser();
  const auto choose_and_set = [&](std::vector<Attribute> options) {
    if (!def.required) options.insert(options.begin(), def.default_value);
    builder.SetArgument(def.name, chooser.ChooseOption(def.name, options));
  };
  const auto* const range =
      std::ranges::find_if(kArgumentRanges, [&](const ArgumentRange& candidate) {
        return MatchesAnyPattern(def.name, candidate.attributes);
      });
  switch (def.type) {
    case AttributeType::kFlag:
      // PyTorch accepts keepdim only together with dim.
      if (def.name != "keepdim" || builder.attributes().contains("dim"))
        builder.ChooseFlag(def.name);
      break;
    case AttributeType::kString:
      if (MatchesAnyPattern(def.name, "output_type out_type index_type")) {
        choose_and_set({"int32", "int64"});
      } else if (def.required || def.name != "dtype") {
        builder.ChooseEnum(def.name);
      }
      break;
    case AttributeType::kFloat:
    case AttributeType::kFloats:
      choose_and_set(GetFloatOptions(def.name));
      break;
    case AttributeType::kAxis:
      if (def.required || chooser.ChooseBool("with " + def.name))
        builder.SetArgument(def.name, chooser.ChooseCount(def.name, 0, rank - 1) -
                                          (chooser.ChooseBool("negative " + def.name) ? rank : 0));
      break;
    case AttributeType::kInts:
      if (MatchesAnyPattern(def.name, kAxisListArguments) &&
          (def.required || builder.MatchesOp("logsumexp") ||
           chooser.ChooseBool("with " + def.name)))
        builder.SetArgument(def.name, builder.ChooseAxes(rank));
      break;
    case AttributeType::kInt:
      if (range != kArgumentRanges.end())
        builder.SetArgument(def.name,
                            chooser.ChooseCount(def.name, range->min_value, range->max_value));
      break;
    default:
      break;
  }
}

}  // namespace

void CompleteArguments(CaseBuilder& builder) {
  const OpDef& def = builder.target().def;
  const std::vector<OperandSpec>& operands = builder.operands();
  const auto first = std::ranges::find_if(operands, [](const OperandSpec& candidate) {
    return candidate.fill != FillKind::kAbsent && !candidate.constant;
  });
  const Shape shape = first == operands.end() ? builder.ChooseShape() : first->shape;
  for (size_t index = 0; index < def.inputs.size(); ++index) {
    if (!builder.IsAssigned(def.GetInputName(index))) CompleteInput(builder, index, shape);
  }
  for (const AttributeDef& attribute : def.attributes) {
    if (!builder.IsAssigned(attribute.name) &&
        !MatchesAnyPattern(attribute.name, kDefaultOnlyAttributes))
      CompleteAttribute(builder, attribute, std::ssize(shape));
  }
}

}  // namespace verifyop::core::sweep
