#include "engines/ops/top_k.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engines/cancellation.h"
#include "engines/ops/reduce.h"

namespace verifyop::core {

bool MayTie(const RowErrorQuery& row, int64_t selected, int64_t candidate, TieBreak ties) {
  const double a = row.x[selected];
  const double b = row.x[candidate];
  // Equal values stay equal through any rounding, unless they were computed.
  if (a == b)
    return ties == TieBreak::kUnspecified ||
           row.propagated_errors[selected] + row.propagated_errors[candidate] > 0;
  return std::abs(a - b) <= row.errors[selected] + row.errors[candidate];
}

std::vector<int64_t> TopK::RankIndices(std::span<const double> x, int64_t count) const {
  if (count == 1 && params_.ties != TieBreak::kLast) {
    const double best = ComputeReduction(params_.largest ? Reduction::kMax : Reduction::kMin, x);
    if (!std::isnan(best)) return {std::ranges::find(x, best) - x.begin()};
  }
  const bool is_long_row = std::ssize(x) > kWorkPerPoll;
  const auto precedes = [&](int64_t i, int64_t j) {
    if (is_long_row) CountWork(1);
    if (std::isnan(x[i]) != std::isnan(x[j]))
      return std::isnan(x[i]) == (params_.largest || params_.nan_ranks_first);
    if (x[i] < x[j] || x[i] > x[j]) return (x[i] > x[j]) == params_.largest;
    return params_.ties == TieBreak::kLast ? i > j : i < j;
  };
  std::vector<int64_t> order(x.size());
  std::iota(order.begin(), order.end(), 0);
  // A heap is faster only for a small part of the row.
  if (count < std::ssize(order) / 8) {
    std::ranges::partial_sort(order, order.begin() + count, precedes);
  } else {
    std::ranges::sort(order, precedes);
  }
  order.resize(count);
  return order;
}

void TopK::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  std::ranges::transform(RankIndices(x, params_.k), y.begin(), [&](int64_t index) {
    return params_.indices ? static_cast<double>(index) : x[index];
  });
}

// The error of an index is the distance to the furthest element that may tie with it.
double TopK::ComputeErrorAtRank(const RowErrorQuery& row, std::span<const int64_t> order,
                                int64_t rank, double max_error) const {
  // Keeps a full sort of equal values from taking quadratic time.
  constexpr int64_t kMaxComparisons = 1 << 22;
  const int64_t search_radius =
      std::min<int64_t>(std::ssize(order), std::max<int64_t>(kMaxComparisons / params_.k, 64));
  const int64_t selected = order[rank];
  double error = params_.indices ? 0 : row.errors[selected];
  for (const int64_t step : {-1, 1}) {
    const int64_t end = std::clamp<int64_t>(rank + step * search_radius, -1, std::ssize(order));
    for (int64_t other = rank + step; other != end; other += step) {
      const int64_t candidate = order[other];
      const double gap =
          row.x[candidate] == row.x[selected] ? 0 : std::abs(row.x[candidate] - row.x[selected]);
      if (std::isnan(gap) || gap > row.errors[selected] + max_error) break;
      if (!MayTie(row, selected, candidate, params_.ties)) continue;
      const auto distance = static_cast<double>(std::abs(candidate - selected));
      error = std::max(error, params_.indices ? distance : row.errors[candidate] - gap);
      // The ties extend beyond `search_radius`, so any index may be among them.
      if (params_.indices && std::abs(other - rank) + 1 == search_radius &&
          search_radius < std::ssize(order))
        return static_cast<double>(order.size());
    }
  }
  return error;
}

void TopK::ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const {
  const bool is_undefined =
      (!params_.sorted && params_.k > 1) ||
      (rows().nan_rule == NanRule::kUnspecified && std::isnan(ComputeMax(row.x)));
  std::ranges::fill(errors, is_undefined ? GetUndefinedBound(row.bound_kind) : 0);
  const double max_error = ComputeMax(row.errors);
  const bool exact = max_error == 0 && params_.ties != TieBreak::kUnspecified;
  if (errors[0] > 0 || exact || (params_.indices && row.estimate)) return;
  const std::vector<int64_t> order =
      RankIndices(row.x, row.estimate ? params_.k : std::ssize(row.x));
  for (int64_t rank = 0; rank < params_.k; ++rank)
    errors[rank] =
        row.estimate ? row.errors[order[rank]] : ComputeErrorAtRank(row, order, rank, max_error);
}

}  // namespace verifyop::core
