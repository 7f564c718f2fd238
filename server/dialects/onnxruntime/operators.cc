#include "server/dialects/onnxruntime/operators.h"

#include "server/dialects/onnxruntime/shared.h"

namespace verifyop::core {

OpTable MakeOnnxRuntimeOps() {
  OpTable table = onnxruntime::MakeAttentionOps() + onnxruntime::MakeFusedOps() +
                  onnxruntime::MakeGroupQueryAttentionOps() + onnxruntime::MakeNormOps() +
                  onnxruntime::MakePackedWeightOps() + onnxruntime::MakeQuantizedOps() +
                  onnxruntime::MakeStatefulOps();
  for (OpDef& row : table) row.name.insert(0, kOnnxRuntimePrefix);
  return table;
}

}  // namespace verifyop::core
