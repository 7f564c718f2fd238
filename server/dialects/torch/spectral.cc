// torch.fft, short-time transforms and the construction of complex tensors.

#include "server/dialects/steps/spectral.h"

#include <array>
#include <functional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/complex.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// The ATen operators that torch.fft calls. `normalization` divides by 1, sqrt(n) or n.
LoweringResult LowerAtenFft(OpLowering& op, DftKind kind) {
  FourierTransform transform = {kind, kind == DftKind::kOneSidedToReal, {}, op.GetIntList("dim")};
  if (op.HasAttribute("forward")) transform.inverse = !op.GetFlag("forward");
  if (op.HasAttribute("onesided") && !op.GetFlag("onesided")) transform.kind = DftKind::kComplex;
  if (op.HasAttribute("last_dim_size") && !transform.axes.empty()) {
    transform.lengths.assign(transform.axes.size(), -1);
    ABSL_ASSIGN_OR_RETURN(transform.lengths.back(), op.GetSize("last_dim_size", 1));
  }
  const int64_t normalization = op.GetInt("normalization");
  if (normalization < 0 || normalization > 2)
    return op.InvalidAttributeError("normalization", "it must be 0, 1 or 2");
  constexpr std::array kScalings = {DftScaling::kBackward, DftScaling::kOrthonormal,
                                    DftScaling::kForward};
  transform.scaling = kScalings[transform.inverse ? 2 - normalization : normalization];
  return transform.Lower(op, op.input(0));
}

DftScaling ReadNormalized(const OpLowering& op) {
  return op.GetFlag("normalized") ? DftScaling::kOrthonormal : DftScaling::kBackward;
}

LoweringResult LowerStft(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value y, LowerShortTimeTransform(op, ReadNormalized(op)));
  return op.GetFlag("return_complex") ? y : ViewAsReal(y);
}

LoweringResult LowerInverseStft(OpLowering& op) {
  if (op.GetFlag("return_complex"))
    return UnimplementedError("attributes.return_complex is not supported");
  return LowerInverseShortTimeTransform(op, ReadNormalized(op));
}

LoweringResult LowerAngle(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, PromoteToFloat(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(const ComplexParts z, SplitComplex(op, x));
  // Adding 0 gives a real -0 the angle 0.
  return Apply(op, kAtan2, {z.imaginary, IsComplex(x.dtype) ? z.real : Apply(op, kAdd, {x, 0.0})});
}

LoweringResult LowerPolar(OpLowering& op) {
  const auto make_part = [&](ElementwiseFunction function) {
    return Apply(op, kMul, {op.input(0), Apply(op, function, {op.input(1)})});
  };
  return MakeComplex(op, make_part(kCos), make_part(kSin));
}

}  // namespace

OpTable MakeTorchSpectralOps() {
  const FftArgumentNames names = {.input = "input", .axis = "dim", .axes = "dim"};
  const AttributeDefs fft = {{"dim", kInts, kRequired}, {"normalization", kInt, kRequired}};
  const auto make_frame_attributes = [](bool center, bool return_complex) {
    return AttributeDefs{{"n_fft", kInt, kRequired},
                         {"hop_length", kInt},
                         {"win_length", kInt},
                         {"center", kFlag, center},
                         {"normalized", kFlag, false},
                         {"onesided", kFlag},
                         {"return_complex", kFlag, return_complex}};
  };
  const AttributeDefs padding = {
      {"pad_mode", kString, "reflect", {"reflect", "constant", "replicate", "circular"}},
      {"align_to_window", kFlag, false}};
  OpTable table = {
      {"_fft_r2c",
       {"input"},
       fft + AttributeDefs{{"onesided", kFlag, kRequired}},
       std::bind_back(LowerAtenFft, DftKind::kRealToOneSided)},
      {"_fft_c2r",
       {"input"},
       fft + AttributeDefs{{"last_dim_size", kInt, kRequired}},
       std::bind_back(LowerAtenFft, DftKind::kOneSidedToReal)},
      {"_fft_c2c",
       {"input"},
       fft + AttributeDefs{{"forward", kFlag, kRequired}},
       std::bind_back(LowerAtenFft, DftKind::kComplex)},
      {"stft", {"input", "window?"}, make_frame_attributes(true, true) + padding, LowerStft},
      // This overload leaves the padding to its caller.
      {"aten.stft.default",
       {"input", "window?"},
       make_frame_attributes(false, true) + padding,
       LowerStft},
      {"istft",
       {"input", "window?"},
       make_frame_attributes(true, false) + AttributeDefs{{"length", kInt}},
       LowerInverseStft},
      {"angle", {"input"}, {}, LowerAngle},
      {"view_as_real",
       {"input"},
       {},
       [](OpLowering& op) -> LoweringResult { return ViewAsReal(op.input(0)); }},
  };
  for (OpDef& row : table) row = WithComplexInputs(std::move(row));
  return std::move(table) + MakeStandardFftOps(names) +
         MakeFftOps("hfft", DftKind::kOneSidedToReal, false, names) +
         MakeFftOps("ihfft", DftKind::kRealToOneSided, true, names) +
         OpTable{{"complex",
                  {"real", "imag"},
                  {},
                  [](OpLowering& op) { return MakeComplex(op, op.input(0), op.input(1)); }},
                 {"polar", {"abs", "angle"}, {}, LowerPolar},
                 {"view_as_complex", {"input"}, {}, [](OpLowering& op) {
                    return ViewAsComplex(op.input(0));
                  }}};
}

}  // namespace verifyop::core
