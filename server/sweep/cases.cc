#include "server/sweep/cases.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engines/program/run.h"
#include "server/sweep/case_builder.h"
#include "server/sweep/generators/generators.h"
#include "server/sweep/onnx_model.h"
#include "server/verify/lower_request.h"
#include "server/verify/resources.h"

namespace verifyop::core::sweep {
namespace {

constexpr int kMaxAttempts = 60;
// Limits a case to what a phone runs without noticeable delay.
constexpr RequestCost kMaxCaseCost = {.bytes = 96 << 20, .operations = 5e7};
constexpr RequestCost kMaxTemplateCost = {.bytes = 512 << 20, .operations = 2e10};

// `kSizeClasses` and `kDistributionKinds` have coprime lengths, so every combination occurs.
enum class SizeClass : uint8_t { kSmall, kBoundary, kAbove1024, kAbove65536 };
constexpr std::array kSizeClasses = {
    SizeClass::kSmall, SizeClass::kSmall,    SizeClass::kBoundary,  SizeClass::kAbove1024,
    SizeClass::kSmall, SizeClass::kBoundary, SizeClass::kAbove1024, SizeClass::kAbove65536};
constexpr std::array kDistributionKinds = {
    DistributionKind::kUniform,  DistributionKind::kIntegers, DistributionKind::kLarge,
    DistributionKind::kIntegers, DistributionKind::kUniform,  DistributionKind::kTiny,
    DistributionKind::kCounting, DistributionKind::kUniform,  DistributionKind::kOffset};

// A template has few cases, so the most revealing distributions come first.
constexpr std::array kTemplateDistributionKinds = {
    DistributionKind::kUniform,  DistributionKind::kIntegers, DistributionKind::kTiny,
    DistributionKind::kCounting, DistributionKind::kLarge,    DistributionKind::kOffset};

// Sizes near the widths of vectors, tiles and thread groups.
constexpr std::array kBoundarySizes = {15, 16,  17,  23,  31,  32,  33,  47,  63, 64,
                                       65, 100, 127, 128, 129, 255, 256, 257, 511};

FloatFormat GetOperandFormat(const SweepTarget& target) {
  return GetCoarserFormat(GetArithmeticModel(target.precision).factors,
                          GetFloatFormat(target.dtype));
}

FloatFormat GetResultFormat(const SweepTarget& target) {
  return GetCoarserFormat(GetArithmeticModel(target.precision).values,
                          GetFloatFormat(target.dtype));
}

std::vector<Tensor> MakeLazyInputs(const CaseSpec& case_spec) {
  std::vector<Tensor> inputs;
  inputs.reserve(case_spec.operands.size());
  for (const OperandSpec& operand : case_spec.operands)
    inputs.push_back(MakeLazyInput(operand, inputs.size(), case_spec.distribution));
  return inputs;
}

// Fills `case_spec` from the choices of `chooser`, without validating it. Returns a tensor with no
// values for each output, or nullopt if the generator rejects the choices.
std::optional<std::vector<RequestTensor>> ChooseCaseSpec(const SweepTarget& target, int case_index,
                                                         ChoiceSource& chooser,
                                                         CaseSpec& case_spec) {
  std::vector<RequestTensor> outputs;
  if (target.case_template != nullptr) {
    CaseTemplate varied = VaryTemplate(*target.case_template, target.def, chooser);
    case_spec = {.spec = std::move(varied.spec),
                 .operands = std::move(varied.operands),
                 .output_quantization = std::move(varied.output_quantization),
                 .is_reduced = std::ranges::any_of(chooser.choices(), [](const Choice& choice) {
                   return choice.value != choice.max_value;
                 })};
    // Only a quantized output takes its dtype from the request.
    for (const Tensor& output : varied.outputs)
      outputs.push_back({case_spec.output_quantization.present() ? output : Tensor()});
  } else {
    CaseBuilder builder(target, chooser);
    if (!RunCaseGenerator(builder)) return std::nullopt;
    case_spec = {.spec = {target.dialect, target.def.name, builder.attributes(), target.opset},
                 .operands = std::move(builder.operands()),
                 .output_quantization = builder.output_quantization()};
    outputs.resize(builder.output_count());
  }
  case_spec.distribution = ChooseDistribution(chooser, GetOperandFormat(target));
  case_spec.distribution.seed = MixSeed(target.seed, case_index);
  case_spec.choices = chooser.choices();
  return outputs;
}

bool ExceedsSizeLimits(const SweepTarget& target, double input_bytes, double output_bytes,
                       const RequestCost& cost) {
  const bool is_template = target.case_template != nullptr;
  const RequestCost& max_cost = is_template ? kMaxTemplateCost : kMaxCaseCost;
  return cost.bytes > max_cost.bytes || cost.operations > max_cost.operations ||
         (is_template
              ? std::max({input_bytes, output_bytes, cost.result_bytes}) > kMaxTemplateTensorBytes
              : input_bytes + output_bytes > kMaxCaseTensorBytes);
}

// Whether a copy in `program` has no unique result, as when an index is out of range.
bool HasUndefinedCopy(const Program& program) {
  std::vector<Tensor> values;
  values.reserve(program.steps().size());
  for (const ProgramStep& step : program.steps()) {
    if (step.primitive == nullptr) {
      values.push_back(step.input_tensor);
      continue;
    }
    std::vector<Tensor> inputs = step.SelectInputs(values);
    if (step.primitive->is_copy() && !step.primitive->HasUniqueResult(inputs)) return true;
    values.push_back(ComputeReferenceLazily(step.primitive, std::move(inputs)));
  }
  return false;
}

// Whether `operand` of a template holds fractions under every distribution.
bool HasFixedFractions(const OperandSpec& operand) {
  return IsFloat(operand.dtype) &&
         (operand.fill == FillKind::kLiteral || operand.fill == FillKind::kScales);
}

enum class BuildStatus : uint8_t { kOk, kInvalid, kTooLarge };

// Builds `case_spec` from the choices of `chooser`. Lowering rejects invalid cases, so a generator
// may occasionally produce one.
BuildStatus BuildCase(const SweepTarget& target, int case_index, ChoiceSource chooser,
                      CaseSpec& case_spec) {
  std::optional<std::vector<RequestTensor>> outputs =
      ChooseCaseSpec(target, case_index, chooser, case_spec);
  if (!outputs) return BuildStatus::kInvalid;

  double input_bytes = 0;
  for (const OperandSpec& operand : case_spec.operands) {
    if (!IsValidShape(operand.shape)) return BuildStatus::kInvalid;
    input_bytes += static_cast<double>(ElementCount(operand.shape) * SizeOf(operand.dtype));
  }
  if (ExceedsSizeLimits(target, input_bytes, 0, {})) return BuildStatus::kTooLarge;
  const std::vector<Tensor> inputs = MakeLazyInputs(case_spec);
  const Request request = MakeCheckRequest(target, case_spec, inputs, *std::move(outputs));
  const absl::StatusOr<LoweredRequest> lowered = LowerRequest(request);
  // An ambiguous spec has several valid outputs, so it cannot reveal a fault.
  if (!lowered.ok() || lowered->ambiguity) return BuildStatus::kInvalid;
  double output_bytes = 0;
  for (const Value& output : lowered->nodes.back().outputs) {
    if (output.size() == 0) return BuildStatus::kInvalid;
    output_bytes += static_cast<double>(
        case_spec.outputs.emplace_back(Tensor::MakePlaceholder(output.dtype, output.shape))
            .bytes());
  }
  if (ExceedsSizeLimits(target, input_bytes, output_bytes, EstimateRequestCost(*lowered)))
    return BuildStatus::kTooLarge;

  const bool is_template = target.case_template != nullptr;
  if (case_spec.is_reduced && HasUndefinedCopy(lowered->program)) return BuildStatus::kInvalid;
  if (target.dialect == "onnx" &&
      !IsValidOnnxCase(case_spec.spec, case_spec.operands, inputs, case_spec.outputs))
    return BuildStatus::kInvalid;

  if (!is_template && case_spec.outputs[0].dtype() != DType::kI8)
    case_spec.output_quantization = {};
  case_spec.has_convolution =
      std::ranges::any_of(lowered->program.steps(), [](const ProgramStep& step) {
        return step.primitive != nullptr && step.primitive->name().starts_with("conv");
      });
  if (case_spec.distribution.kind <= DistributionKind::kIntegers &&
      !(is_template && std::ranges::any_of(case_spec.operands, HasFixedFractions)))
    case_spec.distribution.exact_range =
        ComputeExactRange(lowered->program, request.inputs.size(), GetResultFormat(target));
  return BuildStatus::kOk;
}

// Sets the size choice at `size_index` (modulo their count) to a value of `size_class`. Returns the
// choice's name, or "" if none was changed.
std::string EnlargeSize(const Choices& choices, SizeClass size_class, uint64_t size_index,
                        uint64_t seed, ChoiceValues& choice_values) {
  std::vector<std::string> size_names;
  for (const Choice& choice : choices) {
    if (choice.kind == Choice::Kind::kSize) size_names.push_back(choice.name);
  }
  if (size_names.empty() || size_class == SizeClass::kSmall) return "";
  const auto pick_boundary_size = [&](uint64_t index) {
    return kBoundarySizes[MixSeed(seed, index) % kBoundarySizes.size()];
  };
  const std::string& name = size_names[size_index % size_names.size()];
  if (size_class == SizeClass::kBoundary) {
    choice_values[size_names[MixSeed(seed, 0) % size_names.size()]] = pick_boundary_size(1);
    choice_values[name] = pick_boundary_size(2);
  } else {
    choice_values[name] = (size_class == SizeClass::kAbove1024 ? 1025 : 65537) +
                          static_cast<int64_t>(MixSeed(seed, 3) % 70);
  }
  return name;
}

// Halves the largest size choice other than `excluded_name`. Returns false if all are 1.
bool HalveLargestSize(const Choices& choices, const std::string& excluded_name,
                      ChoiceValues& choice_values) {
  const auto reducible_size = [&](const Choice& choice) {
    return choice.kind == Choice::Kind::kSize && choice.name != excluded_name ? choice.value : 0;
  };
  const Choice& largest = *std::ranges::max_element(choices, {}, reducible_size);
  if (reducible_size(largest) <= 1) return false;
  choice_values[largest.name] = largest.value / 2;
  return true;
}

// Returns the case with the template's attributes, and with its sizes unless they are too large.
std::optional<CaseSpec> GenerateTemplateCase(const SweepTarget& target, int case_index) {
  ChoiceValues choice_values;
  ChoiceSource lister(choice_values);
  VaryTemplate(*target.case_template, target.def, lister);
  for (const Choice& choice : lister.choices()) choice_values[choice.name] = choice.max_value;
  choice_values[std::string(kDistributionChoice)] =
      static_cast<int64_t>(kTemplateDistributionKinds[(case_index - target.first_case_index) %
                                                      kTemplateDistributionKinds.size()]);
  choice_values[std::string(kExponentChoice)] =
      static_cast<int64_t>(3 + MixSeed(target.seed, case_index) % 4);
  CaseSpec case_spec;
  BuildStatus status = BuildCase(target, case_index, ChoiceSource(choice_values), case_spec);
  const bool is_too_large = status == BuildStatus::kTooLarge;
  while (is_too_large && status != BuildStatus::kOk &&
         HalveLargestSize(case_spec.choices, "", choice_values))
    status = BuildCase(target, case_index, ChoiceSource(choice_values), case_spec);
  return status == BuildStatus::kOk ? std::optional(std::move(case_spec)) : std::nullopt;
}

}  // namespace

std::optional<CaseSpec> GenerateCase(const SweepTarget& target, int case_index) {
  if (target.case_template != nullptr) return GenerateTemplateCase(target, case_index);
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    const uint64_t seed = MixSeed(MixSeed(~target.seed, case_index), attempt);
    CaseSpec case_spec;
    if (BuildCase(target, case_index, ChoiceSource(seed), case_spec) == BuildStatus::kInvalid)
      continue;

    ChoiceValues choice_values = GetChoiceValues(case_spec.choices);
    choice_values[std::string(kDistributionChoice)] =
        static_cast<int64_t>(kDistributionKinds[case_index % kDistributionKinds.size()]);
    choice_values[std::string(kExponentChoice)] = static_cast<int64_t>(3 + MixSeed(seed, 4) % 12);
    // Some operators have sizes that cannot be large.
    const SizeClass size_class = attempt < kMaxAttempts / 2
                                     ? kSizeClasses[case_index % kSizeClasses.size()]
                                     : SizeClass::kSmall;
    const std::string enlarged_name =
        EnlargeSize(case_spec.choices, size_class,
                    case_index / kSizeClasses.size() + case_index % kSizeClasses.size() + attempt,
                    seed, choice_values);
    BuildStatus status = BuildCase(target, case_index, ChoiceSource(choice_values), case_spec);
    while (status == BuildStatus::kTooLarge &&
           HalveLargestSize(case_spec.choices, enlarged_name, choice_values))
      status = BuildCase(target, case_index, ChoiceSource(choice_values), case_spec);
    if (status == BuildStatus::kOk) return case_spec;
  }
  return std::nullopt;
}

std::optional<CaseSpec> RebuildCase(const SweepTarget& target, int case_index,
                                    const ChoiceValues& choice_values) {
  CaseSpec case_spec;
  if (BuildCase(target, case_index, ChoiceSource(choice_values), case_spec) != BuildStatus::kOk)
    return std::nullopt;
  return case_spec;
}

Program LowerSampleCase(const SweepTarget& target) {
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    ChoiceSource chooser(MixSeed(target.seed, attempt));
    CaseSpec case_spec;
    const auto outputs = ChooseCaseSpec(target, 0, chooser, case_spec);
    if (!outputs || !std::ranges::all_of(case_spec.operands, IsValidShape, &OperandSpec::shape))
      continue;
    absl::StatusOr<LoweredRequest> lowered =
        LowerRequest(MakeCheckRequest(target, case_spec, MakeLazyInputs(case_spec), *outputs));
    if (lowered.ok()) return std::move(lowered->program);
  }
  return {};
}

std::vector<Tensor> MaterializeInputs(const CaseSpec& case_spec) {
  std::vector<Tensor> inputs = MakeLazyInputs(case_spec);
  for (Tensor& input : inputs) {
    if (input.present()) input = input.ToStored();
  }
  return inputs;
}

Request MakeCheckRequest(const SweepTarget& target, const CaseSpec& case_spec, TensorSpan inputs,
                         std::vector<RequestTensor> actual) {
  std::vector<RequestTensor> request_inputs;
  for (const Tensor& input : inputs) {
    const OperandSpec& operand = case_spec.operands[request_inputs.size()];
    request_inputs.push_back({.tensor = input,
                              .quantization = operand.quantization,
                              .is_complex = IsComplex(operand.dtype)});
  }
  Request request = MakeOpRequest(case_spec.spec, std::move(request_inputs));
  request.actual = std::move(actual);
  for (RequestTensor& output : request.actual) output.quantization = case_spec.output_quantization;
  request.precision = target.precision;
  request.approximations = target.approximations;
  return request;
}

std::string FormatCase(const CaseSpec& case_spec) {
  std::vector<std::string> parts;
  for (const OperandSpec& operand : case_spec.operands) {
    if (operand.fill == FillKind::kLiteral) {
      parts.push_back(operand.shape.empty() ? ToString(operand.literal[0])
                                            : ToString(Attribute(operand.literal)));
    } else {
      parts.push_back(operand.fill == FillKind::kAbsent
                          ? "none"
                          : absl::StrCat(Name(operand.dtype), verifyop::ToString(operand.shape)));
    }
  }
  for (const auto& [name, value] : case_spec.spec.attributes)
    parts.push_back(absl::StrCat(name, "=", ToString(value)));
  return absl::StrCat(case_spec.spec.op, "(", absl::StrJoin(parts, ", "), ")");
}

}  // namespace verifyop::core::sweep
