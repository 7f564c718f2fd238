// Helpers shared by the TensorFlow operators.

#ifndef VERIFYOP_SERVER_DIALECTS_TENSORFLOW_GRAPH_H_
#define VERIFYOP_SERVER_DIALECTS_TENSORFLOW_GRAPH_H_

#include <utility>

#include "server/dialects/lowering.h"

namespace verifyop::core {

// Adds to `table`, as ignored attributes, the NodeDef attributes that only repeat the dtypes,
// shapes or count of the tensors.
inline OpTable WithNodeDefAttributes(OpTable table) {
  AttributeDefs ignored;
  for (const char* name : {"name",
                           "N",
                           "T",
                           "U",
                           "Ta",
                           "Tb",
                           "Tk",
                           "SrcT",
                           "Index",
                           "Taxis",
                           "Tblock_shape",
                           "Tcrops",
                           "Tdim",
                           "Tidx",
                           "Tindices",
                           "Tlen",
                           "Tmultiples",
                           "Tpaddings",
                           "Tparams",
                           "Tperm",
                           "Tshape",
                           "_output_shapes"})
    ignored.emplace_back(name, AttributeType::kIgnored);
  return WithAttributes(std::move(table), ignored);
}

inline AttributeDef MakeDataFormatAttribute(int spatial_rank = 2) {
  const std::string spatial_dims = std::string("DHW").substr(3 - spatial_rank);
  return {"data_format",
          AttributeType::kString,
          "N" + spatial_dims + "C",
          {"N" + spatial_dims + "C", "NC" + spatial_dims}};
}

inline bool IsChannelsLast(const OpLowering& op) {
  return !op.HasAttribute("data_format") || op.GetString("data_format").ends_with('C');
}

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_TENSORFLOW_GRAPH_H_
