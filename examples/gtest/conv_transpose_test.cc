// Tests two kernels. The second ignores its stride, so its test fails and prints the finding.

#include <cmath>
#include <cstddef>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "verifyop/gtest.h"

namespace {

constexpr int kLength = 12;
constexpr int kTaps = 5;
constexpr int kStride = 2;

std::vector<float> MakeWaveform(int size) {
  std::vector<float> values(size);
  for (int i = 0; i < size; ++i) values[i] = std::sin(static_cast<float>(size + (i * i)));
  return values;
}

// Simulates the device's kernel.
std::vector<float> RunKernel(const std::vector<float>& x, const std::vector<float>& w, int stride) {
  std::vector<float> y(((kLength - 1) * kStride) + kTaps);
  for (size_t i = 0; i < x.size(); ++i) {
    for (size_t tap = 0; tap < w.size(); ++tap) y[(i * stride) + tap] += x[i] * w[tap];
  }
  return y;
}

class ConvTranspose : public testing::Test {
 protected:
  verifyop::Client client_;  // VERIFYOP_SERVER sets the server's address.
  const verifyop::Op op_ = {"onnx", "ConvTranspose", {{"strides", {kStride}}}};
  const std::vector<float> x_ = MakeWaveform(kLength);
  const std::vector<float> w_ = MakeWaveform(kTaps);
  const std::vector<verifyop::Tensor> inputs_ = {{x_, {1, 1, kLength}}, {w_, {1, 1, kTaps}}};
};

TEST_F(ConvTranspose, RightKernel) {
  EXPECT_THAT(RunKernel(x_, w_, kStride), verifyop::MatchesReference(client_, op_, inputs_));
}

TEST_F(ConvTranspose, KernelThatIgnoresTheStride) {
  EXPECT_THAT(RunKernel(x_, w_, 1), verifyop::MatchesReference(client_, op_, inputs_));
}

}  // namespace
