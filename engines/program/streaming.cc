#include "engines/program/streaming.h"

#include <omp.h>

#include <algorithm>
#include <ranges>

#include "engines/ops/matmul.h"
#include "engines/ops/quantized_blocks.h"
#include "engines/ops/row_wise.h"
#include "engines/program/narrowing.h"
#include "engines/program/row_tiles.h"

namespace verifyop::core {
namespace {

bool StartsStream(const ProgramStep& step, int64_t min_element_count) {
  const MatMul* matmul = GetPlainMatMul(step.primitive.get());
  return matmul != nullptr && IsFloat(step.result.dtype) &&
         step.result.size() >= min_element_count &&
         step.result.size() / 2 >=
             ElementCount(matmul->params().x) + ElementCount(matmul->params().w);
}

// Returns whether reading a row of the result of `primitive` reads about one row of each input.
bool ReadsFewRows(const Primitive& primitive) {
  return primitive.fan_in() <= 3 || dynamic_cast<const RowWisePrimitive*>(&primitive) != nullptr;
}

// Also streams each large operand that only streamed elementwise steps read.
void StreamMasks(const Program& program, int64_t min_element_count, std::vector<bool> is_needed,
                 std::vector<bool>& is_streamed) {
  std::vector<bool> feeds_stream(is_streamed.size());
  for (const ProgramStep& step : program.steps() | std::views::reverse) {
    const int index = step.result.step;
    const bool keeps_rows = step.primitive == nullptr || step.primitive->is_reshape() ||
                            step.primitive->is_elementwise();
    if (keeps_rows && feeds_stream[index] && !is_needed[index] &&
        step.result.size() >= min_element_count)
      is_streamed[index] = true;
    for (const int input : step.inputs) {
      if (input >= 0) (is_streamed[index] && keeps_rows ? feeds_stream : is_needed)[input] = true;
    }
  }
}

// Returns, for each step, whether it is between two matrix products that a stream can join.
std::vector<bool> FindStreamedScores(const Program& program, int64_t min_element_count,
                                     const std::vector<bool>& is_needed) {
  std::vector<bool> is_streamed(is_needed.size());
  for (const ProgramStep& step : program.steps()) {
    const int index = step.result.step;
    const auto reads_stream = [&](int input) { return input >= 0 && is_streamed[input]; };
    bool can_stream = true;
    if (std::ranges::none_of(step.inputs, reads_stream)) {
      is_streamed[index] = StartsStream(step, min_element_count);
    } else if (GetPlainMatMul(step.primitive.get()) == nullptr || !IsFloat(step.result.dtype) ||
               reads_stream(step.inputs[1])) {
      is_streamed[index] = true;
      can_stream = ReadsFewRows(*step.primitive);
    }
    if (!can_stream || (is_streamed[index] && is_needed[index]))
      return std::vector<bool>(is_needed.size());
  }
  if (std::ranges::contains(is_streamed, true))
    StreamMasks(program, min_element_count, is_needed, is_streamed);
  return is_streamed;
}

// Streams large block-quantized weights that only one matrix product reads, row by row. Each row
// tile would unpack them again, so the product must have none.
void StreamWeights(const Program& program, int64_t min_element_count, std::vector<int> use_counts,
                   std::vector<bool>& is_streamed) {
  const std::vector<ProgramStep>& steps = program.steps();
  for (const ProgramStep& step : steps) {
    for (const int input : step.inputs) {
      if (input >= 0) ++use_counts[input];
    }
  }
  for (const ProgramStep& product : steps) {
    const auto* matmul = dynamic_cast<const MatMul*>(product.primitive.get());
    if (matmul == nullptr || !matmul->params().transpose_w || is_streamed[product.result.step] ||
        is_streamed[product.inputs[0]] || ElementCount(matmul->params().w) < min_element_count)
      continue;
    std::vector<int> chain = {product.inputs[1]};
    while (steps[chain.back()].primitive != nullptr && steps[chain.back()].primitive->is_reshape())
      chain.push_back(steps[chain.back()].inputs[0]);
    if (UnpacksBlocks(steps[chain.back()]) &&
        std::ranges::all_of(chain, [&](int index) { return use_counts[index] == 1; })) {
      for (const int index : chain) is_streamed[index] = true;
    }
  }
}

}  // namespace

void MarkStreamedSteps(Program& program, const std::vector<Value>& stored_results,
                       int64_t min_element_count) {
  std::vector<bool> is_needed(program.steps().size());
  for (const Value& result : stored_results) is_needed[result.step] = true;
  std::vector<bool> is_streamed = FindStreamedScores(program, min_element_count, is_needed);
  StreamWeights(program, min_element_count, {is_needed.begin(), is_needed.end()}, is_streamed);
  for (int index = 0; index < std::ssize(is_streamed); ++index)
    program.step(index).is_streamed = is_streamed[index];
}

bool HasStreamedSteps(const Program& program) {
  return std::ranges::any_of(program.steps(), &ProgramStep::is_streamed);
}

bool HasRowTiles(const Program& program) {
  return std::ranges::any_of(program.steps(),
                             [&](const ProgramStep& step) { return EndsStream(program, step); });
}

bool UnpacksBlocks(const ProgramStep& step) {
  return dynamic_cast<const UnpackBlocks*>(step.primitive.get()) != nullptr;
}

bool EndsStream(const Program& program, const ProgramStep& step) {
  return !step.is_streamed && IsFloat(step.result.dtype) && step.inputs.size() >= 2 &&
         step.inputs[0] >= 0 && program.steps()[step.inputs[0]].is_streamed &&
         GetPlainMatMul(step.primitive.get()) != nullptr;
}

int64_t CountResidentElements(const ProgramStep& step) {
  if (!step.is_streamed || step.result.rank() == 0) return step.result.size();
  const int64_t tile_size = std::max(kRowTileElementCount, step.result.shape.back());
  return std::min(step.result.size() / omp_get_max_threads(), tile_size) * omp_get_max_threads();
}

}  // namespace verifyop::core
