#include "server/dialects/steps/selection.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/cancellation.h"
#include "engines/ops/copy.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

// Passes on indices that lowering has computed, and accounts for the work that they took.
class SelectedIndices final : public CopyPrimitive {
 public:
  SelectedIndices(Shape shape, double work) : CopyPrimitive(std::move(shape)), work_(work) {}

  std::string_view name() const override { return "select_indices"; }
  double work() const override { return work_ + Primitive::work(); }

 private:
  StridedRun GetRunAt(int64_t index) const override {
    return {.start = index, .length = ElementCount(shape()) - index};
  }

  double work_;
};

// Returns `search` of the values of `data`. If the device's first output has another number of
// `elements_per_result` groups, and rounding the values first explains it, returns that result.
template <typename Search>
auto SearchLikeDevice(const OpLowering& op, const Tensor& data, int64_t elements_per_result,
                      const Search& search) {
  const std::vector<double> values = data.ToVector();
  auto exact = search(values);
  const Tensor& device = op.GetDeviceOutput(0);
  const auto has_device_size = [&](const auto& results) {
    return std::ssize(results) * elements_per_result == device.size();
  };
  if (!device.present() || !IsFloat(data.dtype()) || has_device_size(exact)) return exact;
  const FloatFormat format = GetClaimedFormat(op, data.dtype());
  for (const bool flushes : {false, true}) {
    std::vector<double> rounded = values;
    for (double& x : rounded) x = flushes ? format.RoundOrFlush(x) : format.Round(x);
    if (auto results = search(rounded); has_device_size(results)) return results;
  }
  return exact;
}

// Returns the indices in each group of equal slices, for slices of `values` [outer, count, inner].
std::vector<Ints> GroupEqualSlices(std::span<const double> values, int64_t count, int64_t inner,
                                   UniqueOrder order, bool merges_nan) {
  const auto compare = [&](int64_t a, int64_t b, bool nan_equals_nan) {
    for (int64_t start = 0; start < std::ssize(values); start += count * inner) {
      CountWork(inner);
      for (int64_t i = 0; i < inner; ++i) {
        const double x = values[start + a * inner + i];
        const double y = values[start + b * inner + i];
        if (x == y || (nan_equals_nan && std::isnan(x) && std::isnan(y))) continue;
        return x < y || std::isnan(y) ? std::weak_ordering::less : std::weak_ordering::greater;
      }
    }
    return std::weak_ordering::equivalent;
  };
  Ints indices = MakeAxisRange(0, count);
  if (order != UniqueOrder::kConsecutive)
    std::ranges::stable_sort(indices,
                             [&](int64_t a, int64_t b) { return std::is_lt(compare(a, b, true)); });
  std::vector<Ints> groups;
  for (const int64_t index : indices) {
    if (groups.empty() || std::is_neq(compare(groups.back()[0], index, merges_nan)))
      groups.emplace_back();
    groups.back().push_back(index);
  }
  if (order == UniqueOrder::kFirstOccurrence) std::ranges::sort(groups);
  return groups;
}

}  // namespace

FloatFormat GetClaimedFormat(const OpLowering& op, DType dtype) {
  const std::optional<Precision>& precision = op.context().precision;
  return precision ? GetArithmeticModel(*precision).values : GetFloatFormat(dtype);
}

absl::StatusOr<Value> AddSelectedIndices(OpLowering& op, const Shape& shape,
                                         std::function<double(int64_t)> element, double work) {
  if (element == nullptr) element = [](int64_t /*index*/) { return 0.0; };
  ABSL_ASSIGN_OR_RETURN(const Value indices,
                        AddLazyConstant(op, shape, DType::kI64, std::move(element)));
  return op.AddStep(std::make_shared<SelectedIndices>(shape, work), {indices});
}

absl::StatusOr<Value> FindNonZero(OpLowering& op, const Value& x) {
  ABSL_ASSIGN_OR_RETURN(const Tensor data, op.ReadData(x));
  const auto work = static_cast<double>(x.size());
  if (!data.has_values()) return AddSelectedIndices(op, {x.size(), x.rank()}, nullptr, work);
  Ints found = SearchLikeDevice(op, data, x.rank(), [](const std::vector<double>& values) {
    Ints indices;
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (values[i] != 0) indices.push_back(i);
    }
    return indices;
  });
  const Shape shape = {std::ssize(found), x.rank()};
  return AddSelectedIndices(
      op, shape,
      [found = std::move(found), sizes = x.shape, strides = DenseStrides(x.shape)](int64_t index) {
        const int64_t axis = index % std::ssize(sizes);
        const int64_t coordinate = found[index / std::ssize(sizes)] / strides[axis] % sizes[axis];
        return static_cast<double>(coordinate);
      },
      work);
}

absl::StatusOr<Value> CompressAlong(OpLowering& op, const Value& x, const Value& condition,
                                    int64_t axis) {
  if (condition.rank() != 1 || condition.size() > x.shape[axis]) {
    return InvalidArgumentError("the condition has shape ", ToString(condition.shape),
                                ", but must be a vector of at most ", x.shape[axis], " elements");
  }
  ABSL_ASSIGN_OR_RETURN(Value indices, FindNonZero(op, condition));
  ABSL_ASSIGN_OR_RETURN(indices, Reshape(op, indices, {indices.size()}));
  return GatherAlong(op, x, indices, axis);
}

absl::StatusOr<UniqueSlices> FindUniqueAlong(OpLowering& op, const Value& x, int64_t axis,
                                             UniqueOrder order, bool merges_nan) {
  ABSL_ASSIGN_OR_RETURN(const Tensor data, op.ReadData(x));
  const int64_t count = x.shape[axis];
  int64_t unique_count = count;
  Floats first_indices;
  Floats inverse_indices;
  Floats counts;
  if (data.has_values()) {
    const std::vector<Ints> groups = SearchLikeDevice(
        op, data, x.size() / std::max<int64_t>(count, 1), [&](const std::vector<double>& values) {
          return GroupEqualSlices(values, count, ElementCount(x.shape, axis + 1), order,
                                  merges_nan);
        });
    unique_count = std::ssize(groups);
    inverse_indices.resize(count);
    for (const Ints& group : groups) {
      for (const int64_t index : group) inverse_indices[index] = static_cast<double>(counts.size());
      first_indices.push_back(static_cast<double>(group[0]));
      counts.push_back(static_cast<double>(group.size()));
    }
  }
  const double work = static_cast<double>(x.size()) * std::log2(static_cast<double>(count) + 2);
  const auto add_vector = [&](Floats values, int64_t size) {
    return AddSelectedIndices(
        op, {size},
        [values = std::move(values)](int64_t index) { return values.empty() ? 0 : values[index]; },
        work);
  };
  UniqueSlices result;
  ABSL_ASSIGN_OR_RETURN(result.first_indices, add_vector(std::move(first_indices), unique_count));
  ABSL_ASSIGN_OR_RETURN(result.inverse_indices, add_vector(std::move(inverse_indices), count));
  ABSL_ASSIGN_OR_RETURN(result.counts, add_vector(std::move(counts), unique_count));
  ABSL_ASSIGN_OR_RETURN(result.values, GatherAlong(op, x, result.first_indices, axis));
  return result;
}

}  // namespace verifyop::core
