// The largest or smallest elements along the last axis, and their indices.

#ifndef VERIFYOP_ENGINES_OPS_TOP_K_H_
#define VERIFYOP_ENGINES_OPS_TOP_K_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engines/ops/row_wise.h"

namespace verifyop::core {

// Which of equal elements comes first.
enum class TieBreak : uint8_t { kFirst, kLast, kUnspecified };

struct TopKParams {
  int64_t k = 1;  // At most the rows' length.
  bool largest = true;
  TieBreak ties = TieBreak::kFirst;
  bool sorted = true;   // If not, the order of the result is undefined.
  bool indices = true;  // If not, the values.
  // Whether NaN also ranks first when `largest` is false, as in an argmin.
  bool nan_ranks_first = false;
};

// Returns whether a correct kernel may choose element `candidate` of `row` instead of `selected`.
bool MayTie(const RowErrorQuery& row, int64_t selected, int64_t candidate, TieBreak ties);

// Maps [rows, length] to [rows, k]. NaN counts as the largest value.
class TopK final : public RowWisePrimitive {
 public:
  TopK(const RowSpec& rows, const TopKParams& params)
      : RowWisePrimitive(rows, params.k), params_(params) {}

  const TopKParams& params() const { return params_; }

  std::string_view name() const override { return params_.indices ? "top_k_indices" : "top_k"; }
  bool HasUniqueResult(TensorSpan /*inputs*/) const override {
    return params_.sorted && params_.ties != TieBreak::kUnspecified;
  }

 private:
  // Returns the indices of the `count` best-ranked elements of `x`, in rank order.
  std::vector<int64_t> RankIndices(std::span<const double> x, int64_t count) const;
  double ComputeErrorAtRank(const RowErrorQuery& row, std::span<const int64_t> order, int64_t rank,
                            double max_error) const;
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;

  TopKParams params_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_TOP_K_H_
