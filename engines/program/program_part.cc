#include "engines/program/program_part.h"

#include <compare>
#include <memory>
#include <optional>
#include <utility>

#include "engines/ops/copy.h"
#include "engines/ops/map.h"
#include "engines/program/narrowing.h"

namespace verifyop::core {
namespace {

// Elements of the result of a step. The box may view that result in another shape.
struct StepBox {
  int step = 0;
  TensorBox box;

  std::strong_ordering operator<=>(const StepBox&) const = default;
};

class PartBuilder {
 public:
  PartBuilder(const Program& whole, int last_step, PartScope scope, ProgramPart& part)
      : steps_(whole.steps()), last_step_(last_step), scope_(scope), part_(part) {}

  // Returns a value of the part that has the elements and the sizes of `elements.box`.
  Value AddElements(const StepBox& elements) {
    const StepBox source = SkipReshapes(elements);
    auto added = added_.find(source);
    if (added == added_.end()) added = added_.emplace(source, AddSource(source)).first;
    const Shape& shape = elements.box.sizes;
    if (added->second.shape == shape && added->second.dtype == steps_[elements.step].result.dtype)
      return added->second;
    return AddStep(
        elements.step,
        std::make_shared<StridedView>(shape, DenseStrides(shape), 0, elements.box.size()),
        {added->second});
  }

 private:
  bool IsInScope(int step) const {
    return steps_[step].primitive != nullptr &&
           (scope_ == PartScope::kAllSteps || steps_[step].is_streamed || step == last_step_);
  }

  StepBox SkipReshapes(StepBox elements) const {
    while (IsInScope(elements.step) && steps_[elements.step].primitive->is_reshape())
      elements.step = steps_[elements.step].inputs[0];
    return elements;
  }

  std::optional<NarrowedPrimitive> Narrow(const StepBox& elements) const {
    if (!IsInScope(elements.step)) return std::nullopt;
    const ProgramStep& step = steps_[elements.step];
    const std::optional<TensorBox> box = elements.box.Reshape(step.result.shape);
    if (!box) return std::nullopt;
    if (!box->is_whole()) return NarrowPrimitive(*step.primitive, *box);
    NarrowedPrimitive whole = {step.primitive};
    for (const int input : step.inputs)
      whole.inputs.emplace_back(input < 0 ? Shape() : steps_[input].result.shape);
    return whole;
  }

  Value AddSource(const StepBox& source) {
    std::optional<NarrowedPrimitive> narrowed = Narrow(source);
    if (!narrowed) return AddInput(source);
    if (scope_ == PartScope::kStreamedStepsWithFoldedScales) {
      if (const std::optional<Value> product = AddScaledProduct(source.step, *narrowed))
        return *product;
    }
    return AddStep(source.step, narrowed->primitive, AddOperands(source.step, *narrowed));
  }

  // Returns nullopt unless `scaling`, the narrowed `step`, scales a matrix product.
  std::optional<Value> AddScaledProduct(int step, const NarrowedPrimitive& scaling) {
    const auto* map = dynamic_cast<const Map*>(scaling.primitive.get());
    if (map == nullptr || map->params().function != ElementwiseFunction::kAffine ||
        map->params().beta != 0 || !IsFloat(map->params().dtype))
      return std::nullopt;
    const StepBox source = SkipReshapes({steps_[step].inputs[0], scaling.inputs[0]});
    const std::optional<NarrowedPrimitive> product = Narrow(source);
    if (!product || GetPlainMatMul(product->primitive.get()) == nullptr) return std::nullopt;
    std::vector<Value> factors = AddOperands(source.step, *product);
    MapParams params = map->params();
    params.operands[0].shape = factors[0].shape;
    factors[0] = AddStep(step, *Map::Create(std::move(params)), {factors[0]});
    return AddStep(source.step, product->primitive, factors);
  }

  std::vector<Value> AddOperands(int step, const NarrowedPrimitive& narrowed) {
    std::vector<Value> operands;
    for (const int input : steps_[step].inputs)
      operands.push_back(input < 0 ? Value()
                                   : AddElements({input, narrowed.inputs[operands.size()]}));
    return operands;
  }

  Value AddStep(int original_step, PrimitivePtr primitive, const std::vector<Value>& operands) {
    const ProgramStep& original = steps_[original_step];
    Value result = *part_.program.AddStep(std::move(primitive), operands, original.result.dtype);
    part_.program.step(result.step).factor_format = original.factor_format;
    part_.program.step(result.step).sum_format = original.sum_format;
    part_.original_steps.push_back(original_step);
    return result;
  }

  Value AddInput(const StepBox& source) {
    const ProgramStep& original = steps_[source.step];
    Value input = part_.program.AddInput(
        Tensor::MakePlaceholder(original.result.dtype, source.box.sizes), original.uncertainty);
    part_.original_steps.push_back(source.step);
    part_.input_boxes.emplace(input.step, source.box);
    return input;
  }

  const std::vector<ProgramStep>& steps_;
  int last_step_;
  PartScope scope_;
  ProgramPart& part_;
  std::map<StepBox, Value> added_;
};

}  // namespace

ProgramPart ProgramPart::Make(const Program& whole, int step, const TensorBox& box,
                              PartScope scope) {
  ProgramPart part;
  PartBuilder(whole, step, scope, part).AddElements({step, box});
  return part;
}

void ProgramPart::BindInputs(TensorSpan by_original_step) {
  for (const auto& [step, box] : input_boxes)
    program.step(step).input_tensor = SelectInput(step, by_original_step);
}

}  // namespace verifyop::core
