#include "server/dialects/steps/spectral.h"

#include <cstdint>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/complex.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/views.h"

namespace verifyop::core {
namespace {

// Casts `x` to f32 unless it is f64 or complex, since no complex dtype has narrower parts.
absl::StatusOr<Value> WidenSignal(OpLowering& op, const Value& x) {
  return IsComplex(x.dtype) || x.dtype == DType::kF64 ? x : Cast(op, x, DType::kF32);
}

// Returns attribute `name` as a list, which is empty if the attribute is absent.
Ints ReadOptionalList(const OpLowering& op, std::string_view name) {
  return op.HasAttribute(name) ? op.GetIntList(name) : Ints();
}

LoweringResult LowerFftShift(OpLowering& op, std::string_view axes_name, bool inverse) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints axes,
                        ResolveAxes(op.HasAttribute(axes_name) ? op.GetIntList(axes_name)
                                                               : MakeAxisRange(0, x.rank()),
                                    x.rank()));
  Ints shifts = PermuteDims(x.shape, axes);
  for (int64_t& shift : shifts) shift = inverse ? -(shift / 2) : shift / 2;
  return axes.empty() ? x : RollAxes(op, x, shifts, axes);
}

struct FrameLayout {
  static absl::StatusOr<FrameLayout> FromAttributes(OpLowering& op, DType dtype) {
    FrameLayout layout;
    ABSL_ASSIGN_OR_RETURN(layout.length, op.GetSize("n_fft", 1));
    ABSL_ASSIGN_OR_RETURN(layout.step, op.HasAttribute("hop_length") ? op.GetSize("hop_length", 1)
                                                                     : layout.length / 4);
    ABSL_ASSIGN_OR_RETURN(const int64_t window_length, op.HasAttribute("win_length")
                                                           ? op.GetSize("win_length", 1)
                                                           : layout.length);
    ABSL_ASSIGN_OR_RETURN(layout.window, op.input(1).present()
                                             ? op.input(1)
                                             : MakeUniformValue(op, 1, dtype, {window_length}));
    if (layout.step < 1 || window_length > layout.length ||
        layout.window.shape != Shape{window_length}) {
      return InvalidArgumentError("hop_length is ", layout.step, ", win_length ", window_length,
                                  " and the window's shape ", ToString(layout.window.shape),
                                  ", but hop_length must be positive, and the window must have "
                                  "win_length elements, at most n_fft");
    }
    layout.window_offset = (layout.length - window_length) / 2;
    ABSL_ASSIGN_OR_RETURN(
        layout.window,
        PadByPairs(op, layout.window, 0,
                   {layout.window_offset, layout.length - window_length - layout.window_offset}));
    return layout;
  }

  // Sums `frames` [..., length, count] into signals [batch, 1, samples].
  absl::StatusOr<Value> OverlapAdd(OpLowering& op, const Value& frames) const {
    const int64_t count = frames.shape.back();
    const Window frame = {.kernel = length, .stride = step};
    if (!IsValidShape({count, step})) return InvalidArgumentError("the signal's length overflows");
    ABSL_ASSIGN_OR_RETURN(const Value batched,
                          ReshapeWithInferredDim(op, frames, {-1, length, count}));
    return Col2Im(op, batched, {frame.GetCoveredSize(count)}, {frame});
  }

  int64_t length = 0;
  int64_t step = 0;
  Value window;  // Padded with zeros to `length`.
  int64_t window_offset = 0;
};

}  // namespace

absl::StatusOr<Value> FourierTransform::Lower(OpLowering& op, const Value& x) const {
  ABSL_ASSIGN_OR_RETURN(const Ints resolved, ResolveAxes(axes, x.rank()));
  if ((!lengths.empty() && lengths.size() != axes.size()) ||
      (axes.empty() && kind != DftKind::kComplex)) {
    return InvalidArgumentError("a transform of the axes ", ToString(axes), " with lengths ",
                                ToString(Attribute(lengths)),
                                " needs an axis, and one length for each axis");
  }
  if (kind == DftKind::kRealToOneSided && IsComplex(x.dtype))
    return InvalidArgumentError("the input is ", Name(x.dtype), ", but must be real");
  ABSL_ASSIGN_OR_RETURN(Value y, WidenSignal(op, x));
  if (kind == DftKind::kOneSidedToReal || axes.empty()) {
    ABSL_ASSIGN_OR_RETURN(y, Cast(op, y, GetComplexDType(y.dtype)));
  }
  for (size_t step = 0; step < axes.size(); ++step) {
    // The one-sided axis is transformed while the data is real: first or last.
    const size_t i = kind == DftKind::kOneSidedToReal ? step : axes.size() - 1 - step;
    DftOptions options = {i + 1 == axes.size() ? kind : DftKind::kComplex, inverse, {}, scaling};
    if (options.kind == DftKind::kComplex && !IsComplex(y.dtype))
      options.kind = DftKind::kRealToComplex;
    if (!lengths.empty() && lengths[i] != -1) options.length = lengths[i];
    ABSL_ASSIGN_OR_RETURN(y, DftAlong(op, ViewAsReal(y), resolved[i], options));
    if (options.kind == DftKind::kOneSidedToReal) break;
    ABSL_ASSIGN_OR_RETURN(y, ViewAsComplex(y));
  }
  return y;
}

AttributeDef MakeFftNormAttribute() {
  return {"norm", AttributeType::kString, "backward", {"backward", "forward", "ortho"}};
}

DftScaling ReadFftNorm(const OpLowering& op) {
  return op.AttributeEquals("norm", "ortho")     ? DftScaling::kOrthonormal
         : op.AttributeEquals("norm", "forward") ? DftScaling::kForward
                                                 : DftScaling::kBackward;
}

OpTable MakeFftOps(const std::string& name, DftKind kind, bool inverse,
                   const FftArgumentNames& names) {
  using enum AttributeType;
  const auto make_op = [&](const char* suffix, const AttributeDef& lengths,
                           const AttributeDef& axes) {
    const auto lower = [=](OpLowering& op) -> LoweringResult {
      FourierTransform transform = {kind, inverse, ReadFftNorm(op), ReadOptionalList(op, axes.name),
                                    ReadOptionalList(op, lengths.name)};
      if (!op.HasAttribute(axes.name)) {
        transform.axes = MakeAxisRange(
            op.HasAttribute(lengths.name) ? -std::ssize(transform.lengths) : -op.input(0).rank(),
            0);
      }
      return transform.Lower(op, op.input(0));
    };
    return WithComplexInputs(
        {name + suffix, {names.input}, {lengths, axes, MakeFftNormAttribute()}, lower});
  };
  return {make_op("", {"n", kInt}, {names.axis, kAxis, -1}),
          make_op("2", {"s", kInts}, {names.axes, kInts, Ints{-2, -1}}),
          make_op("n", {"s", kInts}, {names.axes, kInts})};
}

OpTable MakeStandardFftOps(const FftArgumentNames& names) {
  const auto make_shift_op = [&](const char* name, bool inverse) {
    return OpDef{name, {names.input}, {{names.axes, AttributeType::kInts}}, [=](OpLowering& op) {
                   return LowerFftShift(op, names.axes, inverse);
                 }};
  };
  return MakeFftOps("fft", DftKind::kComplex, false, names) +
         MakeFftOps("ifft", DftKind::kComplex, true, names) +
         MakeFftOps("rfft", DftKind::kRealToOneSided, false, names) +
         MakeFftOps("irfft", DftKind::kOneSidedToReal, true, names) +
         OpTable{make_shift_op("fftshift", false), make_shift_op("ifftshift", true)};
}

absl::StatusOr<Value> LowerShortTimeTransform(OpLowering& op, DftScaling scaling) {
  ABSL_ASSIGN_OR_RETURN(const Value signal, WidenSignal(op, op.input(0)));
  const bool is_complex = IsComplex(signal.dtype);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis(-1, signal.rank()));
  Value y = ViewAsReal(signal);
  ABSL_ASSIGN_OR_RETURN(const FrameLayout layout, FrameLayout::FromAttributes(op, y.dtype));
  if (op.GetFlag("center")) {
    const PadMode mode = op.AttributeEquals("pad_mode", "reflect")     ? PadMode::kReflect
                         : op.AttributeEquals("pad_mode", "symmetric") ? PadMode::kSymmetric
                         : op.AttributeEquals("pad_mode", "circular")  ? PadMode::kWrap
                         : op.AttributeEquals("pad_mode", "constant")  ? PadMode::kConstant
                                                                       : PadMode::kRepeat;
    ABSL_ASSIGN_OR_RETURN(y, PadByPairs(op, y, axis, Ints(2, layout.length / 2), mode));
  } else if (op.HasAttribute("align_to_window") && op.GetFlag("align_to_window")) {
    ABSL_ASSIGN_OR_RETURN(y, PadByPairs(op, y, axis, Ints(2, layout.window_offset)));
  }
  ABSL_ASSIGN_OR_RETURN(y, ExtractFrames(op, y, axis, layout.length, layout.step));
  ABSL_ASSIGN_OR_RETURN(y, Apply(op, ElementwiseFunction::kMul,
                                 {y, AlignToAxis(op, layout.window, y, axis + 1)}, y.dtype));
  const bool is_one_sided = op.HasAttribute("onesided") ? op.GetFlag("onesided") : !is_complex;
  if (is_one_sided && is_complex)
    return op.InvalidAttributeError("onesided", "a complex signal has no one-sided spectrum");
  const DftKind kind = is_complex     ? DftKind::kComplex
                       : is_one_sided ? DftKind::kRealToOneSided
                                      : DftKind::kRealToComplex;
  ABSL_ASSIGN_OR_RETURN(y, DftAlong(op, y, -1, {.kind = kind, .scaling = scaling}));
  ABSL_ASSIGN_OR_RETURN(y, SwapAxes(op, y, axis, axis + 1));
  return ViewAsComplex(y);
}

absl::StatusOr<Value> LowerInverseShortTimeTransform(OpLowering& op, DftScaling scaling) {
  using enum ElementwiseFunction;
  ABSL_ASSIGN_OR_RETURN(const int64_t length, op.GetSize("n_fft", 1));
  const FourierTransform transform = {DftKind::kOneSidedToReal, true, scaling, {-2}, {length}};
  ABSL_ASSIGN_OR_RETURN(Value frames, transform.Lower(op, op.input(0)));
  ABSL_ASSIGN_OR_RETURN(const FrameLayout layout, FrameLayout::FromAttributes(op, frames.dtype));
  ABSL_ASSIGN_OR_RETURN(const Value window, Reshape(op, layout.window, {length, 1}));
  ABSL_ASSIGN_OR_RETURN(frames, Apply(op, kMul, {frames, window}, frames.dtype));
  ABSL_ASSIGN_OR_RETURN(Value weights, Apply(op, kSquare, {window}, frames.dtype));
  ABSL_ASSIGN_OR_RETURN(weights, Broadcast(op, weights, {length, frames.shape.back()}));
  ABSL_ASSIGN_OR_RETURN(
      Value y, Apply(op, kDiv, {layout.OverlapAdd(op, frames), layout.OverlapAdd(op, weights)}));
  const int64_t margin = op.GetFlag("center") ? length / 2 : 0;
  ABSL_ASSIGN_OR_RETURN(const int64_t sample_count, op.HasAttribute("length")
                                                        ? op.GetSize("length", 1)
                                                        : y.shape[2] - 2 * margin);
  ABSL_ASSIGN_OR_RETURN(y, PadByPairs(op, y, 2, {-margin, sample_count + margin - y.shape[2]}));
  return Reshape(op, y, Concat({frames.shape.begin(), frames.shape.end() - 2}, {sample_count}));
}

}  // namespace verifyop::core
