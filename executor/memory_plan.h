// Placing tensors in an arena.
#pragma once

#include <cstdint>
#include <span>

namespace pteron {

inline constexpr int64_t kArenaAlignment = 64;

struct Buffer {
  int64_t size = 0;
  // The steps that write it and that last need it, inclusive.
  int first_step = 0;
  int last_step = 0;
  int64_t offset = 0;
};

// Sets each offset so that buffers that are alive together do not overlap, and returns the arena's
// size. The largest buffers go first, each into the tightest gap that holds it.
int64_t PlaceBuffers(std::span<Buffer> buffers);

}  // namespace pteron
