#include "server/verify/lower_nodes.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/complex.h"
#include "server/verify/parameters.h"

namespace verifyop::core {
namespace {

struct NamedValue {
  Value value;
  Quantization quantization;
  bool computed = false;  // Produced by arithmetic, not an input or a copy of one.
  const OpSpec* producer = nullptr;
};

absl::StatusOr<LoweringContext> MakeLoweringContext(
    const RequestNode& node, const std::map<std::string, NamedValue>& values_by_name,
    const std::vector<RequestTensor>& outputs) {
  LoweringContext context;
  for (const std::string& name : node.inputs) {
    const auto found = values_by_name.find(name);
    if (found == values_by_name.end() && !name.empty())
      return InvalidArgumentError("the tensor ", QuoteForMessage(name),
                                  " is neither given nor computed");
    const NamedValue input = found == values_by_name.end() ? NamedValue() : found->second;
    if (context.inputs.empty()) context.fused = input.computed;
    context.inputs.push_back(input.value);
    context.input_quantization.push_back(input.quantization);
    context.input_producers.push_back(input.producer);
  }
  for (const RequestTensor& output : outputs) {
    const DType dtype =
        output.is_complex ? GetComplexDType(output.tensor.dtype()) : output.tensor.dtype();
    context.output_dtypes.push_back(output.tensor.present() ? std::optional(dtype) : std::nullopt);
    context.output_quantization.push_back(output.quantization);
  }
  return context;
}

absl::Status ValidateIntermediateNames(const Request& request) {
  if (request.intermediates.empty()) return absl::OkStatus();
  std::set<std::string_view> names;
  for (const RequestNode& node : std::span(request.nodes).first(request.nodes.size() - 1))
    names.insert(node.outputs.begin(), node.outputs.end());
  for (const auto& [name, declared] : request.intermediates) {
    if (!names.contains(name))
      return InvalidArgumentError("intermediates lists ", QuoteForMessage(name),
                                  ", which is not an output of a node before the last");
    if (declared.quantization.present() && IsFloat(declared.tensor.dtype()))
      return InvalidArgumentError("intermediates gives ", QuoteForMessage(name),
                                  " a quantization and the float dtype ",
                                  Name(declared.tensor.dtype()));
  }
  return absl::OkStatus();
}

// Checks the outputs of `op`, which lowers a node before the last, against their declarations.
absl::Status ValidateIntermediateTypes(const RequestNode& node, const LoweringContext& context,
                                       const LoweredOp& op) {
  const auto is_float = [](const Value& input) { return input.present() && IsFloat(input.dtype); };
  const bool is_quantized =
      op.dialect->quantizes_outputs && op.def->role != OpRole::kDequantize &&
      std::ranges::any_of(context.input_quantization, &Quantization::present) &&
      std::ranges::none_of(context.inputs, is_float);
  for (size_t i = 0; i < std::min(node.outputs.size(), op.outputs.size()); ++i) {
    const std::optional<DType> declared = context.output_dtypes[i];
    const DType dtype = op.outputs[i].dtype;
    if (declared && declared != dtype) {
      return InvalidArgumentError("intermediates gives ", QuoteForMessage(node.outputs[i]),
                                  " the dtype ", Name(*declared), ", but the node gives ",
                                  Name(dtype));
    }
    // A float in its place would neither round nor saturate as the device's tensor does.
    if (!declared && is_quantized && IsFloat(dtype) && !node.outputs[i].empty()) {
      return InvalidArgumentError(
          "the inputs are quantized, so intermediates must give the dtype and quantization of ",
          QuoteForMessage(node.outputs[i]));
    }
  }
  return absl::OkStatus();
}

// Lowers nodes in order and tracks their outputs by name.
class NodeLowerer {
 public:
  NodeLowerer(const Request& request, int interpretation, bool defers_data, LoweredRequest& lowered)
      : request_(request),
        interpretation_(interpretation),
        defers_data_(defers_data),
        lowered_(lowered),
        parameter_evaluator_(lowered.program) {}

  absl::Status AddInputs() {
    for (const auto& [name, input] : request_.inputs) {
      Value value = lowered_.program.AddInput(input.tensor, input.uncertainty);
      if (input.is_complex) {
        ABSL_ASSIGN_OR_RETURN(value, ViewAsComplex(value));
      }
      values_by_name_[name] = {std::move(value), input.quantization};
    }
    return absl::OkStatus();
  }

  absl::Status LowerNode(const RequestNode& node) {
    const bool is_last = &node == &request_.nodes.back();
    std::vector<RequestTensor> outputs = is_last ? request_.actual : FindIntermediates(node);
    outputs.resize(std::max(outputs.size(), node.outputs.size()));
    ABSL_ASSIGN_OR_RETURN(LoweringContext context,
                          MakeLoweringContext(node, values_by_name_, outputs));
    context.interpretation_index = lowered_.ambiguity ? 0 : interpretation_;
    context.evaluate = [this](const Value& value) { return parameter_evaluator_.Evaluate(value); };
    context.defers_data = defers_data_;
    context.precision = request_.precision;
    if (is_last)
      std::ranges::transform(outputs, std::back_inserter(context.device_outputs),
                             &RequestTensor::tensor);
    const size_t first_step = lowered_.program.steps().size();
    ABSL_ASSIGN_OR_RETURN(LoweredOp op, LowerOp(node.spec, context, lowered_.program));
    if (!is_last) {
      ABSL_RETURN_IF_ERROR(ValidateIntermediateTypes(node, context, op));
    }
    if (!lowered_.ambiguity) lowered_.ambiguity = op.ambiguity;
    lowered_.is_provisional = lowered_.is_provisional || op.is_provisional;

    const bool has_compute_step = std::ranges::any_of(
        std::span(lowered_.program.steps()).subspan(first_step), [](const ProgramStep& step) {
          return step.primitive != nullptr && !step.primitive->is_copy();
        });
    ABSL_RETURN_IF_ERROR(RegisterOutputs(node, outputs, op, has_compute_step || context.fused));
    lowered_.step_nodes.resize(lowered_.program.steps().size(), lowered_.nodes.size());
    lowered_.nodes.push_back(std::move(op));
    return absl::OkStatus();
  }

 private:
  // Returns the declaration of each output of `node`, or an absent tensor for one that has none.
  std::vector<RequestTensor> FindIntermediates(const RequestNode& node) const {
    std::vector<RequestTensor> outputs;
    for (const std::string& name : node.outputs) {
      const auto found = request_.intermediates.find(name);
      outputs.push_back(found == request_.intermediates.end() ? RequestTensor() : found->second);
    }
    return outputs;
  }

  absl::Status RegisterOutputs(const RequestNode& node, const std::vector<RequestTensor>& declared,
                               const LoweredOp& op, bool computed) {
    for (size_t i = 0; i < std::min(node.outputs.size(), op.outputs.size()); ++i) {
      const std::string& name = node.outputs[i];
      if (!name.empty() && !values_by_name_
                                .emplace(name, NamedValue{op.outputs[i], declared[i].quantization,
                                                          computed, &node.spec})
                                .second)
        return InvalidArgumentError("the tensor ", QuoteForMessage(name),
                                    " is already given or computed");
    }
    return absl::OkStatus();
  }

  const Request& request_;
  int interpretation_;
  bool defers_data_;
  LoweredRequest& lowered_;
  ParameterEvaluator parameter_evaluator_;
  std::map<std::string, NamedValue> values_by_name_;
};

}  // namespace

absl::Status LowerNodes(const Request& request, int interpretation, bool defers_data,
                        LoweredRequest& lowered) {
  ABSL_RETURN_IF_ERROR(ValidateIntermediateNames(request));
  NodeLowerer lowerer(request, interpretation, defers_data, lowered);
  ABSL_RETURN_IF_ERROR(lowerer.AddInputs());
  for (size_t i = 0; i < request.nodes.size(); ++i) {
    const absl::Status status = lowerer.LowerNode(request.nodes[i]);
    if (status.ok()) continue;
    if (request.nodes.size() == 1) return status;
    return absl::Status(status.code(),
                        absl::StrCat(DescribeNode(request, i), ": ", status.message()));
  }
  return absl::OkStatus();
}

}  // namespace verifyop::core
