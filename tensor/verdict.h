// The verdicts, and their order of severity.

#ifndef VERIFYOP_TENSOR_VERDICT_H_
#define VERIFYOP_TENSOR_VERDICT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace verifyop {

// Values match the proto enum, which describes them.
enum class Verdict : uint8_t {
  kError,  // The case could not be checked. Only clients use this value.
  kMatch,
  kImprecise,
  kMismatch,
  kInconclusive,
  kNotJudged,
};

// Returns the verdict's name, such as "MATCH".
constexpr std::string_view Name(Verdict verdict) {
  constexpr std::array<std::string_view, 6> kNames = {"ERROR",    "MATCH",        "IMPRECISE",
                                                      "MISMATCH", "INCONCLUSIVE", "NOT_JUDGED"};
  return kNames[static_cast<size_t>(verdict)];
}

constexpr bool IsFailure(Verdict verdict) {
  return verdict != Verdict::kMatch && verdict != Verdict::kNotJudged;
}

// Returns 0 for MATCH, and a higher number for each worse verdict. NOT_JUDGED is worse than MATCH,
// so that a set of results passes only if each of them was judged.
constexpr int GetSeverity(Verdict verdict) {
  constexpr std::array kBySeverity = {Verdict::kMatch,     Verdict::kNotJudged,
                                      Verdict::kImprecise, Verdict::kInconclusive,
                                      Verdict::kMismatch,  Verdict::kError};
  size_t index = 0;
  while (kBySeverity[index] != verdict) ++index;
  return static_cast<int>(index);
}

constexpr Verdict GetWorseVerdict(Verdict a, Verdict b) {
  return GetSeverity(a) >= GetSeverity(b) ? a : b;
}

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_VERDICT_H_
