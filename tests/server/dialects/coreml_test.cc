// Tests what MIL's value inference and coremltools' own tests do not cover.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

OpSpec MakeMilSpec(const char* op, Attributes attributes = {}) {
  return {"coreml", op, std::move(attributes)};
}

TEST(CoreMlTest, OnlyScalarOutputMayBeVectorOfOneElement) {
  const Tensor x = MakeF32({1, 2}, {1, 2});
  const auto check = [&](const char* op, Attributes attributes, Shape shape, double value) {
    return CheckOrThrow(MakeMilSpec(op, std::move(attributes)), {x},
                        MakeF32(std::move(shape), {value}))
        .verdict;
  };
  EXPECT_EQ(check("reduce_sum", {}, {}, 3), Verdict::kMatch);
  EXPECT_EQ(check("reduce_max", {}, {1}, 2), Verdict::kMatch);
  EXPECT_EQ(check("reduce_max", {}, {1}, 1), Verdict::kMismatch);
  EXPECT_EQ(check("reduce_sum", {}, {1, 1}, 3), Verdict::kMismatch);
  EXPECT_EQ(check("reduce_sum", {{"keep_dims", true}}, {1}, 3), Verdict::kMismatch);
  EXPECT_EQ(CheckOrThrow({"torch", "sum"}, {x}, MakeF32({1}, {3})).verdict, Verdict::kMismatch);
}

TEST(CoreMlTest, DefaultEpsilonHasDTypeOfInput) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor half_zero = MakeFilled({1}, 0, DType::kF16);
  EXPECT_EQ(EvaluateOp(MakeMilSpec("log"), {half_zero}).At(0), -kInfinity);
  EXPECT_EQ(EvaluateOp(MakeMilSpec("rsqrt"), {half_zero}).At(0), kInfinity);
  EXPECT_NEAR(EvaluateOp(MakeMilSpec("rsqrt"), {MakeFilled({1}, 0)}).At(0), 1e6, 1);
  EXPECT_EQ(EvaluateOp(MakeMilSpec("rsqrt", {{"epsilon", 0.25}}), {half_zero}).At(0), 2);
}

TEST(CoreMlTest, OtherTieDirectionIsInconclusive) {
  const Tensor x = MakeF32({3}, {0.5, -2.5, 1.25});
  const auto check_round = [&](const Floats& y) {
    return CheckOrThrow(MakeMilSpec("round"), {x}, MakeF32({3}, y)).verdict;
  };
  EXPECT_EQ(check_round({0, -2, 1}), Verdict::kMatch);
  EXPECT_EQ(check_round({1, -3, 1}), Verdict::kInconclusive);
  EXPECT_EQ(check_round({2, -2, 1}), Verdict::kMismatch);
  EXPECT_EQ(check_round({0, -2, 2}), Verdict::kMismatch);

  const auto check_quantize = [&](const Floats& y) {
    return CheckOrThrow(MakeMilSpec("quantize", {{"output_dtype", "int8"}}), {x, MakeF32({}, {1})},
                        Tensor::FromValues(DType::kI8, {3}, y))
        .verdict;
  };
  EXPECT_EQ(check_quantize({0, -2, 1}), Verdict::kMatch);
  EXPECT_EQ(check_quantize({1, -3, 1}), Verdict::kInconclusive);
  EXPECT_EQ(check_quantize({0, -2, 2}), Verdict::kMismatch);
}

TEST(CoreMlTest, UpsampleTakesCornerPixelAndResizeTakesCentrePixel) {
  const Tensor x = MakeF32({1, 1, 6}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(
      EvaluateOp(MakeMilSpec("upsample_nearest_neighbor", {{"scale_factor_width", 0.5}}), {x})
          .ToVector(),
      ElementsAre(1, 3, 5));
  EXPECT_THAT(EvaluateOp(MakeMilSpec("resize_nearest_neighbor", {{"target_size_width", 3}}), {x})
                  .ToVector(),
              ElementsAre(2, 4, 6));
}

TEST(CoreMlTest, CropOfWholeImageEqualsResizeInEverySamplingMode) {
  const Tensor x = MakeUniform({1, 2, 5, 4}, 1);
  for (const char* mode :
       {"DEFAULT", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "OFFSET_CORNERS", "UNALIGN_CORNERS"}) {
    const Tensor resized = EvaluateOp(
        MakeMilSpec("resize_bilinear",
                    {{"target_size_height", 1}, {"target_size_width", 7}, {"sampling_mode", mode}}),
        {x});
    for (const auto& [box_mode, box] :
         {std::pair("CORNERS_HEIGHT_FIRST", Floats{0, 0, 4, 3}),
          std::pair("CENTER_SIZE_WIDTH_FIRST", Floats{1.5, 2, 3, 4})}) {
      const OpSpec crop = MakeMilSpec("crop_resize", {{"target_height", 1},
                                                      {"target_width", 7},
                                                      {"sampling_mode", mode},
                                                      {"box_coordinate_mode", box_mode}});
      EXPECT_THAT(EvaluateOp(crop, {x, MakeF32({1, 4}, box)}).ToVector(),
                  Pointwise(DoubleNear(1e-5), resized.ToVector()))
          << mode << " " << box_mode;
    }
  }
}

TEST(CoreMlTest, UnalignedCropMaySampleBoxOrWholeImage) {
  const OpSpec crop =
      MakeMilSpec("crop_resize", {{"target_width", 2}, {"sampling_mode", "UNALIGN_CORNERS"}});
  const auto check = [&](const Floats& y) {
    return CheckOrThrow(crop, {MakeF32({1, 1, 1, 4}, {1, 2, 3, 4}), MakeF32({1, 4}, {0, 0, 0, 1})},
                        MakeF32({1, 1, 1, 2}, y))
        .verdict;
  };
  EXPECT_EQ(check({1, 2}), Verdict::kInconclusive);
  EXPECT_EQ(check({1.5, 3.5}), Verdict::kInconclusive);
  EXPECT_EQ(check({2, 3}), Verdict::kMismatch);
}

TEST(CoreMlTest, ProductOfIntegersAndFloatsIsComputedInFloats) {
  const Tensor floats = MakeF32({1, 2}, {0.5, 0.25});
  const Tensor integers = Tensor::FromValues(DType::kI32, {1, 2}, {3, 5});
  EXPECT_THAT(EvaluateOp(MakeMilSpec("linear"), {floats, integers, MakeFilled({1}, 1, DType::kI32)})
                  .ToVector(),
              ElementsAre(3.75));
  EXPECT_THAT(
      EvaluateOp(MakeMilSpec("matmul", {{"transpose_y", true}}), {integers, floats}).ToVector(),
      ElementsAre(2.75));
}

TEST(CoreMlTest, ScaledTanhOfRecurrentLayerIsTanh) {
  const Tensor one = MakeFilled({1, 1}, 1);
  const Tensor y = EvaluateOp(MakeMilSpec("rnn", {{"activation", "scaled_tanh"}}),
                              {MakeFilled({1, 1, 1}, 0.5), MakeFilled({1, 1}, 0), one, one});
  EXPECT_NEAR(y.At(0), std::tanh(0.5), 1e-6);
}

TEST(CoreMlTest, SuppressionPadsItsOutputsAndCanSeparateClasses) {
  // Boxes 0 and 1 coincide, and have different best classes.
  const std::vector<Tensor> inputs = {MakeF32({1, 4, 3}, {0, 0, 9, 0, 0, 9, 2, 2, 2, 2, 2, 2}),
                                      MakeF32({1, 2, 3}, {5, 0, 7, 0, 6, 0})};
  Attributes attributes = {{"iou_threshold", 0.5}, {"max_boxes", 4}};
  const auto evaluate = [&](size_t output) {
    return EvaluateOp(MakeMilSpec("non_maximum_suppression", attributes), inputs, output)
        .ToVector();
  };
  EXPECT_THAT(evaluate(2), ElementsAre(2, 1, -1, -1));
  EXPECT_THAT(evaluate(1), ElementsAre(7, 0, 0, 0, 0, 6, 0, 0));
  attributes["per_class_suppression"] = true;
  EXPECT_THAT(evaluate(2), ElementsAre(2, 1, 0, -1));
}

TEST(CoreMlTest, GruWithResetAfterScalesRecurrentBias) {
  // The reset gate is 1/2, and the update gate is 0.
  const std::vector<Tensor> inputs = {MakeF32({1, 1, 1}, {1}),      MakeF32({1, 1}, {2}),
                                      MakeF32({3, 1}, {0, 3, -99}), MakeF32({3, 1}, {0, 1, 0}),
                                      MakeF32({3}, {0, 4, 0}),      MakeF32({3}, {0, 8, 0})};
  for (const bool reset_after : {false, true}) {
    const OpSpec gru = MakeMilSpec("gru", {{"activation", "linear"}, {"reset_after", reset_after}});
    EXPECT_NEAR(EvaluateOp(gru, inputs).At(0), reset_after ? 14 : 16, 1e-5);
  }
}

TEST(CoreMlTest, StateWriteReturnsNewValue) {
  const Tensor value = MakeF32({2}, {3, 4});
  EXPECT_THAT(EvaluateOp(MakeMilSpec("write_state"), {MakeFilled({2}, 0), value}).ToVector(),
              ElementsAre(3, 4));
  EXPECT_THAT(TryCheck(MakeMilSpec("write_state"), {MakeFilled({3}, 0), value}).status().message(),
              HasSubstr("shape and dtype"));
}

TEST(CoreMlTest, InconsistentArgumentsAreRejected) {
  const auto get_error = [](OpSpec spec, const std::vector<Tensor>& inputs) {
    return std::string(TryCheck(std::move(spec), inputs).status().message());
  };
  const Tensor matrix = MakeFilled({4, 3}, 1);
  EXPECT_THAT(
      get_error(MakeMilSpec("constexpr_blockwise_shift_scale"), {matrix, MakeFilled({3, 1}, 1)}),
      HasSubstr("does not divide"));
  EXPECT_THAT(get_error(MakeMilSpec("constexpr_lut_to_dense", {{"shape", Ints{5}}}),
                        {MakeFilled({1}, 0, DType::kU8), MakeFilled({4}, 1)}),
              HasSubstr("must be 2 u8 values"));
  EXPECT_THAT(get_error(MakeMilSpec("slice_update", {{"begin", 0}, {"end", 2}}), {matrix, matrix}),
              HasSubstr("the slice has shape [2,2]"));
  EXPECT_THAT(get_error(MakeMilSpec("einsum", {{"equation", "ij,kj->ik"}}), {matrix, matrix}),
              HasSubstr("MIL supports only"));
}

}  // namespace
}  // namespace verifyop::core
