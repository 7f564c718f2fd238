#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <random>
#include <vector>

#include "absl/strings/strip.h"
#include "engines/tensor.h"
#include "server/catalog/catalog.h"
#include "tests/fuzz/fuzzing.h"
#include "tests/fuzz/stretches.h"
#include "tests/fuzz/sweep_fuzzing.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop::test {
namespace {

constexpr int64_t kMaxFuzzElements = 1024;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

const std::vector<core::OpInfo>& GetAllOps() {
  static const std::vector<core::OpInfo> ops = core::ListOps("", /*omit_engines=*/true).value();
  return ops;
}

// Mutates a request. Values are mostly small and plausible, so that most requests pass validation,
// and occasionally extreme.
class RequestMutator {
 public:
  RequestMutator(v1::VerifyOpRequest& request, uint64_t seed) : request_(request), random_(seed) {}

  void Mutate() {
    const auto op = std::ranges::find_if(GetAllOps(), [&](const core::OpInfo& info) {
      return info.dialect == request_.op().dialect() && info.op == request_.op().op();
    });
    if (op == GetAllOps().end() || request_.inputs().empty() || NextOneIn(8))
      return RegenerateRequest(PickElement(GetAllOps()));
    for (int64_t changes = NextInt(1, 3); changes > 0; --changes) ApplyMutation(*op);
  }

 private:
  int64_t NextInt(int64_t min_value, int64_t max_value) {
    return min_value + static_cast<int64_t>(random_() % (max_value - min_value + 1));
  }
  bool NextOneIn(int denominator) { return NextInt(1, denominator) == 1; }
  template <typename List = std::initializer_list<int64_t>>
  const List::value_type& PickElement(const List& list) {
    return *(list.begin() + NextInt(0, std::ssize(list) - 1));
  }

  int64_t NextIntegerValue() {
    if (!NextOneIn(12)) return NextOneIn(6) ? NextInt(-4, 9) : NextInt(0, 2) + NextInt(0, 1);
    return PickElement(
        {32, 65536, INT32_MAX, int64_t{1} << 32, int64_t{1} << 56, INT64_MAX, INT64_MIN});
  }
  double NextTypicalValue() { return static_cast<double>(NextInt(-3000, 3000)) / 1000; }
  double NextExtremeValue() {
    return PickElement(std::vector<double>{0.0, -0.0, 1, 100, 65504, 1e-7, 1e-40, 3e38, -1e30,
                                           1e300, kInfinity, -kInfinity, NAN});
  }
  double NextFloatValue() { return NextOneIn(6) ? NextExtremeValue() : NextTypicalValue(); }

  void RegenerateRequest(const core::OpInfo& op) {
    request_.Clear();
    request_.mutable_op()->set_dialect(op.dialect);
    request_.mutable_op()->set_op(op.op);
    request_.mutable_op()->set_opset(op.since_opset);
    Shape first(NextInt(1, 5));
    const int64_t size = NextInt(1, 4);
    for (int64_t& axis : first) axis = NextOneIn(4) ? NextInt(1, 6) : size;
    FillTensor(*request_.add_inputs(), DType::kF32, first);
    for (size_t i = 1; i < op.inputs.size(); ++i) {
      v1::Tensor& input = *request_.add_inputs();
      if (!op.inputs[i].ends_with('?') || NextOneIn(3)) FillFromFirstInput(input);
    }
    for (const core::AttributeInfo& attribute : op.attributes) {
      if (attribute.required) SetRandomAttribute(attribute);
    }
  }

  void ApplyMutation(const core::OpInfo& op) {
    v1::Tensor& input = *request_.mutable_inputs(NextInt(0, request_.inputs_size() - 1));
    const int64_t choice = NextInt(0, 19);
    if (choice < 6 && !op.attributes.empty()) return SetRandomAttribute(PickElement(op.attributes));
    if (choice < 10) return MutateShape(input);
    if (choice < 12) return FillFromFirstInput(input);
    if (choice < 14) return MutateDType(input);
    if (choice < 15) return MutateMetadata(input);
    if (choice < 16)
      return FillFromFirstInput(NextOneIn(2) ? *request_.add_inputs() : *request_.add_actual());
    if (choice < 17) return input.Clear();
    request_.set_precision(static_cast<v1::Precision>(NextInt(0, v1::Precision_MAX)));
    request_.set_want_pictures(NextOneIn(2));
    if (NextOneIn(8)) request_.mutable_tolerance()->set_atol(NextFloatValue());
  }

  void SetRandomAttribute(const core::AttributeInfo& info) {
    v1::Attribute& value = (*request_.mutable_op()->mutable_attributes())[info.name];
    value.Clear();
    const std::string& type = NextOneIn(16) ? PickElement(GetAttributeTypes()) : info.type;
    const int64_t rank = request_.inputs(0).shape_size();
    int64_t length =
        PickElement({1, rank - 2, rank - 2, 2 * (rank - 2), rank, 2 * rank, NextInt(0, 4)});
    if (type == "ints") {
      while (length-- > 0) value.mutable_ints()->add_values(NextIntegerValue());
    } else if (type == "floats") {
      while (length-- > 0) value.mutable_floats()->add_values(NextFloatValue());
    } else if (type == "float") {
      value.set_float_value(NextFloatValue());
    } else if (type == "flag") {
      value.set_bool_value(NextOneIn(2));
    } else if (type == "tensor") {
      FillFromFirstInput(*value.mutable_tensor());
    } else if (type == "string" || !info.choices.empty()) {
      value.set_string_value(info.choices.empty() ? "é" : PickElement(info.choices));
    } else if (type != "none") {
      value.set_int_value(NextIntegerValue());
    }
  }

  static const std::vector<std::string>& GetAttributeTypes() {
    static const std::vector<std::string> types = {"int",  "ints",   "float",  "floats",
                                                   "flag", "string", "tensor", "none"};
    return types;
  }

  // Fills `tensor` with the shape of inputs[0], or as a vector along one of its axes, a scalar or
  // an integer list.
  void FillFromFirstInput(v1::Tensor& tensor) {
    const Shape first = GetProtoShape(request_.inputs(0));
    const DType dtype = GetProtoDType(request_.inputs(0));
    const int64_t choice = NextInt(0, 7);
    if (choice < 4 || first.empty()) return FillTensor(tensor, dtype, first);
    if (choice < 6)
      return FillTensor(tensor, dtype, NextOneIn(4) ? Shape{} : Shape{PickElement(first)});
    FillTensor(tensor, NextOneIn(4) ? DType::kI32 : DType::kI64,
               {PickElement({1, 2, 1 * std::ssize(first), 2 * std::ssize(first)})});
  }

  void MutateShape(v1::Tensor& tensor) {
    Shape shape = GetProtoShape(tensor);
    if (shape.empty() || NextOneIn(8)) shape.push_back(1);
    shape[NextInt(0, std::ssize(shape) - 1)] = NextOneIn(3) ? NextInt(0, 34) : NextIntegerValue();
    if (NextOneIn(8)) shape.erase(shape.begin());
    FillTensor(tensor, GetProtoDType(tensor), shape);
  }

  // Changes the dtype of `chosen`, or of all inputs that have its dtype.
  void MutateDType(v1::Tensor& chosen) {
    const auto dtype = static_cast<DType>(NextInt(1, NextOneIn(2) ? 4 : v1::DataType_MAX));
    const v1::DataType old_dtype = chosen.dtype();
    const bool all = !NextOneIn(3);
    for (v1::Tensor& tensor : *request_.mutable_inputs()) {
      if (&tensor == &chosen || (all && tensor.dtype() == old_dtype)) {
        FillTensor(tensor, dtype, GetProtoShape(tensor));
      }
    }
  }

  void MutateMetadata(v1::Tensor& tensor) {
    const int64_t choice = NextInt(0, 5);
    if (choice == 0)
      return tensor.mutable_uncertainty()->set_relative(std::abs(NextFloatValue()) / 1e4);
    if (choice == 1) return tensor.set_streamed_bytes(tensor.data().size());
    if (choice == 2) {
      // Column-major.
      tensor.clear_strides();
      for (int64_t axis = 0, stride = 1; axis < tensor.shape_size(); ++axis) {
        tensor.add_strides(stride);
        stride =
            std::min(stride * std::clamp<int64_t>(tensor.shape(axis), 1, 64), kMaxFuzzElements);
      }
      return;
    }
    FillTensor(tensor, NextOneIn(2) ? DType::kI8 : DType::kU8, GetProtoShape(tensor));
    v1::Quantization& quantization = *tensor.mutable_quantization();
    if (choice == 3) return quantization.set_block_format(v1::BlockFormat(NextInt(1, 2)));
    quantization.set_axis(NextIntegerValue());
    for (int64_t count = NextOneIn(2) ? 1 : NextInt(1, 4); count > 0; --count) {
      quantization.add_scales(std::abs(NextFloatValue()));
      quantization.add_zero_points(NextIntegerValue());
    }
  }

  static Shape GetProtoShape(const v1::Tensor& tensor) {
    return {tensor.shape().begin(), tensor.shape().end()};
  }
  static DType GetProtoDType(const v1::Tensor& tensor) {
    return static_cast<DType>(std::clamp<int>(tensor.dtype(), 1, v1::DataType_MAX));
  }

  void FillTensor(v1::Tensor& tensor, DType dtype, const Shape& shape) {
    tensor.Clear();
    tensor.set_dtype(static_cast<v1::DataType>(dtype));
    tensor.mutable_shape()->Assign(shape.begin(), shape.end());
    if (!IsValidShape(shape) || ElementCount(shape) > kMaxFuzzElements) return;
    const bool allow_extremes = NextOneIn(6);
    const double scale = NextOneIn(8) ? NextExtremeValue() : 1;
    std::vector<double> values(ElementCount(shape) * (IsComplex(dtype) ? 2 : 1));
    dtype = GetComponentDType(dtype);
    for (double& value : values) {
      value = IsFloat(dtype) ? scale * (allow_extremes ? NextFloatValue() : NextTypicalValue())
                             : static_cast<double>(NextIntegerValue());
    }
    const core::Tensor stored = core::Tensor::FromValues(dtype, {std::ssize(values)}, values);
    const auto* bytes = static_cast<const char*>(stored.data());
    tensor.mutable_data()->assign(bytes, bytes + stored.bytes());
  }

  v1::VerifyOpRequest& request_;
  std::mt19937_64 random_;
};

}  // namespace

std::string MutateRequest(std::string_view bytes, uint64_t seed) {
  if (absl::ConsumePrefix(&bytes, kSweepPrefix))
    return std::string(kSweepPrefix) + MutateSweepRequest(bytes, seed);
  v1::VerifyOpRequest request;
  if (!request.ParseFromString(bytes)) request.Clear();
  KeepFirstNode(request);
  RequestMutator(request, seed).Mutate();
  if (seed % 5 == 0) ExtendToSubgraph(request, seed / 5);
  return request.SerializeAsString();
}

}  // namespace verifyop::test
