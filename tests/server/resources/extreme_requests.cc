#include "tests/server/resources/extreme_requests.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

class ExtremeRequestGenerator {
 public:
  explicit ExtremeRequestGenerator(uint64_t seed)
      : seed_(seed),
        random_(seed),
        dtype_(Pick({DType::kF32, DType::kF32, DType::kF16, DType::kF64})) {}

  Request Generate() {
    using Generator = ExtremeRequestGenerator;
    constexpr std::array kFamilies = {
        &Generator::MakeConv,      &Generator::MakePool,       &Generator::MakeMatMul,
        &Generator::MakeRowWise,   &Generator::MakeManyInputs, &Generator::MakeManyOutputs,
        &Generator::MakeExpansion, &Generator::MakeChain,      &Generator::MakeConv};
    Request request = (this->*kFamilies[seed_ % kFamilies.size()])();
    if (random_.NextInt(0, 2) == 0) request.inputs.begin()->second.uncertainty = {1e-6, 0};
    return request;
  }

 private:
  template <typename Value>
  Value Pick(std::initializer_list<Value> values) {
    return values.begin()[random_.NextInt(0, std::ssize(values) - 1)];
  }

  // Returns a size that is near 1, near `max_size`, or log-uniform between them.
  int64_t NextSize(int64_t max_size) {
    const int64_t shift = Pick<int64_t>({0, 0, random_.NextInt(0, 12), 62});
    const int64_t limit = std::max<int64_t>(max_size >> shift, 1);
    return random_.NextInt((limit + 1) / 2, limit);
  }

  // Returns `rank` sizes, in any order, whose product is at most `max_count`.
  Shape NextShape(int64_t rank, int64_t max_count) {
    Shape shape;
    while (std::ssize(shape) < rank) {
      const int64_t size = NextSize(max_count / ElementCount(shape));
      shape.insert(shape.begin() + random_.NextInt(0, std::ssize(shape)), size);
    }
    return shape;
  }

  Tensor NextTensor(Shape shape) {
    return MakeUniform(std::move(shape), random_.NextInt(0, 1 << 30), -1, 1, dtype_);
  }

  static Tensor MakeInts(const Ints& values) {
    return Tensor::FromValues(DType::kI64, {std::ssize(values)}, {values.begin(), values.end()});
  }

  // Returns the attributes of a window of up to `max_tap_count` taps, and appends its axes to `x`.
  Attributes NextWindow(int64_t max_position_count, int64_t max_tap_count, Shape& x) {
    const int64_t rank = random_.NextInt(1, 2);
    const Shape kernel = NextShape(rank, max_tap_count);
    const Shape positions = NextShape(rank, max_position_count);
    Ints strides;
    Ints pads;
    for (int64_t axis = 0; axis < rank; ++axis) {
      strides.push_back(Pick<int64_t>({1, 1, 2, NextSize(64)}));
      pads.push_back(Pick<int64_t>({0, kernel[axis] / 2, kernel[axis] - 1}));
      x.push_back(std::max<int64_t>(positions[axis] + kernel[axis] - 1 - 2 * pads[axis], 1));
    }
    const Ints begins = pads;
    pads.insert(pads.end(), begins.begin(), begins.end());
    return {{"kernel_shape", kernel}, {"strides", strides}, {"pads", pads}};
  }

  Request MakeConv() {
    const bool transposed = random_.NextBool();
    const Shape channels = NextShape(3, Pick<int64_t>({1, 32}));  // Groups, inputs and outputs.
    Shape x = {1, channels[0] * channels[1]};
    Attributes attributes = NextWindow(4096 / ElementCount(channels), 1024, x);
    attributes["group"] = channels[0];
    Shape w = transposed ? Shape{x[1], channels[2]} : Shape{channels[0] * channels[2], channels[1]};
    for (const int64_t size : std::get<Ints>(attributes["kernel_shape"])) w.push_back(size);
    return MakeRequest({"onnx", transposed ? "ConvTranspose" : "Conv", attributes},
                       {NextTensor(x), NextTensor(w)});
  }

  Request MakePool() {
    Shape x = {1, NextSize(4)};
    const Attributes attributes = NextWindow(1024, 2048, x);
    return MakeRequest({"onnx", Pick({"MaxPool", "AveragePool", "LpPool"}), attributes},
                       {NextTensor(x)});
  }

  Request MakeMatMul() {
    const Shape sizes = NextShape(5, 1 << 17);
    return MakeRequest({"onnx", "MatMul"}, {NextTensor({sizes[0], 1, sizes[1], sizes[2]}),
                                            NextTensor({1, sizes[3], sizes[2], sizes[4]})});
  }

  Request MakeRowWise() {
    const Tensor x = NextTensor(NextShape(2, 1 << 16));
    const std::string op = Pick({"Softmax", "ReduceMean", "CumSum", "TopK", "LayerNormalization"});
    std::vector inputs = {x};
    if (op == "CumSum") inputs.push_back(MakeInts({1}));
    if (op == "TopK") inputs.push_back(MakeInts({NextSize(x.shape()[1])}));
    if (op == "LayerNormalization") inputs.push_back(NextTensor({x.shape()[1]}));
    return MakeRequest({"onnx", op}, inputs);
  }

  Request MakeManyInputs() {
    std::vector<Tensor> inputs(random_.NextInt(100, 1000));
    const Shape shape = NextShape(2, 16);
    for (Tensor& input : inputs) input = NextTensor(shape);
    const std::string op = Pick({"Concat", "Sum", "Max"});
    return MakeRequest(
        {"onnx", op, op == "Concat" ? Attributes{{"axis", random_.NextInt(0, 1)}} : Attributes()},
        inputs);
  }

  Request MakeManyOutputs() {
    const int64_t count = random_.NextInt(100, 1000);
    Request request = MakeRequest({"onnx", "Split", {{"num_outputs", count}}},
                                  {NextTensor({count, NextSize(64)})});
    if (random_.NextBool()) PrependNodes(1, request);
    return request;
  }

  Request MakeExpansion() {
    const Shape small = NextShape(2, 16);
    const Shape factors = NextShape(2, 1 << 13);
    const Shape large = {small[0] * factors[0], small[1] * factors[1]};
    if (random_.NextBool())
      return MakeRequest({"onnx", "Tile"}, {NextTensor(small), MakeInts(factors)});
    const bool shrinks = random_.NextBool();
    return MakeRequest(
        {"onnx", "Resize", {{"mode", Pick({"linear", "cubic"})}, {"antialias", int64_t{1}}}},
        {NextTensor(shrinks ? large : small), {}, {}, MakeInts(shrinks ? small : large)});
  }

  Request MakeChain() {
    Request request = MakeRequest({"onnx", "Neg"}, {NextTensor(NextShape(2, 64))});
    PrependNodes(random_.NextInt(50, 500), request);
    return request;
  }

  // Passes the first input of the first node through `count` elementwise nodes.
  void PrependNodes(int64_t count, Request& request) {
    for (; count > 0; --count) {
      const std::string name = absl::StrCat("t", count);
      const std::string input = std::exchange(request.nodes[0].inputs[0], name);
      const RequestNode node = {{"onnx", Pick({"LeakyRelu", "Neg", "Tanh"})}, {input}, {name}};
      request.nodes.insert(request.nodes.begin(), node);
    }
  }

  uint64_t seed_;
  TestRandom random_;
  DType dtype_;
};

}  // namespace

Request MakeExtremeRequest(uint64_t seed) { return ExtremeRequestGenerator(seed).Generate(); }

Request MakeConcatRequest(int64_t input_count) {
  std::vector<Tensor> inputs;
  while (std::ssize(inputs) < input_count) inputs.push_back(MakeUniform({1, 4}, inputs.size()));
  return MakeRequest({"onnx", "Concat", {{"axis", int64_t{0}}}}, inputs);
}

Request MakeSplitRequest(int64_t output_count) {
  return MakeRequest({"onnx", "Split", {{"num_outputs", output_count}}},
                     {MakeUniform({output_count, 4}, 1)});
}

}  // namespace verifyop::core
