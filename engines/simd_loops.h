// Loops that the compiler vectorises. Their bodies should capture by value, and use `?:` instead of
// branches.

#ifndef VERIFYOP_ENGINES_SIMD_LOOPS_H_
#define VERIFYOP_ENGINES_SIMD_LOOPS_H_

#include <array>
#include <cstdint>
#include <limits>

namespace verifyop::core {

// GCC 16 applies `target_clones` to only one instantiation of a template, so the versions of a loop
// are separate templates. `flatten` compiles `body` and its callees for each one's target.
namespace simd_internal {

template <typename Body>
[[gnu::flatten]] auto RunForBaseline(const Body body) {
  return body();
}

#ifdef __x86_64__
template <typename Body>
[[gnu::flatten, gnu::target("avx2")]] auto RunForAvx2(const Body body) {
  return body();
}

template <typename Body>
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512dq,avx512bw")]] auto RunForAvx512(
    const Body body) {
  return body();
}
#endif

}  // namespace simd_internal

// Calls `body`, whose `omp simd` loops use the widest vectors that the processor has.
template <typename Body>
auto RunVectorized(const Body& body) {
#ifdef __x86_64__
  // Every processor with AVX-512BW has the other three extensions.
  if (__builtin_cpu_supports("avx512bw")) return simd_internal::RunForAvx512(body);
  if (__builtin_cpu_supports("avx2")) return simd_internal::RunForAvx2(body);
#endif
  return simd_internal::RunForBaseline(body);
}

// These vectorise where std::max and std::min, which return references, do not.
inline double SimdMax(double a, double b) { return a > b ? a : b; }
inline double SimdMin(double a, double b) { return a < b ? a : b; }

// Calls `visit(i)` for each i below `count`, in any order.
template <typename Visit>
void ForEachLane(int64_t count, const Visit visit) {
  RunVectorized([=] {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) visit(i);
  });
}

// Folds `term(i)` for each i below `count`. Uses kLanes accumulators to hide instruction latency;
// their number is the same on every processor, so results are bit-identical.
template <typename Term, typename Fold>
double FoldLanes(int64_t count, double identity, const Term term, const Fold fold) {
  return RunVectorized([=] {
    constexpr int64_t kLanes = 16;
    double result = identity;
    int64_t first = 0;
    if (count >= kLanes) {
      std::array<double, kLanes> lanes;
      lanes.fill(identity);
      for (; first + kLanes <= count; first += kLanes) {
#pragma omp simd
        for (int64_t i = 0; i < kLanes; ++i) lanes[i] = fold(term(first + i), lanes[i]);
      }
      for (int64_t i = 0; i < 4; ++i)
        result =
            fold(fold(fold(lanes[i], lanes[i + 4]), fold(lanes[i + 8], lanes[i + 12])), result);
    }
    for (; first < count; ++first) result = fold(term(first), result);
    return result;
  });
}

template <typename Term>
double SumLanes(int64_t count, const Term& term) {
  return FoldLanes(count, 0, term, [](double a, double b) { return a + b; });
}

// Returns the maximum of `term(i)` for i below `count`, ignoring NaN; -infinity if `count` is 0.
template <typename Term>
double MaxLanes(int64_t count, const Term& term) {
  return FoldLanes(count, -std::numeric_limits<double>::infinity(), term,
                   [](double a, double b) { return SimdMax(a, b); });
}

// Returns whether `predicate(i)` is true for any i below `count`.
template <typename Predicate>
bool AnyLane(int64_t count, const Predicate& predicate) {
  return SumLanes(count, [=](int64_t i) { return predicate(i) ? 1.0 : 0.0; }) > 0;
}

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_SIMD_LOOPS_H_
