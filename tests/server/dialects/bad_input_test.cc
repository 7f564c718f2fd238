// Tests that an invalid spec is rejected with the field name and value.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string GetCheckError(OpSpec spec, const std::vector<Tensor>& inputs = {
                                           MakeFilled({1, 4, 5}, 1), MakeFilled({2, 4, 3}, 1)}) {
  return TryCheck(std::move(spec), inputs).status().ToString();
}

auto IsInvalidArgumentWith(const std::string& text) {
  return AllOf(StartsWith("INVALID_ARGUMENT"), HasSubstr(text));
}
auto IsUnimplementedWith(const std::string& text) {
  return AllOf(StartsWith("UNIMPLEMENTED"), HasSubstr(text));
}

TEST(BadInputTest, SuggestsClosestName) {
  EXPECT_THAT(GetCheckError({"onyx", "Conv"}), IsUnimplementedWith(R"(did you mean "onnx"?)"));
  EXPECT_THAT(GetCheckError({"onnx", "convtranspose"}),
              IsUnimplementedWith(R"(did you mean "ConvTranspose"?)"));
  EXPECT_THAT(GetCheckError({"onnx", "Conv", {{"stride", 1}}}),
              IsInvalidArgumentWith(R"("stride" is not known; did you mean "strides"?)"));
  EXPECT_THAT(GetCheckError({"onnx", "Rleu"}), IsUnimplementedWith(R"(did you mean "Relu"?)"));
}

TEST(BadInputTest, SuggestsNoDistantName) {
  for (const char* name : {"ltxx", "grx", "sunrise"})
    EXPECT_THAT(GetCheckError({"torch", name}), testing::EndsWith("is not known in torch"));
}

TEST(BadInputTest, UnknownOpsetRejectsOnlyRecentDefinitions) {
  EXPECT_EQ(GetCheckError({"onnx", "Conv", {}, 99}), "OK");
  EXPECT_THAT(GetCheckError({"onnx", "RMSNormalization", {}, 99}),
              AllOf(IsUnimplementedWith("opset is 99"), HasSubstr("could have changed")));
}

TEST(BadInputTest, ErrorIncludesAttributeValue) {
  EXPECT_THAT(GetCheckError({"onnx", "Conv", {{"strides", Ints{0}}}}),
              IsInvalidArgumentWith("onnx Conv: attributes.strides is [0]"));
  EXPECT_THAT(GetCheckError({"onnx", "Conv", {{"strides", Ints{1, 1}}}}),
              IsInvalidArgumentWith("attributes.strides is [1,1]"));
  EXPECT_THAT(GetCheckError({"onnx", "Conv", {{"group", "two"}}}),
              IsInvalidArgumentWith(R"(attributes.group is "two")"));
  EXPECT_THAT(GetCheckError({"onnx", "Conv", {{"auto_pad", "SAME"}}}),
              IsInvalidArgumentWith("not one of NOTSET, SAME_UPPER"));
  EXPECT_THAT(GetCheckError({"onnx", "Conv", {{"auto_pad", "VALID"}, {"pads", Ints{1, 1}}}}),
              IsInvalidArgumentWith("cannot be combined"));
  EXPECT_THAT(GetCheckError({"onnx", "Conv", {{"pads", Ints{INT64_MAX, 1}}}}),
              IsInvalidArgumentWith("attributes.pads"));
  EXPECT_THAT(GetCheckError({"ggml", "im2col", {{"is_2D", true}}}),
              IsInvalidArgumentWith("attributes.dst_type is required"));
}

TEST(BadInputTest, ErrorIncludesShapes) {
  EXPECT_THAT(GetCheckError({"onnx", "Conv"}, {MakeFilled({1, 4, 5}, 1), MakeFilled({2, 3, 3}, 1)}),
              AllOf(IsInvalidArgumentWith("4 channels, but the weight is for 3"),
                    HasSubstr("inputs[1] (W) of shape [2,3,3]")));
  EXPECT_THAT(GetCheckError({"onnx", "Conv"}, {MakeFilled({1, 4, 2}, 1), MakeFilled({2, 4, 3}, 1)}),
              IsInvalidArgumentWith("has no output"));
  EXPECT_THAT(GetCheckError({"onnx", "Conv"}, {MakeFilled({1, 4, 5}, 1)}),
              IsInvalidArgumentWith("inputs[1] (W) is missing"));
  EXPECT_THAT(GetCheckError({"onnx", "MatMul"}), IsInvalidArgumentWith("inner sizes 5 and 4"));
}

TEST(BadInputTest, RejectsOutputSizeOverflow) {
  const Ints pads(4, int64_t{1} << 39);
  EXPECT_THAT(GetCheckError({"onnx", "Conv", {{"pads", pads}}},
                            {MakeFilled({1, 1, 1, 1}, 1), MakeFilled({1, 1, 1, 1}, 1)}),
              IsInvalidArgumentWith("overflows"));
}

TEST(BadInputTest, EstimatesCostOfHugeOutputWithoutComputingIt) {
  const OpSpec spec = {"onnx", "Conv", {{"pads", Ints{int64_t{1} << 39, 0}}}};
  const Tensor one = Tensor::MakePlaceholder(DType::kF32, {1, 1, 1});
  EXPECT_GT(EstimateRequestCost(*LowerRequest(MakeRequest(spec, {one, one}))).result_bytes, 2e12);
}

}  // namespace

}  // namespace verifyop::core
