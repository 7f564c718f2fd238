// Round-trip tests: cases written by Recorder are loaded by the CLI's file readers.

#include "verifyop/recorder.h"

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "client/cli/cases/case_directory.h"
#include "client/cli/cases/case_search.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/values.h"
#include "tests/support/process.h"

namespace verifyop {
namespace {

using test::GetValues;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::SizeIs;

Case LoadRecordedCase(const Recording& recording) {
  EXPECT_EQ(recording.error(), "");
  const auto cases = files::LoadCases(recording.folder());
  EXPECT_TRUE(cases.ok()) << cases.status();
  return cases.ok() ? cases->at(0) : Case();
}

class RecorderTest : public ::testing::Test {
 protected:
  test::TempDirectory directory_;
  std::string root_ = directory_.GetPath("cases");
  Recorder recorder_ = Recorder(root_);
  Tensor pair_ = {std::vector<float>{1, 2}, {2}};
  Case relu_ = {{"onnx", "Relu"}, {pair_}, {pair_}};
};

TEST_F(RecorderTest, RoundTripsAllFields) {
  Tensor quantized(std::vector<int8_t>{-1, 2}, {1, 2});
  quantized.quantization = {.scales = {0.1, 0.25}, .zero_points = {3, -4}, .axis = 1};
  Tensor blocks(std::vector<uint8_t>(34), {1, 34});
  blocks.quantization = {.block_format = BlockFormat::kQ8_0};
  Tensor dumped = pair_;
  dumped.uncertainty = {1e-4, 5e-6};
  dumped.flat = true;
  const Case written = {.op = {"onnx",
                               "Any\"Op",
                               {{"flag", true},
                                {"int", -3},
                                {"ints", {1, 2}},
                                {"whole", 2.0},
                                {"third", 1.0 / 3},
                                {"floats", {0.5, -HUGE_VAL}},
                                {"none", {}},
                                {"text", "a\n\"b\" \\ é"},
                                {"json", JsonText{R"({"a":[1]})"}},
                                {"value", pair_}},
                               17},
                        .inputs = {quantized, {}, blocks},
                        .actual = {dumped, {}, Tensor::ShapeOnly({4, 5})},
                        .precision = Precision::kF16Acc32,
                        .device = {.model = "<Pixel>", .backend = "gpu"},
                        .tolerance = Tolerance{1e-3, 0}};

  const Case read = LoadRecordedCase(recorder_.Record(written));
  EXPECT_EQ(json::CaseObject(read), json::CaseObject(written));
  EXPECT_EQ(std::get<double>(read.op.attributes.at("third").value), 1.0 / 3);
  EXPECT_EQ(std::get<double>(read.op.attributes.at("whole").value), 2);
  EXPECT_THAT(std::get<std::vector<double>>(read.op.attributes.at("floats").value),
              ElementsAre(0.5, -HUGE_VAL));
  EXPECT_THAT(GetValues(std::get<Tensor>(read.op.attributes.at("value").value)), ElementsAre(1, 2));
  EXPECT_THAT(GetValues(read.inputs.at(0)), ElementsAre(-1, 2));
}

TEST_F(RecorderTest, RoundTripsStridedViewsOfAllDTypes) {
  std::mt19937 random(1);
  std::vector<uint8_t> memory(1 << 16);
  for (uint8_t& byte : memory) byte = random() % 64;  // Never a NaN.
  for (int round = 0; round < 130; ++round) {
    Shape shape(random() % 4);
    Shape strides(shape.size());
    for (int64_t axis = std::ssize(shape) - 1, step = 1; axis >= 0; --axis) {
      shape[axis] = random() % 5;
      strides[axis] = step + (random() % 3);
      step = (strides[axis] * shape[axis]) + 1;
    }
    const auto dtype = static_cast<DType>(1 + (round % kDTypeNames.size()));
    const Tensor view(dtype, memory.data(), shape.empty() ? SizeOf(dtype) : memory.size(), shape,
                      strides);
    const Tensor read = LoadRecordedCase(recorder_.Record({relu_.op, {view}})).inputs.at(0);
    EXPECT_EQ(read.dtype, dtype);
    EXPECT_EQ(read.shape, shape);
    EXPECT_EQ(GetValues(read), GetValues(view));
  }
}

TEST_F(RecorderTest, PartialCaseIsFoundButNotLoaded) {
  EXPECT_TRUE(recorder_.Record(relu_).ok());
  EXPECT_TRUE(recorder_.Begin(relu_).ok());
  const std::vector<std::string> found = files::FindCases(root_);
  ASSERT_THAT(found, ElementsAre(EndsWith("0001-Relu"), EndsWith("0002-Relu.partial")));
  for (const char* suffix : {"", "/", "/case.json"}) {
    EXPECT_THAT(files::LoadCases(found[1] + suffix).status().message(), HasSubstr("cut short"));
  }
}

TEST_F(RecorderTest, PreservesInputsOfInPlaceOperator) {
  std::vector<float> buffer = {-1, 2};
  Recording recording = recorder_.Begin({relu_.op, {{buffer, {2}}}});
  buffer[0] = 0;
  ASSERT_TRUE(recording.Finish({{buffer, {2}}}));
  const Case read = LoadRecordedCase(recording);
  EXPECT_THAT(GetValues(read.inputs.at(0)), ElementsAre(-1, 2));
  EXPECT_THAT(GetValues(read.actual.at(0)), ElementsAre(0, 2));
}

TEST_F(RecorderTest, ConcurrentRecordersDoNotOverwriteCases) {
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      Recorder recorder(root_);
      for (int i = 0; i < 25; ++i) EXPECT_EQ(recorder.Record(relu_).error(), "");
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(files::FindCases(root_), SizeIs(100));
}

TEST_F(RecorderTest, SanitizesPathCharactersInLabel) {
  EXPECT_EQ(recorder_.Record(relu_, "../a b.partial").folder(), root_ + "/0001-___a_b_partial");
}

TEST_F(RecorderTest, ReportsWriteAndValidationErrors) {
  EXPECT_THAT(Recorder(directory_.WriteFile("file", "")).Record(relu_).error(),
              HasSubstr("cannot create"));
  relu_.actual[0].shape = {3};
  EXPECT_THAT(recorder_.Record(relu_).error(), HasSubstr("actual[0]: shape [3]"));
  EXPECT_FALSE(std::filesystem::exists(root_));
}

}  // namespace
}  // namespace verifyop
