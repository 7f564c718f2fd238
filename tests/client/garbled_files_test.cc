// Loading a truncated or corrupted file returns an error with the file name, or a tensor that is
// safe to read.

#include <filesystem>
#include <optional>
#include <random>
#include <string>
#include <string_view>

#include "client/cli/cases/case_file.h"
#include "client/cli/cases/single_node_case.h"
#include "client/cli/tensor_files/bytes.h"
#include "client/cli/tensor_files/tensor_file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/values.h"
#include "tests/support/process.h"

namespace verifyop::files {
namespace {

using ::testing::HasSubstr;

absl::StatusOr<Case> LoadSample(const std::filesystem::path& path) {
  if (path.extension() == ".json") return ReadCaseFile(path);
  if (path.extension() == ".onnx") {
    const absl::StatusOr<cli::Graph> model = ReadSingleNodeGraph(path);
    if (!model.ok()) return model.status();
    return AnnotateStatus(path.string(), MakeSingleNodeCase(*model, {Tensor()}, {}));
  }
  TensorFile file = {.path = path};
  if (path.extension() == ".raw") file = {.path = path, .dtype = DType::kF32, .shape = {{1, 2, 3}}};
  const absl::StatusOr<Tensor> tensor = ReadTensor(file);
  if (!tensor.ok()) return tensor.status();
  return Case{.inputs = {*tensor}};
}

std::string CorruptText(std::string text, std::mt19937& random) {
  constexpr std::string_view kSyntaxCharacters = "0199-[](){},:\"'e. \n\xff";
  for (int edits = 1 + (random() % 3); edits > 0 && !text.empty(); --edits) {
    const size_t offset = random() % text.size();
    const char byte = random() % 2 == 0 ? static_cast<char>(random())
                                        : kSyntaxCharacters[random() % kSyntaxCharacters.size()];
    switch (random() % 4) {
      case 0:
        text.erase(offset, 1 + (random() % 8));
        break;
      case 1:
        text.insert(offset, random() % 2 == 0 ? 1 : random() % 100, byte);
        break;
      default:
        text[offset] = byte;
    }
  }
  return text;
}

class CorruptedFileTest : public ::testing::TestWithParam<std::string> {
 protected:
  absl::StatusOr<Case> LoadContents(std::string_view contents) const {
    std::filesystem::remove(
        directory_.GetPath(GetParam()));  // Overwriting is slow on some file systems.
    return LoadSample(directory_.WriteFile(GetParam(), contents));
  }

  test::TempDirectory directory_;
  std::string original_ = std::string(ReadBytes("tests/client/samples/" + GetParam())->view);
};

TEST_P(CorruptedFileTest, TruncationReturnsError) {
  ASSERT_TRUE(LoadContents(original_).ok()) << LoadContents(original_).status();
  // A text dump is complete at its last bracket, and a TensorProto is valid without its trailing
  // name field.
  size_t min_valid_size = original_.size();
  if (GetParam() == "x.txt") min_valid_size = original_.rfind(']') + 1;
  if (GetParam() == "x.pb") min_valid_size -= 3;
  for (size_t size = 0; size < min_valid_size; ++size) {
    EXPECT_THAT(LoadContents(original_.substr(0, size)).status().message(), HasSubstr(GetParam()))
        << size;
  }
}

TEST_P(CorruptedFileTest, RandomCorruptionDoesNotCrash) {
  std::mt19937 random(3);
  for (int round = 0; round < 1500; ++round) {
    const absl::StatusOr<Case> test_case = LoadContents(CorruptText(original_, random));
    if (!test_case.ok()) {
      ASSERT_THAT(test_case.status().message(), HasSubstr(GetParam()));
      continue;
    }
    ASSERT_EQ(CaseProblem(*test_case), std::nullopt);
    for (const Tensor& tensor : test_case->inputs) {
      ASSERT_EQ(test::GetValues(tensor).size(), HasValues(tensor) ? ElementCount(tensor.shape) : 0);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Each, CorruptedFileTest,
                         ::testing::Values("x.npy", "x.npz", "x.safetensors", "x.pb", "x.raw",
                                           "x.txt", "model.onnx", "case.json"));

}  // namespace
}  // namespace verifyop::files
