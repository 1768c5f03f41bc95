// Takes the pixels of a pool or a depthwise convolution to the inner loops, a block at a time.
#pragma once

#include "kernels/core/window.h"
#include "kernels/simd/window_rows.h"

namespace pteron::kernels {

class WindowBlocks {
 public:
  using Body = absl::FunctionRef<void(const simd::WindowBlock&, int64_t)>;

  // Unless a row table is needed, windows go by joined pixels or by their reaches where that pays:
  // see simd::WindowBlock.
  explicit WindowBlocks(const Window& window, bool needs_table = false);

  // How many pixels each block takes as one, or 0 if they are not joined.
  int64_t joined() const { return joined_; }

  // The first floats of the shared space, one for each channel, are left to the caller.
  ScratchSize scratch() const;
  int64_t padding_bytes() const;  // those floats

  // Calls body(block, its first pixel) on the call's threads. The block's `out` is that pixel's.
  void ForEach(const Call& call, const float* input, const float* padding, Body body) const;

 private:
  void ForEachPiece(const Call& call, const float* input, float padding, Body body) const;

  const Window& window_;
  int64_t joined_;
  bool by_reaches_;
};

}  // namespace pteron::kernels
