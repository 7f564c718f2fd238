// The C++ client against the real server.

#include "verifyop/client.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <future>
#include <string>
#include <vector>

#include "client/cli/cases/case_directory.h"
#include "client/cli/cases/case_search.h"
#include "gmock/gmock.h"
#include "gtest/gtest-spi.h"
#include "gtest/gtest.h"
#include "tests/client/values.h"
#include "tests/support/test_server.h"
#include "verifyop/gtest.h"

namespace verifyop {
namespace {

using test::GetValues;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

const Op kOp = {"onnx", "ConvTranspose", {{"strides", {2}}}};
const std::vector<float> kX = {1, 2, 3};
const std::vector<float> kW = {1, 10, 100};
const std::vector<float> kExpected = {1, 10, 102, 20, 203, 30, 300};
const std::vector<float> kStrideIgnored = {1, 12, 123, 230, 300, 0, 0};

std::vector<Tensor> MakeInputs() { return {{kX, {1, 1, 3}}, {kW, {1, 1, 3}}}; }
Case MakeConvCase(const std::vector<float>& output) {
  return {kOp, MakeInputs(), {{output, {1, 1, 7}}}};
}

Client MakeTestClient(const std::string& address, ClientOptions options = {}) {
  options.server = address;
  options.use_environment = false;
  return Client(options);
}

class ClientTest : public ::testing::Test {
 protected:
  static const test::TestServer& GetSharedServer() {
    static const test::TestServer server;
    return server;
  }

  Client client_ = MakeTestClient(GetSharedServer().address());
  test::TempDirectory directory_;
};

TEST_F(ClientTest, ReturnsVerdictAndWorstElement) {
  EXPECT_TRUE(client_.Check(MakeConvCase(kExpected)).matches());
  std::vector<float> corrupted = kExpected;
  corrupted[4] = 100;
  const Result result = client_.Check(MakeConvCase(corrupted));
  EXPECT_EQ(result.verdict, Verdict::kMismatch);
  EXPECT_THAT(Describe(result), HasSubstr("MISMATCH  onnx ConvTranspose  f32  [1,1,7]  "));
  EXPECT_THAT(Describe(result), HasSubstr("worst at [0,0,4]: 100 for 203"));
}

TEST_F(ClientTest, SendsGapsOfViewSoThatIgnoredStridesAreNamed) {
  const std::vector<float> buffer = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  const auto check = [&](const std::vector<float>& output) {
    return client_.Check(Case{{"onnx", "Neg"}, {{buffer, {3, 3}, {4, 1}}}, {{output, {3, 3}}}});
  };
  EXPECT_TRUE(check({-1, -2, -3, -5, -6, -7, -9, -10, -11}).matches());
  EXPECT_THAT(Describe(check({-1, -2, -3, -4, -5, -6, -7, -8, -9})),
              HasSubstr("the strides [4,1] of inputs[0]"));
}

TEST_F(ClientTest, ReplyWithoutDetailLinesShowsVerdictAndFindings) {
  Result result = client_.Check(MakeConvCase(std::vector<float>(kExpected.size())));
  result.detail_lines.clear();
  EXPECT_THAT(Describe(result), HasSubstr("MISMATCH  onnx ConvTranspose"));
  EXPECT_THAT(Describe(result), HasSubstr(result.findings.at(0).summary));
}

TEST_F(ClientTest, FetchesReferencesOnlyWhenRequested) {
  EXPECT_FALSE(HasValues(client_.Check(MakeConvCase(kExpected)).outputs.at(0).cpu));
  const Result result = client_.Check({kOp, MakeInputs()}, {.want_references = true});
  EXPECT_EQ(result.verdict, Verdict::kNotJudged);
  EXPECT_THAT(GetValues(result.outputs.at(0).cpu), ElementsAre(1, 10, 102, 20, 203, 30, 300));
}

TEST_F(ClientTest, SkipsRowPadding) {
  const std::vector<float> identity = {1, 0, 0, 1};
  const std::vector<float> padded = {1, 2, NAN, NAN, 3, 4};
  const Tensor rows(padded, {2, 2}, {4, 1});
  EXPECT_THAT(rows,
              MatchesReference(client_, {"onnx", "MatMul"},
                               {{std::vector<float>{1, 2, 3, 4}, {2, 2}}, {identity, {2, 2}}}));
}

TEST_F(ClientTest, ChecksShapeOnlyOutput) {
  EXPECT_EQ(client_.Check({kOp, MakeInputs(), {Tensor::ShapeOnly({1, 1, 7})}}).verdict,
            Verdict::kNotJudged);
  EXPECT_EQ(client_.Check({kOp, MakeInputs(), {Tensor::ShapeOnly({1, 1, 8})}}).verdict,
            Verdict::kMismatch);
}

TEST_F(ClientTest, RejectsUndersizedBufferWithoutReadingIt) {
  const Result result = client_.Check({kOp, {{kX, {1, 1, 3}}, {kW, {1, 1, 3000}}}});
  EXPECT_EQ(result.verdict, Verdict::kError);
  EXPECT_THAT(result.error, HasSubstr("inputs[1]: shape [1,1,3000] of f32 needs 12000 bytes"));
}

TEST_F(ClientTest, StreamsLargeResponseAndRequest) {
  constexpr int64_t kSide = 2200;  // The product has 19 MB.
  std::vector<float> ramp;
  while (ramp.size() < kSide) ramp.push_back(static_cast<float>(ramp.size()));
  Case test_case = {{"onnx", "MatMul"}, {{ramp, {kSide, 1}}, {ramp, {1, kSide}}}};
  const Result result = client_.Check(test_case, {.want_references = true});
  ASSERT_EQ(result.verdict, Verdict::kNotJudged) << result;

  const Tensor& reference = result.outputs.at(0).cpu;
  std::vector<float> product(kSide * kSide);
  ASSERT_EQ(reference.bytes, product.size() * sizeof(float));
  std::memcpy(product.data(), reference.data, reference.bytes);
  EXPECT_EQ(product.back(), (kSide - 1) * (kSide - 1));
  test_case.actual = {{product, {kSide, kSide}}};
  EXPECT_TRUE(client_.Check(test_case).matches());
}

// Under AddressSanitizer, also verifies that the client does not read an input buffer after it is
// freed.
TEST_F(ClientTest, ReleasesBuffersWhenUploadTimesOut) {
  const auto check_negation = [](const Client& client) {
    const std::vector<float> x(4 << 20, 1);
    const std::vector<float> y(x.size(), -1);
    return client.Check({{"onnx", "Neg"}, {{x, {std::ssize(x)}}}, {{y, {std::ssize(y)}}}});
  };
  for (const double seconds : {0.001, 0.002, 0.004, 0.008, 0.016, 0.032}) {
    const Result result =
        check_negation(MakeTestClient(GetSharedServer().address(), {.timeout_seconds = seconds}));
    EXPECT_TRUE(result.matches() || result.error.find("in time") != std::string::npos) << result;
  }
  EXPECT_TRUE(check_negation(client_).matches());
}

TEST_F(ClientTest, RunsConcurrentAsyncChecks) {
  std::vector<std::future<Result>> results;
  while (results.size() < 60) {
    results.push_back(
        client_.CheckAsync(MakeConvCase(results.size() % 3 == 0 ? kStrideIgnored : kExpected)));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_EQ(results[i].get().verdict, i % 3 == 0 ? Verdict::kMismatch : Verdict::kMatch);
  }
}

TEST_F(ClientTest, MatcherCountsAndSavesFailureOnce) {
  const Client client =
      MakeTestClient(GetSharedServer().address(),
                     {.save_dir = directory_.GetPath("saved"), .device = {.model = "matcher"}});
  EXPECT_THAT(kExpected, MatchesReference(client, kOp, MakeInputs()));
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(kStrideIgnored, MatchesReference(client, kOp, MakeInputs())),
                          "MISMATCH  onnx ConvTranspose");
  EXPECT_EQ(GetSharedServer().GetMetric("verifyop_verifications_total", {{"device", "matcher"}}),
            2);

  const std::vector<std::string> saved = files::FindCases(directory_.GetPath("saved"));
  ASSERT_THAT(saved, ElementsAre(HasSubstr("0001-ClientTest-MatcherCounts")));
  const Result replayed = client_.Check(files::LoadCases(saved[0])->at(0));
  EXPECT_EQ(replayed.verdict, Verdict::kMismatch);
  EXPECT_EQ(replayed.device.model, "matcher");
}

TEST_F(ClientTest, MatcherIsReusableAfterFailure) {
  const ::testing::Matcher<std::vector<float>> matcher =
      MatchesReference(client_, kOp, MakeInputs());
  EXPECT_FALSE(matcher.Matches(kStrideIgnored));
  EXPECT_TRUE(matcher.Matches(kExpected));
}

TEST_F(ClientTest, UnreachableServerFailsNegatedMatcher) {
  const Client client =
      MakeTestClient("unix:" + directory_.GetPath("socket"), {.unreachable_seconds = 0});
  EXPECT_THAT(client.Check(MakeConvCase(kExpected)).error,
              HasSubstr("cannot reach the verifyop server at unix:"));
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(kExpected, Not(MatchesReference(client, kOp, MakeInputs()))),
                          "cannot reach");
}

TEST_F(ClientTest, RetriesUntilServerStarts) {
  const std::string address = "unix:" + directory_.GetPath("socket");
  std::future<Result> result =
      MakeTestClient(address, {.unreachable_seconds = 100}).CheckAsync(MakeConvCase(kExpected));
  const test::TestServer late_server({"--listen", address});
  EXPECT_TRUE(result.get().matches());
}

TEST_F(ClientTest, ExplicitCredentialsAreUsed) {
  const auto get_error = [](const ClientOptions& options) {
    return MakeTestClient(GetSharedServer().address(), options)
        .Check(MakeConvCase(kExpected))
        .error;
  };
  EXPECT_THAT(get_error({.ca_file = directory_.GetPath("ca.pem")}), HasSubstr("No such file"));
  EXPECT_THAT(get_error({.token = "two\nlines"}), HasSubstr("one line"));
}

}  // namespace
}  // namespace verifyop
