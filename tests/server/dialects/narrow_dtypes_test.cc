// Tests the verdicts on sub-byte integers, mini-floats and blocked scales.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "engines/ops/rounding.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using enum Verdict;

class NarrowDTypeTest : public testing::Test {
 protected:
  static constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

  static Tensor MakeRow(DType dtype, const std::vector<double>& values) {
    return Tensor::FromValues(dtype, {std::ssize(values)}, values);
  }

  static Verdict JudgeCast(DType dtype, const std::vector<double>& x, const std::vector<double>& y,
                           Attributes attributes = {}, int opset = 0) {
    attributes["to"] = int64_t{GetDTypeInfo(dtype).onnx_code};
    return CheckOrThrow({"onnx", "Cast", std::move(attributes), opset}, {MakeRow(DType::kF32, x)},
                        MakeRow(dtype, y))
        .verdict;
  }
};

TEST_F(NarrowDTypeTest, CastAcceptsOnlyNearestEvenCode) {
  for (const DType dtype : {DType::kF8E4M3FN, DType::kF8E4M3FNUZ, DType::kF8E5M2,
                            DType::kF8E5M2FNUZ, DType::kF6E2M3, DType::kF6E3M2, DType::kF4E2M1}) {
    const MiniFloatFormat format = GetMiniFloatFormat(dtype);
    std::vector<double> midpoints;
    std::vector<double> even_values;
    for (int code = 0; code < format.max_code(); ++code) {
      midpoints.push_back((format.Decode(code) + format.Decode(code + 1)) / 2);
      even_values.push_back(format.Decode(code + code % 2));
    }
    EXPECT_EQ(JudgeCast(dtype, midpoints, even_values), kMatch) << Name(dtype);
    // A subnormal value, a power of two, whose lower neighbour is closer, and the largest values.
    for (const int code : {0, (2 << format.fraction_bits) - 1, format.max_code() - 1}) {
      std::vector<double> one_odd_value = even_values;
      one_odd_value[code] = format.Decode(code + 1 - code % 2);
      EXPECT_EQ(JudgeCast(dtype, midpoints, one_odd_value), kMismatch) << Name(dtype) << code;
    }
  }
}

TEST_F(NarrowDTypeTest, CastFollowsSaturateAttribute) {
  const std::vector<double> x = {464, 465, -kInf, kNotANumber};
  const std::vector<double> saturated = {448, 448, -448, kNotANumber};
  const std::vector<double> overflowed = {448, kNotANumber, kNotANumber, kNotANumber};
  EXPECT_EQ(JudgeCast(DType::kF8E4M3FN, x, saturated), kMatch);
  EXPECT_EQ(JudgeCast(DType::kF8E4M3FN, x, overflowed), kMismatch);
  EXPECT_EQ(JudgeCast(DType::kF8E4M3FN, x, overflowed, {{"saturate", 0}}), kMatch);
  EXPECT_EQ(JudgeCast(DType::kF8E4M3FN, x, saturated, {{"saturate", 0}}), kMismatch);
  EXPECT_EQ(JudgeCast(DType::kF8E4M3FN, {kNotANumber}, {448}), kMismatch);
  EXPECT_EQ(JudgeCast(DType::kF8E5M2, {1e6}, {kInf}), kMismatch);
  EXPECT_EQ(JudgeCast(DType::kF8E5M2, {57344}, {kInf}), kMismatch);
  EXPECT_EQ(JudgeCast(DType::kF8E5M2, {1e6}, {kInf}, {{"saturate", 0}}), kMatch);
}

TEST_F(NarrowDTypeTest, InfinityInFnuzFormatDependsOnOpset) {
  EXPECT_EQ(JudgeCast(DType::kF8E4M3FNUZ, {kInf}, {240}, {}, 24), kMatch);
  EXPECT_EQ(JudgeCast(DType::kF8E4M3FNUZ, {kInf}, {kNotANumber}, {}, 24), kMismatch);
  EXPECT_EQ(JudgeCast(DType::kF8E4M3FNUZ, {kInf}, {kNotANumber}, {}, 23), kMatch);
  EXPECT_EQ(JudgeCast(DType::kF8E4M3FNUZ, {kInf}, {240}, {}, 23), kInconclusive);
}

TEST_F(NarrowDTypeTest, CastToPowerOfTwoFollowsRoundMode) {
  const std::vector<std::pair<std::string, std::vector<double>>> results = {
      {"up", {1, 2, 4, 0.5}}, {"down", {1, 1, 2, 0.25}}, {"nearest", {1, 1, 4, 0.25}}};
  for (const auto& [mode, expected] : results) {
    for (const auto& [actual_mode, actual] : results) {
      EXPECT_EQ(JudgeCast(DType::kF8E8M0, {1, 1.25, 3, 0.3}, actual, {{"round_mode", mode}}),
                mode == actual_mode ? kMatch : kMismatch);
    }
  }
  EXPECT_EQ(JudgeCast(DType::kF8E8M0, {-2}, {kNotANumber}), kInconclusive);
}

TEST_F(NarrowDTypeTest, IntegerCastWrapsAndQuantizerSaturates) {
  const OpSpec cast = {"onnx", "Cast", {{"to", 22}}};
  const Tensor integers = MakeRow(DType::kI32, {7, 8, -9, 17});
  const Tensor wrapped = MakeRow(DType::kI4, {7, -8, 7, 1});
  const Tensor saturated = MakeRow(DType::kI4, {7, 7, -8, 7});
  EXPECT_EQ(CheckOrThrow(cast, {integers}, wrapped).verdict, kMatch);
  EXPECT_EQ(CheckOrThrow(cast, {integers}, saturated).verdict, kMismatch);
  const OpSpec quantize = {"onnx", "QuantizeLinear", {{"output_dtype", 22}}};
  const std::vector inputs = {integers.ConvertTo(DType::kF32), MakeF32({}, {1})};
  EXPECT_EQ(CheckOrThrow(quantize, inputs, saturated).verdict, kMatch);
  EXPECT_EQ(CheckOrThrow(quantize, inputs, wrapped).verdict, kMismatch);
}

TEST_F(NarrowDTypeTest, FloatCastToSubByteIntegerRoundsToNearestEven) {
  EXPECT_EQ(JudgeCast(DType::kI4, {-2.5, -0.7, 1.5, 6.9}, {-2, -1, 2, 7}), kMatch);
  EXPECT_EQ(JudgeCast(DType::kI4, {-2.5, -0.7, 1.5, 6.9}, {-2, 0, 1, 6}), kMismatch);
  EXPECT_EQ(JudgeCast(DType::kU2, {3, 5}, {3, 0}), kMatch);
  EXPECT_EQ(JudgeCast(DType::kU2, {3, 5}, {3, 1}), kInconclusive);
  EXPECT_EQ(JudgeCast(DType::kU2, {3, 5}, {2, 0}), kMismatch);
}

TEST_F(NarrowDTypeTest, DequantizePackedReadsActivationFormats) {
  // The scale's last byte makes it 2, as f16 and as f32.
  for (const auto& [format, scale_size, value_count, byte_count] :
       {std::tuple("gguf:q8_1", 2, 32, 36), std::tuple("gguf:q8_k", 4, 256, 292)}) {
    const auto get_byte = [&](int64_t i) {
      const int64_t offset = i % byte_count;
      return offset >= scale_size ? (i + 200) % 256 : offset == scale_size - 1 ? 0x40 : 0;
    };
    const OpSpec spec = {
        "onnx", "DequantizePacked", {{"format", format}, {"shape", Ints{2, value_count}}}};
    const Tensor y = EvaluateOp(spec, {GenerateTensor({2 * byte_count}, get_byte, DType::kU8)});
    for (int64_t i = 0; i < y.size(); ++i) {
      const int64_t index = i / value_count * byte_count + 4 + i % value_count;
      ASSERT_EQ(y.At(i), 2 * static_cast<int8_t>(get_byte(index))) << format << " " << i;
    }
  }
}

TEST_F(NarrowDTypeTest, QuantizerRejectsTruncationAndWrongBlockIndex) {
  const Tensor x = MakeUniform({6, 20}, 1, -2, 2);
  const Tensor scales = MakeUniform({6, 3}, 2, 0.3, 1.2);
  for (const DType dtype : {DType::kI4, DType::kI2, DType::kF8E4M3FN, DType::kF4E2M1}) {
    const auto judge = [&](int64_t block_size, RoundingMode mode) {
      const auto quantize = [&](int64_t i) {
        const double q = x.At(i) / scales.At(i / 20 * 3 + i % 20 / block_size);
        if (IsInteger(dtype)) return mode == RoundingMode::kDown ? std::trunc(q) : std::rint(q);
        const MiniFloatFormat format = GetMiniFloatFormat(dtype);
        return format.Decode(format.Encode(q, /*saturate=*/true, mode));
      };
      const Attributes attributes = {{"block_size", 8},
                                     {"output_dtype", GetDTypeInfo(dtype).onnx_code}};
      return CheckOrThrow({"onnx", "QuantizeLinear", attributes}, {x, scales},
                          GenerateTensor(x.shape(), quantize, dtype))
          .verdict;
    };
    EXPECT_EQ(judge(8, RoundingMode::kNearestEven), kMatch) << Name(dtype);
    EXPECT_EQ(judge(8, RoundingMode::kDown), kMismatch) << Name(dtype);
    EXPECT_EQ(judge(7, RoundingMode::kNearestEven), kMismatch) << Name(dtype);
  }
}

TEST_F(NarrowDTypeTest, PrecisionAttributeRoundsQuotient) {
  const OpSpec in_f16 = {"onnx", "QuantizeLinear", {{"precision", 10}}};
  EXPECT_EQ(EvaluateOp(in_f16, {MakeRow(DType::kF32, {2.5005}), MakeF32({}, {1})}).At(0), 2);
  // 7.75 / 3.099609375 is 2.50032, which f16 rounds to the tie 2.5.
  const std::vector operands = {MakeRow(DType::kF32, {7.75}), MakeF32({}, {3.099609375})};
  EXPECT_EQ(CheckOrThrow(in_f16, operands, MakeRow(DType::kU8, {2})).verdict, kMatch);
  EXPECT_EQ(CheckOrThrow(in_f16, operands, MakeRow(DType::kU8, {3})).verdict, kMismatch);
  EXPECT_EQ(EvaluateOp({"onnx", "QuantizeLinear"}, operands).At(0), 3);
}

TEST_F(NarrowDTypeTest, MiniFloatInputDoesNotLowerPrecision) {
  const std::vector inputs = {MakeUniform({200}, 1, -400, 400, DType::kF8E4M3FN),
                              MakeF32({}, {0.3})};
  const OpSpec spec = {"onnx", "DequantizeLinear"};
  const Tensor y = EvaluateOp(spec, inputs);
  EXPECT_EQ(CheckOrThrow(spec, inputs, y.ToStored()).verdict, kMatch);
  const Tensor rounded = y.ConvertTo(DType::kF16).ConvertTo(DType::kF32);
  EXPECT_EQ(CheckOrThrow(spec, inputs, rounded).verdict, kImprecise);
}

TEST_F(NarrowDTypeTest, TensorQuantizationTakesBlockedScales) {
  RequestTensor x = {.tensor = Tensor::FromValues(DType::kI4, {2, 3}, {1, 2, 3, -4, -5, -8}),
                     .quantization = {{1, 2, 4, 8}, {0, 0, 0, -1}, 1, BlockFormat::kNone, 2}};
  const OpSpec spec = {"tflite", "DEQUANTIZE"};
  EXPECT_THAT(CheckOrThrow(MakeOpRequest(spec, {x})).outputs[0].cpu.ToVector(),
              testing::ElementsAre(1, 2, 6, -16, -20, -56));
  for (const int64_t block_size : {int64_t{-1}, int64_t{1}, std::numeric_limits<int64_t>::max()}) {
    x.quantization.block_size = block_size;
    EXPECT_ANY_THROW(CheckOrThrow(MakeOpRequest(spec, {x}))) << block_size;
  }
}

TEST_F(NarrowDTypeTest, MovementIsExactInEveryDType) {
  const Tensor indices = MakeRow(DType::kI64, {2, 0});
  for (auto dtype = DType::kI4; dtype <= DType::kF4E2M1;
       dtype = static_cast<DType>(std::to_underlying(dtype) + 1)) {
    const Tensor x = MakeUniform({3, 4}, 1, IsSignedInteger(dtype) ? -3 : 0.1, 4, dtype);
    for (const auto& [spec, inputs] : std::vector<std::pair<OpSpec, std::vector<Tensor>>>{
             {{"onnx", "Transpose"}, {x}},
             {{"onnx", "Concat", {{"axis", 1}}}, {x, x}},
             {{"onnx", "Gather"}, {x, indices}},
             {{"onnx", "Where"}, {MakeRow(DType::kBool, {1, 0, 1, 0}), x, x}}}) {
      const Tensor y = EvaluateOp(spec, inputs).ConvertTo(dtype);
      const Report report = CheckOrThrow(spec, inputs, y);
      EXPECT_EQ(report.verdict, kMatch) << Name(dtype) << spec.op;
      EXPECT_EQ(report.outputs[0].dtype, dtype);
      Tensor next_code = Tensor::FromValues(dtype, y.shape(), y.ToVector());
      *static_cast<uint8_t*>(next_code.mutable_data()) ^= 1;
      EXPECT_EQ(CheckOrThrow(spec, inputs, next_code).verdict, kMismatch) << Name(dtype) << spec.op;
    }
  }
}

TEST_F(NarrowDTypeTest, FindingNamesPackingOrderAndConfusedDType) {
  const auto get_summary = [](const Report& report) {
    return report.findings.empty() ? "" : report.findings[0].summary;
  };
  const auto swap_nibbles = [](const Tensor& x) {
    return GenerateTensor(x.shape(), [&](int64_t i) { return x.At(i ^ 1); }, x.dtype());
  };
  const OpSpec dequantize = {"onnx", "DequantizeLinear"};
  const Tensor scales = MakeUniform({10}, 1, 0.5, 2);
  const auto explain_misread = [&](const Tensor& x, const Tensor& misread) {
    const Tensor y = EvaluateOp(dequantize, {misread, scales}).ToStored();
    return get_summary(CheckOrThrow(dequantize, {x, scales}, y));
  };
  const Tensor i4 = MakeUniform({12, 10}, 2, -8, 8, DType::kI4);
  EXPECT_THAT(explain_misread(i4, swap_nibbles(i4)), testing::HasSubstr("in reverse order"));
  EXPECT_THAT(explain_misread(i4, Tensor::Borrow(DType::kU4, i4.shape(), i4.data())),
              testing::HasSubstr("read as u4"));
  const Tensor i8 = MakeUniform({12, 10}, 2, -100, 100, DType::kI8);
  EXPECT_THAT(explain_misread(i8, Tensor::Borrow(DType::kU8, i8.shape(), i8.data())),
              testing::HasSubstr("read as u8"));

  const Tensor x = MakeUniform({12, 10}, 3, -7, 7);
  const OpSpec to_i4 = {"onnx", "QuantizeLinear", {{"output_dtype", 22}}};
  const Tensor quantized = EvaluateOp(to_i4, {x, scales}).ConvertTo(DType::kI4);
  EXPECT_THAT(get_summary(CheckOrThrow(to_i4, {x, scales}, swap_nibbles(quantized))),
              testing::HasSubstr("in reverse order"));
  const Tensor f8 = x.ConvertTo(DType::kF8E4M3FN);
  EXPECT_THAT(get_summary(CheckOrThrow({"onnx", "Cast", {{"to", 17}}}, {x},
                                       Tensor::Borrow(DType::kU8, f8.shape(), f8.data()))),
              testing::HasSubstr("stored as f8e4m3fn, but read as u8"));
}

TEST_F(NarrowDTypeTest, SumOfMiniFloatsIsRejected) {
  const Tensor x = MakeFilled({2, 2}, 1.5, DType::kF8E5M2);
  EXPECT_FALSE(TryCheck({"onnx", "ReduceSum"}, {x}).ok());
  EXPECT_FALSE(TryCheck({"onnx", "MatMul"}, {x, x}).ok());
}

TEST_F(NarrowDTypeTest, BitCastKeepsEveryBit) {
  const OpSpec to_i32 = {"onnx", "BitCast", {{"to", 6}}};
  const Tensor bits = MakeRow(DType::kI32, {0x3F800000, 0x7F800001, -0x1p31});
  const Tensor floats = Tensor::Borrow(DType::kF32, bits.shape(), bits.data());
  EXPECT_EQ(CheckOrThrow(to_i32, {floats}, bits).verdict, kMatch);
  EXPECT_EQ(CheckOrThrow(to_i32, {floats}, MakeRow(DType::kI32, {0x3F800001, 0x7F800001, -0x1p31}))
                .verdict,
            kMismatch);
  const OpSpec to_f32 = {"onnx", "BitCast", {{"to", 1}}};
  EXPECT_EQ(CheckOrThrow(to_f32, {bits}, floats).verdict, kMatch);
  const Tensor one_ulp_below = MakeRow(DType::kF32, {1 - 0x1p-24});
  EXPECT_NE(CheckOrThrow(to_f32, {MakeRow(DType::kI32, {0x3F800000})}, one_ulp_below).verdict,
            kMatch);
  EXPECT_THAT(
      EvaluateOp({"onnx", "BitCast", {{"to", 23}}}, {MakeRow(DType::kI4, {1, 7, -1})}).ToVector(),
      testing::ElementsAre(0.5, 6, -6));
  EXPECT_FALSE(TryCheck({"onnx", "BitCast", {{"to", 10}}}, {bits}).ok());
}

}  // namespace
}  // namespace verifyop::core
