// Counter-based random numbers. Unlike the standard distributions, they are the same on every
// platform, and do not depend on the order in which they are drawn.

#ifndef VERIFYOP_ENGINES_PROGRAM_RANDOM_H_
#define VERIFYOP_ENGINES_PROGRAM_RANDOM_H_

#include <cstdint>

namespace verifyop::core {

constexpr uint64_t SplitMix64(uint64_t x) {
  x *= 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

// Returns a number in [-1, 1) that depends only on `seed` and `index`.
constexpr double DrawUniform(uint64_t seed, int64_t index) {
  return static_cast<double>(SplitMix64(SplitMix64(seed + 1) + index) >> 11) * 0x1p-52 - 1;
}

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_RANDOM_H_
