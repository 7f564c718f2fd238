// Tests that each FindingKind is reported with its parameters, in f32 and under f16 rounding noise.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "tests/core_support/checks.h"
#include "tests/server/diagnose/expect_finding.h"

namespace verifyop::core {
namespace {

using ::testing::HasSubstr;
using enum FindingKind;

constexpr double kInf = std::numeric_limits<double>::infinity();

// A convolution with output shape [2, 8, 10, 12]. Faulty outputs are converted to the dtype
// GetParam().
class FindingsTest : public ::testing::TestWithParam<DType> {
 protected:
  static constexpr int64_t kRowSize = 12;
  static constexpr int64_t kPlaneSize = 10 * kRowSize;
  static constexpr int64_t kImageSize = 8 * kPlaneSize;

  Finding ExpectFinding(const Tensor& output, FindingKind kind,
                        const std::string& expected_summary) const {
    return ExpectFirstFinding(CheckOrThrow(spec_, {x_, w_, bias_}, output.ConvertTo(GetParam())),
                              kind, expected_summary);
  }
  Tensor EvaluateConv(const Tensor& x, const Tensor& w) const {
    return EvaluateOp(spec_, {x, w, bias_});
  }
  // Returns a tensor whose element i is y_[source(i)], or 0 if source(i) is negative.
  Tensor RemapOutput(const std::function<int64_t(int64_t)>& source) const {
    return TransformElements(
        y_, [&](int64_t i, double /*y*/) { return source(i) < 0 ? 0 : y_.At(source(i)); });
  }
  Tensor EvaluateWithZeroedWeights(
      const std::function<bool(int64_t channel, int64_t tap)>& is_zeroed) const {
    return EvaluateConv(x_, TransformElements(w_, [&](int64_t i, double w) {
                          return is_zeroed(i / 9 % 6, i % 9) ? 0 : w;
                        }));
  }

  const OpSpec spec_ = {"torch", "conv2d", {{"padding", 2}, {"dilation", 2}}};
  const Tensor x_ = MakeUniform({2, 6, 10, 12}, 1);
  const Tensor w_ = MakeUniform({8, 6, 3, 3}, 2);
  const Tensor bias_ = MakeUniform({8}, 3);
  const Tensor y_ = EvaluateConv(x_, w_);
};

INSTANTIATE_TEST_SUITE_P(DTypes, FindingsTest, ::testing::Values(DType::kF32, DType::kF16));

TEST_P(FindingsTest, DetectsIgnoredAttribute) {
  const Tensor undilated = EvaluateOp({"torch", "conv2d", {{"padding", 2}}}, {x_, w_, bias_});
  const Tensor cropped = TransformElements(y_, [&](int64_t i, double) {
    return undilated.At(i / kPlaneSize * 12 * 14 + i % kPlaneSize / kRowSize * 14 + i % kRowSize);
  });
  const Finding finding = ExpectFinding(
      cropped, kAttribute, "what dilation=[1,1] gives, cut to size. The spec says dilation=[2,2].");
  EXPECT_EQ(ToString(finding.parameters.at("used")), "[1,1]");
}

TEST_P(FindingsTest, DetectsShiftedOutput) {
  const Finding finding = ExpectFinding(
      RemapOutput([](int64_t i) { return i % kPlaneSize < 2 * kRowSize ? -1 : i - 2 * kRowSize; }),
      kShifted, "2 cells toward the end of axis 2, with zeros");
  EXPECT_EQ(ToString(finding.parameters.at("shift")), "[0,0,2,0]");
  ExpectFinding(RemapOutput([](int64_t i) { return (i + 5) % (2 * kImageSize); }), kShifted,
                "5 cells toward the start of the buffer, wrapping");
}

TEST_P(FindingsTest, DetectsUnwrittenOutput) {
  ExpectFinding(RemapOutput([](int64_t i) { return i < kImageSize ? i : -1; }), kUnwritten,
                "Nothing was written from batch 1 on");
  ExpectFinding(RemapOutput([](int64_t i) { return i % kImageSize < 5 * kPlaneSize ? i : -1; }),
                kUnwritten, "at channel 5 on");
  ExpectFinding(RemapOutput([](int64_t i) { return i % kPlaneSize < 100 ? i : -1; }), kUnwritten,
                "first 100 of each 120");
  ExpectFinding(MakeFilled(y_.shape(), std::nan("")), kUnwritten,
                "Nothing was written: the output holds the value nan");
  ExpectFinding(
      RemapOutput([](int64_t i) { return (0b1000110 >> (i / kPlaneSize % 8)) % 2 == 1 ? -1 : i; }),
      kUnwritten, "at channel 1 to 2, 6:");
}

TEST_P(FindingsTest, DoesNotReportUnrelatedDataAsUnwritten) {
  const Tensor stale = MakeUniform(y_.shape(), 9);
  ExpectFinding(
      TransformElements(y_, [&](int64_t i, double y) { return i < 1500 ? y : stale.At(i); }),
      kLocal, "holds unrelated data");
}

TEST_P(FindingsTest, DetectsWrongLayout) {
  ExpectFinding(RemapOutput([](int64_t i) {
                  return i / kImageSize * kImageSize + i % 8 * kPlaneSize + i % kImageSize / 8;
                }),
                kLayout, "(channels last)");
  ExpectFinding(RemapOutput([](int64_t i) {
                  return i / (4 * kPlaneSize) * 4 * kPlaneSize + i % 4 * kPlaneSize +
                         i / 4 % kPlaneSize;
                }),
                kLayout, "packs of 4");
  ExpectFinding(
      RemapOutput([](int64_t i) { return i % 16 < kRowSize ? i / 16 * kRowSize + i % 16 : -1; }),
      kLayout, "row of 12 padded to 16");
  ExpectFinding(
      EvaluateConv(x_, TransformElements(
                           w_, [&](int64_t i, double) { return w_.At(i / 9 * 9 + 8 - i % 9); })),
      kLayout, "inputs[1] (weight) flipped along axes [2,3]");
  ExpectFinding(EvaluateConv(TransformElements(x_,
                                               [&](int64_t i, double) {
                                                 return x_.At(i / 720 * 720 + i % kPlaneSize * 6 +
                                                              i / kPlaneSize % 6);
                                               }),
                             w_),
                kLayout, "inputs[0] (input) read as if it were laid out in axis order [0,2,3,1]");
}

TEST_P(FindingsTest, DetectsScaleAndOffset) {
  const Finding finding = ExpectFinding(
      TransformElements(y_, [](int64_t, double y) { return y / 2; }), kScale, "times 0.5");
  EXPECT_NEAR(std::get<double>(finding.parameters.at("scale")), 0.5, 1e-4);
  ExpectFinding(TransformElements(y_, [](int64_t, double y) { return y + 0.25; }), kOffset,
                "plus 0.2");
  ExpectFinding(TransformElements(
                    y_, [](int64_t i, double y) { return i / kPlaneSize % 8 == 3 ? 2 * y : y; }),
                kScale, "at channel 3");
  ExpectFinding(
      TransformElements(y_, [&](int64_t i, double y) { return y + bias_.At(i / kPlaneSize % 8); }),
      kOffset, "channel");
  ExpectFinding(
      TransformElements(y_,
                        [](int64_t i, double y) {
                          return i % kPlaneSize < kRowSize || i % kRowSize == 0 ? y * 2 / 3 : y;
                        }),
      kScale, "all on the border");
}

TEST_P(FindingsTest, DetectsMissingTerms) {
  ExpectFinding(EvaluateWithZeroedWeights([](int64_t channel, int64_t) { return channel == 2; }),
                kTerms, "without input channel 2.");
  ExpectFinding(EvaluateWithZeroedWeights([](int64_t channel, int64_t) { return channel >= 4; }),
                kTerms, "without input channel 4 to 5.");
  ExpectFinding(EvaluateWithZeroedWeights([](int64_t, int64_t tap) { return tap == 5; }), kTerms,
                "without kernel tap [1,2].");
  ExpectFinding(EvaluateWithZeroedWeights(
                    [](int64_t channel, int64_t tap) { return channel * 9 + tap >= 48; }),
                kTerms, "the last 6 of the 54 terms");
  ExpectFinding(EvaluateOp(spec_, {x_, w_}), kTerms, "without inputs[2] (bias)");
}

TEST_P(FindingsTest, DetectsRepeatedOperand) {
  ExpectFinding(RemapOutput([](int64_t i) { return i % kImageSize; }), kOperand,
                "index 0 of inputs[0] (input) repeated along its axis 0");
}

TEST_P(FindingsTest, DetectsLocalizedErrors) {
  const auto corrupt = [&](const std::function<bool(int64_t)>& is_corrupted) {
    const Tensor noise = MakeUniform(y_.shape(), 9, 1, 3);
    return TransformElements(y_, [&](int64_t i, double y) {
      return is_corrupted(i) ? y + (i % 7 < 3 ? 1 : -1) * noise.At(i) : y;
    });
  };
  ExpectFinding(corrupt([](int64_t i) { return i == kImageSize + 1; }), kLocal,
                "1 element, at [1,0,0,1]");
  ExpectFinding(corrupt([](int64_t i) { return i % kRowSize == kRowSize - 1; }), kLocal,
                "at axis 3 index 11 (the last)");
  ExpectFinding(corrupt([](int64_t i) { return i % 4 == 3; }), kLocal,
                "index 3 to 11 in steps of 4");
  ExpectFinding(corrupt([](int64_t i) { return i % kPlaneSize < kRowSize || i % kRowSize == 0; }),
                kLocal, "on the border, 1 cell wide");
}

TEST(FindingTest, ReportsAxesInDialectOrder) {
  const std::vector inputs = {MakeUniform({1, 6, 7, 5}, 1), MakeUniform({3, 3, 5, 4}, 2)};
  const Tensor flipped = TransformElements(
      inputs[1], [&](int64_t i, double) { return inputs[1].At((8 - i / 20) * 20 + i % 20); });
  ExpectFirstFinding(CheckOrThrow({"keras", "Conv2D"}, inputs,
                                  EvaluateOp({"keras", "Conv2D"}, {inputs[0], flipped})),
                     kLayout, "flipped along axes [0,1]");
  const Tensor channel_zeroed =
      TransformElements(inputs[1], [](int64_t i, double w) { return i / 4 % 5 == 3 ? 0 : w; });
  ExpectFirstFinding(CheckOrThrow({"keras", "Conv2D"}, inputs,
                                  EvaluateOp({"keras", "Conv2D"}, {inputs[0], channel_zeroed})),
                     kTerms, "input channel 3");
}

TEST(FindingTest, DetectsReinterpretedDType) {
  const std::vector inputs = {MakeUniform({8, 16}, 1), MakeUniform({16, 8}, 2)};
  const Tensor y = EvaluateOp({"onnx", "MatMul"}, inputs);
  ExpectFirstFinding(
      CheckOrThrow({"onnx", "MatMul"}, inputs, Tensor::Borrow(DType::kF16, y.shape(), y.data())),
      kDType, "stored as f32, but read as f16");

  const Tensor half = inputs[1].ConvertTo(DType::kF16);
  const Tensor misread = EvaluateOp(
      {"onnx", "MatMul"}, {inputs[0], Tensor::Borrow(DType::kBF16, half.shape(), half.data())});
  ExpectFirstFinding(CheckOrThrow({"onnx", "MatMul"}, {inputs[0], half}, misread), kDType,
                     "f16 bytes of inputs[1] (B) read as bf16");
}

TEST(FindingTest, DetectsTwoChangedAttributes) {
  const std::vector inputs = {MakeUniform({2, 2, 3, 3}, 1), MakeUniform({1, 2, 9, 9}, 2)};
  const auto dilated = [](int64_t d0, int64_t d1) {
    return OpSpec{"ggml", "conv_2d_direct", {{"d0", d0}, {"d1", d1}}};
  };
  const Tensor dense = EvaluateOp(dilated(1, 1), inputs);
  ExpectFirstFinding(
      CheckOrThrow(
          dilated(2, 2), inputs,
          GenerateTensor({1, 2, 5, 5},
                         [&](int64_t i) { return dense.At(i / 25 * 49 + i / 5 % 5 * 7 + i % 5); })),
      kAttribute, "what ignoring d0 and d1 gives, cut to size. The spec says d0=2 and d1=2.");
  ExpectFirstFinding(CheckOrThrow(dilated(2, 3), inputs, EvaluateOp(dilated(3, 2), inputs)), kShape,
                     "what swapping d0 and d1 gives");
}

TEST(FindingTest, DiagnosesOperatorsWithoutSpecificRules) {
  const Tensor x = MakeUniform({6, 11}, 1, -9, 9);
  ExpectFirstFinding(
      CheckOrThrow({"onnx", "Softmax", {{"axis", 0}}}, {x}, EvaluateOp({"onnx", "Softmax"}, {x})),
      kAttribute, "axis=-1 gives");
  ExpectFirstFinding(CheckOrThrow({"onnx", "Clip"}, {x, MakeF32({}, {0}), MakeF32({}, {6})},
                                  EvaluateOp({"onnx", "Relu"}, {x})),
                     kAttribute, "without inputs[2] (max)");
  ExpectFirstFinding(CheckOrThrow({"onnx", "Sub"}, {x, MakeUniform({11}, 2)},
                                  EvaluateOp({"onnx", "Sub"}, {MakeUniform({11}, 2), x})),
                     kOperand, "swapped");
  ExpectFirstFinding(
      CheckOrThrow(
          {"onnx", "Neg"}, {x},
          TransformElements(x, [](int64_t, double v) { return std::clamp(-v, -2.0, 6.0); })),
      kRange, "clamped to [-2, 6]");
  const OpSpec mean = {"onnx", "ReduceMean", {{"axes", Ints{1}}}, 13};
  ExpectFirstFinding(
      CheckOrThrow(
          mean, {x},
          EvaluateOp(mean, {TransformElements(
                               x, [](int64_t i, double v) { return i % 11 < 8 ? v : 0; })})),
      kTerms, "from index 8 of its axis 1");
}

TEST(FindingTest, LocatesErrorsInLastRowAndColumn) {
  const Tensor x = MakeUniform({1, 1, 3, 3}, 1, 1, 2);
  const auto border_count = [](int64_t i) { return (i / 3 == 2 ? 1 : 0) + (i % 3 == 2 ? 1 : 0); };
  ExpectFirstFinding(
      CheckOrThrow({"onnx", "Relu"}, {x},
                   TransformElements(
                       x, [&](int64_t i, double y) { return std::ldexp(y, -border_count(i)); })),
      kScale, "at 5 elements, the first at [0,0,0,2]");
  ExpectFirstFinding(
      CheckOrThrow(
          {"onnx", "Relu"}, {x},
          TransformElements(x, [&](int64_t i, double y) { return y + border_count(i) * i; })),
      kLocal, "index 2 (the last) or at axis 3 index 2 (the last)");
}

TEST(FindingTest, DetectsSwappedOperands) {
  const Tensor a = MakeUniform({8, 8}, 1);
  const Tensor b = MakeUniform({8, 8}, 2);
  ExpectFirstFinding(
      CheckOrThrow({"onnx", "MatMul"}, {a, b}, EvaluateOp({"onnx", "MatMul"}, {b, a})), kOperand,
      "swapped");
}

TEST(FindingTest, DetectsRangeFaults) {
  const OpSpec spec = {"onnx", "MatMul"};
  const std::vector large = {MakeUniform({8, 16}, 1, -300, 300),
                             MakeUniform({16, 8}, 2, -300, 300)};
  const Tensor y = EvaluateOp(spec, large);
  const auto replace_overflow = [&](double replacement) {
    return TransformElements(y, [&](int64_t, double v) {
      return std::abs(v) > 65504 ? std::copysign(replacement, v) : v;
    });
  };
  ExpectFirstFinding(CheckOrThrow(spec, large, replace_overflow(kInf), Precision::kF16), kRange,
                     "turned into infinity");
  ExpectFirstFinding(CheckOrThrow(spec, large, replace_overflow(65504), Precision::kF16), kRange,
                     "held at that limit");
  ExpectFirstFinding(
      CheckOrThrow(
          spec, large,
          TransformElements(y, [](int64_t i, double v) { return i % 5 == 0 ? std::nan("") : v; }),
          Precision::kF16),
      kRange, "NaN or infinite");
  ExpectFirstFinding(CheckOrThrow(spec, {MakeFilled({2, 9000}, 1), MakeFilled({9000, 3}, 1)},
                                  MakeFilled({2, 3}, 2048), Precision::kF16),
                     kRange, "a running sum stalls");
}

TEST(FindingTest, RangeFindingNamesClaimedFormat) {
  const std::vector inputs = {MakeUniform({64}, 1, 1e5, 1e6), MakeUniform({64}, 2, 1e5, 1e6)};
  const Tensor y =
      TransformElements(EvaluateOp({"torch", "fmod"}, inputs),
                        [](int64_t i, double v) { return i * i % 11 == 3 ? std::nan("") : v; });
  for (const Finding& finding :
       CheckOrThrow({"torch", "fmod"}, inputs, y, Precision::kBF16).findings)
    EXPECT_THAT(finding.summary, ::testing::Not(HasSubstr("65504")));
  ExpectFirstFinding(CheckOrThrow({"torch", "fmod"}, inputs, y, Precision::kF32), kRange,
                     "the limit of f16. The request claims f32.");
}

TEST(FindingTest, DetectsInputLeftByOperatorThatRunsInPlace) {
  const Tensor x = MakeUniform({4, 16}, 1);
  ExpectFirstFinding(
      CheckOrThrow(
          {"onnx", "Exp"}, {x},
          TransformElements(x, [](int64_t i, double v) { return i < 48 ? std::exp(v) : v; })),
      kUnwritten, "from axis 0 index 3 on: the output holds the values of inputs[0]");
}

TEST(FindingTest, DetectsIgnoredViewStrides) {
  const Tensor buffer = MakeUniform({6 * 12}, 1);
  const auto make_view = [](const Tensor& storage) {
    return RequestTensor{
        .tensor = GenerateTensor({6, 8}, [&](int64_t i) { return storage.At(i / 8 * 12 + i % 8); }),
        .view_buffer = storage,
        .view_strides = {12, 1}};
  };
  const OpSpec spec = {"onnx", "Softmax"};
  const Tensor dense = Tensor::Borrow(DType::kF32, {6, 8}, buffer.data());
  const Tensor y = EvaluateOp(spec, {dense});
  Request request = MakeOpRequest(spec, {make_view(buffer)});
  request.actual = {{y}};
  ExpectFirstFinding(CheckOrThrow(request), kLayout, "the strides [12,1] of inputs[0]");

  request = MakeOpRequest(spec, {{dense}});
  request.actual = {
      make_view(GenerateTensor({6 * 12}, [&](int64_t i) { return i < 48 ? y.At(i) : 0; }))};
  ExpectFirstFinding(CheckOrThrow(request), kLayout, "the output's strides [12,1] ignored");
}

TEST(FindingTest, DetectsCircularReversal) {
  const Tensor x = MakeUniform({3, 7}, 1);
  ExpectFirstFinding(
      CheckOrThrow(
          {"onnx", "Neg"}, {x},
          GenerateTensor({3, 7}, [&](int64_t i) { return -x.At(i / 7 * 7 + (7 - i % 7) % 7); })),
      kLayout, "reversed along axis 1, except that index 0 stays in place");
}

TEST(FindingTest, DetectsWrongShape) {
  const std::vector inputs = {MakeUniform({1, 2, 9}, 1), MakeUniform({3, 2, 3}, 2)};
  const OpSpec spec = {"onnx", "Conv", {{"pads", Ints{1, 1}}}};
  ExpectFirstFinding(CheckOrThrow(spec, inputs, EvaluateOp({"onnx", "Conv"}, inputs)), kShape,
                     "values and all, is what pads=[0,0] gives");
  ExpectFirstFinding(CheckOrThrow(spec, inputs, Tensor::MakePlaceholder(DType::kF32, {1, 3, 7})),
                     kShape, "Axis 2 has 7 cells, not 9. That shape is");
  const Tensor y = EvaluateOp(spec, inputs);
  ExpectFirstFinding(CheckOrThrow(spec, inputs, y.WithShape({3, 9})), kShape,
                     "rank 2, not 3. The values are right");
  ExpectFirstFinding(
      CheckOrThrow(spec, inputs,
                   GenerateTensor({1, 9, 3}, [&](int64_t i) { return y.At(i % 3 * 9 + i / 3); })),
      kShape, "Transposed by [0,2,1]");
}

TEST(FindingTest, DetectsFaultUnderUndeclaredF16) {
  const std::vector inputs = {MakeUniform({12, 12}, 1), MakeUniform({12, 12}, 2)};
  const Tensor y = EvaluateOp({"coreml", "matmul"},
                              {inputs[0].ConvertTo(DType::kF16), inputs[1].ConvertTo(DType::kF16)});
  ExpectFirstFinding(CheckOrThrow({"coreml", "matmul", {{"transpose_y", true}}}, inputs,
                                  y.ConvertTo(DType::kF16).ConvertTo(DType::kF32)),
                     kAttribute, "transpose_y=true. Its rounding is also coarser than claimed.");
}

}  // namespace

}  // namespace verifyop::core
