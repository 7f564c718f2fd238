// The types of a dialect's operator table: operators, their inputs and their attributes.

#ifndef VERIFYOP_SERVER_DIALECTS_TABLE_H_
#define VERIFYOP_SERVER_DIALECTS_TABLE_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/program/program.h"
#include "server/dialects/op_spec.h"
#include "tensor/op_role.h"

namespace verifyop::core {

enum class AttributeType : uint8_t {
  kInt,
  kAxis,  // An int that selects an axis. Diagnosis also tries the other axes.
  kInts,  // A single int applies to every axis; see OpLowering::ResolvePerAxis.
  kFloat,
  kFloats,
  kFlag,
  kString,
  kTensor,
  kIgnored,  // Accepted, but has no effect on the result.
  kStrings,  // A JSON list of names.
};

std::string_view Name(AttributeType type);

// Pass kRequired instead of a default value to make an attribute required.
struct RequiredTag {};
inline constexpr RequiredTag kRequired;

struct AttributeDef {
  AttributeDef(std::string name, AttributeType type, Attribute default_value = {},
               std::vector<std::string> choices = {});
  AttributeDef(std::string name, AttributeType type, RequiredTag required,
               std::vector<std::string> choices = {});

  // Converts `value` to this attribute's type, for example 1 to a flag or 2.0 to an int.
  absl::StatusOr<Attribute> CoerceValue(const Attribute& value) const;

  std::string name;
  AttributeType type;
  Attribute default_value;  // std::monostate if the attribute has no default.
  bool required = false;
  // The accepted string values, for any `type`. If empty, a kString accepts any string.
  std::vector<std::string> choices;
};

using AttributeDefs = std::vector<AttributeDef>;

// Concatenates attribute lists, so that operators can share them.
AttributeDefs operator+(AttributeDefs a, const AttributeDefs& b);

// An operator's output values. Implicitly constructible from a single value.
struct OpOutputs {
  OpOutputs(Value output) : values{std::move(output)} {}                 // NOLINT(*-explicit-*)
  OpOutputs(std::vector<Value> outputs) : values(std::move(outputs)) {}  // NOLINT(*-explicit-*)

  std::vector<Value> values;
};

class OpLowering;
using LoweringResult = absl::StatusOr<OpOutputs>;

struct OpDef {
  std::string name;
  // In order. "B?" is optional, and "inputs..." takes one or more.
  std::vector<std::string> inputs;
  AttributeDefs attributes;
  std::function<LoweringResult(OpLowering&)> lower;
  // The row applies from this opset until that of the next row with the same name.
  int since_opset = 0;
  // Whether `lower` handles quantized tensors. If not, they are rejected.
  bool supports_quantization = false;
  // The indices of the inputs whose shape or dtype the result depends on, but not their values.
  std::vector<int> shape_only_inputs;
  OpRole role = OpRole::kNone;
  // Whether `lower` handles complex inputs; see steps/complex.h.
  bool supports_complex = false;

  // Returns the name of input `index` without its "?" or "..." suffix.
  std::string_view GetInputName(size_t index) const;
};

// Each returns `row` with the field of that name set.
OpDef WithShapeOnlyInputs(std::vector<int> indices, OpDef row);
OpDef WithRole(OpRole role, OpDef row);
// Returns `row` with `supports_complex` set.
OpDef WithComplexInputs(OpDef row);

using OpTable = std::vector<OpDef>;

OpTable operator+(OpTable a, const OpTable& b);
// Appends `attributes` to every row of `table`.
OpTable WithAttributes(OpTable table, const AttributeDefs& attributes);

struct Dialect {
  std::string name;
  OpTable ops;
  int max_opset = 0;  // 0 if it has no opsets.
  // Whether a one-element int list applies to every axis, as a single int does.
  bool broadcasts_single_element_lists = false;
  // Whether leading axes of size 1 are insignificant, as in ggml.
  bool ignores_leading_unit_axes = false;
  // Whether the runtime returns a scalar output with the shape [1], as Core ML does.
  bool returns_scalars_as_vectors = false;
  // Whether the framework guarantees that max, clamp and similar operators propagate NaN.
  bool propagates_nan = false;
  // Whether an operator that reads only quantized values quantizes its outputs, with the parameters
  // of the output tensors.
  bool quantizes_outputs = false;
  // Returns the names of the rows that may implement the operator `name`, in order of preference.
  // Null if an operator has only the name of its row.
  absl::StatusOr<std::vector<std::string>> (*list_row_names)(std::string_view name) = nullptr;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_TABLE_H_
