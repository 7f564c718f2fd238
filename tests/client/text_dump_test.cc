#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/cli/tensor_files/formats.h"
#include "client/cli/tensor_files/text_encoding.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/values.h"

namespace verifyop::files {
namespace {

using namespace std::string_view_literals;
using test::GetValues;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::StartsWith;

Tensor ParseValidDump(std::string_view text, const TensorFile& file = {}) {
  const absl::StatusOr<Tensor> tensor = ParseTextDump(text, file);
  EXPECT_TRUE(tensor.ok()) << text << "\n" << tensor.status();
  return tensor.value_or(Tensor(std::vector<float>(), {0}));
}

std::string FormatValue(std::string_view format, float value) {
  std::string text;
  EXPECT_TRUE(
      absl::FormatUntyped(&text, absl::UntypedFormatSpec(format), {absl::FormatArg(value)}));
  return text;
}

// Returns the largest error of `tensor`, as a fraction of its uncertainty.
double ComputeMaxErrorFraction(const Tensor& tensor, const std::vector<float>& expected) {
  const std::vector<double> parsed = GetValues(tensor);
  EXPECT_EQ(parsed.size(), expected.size());
  double max_fraction = 0;
  for (size_t i = 0; i < std::min(parsed.size(), expected.size()); ++i) {
    const double bound =
        tensor.uncertainty.absolute + (tensor.uncertainty.relative * std::fabs(expected[i]));
    if (parsed[i] != expected[i])
      max_fraction = std::max(max_fraction, std::fabs(parsed[i] - expected[i]) / bound);
  }
  return max_fraction;
}

TEST(DecodeTextTest, DecodesUtf16AndRemovesByteOrderMark) {
  EXPECT_EQ(*DecodeText("\xFF\xFE-\0\xD7\0\n\0"sv), "-×\n");
  EXPECT_EQ(*DecodeText("\xFE\xFF\0-\x22\x1E"sv), "-∞");
  EXPECT_EQ(*DecodeText("\xEF\xBB\xBF-×"), "-×");
  EXPECT_EQ(*DecodeText("\xFF\xFE"), "");
}

TEST(DecodeTextTest, RejectsOtherEncodings) {
  EXPECT_THAT(DecodeText("\xFF\xFE-\0\n\0-"sv).status().message(), StartsWith("line 2: "));
  EXPECT_THAT(DecodeText("-\0\n\0"sv).status().message(), HasSubstr("byte order mark"));
}

TEST(TextDumpTest, ReadsPrintedDType) {
  for (const char* text : {
           "array([[[1., 2.],\n\n        [3., 4.]]], dtype=float16)",
           "y: tensor([[[1., 2.],\n   [3., 4.]]], device='mps:0',\n dtype=torch.float16)\ndone",
           "tf.Tensor(\n[[[1. 2.]\n  [3. 4.]]], shape=(1, 2, 2), dtype=float16)",
           "array([[[1., 2.], [3., 4.]]],\n      shape=(1, 2, 2), dtype=float16)",
           "[\n [\n  [1, 2],\n  [3, 4]\n ]\n]\ndtype=float16",
           "Float16 1 × 2 × 2 array\n[[[1,2],[3,4]]]",
       }) {
    const Tensor tensor = ParseValidDump(text);
    EXPECT_THAT(tensor.shape, ElementsAre(1, 2, 2)) << text;
    EXPECT_EQ(tensor.dtype, DType::kF16) << text;
    EXPECT_THAT(GetValues(tensor), ElementsAre(1, 2, 3, 4)) << text;
  }
}

TEST(TextDumpTest, InfersShapeFromRowsAndSeparators) {
  EXPECT_THAT(ParseValidDump("1 2\n3 4\n\n5 6\n").shape, ElementsAre(3, 2));
  EXPECT_THAT(ParseValidDump("1 2\n3 4\n\n5 6\n7 8\n").shape, ElementsAre(2, 2, 2));
  EXPECT_THAT(ParseValidDump("1 2\n\n3 4\n").shape, ElementsAre(2, 2));
  EXPECT_THAT(ParseValidDump("3 1\n0.5\n1.5\n2\n").shape, ElementsAre(3, 1));
  EXPECT_THAT(ParseValidDump("1 2\n0.5 3\n").shape, ElementsAre(2, 2));
  EXPECT_THAT(ParseTextDump("2\n0.5\n1.5\n", {}).status().message(),
              StartsWith("line 1: this line may be a shape"));
}

TEST(TextDumpTest, ReadsScalars) {
  for (const char* text :
       {"0.5", "[0.5]", "sum: 0.5\n", "np.float32(0.5)", "y:\ntensor(0.5000, device='cuda:0')",
        "tf.Tensor(0.5, shape=(), dtype=float32)"})
    EXPECT_THAT(GetValues(ParseValidDump(text)), ElementsAre(0.5)) << text;
}

TEST(TextDumpTest, ReadsSpecialValues) {
  EXPECT_THAT(GetValues(ParseValidDump("nan -nan inf -Infinity ∞")),
              ElementsAre(IsNan(), IsNan(), INFINITY, -INFINITY, INFINITY));
  EXPECT_THAT(GetValues(ParseValidDump("[nan]")), ElementsAre(IsNan()));
  EXPECT_EQ(ParseValidDump("[ True False]").dtype, DType::kBool);
}

TEST(TextDumpTest, ReadsIntegersExactly) {
  EXPECT_EQ(ParseValidDump("array([1, -1])").dtype, DType::kI64);
  EXPECT_EQ(ParseValidDump("1, -999999").dtype, DType::kF32);
  EXPECT_EQ(ParseValidDump("1, -999999").uncertainty.relative, 0);
  EXPECT_EQ(ParseValidDump("1, -1000000").dtype, DType::kI64);
  EXPECT_EQ(ParseValidDump("18446744073709551615").dtype, DType::kU64);
  EXPECT_EQ(*static_cast<const int64_t*>(ParseValidDump("9007199254740993").data),
            9007199254740993);
  const Tensor output = ParseValidDump("1234566 7654321", {.is_output = true});
  EXPECT_EQ(output.uncertainty.absolute, 0.5);
  EXPECT_EQ(output.uncertainty.relative, 0);
  EXPECT_THAT(ParseTextDump("1\n128", {.dtype = DType::kI8}).status().message(),
              "line 2: \"128\" does not fit i8");
}

TEST(TextDumpTest, ShortInputsHaveNegligibleUncertainty) {
  for (const char* text : {"1 2 3", "0.1,0.2,", "1.0, 2.0, 3.0, 4.0, 5.0, 6.0", "0.125 0.375"}) {
    const Uncertainty uncertainty = ParseValidDump(text).uncertainty;
    EXPECT_LT(uncertainty.absolute, 1e-8) << text;
    EXPECT_LT(uncertainty.relative, 1e-5) << text;
  }
}

TEST(TextDumpTest, UnwrittenOutputHasNoUncertainty) {
  EXPECT_EQ(ParseValidDump("0 0 0", {.is_output = true}).uncertainty.absolute, 0);
}

TEST(TextDumpTest, UncertaintyCoversSpreadsheetExponents) {
  EXPECT_LE(ComputeMaxErrorFraction(ParseValidDump("0.123456791,1.23E-05,0.987654328"),
                                    {0.123456791F, 1.2345e-5F, 0.987654328F}),
            1);
}

TEST(TextDumpTest, UncertaintyTightlyBoundsFormattingError) {
  std::mt19937 random(2);
  std::normal_distribution<float> normal;
  for (const char* format : {"%g", "%.4g", "%.2g", "%.9g", "%f", "%.4f", "%.1f", "%e", "%.1e"}) {
    for (const float scale : {0.1F, 1.0F, 30.0F, 2000.0F}) {
      std::vector<float> expected(200);
      std::string text;
      for (float& value : expected) {
        value = random() % 4 == 0 ? 0 : scale * normal(random);
        absl::StrAppend(&text, FormatValue(format, value), " ");
      }
      for (const bool is_output : {false, true}) {
        const double fraction =
            ComputeMaxErrorFraction(ParseValidDump(text, {.is_output = is_output}), expected);
        EXPECT_LE(fraction, 1.001) << format << " at " << scale << ", output: " << is_output;
        EXPECT_TRUE(fraction == 0 || fraction > 0.1)
            << format << " at " << scale << ": " << fraction;
      }
    }
  }
}

// Prints random tensors in random combinations of number format, layout and log prefix.
class RandomDumpTest : public ::testing::Test {
 protected:
  struct Dump {
    std::vector<float> values;
    std::string text;
  };

  template <size_t kCount>
  std::string_view Choose(const std::string_view (&options)[kCount]) {
    return options[random_() % kCount];
  }

  Dump GenerateDump(size_t row_count, size_t column_count, std::string_view label) {
    const std::string_view format =
        Choose({"%g", "%.9g", "%.3g", "%f", "%.1f", "%.2f", "%9.4f", "%.2e"});
    const std::string_view separator = Choose({" ", ", ", ",", "\t", "; "});
    const bool has_brackets = random_() % 2 == 0;
    const std::string_view row_separator = has_brackets ? "" : Choose({"", "\n", "----\n"});
    const float scale = std::array{0.1F, 1.0F, 50.0F}[random_() % 3];
    Dump dump = {.text = absl::StrCat(label, has_brackets ? " [" : "\n")};
    for (size_t row = 0; row < row_count; ++row) {
      dump.text += has_brackets ? "[" : "";
      for (size_t column = 0; column < column_count; ++column) {
        dump.values.push_back(scale * std::normal_distribution<float>()(random_));
        absl::StrAppend(&dump.text, column > 0 ? separator : "",
                        FormatValue(format, dump.values.back()));
      }
      absl::StrAppend(&dump.text, has_brackets ? (row + 1 < row_count ? "]" : "]]") : "", "\n",
                      row_separator);
    }
    return dump;
  }

  std::string WrapInLog(std::string_view text) {
    const std::string_view prefix =
        Choose({"", "01-08 10:42:16.123  4321  4350 D Dump    : ", "[test.cc:57] ",
                "2027-01-08 10:42:16.123456+0100 App[4321:98765] ",
                "I0108 10:42:16.123456  4321 test.cc:57] "});
    const std::string_view line_end = Choose({"\n", "\r\n"});
    const std::string lines = absl::StrCat(Choose({"", "Run 2 of 3 took 1.5 ms\n"}), text,
                                           Choose({"", "[       OK ] Conv.Test (3 ms)"}));
    std::string log;
    for (const std::string_view line : absl::StrSplit(lines, '\n'))
      absl::StrAppend(&log, prefix, line, line_end);
    return log;
  }

  std::mt19937 random_{7};
};

TEST_F(RandomDumpTest, OutputIsReadWithinItsUncertainty) {
  constexpr int kRoundCount = 2000;
  int refused_count = 0;
  for (int round = 0; round < kRoundCount; ++round) {
    const size_t row_count = 1 + (random_() % 4);
    const Dump dump = GenerateDump(row_count, 1 + (random_() % 6), "output:");
    const std::string text = WrapInLog(dump.text);
    const absl::StatusOr<Tensor> tensor = ParseTextDump(text, {.is_output = true});
    if (tensor.ok()) {
      ASSERT_LE(ComputeMaxErrorFraction(*tensor, dump.values), 1.001) << text;
    } else {
      // A few values look like indices or decimal commas by chance.
      ASSERT_THAT(tensor.status().message(), StartsWith("line ")) << text;
      ++refused_count;
    }
  }
  EXPECT_LT(refused_count, kRoundCount / 100);
}

TEST_F(RandomDumpTest, TwoTensorsAreRefused) {
  for (int round = 0; round < 2000; ++round) {
    const size_t row_count = 1 + (random_() % 4);
    const size_t column_count = 1 + (random_() % 6);
    std::string text = GenerateDump(row_count, column_count, "Expected:").text;
    text = WrapInLog(text + GenerateDump(row_count, column_count, "Actual:").text);
    ASSERT_THAT(ParseTextDump(text, {.is_output = true}).status().message(), StartsWith("line "))
        << text;
  }
}

}  // namespace
}  // namespace verifyop::files
