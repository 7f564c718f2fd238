// Seeded random parameters for small convolutions and matrix products.

#ifndef VERIFYOP_TESTS_ENGINES_RANDOM_PRIMITIVES_H_
#define VERIFYOP_TESTS_ENGINES_RANDOM_PRIMITIVES_H_

#include <cstdint>

#include "engines/ops/conv.h"
#include "engines/ops/matmul.h"
#include "tests/core_support/checks.h"

namespace verifyop::core {

// The kernel may exceed the padded input, which Conv::Create() rejects.
inline ConvParams MakeRandomConvParams(TestRandom& rng) {
  const int64_t groups = rng.NextBool() ? 1 : rng.NextInt(2, 9);
  const int64_t in_channels = rng.NextBool() ? 1 : rng.NextInt(2, 10);
  const int64_t out_channels = rng.NextBool() ? 1 : rng.NextInt(2, 10);
  const bool transposed = rng.NextBool();
  ConvParams params = {.x = {rng.NextInt(1, 2), groups * in_channels},
                       .w = transposed ? Shape{groups * in_channels, out_channels}
                                       : Shape{groups * out_channels, in_channels},
                       .groups = groups,
                       .transposed = transposed};
  const int64_t axes = rng.NextInt(1, 3);
  for (int64_t axis = 0; axis < axes; ++axis) {
    params.windows.push_back({.kernel = rng.NextInt(1, 4),
                              .stride = rng.NextInt(1, 3),
                              .dilation = rng.NextInt(1, 2),
                              .begin = rng.NextInt(0, 3),
                              .end = rng.NextInt(transposed ? -1 : 0, 3)});
    params.x.push_back(rng.NextInt(1, 14 / axes));
    params.w.push_back(params.windows.back().kernel);
  }
  return params;
}

inline MatMulParams MakeRandomMatMulParams(TestRandom& rng) {
  MatMulParams params = {.transpose_x = rng.NextBool(), .transpose_w = rng.NextBool()};
  const auto maybe_broadcast = [&](int64_t size) { return rng.NextInt(0, 2) == 0 ? 1 : size; };
  for (int64_t axis = rng.NextInt(0, 2); axis > 0; --axis) {
    const int64_t size = rng.NextInt(1, 3);
    params.x.push_back(maybe_broadcast(size));
    params.w.push_back(maybe_broadcast(size));
  }
  const int64_t m = maybe_broadcast(rng.NextInt(1, 20));
  const int64_t k = maybe_broadcast(rng.NextInt(1, 70));
  const int64_t n = maybe_broadcast(rng.NextInt(1, 20));
  params.x.insert(params.x.end(), {params.transpose_x ? k : m, params.transpose_x ? m : k});
  params.w.insert(params.w.end(), {params.transpose_w ? n : k, params.transpose_w ? k : n});
  if (rng.NextBool()) {
    const PrimitivePtr unbiased = MatMul::Create(params).value();
    for (const int64_t size : unbiased->shape()) params.bias.push_back(rng.NextBool() ? 1 : size);
  }
  return params;
}

}  // namespace verifyop::core

#endif  // VERIFYOP_TESTS_ENGINES_RANDOM_PRIMITIVES_H_
