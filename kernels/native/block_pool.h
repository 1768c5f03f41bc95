// A max pool whose windows lie side by side, over pixels that have just been computed.
#pragma once

#include "kernels/core/window.h"

namespace pteron::kernels {

class BlockPool {
 public:
  // Over lines or images of that shape.
  static absl::StatusOr<BlockPool> Over(const Shape& shape, Integers block);

  const Window::Axis& height() const { return window_.axes()[1]; }
  const Window::Axis& width() const { return window_.axes()[2]; }
  Shape OutputShape() const { return window_.OutputShape(window_.channels()); }
  int64_t taps() const { return window_.taps(); }
  int64_t table_bytes() const;

  // Makes `lines` dense lines of `count` results each, from lines that are `pitch` pixels apart.
  void Apply(const float* pixels, int64_t pitch, int64_t lines, int64_t count, const float** table,
             float* out) const;

 private:
  explicit BlockPool(const Window& window) : window_(window) {}

  Window window_;
};

}  // namespace pteron::kernels
