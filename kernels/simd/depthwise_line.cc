#include "kernels/simd/targets.h"

#include <algorithm>

#include "kernels/simd/depthwise_line.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/depthwise_line.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

// Without vectors, more would only add to the size.
constexpr int kLinePixels = kLanes == 1 ? 2 : 7;
// Where a vector is this short, fewer channels than fill one are too rare to have fast loops.
constexpr bool kHasWholeVectors = kLanes <= 4;

template <int kFrom, int kTo>
struct LineRange {};

// Up to kLinePixels outputs of each line, from `first` on, for kVectors of channels from `channel`
// on. walk(row, channel) gives a function that returns that row's inputs for their windows, one
// after another.
template <int kWidth, int kStride, int kLines, int kVectors, typename Walk>
HWY_INLINE void ConvolveVectors(const DepthwiseLine& line, const InlineClamp clamp, int64_t first,
                                int64_t count, int64_t channel, int64_t lanes, Walk walk) {
  constexpr int kColumns = (kLinePixels - 1) * kStride + kWidth;
  const int64_t channels = line.channels;
  const int64_t rows = line.row_count;
  Vec sums[kVectors * kLines][kLinePixels];
  PTERON_UNROLL for (int i = 0; i < kVectors * kLines; ++i) {
    const Vec bias = line.bias == nullptr
                         ? Splat(0)
                         : LoadUpTo(line.bias + channel + i / kLines * kLanes, lanes);
    PTERON_UNROLL for (Vec& sum : sums[i]) sum = bias;
  }
  // To the lines from kFrom to before kTo.
  const auto add_row = [&]<int kFrom, int kTo>(int64_t row, LineRange<kFrom, kTo>) PTERON_INLINED {
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
      const int64_t c = channel + v * kLanes;
      Vec weights[kLines][kWidth];
      PTERON_UNROLL for (int l = kFrom; l < kTo; ++l) {
        const float* at = line.weights + (row - l) * kWidth * channels + c;
        PTERON_UNROLL for (int w = 0; w < kWidth; ++w, Advance(at, channels)) weights[l][w] =
            LoadUpTo(at, lanes);
      }
      auto next = walk(row, c);
      PTERON_UNROLL for (int j = 0; j < kColumns; ++j) {
        const Vec x = LoadUpTo(next(), lanes);
        PTERON_UNROLL for (int p = 0; p < kLinePixels; ++p) {
          const int w = j - p * kStride;
          if (w < 0 || w >= kWidth) continue;
          PTERON_UNROLL for (int l = kFrom; l < kTo; ++l) sums[v * kLines + l][p] =
              hn::MulAdd(x, weights[l][w], sums[v * kLines + l][p]);
        }
      }
    }
  };
  if constexpr (kLines == 2) add_row(0, LineRange<0, 1>());
  _Pragma("GCC unroll 1") for (int64_t row = kLines - 1; row < rows; ++row)
      add_row(row, LineRange<0, kLines>());
  if constexpr (kLines == 2) add_row(rows, LineRange<1, 2>());
  const int64_t line_floats = line.out_width * channels;
  float* target = line.out + first * channels + channel;
  PTERON_UNROLL for (int p = 0; p < kLinePixels; ++p) {
    if (p >= count) break;
    PTERON_UNROLL for (int i = 0; i < kVectors * kLines; ++i)
        StoreUpTo(ClampTo(sums[i][p], Splat(clamp.low), Splat(clamp.high)),
                  target + i % kLines * line_floats + i / kLines * kLanes, lanes);
    Advance(target, channels);
  }
}

// The same for all the channels.
template <int kWidth, int kStride, int kLines, typename Walk>
HWY_INLINE void ConvolvePixels(const DepthwiseLine& line, const InlineClamp clamp, int64_t first,
                               int64_t count, Walk walk) {
  // Where pixels lie a power of two apart, the cache lines of a large window compete for a few
  // sets, and would be gone before AVX2 came back for their second halves.
  constexpr int kVectors = kLanes == 8 && kWidth > 3 ? 2 : 1;
  const int64_t channels = line.channels;
  // Only AVX-512 stores a part of a vector quickly. Elsewhere the last overlaps its neighbour.
  if constexpr (kHasWholeVectors) {
    for (int64_t c = 0; c < channels; c += kLanes)
      ConvolveVectors<kWidth, kStride, kLines, 1>(line, clamp, first, count,
                                                  std::min(c, channels - kLanes), kLanes, walk);
  } else {
    int64_t c = 0;
    for (; c + kVectors * kLanes <= channels; c += kVectors * kLanes)
      ConvolveVectors<kWidth, kStride, kLines, kVectors>(line, clamp, first, count, c, kLanes,
                                                         walk);
    for (; c < channels; c += kLanes) {
      const int64_t from = kLanes == 16 ? c : std::max<int64_t>(std::min(c, channels - kLanes), 0);
      ConvolveVectors<kWidth, kStride, kLines, 1>(line, clamp, first, count, from, channels - from,
                                                  walk);
      if constexpr (kVectors == 1) break;
    }
  }
}

template <int kWidth, int kStride, int kLines = 1>
HWY_NOINLINE void ConvolveLine(const DepthwiseLine line) {
  constexpr int kColumns = (kLinePixels - 1) * kStride + kWidth;
  const int64_t channels = line.channels;
  const int64_t rows = line.row_count + kLines - 1;
  const InlineClamp clamp(line.activation);
  const bool has_all_rows = std::count(line.rows, line.rows + rows, nullptr) == 0;
  for (int64_t first = 0; first < line.out_width; first += kLinePixels) {
    const int64_t left = first * kStride - line.pad_left;
    const int64_t count = line.out_width - first;
    if (has_all_rows && left >= 0 && left + kColumns <= line.in_width && count >= kLinePixels) {
      ConvolvePixels<kWidth, kStride, kLines>(
          line, clamp, first, kLinePixels, [&](int64_t row, int64_t c) {
            return [at = line.rows[row] + left * channels + c, channels]() mutable {
              const float* const own = at;
              Advance(at, channels);
              return own;
            };
          });
      continue;
    }
    const float* pixels[DepthwiseLine::kMostRows][kColumns];
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t width = line.rows[row] == nullptr ? 0 : line.in_width;
      PTERON_UNROLL for (int j = 0; j < kColumns; ++j) {
        const int64_t x = left + j;
        pixels[row][j] = x >= 0 && x < width ? line.rows[row] + x * channels : line.zeros;
      }
    }
    ConvolvePixels<kWidth, kStride, kLines>(line, clamp, first, count, [&](int64_t row, int64_t c) {
      return [at = pixels[row], c]() mutable { return *at++ + c; };
    });
  }
  if (clamp.needs_pass)
    Activate(line.activation, line.out, line.out, kLines * line.out_width * channels);
}

// With 32 registers, a 3 by 3 window and its weights stay in them while it slides along the line.
template <int kStride, int kLines = 1>
HWY_NOINLINE void SlideAlongLine(const DepthwiseLine& line) {
  constexpr int kRows = 2 + kLines;
  const int64_t channels = line.channels;
  const int64_t line_floats = line.out_width * channels;
  const auto in_width = static_cast<uint64_t>(line.in_width);
  const InlineClamp clamp(line.activation);
  const Vec low = Splat(clamp.low);
  const Vec high = Splat(clamp.high);
  ForVectors(channels, [&](int64_t c, int64_t lanes) PTERON_INLINED {
    const Vec bias = line.bias == nullptr ? Splat(0) : LoadUpTo(line.bias + c, lanes);
    Vec weights[9];
    PTERON_UNROLL for (int tap = 0; tap < 9; ++tap) weights[tap] =
        LoadUpTo(line.weights + tap * channels + c, lanes);
    Vec window[kRows][3];
    const float* next[kRows];
    int64_t steps[kRows];
    PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
      PTERON_UNROLL for (int w = 0; w < 3; ++w) window[r][w] = bias;
      next[r] = (line.rows[r] == nullptr ? line.zeros : line.rows[r]) + c;
      steps[r] = line.rows[r] == nullptr ? 0 : channels;
    }
    int64_t x = -line.pad_left;
    const auto slide = [&]() PTERON_INLINED {
      const bool is_inside = static_cast<uint64_t>(x++) < in_width;
      PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
        window[r][0] = window[r][1];
        window[r][1] = window[r][2];
        window[r][2] = HWY_LIKELY(is_inside) ? LoadUpTo(next[r], lanes) : Splat(0);
        if (is_inside) next[r] += steps[r];
      }
    };
    PTERON_UNROLL for (int i = kStride; i < 3; ++i) slide();
    float* out = line.out + c;
    _Pragma("GCC unroll 3") for (int64_t left = line.out_width; left > 0; --left, out += channels) {
      PTERON_UNROLL for (int i = 0; i < kStride; ++i) slide();
      PTERON_UNROLL for (int l = 0; l < kLines; ++l) {
        Vec sum = bias;
        PTERON_UNROLL for (int tap = 0; tap < 9; ++tap) sum =
            hn::MulAdd(window[l + tap / 3][tap % 3], weights[tap], sum);
        StoreUpTo(ClampTo(sum, low, high), out + l * line_floats, lanes);
      }
    }
  });
  if (clamp.needs_pass) Activate(line.activation, line.out, line.out, kLines * line_floats);
}

// For fewer channels than fill a vector.
HWY_INLINE void ConvolveThinLine(const DepthwiseLine& line) {
  const int64_t channels = line.channels;
  for (int64_t p = 0; p < line.out_width; ++p) {
    Vec sum = line.bias == nullptr ? Splat(0) : LoadUpTo(line.bias, channels);
    for (int64_t tap = 0; tap < line.row_count * line.kernel_width; ++tap) {
      const float* const row = line.rows[tap / line.kernel_width];
      const int64_t x = p * line.stride - line.pad_left + tap % line.kernel_width;
      const bool is_inside = row != nullptr && x >= 0 && x < line.in_width;
      sum = hn::MulAdd(LoadUpTo(is_inside ? row + x * channels : line.zeros, channels),
                       LoadUpTo(line.weights + tap * channels, channels), sum);
    }
    StoreUpTo(sum, line.out + p * channels, channels);
  }
  Activate(line.activation, line.out, line.out, line.out_width * channels);
}

void ConvolveAnyLine(const DepthwiseLine& line) {
  if (kHasWholeVectors && line.channels < kLanes) return ConvolveThinLine(line);
  if constexpr (kLanes == 16) {
    if (line.kernel_width == 3 && line.row_count == 3)
      return line.stride == 1 ? SlideAlongLine<1>(line) : SlideAlongLine<2>(line);
  }
  if (line.kernel_width == 7) return ConvolveLine<7, 1>(line);
  if (line.kernel_width == 5)
    return line.stride == 1 ? ConvolveLine<5, 1>(line) : ConvolveLine<5, 2>(line);
  line.stride == 1 ? ConvolveLine<3, 1>(line) : ConvolveLine<3, 2>(line);
}

// Two lines share most of their loads, if there are registers for the sums of both.
void ConvolveAnyPair(const DepthwiseLine& line) {
  if constexpr (kLanes == 16) {
    if (line.stride == 1 && line.kernel_width == 3 && line.row_count == 3)
      return SlideAlongLine<1, 2>(line);
    if (line.stride == 1 && line.kernel_width == 5) return ConvolveLine<5, 1, 2>(line);
  }
  ConvolveAnyLine(line);
  DepthwiseLine second = line;
  std::copy_n(line.rows + 1, line.row_count, second.rows);
  second.out += line.out_width * line.channels;
  ConvolveAnyLine(second);
}

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(ConvolveAnyLine);
HWY_EXPORT(ConvolveAnyPair);

void Depthwise(const DepthwiseLine& line) { HWY_DYNAMIC_DISPATCH(ConvolveAnyLine)(line); }
void DepthwisePair(const DepthwiseLine& line) { HWY_DYNAMIC_DISPATCH(ConvolveAnyPair)(line); }

}  // namespace pteron::kernels::simd
#endif
