#include "kernels/core/window.h"

#include <cstring>
#include <limits>

#include "base/arithmetic.h"

namespace pteron::kernels {
namespace {

// Keeps products of two of a window's numbers from overflowing.
constexpr int64_t kLargestSetting = std::numeric_limits<int32_t>::max();
constexpr int64_t kMostTaps = int64_t{1} << 24;

int64_t OutputSize(const Window::Axis& axis, Window::Mode mode) {
  const int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
  const int64_t pads = axis.pad_before + axis.pad_after;
  if (mode == Window::Mode::kTransposed) return (axis.input - 1) * axis.stride + reach - pads;
  const int64_t slack = axis.input + pads - reach;
  if (mode == Window::Mode::kFloor) return CheckedFloorDiv(slack, axis.stride).value_or(0) + 1;
  return std::min(CheckedFloorDiv(slack + axis.stride - 1, axis.stride).value_or(0) + 1,
                  CeilDiv(axis.input + axis.pad_before, axis.stride));
}

// The i in [0, length) for which start + i * step lies in [0, size).
std::pair<int64_t, int64_t> InsideRange(int64_t start, int64_t step, int64_t length, int64_t size) {
  if (step == 1) {
    const int64_t first = std::clamp<int64_t>(-start, 0, length);
    return {first, std::clamp(size - start, first, length)};
  }
  const int64_t begin = start >= 0 ? 0 : std::min(CeilDiv(-start, step), length);
  if (start + (length - 1) * step < size) return {begin, length};
  return {begin, std::max(CeilDiv(std::max<int64_t>(size - start, 0), step), begin)};
}

// Short runs are the rule here, and a call to memcpy costs more than they do. So each piece of all
// the runs is copied in turn.
template <typename T, int64_t kPiece = 32 / sizeof(T)>
void CopyRuns(const T* source, int64_t source_stride, int64_t length, int64_t runs, T* target,
              int64_t target_stride) {
  if constexpr (kPiece > 1) {
    if (length < kPiece)
      return CopyRuns<T, kPiece / 2>(source, source_stride, length, runs, target, target_stride);
  }
  for (int64_t i = 0; i < length; i += kPiece) {
    const int64_t at = std::min(i, length - kPiece);
    for (int64_t run = 0; run < runs; ++run)
      std::memcpy(target + run * target_stride + at, source + run * source_stride + at,
                  kPiece * sizeof(T));
  }
}

}  // namespace

absl::StatusOr<Window> Window::Over(const Shape& shape, Integers kernel, Integers strides,
                                    Integers pads, Integers dilations, Mode mode) {
  const size_t rank = kernel.size();
  PTERON_REQUIRE(rank >= 1 && rank <= 3 && shape.span().size() == rank + 2 &&
                     strides.size() == rank && pads.size() == 2 * rank && dilations.size() == rank,
                 "a window of ", kernel, " with strides ", strides, ", pads ", pads,
                 " and dilations ", dilations, " does not fit an input of shape ", shape);
  Window window;
  window.spatial_rank_ = static_cast<int>(rank);
  window.batch_ = shape[0];
  window.channels_ = shape.back();
  window.transposed_ = mode == Mode::kTransposed;
  for (size_t i = 0; i < rank; ++i) {
    Axis& axis = window.axes_[3 - rank + i];
    axis = {shape.span()[i + 1], 0, kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]};
    PTERON_REQUIRE(std::min({axis.kernel, axis.stride, axis.dilation}) >= 1 &&
                       std::min(axis.pad_before, axis.pad_after) >=
                           (window.transposed_ ? -kLargestSetting : 0) &&
                       std::max({axis.input, axis.kernel, axis.stride, axis.dilation,
                                 axis.pad_before, axis.pad_after}) <= kLargestSetting &&
                       window.taps() <= kMostTaps,
                   "a window of ", kernel, " with strides ", strides, ", pads ", pads,
                   " and dilations ", dilations, " is out of range");
    axis.output = OutputSize(axis, mode);
    PTERON_REQUIRE(axis.output > 0 || (axis.output == 0 && axis.input == 0), "a window of ", kernel,
                   " is too large for an input of spatial shape ", shape.span().subspan(1, rank));
  }
  return window;
}

Shape Window::OutputShape(int64_t channels) const {
  Shape shape = {batch_};
  for (int i = 3 - spatial_rank_; i < 3; ++i) shape.push_back(axes_[i].output);
  shape.push_back(channels);
  return shape;
}

bool Window::IsPointwise() const {
  return std::ranges::all_of(axes_, [](const Axis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.pad_after == 0;
  });
}

bool Window::IsDilated() const {
  return std::ranges::any_of(axes_,
                             [](const Axis& axis) { return axis.kernel > 1 && axis.dilation > 1; });
}

std::pair<int64_t, int64_t> Window::Axis::TapsInside(int64_t position) const {
  return InsideRange(position * stride - pad_before, dilation, kernel, input);
}

double Window::ShareInside() const {
  double share = 1;
  for (const Axis& axis : axes_) {
    if (axis.output == 0 || axis.pad_before + axis.pad_after == 0) continue;
    // Of a long window, some taps stand for all.
    const int64_t samples = std::min<int64_t>(axis.kernel, 16);
    int64_t inside = 0;
    for (int64_t i = 0; i < samples; ++i) {
      const int64_t tap = (2 * i + 1) * axis.kernel / (2 * samples);
      const auto [begin, end] =
          InsideRange(tap * axis.dilation - axis.pad_before, axis.stride, axis.output, axis.input);
      inside += end - begin;
    }
    share *= static_cast<double>(inside) / static_cast<double>(samples * axis.output);
  }
  return share;
}

int64_t Window::PixelsPerTable() const {
  constexpr int64_t kEntries = 2048;
  return std::clamp<int64_t>(kEntries / taps() / 24, 1, 8) * 24;
}

int64_t Window::Source(const Axis& axis, int64_t output, int64_t tap) const {
  int64_t source = output * axis.stride - axis.pad_before + tap * axis.dilation;
  if (transposed_) {
    const int64_t spread = output + axis.pad_before - tap * axis.dilation;
    source = spread % axis.stride == 0 ? spread / axis.stride : -1;
  }
  return source >= 0 && source < axis.input ? source : -1;
}

template <typename T, typename Visitor>
void Window::ForEachLine(const T* input, int64_t first, int64_t count, Visitor visit) const {
  const auto& [depth, height, width] = axes_;
  for (Run run; run.done < count; run.done += run.length) {
    const int64_t line = (first + run.done) / width.output;
    const int64_t plane = line / height.output;
    run.x = (first + run.done) % width.output;
    run.length = std::min(count - run.done, width.output - run.x);
    for (int64_t d = 0; d < depth.kernel; ++d) {
      const int64_t z = Source(depth, plane % depth.output, d);
      for (int64_t h = 0; h < height.kernel; ++h) {
        const int64_t y = Source(height, line % height.output, h);
        const int64_t source = (plane / depth.output * depth.input + z) * height.input + y;
        visit(run, d * height.kernel + h,
              z < 0 || y < 0 ? nullptr : input + source * width.input * channels_);
      }
    }
  }
}

void Window::FindLines(const float* input, int64_t pixel, const float** lines) const {
  ForEachLine(input, pixel, 1, [&](Run, int64_t index, const float* line) { lines[index] = line; });
}

template <typename T>
void Window::FillRowTable(const T* input, const T* padding, int64_t first, int64_t count,
                          const T** table) const {
  const Axis width = axes_[2];
  const int64_t channels = channels_;
  ForEachLine(input, first, count, [&](const Run run, int64_t outer_tap, const T* line) {
    for (int64_t w = 0; w < width.kernel; ++w) {
      const T** rows = table + (outer_tap * width.kernel + w) * count + run.done;
      if (line == nullptr) {
        std::fill_n(rows, run.length, padding);
      } else if (transposed_) {
        for (int64_t i = 0; i < run.length; ++i) {
          const int64_t x = Source(width, run.x + i, w);
          rows[i] = x < 0 ? padding : line + x * channels;
        }
      } else {
        const int64_t start = run.x * width.stride - width.pad_before + w * width.dilation;
        const auto [begin, end] = InsideRange(start, width.stride, run.length, width.input);
        std::fill(rows, rows + begin, padding);
        for (int64_t i = begin; i < end; ++i)
          rows[i] = line + (start + i * width.stride) * channels;
        std::fill(rows + end, rows + run.length, padding);
      }
    }
  });
}

std::pair<int64_t, int64_t> Window::WholeSpans(Run run) const {
  const Axis& width = axes_[2];
  return InsideRange(run.x * width.stride - width.pad_before, width.stride, run.length,
                     width.input - width.kernel + 1);
}

template <typename T>
void Window::CopyTaps(const T* line, int64_t x, int64_t taps, T padding, T* target) const {
  const Axis& width = axes_[2];
  std::fill_n(target, taps * channels_, padding);
  if (line == nullptr) return;
  const int64_t start = x * width.stride - width.pad_before;
  const auto [from, to] = InsideRange(start, width.dilation, taps, width.input);
  if (from == to) return;
  const bool is_dense = width.dilation == 1;
  CopyRuns(line + (start + from * width.dilation) * channels_, width.dilation * channels_,
           is_dense ? (to - from) * channels_ : channels_, is_dense ? 1 : to - from,
           target + from * channels_, channels_);
}

template <typename T>
void Window::CopyPatches(const T* input, int64_t first, int64_t count, T* patches,
                         T padding) const {
  const Axis width = axes_[2];
  const int64_t patch_size = taps() * channels_;
  ForEachLine(input, first, count, [&](const Run run, int64_t outer_tap, const T* line) {
    auto [begin, end] = WholeSpans(run);
    if (line == nullptr || width.dilation != 1) begin = end = 0;
    T* const targets = patches + run.done * patch_size + outer_tap * span();
    if (begin < end)
      CopyRuns(line + ((run.x + begin) * width.stride - width.pad_before) * channels_,
               width.stride * channels_, span(), end - begin, targets + begin * patch_size,
               patch_size);
    for (int64_t i = 0; i < begin; ++i)
      CopyTaps(line, run.x + i, width.kernel, padding, targets + i * patch_size);
    for (int64_t i = end; i < run.length; ++i)
      CopyTaps(line, run.x + i, width.kernel, padding, targets + i * patch_size);
  });
}

#define PTERON_INSTANTIATE(T)                                                                   \
  template void Window::FillRowTable<T>(const T*, const T*, int64_t, int64_t, const T**) const; \
  template void Window::CopyPatches<T>(const T*, int64_t, int64_t, std::add_pointer_t<T>, T) const
PTERON_INSTANTIATE(float);
PTERON_INSTANTIATE(uint8_t);
#undef PTERON_INSTANTIATE

const float* Zeros(int64_t count, float* scratch) {
  alignas(64) static constexpr float kZeros[2048] = {};
  if (count <= std::ssize(kZeros)) return kZeros;
  std::fill_n(scratch, count, 0.0F);
  return scratch;
}

}  // namespace pteron::kernels
