// Checks that a part of a program computes exactly its box of the whole result.

#include "engines/program/program_part.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engines/ops/copy.h"
#include "engines/ops/map.h"
#include "engines/ops/resample.h"
#include "engines/ops/softmax.h"
#include "engines/program/run.h"
#include "tests/core_support/checks.h"
#include "tests/engines/random_primitives.h"

namespace verifyop::core {
namespace {

TensorBox MakeRandomBox(const Shape& shape, TestRandom& rng) {
  TensorBox box(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t begin = rng.NextInt(0, shape[axis] - 1);
    if (rng.NextBool()) box.Narrow(axis, begin, rng.NextInt(begin + 1, shape[axis]));
  }
  return box;
}

// Appends a random step on `x`, and returns its result.
Value AddRandomStep(Program& program, const Value& x, TestRandom& rng) {
  const auto add_step = [&](PrimitivePtr primitive, const std::vector<Value>& inputs) {
    return program.AddStep(std::move(primitive), inputs, DType::kF32).value();
  };
  const auto add_view = [&](const Value& input, const Shape& shape, const Shape& strides) {
    return add_step(std::make_shared<StridedView>(shape, strides, 0, input.size()), {input});
  };
  const size_t axis = rng.NextInt(0, x.rank() - 1);
  Shape shape = x.shape;
  Shape strides = DenseStrides(shape);
  switch (rng.NextInt(0, 4)) {
    case 0:
      std::swap(shape[0], shape[axis]);
      std::swap(strides[0], strides[axis]);
      return add_view(x, shape, strides);
    case 1:
      shape[axis] = (shape[axis] + 1) / 2;
      return add_view(x, shape, strides);
    case 2: {
      shape[axis] = 1;
      const MapParams params = {ElementwiseFunction::kMul, 0, 0, {{x.shape}, {shape}}};
      return add_step(*Map::Create(params), {x, program.AddInput(MakeUniform(shape, axis))});
    }
    case 3: {
      const ResampleParams params = {
          x.shape, x.dtype, axis, {shape[axis] + 1, 0.7}, {{Interpolation::kLinear}}};
      return add_step(*Resample::Create(params), {x});
    }
    default: {
      const RowSpec rows = {x.size() / ElementCount(shape, axis), ElementCount(shape, axis)};
      const Value matrix = add_view(x, {rows.count, rows.length}, {rows.length, 1});
      return add_view(add_step(std::make_shared<Softmax>(rows, false), {matrix}), shape, strides);
    }
  }
}

TEST(ProgramPartTest, ComputesItsBoxOfWholeResult) {
  int fully_narrowed_count = 0;
  for (uint64_t seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    TestRandom rng(seed);
    const ConvParams conv = MakeRandomConvParams(rng);
    const MatMulParams matmul = MakeRandomMatMulParams(rng);
    const bool is_conv = seed % 2 == 0;
    const absl::StatusOr<PrimitivePtr> sum = is_conv ? Conv::Create(conv) : MatMul::Create(matmul);
    if (!sum.ok()) continue;
    Program program;
    const Shape bias = is_conv ? Shape{(*sum)->shape()[1]} : matmul.bias;
    std::vector<Value> operands;
    for (const Shape& shape : {is_conv ? conv.x : matmul.x, is_conv ? conv.w : matmul.w, bias})
      operands.push_back(shape.empty() ? Value() : program.AddInput(MakeUniform(shape, seed)));
    Value y = program.AddStep(*sum, operands, DType::kF32).value();
    for (int64_t count = rng.NextInt(0, 3); count > 0; --count) y = AddRandomStep(program, y, rng);

    const std::vector<Tensor> values = RunProgram(program, {})->values;
    const TensorBox box = MakeRandomBox(y.shape, rng);
    ProgramPart part = ProgramPart::Make(program, y.step, box, PartScope::kAllSteps);
    part.BindInputs(values);
    const Tensor result = RunProgram(part.program, {})->values.back();
    ASSERT_EQ(result.shape(), box.sizes);
    for (int64_t i = 0; i < result.size(); ++i)
      ASSERT_NEAR(result.At(i), values.back().At(box.GetTensorIndex(i)), 1e-12);
    fully_narrowed_count += part.original_steps[0] == 0 && !box.is_whole() ? 1 : 0;
  }
  EXPECT_GT(fully_narrowed_count, 150);
}

TEST(TensorBoxTest, RangeIsBoxExactlyIfSomeBoxHasItsElements) {
  const Shape shape = {2, 1, 3, 4};
  for (int64_t first = 0; first < 24; ++first) {
    for (int64_t count = 1; first + count <= 24; ++count) {
      const auto fits = [&](int64_t stride, int64_t period) {
        return first % stride == 0 && count % stride == 0 && first % period + count <= period;
      };
      const std::optional<TensorBox> box = TensorBox::FromRange(shape, first, count);
      ASSERT_EQ(box.has_value(), fits(1, 4) || fits(4, 12) || fits(12, 24))
          << first << "+" << count;
      for (int64_t i = 0; box && i < count; ++i) EXPECT_EQ(box->GetTensorIndex(i), first + i);
    }
  }
}

}  // namespace
}  // namespace verifyop::core
