#include "server/rpc/from_proto.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "tensor/view.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop::server {
namespace {

using core::Tensor;
using ProtoTensors = google::protobuf::RepeatedPtrField<v1::Tensor>;

template <typename Number>
std::vector<Number> ToVector(const google::protobuf::RepeatedField<Number>& values) {
  return {values.begin(), values.end()};
}

absl::Status ValidateEnumValue(bool is_valid, int value, std::string_view field) {
  return is_valid ? absl::OkStatus()
                  : InvalidArgumentError(field, ": ", value, " is not one of the enum's values");
}

absl::StatusOr<core::Tolerance> DecodeTolerance(double absolute, double relative,
                                                std::string_view field) {
  if (std::isfinite(absolute) && std::isfinite(relative) && absolute >= 0 && relative >= 0) {
    return core::Tolerance{absolute, relative};
  }
  return InvalidArgumentError(field, ": the absolute part is ", absolute, " and the relative part ",
                              relative, "; both must be finite and not negative");
}

absl::StatusOr<Quantization> DecodeQuantization(const v1::Quantization& proto,
                                                const std::string& field) {
  ABSL_RETURN_IF_ERROR(ValidateEnumValue(v1::BlockFormat_IsValid(proto.block_format()),
                                         proto.block_format(), field + ".block_format"));
  if (!proto.zero_points().empty() && proto.zero_points_size() != proto.scales_size()) {
    return InvalidArgumentError(field, " has ", proto.scales_size(), " scales but ",
                                proto.zero_points_size(), " zero_points");
  }
  return Quantization{ToVector(proto.scales()), ToVector(proto.zero_points()), proto.axis(),
                      static_cast<BlockFormat>(proto.block_format()), proto.block_size()};
}

bool HasContent(const v1::Tensor& proto) {
  return proto.content_case() != v1::Tensor::CONTENT_NOT_SET;
}

absl::StatusOr<DType> DecodeDType(v1::DataType dtype, const std::string& field) {
  if (dtype == v1::DATA_TYPE_UNSPECIFIED) return InvalidArgumentError(field, ".dtype is not set");
  ABSL_RETURN_IF_ERROR(ValidateEnumValue(v1::DataType_IsValid(dtype), dtype, field + ".dtype"));
  return static_cast<DType>(dtype);
}

absl::Status DecodeIntermediates(const v1::VerifyOpRequest& proto, core::Request& request) {
  for (const v1::Intermediate& intermediate : proto.intermediates()) {
    const std::string field = absl::StrCat("intermediates[", request.intermediates.size(), "]");
    ABSL_ASSIGN_OR_RETURN(const DType dtype, DecodeDType(intermediate.dtype(), field));
    core::RequestTensor declared = {Tensor::MakePlaceholder(dtype, {})};
    ABSL_ASSIGN_OR_RETURN(declared.quantization,
                          DecodeQuantization(intermediate.quantization(), field + ".quantization"));
    if (intermediate.name().empty() ||
        !request.intermediates.emplace(intermediate.name(), std::move(declared)).second)
      return InvalidArgumentError(field, ".name is empty, or repeats a name");
  }
  return absl::OkStatus();
}

absl::StatusOr<SimulationOptions> DecodeSimulation(const v1::VerifyOpRequest& request,
                                                   size_t node_count) {
  // The reference's own rounding would decide a smaller goal.
  constexpr double kMinErrorGoal = 1e-5;
  if (request.expected().empty())
    return InvalidArgumentError("simulation is set, but expected lists no tensor");
  const v1::Simulation& proto = request.simulation();
  for (const uint32_t index : proto.f32_nodes()) {
    if (index >= node_count)
      return InvalidArgumentError("simulation.f32_nodes has ", index, ", but there are ",
                                  node_count, " nodes");
  }
  SimulationOptions options = {.f32_nodes = ToVector(proto.f32_nodes())};
  if (!proto.has_error_goal()) return options;
  if (!std::isfinite(proto.error_goal()) || proto.error_goal() < kMinErrorGoal)
    return InvalidArgumentError("simulation.error_goal is ", proto.error_goal(),
                                ", but must be finite and at least ", kMinErrorGoal);
  options.error_goal = proto.error_goal();
  return options;
}

absl::StatusOr<TensorView> DecodeLayout(const v1::Tensor& proto, const std::string& field) {
  ABSL_ASSIGN_OR_RETURN(const DType dtype, DecodeDType(proto.dtype(), field));
  TensorView view{dtype, ToVector(proto.shape()), ToVector(proto.strides()), proto.data().data(),
                  proto.has_streamed_bytes() ? proto.streamed_bytes() : proto.data().size()};
  if (const auto layout_error = LayoutProblem(view))
    return InvalidArgumentError(field, ": ", *layout_error);
  return view;
}

// Returns `view` with a complex dtype replaced by its parts, on a last axis of size 2.
absl::StatusOr<TensorView> ToRealView(TensorView view, const std::string& field) {
  if (!IsComplex(view.dtype)) return view;
  view.dtype = GetComponentDType(view.dtype);
  // The stride of an axis of size 1, or of an empty tensor, is arbitrary and may overflow.
  for (int64_t& stride : view.strides) stride = 2 * std::clamp<int64_t>(stride, 0, kMaxElements);
  if (!view.strides.empty()) view.strides.push_back(1);
  view.shape.push_back(2);
  if (IsValidShape(view.shape)) return view;
  return InvalidArgumentError(field, ": a complex tensor may have at most ", kMaxRank - 1,
                              " axes and 2^55 elements");
}

// An unspecified dtype becomes f64, which does not lower the default precision.
absl::StatusOr<Tensor> DecodeShapeOnlyOutput(const v1::Tensor& proto, const std::string& field) {
  ABSL_RETURN_IF_ERROR(
      ValidateEnumValue(v1::DataType_IsValid(proto.dtype()), proto.dtype(), field + ".dtype"));
  const bool has_dtype = proto.dtype() != v1::DATA_TYPE_UNSPECIFIED;
  const Shape shape = ToVector(proto.shape());
  if (!IsValidShape(shape)) {
    return InvalidArgumentError(field, ": ", LayoutProblem({.shape = shape}).value_or(""));
  }
  ABSL_ASSIGN_OR_RETURN(
      const TensorView view,
      ToRealView({has_dtype ? static_cast<DType>(proto.dtype()) : DType::kF64, shape}, field));
  return Tensor::MakePlaceholder(view.dtype, view.shape);
}

enum class TensorRole : uint8_t { kAttribute, kInput, kOutput };

class RequestDecoder {
 public:
  explicit RequestDecoder(std::span<const Tensor> streamed_buffers)
      : streamed_buffers_(streamed_buffers) {}

  absl::StatusOr<DecodedRequest> Run(const v1::VerifyOpRequest& proto) && {
    ABSL_RETURN_IF_ERROR(ValidateEnumValue(v1::Precision_IsValid(proto.precision()),
                                           proto.precision(), "precision"));
    ABSL_RETURN_IF_ERROR(
        ValidateEnumValue(v1::Purpose_IsValid(proto.purpose()), proto.purpose(), "purpose"));
    core::Request& request = decoded_.request;
    ABSL_ASSIGN_OR_RETURN(request,
                          proto.nodes().empty() ? DecodeSingleOp(proto) : DecodeSubgraph(proto));
    ABSL_ASSIGN_OR_RETURN(request.actual,
                          DecodeRequestTensors(proto.actual(), "actual", TensorRole::kOutput));
    if (proto.precision() != v1::PRECISION_UNSPECIFIED) {
      request.precision = static_cast<Precision>(proto.precision());
    }
    ABSL_ASSIGN_OR_RETURN(request.approximations, DecodeApproximations(proto.approximations()));
    if (proto.has_tolerance()) {
      const v1::Tolerance& tolerance = proto.tolerance();
      ABSL_ASSIGN_OR_RETURN(request.tolerance,
                            DecodeTolerance(tolerance.atol(), tolerance.rtol(), "tolerance"));
    }
    request.want_pictures = proto.want_pictures();
    request.omit_findings = proto.omit_findings();
    request.omit_references = proto.omit_references();
    if (proto.has_simulation()) {
      ABSL_ASSIGN_OR_RETURN(request.simulation, DecodeSimulation(proto, request.nodes.size()));
    }
    if (!proto.expected().empty()) {
      ABSL_RETURN_IF_ERROR(DecodeExpectedTensors(proto, request));
    }
    return std::move(decoded_);
  }

 private:
  absl::StatusOr<core::Request> DecodeSingleOp(const v1::VerifyOpRequest& proto) {
    if (!proto.input_names().empty())
      return InvalidArgumentError("input_names is set, but there are no nodes");
    if (!proto.intermediates().empty())
      return InvalidArgumentError("intermediates is set, but there are no nodes");
    ABSL_ASSIGN_OR_RETURN(core::OpSpec spec, DecodeOpSpec(proto.op()));
    ABSL_ASSIGN_OR_RETURN(std::vector inputs,
                          DecodeRequestTensors(proto.inputs(), "inputs", TensorRole::kInput));
    core::Request request = core::MakeOpRequest(std::move(spec), std::move(inputs));
    request.nodes[0].name = proto.node_name();
    return request;
  }

  absl::StatusOr<core::Request> DecodeSubgraph(const v1::VerifyOpRequest& proto) {
    if (proto.has_op()) return InvalidArgumentError("op and nodes are both set");
    if (!proto.node_name().empty()) return InvalidArgumentError("node_name and nodes are both set");
    if (proto.input_names_size() != proto.inputs_size()) {
      return InvalidArgumentError("input_names has ", proto.input_names_size(),
                                  " names, but inputs has ", proto.inputs_size(), " tensors");
    }
    core::Request request;
    for (const v1::Node& node : proto.nodes()) {
      absl::StatusOr<core::OpSpec> spec = DecodeOpSpec(node.op());
      if (!spec.ok())
        return InvalidArgumentError("nodes[", request.nodes.size(), "].", spec.status().message());
      request.nodes.push_back({*std::move(spec),
                               {node.inputs().begin(), node.inputs().end()},
                               {node.outputs().begin(), node.outputs().end()},
                               node.name()});
    }
    ABSL_ASSIGN_OR_RETURN(std::vector inputs,
                          DecodeRequestTensors(proto.inputs(), "inputs", TensorRole::kInput));
    for (int i = 0; i < proto.inputs_size(); ++i) {
      const std::string& name = proto.input_names(i);
      if (!inputs[i].tensor.present()) return InvalidArgumentError("inputs[", i, "] is empty");
      if (name.empty() || !request.inputs.emplace(name, std::move(inputs[i])).second)
        return InvalidArgumentError("input_names[", i, "] is empty, or repeats a name");
    }
    ABSL_RETURN_IF_ERROR(DecodeIntermediates(proto, request));
    return request;
  }

  absl::StatusOr<core::OpSpec> DecodeOpSpec(const v1::OpSpec& proto) {
    if (proto.dialect().empty()) return InvalidArgumentError("op.dialect is not set");
    if (proto.op().empty()) return InvalidArgumentError("op.op is not set");
    if (proto.opset() < 0) return InvalidArgumentError("op.opset: ", proto.opset(), " is negative");
    core::OpSpec spec{.dialect = proto.dialect(), .op = proto.op(), .opset = proto.opset()};
    for (const auto& [name, value] : proto.attributes()) {
      ABSL_ASSIGN_OR_RETURN(spec.attributes[name], DecodeAttribute(value, name));
    }
    return spec;
  }

  absl::StatusOr<core::Attribute> DecodeAttribute(const v1::Attribute& proto,
                                                  std::string_view name) {
    switch (proto.value_case()) {
      case v1::Attribute::kIntValue:
        return proto.int_value();
      case v1::Attribute::kFloatValue:
        return proto.float_value();
      case v1::Attribute::kBoolValue:
        return proto.bool_value();
      case v1::Attribute::kStringValue:
        return proto.string_value();
      case v1::Attribute::kInts:
        return ToVector(proto.ints().values());
      case v1::Attribute::kFloats:
        return ToVector(proto.floats().values());
      case v1::Attribute::kTensor:
        return DecodeTensor(proto.tensor(),
                            absl::StrCat("op.attributes[", core::QuoteForMessage(name), "]"),
                            TensorRole::kAttribute);
      case v1::Attribute::kJson:
        return core::JsonAttribute{proto.json()};
      case v1::Attribute::VALUE_NOT_SET:
        break;
    }
    return core::Attribute();
  }

  absl::StatusOr<std::vector<core::RequestTensor>> DecodeRequestTensors(const ProtoTensors& protos,
                                                                        std::string_view name,
                                                                        TensorRole role) {
    std::vector<core::RequestTensor> request_tensors(protos.size());
    for (int i = 0; i < protos.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(request_tensors[i],
                            DecodeRequestTensor(protos[i], absl::StrCat(name, "[", i, "]"), role));
    }
    return request_tensors;
  }

  absl::StatusOr<core::RequestTensor> DecodeRequestTensor(const v1::Tensor& proto,
                                                          const std::string& field,
                                                          TensorRole role) {
    core::RequestTensor decoded = {.flat = proto.flat()};
    if (proto.ByteSizeLong() == 0) return decoded;
    const v1::Uncertainty& uncertainty = proto.uncertainty();
    ABSL_ASSIGN_OR_RETURN(decoded.tensor, DecodeTensor(proto, field, role));
    decoded.is_complex = IsComplex(static_cast<DType>(proto.dtype()));
    if (decoded.tensor.stored() && !proto.strides().empty() && !decoded.is_complex) {
      ABSL_ASSIGN_OR_RETURN(const TensorView view, DecodeLayout(proto, field));
      if (!IsDense(view)) {
        decoded.view_buffer =
            Tensor::Borrow(view.dtype, {static_cast<int64_t>(view.bytes) / SizeOf(view.dtype)},
                           proto.has_streamed_bytes() && !streamed_buffers_.empty()
                               ? streamed_buffers_[decoded_.streamed.size() - 1].data()
                               : view.data);
        decoded.view_strides = view.strides;
      }
    }
    ABSL_ASSIGN_OR_RETURN(decoded.quantization,
                          DecodeQuantization(proto.quantization(), field + ".quantization"));
    ABSL_ASSIGN_OR_RETURN(
        decoded.uncertainty,
        DecodeTolerance(uncertainty.absolute(), uncertainty.relative(), field + ".uncertainty"));
    return decoded;
  }

  absl::Status DecodeExpectedTensors(const v1::VerifyOpRequest& proto, core::Request& request) {
    std::vector<core::ExpectedTensor> expected;
    for (const v1::ExpectedTensor& entry : proto.expected()) {
      const std::string field = absl::StrCat("expected[", expected.size(), "]");
      core::ExpectedTensor decoded = {entry.name(), entry.node_index(), entry.output_index()};
      ABSL_ASSIGN_OR_RETURN(decoded.source, DecodeRequestTensor(entry.source(), field + ".source",
                                                                TensorRole::kOutput));
      ABSL_ASSIGN_OR_RETURN(decoded.device, DecodeRequestTensor(entry.device(), field + ".device",
                                                                TensorRole::kOutput));
      expected.push_back(std::move(decoded));
    }
    request.conversion.quantized_model = proto.quantized_model();
    return core::SetExpectedTensors(std::move(expected), request);
  }

  absl::StatusOr<Tensor> DecodeTensor(const v1::Tensor& proto, const std::string& field,
                                      TensorRole role) {
    if (const int rank = std::max(proto.shape_size(), proto.strides_size()); rank > kMaxRank) {
      return InvalidArgumentError(field, " has ", rank, " axes; the maximum is ", kMaxRank);
    }
    if (role == TensorRole::kOutput && !HasContent(proto))
      return DecodeShapeOnlyOutput(proto, field);
    if (role != TensorRole::kOutput && proto.flat())
      return InvalidArgumentError(field, ": only outputs may be flat");
    if (role == TensorRole::kAttribute &&
        (proto.has_streamed_bytes() || proto.has_quantization() || proto.has_uncertainty())) {
      return InvalidArgumentError(
          field, ": an attribute takes no streamed_bytes, quantization or uncertainty");
    }
    ABSL_ASSIGN_OR_RETURN(TensorView view, DecodeLayout(proto, field));
    if (role == TensorRole::kAttribute && IsComplex(view.dtype))
      return UnimplementedError(field, ": an attribute cannot be complex");
    ABSL_ASSIGN_OR_RETURN(view, ToRealView(std::move(view), field));
    if (!view.strides.empty()) decoded_.strided_bytes += static_cast<double>(view.bytes);
    if (proto.has_streamed_bytes()) {
      decoded_.streamed.push_back({field, view.bytes});
      if (streamed_buffers_.empty()) return Tensor::MakePlaceholder(view.dtype, view.shape);
      view.data = streamed_buffers_[decoded_.streamed.size() - 1].data();
    }
    // A short std::string stores its bytes inline, so `view.data` may be misaligned.
    if (IsDense(view) && reinterpret_cast<uintptr_t>(view.data) % SizeOf(view.dtype) == 0) {
      return Tensor::Borrow(view.dtype, view.shape, view.data);
    }
    Tensor packed = Tensor::Allocate(view.dtype, view.shape);
    CopyDense(view, packed.mutable_data());
    return packed;
  }

  std::span<const Tensor> streamed_buffers_;
  DecodedRequest decoded_;
};

}  // namespace

absl::StatusOr<DecodedRequest> DecodeRequest(const v1::VerifyOpRequest& proto,
                                             std::span<const Tensor> streamed_buffers) {
  return RequestDecoder(streamed_buffers).Run(proto);
}

absl::StatusOr<ApproximationSet> DecodeApproximations(std::span<const int> values) {
  ApproximationSet approximations;
  for (const int value : values) {
    ABSL_RETURN_IF_ERROR(
        ValidateEnumValue(value != 0 && v1::Approximation_IsValid(value), value, "approximations"));
    approximations.insert(static_cast<Approximation>(value));
  }
  return approximations;
}

CheckOrigin GetCheckOrigin(const v1::VerifyOpRequest& proto) {
  const v1::Device& device = proto.device();
  const v1::Purpose purpose =
      proto.purpose() == v1::PURPOSE_UNSPECIFIED ? v1::PURPOSE_TEST : proto.purpose();
  return {{{"device", device.model()},
           {"os_version", device.os_version()},
           {"runtime", device.runtime()},
           {"runtime_version", device.runtime_version()},
           {"backend", device.backend()}},
          absl::AsciiStrToLower(absl::StripPrefix(v1::Purpose_Name(purpose), "PURPOSE_"))};
}

}  // namespace verifyop::server
