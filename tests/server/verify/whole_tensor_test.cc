// Tests both sides of the whole-tensor limits: correct kernels pass, and small faults do not.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/report/detail_lines.h"
#include "tests/core_support/checks.h"
#include "tests/server/verify/operator_cases.h"

namespace verifyop::core {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

// Returns the product of the matrices `x` and `w`, added sequentially in f16.
Tensor MultiplyWithF16Sums(const Tensor& x, const Tensor& w) {
  const int64_t depth = x.shape().back();
  const int64_t width = w.shape().back();
  return GenerateTensor({x.size() / depth, width}, [&](int64_t i) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum = core::kF16.Round(sum + core::kF16.Round(x.At(i / width * depth + k)) *
                                       core::kF16.Round(w.At(k * width + i % width)));
    }
    return sum;
  });
}

constexpr Precision kAllPrecisions[] = {Precision::kF32, Precision::kTF32, Precision::kF16Acc32,
                                        Precision::kF16, Precision::kBF16};

TEST(WholeTensorTest, AcceptsCorrectKernelAndRejectsTwoPercentScale) {
  for (const OperatorCase& op : MakeOperatorCases()) {
    for (const Precision precision : kAllPrecisions) {
      SCOPED_TRACE(absl::StrCat(op.spec.op, " ", Name(precision)));
      const Report correct = op.Check(op.RunKernel(precision), precision);
      EXPECT_EQ(correct.verdict, Verdict::kMatch) << correct;
      const Report scaled = op.Check(op.RunKernel(precision, 1.02), precision);
      EXPECT_EQ(scaled.verdict, Verdict::kMismatch) << scaled;
    }
  }
}

TEST(WholeTensorTest, RejectsNoiseAboveDetectionLimit) {
  for (const OperatorCase& op : MakeOperatorCases()) {
    for (const Precision precision : kAllPrecisions) {
      SCOPED_TRACE(absl::StrCat(op.spec.op, " ", Name(precision)));
      const Tensor y = op.RunKernel(precision);
      const Report report = op.Check(y, precision);
      const double limit = report.outputs[0].detection_limit.value();
      EXPECT_GT(limit, 0);
      EXPECT_LE(limit, 0.05);
      EXPECT_THAT(FormatDetailLines(report), Contains(HasSubstr("Detection limit")));
      const Tensor noisy = TransformElements(y, [=](int64_t i, double value) {
        return value * (1 + (i % 2 == 0 ? 1.5 : -1.5) * limit);
      });
      EXPECT_NE(op.Check(noisy, precision).verdict, Verdict::kMatch);
    }
  }
}

TEST(WholeTensorTest, AcceptsSequentialF16SumsDeterministically) {
  for (const int64_t depth : {48, 700, 4096}) {
    for (const double low : {-1.0, -0.3}) {
      for (const int64_t row_count : {1, 12}) {
        const OperatorCase op = {
            {"onnx", "MatMul"},
            {MakeUniform({row_count, depth}, depth, low, 1), MakeUniform({depth, 9}, 2, low, 1)}};
        const Tensor y = MultiplyWithF16Sums(op.inputs[0], op.inputs[1]);
        const Report report = op.Check(y, Precision::kF16);
        EXPECT_EQ(report.verdict, Verdict::kMatch) << depth << " " << low << " " << report;
        EXPECT_EQ(op.Check(y, Precision::kF16).outputs[0].detection_limit,
                  report.outputs[0].detection_limit);
      }
    }
  }
}

TEST(WholeTensorTest, RejectsLostTermsBelowNoiseLimit) {
  constexpr int64_t kDepth = 11008;
  const OperatorCase op = {{"onnx", "MatMul"},
                           {MakeUniform({16, kDepth}, 1), MakeUniform({kDepth, 16}, 2)}};
  for (const int64_t lost_count : {3, 16}) {
    OperatorCase device = op;
    device.inputs[0] = TransformElements(op.inputs[0], [=](int64_t i, double x) {
      return i % kDepth < kDepth - lost_count ? x : 0;
    });
    EXPECT_NE(op.Check(device.RunKernel(Precision::kF16), Precision::kF16).verdict, Verdict::kMatch)
        << lost_count;
  }
}

TEST(WholeTensorTest, RejectsAttentionWithLostKeys) {
  const OperatorCase op = MakeAttentionCase(4096);
  OperatorCase device = op;
  device.inputs.push_back(GenerateTensor({1, 4096}, [](int64_t i) { return i < 3968 ? 0 : -1e4; }));
  EXPECT_EQ(op.Check(device.RunKernel(Precision::kF16), Precision::kF16).verdict,
            Verdict::kMismatch);
}

TEST(WholeTensorTest, RejectsAllZeroSigmoid) {
  const OperatorCase op = {{"onnx", "Sigmoid"}, {MakeUniform({256}, 1, -8.5, -7.5)}};
  for (const Precision precision : kAllPrecisions)
    EXPECT_EQ(op.Check(MakeFilled({256}, 0), precision).verdict, Verdict::kMismatch);
}

TEST(WholeTensorTest, DriftIsMatchOnlyUpToFivePercent) {
  const auto check_softmax = [](int64_t length) {
    const OperatorCase op = {{"onnx", "Softmax"}, {MakeUniform({1, length}, 1, -4, 4)}};
    return op.Check(ComputeSoftmaxWithF16Sums(op.inputs[0]), Precision::kF16);
  };
  EXPECT_EQ(check_softmax(512).verdict, Verdict::kMatch);
  const Report report = check_softmax(4096);
  EXPECT_EQ(report.verdict, Verdict::kImprecise);
  EXPECT_THAT(report.outputs[0].reason, HasSubstr("no MATCH is more than 5% off"));
}

TEST(WholeTensorTest, SingleLongSumMustFollowUsualOrder) {
  const OperatorCase op = {{"onnx", "RMSNormalization"},
                           {MakeUniform({1, 4096}, 1, -2, 2), MakeFilled({4096}, 1)}};
  const Tensor x = RoundElements(op.inputs[0], core::kF16);
  for (const int64_t lane_count : {1, 4, 8}) {
    std::vector<double> lanes(lane_count);
    for (int64_t i = 0; i < x.size(); ++i)
      lanes[i % lane_count] = core::kF16.Round(lanes[i % lane_count] + x.At(i) * x.At(i));
    double sum = 0;
    for (const double lane : lanes) sum = core::kF16.Round(sum + lane);
    const Tensor y = RoundElements(ScaleElements(x, 1 / std::sqrt(sum / 4096)), core::kF16);
    EXPECT_EQ(op.Check(y, Precision::kF16).verdict, Verdict::kMatch) << lane_count;
  }
  EXPECT_NE(op.Check(op.RunKernel(Precision::kF16, 1.015), Precision::kF16).verdict,
            Verdict::kMatch);
}

TEST(WholeTensorTest, SumsThatStallInEveryOrderExcuseNoScaleError) {
  const OperatorCase norm = {{"torch", "layer_norm", {{"normalized_shape", Ints{100'000}}}},
                             {MakeUniform({20, 100'000}, 1, -2, 2, DType::kF16)}};
  const OperatorCase softmax = {{"onnx", "Softmax"},
                                {MakeUniform({20, 100'000}, 1, -1, 1, DType::kF16)}};
  for (const OperatorCase& op : {norm, softmax}) {
    SCOPED_TRACE(op.spec.op);
    const Tensor y = EvaluateOp(op.spec, op.inputs);
    const auto check = [&](double scale) {
      return op.Check(ScaleElements(y, scale).ConvertTo(DType::kF16), Precision::kF16).verdict;
    };
    EXPECT_EQ(check(1), Verdict::kMatch);
    EXPECT_NE(check(1.03), Verdict::kMatch);
  }
}

TEST(WholeTensorTest, RejectsScaleInOneVectorLane) {
  for (const OperatorCase& op : MakeOperatorCases()) {
    const Tensor y = TransformElements(op.RunKernel(Precision::kF16), [](int64_t i, double value) {
      return i % 8 == 3 ? 1.05 * value : value;
    });
    EXPECT_NE(op.Check(y, Precision::kF16).verdict, Verdict::kMatch) << op.spec.op;
  }
}

TEST(WholeTensorTest, RejectsResultRoundedToBF16) {
  const OperatorCase op = {{"onnx", "Softplus"}, {MakeUniform({512}, 1, -2, 2)}};
  const Report report =
      op.Check(RoundElements(op.RunKernel(Precision::kF16), core::kBF16), Precision::kF16Acc32);
  EXPECT_EQ(report.outputs[0].fitting_precision, Precision::kBF16) << report;
}

TEST(WholeTensorTest, RejectsOneWrongElementWithinCarriedBound) {
  const OperatorCase op = {
      {"onnx", "Attention"},
      {MakeUniform({1, 4, 128, 64}, 1, -2, 2), MakeUniform({1, 4, 128, 64}, 2, -2, 2),
       MakeUniform({1, 4, 128, 64}, 3)}};
  const Tensor y = op.RunKernel(Precision::kBF16);
  const ElementDiff worst =
      op.Check(y, Precision::kBF16).outputs[0].device_vs_reference.value().worst[0];
  const int64_t index = (worst.index[1] * 128 + worst.index[2]) * 64 + worst.index[3];
  const Tensor corrupted = TransformElements(y, [&](int64_t i, double value) {
    return i == index ? worst.expected + 0.9 * worst.allowed : value;
  });
  EXPECT_EQ(op.Check(corrupted, Precision::kBF16).verdict, Verdict::kMismatch);
}

TEST(WholeTensorTest, RejectsTruncationOfFewValues) {
  // Nine tenths of the results are just above an integer, so truncation leaves them unchanged.
  const Tensor x = GenerateTensor(
      {200, 1}, [](int64_t i) { return i < 180 ? 100 * i + i % 20 : 100 * i + 90; }, DType::kI16);
  const auto quantize = [&](const Tensor& tensor, double scale) {
    return RequestTensor{tensor, {{scale}, {0}}};
  };
  Request request = MakeOpRequest({"tflite", "RELU"}, {quantize(x, 0.01)});
  for (const bool truncates : {false, true}) {
    const auto round = [&](int64_t i) { return std::floor(x.At(i) / 100 + (truncates ? 0 : 0.5)); };
    request.actual = {quantize(GenerateTensor(x.shape(), round, DType::kI16), 1)};
    EXPECT_EQ(CheckOrThrow(request).verdict, truncates ? Verdict::kMismatch : Verdict::kMatch);
  }
}

TEST(WholeTensorTest, CancellingSumIsMeasuredAgainstItsTerms) {
  // Each row holds 64 values and then their negations, so the exact result is 0.
  const Tensor half = MakeUniform({16, 64}, 1);
  const OperatorCase op = {
      {"onnx", "MatMul"},
      {GenerateTensor(
           {16, 128},
           [&](int64_t i) { return half.At(i / 128 * 64 + i % 64) * (i % 128 < 64 ? 1 : -1); }),
       MakeFilled({128, 1}, 0.7)}};
  const Tensor y = MultiplyWithF16Sums(op.inputs[0], op.inputs[1]);
  ASSERT_GT(ComputeMagnitudeStats(y).max_abs, 0);
  EXPECT_EQ(op.Check(y, Precision::kF16).verdict, Verdict::kMatch);
  EXPECT_NE(op.Check(MakeFilled({16, 1}, 0.2), Precision::kF16).verdict, Verdict::kMatch);
}

TEST(WholeTensorTest, AcceptsFlushedIntermediateOfHardSwish) {
  const OperatorCase op = {{"onnx", "HardSwish"}, {MakeUniform({512}, 1, -0.02, 0.02)}};
  const Tensor y = TransformElements(op.inputs[0], [](int64_t /*index*/, double x) {
    return core::kF16.RoundOrFlush(core::kF16.RoundOrFlush(core::kF16.Round(x) / 6) *
                                   core::kF16.Round(x + 3));
  });
  EXPECT_EQ(op.Check(y, Precision::kF16).verdict, Verdict::kMatch);
  EXPECT_NE(op.Check(ScaleElements(y, 1.02), Precision::kF16).verdict, Verdict::kMatch);
}

TEST(WholeTensorTest, SubnormalEpsilonIsFlushedOnlyWithF16Sums) {
  const OperatorCase op = {{"onnx", "RMSNormalization"},
                           {MakeUniform({8, 96}, 1, -0.03, 0.03), MakeFilled({96}, 1)}};
  OperatorCase device = op;
  device.spec.attributes["epsilon"] = 0.0;
  const Tensor y = device.RunKernel(Precision::kF16);
  EXPECT_NE(op.Check(y, Precision::kF16).verdict, Verdict::kMismatch);
  EXPECT_NE(op.Check(y, Precision::kF16Acc32).verdict, Verdict::kMatch);
}

TEST(WholeTensorTest, OffByOneFractionSeparatesTruncationFromDoubleRounding) {
  const Tensor x = MakeUniform({24, 40}, 1, -100, 100, DType::kI8);
  const Tensor w = MakeUniform({40, 24}, 2, -100, 100, DType::kI8);
  const Tensor one = MakeF32({}, {1});
  const Tensor zero = MakeFilled({}, 0, DType::kI8);
  const OpSpec spec = {"onnx", "QLinearMatMul"};
  const Tensor sums = EvaluateOp({"onnx", "MatMulInteger"}, {x, w});
  const auto get_verdict = [&](const std::function<double(double)>& round) {
    const Tensor y = GenerateTensor(
        sums.shape(), [&](int64_t i) { return round(sums.At(i) / 701); }, DType::kI8);
    return CheckOrThrow(spec, {x, one, zero, w, one, zero, MakeF32({}, {701}), zero}, y).verdict;
  };
  EXPECT_EQ(get_verdict([](double v) { return std::round(v); }), Verdict::kMatch);
  EXPECT_EQ(get_verdict([](double v) { return std::round(std::round(2 * v) / 2); }),
            Verdict::kMatch);
  EXPECT_EQ(get_verdict([](double v) { return std::floor(v); }), Verdict::kMismatch);
  EXPECT_EQ(get_verdict([](double v) { return std::trunc(v); }), Verdict::kMismatch);
}

TEST(WholeTensorTest, FixedPointResizeIsMatchOnlyUpToFivePercent) {
  const auto get_verdict = [](int64_t input_width, int64_t output_width) {
    const Tensor x = MakeUniform({1, 1, input_width, 1}, 1, -100, 100, DType::kI8);
    const auto size = static_cast<double>(output_width);
    const double step = std::round(1024 * static_cast<double>(input_width) / size) / 1024;
    const auto interpolate = [&](int64_t i) {
      const double position = static_cast<double>(i) * step;
      const auto left = static_cast<int64_t>(position);
      return std::round(std::lerp(x.At(left), x.At(std::min(left + 1, input_width - 1)),
                                  position - std::floor(position)));
    };
    const Quantization unit = {{1}, {0}};
    Request request = MakeOpRequest({"tflite", "RESIZE_BILINEAR"},
                                    {{x, unit}, {Tensor::FromValues(DType::kI32, {2}, {1, size})}});
    request.actual = {{GenerateTensor({1, 1, output_width, 1}, interpolate, DType::kI8), unit}};
    return CheckOrThrow(request).verdict;
  };
  EXPECT_EQ(get_verdict(30, 41), Verdict::kMatch);
  EXPECT_NE(get_verdict(300, 417), Verdict::kMatch);
}

}  // namespace
}  // namespace verifyop::core
