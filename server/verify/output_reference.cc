#include "server/verify/output_reference.h"

#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace verifyop::core {

OutputReference SelectOutputReference(const ReferencePtr& reference, const LoweredRequest& lowered,
                                      size_t output_index) {
  Value output = lowered.outputs[output_index];
  if (lowered.outputs.size() == 1 || !output.present()) return {reference, output};

  const std::vector<ProgramStep>& steps = reference->program.steps();
  std::map<int, int> new_indices;  // By original step index.
  for (std::vector<int> pending = {output.step}; !pending.empty();) {
    const int index = pending.back();
    pending.pop_back();
    if (index >= 0 && new_indices.emplace(index, 0).second)
      pending.insert(pending.end(), steps[index].inputs.begin(), steps[index].inputs.end());
  }

  ReferenceResult part = {.options = reference->options,
                          .max_overestimate_factor = reference->max_overestimate_factor,
                          .omits_carried_errors = reference->omits_carried_errors};
  for (auto& [index, new_index] : new_indices) {
    // Appends a step, and overwrites it with the renumbered original.
    new_index = part.program.AddInput(reference->values[index]).step;
    ProgramStep& step = part.program.step(new_index) = steps[index];
    step.result.step = new_index;
    for (int& input : step.inputs) input = input < 0 ? input : new_indices.at(input);
    part.values.push_back(reference->values[index]);
    part.term_norms.push_back(reference->term_norms[index]);
  }
  output.step = new_indices.at(output.step);
  return {std::make_shared<const ReferenceResult>(std::move(part)), std::move(output)};
}

}  // namespace verifyop::core
