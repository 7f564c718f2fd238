// Keras's pooling, resizing, padding and reshaping layers.

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/keras/layers.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/images.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Checks that the input has `spatial_rank` spatial axes, and returns the index of the first.
absl::StatusOr<int64_t> GetFirstSpatialAxis(const OpLowering& op, int spatial_rank) {
  if (op.input(0).rank() != spatial_rank + 2)
    return InvalidArgumentError(op.DescribeInput(0), " must have rank ", spatial_rank + 2);
  return op.AttributeEquals("data_format", "channels_first") ? 2 : 1;
}

LoweringResult LowerPool(OpLowering& op, int spatial_rank, PoolKind pooling) {
  ABSL_ASSIGN_OR_RETURN(const Ints kernel, op.ResolvePerAxis("pool_size", spatial_rank, 1));
  WindowParams window_params = {
      .dilations = Ints(spatial_rank, 1),
      .same_padding = op.AttributeEquals("padding", "same"),
      .channels_last = op.AttributeEquals("data_format", "channels_last")};
  ABSL_ASSIGN_OR_RETURN(window_params.strides, op.HasAttribute("strides")
                                                   ? op.ResolvePerAxis("strides", spatial_rank, 1)
                                                   : kernel);
  return window_params.Pool(op, op.input(0), kernel, pooling);
}

LoweringResult LowerGlobalPool(OpLowering& op, int spatial_rank, Reduction reduction) {
  ABSL_ASSIGN_OR_RETURN(const int64_t first_axis, GetFirstSpatialAxis(op, spatial_rank));
  return ReduceOver(op, op.input(0), MakeAxisRange(first_axis, first_axis + spatial_rank),
                    reduction, op.GetFlag("keepdims"));
}

// The attribute `name` holds one count for all sides, one per axis, or a pair per axis. `sign` is 1
// to pad and -1 to crop.
LoweringResult LowerPadOrCrop(OpLowering& op, int spatial_rank, std::string_view name,
                              int64_t sign) {
  ABSL_ASSIGN_OR_RETURN(const int64_t first_axis, GetFirstSpatialAxis(op, spatial_rank));
  const size_t side_count = size_t{2} * spatial_rank;
  const size_t count = op.GetIntList(name).size() == side_count ? side_count : spatial_rank;
  ABSL_ASSIGN_OR_RETURN(const Ints counts, op.ResolvePerAxis(name, count, 0));
  Ints pairs;
  for (size_t side = 0; side < side_count; ++side)
    pairs.push_back(sign * counts[side * count / side_count]);
  return PadByPairs(op, op.input(0), first_axis, pairs);
}

LoweringResult LowerUpSampling(OpLowering& op, int spatial_rank) {
  ABSL_ASSIGN_OR_RETURN(const int64_t first_axis, GetFirstSpatialAxis(op, spatial_rank));
  ABSL_ASSIGN_OR_RETURN(const Ints factors, op.ResolvePerAxis("size", spatial_rank, 1));
  Value y = op.input(0);
  for (int axis = 0; axis < spatial_rank; ++axis) {
    ABSL_ASSIGN_OR_RETURN(y, RepeatInterleave(op, y, first_axis + axis, factors[axis]));
  }
  if (!op.HasAttribute("interpolation") || op.AttributeEquals("interpolation", "nearest")) return y;
  return ImageResizeParams{ParseInterpolation(op.GetString("interpolation")), false, true}.Lower(
      op, op.input(0), first_axis, {y.shape[first_axis], y.shape[first_axis + 1]});
}

LoweringResult LowerResizing(OpLowering& op) {
  if (op.GetFlag("crop_to_aspect_ratio") || op.GetFlag("pad_to_aspect_ratio"))
    return UnimplementedError("cropping or padding to the aspect ratio is not supported");
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Value images, Cast(op, x, IsFloat(x.dtype) ? x.dtype : DType::kF32));
  const ImageResizeParams resize = {ParseInterpolation(op.GetString("interpolation")), false, true,
                                    op.GetFlag("antialias")};
  return resize.Lower(op, images,
                      x.rank() - (op.AttributeEquals("data_format", "channels_last") ? 3 : 2),
                      {op.GetInt("height"), op.GetInt("width")});
}

// Reshapes x to [batch, shape...].
absl::StatusOr<Value> ReshapeKeepingBatch(OpLowering& op, const Value& x, const Shape& shape) {
  if (x.rank() == 0) return InvalidArgumentError("the input has no batch axis");
  return ReshapeWithInferredDim(op, x, Concat({x.shape[0]}, shape));
}

// Channels-first data is flattened as if it were channels-last.
LoweringResult LowerFlatten(OpLowering& op) {
  const Value& x = op.input(0);
  const bool needs_transpose = op.AttributeEquals("data_format", "channels_first") && x.rank() > 2;
  ABSL_ASSIGN_OR_RETURN(const Value y, needs_transpose ? ToChannelsLast(op, x) : x);
  return ReshapeKeepingBatch(op, y, {ElementCount(x.shape, 1)});
}

LoweringResult LowerRepeatVector(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value y, Unsqueeze(op, op.input(0), {1}));
  return Tile(op, y, {1, op.GetInt("n"), 1});
}

LoweringResult LowerConcatenate(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", op.input(0).rank()));
  return ConcatAlong(op, op.context().inputs, axis);
}

LoweringResult LowerEmbedding(OpLowering& op) {
  const Value& table = op.input(1);
  if (table.rank() != 2) return InvalidArgumentError(op.DescribeInput(1), " must be a matrix");
  ABSL_RETURN_IF_ERROR(CheckMatchesWeights(op, "input_dim", {table.shape[0]}));
  ABSL_RETURN_IF_ERROR(CheckMatchesWeights(op, "output_dim", {table.shape[1]}));
  ABSL_ASSIGN_OR_RETURN(const Value indices, Cast(op, op.input(0), DType::kI64));
  return GatherAlong(op, table, indices, 0);
}

AttributeDef MakeInterpolationAttribute(const char* default_value) {
  return {"interpolation", kString, default_value, {"nearest", "bilinear", "bicubic"}};
}

OpTable MakeSpatialOps(int spatial_rank) {
  const auto make_op = [spatial_rank](const std::string& prefix, const AttributeDefs& attributes,
                                      std::function<LoweringResult(OpLowering&)> lower) {
    return OpDef{absl::StrCat(prefix, spatial_rank, "D"),
                 {"inputs"},
                 attributes + AttributeDefs{MakeKerasDataFormatAttribute()},
                 std::move(lower)};
  };
  const AttributeDefs pool = {{"pool_size", kInts, 2},
                              {"strides", kInts},
                              {"padding", kString, "valid", {"valid", "same"}}};
  const AttributeDefs global = {{"keepdims", kFlag, false}};
  AttributeDefs upsampling = {{"size", kInts, 2}};
  if (spatial_rank == 2) upsampling.push_back(MakeInterpolationAttribute("nearest"));
  return {
      make_op("MaxPooling", pool,
              [=](OpLowering& op) { return LowerPool(op, spatial_rank, PoolKind::kMax); }),
      make_op("AveragePooling", pool,
              [=](OpLowering& op) {
                return LowerPool(op, spatial_rank, PoolKind::kMeanExcludePadding);
              }),
      make_op("GlobalMaxPooling", global,
              [=](OpLowering& op) { return LowerGlobalPool(op, spatial_rank, Reduction::kMax); }),
      make_op("GlobalAveragePooling", global,
              [=](OpLowering& op) { return LowerGlobalPool(op, spatial_rank, Reduction::kMean); }),
      make_op("UpSampling", upsampling,
              [=](OpLowering& op) { return LowerUpSampling(op, spatial_rank); }),
      make_op("ZeroPadding", {{"padding", kInts, 1}},
              [=](OpLowering& op) { return LowerPadOrCrop(op, spatial_rank, "padding", 1); }),
      make_op("Cropping", {{"cropping", kInts, spatial_rank == 2 ? 0 : 1}},
              [=](OpLowering& op) { return LowerPadOrCrop(op, spatial_rank, "cropping", -1); }),
  };
}

}  // namespace

OpTable MakeKerasSpatialOps() {
  const std::vector<std::string> inputs = {"inputs"};
  OpTable table = {
      {"Resizing",
       inputs,
       {{"height", kInt, kRequired},
        {"width", kInt, kRequired},
        MakeInterpolationAttribute("bilinear"),
        {"antialias", kFlag, false},
        MakeKerasDataFormatAttribute(),
        {"crop_to_aspect_ratio", kFlag, false},
        {"pad_to_aspect_ratio", kFlag, false},
        {"fill_mode", kIgnored},
        {"fill_value", kIgnored}},
       LowerResizing},
      {"Reshape",
       inputs,
       {{"target_shape", kInts, kRequired}},
       [](OpLowering& op) {
         return ReshapeKeepingBatch(op, op.input(0), op.GetIntList("target_shape"));
       }},
      {"Flatten", inputs, {MakeKerasDataFormatAttribute()}, LowerFlatten},
      {"Permute",
       inputs,
       {{"dims", kInts, kRequired}},
       [](OpLowering& op) { return Permute(op, op.input(0), Concat({0}, op.GetIntList("dims"))); }},
      {"RepeatVector", inputs, {{"n", kInt, kRequired}}, LowerRepeatVector},
      {"Concatenate", {"inputs..."}, {{"axis", kAxis, -1}}, LowerConcatenate},
      {"Embedding",
       {"inputs", "embeddings"},
       AttributeDefs{{"input_dim", kInt},
                     {"output_dim", kInt},
                     {"mask_zero", kIgnored},
                     {"input_length", kIgnored},
                     MakeQuantizationConfigAttribute()} +
           MakeTrainingAttributes({"embeddings"}),
       LowerEmbedding},
  };
  return WithCommonLayerAttributes(std::move(table) + MakeSpatialOps(1) + MakeSpatialOps(2) +
                                   MakeSpatialOps(3));
}

}  // namespace verifyop::core
