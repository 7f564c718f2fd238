// Lowers one operator to steps of a program.

#ifndef VERIFYOP_SERVER_DIALECTS_LOWERING_H_
#define VERIFYOP_SERVER_DIALECTS_LOWERING_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/ops/rounding.h"
#include "engines/program/program.h"
#include "server/dialects/op_spec.h"
#include "server/dialects/table.h"

namespace verifyop::core {

// One interpretation of a spec whose meaning the framework leaves ambiguous.
struct SpecInterpretation {
  std::string description;    // "crops the centre"
  std::string explicit_spec;  // An unambiguous equivalent spec; empty if none exists.
};

struct SpecAmbiguity {
  std::string reason;
  std::vector<SpecInterpretation> interpretations;
};

// The inputs to lowering other than the OpSpec.
struct LoweringContext {
  std::vector<Value> inputs;
  std::vector<Quantization> input_quantization;  // One per input.
  // One entry per output that the caller lists: its dtype, if a tensor was sent, and its
  // quantization. Used by operators whose output type is configured on the tensor.
  std::vector<std::optional<DType>> output_dtypes;
  std::vector<Quantization> output_quantization;
  int interpretation_index = 0;  // Used only if the spec is ambiguous.
  // Whether earlier nodes computed the first input, so that a device may fuse this one with them.
  bool fused = false;
  // For each input, the earlier node that computed it, or null. May be empty.
  std::vector<const OpSpec*> input_producers;
  // Evaluates a parameter input that earlier nodes compute. Returns an absent tensor if it cannot.
  std::function<Tensor(const Value&)> evaluate;
  // Whether the request is not admitted yet, so that ReadData() must not read a large tensor.
  bool defers_data = false;
  // An operator that has valid results of several shapes selects one by these two.
  std::optional<Precision> precision;
  std::vector<Tensor> device_outputs;
};

struct LoweredOp {
  const Dialect* dialect = nullptr;
  const OpDef* def = nullptr;
  OpSpec spec;  // With the opset and defaults filled in.
  Attributes derived;
  std::optional<SpecAmbiguity> ambiguity;
  std::vector<int> parameter_inputs;  // Indices of the inputs whose values lowering read.
  std::vector<Value> outputs;
  // Whether ReadData() gave no values. The steps then only bound the cost, and must not run.
  bool is_provisional = false;
};

// Appends the operator's steps to `program`. Error messages start with the dialect and operator.
absl::StatusOr<LoweredOp> LowerOp(const OpSpec& spec, const LoweringContext& context,
                                  Program& program);

// Gives OpDef::lower access to the operator's inputs and attributes, and appends its steps. The
// attributes already have their declared types, and the required inputs are present.
class OpLowering {
 public:
  OpLowering(const LoweringContext& context, Program& program, LoweredOp& result)
      : context_(context), program_(program), result_(result) {}

  const LoweringContext& context() const { return context_; }
  // Returns a lowering of the same operator on the inputs of `context`, such as dequantized ones.
  OpLowering WithContext(const LoweringContext& context) const {
    return {context, program_, result_};
  }
  const Program& program() const { return program_; }
  // Returns a lowering of the same operator that appends its steps to `program`.
  OpLowering WithProgram(Program& program) const { return {context_, program, result_}; }
  int opset() const { return result_.spec.opset; }
  NanRule nan_rule() const {
    return result_.dialect->propagates_nan ? NanRule::kPropagates : NanRule::kUnspecified;
  }
  // Whether the caller lists output `index`. Optional outputs are computed only if listed.
  bool IsOutputRequested(size_t index) const { return index < context_.output_dtypes.size(); }

  // Returns an absent tensor if the device did not send output `index`.
  const Tensor& GetDeviceOutput(size_t index) const;

  // Returns an absent value if input `index` was skipped or omitted.
  const Value& input(size_t index) const;
  // Formats an input for an error message: "inputs[1] (W) of shape [8,3,3,3]".
  std::string DescribeInput(size_t index) const;
  // Read the values of a parameter input, such as a shape.
  absl::StatusOr<Floats> ReadInputFloats(size_t index);
  absl::StatusOr<Ints> ReadInputInts(size_t index);
  // Read a parameter input that must have exactly one element.
  absl::StatusOr<double> ReadInputFloat(size_t index);
  absl::StatusOr<int64_t> ReadInputInt(size_t index);
  // Reads a value of any size that determines an output's shape. Returns an absent tensor if it is
  // not available yet; the caller must then assume the largest shape.
  absl::StatusOr<Tensor> ReadData(const Value& value);

  // The getters below require a present attribute: defaulted, required, or HasAttribute().
  bool HasAttribute(std::string_view name) const { return result_.spec.attributes.contains(name); }
  const Attribute& GetAttribute(std::string_view name) const {
    return result_.spec.attributes.find(name)->second;
  }
  int64_t GetInt(std::string_view name) const { return std::get<int64_t>(GetAttribute(name)); }
  double GetFloat(std::string_view name) const { return std::get<double>(GetAttribute(name)); }
  bool GetFlag(std::string_view name) const { return std::get<bool>(GetAttribute(name)); }
  const std::string& GetString(std::string_view name) const {
    return std::get<std::string>(GetAttribute(name));
  }
  Ints GetIntList(std::string_view name) const;
  std::vector<std::string> GetStringList(std::string_view name) const;
  // Whether attribute `name` is present and equals the string `choice`.
  bool AttributeEquals(std::string_view name, std::string_view choice) const;

  // Return one int, or exactly `count` ints, in [min_value, 2^40], so that sums of sizes cannot
  // overflow. ResolvePerAxis() repeats a single int, and stores the full list in the spec.
  absl::StatusOr<int64_t> GetSize(std::string_view name, int64_t min_value) const;
  absl::StatusOr<Ints> ResolvePerAxis(std::string_view name, size_t count, int64_t min_value);
  // Returns attribute `name` as an axis in [0, rank). A negative value counts from the end.
  absl::StatusOr<int64_t> GetAxis(std::string_view name, int64_t rank) const;
  // Returns INVALID_ARGUMENT with a message such as "attributes.strides is [0]: <reason>".
  absl::Status InvalidAttributeError(std::string_view name, std::string_view reason) const;

  // Appends `primitive` to the program. `dtype` defaults to that of the first input.
  absl::StatusOr<Value> AddStep(absl::StatusOr<PrimitivePtr> primitive,
                                const std::vector<Value>& inputs,
                                std::optional<DType> dtype = std::nullopt);
  // Appends the steps of the same dialect's operator `name`, at the newest opset, and returns its
  // outputs. Without `attributes`, it gets those of this operator's attributes that it declares.
  absl::StatusOr<std::vector<Value>> AddOp(std::string_view name, std::vector<Value> inputs,
                                           const std::optional<Attributes>& attributes = {});
  Value AddConstant(Tensor tensor, Tolerance uncertainty = {}) {
    return program_.AddInput(std::move(tensor), uncertainty);
  }
  // Declares that the framework rounds the factors of all later steps to `format`.
  void SetFactorFormat(const FloatFormat& format) { factor_format_ = format; }
  // Likewise, for their running sums.
  void SetSumFormat(const FloatFormat& format) { sum_format_ = format; }

  // Records a value derived from the spec, such as resolved pads, for the report.
  void SetDerivedAttribute(std::string name, Attribute value);
  // Declares that the spec has several valid interpretations, and returns the index of the one to
  // lower. The first must be the most literal.
  size_t SelectInterpretation(SpecAmbiguity ambiguity);

 private:
  const LoweringContext& context_;
  Program& program_;
  LoweredOp& result_;
  std::optional<FloatFormat> factor_format_;
  std::optional<FloatFormat> sum_format_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_LOWERING_H_
