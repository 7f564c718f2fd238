// Helpers shared by the Keras layers. A layer's attributes are its get_config(), in Keras 2 or 3.
// Its inputs are the call arguments, followed by its weights in get_weights() order.

#ifndef VERIFYOP_SERVER_DIALECTS_KERAS_LAYERS_H_
#define VERIFYOP_SERVER_DIALECTS_KERAS_LAYERS_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Adds the config entries that every layer has (name, dtype, ...) to `table` as ignored attributes.
OpTable WithCommonLayerAttributes(OpTable table);
// Defines the ignored initializer, regularizer and constraint attributes of each of `weights`.
AttributeDefs MakeTrainingAttributes(const std::vector<std::string_view>& weights);

AttributeDef MakeKerasDataFormatAttribute();
// Defines `quantization_config`, which must be None.
AttributeDef MakeQuantizationConfigAttribute();

// Tests the attribute `keras_version`, which callers add to a config where the versions differ.
bool IsKeras2(const OpLowering& op);

// Adds the attributes `activation` and `keras_version`, and applies the activation to the output.
OpDef WithKerasActivation(OpDef op_def);

// Checks that the attribute `name`, if set, equals the `expected` sizes from the weight shapes.
absl::Status CheckMatchesWeights(OpLowering& op, std::string_view name, const Ints& expected);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_KERAS_LAYERS_H_
