// The sliding window of convolution and pooling, over channels-last tensors.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "kernels/core/kernel.h"

namespace pteron::kernels {

// Always three spatial dimensions: a tensor with fewer has leading ones of size 1.
class Window {
 public:
  struct Axis {
    int64_t input = 1;
    int64_t output = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad_before = 0;
    int64_t pad_after = 0;

    // Those of one output's taps that lie inside the input, if the window is not transposed.
    std::pair<int64_t, int64_t> TapsInside(int64_t position) const;
    // The inputs, padding included, from the first that so many neighbouring outputs read to the
    // last.
    int64_t Extent(int64_t outputs) const {
      return (outputs - 1) * stride + (kernel - 1) * dilation + 1;
    }
    // How many tiles cover the output. A tile's pixels are a dilation apart, so that many take
    // turns.
    int64_t TilesOf(int64_t pixels) const {
      const int64_t period = pixels * dilation;
      return output / period * dilation + std::min(output % period, dilation);
    }
  };

  enum class Mode : uint8_t {
    kFloor,       // only windows that lie within the padded input
    kCeil,        // also a last one that overhangs it, unless that starts past the input
    kTransposed,  // the input is spread by the stride; pads crop the output, or if negative extend
                  // it
  };

  // For the arguments of an operator with an `input` [N, spatial..., C] and a native::Window.
  template <typename Named>
  static absl::StatusOr<Window> Of(const Named& args, Mode mode) {
    return Over(args.input.shape, args.kernel, args.strides, args.pads, args.dilations, mode);
  }
  static absl::StatusOr<Window> Over(const Shape& shape, Integers kernel, Integers strides,
                                     Integers pads, Integers dilations, Mode mode);

  const std::array<Axis, 3>& axes() const { return axes_; }
  int64_t taps() const { return axes_[0].kernel * axes_[1].kernel * axes_[2].kernel; }
  int64_t channels() const { return channels_; }
  // The elements in one line of the window.
  int64_t span() const { return axes_[2].kernel * channels_; }
  // Over the whole batch.
  int64_t output_pixels() const {
    return batch_ * axes_[0].output * axes_[1].output * axes_[2].output;
  }
  Shape OutputShape(int64_t channels) const;
  // Whether each output pixel reads just the input pixel with the same index.
  bool IsPointwise() const;
  bool IsDilated() const;
  // About what part of all the taps is not padding, if the window is not transposed.
  double ShareInside() const;

  // Sets one entry of `lines` for each line of a pixel's window: to the start of that line of
  // `input`, or to null.
  void FindLines(const float* input, int64_t pixel, const float** lines) const;

  // Sets table[tap * count + i] to the pixel of `input` that the tap reads for output pixel
  // first + i, or to `padding`. Working this out for a few pixels at a time keeps it in cache.
  // Here and below, T is float or uint8_t.
  template <typename T>
  void FillRowTable(const T* input, const T* padding, int64_t first, int64_t count,
                    const T** table) const;

  // How many pixels to put in one row table.
  int64_t PixelsPerTable() const;

  // Copies the window of each of those pixels, with `padding`, to `count` dense rows. Not for a
  // transposed window.
  template <typename T>
  void CopyPatches(const T* input, int64_t first, int64_t count, T* patches, T padding = 0) const;

 private:
  // A run of output pixels within one line.
  struct Run {
    int64_t done = 0;  // the pixels of the range before it
    int64_t x = 0;
    int64_t length = 0;
  };

  // Calls visit(run, index of the pair of outer taps, start of that input line or null).
  template <typename T, typename Visitor>
  void ForEachLine(const T* input, int64_t first, int64_t count, Visitor visit) const;
  // The pixels of a run whose spans lie within the input's line.
  std::pair<int64_t, int64_t> WholeSpans(Run run) const;
  // Copies `taps` taps along a line, from the first of output pixel `x`.
  template <typename T>
  void CopyTaps(const T* line, int64_t x, int64_t taps, T padding, T* target) const;
  // The input coordinate, or -1 for padding.
  int64_t Source(const Axis& axis, int64_t output, int64_t tap) const;

  std::array<Axis, 3> axes_;
  int spatial_rank_ = 0;
  int64_t batch_ = 0;
  int64_t channels_ = 0;
  bool transposed_ = false;
};

// Of `count` places from `first` on, how many lie before a line of `length`, and how many in it.
inline std::pair<int64_t, int64_t> BeforeAndInside(int64_t first, int64_t count, int64_t length) {
  const int64_t before = std::clamp<int64_t>(-first, 0, count);
  return {before, std::clamp(length - first, before, count) - before};
}

// `count` zeros for padding. They are written to `scratch` only if there are many, since constant
// ones can stay in every thread's cache.
const float* Zeros(int64_t count, float* scratch);

}  // namespace pteron::kernels
