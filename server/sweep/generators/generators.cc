#include "server/sweep/generators/generators.h"

#include <algorithm>

#include "server/dialects/onnxruntime/operators.h"
#include "server/dialects/steps/layout.h"
#include "server/sweep/generators/quantized.h"

namespace verifyop::core::sweep {
namespace {

// Returns false if none of `generators` serves the operator of `builder`.
bool RunMatchingGenerator(const CaseGenerators& generators, CaseBuilder& builder) {
  const auto generator = std::ranges::find_if(
      generators, [&](const CaseGenerator& candidate) { return builder.MatchesOp(candidate.ops); });
  if (generator != generators.end()) generator->generate(builder);
  return generator != generators.end();
}

}  // namespace

bool RunCaseGenerator(CaseBuilder& builder) {
  static const auto* const kArrayGenerators = [] {
    auto* generators = new CaseGenerators(GetArrayOperatorGenerators());
    std::ranges::copy(GetArrayProductGenerators(), std::back_inserter(*generators));
    return generators;
  }();
  if (builder.MatchesOp("torch/* mlx/*") && RunMatchingGenerator(*kArrayGenerators, builder)) {
    CompleteArguments(builder);
    return true;
  }
  static const auto* const kGenerators = [] {
    auto* generators = new CaseGenerators;
    for (const auto get_generators :
         {GetGgmlGenerators, GetCoreMlGenerators, GetTfLiteGenerators, GetOnnxConversionGenerators,
          GetOnnxOperatorGenerators, GetOnnxSequenceGenerators, GetWindowGenerators,
          GetSpatialGenerators, GetMatMulGenerators, GetNormAndElementwiseGenerators,
          GetIndexingGenerators, GetMovementGenerators})
      std::ranges::copy(get_generators(), std::back_inserter(*generators));
    return generators;
  }();
  if (builder.MatchesOp(
          "aten.full aten.scalartensor arange constant constantofshape fill range onnx/*window "
          "onnx/melweightmatrix onnx/optionalhaselement range1d broadcastargs") &&
      !builder.MatchesOp("ggml/fill"))
    return false;
  static const auto* const kVendorGenerators = new CaseGenerators(GetOnnxRuntimeGenerators());
  const bool is_vendor_op = builder.target().def.name.starts_with(kOnnxRuntimePrefix);
  if (!is_vendor_op || !RunMatchingGenerator(*kVendorGenerators, builder))
    RunMatchingGenerator(*kGenerators, builder);
  CompleteArguments(builder);
  return !builder.target().quantized || QuantizeBuiltin(builder);
}

ImageBatchLayout ImageBatchLayout::ChooseLayout(CaseBuilder& builder, int64_t min_spatial_rank,
                                                int64_t max_spatial_rank) {
  if (builder.MatchesOp("*1d*")) min_spatial_rank = max_spatial_rank = 1;
  if (builder.MatchesOp("*2d*")) min_spatial_rank = max_spatial_rank = 2;
  if (builder.MatchesOp("*3d*")) min_spatial_rank = max_spatial_rank = 3;
  const std::string format = builder.ChooseEnum("data_format");
  ChoiceSource& chooser = builder.chooser();
  return {.spatial_rank = chooser.ChooseRank(min_spatial_rank, max_spatial_rank),
          .batch = chooser.ChooseBiasedSize("batch", 3),
          .channels = chooser.ChooseSize("channels", 7),
          .channels_last = builder.ChooseFlag("channels_last") ||
                           (builder.MatchesOp("tensorflow/* tflite/* keras/* mlx/* nhwc*") &&
                            !MatchesAnyPattern(format, "NC* channels_first"))};
}

Shape ImageBatchLayout::MakeShape(int64_t channel_count, const Ints& spatial_dims) const {
  return channels_last ? Concat(Concat({batch}, spatial_dims), {channel_count})
                       : Concat({batch, channel_count}, spatial_dims);
}

Ints ImageBatchLayout::ChooseSpatialDims(CaseBuilder& builder) const {
  Ints spatial_dims(spatial_rank);
  for (size_t axis = 0; axis < spatial_dims.size(); ++axis)
    spatial_dims[axis] = builder.chooser().ChooseSize(MakeAxisName("cells", axis), 9);
  return spatial_dims;
}

}  // namespace verifyop::core::sweep
