// The result of a check. The protos document each field in detail.

#ifndef VERIFYOP_RESULT_H_
#define VERIFYOP_RESULT_H_

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/prediction.h"
#include "tensor/verdict.h"
#include "verifyop/case.h"
#include "verifyop/tensor.h"

namespace verifyop {

namespace v1 {
class VerifyOpResponse;
}

// A confirmed explanation of the device's output.
struct Finding {
  std::string kind;  // "SHIFTED"
  std::string summary;
  std::string next_step;
  int output = 0;
};

struct ElementDiff {
  Shape index;
  double actual = 0;
  double expected = 0;
  double allowed = 0;
};

// The main metrics of a comparison. ToJson includes all of them.
struct Diff {
  int64_t elements = 0;
  int64_t outside_allowance = 0;
  int64_t nan_disagreements = 0;
  int64_t infinity_disagreements = 0;
  double max_abs_error = 0;
  double max_error_over_allowance = 0;
  double nmse = 0;
  double cosine = 0;
  double snr_db = 0;
  std::vector<ElementDiff> worst;
  double rmse = 0;
  int64_t overflowed_elements = 0;  // Infinite, because the reference overflows the dtype.
};

// An output downsampled to a grid for plotting.
struct Picture {
  int rows = 0;
  int columns = 0;
  int first_column_axis = 0;
  bool signal = false;
  std::vector<float> reference;
  std::vector<float> actual;
  std::vector<float> error_over_allowance;
  std::vector<int64_t> histogram;
  std::vector<double> histogram_edges;
  std::vector<Picture> planes = {};  // The worst channels of a feature map.
  Shape plane_index = {};            // Of one of `planes`; -1 on the two axes that it spans.
};

// The result for one of the operator's outputs.
struct Output {
  Verdict verdict = Verdict::kNotJudged;
  std::string reason;
  bool by_tolerance = false;  // Whether the caller's atol and rtol decided.
  Shape shape;
  Tensor cpu;  // The reference tensors, if CheckOptions::want_references was set.
  Tensor gpu;
  std::optional<Diff> diff;  // The device against the reference.
  std::optional<Diff> gpu_vs_cpu;
  std::optional<Picture> picture;
  DType dtype = DType::kF32;  // The operator's output dtype.
  // An evenly spread error with a larger RMS, relative to the reference's, is not a MATCH.
  std::optional<double> detection_limit = {};
  ApproximationSet fitting_approximations = {};  // For IMPRECISE, those that explain the error.
};

// The status of one reference engine, CPU or GPU.
struct EngineReport {
  bool computed = false;
  bool disagrees = false;
  std::string computed_by;
  std::string detail;
};

// Whether the graph reproduces one of CheckOptions::expected.
struct SourceComparison {
  Verdict verdict = Verdict::kInconclusive;
  std::string summary;
  std::vector<Finding> findings = {};
  // The graph matches the source's values, and the device's values are far from both.
  bool device_diverges = false;
};

struct Result {
  // The only outcome that passes a test.
  bool matches() const { return verdict == Verdict::kMatch; }

  Verdict verdict = Verdict::kError;
  std::string error;              // Why the case could not be checked.
  std::vector<Finding> findings;  // The best explanation first.
  std::vector<Output> outputs;
  std::string op;  // "onnx ConvTranspose"
  Precision precision = Precision::kOfTensors;
  Device device;
  EngineReport cpu;
  EngineReport gpu;
  std::string request_id;
  std::string saved_to;    // The directory in which the failing case was saved.
  std::string save_error;  // Why it could not be saved.
  std::shared_ptr<const v1::VerifyOpResponse> reply;
  bool unsupported = false;  // Whether `error` reports a feature that the server lacks.
  std::vector<SourceComparison> source_comparisons;  // One for each of CheckOptions::expected.
  std::vector<std::string> detail_lines;  // The text from the server, which Details() includes.
  std::optional<Prediction> prediction;   // With CheckOptions::simulation.
};

// Formats the labels as "Galaxy S24 / onnxruntime 1.24.2 / qnn-gpu".
std::string ToString(const Device& device);

// Returns the headline: "onnx ConvTranspose  f32  [2,1,16048]  Galaxy S24 / onnxruntime / qnn-gpu"
std::string Subject(const Result& result);

// Returns one sentence per line: the findings, then the main metrics.
std::vector<std::string> Details(const Result& result);

// Returns the verdict and Subject(), followed by Details().
std::string Describe(const Result& result);
std::ostream& operator<<(std::ostream& stream, const Result& result);

// Returns the reply, without tensors and pictures, as a single-line JSON object.
std::string ToJson(const Result& result);

}  // namespace verifyop

#endif  // VERIFYOP_RESULT_H_
