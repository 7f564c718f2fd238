// Checks at compile time that the enums of tensor/ can be cast to and from those of the proto.

#ifndef VERIFYOP_PROTO_ENUM_VALUES_H_
#define VERIFYOP_PROTO_ENUM_VALUES_H_

#include <algorithm>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "tensor/approximation.h"
#include "tensor/dtype.h"
#include "tensor/op_role.h"
#include "tensor/precision.h"
#include "tensor/quantization.h"
#include "tensor/verdict.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop {

// Returns whether both enumerators of each pair have the same value, and the last pair has the
// proto enum's `max_value`.
template <typename Enum, typename ProtoEnum>
constexpr bool MatchesProtoEnum(
    ProtoEnum max_value,
    std::initializer_list<std::pair<Enum, std::type_identity_t<ProtoEnum>>> pairs) {
  const auto has_equal_values = [](const auto& pair) {
    return static_cast<int>(pair.first) == static_cast<int>(pair.second);
  };
  return std::all_of(pairs.begin(), pairs.end(), has_equal_values) &&
         (pairs.end() - 1)->second == max_value;
}

static_assert(MatchesProtoEnum<DType>(v1::DataType_MAX,
                                      {{DType::kF64, v1::DATA_TYPE_F64},
                                       {DType::kF32, v1::DATA_TYPE_F32},
                                       {DType::kF16, v1::DATA_TYPE_F16},
                                       {DType::kBF16, v1::DATA_TYPE_BF16},
                                       {DType::kI8, v1::DATA_TYPE_I8},
                                       {DType::kI16, v1::DATA_TYPE_I16},
                                       {DType::kI32, v1::DATA_TYPE_I32},
                                       {DType::kI64, v1::DATA_TYPE_I64},
                                       {DType::kU8, v1::DATA_TYPE_U8},
                                       {DType::kU16, v1::DATA_TYPE_U16},
                                       {DType::kU32, v1::DATA_TYPE_U32},
                                       {DType::kU64, v1::DATA_TYPE_U64},
                                       {DType::kBool, v1::DATA_TYPE_BOOL},
                                       {DType::kI4, v1::DATA_TYPE_I4},
                                       {DType::kU4, v1::DATA_TYPE_U4},
                                       {DType::kI2, v1::DATA_TYPE_I2},
                                       {DType::kU2, v1::DATA_TYPE_U2},
                                       {DType::kF8E4M3FN, v1::DATA_TYPE_F8E4M3FN},
                                       {DType::kF8E4M3FNUZ, v1::DATA_TYPE_F8E4M3FNUZ},
                                       {DType::kF8E5M2, v1::DATA_TYPE_F8E5M2},
                                       {DType::kF8E5M2FNUZ, v1::DATA_TYPE_F8E5M2FNUZ},
                                       {DType::kF8E8M0, v1::DATA_TYPE_F8E8M0},
                                       {DType::kF6E2M3, v1::DATA_TYPE_F6E2M3},
                                       {DType::kF6E3M2, v1::DATA_TYPE_F6E3M2},
                                       {DType::kF4E2M1, v1::DATA_TYPE_F4E2M1},
                                       {DType::kC64, v1::DATA_TYPE_C64},
                                       {DType::kC128, v1::DATA_TYPE_C128}}));

static_assert(MatchesProtoEnum<BlockFormat>(v1::BlockFormat_MAX,
                                            {{BlockFormat::kNone, v1::BLOCK_FORMAT_UNSPECIFIED},
                                             {BlockFormat::kQ8_0, v1::BLOCK_FORMAT_Q8_0},
                                             {BlockFormat::kQ4_0, v1::BLOCK_FORMAT_Q4_0},
                                             {BlockFormat::kQ4_1, v1::BLOCK_FORMAT_Q4_1},
                                             {BlockFormat::kQ5_0, v1::BLOCK_FORMAT_Q5_0},
                                             {BlockFormat::kQ5_1, v1::BLOCK_FORMAT_Q5_1},
                                             {BlockFormat::kQ2_K, v1::BLOCK_FORMAT_Q2_K},
                                             {BlockFormat::kQ3_K, v1::BLOCK_FORMAT_Q3_K},
                                             {BlockFormat::kQ4_K, v1::BLOCK_FORMAT_Q4_K},
                                             {BlockFormat::kQ5_K, v1::BLOCK_FORMAT_Q5_K},
                                             {BlockFormat::kQ6_K, v1::BLOCK_FORMAT_Q6_K},
                                             {BlockFormat::kIQ4_NL, v1::BLOCK_FORMAT_IQ4_NL},
                                             {BlockFormat::kIQ4_XS, v1::BLOCK_FORMAT_IQ4_XS},
                                             {BlockFormat::kMXFP4, v1::BLOCK_FORMAT_MXFP4},
                                             {BlockFormat::kNVFP4, v1::BLOCK_FORMAT_NVFP4},
                                             {BlockFormat::kIQ1_S, v1::BLOCK_FORMAT_IQ1_S},
                                             {BlockFormat::kIQ1_M, v1::BLOCK_FORMAT_IQ1_M},
                                             {BlockFormat::kIQ2_XXS, v1::BLOCK_FORMAT_IQ2_XXS},
                                             {BlockFormat::kIQ2_XS, v1::BLOCK_FORMAT_IQ2_XS},
                                             {BlockFormat::kIQ2_S, v1::BLOCK_FORMAT_IQ2_S},
                                             {BlockFormat::kIQ3_XXS, v1::BLOCK_FORMAT_IQ3_XXS},
                                             {BlockFormat::kIQ3_S, v1::BLOCK_FORMAT_IQ3_S},
                                             {BlockFormat::kTQ1_0, v1::BLOCK_FORMAT_TQ1_0},
                                             {BlockFormat::kTQ2_0, v1::BLOCK_FORMAT_TQ2_0},
                                             {BlockFormat::kPTQ1_0, v1::BLOCK_FORMAT_PTQ1_0},
                                             {BlockFormat::kQ1_0, v1::BLOCK_FORMAT_Q1_0},
                                             {BlockFormat::kQ2_0, v1::BLOCK_FORMAT_Q2_0}}));

static_assert(MatchesProtoEnum<Precision>(v1::Precision_MAX,
                                          {{Precision::kOfTensors, v1::PRECISION_UNSPECIFIED},
                                           {Precision::kF64, v1::PRECISION_F64},
                                           {Precision::kF32, v1::PRECISION_F32},
                                           {Precision::kTF32, v1::PRECISION_TF32},
                                           {Precision::kF16Acc32, v1::PRECISION_F16_ACC32},
                                           {Precision::kF16, v1::PRECISION_F16},
                                           {Precision::kBF16, v1::PRECISION_BF16}}));

static_assert(MatchesProtoEnum<Approximation>(
    v1::Approximation_MAX, {{Approximation::kWinograd, v1::APPROXIMATION_WINOGRAD},
                            {Approximation::kTableActivations, v1::APPROXIMATION_TABLE_ACTIVATIONS},
                            {Approximation::kPolynomialExp, v1::APPROXIMATION_POLYNOMIAL_EXP}}));

static_assert(MatchesProtoEnum<Verdict>(v1::Verdict_MAX,
                                        {{Verdict::kMatch, v1::VERDICT_MATCH},
                                         {Verdict::kImprecise, v1::VERDICT_IMPRECISE},
                                         {Verdict::kMismatch, v1::VERDICT_MISMATCH},
                                         {Verdict::kInconclusive, v1::VERDICT_INCONCLUSIVE},
                                         {Verdict::kNotJudged, v1::VERDICT_NOT_JUDGED}}));

static_assert(MatchesProtoEnum<OpRole>(
    v1::OpRole_MAX, {{OpRole::kNone, v1::OP_ROLE_UNSPECIFIED},
                     {OpRole::kQuantize, v1::OP_ROLE_QUANTIZE},
                     {OpRole::kDequantize, v1::OP_ROLE_DEQUANTIZE},
                     {OpRole::kQuantizedKernel, v1::OP_ROLE_QUANTIZED_KERNEL},
                     {OpRole::kFusableActivation, v1::OP_ROLE_FUSABLE_ACTIVATION}}));

}  // namespace verifyop

#endif  // VERIFYOP_PROTO_ENUM_VALUES_H_
