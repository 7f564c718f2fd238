#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "tests/engines/cudnn/gpu_engine_test.h"

namespace verifyop::core {
namespace {

void ExpectValidConvCall(const ConvCall& call) {
  ASSERT_TRUE(call.x.size() == 4 || call.x.size() == 5);
  for (size_t axis = 2; axis < call.x.size(); ++axis) {
    const int64_t pad = call.pads[axis - 2];
    const int64_t extent = (call.w[axis] - 1) * call.dilations[axis - 2] + 1;
    EXPECT_TRUE(pad >= 0 && pad < extent && call.x[axis] + 2 * pad >= extent);
    EXPECT_EQ(call.y[axis], 1 + (call.x[axis] + 2 * pad - extent) / call.strides[axis - 2]);
  }
}

// Returns the flat index in x that the weight at `tap` multiplies for output `position`, or -1 for
// padding.
int64_t GetConvInputIndex(const ConvCall& call, const Shape& position, const Shape& tap) {
  const int64_t groups = call.x[1] / call.w[1];
  const int64_t channel = position[1] / (call.y[1] / groups) * call.w[1] + tap[1];
  int64_t index = position[0] * call.x[1] + channel;
  for (size_t axis = 2; axis < call.x.size(); ++axis) {
    const int64_t coordinate = position[axis] * call.strides[axis - 2] +
                               tap[axis] * call.dilations[axis - 2] - call.pads[axis - 2];
    if (coordinate < 0 || coordinate >= call.x[axis]) return -1;
    index = index * call.x[axis] + coordinate;
  }
  return index;
}

DeviceArray CopyToArray(const Tensor& tensor) {
  const auto copy = std::make_shared<Tensor>(Tensor::Allocate(tensor.dtype(), tensor.shape()));
  std::memcpy(copy->mutable_data(), tensor.data(), tensor.bytes());
  return {tensor.dtype(), tensor.shape(), {copy, copy->mutable_data()}};
}

std::vector<double> ReadArray(const DeviceArray& array) {
  return Tensor::Borrow(array.dtype, array.shape, array.memory.get()).ToVector();
}

DeviceArray MakeArray(DType dtype, const Shape& shape, const std::vector<double>& values) {
  return CopyToArray(Tensor::FromValues(dtype, shape, values));
}

class EmulatedDevice final : public GpuDevice, private GpuStream {
 public:
  explicit EmulatedDevice(EmulationHooks hooks) : hooks_(std::move(hooks)) {}

  std::string GetDescription(GpuLibrary /*library*/) const override { return "emulation"; }
  absl::Status RunOnStream(absl::FunctionRef<absl::Status(GpuStream&)> work) override {
    return work(*this);
  }

 private:
  absl::StatusOr<DeviceArray> Allocate(DType dtype, const Shape& shape) override {
    return MakeArray(dtype, shape, std::vector<double>(ElementCount(shape)));
  }

  absl::StatusOr<DeviceArray> Upload(const Tensor& tensor) override {
    hooks_.on_upload();
    return CopyToArray(tensor);
  }

  absl::StatusOr<Tensor> Download(const DeviceArray& array) override {
    return Tensor::FromValues(array.dtype, array.shape, ReadArray(array));
  }

  absl::Status LaunchKernel(std::string_view /*name*/, const void* /*kernel*/, int64_t count,
                            absl::FunctionRef<void(int64_t)> run_on_host) override {
    // In reverse, since a kernel may not depend on the order of its threads.
    while (count-- > 0) run_on_host(count);
    return absl::OkStatus();
  }

  absl::StatusOr<DeviceArray> Convolve(const ConvCall& call, const DeviceArray& data,
                                       const DeviceArray& w) override {
    hooks_.on_convolution(call);
    ExpectValidConvCall(call);
    const Shape& shape = call.backward ? call.x : call.y;
    EXPECT_EQ(data.size(), ElementCount(call.backward ? call.y : call.x));
    const std::vector<double> values = ReadArray(data);
    const std::vector<double> weights = ReadArray(w);
    const int64_t filter_size = ElementCount(call.w, 1);
    std::vector<Shape> taps(filter_size);
    for (int64_t i = 0; i < filter_size; ++i) taps[i] = Unravel(i, call.w);
    std::vector<double> result(ElementCount(shape));
    for (int64_t y = 0; y < ElementCount(call.y); ++y) {
      const Shape position = Unravel(y, call.y);
      for (int64_t i = 0; i < filter_size; ++i) {
        const int64_t x = GetConvInputIndex(call, position, taps[i]);
        if (x < 0) continue;
        const double weight = weights.at(position[1] * filter_size + i);
        result.at(call.backward ? x : y) += weight * values.at(call.backward ? y : x);
      }
    }
    return MakeArray(call.dtype, shape, result);
  }

  absl::StatusOr<DeviceArray> Multiply(const GemmCall& call, const DeviceArray& a,
                                       const DeviceArray& b) override {
    EXPECT_GE(call.lda, call.transpose_a ? call.k : call.m);
    EXPECT_GE(call.ldb, call.transpose_b ? call.n : call.k);
    const std::vector<double> a_values = ReadArray(a);
    const std::vector<double> b_values = ReadArray(b);
    std::vector<double> c;
    for (const GemmCall::StridedBatch& run : call.batches) {
      for (int64_t element = 0; element < int64_t{run.count} * call.m * call.n; ++element) {
        const Shape coordinates = Unravel(element, {run.count, call.n, call.m});
        double& sum = c.emplace_back();
        for (int k = 0; k < call.k; ++k) {
          sum += a_values.at(run.a_offset + coordinates[0] * run.a_stride +
                             (call.transpose_a ? k + coordinates[2] * call.lda
                                               : coordinates[2] + k * call.lda)) *
                 b_values.at(run.b_offset + coordinates[0] * run.b_stride +
                             (call.transpose_b ? coordinates[1] + k * call.ldb
                                               : k + coordinates[1] * call.ldb));
        }
      }
    }
    EXPECT_EQ(c.size(), ElementCount(call.result));
    hooks_.edit_product(c);
    return MakeArray(a.dtype, call.result, c);
  }

  absl::StatusOr<DeviceArray> Softmax(bool logarithm, const DeviceArray& x) override {
    std::vector<double> y = ReadArray(x);
    for (int64_t first = 0; first < x.size(); first += x.shape[1]) {
      const std::span row = std::span(y).subspan(first, x.shape[1]);
      const double largest = std::ranges::max(row);
      double total = 0;
      for (double& value : row) total += std::exp(value -= largest);
      for (double& value : row)
        value = logarithm ? value - std::log(total) : std::exp(value) / total;
    }
    return MakeArray(x.dtype, x.shape, y);
  }

  EmulationHooks hooks_;
};

}  // namespace

std::unique_ptr<GpuDevice> MakeEmulatedDevice(EmulationHooks hooks) {
  return std::make_unique<EmulatedDevice>(std::move(hooks));
}

}  // namespace verifyop::core
