// Core ML's MIL: operators that sample images at coordinates that come as a tensor.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/grid_sample.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

absl::Status RequireFloatImages(const OpLowering& op) {
  if (op.input(0).rank() != 4 || op.input(0).size() == 0)
    return InvalidArgumentError(op.DescribeInput(0), " must have rank 4 and not be empty");
  return RequireFloat(op.input(0));
}

// Converts (x, y) pairs in pixels of `images` to a grid for GridSample without aligned corners.
absl::StatusOr<Value> NormalizePixelCoordinates(OpLowering& op, const Value& coordinates,
                                                const Value& images) {
  const auto width = static_cast<double>(images.shape[3]);
  const auto height = static_cast<double>(images.shape[2]);
  const auto make_pair = [&](double x, double y) {
    return op.AddConstant(Tensor::FromValues(DType::kF64, {2}, {x, y}));
  };
  return Apply(
      op, kMulAdd,
      {coordinates, make_pair(2 / width, 2 / height), make_pair(1 / width - 1, 1 / height - 1)},
      images.dtype);
}

// Samples inputs[0] at `grid` [B, H, W, 2], as the attributes of `resample` and `affine` specify.
absl::StatusOr<Value> SampleImages(OpLowering& op, Value grid) {
  const Value& x = op.input(0);
  GridSampleParams params = {x.shape,
                             grid.shape,
                             {Interpolation::kLinear},
                             PadMode::kConstant,
                             op.GetFlag("align_corners")};
  params.has_unspecified_ties = true;
  if (op.AttributeEquals("sampling_mode", "nearest")) params.filter = {Interpolation::kNearest};
  if (op.AttributeEquals("padding_mode", "border")) params.pad_mode = PadMode::kRepeat;
  if (op.AttributeEquals("padding_mode", "reflection")) params.pad_mode = PadMode::kReflect;
  if (op.AttributeEquals("padding_mode", "symmetric")) params.pad_mode = PadMode::kSymmetric;
  if (op.AttributeEquals("coordinates_mode", "unnormalized")) {
    params.align_corners = false;
    ABSL_ASSIGN_OR_RETURN(grid, NormalizePixelCoordinates(op, grid, x));
  } else if (op.AttributeEquals("coordinates_mode", "normalized_zero_to_one")) {
    ABSL_ASSIGN_OR_RETURN(grid, Apply(op, {kAffine, 2, -1}, {grid}, x.dtype));
  }
  ABSL_ASSIGN_OR_RETURN(const Value y, op.AddStep(GridSample::Create(params), {x, grid}));
  const double padding_value = op.GetFloat("padding_value");
  if (params.pad_mode != PadMode::kConstant || padding_value == 0) return y;

  // GridSample pads with zeros. Sampling an image of ones gives the weight of the other taps.
  params.x[1] = 1;
  ABSL_ASSIGN_OR_RETURN(const Value ones,
                        BroadcastScalar(op, MakeScalar(op, 1, x.dtype), params.x));
  const absl::StatusOr<Value> inside_weight = op.AddStep(GridSample::Create(params), {ones, grid});
  return Apply(op, kAdd, {y, Apply(op, {kAffine, -padding_value, padding_value}, {inside_weight})});
}

LoweringResult LowerResample(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(RequireFloatImages(op));
  return SampleImages(op, op.input(1));
}

LoweringResult LowerAffine(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(RequireFloatImages(op));
  const Value& matrices = op.input(1);
  const int64_t batch = op.input(0).shape[0];
  if (matrices.shape != Shape{batch, 6} && matrices.shape != Shape{1, 6})
    return InvalidArgumentError(op.DescribeInput(1), " must have shape [1,6] or [", batch, ",6]");
  if (!op.GetFlag("align_corners"))
    return op.InvalidAttributeError("align_corners", "MIL supports only true");
  if (op.GetFloat("padding_value") != 0)
    return op.InvalidAttributeError("padding_value", "MIL supports only 0");
  ABSL_ASSIGN_OR_RETURN(const int64_t height, op.GetSize("output_height", 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t width, op.GetSize("output_width", 1));

  // The homogeneous coordinates (x, y, 1) of each output pixel.
  const auto get_coordinate = [=](int64_t index) {
    if (index % 3 == 2) return 1.0;
    const int64_t last = (index % 3 == 0 ? width : height) - 1;
    const int64_t pixel = index % 3 == 0 ? index / 3 % width : index / 3 / width;
    return last == 0 ? 0 : static_cast<double>(2 * pixel - last) / static_cast<double>(last);
  };
  MatMulBuilder product = {.transpose_w = true};
  ABSL_ASSIGN_OR_RETURN(product.x,
                        AddLazyConstant(op, {height, width, 3}, op.input(0).dtype, get_coordinate));
  ABSL_ASSIGN_OR_RETURN(product.w, Reshape(op, matrices, {matrices.shape[0], 1, 2, 3}));
  ABSL_ASSIGN_OR_RETURN(Value grid, product.Lower(op));
  ABSL_ASSIGN_OR_RETURN(grid, Broadcast(op, grid, {batch, height, width, 2}));
  return SampleImages(op, grid);
}

// Returns the pixel coordinates [N, count] of the samples of each box along one axis. Each mode
// samples the interval from `start` to start + `extent` as resize_bilinear samples a whole axis.
absl::StatusOr<Value> ComputeSampleCoordinates(OpLowering& op, const Value& start,
                                               const Value& extent, int64_t count) {
  const std::string& mode = op.GetString("sampling_mode");
  const auto size = static_cast<double>(count);
  ABSL_ASSIGN_OR_RETURN(const Value indices, MakeIota(op, {count}));
  const auto make_fractions = [&](double offset, double divisor) {
    return Apply(op, {kAffine, 1 / divisor, offset / divisor}, {indices}, start.dtype);
  };
  if (mode == "ALIGN_CORNERS" && count == 1) return Apply(op, kMulAdd, {extent, 0.5, start});
  if (mode == "ALIGN_CORNERS" || mode == "STRICT_ALIGN_CORNERS")
    return Apply(op, kMulAdd, {extent, make_fractions(0, std::max(size - 1, 1.0)), start});

  ABSL_ASSIGN_OR_RETURN(const Value length, Apply(op, kAbs, {extent}));
  const absl::StatusOr<Value> distances = Apply(
      op, kMulAdd,
      {Apply(op, mode == "OFFSET_CORNERS" ? kMax : kAdd, {length, 1}),
       make_fractions(mode == "DEFAULT" ? 0 : 0.5, size), mode == "UNALIGN_CORNERS" ? -0.5 : 0.0});
  const absl::StatusOr<Value> clamped = Apply(op, kMin, {Apply(op, kRelu, {distances}), length});
  return Apply(op, kMulAdd, {clamped, Apply(op, kSign, {extent}), start});
}

// Returns whether to resize the whole image, whatever the box.
bool SelectWholeImageCrop(OpLowering& op) {
  if (!op.AttributeEquals("sampling_mode", "UNALIGN_CORNERS")) return false;
  return op.SelectInterpretation(
             {"with UNALIGN_CORNERS, MIL's documentation samples the box, but coremltools' tests "
              "expect the whole image",
              {{"samples the box"}, {"resizes the whole image"}}}) == 1;
}

// Crops each of `boxes` [N, 4] from every image of inputs[0]. Returns [N, B, C, height, width].
absl::StatusOr<Value> CropAllImages(OpLowering& op, const Value& boxes) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t height, op.GetSize("target_height", 1));
  ABSL_ASSIGN_OR_RETURN(const int64_t width, op.GetSize("target_width", 1));
  const int64_t box_count = boxes.shape[0];
  const std::string& box_mode = op.GetString("box_coordinate_mode");
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> columns, SplitBySize(op, boxes, 1, 1));

  const bool crops_whole_image = SelectWholeImageCrop(op);
  std::vector<Value> coordinates;  // x, then y.
  absl::StatusOr<Value> is_outside = MakeScalar(op, 0, DType::kBool);
  for (const bool is_width : {true, false}) {
    const auto last_pixel = static_cast<double>(x.shape[is_width ? 3 : 2] - 1);
    const ElementwiseFormula to_pixels = {
        kAffine,
        op.GetFloat("spatial_scale") * (op.GetFlag("normalized_coordinates") ? last_pixel : 1)};
    const int column = is_width == box_mode.ends_with("WIDTH_FIRST") ? 0 : 1;
    ABSL_ASSIGN_OR_RETURN(Value start, Apply(op, to_pixels, {columns[column]}, x.dtype));
    ABSL_ASSIGN_OR_RETURN(Value extent, Apply(op, to_pixels, {columns[column + 2]}, x.dtype));
    if (crops_whole_image) {
      ABSL_ASSIGN_OR_RETURN(start, BroadcastScalar(op, MakeScalar(op, 0, x.dtype), start.shape));
      ABSL_ASSIGN_OR_RETURN(extent, Apply(op, kAdd, {start, last_pixel}));
    } else if (box_mode.starts_with("CORNERS")) {
      ABSL_ASSIGN_OR_RETURN(extent, Apply(op, kSub, {extent, start}));
    } else {
      ABSL_ASSIGN_OR_RETURN(start, Apply(op, kMulAdd, {extent, -0.5, start}));
    }
    ABSL_ASSIGN_OR_RETURN(Value samples,
                          ComputeSampleCoordinates(op, start, extent, is_width ? width : height));
    ABSL_ASSIGN_OR_RETURN(samples, Unsqueeze(op, samples, {is_width ? 1 : 2}));
    is_outside = Apply(op, kOr,
                       {is_outside, Apply(op, kOr,
                                          {Apply(op, kLess, {samples, 0.0}),
                                           Apply(op, kGreater, {samples, last_pixel})})});
    ABSL_ASSIGN_OR_RETURN(coordinates.emplace_back(),
                          Broadcast(op, samples, {box_count, height, width}));
  }
  ABSL_ASSIGN_OR_RETURN(Value grid, Stack(op, coordinates, -1));
  ABSL_ASSIGN_OR_RETURN(grid, Reshape(op, grid, {1, box_count * height, width, 2}));
  ABSL_ASSIGN_OR_RETURN(grid, NormalizePixelCoordinates(op, grid, x));

  ABSL_ASSIGN_OR_RETURN(Value y,
                        Reshape(op, x, {1, x.shape[0] * x.shape[1], x.shape[2], x.shape[3]}));
  ABSL_ASSIGN_OR_RETURN(
      y, op.AddStep(
             GridSample::Create({y.shape, grid.shape, {Interpolation::kLinear}, PadMode::kRepeat}),
             {y, grid}));
  ABSL_ASSIGN_OR_RETURN(
      y, Apply(op, kSelect,
               {is_outside, MakeScalar(op, op.GetFloat("pad_value"), x.dtype),
                Reshape(op, y, {x.shape[0], x.shape[1], box_count, height, width})}));
  return Transpose(op, y, {2, 0, 1, 3, 4});
}

// Before iOS 17, inputs[1] is `roi`: [N, 1, 4, 1, 1], or [N, 1, 5, 1, 1] with the image index
// first.
LoweringResult LowerCropResizeWithRoi(OpLowering& op) {
  const Shape& shape = op.input(1).shape;
  if ((shape != Shape{shape[0], 1, 4, 1, 1} && shape != Shape{shape[0], 1, 5, 1, 1}) ||
      op.input(2).present())
    return InvalidArgumentError(op.DescribeInput(1),
                                " must be [N,1,4,1,1] or [N,1,5,1,1], without box_indices");
  ABSL_ASSIGN_OR_RETURN(const Value rows, Reshape(op, op.input(1), {shape[0], shape[2]}));
  if (shape[2] == 4) return CropAllImages(op, rows);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> parts, SplitAlong(op, rows, 1, {1, 4}));
  ABSL_ASSIGN_OR_RETURN(const Value image_indices, Cast(op, parts[0], DType::kI32));
  ABSL_ASSIGN_OR_RETURN(const Value crops, CropAllImages(op, parts[1]));
  return GatherAlong(op, crops, image_indices, 1, 1, /*wraps_negative=*/false);
}

LoweringResult LowerCropResize(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(RequireFloatImages(op));
  const Value& boxes = op.input(1);
  if (boxes.rank() == 5) return LowerCropResizeWithRoi(op);
  if (boxes.rank() != 2 || boxes.shape[1] != 4)
    return InvalidArgumentError(op.DescribeInput(1), " must have shape [N,4]");
  const Shape index_shape = {boxes.shape[0]};
  if (op.input(2).present() ? op.input(2).shape != index_shape
                            : boxes.shape[0] > op.input(0).shape[0])
    return InvalidArgumentError("box_indices must give the image of each of ", boxes.shape[0],
                                " boxes");
  ABSL_ASSIGN_OR_RETURN(const Value image_indices,
                        op.input(2).present() ? op.input(2) : MakeIota(op, index_shape));
  ABSL_ASSIGN_OR_RETURN(const Value crops, CropAllImages(op, boxes));
  return GatherAlong(op, crops, image_indices, 1, 1, /*wraps_negative=*/false);
}

}  // namespace

OpTable MakeCoreMlSamplingOps() {
  const AttributeDef padding_value = {"padding_value", kFloat, kRequired};
  const AttributeDef align_corners = {"align_corners", kFlag, kRequired};
  OpTable table = {
      {"resample",
       {"x", "coordinates"},
       {{"sampling_mode", kString, kRequired, {"bilinear", "nearest"}},
        {"padding_mode", kString, kRequired, {"constant", "border", "reflection", "symmetric"}},
        padding_value,
        {"coordinates_mode",
         kString,
         kRequired,
         {"normalized_minus_one_to_one", "normalized_zero_to_one", "unnormalized"}},
        align_corners},
       LowerResample},
      {"affine",
       {"x", "transform_matrix"},
       {{"output_height", kInt, kRequired},
        {"output_width", kInt, kRequired},
        {"sampling_mode", kString, kRequired, {"bilinear"}},
        {"padding_mode", kString, kRequired, {"constant"}},
        padding_value,
        {"coordinates_mode", kString, kRequired, {"normalized_minus_one_to_one"}},
        align_corners},
       LowerAffine},
      {"crop_resize",
       {"x", "boxes", "box_indices?"},
       {{"target_height", kInt, 1},
        {"target_width", kInt, 1},
        {"normalized_coordinates", kFlag, false},
        {"spatial_scale", kFloat, 1},
        {"box_coordinate_mode",
         kString,
         "CORNERS_HEIGHT_FIRST",
         {"CORNERS_HEIGHT_FIRST", "CORNERS_WIDTH_FIRST", "CENTER_SIZE_HEIGHT_FIRST",
          "CENTER_SIZE_WIDTH_FIRST"}},
        {"sampling_mode",
         kString,
         "DEFAULT",
         {"DEFAULT", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "OFFSET_CORNERS", "UNALIGN_CORNERS"}},
        {"pad_value", kFloat, 0}},
       LowerCropResize},
  };
  return WithAttributes(std::move(table), {{"name", kIgnored}});
}

}  // namespace verifyop::core
