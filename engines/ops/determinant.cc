#include "engines/ops/determinant.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "engines/cancellation.h"
#include "engines/ops/deviations.h"
#include "engines/ops/reduce.h"

namespace verifyop::core {
namespace {

// Gaussian elimination with partial pivoting: row i of L U is row `row_order[i]` of the matrix.
struct LuFactors {
  // A pivot below `min_pivot` in magnitude is replaced by it.
  LuFactors(std::span<const double> matrix, int64_t order, double min_pivot)
      : n(order), elements(matrix.begin(), matrix.end()), row_order(order) {
    std::iota(row_order.begin(), row_order.end(), 0);
    std::vector<double> pivots(n);
    for (int64_t k = 0; k < n; ++k) {
      CountWork((n - k) * (n - k));
      int64_t best = k;
      for (int64_t i = k + 1; i < n; ++i)
        best = std::abs(At(i, k)) > std::abs(At(best, k)) ? i : best;
      for (int64_t j = 0; j < n; ++j) std::swap(At(k, j), At(best, j));
      std::swap(row_order[k], row_order[best]);
      if (std::abs(At(k, k)) < min_pivot) At(k, k) = min_pivot;
      pivots[k] = best == k ? At(k, k) : -At(k, k);
      for (int64_t i = k + 1; i < n && pivots[k] != 0; ++i) {
        const double factor = At(i, k) /= At(k, k);
        for (int64_t j = k + 1; j < n; ++j) At(i, j) -= factor * At(k, j);
      }
    }
    determinant = ComputeReduction(Reduction::kProduct, pivots);
  }

  double& At(int64_t row, int64_t column) { return elements[row * n + column]; }

  // Returns the derivatives of the determinant by the elements of row `row` of L U.
  std::vector<double> ComputeCofactors(int64_t row) {
    CountWork(n * n);
    std::vector<double> solution(n);
    solution[row] = determinant;
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < i; ++j) solution[i] -= At(i, j) * solution[j];
    }
    for (int64_t i = n; i-- > 0;) {
      for (int64_t j = i + 1; j < n; ++j) solution[i] -= At(i, j) * solution[j];
      solution[i] /= At(i, i);
    }
    return solution;
  }

  // Returns the root sum of squares of the terms that add up to an element of L U.
  double ComputeTermNorm(int64_t row, int64_t column) {
    double squares = row <= column ? At(row, column) * At(row, column) : 0;
    for (int64_t k = 0; k < std::min(row, column + 1); ++k)
      squares += std::pow(At(row, k) * At(k, column), 2);
    return std::sqrt(squares);
  }

  int64_t n;
  std::vector<double> elements;  // U, and L below the diagonal.
  std::vector<int64_t> row_order;
  double determinant;
};

}  // namespace

void Determinant::ComputeReferenceRow(std::span<const double> x, std::span<double> y) const {
  y[0] = LuFactors(x, order_, /*min_pivot=*/0).determinant;
}

// Elimination gives the exact determinant of a matrix whose elements have the error of a sum.
void Determinant::ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const {
  errors[0] = kInf;
  if (!std::ranges::all_of(row.x, [](double x) { return std::isfinite(x); })) return;
  double peak = kF64.min_normal;
  for (const double x : row.x) peak = std::max(peak, std::abs(x));
  // A singular matrix has cofactors too, which a tiny pivot recovers.
  LuFactors factors(row.x, order_, kF64.roundoff * kF64.roundoff * peak);
  const double roundoff = row.arithmetic.values.roundoff;
  double random_error = 0;
  double operand_error = 0;
  for (int64_t i = 0; i < order_; ++i) {
    const std::vector<double> cofactors = factors.ComputeCofactors(i);
    for (int64_t j = 0; j < order_; ++j) {
      const double rounding_count = static_cast<double>(std::min(i, j)) + 1;
      random_error = std::hypot(random_error, std::sqrt(rounding_count) * roundoff * cofactors[j] *
                                                  factors.ComputeTermNorm(i, j));
      operand_error =
          std::hypot(operand_error, cofactors[j] * row.errors[factors.row_order[i] * order_ + j]);
    }
  }
  errors[0] = kErrorPerRounding * (random_error + operand_error) +
              CountProductRoundings(static_cast<double>(order_)) * roundoff * std::abs(row.y[0]);
}

}  // namespace verifyop::core
