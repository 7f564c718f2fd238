#include "server/dialects/steps/fourier.h"

#include <cmath>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/copy.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

// Moves axis `source` of `x` to position `destination`.
absl::StatusOr<Value> MoveSignalAxis(OpLowering& op, const Value& x, int64_t source,
                                     int64_t destination) {
  Ints order = MakeAxisRange(0, x.rank());
  order.erase(order.begin() + source);
  order.insert(order.begin() + destination, source);
  return Transpose(op, x, order);
}

double GetDftScale(const DftOptions& options, int64_t length) {
  const auto n = static_cast<double>(length);
  if (options.scaling == DftScaling::kOrthonormal) return 1 / std::sqrt(n);
  return options.inverse == (options.scaling == DftScaling::kBackward) ? 1 / n : 1;
}

}  // namespace

absl::StatusOr<Value> DftAlong(OpLowering& op, const Value& x, int64_t axis,
                               const DftOptions& options) {
  constexpr int64_t kMaxDftLength = int64_t{1} << 40;
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  DftParams params = {.kind = options.kind, .inverse = options.inverse};
  if (!params.has_real_input() && (x.rank() == 0 || x.shape.back() != 2)) {
    return InvalidArgumentError("the input has shape ", ToString(x.shape),
                                ", but must be complex, with a last axis of size 2");
  }
  const int64_t rank = x.rank() - (params.has_real_input() ? 0 : 1);
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, rank));
  const int64_t size = x.shape[axis];
  params.length = options.length.value_or(params.has_real_output() ? 2 * (size - 1) : size);
  if (params.length < 1 || params.length > kMaxDftLength)
    return InvalidArgumentError("the transform's length is ", params.length,
                                ", but must be from 1 to 2^40");
  params.scale = GetDftScale(options, params.length);

  ABSL_ASSIGN_OR_RETURN(Value y, MoveSignalAxis(op, x, axis, rank - 1));
  if (params.input_count() != size) {
    ABSL_ASSIGN_OR_RETURN(y, PadByPairs(op, y, rank - 1, {0, params.input_count() - size}));
  }
  Shape shape(y.shape.begin(), y.shape.begin() + rank - 1);
  ABSL_ASSIGN_OR_RETURN(
      y, op.AddStep(std::make_shared<Dft>(ElementCount(shape), x.dtype, params), {y}));
  shape.push_back(params.output_count());
  if (!params.has_real_output()) shape.push_back(2);
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, std::move(shape)));
  return MoveSignalAxis(op, y, rank - 1, axis);
}

absl::StatusOr<Value> ExtractFrames(OpLowering& op, const Value& x, int64_t axis,
                                    int64_t frame_length, int64_t frame_step) {
  if (frame_length < 1 || frame_length > x.shape[axis] || frame_step < 1) {
    return InvalidArgumentError(
        "the frame length is ", frame_length, " and the frame step ", frame_step,
        ", but both must be positive, and a frame must fit the ", x.shape[axis], " samples");
  }
  const int64_t frame_count = (x.shape[axis] - frame_length) / frame_step + 1;
  Shape sizes = x.shape;
  Shape strides = DenseStrides(x.shape);
  sizes[axis] = frame_length;
  sizes.insert(sizes.begin() + axis, frame_count);
  strides.insert(strides.begin() + axis, frame_count > 1 ? frame_step * strides[axis] : 0);
  if (!IsValidShape(sizes))
    return InvalidArgumentError("the frames' shape ", ToString(sizes), " overflows");
  return AddStridedView(op, x, sizes, strides, MakeAxisRange(0, x.rank() + 1));
}

}  // namespace verifyop::core
