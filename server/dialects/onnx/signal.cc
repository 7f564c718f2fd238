// ONNX: Fourier transforms, window functions and the mel filter bank.

#include <cmath>
#include <numbers>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/fourier.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// The last axis of `x` and of the result has size 1 if it is real, and 2 if it is complex.
absl::StatusOr<Value> TransformSignal(OpLowering& op, Value x, int64_t axis, DftOptions options) {
  const bool is_real = x.shape.back() == 1;
  options.kind = is_real ? DftKind::kRealToComplex : DftKind::kComplex;
  if (op.GetFlag("onesided")) {
    if (is_real == options.inverse) {
      return op.InvalidAttributeError(
          "onesided", "a forward transform then needs a real input, and an inverse a complex one");
    }
    options.kind = is_real ? DftKind::kRealToOneSided : DftKind::kOneSidedToReal;
  }
  if (is_real) {
    ABSL_ASSIGN_OR_RETURN(x, Squeeze(op, x, {-1}));
  }
  ABSL_ASSIGN_OR_RETURN(const Value y, DftAlong(op, x, axis, options));
  return options.kind == DftKind::kOneSidedToReal ? Unsqueeze(op, y, {-1}) : y;
}

LoweringResult LowerDft(OpLowering& op) {
  const Value& x = op.input(0);
  int64_t axis = op.HasAttribute("axis") ? op.GetInt("axis") : -2;
  if (op.input(2).present()) {
    ABSL_ASSIGN_OR_RETURN(axis, op.ReadInputInt(2));
  }
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, x.rank()));
  if (axis == x.rank() - 1)
    return InvalidArgumentError("axis is the last one, which holds the parts of a complex number");
  DftOptions options = {.inverse = op.GetFlag("inverse")};
  if (op.input(1).present()) {
    ABSL_ASSIGN_OR_RETURN(options.length, op.ReadInputInt(1));
  }
  return TransformSignal(op, x, axis, options);
}

LoweringResult LowerStft(OpLowering& op) {
  // ONNX Runtime also takes a real signal without its last axis, which PyTorch has exported.
  ABSL_ASSIGN_OR_RETURN(const Value signal,
                        op.input(0).rank() == 2 ? Unsqueeze(op, op.input(0), {2}) : op.input(0));
  const Value& window = op.input(2);
  if (signal.rank() != 3)
    return InvalidArgumentError(op.DescribeInput(0), " must be [batch, length, 1 or 2]");
  ABSL_ASSIGN_OR_RETURN(const int64_t step, op.ReadInputInt(1));
  int64_t length = window.present() ? window.size() : signal.shape[1];
  if (op.input(3).present()) {
    ABSL_ASSIGN_OR_RETURN(length, op.ReadInputInt(3));
  }
  if (window.present() && window.shape != Shape{length})
    return InvalidArgumentError(op.DescribeInput(2), " must be a vector of ", length, " elements");
  ABSL_ASSIGN_OR_RETURN(Value frames, ExtractFrames(op, signal, 1, length, step));
  ABSL_ASSIGN_OR_RETURN(const Value weights, AlignToAxis(op, window, frames, 2));
  ABSL_ASSIGN_OR_RETURN(frames, ScaleAndShift(op, frames, weights, {}));
  return TransformSignal(op, frames, 2, {});
}

// Returns the sum of coefficients[k] * cos(k * phase), where the phase covers one period.
LoweringResult LowerCosineWindow(OpLowering& op, const Floats& coefficients) {
  ABSL_ASSIGN_OR_RETURN(const int64_t size, op.ReadInputInt(0));
  ABSL_ASSIGN_OR_RETURN(const DType dtype, onnx::ReadDType(op, "output_datatype"));
  const auto period = static_cast<double>(op.GetFlag("periodic") ? size : size - 1);
  ElementwiseOperand sum = coefficients[0];
  for (size_t k = 1; k < coefficients.size(); ++k) {
    const auto get_phase = [step = 2 * std::numbers::pi * static_cast<double>(k) / period](
                               int64_t index) { return step * static_cast<double>(index); };
    const absl::StatusOr<Value> phases = AddLazyConstant(op, {size}, DType::kF64, get_phase);
    sum = Apply(op, kMulAdd, {Apply(op, kCos, {phases}), coefficients[k], sum});
  }
  return Apply(op, kCast, {sum}, dtype);
}

// Each column is a triangle between whole frequency bins, which are evenly spaced in mels.
LoweringResult LowerMelWeightMatrix(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t band_count, op.ReadInputInt(0));
  ABSL_ASSIGN_OR_RETURN(const int64_t length, op.ReadInputInt(1));
  ABSL_ASSIGN_OR_RETURN(const double sample_rate, op.ReadInputFloat(2));
  ABSL_ASSIGN_OR_RETURN(const double lower_hertz, op.ReadInputFloat(3));
  ABSL_ASSIGN_OR_RETURN(const double upper_hertz, op.ReadInputFloat(4));
  ABSL_ASSIGN_OR_RETURN(const DType dtype, onnx::ReadDType(op, "output_datatype"));
  if (length < 1 || !(sample_rate > 0 && lower_hertz >= 0 && upper_hertz >= lower_hertz)) {
    return InvalidArgumentError(
        "dft_length and sample_rate must be positive, and 0 <= lower_edge_hertz <= "
        "upper_edge_hertz");
  }
  constexpr double kCornerHertz = 700;
  const double low = std::log1p(lower_hertz / kCornerHertz);
  const double step =
      (std::log1p(upper_hertz / kCornerHertz) - low) / static_cast<double>(band_count + 2);
  const auto get_edge = [=](int64_t index) {
    const double hertz = kCornerHertz * std::expm1(low + step * static_cast<double>(index));
    return std::floor(static_cast<double>(length + 1) * hertz / sample_rate);
  };
  const auto get_weight = [=](int64_t index) {
    const int64_t band = index % band_count;
    const int64_t row = index / band_count;
    const auto bin = static_cast<double>(row);
    const double centre = get_edge(band + 1);
    const double end = get_edge(bin < centre ? band : band + 2);
    return bin == centre ? 1 : end == centre ? 0 : std::fmax((bin - end) / (centre - end), 0);
  };
  return Apply(op, kCast,
               {AddLazyConstant(op, {length / 2 + 1, band_count}, DType::kF64, get_weight)}, dtype);
}

}  // namespace

OpTable MakeOnnxSignalOps() {
  const AttributeDefs dft = {{"inverse", kFlag, false}, {"onesided", kFlag, false}};
  const AttributeDef dtype = {"output_datatype", kInt, 1};
  const AttributeDefs window = {dtype, {"periodic", kFlag, true}};
  const auto fixed_window = [&](const char* name, const Floats& coefficients) {
    return OpDef{name,
                 {"size"},
                 window,
                 [=](OpLowering& op) { return LowerCosineWindow(op, coefficients); },
                 17};
  };
  const AttributeDefs hamming = {{"alpha", kFloat, double{0.54F}}, {"beta", kFloat, double{0.46F}}};
  const auto lower_hamming = [](OpLowering& op) {
    return LowerCosineWindow(op, {op.GetFloat("alpha"), -op.GetFloat("beta")});
  };
  return {
      fixed_window("BlackmanWindow", {0.42, -0.5, 0.08}),
      fixed_window("HammingWindow", {25.0 / 46, -21.0 / 46}),
      {"HammingWindow", {"size"}, window + hamming, lower_hamming, 29},
      fixed_window("HannWindow", {0.5, -0.5}),
      {"DFT", {"input", "dft_length?"}, dft + AttributeDefs{{"axis", kAxis, 1}}, LowerDft, 17},
      {"DFT", {"input", "dft_length?", "axis?"}, dft, LowerDft, 20},
      {"MelWeightMatrix",
       {"num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"},
       {dtype},
       LowerMelWeightMatrix,
       17},
      {"STFT",
       {"signal", "frame_step", "window?", "frame_length?"},
       {{"onesided", kFlag, true}},
       LowerStft,
       17},
  };
}

}  // namespace verifyop::core
