// Generators of valid test cases. A generator assigns the arguments that depend on each other, such
// as a weight's shape; all other arguments are chosen from the dialect's table.

#ifndef VERIFYOP_SERVER_SWEEP_GENERATORS_GENERATORS_H_
#define VERIFYOP_SERVER_SWEEP_GENERATORS_GENERATORS_H_

#include <string_view>
#include <vector>

#include "server/sweep/case_builder.h"

namespace verifyop::core::sweep {

// Assigns all arguments in `builder`. Returns false if the operator has no data input, or cannot be
// quantized as the target requires.
bool RunCaseGenerator(CaseBuilder& builder);

// Limits an input whose values a generator lists, such as a sparse tensor's indices.
inline constexpr int64_t kMaxLiteralSize = 1 << 20;

struct CaseGenerator {
  NamePatterns ops;
  void (*generate)(CaseBuilder&);
};
using CaseGenerators = std::vector<CaseGenerator>;

CaseGenerators GetGgmlGenerators();
CaseGenerators GetCoreMlGenerators();
CaseGenerators GetTfLiteGenerators();

// These two serve only PyTorch and MLX, and take precedence over the others.
CaseGenerators GetArrayOperatorGenerators();
CaseGenerators GetArrayProductGenerators();

CaseGenerators GetIndexingGenerators();
CaseGenerators GetMovementGenerators();
CaseGenerators GetMatMulGenerators();
CaseGenerators GetNormAndElementwiseGenerators();
CaseGenerators GetOnnxConversionGenerators();
CaseGenerators GetOnnxRuntimeGenerators();  // Only for the operators of its domain.
CaseGenerators GetOnnxOperatorGenerators();
CaseGenerators GetOnnxSequenceGenerators();
CaseGenerators GetSpatialGenerators();
CaseGenerators GetWindowGenerators();

// Chooses each unassigned argument, from its type and name.
void CompleteArguments(CaseBuilder& builder);

// The dimensions of an image batch, in the axis order of the dialect or its data_format.
struct ImageBatchLayout {
  // The spatial rank is in [min_spatial_rank, max_spatial_rank], unless the operator's name fixes
  // it.
  static ImageBatchLayout ChooseLayout(CaseBuilder& builder, int64_t min_spatial_rank,
                                       int64_t max_spatial_rank);

  Shape MakeShape(int64_t channel_count, const Ints& spatial_dims) const;
  Ints ChooseSpatialDims(CaseBuilder& builder) const;
  // Extends `spatial` to all axes, with `fill_value` for the batch and channel axes.
  Ints ExpandToAllAxes(const Ints& spatial, int64_t fill_value) const {
    return ImageBatchLayout{spatial_rank, fill_value, fill_value, channels_last}.MakeShape(
        fill_value, spatial);
  }

  int64_t spatial_rank = 2;
  int64_t batch = 1;
  int64_t channels = 1;
  bool channels_last = false;
};

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_GENERATORS_GENERATORS_H_
