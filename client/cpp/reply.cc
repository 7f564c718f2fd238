#include "client/cpp/reply.h"

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace verifyop::client {
namespace {

using SharedReply = std::shared_ptr<const v1::VerifyOpResponse>;

template <typename Repeated>
auto ToVector(const Repeated& values) {
  return std::vector<typename Repeated::value_type>(values.begin(), values.end());
}

// Maps unknown verdicts, such as those of a newer server, to kInconclusive so that they cannot
// pass.
Verdict Decode(v1::Verdict verdict) {
  const bool is_known = v1::Verdict_IsValid(verdict) && verdict != v1::VERDICT_UNSPECIFIED;
  return is_known ? static_cast<Verdict>(verdict) : Verdict::kInconclusive;
}

Finding Decode(const v1::Finding& wire) {
  constexpr std::string_view kPrefix = "FINDING_KIND_";
  const std::string name(v1::FindingKind_Name(wire.kind()));
  return {.kind = name.empty() ? "OTHER" : name.substr(kPrefix.size()),
          .summary = wire.summary(),
          .next_step = wire.next_step(),
          .output = wire.output()};
}

SourceComparison Decode(const v1::SourceComparison& wire) {
  SourceComparison comparison = {.verdict = Decode(wire.verdict()),
                                 .summary = wire.summary(),
                                 .device_diverges = wire.device_diverges()};
  for (const v1::Finding& finding : wire.findings()) comparison.findings.push_back(Decode(finding));
  return comparison;
}

Attribute Decode(const v1::Attribute& wire) {
  if (wire.has_int_value()) return wire.int_value();
  if (wire.has_float_value()) return wire.float_value();
  if (wire.has_bool_value()) return wire.bool_value();
  if (wire.has_string_value()) return wire.string_value();
  if (wire.has_ints()) return ToVector(wire.ints().values());
  if (wire.has_floats()) return ToVector(wire.floats().values());
  return {};
}

Diff Decode(const v1::Diff& wire) {
  Diff diff = {.elements = wire.elements(),
               .outside_allowance = wire.outside_allowance(),
               .nan_disagreements = wire.nan_disagreements(),
               .infinity_disagreements = wire.infinity_disagreements(),
               .max_abs_error = wire.max_abs_error(),
               .max_error_over_allowance = wire.max_error_over_allowance(),
               .nmse = wire.nmse(),
               .cosine = wire.cosine(),
               .snr_db = wire.snr_db(),
               .rmse = wire.rmse(),
               .overflowed_elements = wire.overflowed_elements()};
  for (const v1::ElementDiff& element : wire.worst()) {
    diff.worst.push_back(
        {ToVector(element.index()), element.actual(), element.expected(), element.allowed()});
  }
  return diff;
}

Picture Decode(const v1::Picture& wire) {
  Picture picture = {.rows = wire.rows(),
                     .columns = wire.columns(),
                     .first_column_axis = wire.first_column_axis(),
                     .signal = wire.signal(),
                     .reference = ToVector(wire.reference()),
                     .actual = ToVector(wire.actual()),
                     .error_over_allowance = ToVector(wire.error_over_allowance()),
                     .histogram = ToVector(wire.histogram()),
                     .histogram_edges = ToVector(wire.histogram_edges()),
                     .plane_index = ToVector(wire.plane_index())};
  for (const v1::Picture& plane : wire.planes()) picture.planes.push_back(Decode(plane));
  return picture;
}

Prediction Decode(const v1::Prediction& wire) {
  const auto get_if = [](bool is_set, double value) {
    return is_set ? std::optional(value) : std::nullopt;
  };
  Prediction prediction;
  for (const v1::TensorPrediction& tensor : wire.tensors()) {
    prediction.tensors.push_back(
        {tensor.relative_error(), tensor.max_relative_error(),
         get_if(tensor.has_device_relative_error(), tensor.device_relative_error())});
  }
  for (const v1::NodePrediction& node : wire.nodes()) {
    prediction.nodes.push_back({get_if(node.has_accumulated_error(), node.accumulated_error()),
                                node.own_error(), node.overflow_peak(), node.flush_error(),
                                get_if(node.has_output_error(), node.output_error())});
  }
  if (wire.has_mixed_precision()) {
    const v1::MixedPrecision& mixed = wire.mixed_precision();
    prediction.mixed_precision = {ToVector(mixed.f32_nodes()), mixed.relative_error(),
                                  mixed.operation_fraction()};
  }
  return prediction;
}

Output Decode(const v1::OutputResult& wire, const SharedReply& owner) {
  Output output = {.verdict = Decode(wire.verdict()),
                   .reason = wire.reason(),
                   .by_tolerance = wire.rule() == v1::RULE_TOLERANCE,
                   .shape = ToVector(wire.shape()),
                   .cpu = client::Decode(wire.cpu(), owner),
                   .gpu = client::Decode(wire.gpu(), owner)};
  if (wire.dtype() != 0 && v1::DataType_IsValid(wire.dtype()))
    output.dtype = static_cast<DType>(wire.dtype());
  if (wire.has_device_vs_reference()) output.diff = Decode(wire.device_vs_reference());
  if (wire.has_gpu_vs_cpu()) output.gpu_vs_cpu = Decode(wire.gpu_vs_cpu());
  if (wire.has_picture()) output.picture = Decode(wire.picture());
  if (wire.has_detection_limit()) output.detection_limit = wire.detection_limit();
  for (const int value : wire.fitting_approximations()) {
    if (value != 0 && v1::Approximation_IsValid(value))
      output.fitting_approximations.insert(static_cast<Approximation>(value));
  }
  return output;
}

EngineReport Decode(const v1::EngineReport& wire) {
  return {.computed = wire.status() == v1::ENGINE_STATUS_COMPUTED,
          .disagrees = wire.disagrees(),
          .computed_by = wire.computed_by(),
          .detail = wire.detail()};
}

OpInfo Decode(const v1::OpInfo& wire) {
  OpInfo op = {.dialect = wire.dialect(),
               .name = wire.op(),
               .inputs = ToVector(wire.inputs()),
               .since_opset = wire.since_opset(),
               .engines = ToVector(wire.engines()),
               .shape_only_inputs = ToVector(wire.shape_only_inputs())};
  if (v1::OpRole_IsValid(wire.role())) op.role = static_cast<OpRole>(wire.role());
  for (const v1::AttributeInfo& attribute : wire.attributes()) {
    op.attributes.push_back({attribute.name(), attribute.type(), attribute.default_value(),
                             attribute.required(), ToVector(attribute.choices())});
  }
  return op;
}

}  // namespace

Tensor Decode(const v1::Tensor& wire, const std::shared_ptr<const void>& owner) {
  if (!wire.has_data() || wire.dtype() == 0 || !v1::DataType_IsValid(wire.dtype())) return {};
  Tensor tensor(static_cast<DType>(wire.dtype()), wire.data().data(), wire.data().size(),
                ToVector(wire.shape()));
  tensor.owner = owner;
  return TensorProblem(tensor) ? Tensor() : tensor;
}

Op Decode(const v1::OpSpec& wire) {
  Op op = {.dialect = wire.dialect(), .name = wire.op(), .opset = wire.opset()};
  for (const auto& [name, attribute] : wire.attributes()) op.attributes[name] = Decode(attribute);
  return op;
}

Result Decode(const SharedReply& reply) {
  Result result = {.verdict = Decode(reply->verdict()),
                   .cpu = Decode(reply->cpu()),
                   .gpu = Decode(reply->gpu()),
                   .request_id = reply->request_id(),
                   .reply = reply,
                   .detail_lines = ToVector(reply->detail_lines())};
  if (v1::Precision_IsValid(reply->precision())) {
    result.precision = static_cast<Precision>(reply->precision());
  }
  for (const v1::Finding& finding : reply->findings()) result.findings.push_back(Decode(finding));
  for (const v1::OutputResult& output : reply->outputs()) {
    result.outputs.push_back(Decode(output, reply));
  }
  for (const v1::SourceComparison& comparison : reply->source_comparisons()) {
    result.source_comparisons.push_back(Decode(comparison));
  }
  if (reply->has_prediction()) result.prediction = Decode(reply->prediction());
  return result;
}

OpList Decode(const v1::ListOpsResponse& reply) {
  OpList list = {.has_roles = reply.has_roles()};
  for (const v1::OpInfo& op : reply.ops()) list.ops.push_back(Decode(op));
  return list;
}

}  // namespace verifyop::client
