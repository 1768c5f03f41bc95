// A convolution's rows without a table entry for each tap.
//
// The pixels of a task read a rectangle of the input. Where that crosses an edge, or is for one of
// several groups, it is copied with its padding: only its sides, if those are enough. Every window
// then lies alike: at a pixel's own start, plus the same few offsets.
#pragma once

#include "kernels/core/gemm.h"
#include "kernels/core/window.h"

namespace pteron::kernels {

class PaddedBand {
 public:
  // For a convolution that is not transposed. The outputs are those of one group.
  PaddedBand(const Window& window, int64_t groups, int64_t outputs);

  // Neither the batch nor the threads have a say.
  bool suits() const { return suits_; }

  // The product is cut into batches of so many rows: a line of a wide image, or a whole narrow one.
  int64_t rows_per_batch() const { return width_.output * (by_lines_ ? 1 : height_.output); }
  int64_t segments() const { return height_.kernel * (width_.dilation == 1 ? 1 : width_.kernel); }
  int64_t scratch_per_thread() const;

  // Gives `block`, which lies within one batch from `pixel` on, its left operand. `input` is at the
  // first channel of the group.
  void FindRows(const float* input, int64_t pixel, std::byte* scratch,
                simd::GemmBlock& block) const;

 private:
  // In pixels of the input, and perhaps beyond its edges.
  struct Rectangle {
    int64_t top;
    int64_t left;
    int64_t lines;
    int64_t pixels;
  };

  void Copy(const float* image, const Rectangle& part, float* lines, int64_t pitch) const;

  const Window::Axis& height_;
  const Window::Axis& width_;
  int64_t all_channels_;
  int64_t channels_;  // of a group
  bool by_lines_;
  int64_t copied_floats_ = 0;
  bool suits_ = false;
};

}  // namespace pteron::kernels
