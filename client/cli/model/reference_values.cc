#include "client/cli/model/reference_values.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "client/cli/graph/tensor_values.h"

namespace verifyop::cli {
namespace {

constexpr size_t kMaxComputedBytes = size_t{1} << 30;

// Returns the outputs of `node` whose quantization is declared, without values. The server needs
// their dtype and quantization to compute them.
TensorMap DeclareQuantizedOutputs(const Graph& graph, const GraphNode& node) {
  TensorMap outputs;
  for (const std::string& name : node.outputs) {
    const auto declared = graph.declared.find(name);
    if (declared == graph.declared.end() || !declared->second.quantization) continue;
    Shape shape = declared->second.shape.value_or(Shape());
    std::ranges::replace(shape, TensorInfo::kDynamic, 1);
    (outputs[name] = Tensor::ShapeOnly(std::move(shape))).dtype = *declared->second.dtype;
  }
  return outputs;
}

}  // namespace

absl::StatusOr<Tensor> ConvertToDType(const Tensor& tensor, DType dtype) {
  if (tensor.dtype == dtype) return tensor;
  if (IsComplex(tensor.dtype) || IsComplex(dtype))
    return InvalidArgumentError("cannot convert ", Name(tensor.dtype), " to ", Name(dtype));
  const std::vector<double> values = ReadElements(tensor);
  if (IsInteger(dtype)) {
    const double value_count = std::ldexp(1.0, GetBitWidth(dtype));
    const double lowest = IsSignedInteger(dtype) ? -value_count / 2 : 0;
    for (const double value : values) {
      if (!(value >= lowest && value < lowest + value_count))
        return InvalidArgumentError(Name(dtype), " cannot hold the value ", value);
    }
  }
  return MakeTensorFromValues(values, dtype, tensor.shape);
}

absl::StatusOr<Tensor> ReferenceValues::GetOrCompute(const std::string& tensor) {
  const auto producer = checker_.graph().producers.find(tensor);
  if (!values_.contains(tensor) && producer != checker_.graph().producers.end()) {
    ABSL_RETURN_IF_ERROR(ComputeNodeOutputs(producer->second));
  }
  if (const auto value = values_.find(tensor); value != values_.end()) return value->second;
  return UnimplementedError(QuoteName(tensor), " has no reference");
}

absl::Status ReferenceValues::ComputeNodeOutputs(size_t node) {
  const Graph& graph = checker_.graph();
  ABSL_RETURN_IF_ERROR(graph.nodes[node].unsupported);
  SubgraphCheck query =
      checker_.PrepareCheck({values_}, {node}, DeclareQuantizedOutputs(graph, graph.nodes[node]));
  checker_.SendCheck(query,
                     {.want_references = true, .purpose = Purpose::kReplay, .omit_findings = true});
  const Result& result = query.result;
  if (result.verdict == Verdict::kError)
    return result.unsupported ? UnimplementedError(result.error) : absl::UnknownError(result.error);
  const std::vector<std::string>& names = graph.nodes[node].outputs;
  for (size_t i = 0; i < std::min(names.size(), result.outputs.size()); ++i) {
    const Output& output = result.outputs[i];
    if (names[i].empty() || !HasValues(output.cpu) || values_.contains(names[i])) continue;
    // The server widens the dtypes that are narrower than f32 or i8.
    ABSL_ASSIGN_OR_RETURN(Tensor value, ConvertToDType(output.cpu, output.dtype));
    computed_byte_count_ += value.bytes;
    types_[names[i]] = {value.dtype, value.shape};
    values_[names[i]] = std::move(value);
  }
  return absl::OkStatus();
}

void ReferenceValues::SetGiven(const std::string& tensor, const absl::StatusOr<Tensor>& value) {
  values_.emplace(tensor, value);
}

void ReferenceValues::ReleaseIfOverLimit(const std::string& tensor) {
  if (computed_byte_count_ <= kMaxComputedBytes || !types_.contains(tensor)) return;
  if (const auto entry = values_.extract(tensor)) computed_byte_count_ -= entry.mapped()->bytes;
}

const ReferenceValues::TensorType* ReferenceValues::FindType(const std::string& tensor) const {
  const auto type = types_.find(tensor);
  return type == types_.end() ? nullptr : &type->second;
}

}  // namespace verifyop::cli
