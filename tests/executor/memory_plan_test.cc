#include "executor/memory_plan.h"

#include <random>

#include "tests/support.h"

namespace pteron::test {
namespace {

TEST(MemoryPlan, NeverOverlapsBuffersThatAreAliveTogether) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<Buffer> buffers(random() % 80);
    for (Buffer& buffer : buffers) {
      const int first = static_cast<int>(random() % 50);
      buffer = {static_cast<int64_t>(random() % 5000), first,
                first + static_cast<int>(random() % 12)};
    }
    const int64_t size = PlaceBuffers(buffers);
    for (const Buffer& a : buffers) {
      ASSERT_LE(a.offset + a.size, size);
      ASSERT_EQ(a.offset % kArenaAlignment, 0);
      for (const Buffer& b : buffers) {
        const bool together = a.first_step <= b.last_step && b.first_step <= a.last_step;
        const bool overlap =
            std::max(a.offset, b.offset) < std::min(a.offset + a.size, b.offset + b.size);
        ASSERT_FALSE(&a != &b && together && overlap);
      }
    }
  }
}

TEST(MemoryPlan, AChainNeedsRoomForTwo) {
  std::vector<Buffer> buffers(10);
  for (int i = 0; i < 10; ++i) buffers[i] = {1024, i, i + 1};
  EXPECT_EQ(PlaceBuffers(buffers), 2048);
}

}  // namespace
}  // namespace pteron::test
