// The part of a program that computes a box of one step's result.

#ifndef VERIFYOP_ENGINES_PROGRAM_PROGRAM_PART_H_
#define VERIFYOP_ENGINES_PROGRAM_PROGRAM_PART_H_

#include <cstdint>
#include <map>
#include <vector>

#include "engines/program/program.h"
#include "engines/program/tensor_box.h"

namespace verifyop::core {

// Which of the earlier steps a part computes, where they can be narrowed. The others are its
// inputs.
enum class PartScope : uint8_t {
  kAllSteps,
  kStreamedSteps,
  // Also rewrites each scaled matrix product as a product with a scaled first operand, which is far
  // smaller. The result is equal up to rounding.
  kStreamedStepsWithFoldedScales,
};

struct ProgramPart {
  // The inputs of the part are placeholders until BindInputs().
  static ProgramPart Make(const Program& whole, int step, const TensorBox& box, PartScope scope);

  // Returns what the part's input `step` holds of its entry in `by_original_step`.
  Tensor SelectInput(int step, TensorSpan by_original_step) const {
    return input_boxes.at(step).Select(by_original_step[original_steps[step]]);
  }
  void BindInputs(TensorSpan by_original_step);

  Program program;                       // Its last step has the box.
  std::vector<int> original_steps;       // For each step, the one that it derives from.
  std::map<int, TensorBox> input_boxes;  // By step.
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_PROGRAM_PART_H_
