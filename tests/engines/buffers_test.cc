#include "engines/buffers.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tests/core_support/checks.h"

namespace verifyop::core {
namespace {

class BuffersTest : public ::testing::Test {
 protected:
  void TearDown() override { SetBufferCacheLimit(0); }
};

TEST_F(BuffersTest, AllocationsAreAlignedAtAnySize) {
  for (const size_t bytes :
       {size_t{0}, size_t{1}, size_t{1000}, kLargeBufferBytes - 1, kLargeBufferBytes + 1})
    EXPECT_EQ(reinterpret_cast<uintptr_t>(AllocateBuffer(bytes).get()) % 64, 0);
}

TEST_F(BuffersTest, ReusesLargeBufferOnlyWithinCacheLimit) {
  SetBufferCacheLimit(2 * kLargeBufferBytes);
  *static_cast<int*>(AllocateBuffer(2 * kLargeBufferBytes).get()) = 7;
  EXPECT_EQ(*static_cast<int*>(AllocateBuffer(2 * kLargeBufferBytes - 8).get()), 7);
  EXPECT_EQ(GetCachedBufferBytes(), 2 * kLargeBufferBytes);
  AllocateBuffer(3 * kLargeBufferBytes);
  EXPECT_EQ(GetCachedBufferBytes(), 0);
}

TEST_F(BuffersTest, CachedBuffersDoNotIncreasePeakMemory) {
  SetBufferCacheLimit(SIZE_MAX);
  TestRandom rng(1);
  std::vector<std::shared_ptr<void>> buffers(4);
  std::vector<size_t> sizes(buffers.size());
  size_t in_use = 0;
  size_t peak = 0;
  for (int round = 0; round < 300; ++round) {
    const auto slot = static_cast<size_t>(rng.NextInt(0, 3));
    buffers[slot].reset();
    in_use -= sizes[slot];
    sizes[slot] = kLargeBufferBytes * rng.NextInt(1, 7);
    buffers[slot] = AllocateBuffer(sizes[slot]);
    in_use += sizes[slot];
    peak = std::max(peak, in_use);
    ASSERT_LE(in_use + GetCachedBufferBytes(), peak);
  }
}

}  // namespace
}  // namespace verifyop::core
