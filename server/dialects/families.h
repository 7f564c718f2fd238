// The operator tables of each dialect. Each function is defined in its own source file.

#ifndef VERIFYOP_SERVER_DIALECTS_FAMILIES_H_
#define VERIFYOP_SERVER_DIALECTS_FAMILIES_H_

#include "server/dialects/table.h"

namespace verifyop::core {

OpTable MakeCoreMlCompressionOps();
OpTable MakeCoreMlConstantStateOps();
OpTable MakeCoreMlElementwiseOps();
OpTable MakeCoreMlMovementOps();
OpTable MakeCoreMlConvMatMulOps();
OpTable MakeCoreMlRecurrentOps();
OpTable MakeCoreMlReductionNormOps();
OpTable MakeCoreMlSamplingOps();
OpTable MakeCoreMlSelectionOps();
OpTable MakeCoreMlSpatialOps();

OpTable MakeGgmlAttentionOps();
OpTable MakeGgmlConvolutionOps();
OpTable MakeGgmlElementwiseOps();
OpTable MakeGgmlHyperConnectionOps();
OpTable MakeGgmlIndexingOps();
OpTable MakeGgmlMatMulOps();
OpTable MakeGgmlMovementOps();
OpTable MakeGgmlRecurrentOps();
OpTable MakeGgmlRopeOps();
OpTable MakeGgmlReductionNormOps();

OpTable MakeKerasElementwiseOps();
OpTable MakeKerasConvMatMulOps();
OpTable MakeKerasReductionNormOps();
OpTable MakeKerasSpatialOps();

OpTable MakeOnnxAttentionOps();
OpTable MakeOnnxCastOps();
OpTable MakeOnnxElementwiseOps();
OpTable MakeOnnxIndexingOps();
OpTable MakeOnnxMovementOps();
OpTable MakeOnnxNormOps();
OpTable MakeOnnxPoolingOps();
OpTable MakeOnnxConvMatMulOps();
OpTable MakeOnnxQuantizedOps();
OpTable MakeOnnxReductionOps();
OpTable MakeOnnxResizingOps();
OpTable MakeOnnxConvVariantOps();
OpTable MakeOnnxLossOps();
OpTable MakeOnnxNgramOps();
OpTable MakeOnnxLinearAlgebraOps();
OpTable MakeOnnxLinearAttentionOps();
OpTable MakeOnnxPackingOps();
OpTable MakeOnnxRecurrentOps();
OpTable MakeOnnxRegionOps();
OpTable MakeOnnxSelectionOps();
OpTable MakeOnnxSignalOps();

OpTable MakeTensorFlowComplexOps();
OpTable MakeTensorFlowElementwiseOps();
OpTable MakeTensorFlowIndexingOps();
OpTable MakeTensorFlowMovementOps();
OpTable MakeTensorFlowReductionNormOps();
OpTable MakeTensorFlowSelectionOps();
OpTable MakeTensorFlowSpatialOps();

OpTable MakeTfLiteAliasOps();
OpTable MakeTfLiteLookupOps();
OpTable MakeTfLiteRecurrentOps();
OpTable MakeTfLiteSpecificOps();
OpTable MakeTfLiteSpatialOps();
OpTable MakeTfLiteStableHloOps();

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_FAMILIES_H_
