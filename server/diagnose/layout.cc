// LAYOUT: the result with a tensor read or written in another order.

#include "server/dialects/steps/layout.h"

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/diagnose/rerun.h"

namespace verifyop::core {
namespace {

// A permutation of a tensor's elements, expressed as a strided view.
struct ElementReordering {
  Shape sizes;
  Shape strides;
  int64_t offset = 0;
  std::string description;  // Follows "the reference" or an input's name.
  Attributes parameters;

  Tensor ApplyTo(const Tensor& tensor) const {
    return MakeStridedView(tensor, sizes, strides, offset).WithShape(tensor.shape());
  }
};

// Real layouts move blocks of axes, as [N][H W][C] does, or reverse them all.
std::vector<Ints> ListAxisOrders(int64_t rank) {
  std::set<Ints> orders;
  for (int64_t a = 0; a <= rank; ++a) {
    for (int64_t b = a; b <= rank; ++b) {
      std::vector<Ints> blocks = {MakeAxisRange(0, a), MakeAxisRange(a, b), MakeAxisRange(b, rank)};
      std::ranges::sort(blocks);
      while (std::ranges::next_permutation(blocks).found)
        orders.insert(Concat(Concat(blocks[0], blocks[1]), blocks[2]));
    }
  }
  const Ints identity = MakeAxisRange(0, rank);
  orders.emplace(identity.rbegin(), identity.rend());
  orders.erase(identity);
  return {orders.begin(), orders.end()};
}

std::string DescribeAxisOrder(const Ints& order) {
  const int64_t rank = std::ssize(order);
  const bool channels_last = rank > 2 && order == Concat(Concat({0}, MakeAxisRange(2, rank)), {1});
  const bool channels_first =
      rank > 2 && order == Concat({0, rank - 1}, MakeAxisRange(1, rank - 1));
  return absl::StrCat("axis order ", ToString(order),
                      rank == 2        ? " (transposed)"
                      : channels_last  ? " (channels last)"
                      : channels_first ? " (channels first)"
                                       : "");
}

// Appends the permutation of `split` by `order`, and its inverse, to `reorderings`.
void AddPermutationAndInverse(const Shape& split, const Ints& order, const std::string& layout,
                              const Attributes& parameters,
                              std::vector<ElementReordering>& reorderings) {
  reorderings.push_back({PermuteDims(split, order), PermuteDims(DenseStrides(split), order), 0,
                         "laid out in " + layout, parameters});
  Shape strides(split.size());
  const Shape dense = DenseStrides(PermuteDims(split, order));
  for (size_t axis = 0; axis < order.size(); ++axis) strides[order[axis]] = dense[axis];
  reorderings.push_back(
      {split, strides, 0, "read as if it were laid out in " + layout, parameters});
}

void AddFlips(const Shape& shape, std::vector<ElementReordering>& reorderings) {
  for (int64_t first = 0; first < std::ssize(shape); ++first) {
    for (int64_t end = first + 1; end <= std::min<int64_t>(first + 3, std::ssize(shape)); ++end) {
      const Ints axes = MakeAxisRange(first, end);
      ElementReordering flip = {
          shape,
          DenseStrides(shape),
          0,
          absl::StrCat("flipped along ", axes.size() == 1 ? "axis " : "axes ", ToString(axes)),
          {{"flipped_axes", axes}}};
      for (const int64_t axis : axes) {
        flip.offset += (shape[axis] - 1) * flip.strides[axis];
        flip.strides[axis] *= -1;
      }
      reorderings.push_back(std::move(flip));
    }
  }
}

// Lists the candidate reorderings of `shape`, excluding the identity and duplicates.
std::vector<ElementReordering> ListReorderings(const Shape& shape) {
  std::vector<ElementReordering> reorderings;
  AddFlips(shape, reorderings);
  const int64_t rank = std::ssize(shape);
  // Add channels-last first, so that it survives deduplication when size-1 axes make orders equal.
  if (rank > 2) {
    const Ints channels_last = Concat(Concat({0}, MakeAxisRange(2, rank)), {1});
    AddPermutationAndInverse(shape, channels_last, DescribeAxisOrder(channels_last),
                             {{"axis_order", channels_last}}, reorderings);
  }
  for (const Ints& order : ListAxisOrders(rank))
    AddPermutationAndInverse(shape, order, DescribeAxisOrder(order), {{"axis_order", order}},
                             reorderings);
  for (const int64_t pack : {4, 8, 16}) {
    if (rank < 3 || shape[1] % pack != 0) continue;
    AddPermutationAndInverse({shape[0], shape[1] / pack, pack, ElementCount(shape, 2)},
                             {0, 1, 3, 2}, absl::StrCat("packs of ", pack, " along axis 1"),
                             {{"pack", pack}}, reorderings);
  }

  const auto signature = [](const Shape& sizes, const Shape& strides) {
    Ints non_unit_axes;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] > 1) non_unit_axes.insert(non_unit_axes.end(), {sizes[axis], strides[axis]});
    }
    return non_unit_axes;
  };
  std::set<Ints> seen = {signature(shape, DenseStrides(shape))};
  std::erase_if(reorderings, [&](const ElementReordering& reordering) {
    return !seen.insert(signature(reordering.sizes, reordering.strides)).second;
  });
  return reorderings;
}

// Rows that the device padded to an alignment, read as if they were dense.
void TryPaddedRows(DiagnosisContext& context) {
  const int64_t size = context.expected().size();
  const int64_t width = context.shape().empty() ? size : context.shape().back();
  const int64_t rows = size / width;
  int64_t previous = width;
  for (int64_t alignment = 2; alignment <= 256 && rows > 1; alignment *= 2) {
    const int64_t pitch = (width + alignment - 1) / alignment * alignment;
    if (std::exchange(previous, pitch) == pitch) continue;
    const Hypothesis padded =
        MakeEmbeddedHypothesis(context.expected().WithShape({rows, width}), {0, 0}, {rows, pitch});
    const auto take_prefix = [&](const Tensor& tensor) {
      return MakeStridedView(tensor, {size}, {1});
    };
    std::optional<PredictionFit> fit = context.TestHypothesis({take_prefix(padded.predicted)});
    if (!fit)
      fit = context.TestHypothesis(
          {take_prefix(padded.predicted), take_prefix(padded.coverage_mask)});
    if (!fit) continue;
    context.AddExplanation(
        {{.kind = FindingKind::kLayout,
          .summary = absl::StrCat("The output is the reference with each row of ", width,
                                  " padded to ", pitch, " elements, read as if it were dense."),
          .parameters = {{"row_stride", pitch}},
          .next_step = "If the device's buffer has strides, send them with the tensor."},
         *fit,
         1});
  }
}

// A Fourier transform with the wrong sign of the exponent moves index i to (n - i) mod n.
void TryCircularReversals(DiagnosisContext& context) {
  const Shape& shape = context.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 3) continue;
    const Tensor predicted =
        TransformLazily(context.expected(),
                        [&, inner = ElementCount(shape, axis + 1)](int64_t index, double /*y*/) {
                          const int64_t position = index / inner % shape[axis];
                          return context.expected().At(
                              index + ((shape[axis] - position) % shape[axis] - position) * inner);
                        });
    context.AddIfConfirmed(
        context.TestHypothesis({predicted}),
        {FindingKind::kLayout,
         absl::StrCat("The output is the reference reversed along axis ", axis,
                      ", except that index 0 stays in place."),
         {{"flipped_axes", Ints{static_cast<int64_t>(axis)}}, {"circular", true}}},
        1);
  }
}

}  // namespace

void ExplainByOutputLayout(DiagnosisContext& context) {
  for (ElementReordering& reordering : ListReorderings(context.shape())) {
    const std::optional<PredictionFit> fit =
        context.TestHypothesis({reordering.ApplyTo(context.expected())});
    if (!fit) continue;
    context.AddExplanation(
        {{FindingKind::kLayout, "The output is the reference " + reordering.description + ".",
          std::move(reordering.parameters)},
         *fit,
         1});
    if (IsExact(fit)) return;
  }
  TryPaddedRows(context);
  TryCircularReversals(context);
}

void ExplainByInputLayout(DiagnosisContext& context) {
  // Weights are usually the smaller, and the likelier to be misread.
  std::vector<DataInput> inputs = ListDataInputs(context);
  std::ranges::stable_sort(inputs, {}, [](const DataInput& input) { return input.tensor.size(); });
  for (const DataInput& input : inputs) {
    for (ElementReordering& reordering : ListReorderings(input.tensor.shape())) {
      const std::optional<PredictionFit> fit =
          TestWithInput(context, input, reordering.ApplyTo(input.tensor));
      if (!fit) continue;
      reordering.parameters["input"] = int64_t{input.index};
      context.AddExplanation({{FindingKind::kLayout,
                               absl::StrCat("The output is the result with ", input.description,
                                            " ", reordering.description, "."),
                               std::move(reordering.parameters)},
                              *fit,
                              1});
      if (IsExact(fit)) return;
    }
  }
}

}  // namespace verifyop::core
