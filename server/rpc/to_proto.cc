#include "server/rpc/to_proto.h"

#include <string>
#include <variant>

#include "absl/functional/overload.h"
#include "server/report/detail_lines.h"

namespace verifyop::server {
namespace {

template <typename Values, typename Field>
void AssignRepeatedField(const Values& values, Field* field) {
  field->Assign(values.begin(), values.end());
}

void Encode(const core::Tensor& tensor, v1::Tensor& proto,
            std::vector<core::Tensor>* streamed_tensors) {
  proto.set_dtype(static_cast<v1::DataType>(tensor.dtype()));
  AssignRepeatedField(tensor.shape(), proto.mutable_shape());
  if (streamed_tensors != nullptr) {
    proto.set_streamed_bytes(tensor.bytes());
    streamed_tensors->push_back(tensor);
  } else if (tensor.has_values()) {
    const core::Tensor stored = tensor.ConvertTo(tensor.dtype());
    const auto* bytes = static_cast<const char*>(stored.data());
    proto.mutable_data()->assign(bytes, bytes + stored.bytes());
  }
}

void Encode(const core::Attributes& attributes,
            google::protobuf::Map<std::string, v1::Attribute>& protos) {
  for (const auto& [name, attribute] : attributes) {
    v1::Attribute& proto = protos[name];
    std::visit(
        absl::Overload{
            [](std::monostate) {},
            [&](int64_t value) { proto.set_int_value(value); },
            [&](double value) { proto.set_float_value(value); },
            [&](bool value) { proto.set_bool_value(value); },
            [&](const std::string& value) { proto.set_string_value(value); },
            [&](const core::Ints& list) {
              AssignRepeatedField(list, proto.mutable_ints()->mutable_values());
            },
            [&](const core::Floats& list) {
              AssignRepeatedField(list, proto.mutable_floats()->mutable_values());
            },
            [&](const core::Tensor& value) { Encode(value, *proto.mutable_tensor(), nullptr); },
            [&](const core::JsonAttribute& value) { proto.set_json(value.text); },
        },
        attribute);
  }
}

void Encode(const core::Diff& diff, v1::Diff& proto) {
  proto.set_elements(diff.elements);
  proto.set_outside_allowance(diff.outside_allowance);
  proto.set_nan_disagreements(diff.nan_disagreements);
  proto.set_infinity_disagreements(diff.infinity_disagreements);
  proto.set_overflowed_elements(diff.overflowed_elements);
  proto.set_max_abs_error(diff.max_abs_error);
  proto.set_mean_abs_error(diff.mean_abs_error);
  proto.set_max_rel_error(diff.max_rel_error);
  proto.set_max_ulp(diff.max_ulp);
  proto.set_rmse(diff.rmse);
  proto.set_nmse(diff.nmse);
  proto.set_cosine(diff.cosine);
  proto.set_snr_db(diff.snr_db);
  proto.set_psnr_db(diff.psnr_db);
  proto.set_max_error_over_allowance(diff.max_error_over_allowance);
  for (const core::ElementDiff& element : diff.worst) {
    v1::ElementDiff& worst = *proto.add_worst();
    AssignRepeatedField(element.index, worst.mutable_index());
    worst.set_actual(element.actual);
    worst.set_expected(element.expected);
    worst.set_allowed(element.allowed);
  }
}

void Encode(const core::Picture& picture, v1::Picture& proto) {
  proto.set_rows(picture.rows);
  proto.set_columns(picture.columns);
  proto.set_first_column_axis(picture.first_column_axis);
  proto.set_signal(picture.signal);
  AssignRepeatedField(picture.reference, proto.mutable_reference());
  AssignRepeatedField(picture.actual, proto.mutable_actual());
  AssignRepeatedField(picture.error_over_allowance, proto.mutable_error_over_allowance());
  AssignRepeatedField(picture.histogram, proto.mutable_histogram());
  AssignRepeatedField(picture.histogram_edges, proto.mutable_histogram_edges());
  for (const core::Picture& plane : picture.planes) Encode(plane, *proto.add_planes());
  AssignRepeatedField(picture.plane_index, proto.mutable_plane_index());
}

void Encode(const Prediction& prediction, v1::Prediction& proto) {
  for (const TensorPrediction& tensor : prediction.tensors) {
    v1::TensorPrediction& entry = *proto.add_tensors();
    entry.set_relative_error(tensor.relative_error);
    entry.set_max_relative_error(tensor.max_relative_error);
    if (tensor.device_relative_error)
      entry.set_device_relative_error(*tensor.device_relative_error);
  }
  for (const NodePrediction& node : prediction.nodes) {
    v1::NodePrediction& entry = *proto.add_nodes();
    if (node.accumulated_error) entry.set_accumulated_error(*node.accumulated_error);
    entry.set_own_error(node.own_error);
    entry.set_overflow_peak(node.overflow_peak);
    entry.set_flush_error(node.flush_error);
    if (node.output_error) entry.set_output_error(*node.output_error);
  }
  if (!prediction.mixed_precision) return;
  v1::MixedPrecision& mixed = *proto.mutable_mixed_precision();
  AssignRepeatedField(prediction.mixed_precision->f32_nodes, mixed.mutable_f32_nodes());
  mixed.set_relative_error(prediction.mixed_precision->relative_error);
  mixed.set_operation_fraction(prediction.mixed_precision->operation_fraction);
}

void Encode(const core::OutputReport& output, v1::OutputResult& proto,
            std::vector<core::Tensor>* streamed_tensors) {
  proto.set_verdict(static_cast<v1::Verdict>(output.verdict));
  proto.set_reason(output.reason);
  proto.set_rule(static_cast<v1::Rule>(output.rule));
  AssignRepeatedField(output.shape, proto.mutable_shape());
  proto.set_dtype(static_cast<v1::DataType>(output.dtype));
  if (output.fitting_precision) {
    proto.set_fitting_precision(static_cast<v1::Precision>(*output.fitting_precision));
  }
  for (const Approximation approximation : output.fitting_approximations)
    proto.add_fitting_approximations(static_cast<v1::Approximation>(approximation));
  if (output.detection_limit) proto.set_detection_limit(*output.detection_limit);
  if (output.cpu.present()) Encode(output.cpu, *proto.mutable_cpu(), streamed_tensors);
  if (output.gpu.present()) Encode(output.gpu, *proto.mutable_gpu(), streamed_tensors);
  if (output.is_complex) {
    DeclareComplex(proto);
    if (proto.has_cpu()) DeclareComplex(*proto.mutable_cpu());
    if (proto.has_gpu()) DeclareComplex(*proto.mutable_gpu());
  }
  if (output.device_vs_reference) {
    Encode(*output.device_vs_reference, *proto.mutable_device_vs_reference());
  }
  if (output.device_vs_cpu) Encode(*output.device_vs_cpu, *proto.mutable_device_vs_cpu());
  if (output.device_vs_gpu) Encode(*output.device_vs_gpu, *proto.mutable_device_vs_gpu());
  if (output.gpu_vs_cpu) Encode(*output.gpu_vs_cpu, *proto.mutable_gpu_vs_cpu());
  if (output.picture) Encode(*output.picture, *proto.mutable_picture());
}

void Encode(const core::Finding& finding, v1::Finding& proto) {
  proto.set_kind(static_cast<v1::FindingKind>(finding.kind));
  proto.set_summary(finding.summary);
  Encode(finding.parameters, *proto.mutable_parameters());
  proto.set_next_step(finding.next_step);
  proto.set_output(finding.output);
}

void Encode(const core::SourceReport& report, v1::SourceComparison& proto) {
  const core::SourceComparison& comparison = report.comparison;
  proto.set_verdict(static_cast<v1::Verdict>(comparison.verdict));
  proto.set_summary(comparison.summary);
  for (const core::Finding& finding : report.findings) Encode(finding, *proto.add_findings());
  if (comparison.source_distance) proto.set_source_distance(*comparison.source_distance);
  if (comparison.device_distance) proto.set_device_distance(*comparison.device_distance);
  proto.set_device_diverges(comparison.device_diverges);
}

void Encode(const core::EngineReport& engine, v1::EngineReport& proto) {
  proto.set_status(static_cast<v1::EngineStatus>(engine.status));
  proto.set_computed_by(engine.computed_by);
  proto.set_detail(engine.detail);
  proto.set_audited_elements(engine.audited_elements);
  proto.set_disagrees(engine.disagrees);
}

void Encode(const core::ResolvedOp& resolved, v1::ResolvedOp& proto) {
  server::Encode(resolved.spec, *proto.mutable_spec());
  Encode(resolved.derived, *proto.mutable_derived());
  AssignRepeatedField(resolved.primitives, proto.mutable_primitives());
}

}  // namespace

void Encode(const core::Tensor& tensor, v1::Tensor& proto) {
  if (tensor.present()) Encode(tensor, proto, nullptr);
}

void Encode(const core::OpSpec& spec, v1::OpSpec& proto) {
  proto.set_dialect(spec.dialect);
  proto.set_op(spec.op);
  proto.set_opset(spec.opset);
  Encode(spec.attributes, *proto.mutable_attributes());
}

void Encode(const core::Report& report, v1::VerifyOpResponse& proto,
            std::vector<core::Tensor>* streamed_tensors) {
  proto.set_verdict(static_cast<v1::Verdict>(report.verdict));
  for (const core::Finding& finding : report.findings) Encode(finding, *proto.add_findings());
  for (const core::OutputReport& output : report.outputs) {
    Encode(output, *proto.add_outputs(), streamed_tensors);
  }
  proto.set_precision(static_cast<v1::Precision>(report.precision));
  Encode(report.resolved, *proto.mutable_resolved());
  Encode(report.cpu, *proto.mutable_cpu());
  Encode(report.gpu, *proto.mutable_gpu());
  proto.set_agreement(static_cast<v1::Agreement>(report.agreement));
  for (const core::SourceReport& source_report : report.source_reports)
    Encode(source_report, *proto.add_source_comparisons());
  if (report.prediction) Encode(*report.prediction, *proto.mutable_prediction());
  AssignRepeatedField(core::FormatDetailLines(report), proto.mutable_detail_lines());
}

void Encode(const core::OpInfo& op, v1::OpInfo& proto) {
  proto.set_dialect(op.dialect);
  proto.set_op(op.op);
  AssignRepeatedField(op.inputs, proto.mutable_inputs());
  for (const core::AttributeInfo& attribute : op.attributes) {
    v1::AttributeInfo& info = *proto.add_attributes();
    info.set_name(attribute.name);
    info.set_type(attribute.type);
    info.set_default_value(attribute.default_value);
    info.set_required(attribute.required);
    AssignRepeatedField(attribute.choices, info.mutable_choices());
  }
  proto.set_since_opset(op.since_opset);
  AssignRepeatedField(op.engines, proto.mutable_engines());
  AssignRepeatedField(op.shape_only_inputs, proto.mutable_shape_only_inputs());
  proto.set_role(static_cast<v1::OpRole>(op.role));
}

}  // namespace verifyop::server
