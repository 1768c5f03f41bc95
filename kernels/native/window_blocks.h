// Takes the pixels of a pool or a depthwise convolution to the inner loops, a block at a time.
#pragma once

#include "kernels/core/window.h"
#include "kernels/simd/simd.h"

namespace pteron::kernels {

class WindowBlocks {
 public:
  // Unless a row table is needed, large or dilated windows of many channels go by their reaches.
  explicit WindowBlocks(const Window& window, bool needs_table = false);

  // The first floats of the shared space, one for each channel, are left to the caller.
  ScratchSize scratch() const;

  // Calls body(block, its first pixel) on the call's threads. The block's `out` is that pixel's.
  void ForEach(const Call& call, const float* input, const float* padding,
               absl::FunctionRef<void(const simd::WindowBlock&, int64_t)> body) const;

 private:
  int64_t padding_bytes() const;

  const Window& window_;
  bool by_reaches_;
};

}  // namespace pteron::kernels
