#include "server/dialects/steps/einsum.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

// A value with one label for each axis. The axes of an ellipsis have the labels ..., 3, 2, 1, so
// that they align at the end.
struct LabelledValue {
  Value value;
  std::string labels;
};

// Returns the labels of `term`, with its ellipsis replaced by `ellipsis_rank` labels.
absl::StatusOr<std::string> ExpandEllipsis(std::string_view term, int64_t ellipsis_rank) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(term, absl::MaxSplits("...", 1));
  if (!std::ranges::all_of(parts.first + parts.second, absl::ascii_isalpha))
    return InvalidArgumentError("the term ", QuoteForMessage(term),
                                " must hold only letters and at most one ellipsis");
  std::string labels = parts.first;
  for (int64_t i = term.contains("...") ? ellipsis_rank : 0; i > 0; --i)
    labels.push_back(static_cast<char>(i));
  return labels + parts.second;
}

// Contracts the operands in pairs, always choosing the pair with the smallest result.
class EinsumLowering {
 public:
  explicit EinsumLowering(OpLowering& op) : op_(op) {}

  absl::Status AddOperand(std::string_view term, const Value& value) {
    const int64_t ellipsis_rank = value.rank() - std::ranges::count_if(term, absl::ascii_isalpha);
    ABSL_ASSIGN_OR_RETURN(const std::string labels, ExpandEllipsis(term, ellipsis_rank));
    if (std::ssize(labels) != value.rank())
      return InvalidArgumentError("the term ", QuoteForMessage(term),
                                  " does not fit an operand of shape ", ToString(value.shape));
    ellipsis_rank_ = std::max(ellipsis_rank_, ellipsis_rank);
    all_labels_ += labels;
    // A repeated label selects a diagonal, and an axis of size 1 is dropped so that it broadcasts.
    LabelledValue operand;
    Shape sizes;
    Shape strides;
    const Shape dense_strides = DenseStrides(value.shape);
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const char label = labels[axis];
      const int64_t size = value.shape[axis];
      int64_t& known_size = sizes_.try_emplace(label, 1).first->second;
      if (size != value.shape[labels.find(label)] ||
          (size != 1 && known_size != 1 && size != known_size)) {
        return InvalidArgumentError("axis ", axis, " of the term ", QuoteForMessage(term),
                                    " has size ", size, ", but its label also has another size");
      }
      if (size == 1) continue;
      known_size = size;
      if (!operand.labels.contains(label)) {
        operand.labels.push_back(label);
        sizes.push_back(size);
        strides.push_back(0);
      }
      strides[operand.labels.find(label)] += dense_strides[axis];
    }
    ABSL_ASSIGN_OR_RETURN(operand.value, AddStridedView(op_, value, sizes, strides,
                                                        MakeAxisRange(0, std::ssize(sizes))));
    operands_.push_back(std::move(operand));
    return absl::OkStatus();
  }

  // Returns the ellipsis and the letters that appear once, in alphabetical order.
  std::string GetImplicitOutput() const {
    std::string term = "...";
    for (const auto& [label, size] : sizes_) {
      if (absl::ascii_isalpha(label) && std::ranges::count(all_labels_, label) == 1) term += label;
    }
    return term;
  }

  absl::StatusOr<Value> Lower(std::string_view output_term) {
    ABSL_ASSIGN_OR_RETURN(output_, ExpandEllipsis(output_term, ellipsis_rank_));
    for (const char label : output_) {
      if (!sizes_.contains(label) || output_.find(label) != output_.rfind(label))
        return InvalidArgumentError("each label of the output ", QuoteForMessage(output_term),
                                    " must appear once in it, and in an operand");
    }
    for (size_t i = 0; i < operands_.size(); ++i) ABSL_RETURN_IF_ERROR(SumUnusedLabels(i));
    while (operands_.size() > 1) {
      const auto [first, second] = SelectPair();
      ABSL_ASSIGN_OR_RETURN(operands_[first], Contract(first, second));
      operands_.erase(operands_.begin() + static_cast<int>(second));
    }
    ABSL_ASSIGN_OR_RETURN(const Value y, ArrangeAxes(operands_[0], output_));
    return Reshape(op_, y, GetSizes(output_));
  }

 private:
  Shape GetSizes(std::string_view labels) const {
    Shape sizes;
    for (const char label : labels) sizes.push_back(sizes_.at(label));
    return sizes;
  }

  // Returns whether the output or an operand other than `first` and `second` has `label`.
  bool IsUsedElsewhere(char label, size_t first, size_t second) const {
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (i != first && i != second && operands_[i].labels.contains(label)) return true;
    }
    return output_.contains(label);
  }

  absl::Status SumUnusedLabels(size_t index) {
    LabelledValue& operand = operands_[index];
    Ints axes;
    std::string kept;
    for (int64_t axis = 0; axis < std::ssize(operand.labels); ++axis) {
      if (IsUsedElsewhere(operand.labels[axis], index, index)) {
        kept += operand.labels[axis];
      } else {
        axes.push_back(axis);
      }
    }
    if (axes.empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(operand.value, ReduceOver(op_, operand.value, axes, Reduction::kSum,
                                                    /*keep_dims=*/false));
    operand.labels = kept;
    return absl::OkStatus();
  }

  // The labels of a pair of operands, by their role in a matrix product.
  struct ProductLabels {
    std::string batch;
    std::string rows;
    std::string columns;
    std::string summed;
  };

  ProductLabels ClassifyLabels(size_t first, size_t second) const {
    ProductLabels labels;
    for (const char label : operands_[first].labels) {
      (!operands_[second].labels.contains(label) ? labels.rows
       : IsUsedElsewhere(label, first, second)   ? labels.batch
                                                 : labels.summed) += label;
    }
    for (const char label : operands_[second].labels) {
      if (!operands_[first].labels.contains(label)) labels.columns += label;
    }
    return labels;
  }

  std::pair<size_t, size_t> SelectPair() const {
    std::pair<size_t, size_t> best = {0, 1};
    double best_size = kInf;
    for (size_t second = 1; second < operands_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const ProductLabels labels = ClassifyLabels(first, second);
        double size = 1;
        for (const int64_t axis_size : GetSizes(labels.batch + labels.rows + labels.columns))
          size *= static_cast<double>(axis_size);
        if (size < best_size) best = {first, second};
        best_size = std::min(best_size, size);
      }
    }
    return best;
  }

  // Transposes the axes of `operand` to the order that they have in `labels`.
  absl::StatusOr<Value> ArrangeAxes(const LabelledValue& operand, std::string_view labels) {
    Ints order;
    for (const char label : labels) {
      if (operand.labels.contains(label))
        order.push_back(static_cast<int64_t>(operand.labels.find(label)));
    }
    return Transpose(op_, operand.value, order);
  }

  absl::StatusOr<LabelledValue> Contract(size_t first, size_t second) {
    const auto [batch, rows, columns, summed] = ClassifyLabels(first, second);
    const auto to_matrices = [&](size_t index, const std::string& row_labels,
                                 const std::string& column_labels) -> absl::StatusOr<Value> {
      ABSL_ASSIGN_OR_RETURN(const Value arranged,
                            ArrangeAxes(operands_[index], batch + row_labels + column_labels));
      return Reshape(op_, arranged,
                     {ElementCount(GetSizes(batch)), ElementCount(GetSizes(row_labels)),
                      ElementCount(GetSizes(column_labels))});
    };
    ABSL_ASSIGN_OR_RETURN(const Value x, to_matrices(first, rows, summed));
    ABSL_ASSIGN_OR_RETURN(const Value w, to_matrices(second, summed, columns));
    const MatMulBuilder matmul = {x, w};
    ABSL_ASSIGN_OR_RETURN(const Value product, summed.empty()
                                                   ? Apply(op_, ElementwiseFunction::kMul, {x, w})
                                                   : matmul.Lower(op_));
    LabelledValue result = {.labels = batch + rows + columns};
    ABSL_ASSIGN_OR_RETURN(result.value, Reshape(op_, product, GetSizes(result.labels)));
    return result;
  }

  OpLowering& op_;
  std::vector<LabelledValue> operands_;
  std::map<char, int64_t> sizes_;  // By label.
  std::string all_labels_;
  std::string output_;
  int64_t ellipsis_rank_ = 0;
};

}  // namespace

absl::StatusOr<Value> Einsum(OpLowering& op, std::string_view equation,
                             const std::vector<Value>& operands) {
  constexpr size_t kMaxOperandCount = 32;
  constexpr size_t kMaxEquationLength = 1024;
  if (operands.size() > kMaxOperandCount || equation.size() > kMaxEquationLength) {
    return InvalidArgumentError("an einsum may have at most ", kMaxOperandCount,
                                " operands, and its equation ", kMaxEquationLength, " characters");
  }
  const std::vector<std::string> sides =
      absl::StrSplit(absl::StrReplaceAll(equation, {{" ", ""}}), absl::MaxSplits("->", 1));
  const std::vector<std::string_view> terms = absl::StrSplit(sides[0], ',');
  if (terms.size() != operands.size()) {
    return InvalidArgumentError("the equation ", QuoteForMessage(equation), " has ", terms.size(),
                                " terms, but there are ", operands.size(), " operands");
  }
  EinsumLowering lowering(op);
  for (size_t i = 0; i < terms.size(); ++i)
    ABSL_RETURN_IF_ERROR(lowering.AddOperand(terms[i], operands[i]));
  return lowering.Lower(sides.size() > 1 ? sides[1] : lowering.GetImplicitOutput());
}

}  // namespace verifyop::core
