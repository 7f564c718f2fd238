#include "tests/core_support/checks.h"

#include <memory>
#include <stdexcept>
#include <utility>

#include "engines/onednn/engine.h"
#include "server/check/check.h"

void verifyop::PrintTo(Verdict verdict, std::ostream* out) { *out << Name(verdict); }

namespace verifyop::core {

Tensor MakeF32(Shape shape, const std::vector<double>& values) {
  if (ElementCount(shape) != std::ssize(values))
    throw std::invalid_argument("values.size() does not match the element count of shape " +
                                ToString(shape));
  return Tensor::FromValues(DType::kF32, std::move(shape), values);
}

Tensor MakeFilled(Shape shape, double value, DType dtype) {
  return GenerateTensor(std::move(shape), [value](int64_t /*index*/) { return value; }, dtype);
}

Tensor GenerateTensor(Shape shape, const std::function<double(int64_t)>& value_at, DType dtype) {
  std::vector<double> values(ElementCount(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = value_at(i);
  return Tensor::FromValues(dtype, std::move(shape), values);
}

Tensor MakeUniform(Shape shape, uint64_t seed, double low, double high, DType dtype) {
  std::mt19937_64 generator(seed);
  return GenerateTensor(
      std::move(shape),
      [&](int64_t /*index*/) {
        return low + (high - low) * static_cast<double>(generator() >> 11) * 0x1p-53;
      },
      dtype);
}

Tensor TransformElements(const Tensor& tensor,
                         const std::function<double(int64_t, double)>& transform) {
  return GenerateTensor(
      tensor.shape(), [&](int64_t i) { return transform(i, tensor.At(i)); }, tensor.dtype());
}

const CheckResources& GetCpuOnlyResources() {
  static const std::unique_ptr<Engine> kEngine = MakeOneDnnEngine();
  static const CheckResources kResources = {.cpu = kEngine.get(),
                                            .gpu_unavailable_reason = "this test has no GPU"};
  return kResources;
}

Request MakeRequest(OpSpec spec, const std::vector<Tensor>& inputs, const Tensor& actual,
                    std::optional<Precision> precision) {
  std::vector<RequestTensor> request_inputs;
  request_inputs.reserve(inputs.size());
  for (const Tensor& input : inputs) request_inputs.push_back({input});
  Request request = MakeOpRequest(std::move(spec), std::move(request_inputs));
  if (actual.present()) request.actual = {{actual}};
  request.precision = precision;
  return request;
}

absl::StatusOr<Report> TryCheck(OpSpec spec, const std::vector<Tensor>& inputs,
                                const Tensor& actual, std::optional<Precision> precision) {
  return CheckAndDiagnose(MakeRequest(std::move(spec), inputs, actual, precision),
                          GetCpuOnlyResources());
}

Report CheckOrThrow(const Request& request, const CheckResources& resources) {
  return CheckAndDiagnose(request, resources).value();
}

Report CheckOrThrow(OpSpec spec, const std::vector<Tensor>& inputs, const Tensor& actual,
                    std::optional<Precision> precision) {
  return TryCheck(std::move(spec), inputs, actual, precision).value();
}

Tensor EvaluateOp(OpSpec spec, const std::vector<Tensor>& inputs, size_t output) {
  return CheckOrThrow(std::move(spec), inputs, {}).outputs.at(output).cpu.ToStored();
}

void PrintTo(FindingKind kind, std::ostream* out) { *out << Name(kind); }

std::ostream& operator<<(std::ostream& out, const Report& report) {
  for (const OutputReport& output : report.outputs) {
    out << Name(output.verdict) << ": " << output.reason;
    if (output.device_vs_reference)
      out << " Worst: " << output.device_vs_reference->max_error_over_allowance << " allowances.";
  }
  for (const Finding& finding : report.findings)
    out << "\n" << Name(finding.kind) << ": " << finding.summary;
  return out;
}

}  // namespace verifyop::core
