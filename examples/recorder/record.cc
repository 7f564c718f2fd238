// Records a matrix product for `verifyop check`, on a device with no network.
//
//   c++ -std=c++17 -I PREFIX/include record.cc -o record && ./record cases

#include <array>
#include <cstdio>

#include "verifyop/detect_device.h"
#include "verifyop/recorder.h"

int main(int argc, char** argv) {
  verifyop::Recorder recorder(argc > 1 ? argv[1] : "cases");
  const std::array<float, 6> a = {0.1F, 0.2F, 0.3F, 0.4F, 0.5F, 0.6F};
  const std::array<float, 3> b = {1.5F, -2.5F, 3.5F};

  verifyop::Case test_case = {{"onnx", "MatMul"}, {{a, {2, 3}}, {b, {3, 1}}}};
  test_case.device = verifyop::DetectDevice();

  // The inputs are on disk before the kernel runs, in case it crashes.
  verifyop::Recording recording = recorder.Begin(test_case);
  std::array<float, 2> y = {};
  for (size_t i = 0; i < a.size(); ++i) y[i / 3] += a[i] * b[i % 3];
  if (recording.Finish({{y, {2, 1}}})) return 0;
  std::fprintf(stderr, "%s\n", recording.error().c_str());
  return 1;
}
