// Each dialect's convolutions, matrix products and im2col, on values small enough to check by hand.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;

// x = 1,2,3 and w = 1,10,100. With stride 2, the full transposed result is 1,10,102,20,203,30,300.
std::vector<double> EvaluateConv1D(const std::string& dialect, const std::string& op,
                                   Attributes attributes) {
  const bool keras = dialect == "keras";
  const Tensor x = MakeF32(keras ? Shape{1, 3, 1} : Shape{1, 1, 3}, {1, 2, 3});
  const Tensor w = MakeF32(keras ? Shape{3, 1, 1} : Shape{1, 1, 3}, {1, 10, 100});
  return EvaluateOp({dialect, op, std::move(attributes)},
                    dialect == "ggml" ? std::vector{w, x} : std::vector{x, w})
      .ToVector();
}

TEST(TransposedConvTest, CroppingMatchesEachFramework) {
  const std::vector<double> head = {1, 10, 102, 20, 203, 30};
  const std::vector<double> tail = {10, 102, 20, 203, 30, 300};
  const auto onnx = [](Attributes attributes) {
    attributes["strides"] = Ints{2};
    return EvaluateConv1D("onnx", "ConvTranspose", attributes);
  };
  EXPECT_EQ(onnx({{"auto_pad", "SAME_UPPER"}}), head);
  EXPECT_EQ(onnx({{"auto_pad", "SAME_LOWER"}}), tail);
  EXPECT_EQ(onnx({{"output_shape", Ints{6}}}), tail);
  EXPECT_EQ(onnx({{"auto_pad", "SAME_UPPER"}, {"output_padding", Ints{1}}}), tail);
  EXPECT_THAT(onnx({{"output_shape", Ints{8}}}), ElementsAre(1, 10, 102, 20, 203, 30, 300, 0));
  EXPECT_EQ(EvaluateConv1D("torch", "conv_transpose1d",
                           {{"stride", 2}, {"padding", 1}, {"output_padding", 1}}),
            tail);
  EXPECT_EQ(
      EvaluateConv1D("coreml", "conv_transpose", {{"strides", Ints{2}}, {"pad_type", "same"}}),
      head);
  EXPECT_EQ(EvaluateConv1D("coreml", "conv_transpose",
                           {{"strides", Ints{2}}, {"pad_type", "custom"}, {"pad", Ints{1, 0}}}),
            tail);
  EXPECT_EQ(EvaluateConv1D("keras", "Conv1DTranspose", {{"strides", 2}, {"padding", "same"}}),
            head);
  EXPECT_THAT(EvaluateConv1D("keras", "Conv1DTranspose",
                             {{"strides", 2}, {"padding", "same"}, {"output_padding", 0}}),
              ElementsAre(10, 102, 20, 203, 30));
  EXPECT_THAT(EvaluateConv1D("ggml", "conv_transpose_1d", {{"s0", 2}}),
              ElementsAre(1, 10, 102, 20, 203, 30, 300));
}

TEST(ConvTest, PaddingMatchesEachFramework) {
  EXPECT_THAT(EvaluateConv1D("onnx", "Conv", {{"pads", Ints{2, 0}}}), ElementsAre(100, 210, 321));
  EXPECT_THAT(EvaluateConv1D("keras", "Conv1D", {{"padding", "causal"}}),
              ElementsAre(100, 210, 321));
  EXPECT_THAT(EvaluateConv1D("torch", "conv1d", {{"padding", "same"}, {"dilation", 2}}),
              ElementsAre(310, 20, 31));
  EXPECT_THAT(EvaluateConv1D("ggml", "conv_1d_ph", {}), ElementsAre(210, 321, 32));

  const std::vector inputs = {MakeF32({1, 1, 3}, {1, 2, 3}), MakeF32({1, 1, 2}, {1, 10})};
  EXPECT_THAT(EvaluateOp({"coreml", "conv", {{"pad_type", "same"}}}, inputs).ToVector(),
              ElementsAre(21, 32, 3));
  EXPECT_THAT(EvaluateOp({"coreml", "conv", {{"pad_type", "same_lower"}}}, inputs).ToVector(),
              ElementsAre(10, 21, 32));
}

TEST(ConvTest, PadOrderMatchesEachFramework) {
  const std::vector inputs = {MakeFilled({1, 1, 1, 1}, 1), MakeFilled({1, 1, 1, 1}, 1)};
  const Ints pads = {1, 2, 3, 5};
  EXPECT_THAT(EvaluateOp({"onnx", "Conv", {{"pads", pads}}}, inputs).shape(),
              ElementsAre(1, 1, 5, 8));
  EXPECT_THAT(
      EvaluateOp({"coreml", "conv", {{"pad_type", "custom"}, {"pad", pads}}}, inputs).shape(),
      ElementsAre(1, 1, 4, 9));
  EXPECT_THAT(EvaluateOp({"ggml", "conv_2d", {{"p0", 1}, {"p1", 2}}}, inputs).shape(),
              ElementsAre(1, 1, 5, 3));
}

TEST(ConvTest, KerasDepthwiseGroupsOutputsByInputChannel) {
  const Tensor y = EvaluateOp({"keras", "DepthwiseConv1D"},
                              {MakeF32({1, 1, 2}, {1, 2}), MakeF32({1, 2, 2}, {1, 10, 100, 1000})});
  EXPECT_THAT(y.ToVector(), ElementsAre(1, 10, 200, 2000));
}

TEST(ConvTest, GgmlBatchedConv1DOutputIsBatchMajor) {
  const Tensor y = EvaluateOp({"ggml", "conv_1d"},
                              {MakeF32({2, 1, 1}, {1, 10}), MakeF32({2, 1, 2}, {1, 2, 3, 4})});
  EXPECT_THAT(y.ToVector(), ElementsAre(1, 2, 10, 20, 3, 4, 30, 40));
}

TEST(ConvTest, GgmlMayRoundActivationsToF16) {
  const Tensor w = MakeF32({1, 1, 1, 1}, {1});
  const Tensor x = MakeF32({1, 1, 1, 1}, {2049});
  const Tensor rounded = MakeF32({1, 1, 1, 1}, {2048});
  EXPECT_EQ(CheckOrThrow({"ggml", "conv_2d"}, {w, x}, rounded).verdict, Verdict::kMatch);
  EXPECT_NE(CheckOrThrow({"ggml", "conv_2d_direct"}, {w, x}, rounded).verdict, Verdict::kMatch);
}

TEST(ConvTest, ReportsResolvedSpec) {
  const Report report =
      CheckOrThrow({"onnx", "Conv", {{"auto_pad", "SAME_LOWER"}}},
                   {MakeFilled({1, 1, 4, 4}, 1), MakeFilled({1, 1, 2, 3}, 1)}, {});
  EXPECT_EQ(ToString(report.resolved.derived.at("pads_begin")), "[1,1]");
  EXPECT_EQ(ToString(report.resolved.derived.at("pads_end")), "[0,1]");
  EXPECT_EQ(ToString(report.resolved.spec.attributes.at("strides")), "[1,1]");
  EXPECT_THAT(report.resolved.primitives, ElementsAre("conv"));
}

TEST(MatMulTest, FollowsNumPyForVectorsAndBatches) {
  const Tensor vector = MakeF32({2}, {1, 10});
  const Tensor batch = MakeF32({2, 2, 1}, {1, 2, 3, 4});
  EXPECT_THAT(EvaluateOp({"onnx", "MatMul"}, {vector, vector}).shape(), ElementsAre());
  EXPECT_THAT(EvaluateOp({"torch", "matmul"}, {vector, batch}).shape(), ElementsAre(2, 1));
  EXPECT_THAT(EvaluateOp({"coreml", "matmul", {{"transpose_x", true}}}, {batch, vector}).ToVector(),
              ElementsAre(21, 43));
  EXPECT_THAT(EvaluateOp({"torch", "linear"},
                         {vector, MakeF32({2, 2}, {1, 2, 3, 4}), MakeF32({2}, {100, 200})})
                  .ToVector(),
              ElementsAre(121, 243));
}

TEST(MatMulTest, EmptySumIsZero) {
  EXPECT_THAT(EvaluateOp({"onnx", "MatMul"}, {MakeF32({1, 0}, {}), MakeF32({0, 2}, {})}).ToVector(),
              ElementsAre(0, 0));
}

TEST(MatMulTest, GgmlBroadcastsInBlocks) {
  const Tensor y = EvaluateOp({"ggml", "mul_mat"},
                              {MakeF32({2, 1, 1}, {1, 10}), MakeF32({4, 1, 1}, {1, 2, 3, 4})});
  EXPECT_THAT(y.ToVector(), ElementsAre(1, 2, 30, 40));
}

TEST(Im2ColTest, PatchOrderMatchesEachFramework) {
  const Tensor x = MakeF32({1, 2, 1, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor unfolded = EvaluateOp({"torch", "unfold", {{"kernel_size", Ints{1, 2}}}}, {x});
  EXPECT_THAT(unfolded.shape(), ElementsAre(1, 4, 2));
  EXPECT_THAT(unfolded.ToVector(), ElementsAreArray({1, 2, 2, 3, 4, 5, 5, 6}));

  const Tensor columns =
      EvaluateOp({"ggml", "im2col", {{"is_2D", true}, {"dst_type", "f32"}, {"p0", 1}, {"s0", 3}}},
                 {MakeFilled({1, 2, 1, 2}, 0), x});
  EXPECT_THAT(columns.shape(), ElementsAre(1, 1, 2, 4));
  EXPECT_THAT(columns.ToVector(), ElementsAreArray({0, 1, 0, 4, 3, 0, 6, 0}));

  EXPECT_THAT(
      EvaluateOp({"coreml", "sliding_windows", {{"axis", -1}, {"size", 2}}}, {x}).ToVector(),
      ElementsAreArray({1, 2, 2, 3, 4, 5, 5, 6}));
}

}  // namespace

}  // namespace verifyop::core
