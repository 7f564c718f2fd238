#include "engines/widen.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <cstdint>
#include <cstring>

#include "engines/simd_loops.h"
#include "tensor/float16.h"

namespace verifyop::core {
namespace {

uint16_t LoadBits(const char* bytes, int64_t index) {
  uint16_t bits;
  std::memcpy(&bits, bytes + 2 * index, sizeof bits);
  return bits;
}

#ifdef __x86_64__
// Converts the leading elements, and returns their count. Compilers do not emit the F16C
// instructions by themselves.
template <typename Float>
__attribute__((target("f16c"))) int64_t WidenWithF16c(const char* bytes, std::span<Float> values) {
  constexpr int64_t kLanes = 8;
  int64_t offset = 0;
  for (; offset + kLanes <= std::ssize(values); offset += kLanes) {
    const __m256 wide =
        _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + 2 * offset)));
    if constexpr (sizeof(Float) == sizeof(float)) {
      _mm256_storeu_ps(&values[offset], wide);
    } else {
      _mm256_storeu_pd(&values[offset], _mm256_cvtps_pd(_mm256_castps256_ps128(wide)));
      _mm256_storeu_pd(&values[offset + 4], _mm256_cvtps_pd(_mm256_extractf128_ps(wide, 1)));
    }
  }
  return offset;
}
#endif

template <typename Float>
void WidenF16To(const char* bytes, std::span<Float> values) {
  int64_t done_count = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) done_count = WidenWithF16c(bytes, values);
#endif
#pragma omp simd
  for (int64_t i = done_count; i < std::ssize(values); ++i)
    values[i] = static_cast<Float>(static_cast<double>(BitCast<Float16>(LoadBits(bytes, i))));
}

}  // namespace

void WidenF16(const char* bytes, std::span<float> values) { WidenF16To(bytes, values); }

void WidenF16(const char* bytes, std::span<double> values) { WidenF16To(bytes, values); }

void WidenBF16(const char* bytes, std::span<float> values) {
  ForEachLane(std::ssize(values),
              [=](int64_t i) { values[i] = BitCast<float>(uint32_t{LoadBits(bytes, i)} << 16); });
}

}  // namespace verifyop::core
