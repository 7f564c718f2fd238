// Prints what the C++ client gets from the server for each kind of field, one JSON value a line.
// test_transports.py compares the builds of this program on gRPC and on HTTP.

#include <cmath>
#include <cstdint>
#include <iostream>
#include <limits>
#include <string>
#include <vector>

#include "verifyop/client.h"
#include "verifyop/json_writer.h"

namespace verifyop {
namespace {

void PrintCheck(const Client& client, const Case& test_case) {
  const Result result = client.Check(test_case, {.want_references = true, .want_pictures = true});
  std::cout << ToJson(result) << "\n";
  std::vector<std::string> texts = {Describe(result), result.unsupported ? "unsupported" : ""};
  for (const Output& output : result.outputs) {
    const auto* first_byte = static_cast<const uint8_t*>(output.cpu.data);
    texts.push_back(json::Numbers(std::vector<int64_t>(first_byte, first_byte + output.cpu.bytes)));
    if (!output.picture) continue;
    const std::vector<float>& values = output.picture->actual;
    texts.push_back(json::Numbers(std::vector<double>(values.begin(), values.end())));
  }
  std::cout << json::Strings(texts) << "\n";
}

void PrintChecks(const Client& client) {
  const std::vector<float> x = {1, 2, 3};
  const std::vector<float> w = {1, 10, 100};
  const std::vector<float> stride_ignored = {1, 12, 123, 230, 300, 0, 0};
  PrintCheck(client, {.op = {"onnx", "ConvTranspose", {{"strides", {2}}, {"auto_pad", "VALID"}}},
                      .inputs = {{x, {1, 1, 3}}, {w, {1, 1, 3}}},
                      .actual = {{stride_ignored, {1, 1, 7}}},
                      .device = {.runtime = "Z\xC3\xBCrich \"1\""}});

  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::vector<float> not_finite = {NAN, INFINITY, -INFINITY};
  PrintCheck(client, {.op = {"onnx", "Clip", {{"min", -kInfinity}, {"max", 2.5}}, /*opset=*/6},
                      .inputs = {{x, {3}}},
                      .actual = {{not_finite, {3}}},
                      .device = {.model = "named"}});

  // An attribute that has its type's default value, and an integer that a double cannot hold.
  const std::vector<int64_t> large = {(int64_t{1} << 53) + 1};
  PrintCheck(client, {{"onnx", "Concat", {{"axis", 0}}}, {{large, {1}}, {large, {1}}}});
  PrintCheck(client, {{"onnx", "Constant", {{"value_int", large[0]}}}});

  for (const int64_t count : {1, 2, 3}) {  // Each length of base64's padding.
    Tensor quantized(std::vector<int8_t>(count, -3), {count});
    quantized.quantization = Quantization{{0.1}, {-128}};
    PrintCheck(client, {{"tflite", "DEQUANTIZE"}, {quantized}});
  }

  // One tensor is inline, one is absent, and two are streamed.
  const std::vector<float> streamed(20'000, 3);
  const Result clipped = client.Check({{"onnx", "Clip"},
                                       {{streamed, {20'000}}, {}, {std::vector<float>{4}, {}}},
                                       {{streamed, {20'000}}}});
  std::cout << ToJson(clipped) << "\n";

  PrintCheck(client, {{"onnx", "NoSuchOperator"}, {{x, {3}}}});
  PrintCheck(client, {{"onnx", "Add"}, {{x, {3}}}});
}

void PrintOps(const Client& client) {
  std::vector<std::string> names;
  for (const OpInfo& op : client.ListOps("tflite", {.omit_engines = true}).ops) {
    names.push_back(op.name + " " + json::Strings(op.inputs) + " " +
                    std::to_string(static_cast<int>(op.role)));
  }
  std::cout << json::Strings(names) << "\n";
}

}  // namespace
}  // namespace verifyop

int main(int argc, char** argv) {
  const verifyop::Client client;
  if (argc > 1 && std::string(argv[1]) == "--sweep") {
    const auto decline = [](verifyop::Trial& /*trial*/) { return verifyop::Ran::Declined(); };
    std::cout << ToJson(client.Sweep({"onnx", {"Neg"}, /*cases=*/3}, decline)) << "\n";
    return 0;
  }
  verifyop::PrintChecks(client);
  verifyop::PrintOps(client);
}
