// TFLite builtins that are TensorFlow operators under another name.

#include <algorithm>
#include <utility>

#include "server/dialects/families.h"
#include "server/dialects/tflite/builtins.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

class TensorFlowOpAliases {
 public:
  // Returns the TensorFlow operator `original`, renamed to `name`, without its ignored attributes
  // and those that are not configurable in TFLite.
  OpDef operator()(std::string name, std::string_view original) const {
    OpDef op_def = *std::ranges::find(tensorflow_ops_, original, &OpDef::name);
    op_def.name = std::move(name);
    std::erase_if(op_def.attributes, [](const AttributeDef& def) {
      return def.type == kIgnored || def.name == "data_format" || def.name == "sorted" ||
             def.name == "pad_to_max_output_size";
    });
    return op_def;
  }

  OpDef operator()(std::string name, std::string_view original,
                   const AttributeDefs& extra_attributes) const {
    OpDef op_def = (*this)(std::move(name), original);
    std::erase_if(op_def.attributes, [&](const AttributeDef& def) {
      return def.name == "num_split" || def.name == "out_idx" ||
             std::ranges::contains(extra_attributes, def.name, &AttributeDef::name);
    });
    op_def.attributes = std::move(op_def.attributes) + extra_attributes;
    return op_def;
  }

  OpTable MakeAliases(std::initializer_list<std::pair<const char*, const char*>> names) const {
    OpTable table;
    for (const auto& [name, original] : names) table.push_back((*this)(name, original));
    return table;
  }

 private:
  OpTable tensorflow_ops_ = MakeTensorFlowElementwiseOps() + MakeTensorFlowMovementOps() +
                            MakeTensorFlowReductionNormOps() + MakeTensorFlowSpatialOps() +
                            MakeTensorFlowIndexingOps() + MakeTensorFlowSelectionOps() +
                            MakeTensorFlowComplexOps();
};

OpTable MakeComputingOps(const TensorFlowOpAliases& alias) {
  const AttributeDefs power_of_two = {{"pot_scale_int16", kIgnored}};
  const AttributeDefs deprecated_size = {{"new_height", kIgnored}, {"new_width", kIgnored}};
  // clang-format off
  return alias.MakeAliases({
      {"ABS", "Abs"}, {"ADD_N", "AddN"}, {"ARG_MAX", "ArgMax"}, {"ARG_MIN", "ArgMin"},
      {"CEIL", "Ceil"}, {"COS", "Cos"}, {"CUMSUM", "Cumsum"}, {"ELU", "Elu"}, {"EQUAL", "Equal"},
      {"EXP", "Exp"}, {"FLOOR", "Floor"}, {"FLOOR_DIV", "FloorDiv"}, {"FLOOR_MOD", "FloorMod"},
      {"GELU", "gelu"}, {"GREATER", "Greater"}, {"GREATER_EQUAL", "GreaterEqual"}, {"LESS", "Less"},
      {"LESS_EQUAL", "LessEqual"}, {"LOG", "Log"}, {"LOGICAL_AND", "LogicalAnd"},
      {"LOGICAL_NOT", "LogicalNot"}, {"LOGICAL_OR", "LogicalOr"}, {"LOGISTIC", "Sigmoid"},
      {"LOG_SOFTMAX", "LogSoftmax"}, {"MEAN", "Mean"}, {"NEG", "Neg"}, {"NOT_EQUAL", "NotEqual"},
      {"POW", "Pow"}, {"RANGE", "Range"}, {"REDUCE_ALL", "All"}, {"REDUCE_ANY", "Any"},
      {"REDUCE_PROD", "Prod"}, {"RELU", "Relu"}, {"RELU6", "Relu6"}, {"ROUND", "Round"},
      {"RSQRT", "Rsqrt"}, {"SCATTER_ND", "ScatterNd"}, {"SHAPE", "Shape"}, {"SIGN", "Sign"},
      {"SIN", "Sin"}, {"SQRT", "Sqrt"}, {"SQUARE", "Square"},
      {"SQUARED_DIFFERENCE", "SquaredDifference"}, {"SUM", "Sum"}, {"TANH", "Tanh"},
      {"ATAN2", "Atan2"}, {"BITWISE_XOR", "BitwiseXor"}, {"BROADCAST_ARGS", "BroadcastArgs"},
      {"BITCAST", "Bitcast"},
      {"BUCKETIZE", "Bucketize"}, {"COMPLEX_ABS", "ComplexAbs"}, {"IMAG", "Imag"}, {"RANK", "Rank"},
      {"NON_MAX_SUPPRESSION_V4", "NonMaxSuppressionV4"},
      {"NON_MAX_SUPPRESSION_V5", "NonMaxSuppressionV5"}, {"REAL", "Real"}, {"RFFT2D", "RFFT2D"},
      {"RIGHT_SHIFT", "RightShift"}, {"SEGMENT_SUM", "SegmentSum"}, {"WHERE", "Where"},
      {"UNSORTED_SEGMENT_MAX", "UnsortedSegmentMax"}, {"UNSORTED_SEGMENT_MIN", "UnsortedSegmentMin"},
      {"UNSORTED_SEGMENT_PROD", "UnsortedSegmentProd"},
      {"UNSORTED_SEGMENT_SUM", "UnsortedSegmentSum"}}) +
        // clang-format on
        OpTable{WithFusedActivation(alias("ADD", "AddV2", power_of_two)),
                WithFusedActivation(alias("SUB", "Sub", power_of_two)),
                WithFusedActivation(alias("MUL", "Mul")),
                WithFusedActivation(alias("DIV", "Div")),
                alias("FAKE_QUANT", "FakeQuantWithMinMaxArgs",
                      {{"min", kFloat, kRequired},
                       {"max", kFloat, kRequired},
                       {"num_bits", kInt, kRequired}}),
                alias("RESIZE_BILINEAR", "ResizeBilinear", deprecated_size)};
}

OpTable MakeSelectingOps(const TensorFlowOpAliases& alias) {
  const AttributeDefs count = {{"num_splits", kInt, kRequired}};
  OpDef gather = alias("GATHER", "GatherV2", {{"axis", kAxis, 0}});
  gather.inputs.pop_back();
  // clang-format off
  return alias.MakeAliases({
      {"BATCH_TO_SPACE_ND", "BatchToSpaceND"}, {"BROADCAST_TO", "BroadcastTo"},
      {"DEPTH_TO_SPACE", "DepthToSpace"}, {"EXPAND_DIMS", "ExpandDims"}, {"FILL", "Fill"},
      {"GATHER_ND", "GatherNd"}, {"MAXIMUM", "Maximum"}, {"MINIMUM", "Minimum"},
      {"MIRROR_PAD", "MirrorPad"}, {"PAD", "Pad"}, {"PADV2", "PadV2"}, {"REDUCE_MAX", "Max"},
      {"REDUCE_MIN", "Min"}, {"RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"},
      {"REVERSE_V2", "ReverseV2"}, {"SELECT", "Select"}, {"SELECT_V2", "SelectV2"},
      {"SLICE", "Slice"}, {"SPACE_TO_BATCH_ND", "SpaceToBatchND"},
      {"SPACE_TO_DEPTH", "SpaceToDepth"}, {"SQUEEZE", "Squeeze"}, {"TILE", "Tile"},
      {"TOPK_V2", "TopKV2"}, {"TRANSPOSE", "Transpose"}, {"UNPACK", "Unpack"},
      {"MATRIX_DIAG", "MatrixDiag"}, {"MATRIX_SET_DIAG", "MatrixSetDiag"},
      {"REVERSE_SEQUENCE", "ReverseSequence"}, {"ZEROS_LIKE", "ZerosLike"}}) +
        // clang-format on
        OpTable{gather,
                alias("ONE_HOT", "OneHot", {{"axis", kAxis, 0}}),

                alias("SPARSE_TO_DENSE", "SparseToDense", {{"validate_indices", kIgnored}}),
                alias("UNIQUE", "Unique", {{"idx_out_type", kString, "int32", {"int32", "int64"}}}),
                alias("PACK", "Pack", {{"values_count", kIgnored}}),
                alias("SPLIT", "Split", count),
                alias("SPLIT_V", "SplitV", count),
                alias("STRIDED_SLICE", "StridedSlice", {{"offset", kFlag, false}})};
}

}  // namespace

OpTable MakeTfLiteAliasOps() {
  const TensorFlowOpAliases alias;
  return WithQuantizationSupport(MakeComputingOps(alias)) +
         WithQuantizationSupport(MakeSelectingOps(alias), OutputValueKind::kSelected);
}

}  // namespace verifyop::core
