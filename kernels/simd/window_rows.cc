// Depthwise convolution and pooling: each channel on its own, over a window.
#include "kernels/simd/targets.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/window_rows.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

// Independent sums, enough to hide the latency of a multiply-add.
constexpr int kPixelsAtOnce = 8;

enum class Combine { kWeightedSum, kSum, kMax };

struct Weighting {
  const float* weights = nullptr;
  const float* bias = nullptr;
  InlineClamp clamp{Activation()};
  float scale = 1;  // of a plain sum
};

template <Combine kCombine, int kPixels>
HWY_INLINE void CombinePixels(const WindowBlock& block, const Weighting& weighting, int64_t pixel) {
  const int64_t channels = block.channels;
  ForVectors(channels, [&](int64_t c, int64_t lanes) HWY_ATTR {
    Vec start = Splat(kCombine == Combine::kMax ? -Activation::kInfinity : 0);
    if (weighting.bias != nullptr) start = LoadUpTo(weighting.bias + c, lanes);
    Vec results[kPixels];
    PTERON_UNROLL for (int p = 0; p < kPixels; ++p) results[p] = start;
    const float* const* rows = block.row_table + pixel;
    for (int64_t tap = 0; tap < block.taps; ++tap, rows += block.pixels) {
      Vec weight = start;
      if constexpr (kCombine == Combine::kWeightedSum) {
        weight = LoadUpTo(weighting.weights + tap * channels + c, lanes);
      }
      PTERON_UNROLL for (int p = 0; p < kPixels; ++p) {
        const Vec x = LoadUpTo(rows[p] + c, lanes);
        if constexpr (kCombine == Combine::kWeightedSum) {
          results[p] = hn::MulAdd(x, weight, results[p]);
        } else if constexpr (kCombine == Combine::kSum) {
          results[p] = hn::Add(x, results[p]);
        } else {
          results[p] = hn::IfThenElse(hn::Or(hn::Gt(x, results[p]), hn::IsNaN(x)), x, results[p]);
        }
      }
    }
    PTERON_UNROLL for (int p = 0; p < kPixels; ++p) {
      if constexpr (kCombine == Combine::kWeightedSum) {
        results[p] = ClampTo(results[p], Splat(weighting.clamp.low), Splat(weighting.clamp.high));
      }
      if constexpr (kCombine == Combine::kSum)
        results[p] = hn::Mul(results[p], Splat(weighting.scale));
      StoreUpTo(results[p], block.out + (pixel + p) * channels + c, lanes);
    }
  });
}

// The copies tell the compiler that no store to the output changes them.
template <Combine kCombine>
HWY_INLINE void CombineBlock(const WindowBlock block, const Weighting weighting) {
  int64_t pixel = 0;
  for (; pixel + kPixelsAtOnce <= block.pixels; pixel += kPixelsAtOnce) {
    CombinePixels<kCombine, kPixelsAtOnce>(block, weighting, pixel);
  }
  for (; pixel < block.pixels; ++pixel) CombinePixels<kCombine, 1>(block, weighting, pixel);
}

void WeightedSumBlock(const WindowBlock& block, const float* weights, const float* bias,
                      Activation activation) {
  const InlineClamp clamp(activation);
  CombineBlock<Combine::kWeightedSum>(block, {weights, bias, clamp});
  if (clamp.needs_pass) Activate(activation, block.out, block.out, block.pixels * block.channels);
}

constexpr int kLinePixels = 7;

// Up to kLinePixels outputs from `first` on. walk(row, channel) gives a function that returns that
// row's inputs for their windows, one after another.
template <int kWidth, int kStride, typename Walk>
HWY_INLINE void ConvolvePixels(const DepthwiseLine& line, const InlineClamp clamp, int64_t first,
                               int64_t count, Walk walk) {
  constexpr int kColumns = (kLinePixels - 1) * kStride + kWidth;
  const int64_t channels = line.channels;
  const int64_t rows = line.row_count;
  const float* const bias = line.bias;
  const float* const all_weights = line.weights;
  float* const out = line.out + first * channels;
  ForVectors(channels, [&](int64_t c, int64_t lanes) PTERON_INLINED {
    Vec sums[kLinePixels];
    PTERON_UNROLL for (int p = 0; p < kLinePixels; ++p) sums[p] =
        bias == nullptr ? Splat(0) : LoadUpTo(bias + c, lanes);
    _Pragma("GCC unroll 1") for (int64_t row = 0; row < rows; ++row) {
      Vec weights[kWidth];
      PTERON_UNROLL for (int w = 0; w < kWidth; ++w) weights[w] =
          LoadUpTo(all_weights + (row * kWidth + w) * channels + c, lanes);
      auto next = walk(row, c);
      PTERON_UNROLL for (int j = 0; j < kColumns; ++j) {
        const Vec x = LoadUpTo(next(), lanes);
        PTERON_UNROLL for (int p = 0; p < kLinePixels; ++p) {
          const int w = j - p * kStride;
          if (w >= 0 && w < kWidth) sums[p] = hn::MulAdd(x, weights[w], sums[p]);
        }
      }
    }
    float* target = out + c;
    PTERON_UNROLL for (int p = 0; p < kLinePixels; ++p) {
      if (p >= count) break;
      StoreUpTo(ClampTo(sums[p], Splat(clamp.low), Splat(clamp.high)), target, lanes);
      Advance(target, channels);
    }
  });
}

template <int kWidth, int kStride>
HWY_NOINLINE void ConvolveLine(const DepthwiseLine& line) {
  constexpr int kColumns = (kLinePixels - 1) * kStride + kWidth;
  const int64_t channels = line.channels;
  const InlineClamp clamp(line.activation);
  const bool has_all_rows = std::count(line.rows, line.rows + line.row_count, nullptr) == 0;
  for (int64_t first = 0; first < line.out_width; first += kLinePixels) {
    const int64_t left = first * kStride - line.pad_left;
    const int64_t count = line.out_width - first;
    if (has_all_rows && left >= 0 && left + kColumns <= line.in_width && count >= kLinePixels) {
      ConvolvePixels<kWidth, kStride>(line, clamp, first, kLinePixels, [&](int64_t row, int64_t c) {
        return [at = line.rows[row] + left * channels + c, channels]() mutable {
          const float* const own = at;
          Advance(at, channels);
          return own;
        };
      });
      continue;
    }
    const float* pixels[DepthwiseLine::kMostRows][kColumns];
    for (int64_t row = 0; row < line.row_count; ++row) {
      const int64_t width = line.rows[row] == nullptr ? 0 : line.in_width;
      PTERON_UNROLL for (int j = 0; j < kColumns; ++j) {
        const int64_t x = left + j;
        pixels[row][j] = x >= 0 && x < width ? line.rows[row] + x * channels : line.zeros;
      }
    }
    ConvolvePixels<kWidth, kStride>(line, clamp, first, count, [&](int64_t row, int64_t c) {
      return [at = pixels[row], c]() mutable { return *at++ + c; };
    });
  }
  if (clamp.needs_pass) Activate(line.activation, line.out, line.out, line.out_width * channels);
}

// With 32 registers, a 3 by 3 window and its weights stay in them while it slides along the line.
template <int kStride>
HWY_NOINLINE void SlideAlongLine(const DepthwiseLine& line) {
  const int64_t channels = line.channels;
  const auto in_width = static_cast<uint64_t>(line.in_width);
  const InlineClamp clamp(line.activation);
  const Vec low = Splat(clamp.low);
  const Vec high = Splat(clamp.high);
  ForVectors(channels, [&](int64_t c, int64_t lanes) PTERON_INLINED {
    const Vec bias = line.bias == nullptr ? Splat(0) : LoadUpTo(line.bias + c, lanes);
    Vec weights[3][3];
    Vec window[3][3];
    const float* next[3];
    int64_t steps[3];
    PTERON_UNROLL for (int r = 0; r < 3; ++r) {
      PTERON_UNROLL for (int w = 0; w < 3; ++w) {
        weights[r][w] = LoadUpTo(line.weights + (r * 3 + w) * channels + c, lanes);
        window[r][w] = bias;
      }
      next[r] = (line.rows[r] == nullptr ? line.zeros : line.rows[r]) + c;
      steps[r] = line.rows[r] == nullptr ? 0 : channels;
    }
    int64_t x = -line.pad_left;
    const auto slide = [&]() PTERON_INLINED {
      const bool is_inside = static_cast<uint64_t>(x++) < in_width;
      PTERON_UNROLL for (int r = 0; r < 3; ++r) {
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
      Vec sum = bias;
      PTERON_UNROLL for (int tap = 0; tap < 9; ++tap) sum =
          hn::MulAdd(window[tap / 3][tap % 3], weights[tap / 3][tap % 3], sum);
      StoreUpTo(ClampTo(sum, low, high), out, lanes);
    }
  });
  if (clamp.needs_pass) Activate(line.activation, line.out, line.out, line.out_width * channels);
}

void ConvolveAnyLine(const DepthwiseLine& line) {
  if constexpr (kLanes == 16) {
    if (line.kernel_width == 3 && line.row_count == 3)
      return line.stride == 1 ? SlideAlongLine<1>(line) : SlideAlongLine<2>(line);
  }
  if (line.kernel_width == 7) return ConvolveLine<7, 1>(line);
  if (line.kernel_width == 5)
    return line.stride == 1 ? ConvolveLine<5, 1>(line) : ConvolveLine<5, 2>(line);
  line.stride == 1 ? ConvolveLine<3, 1>(line) : ConvolveLine<3, 2>(line);
}

void SumBlock(const WindowBlock& block, float scale) {
  CombineBlock<Combine::kSum>(block, {.scale = scale});
}
void MaxBlock(const WindowBlock& block) { CombineBlock<Combine::kMax>(block, {}); }

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(WeightedSumBlock);
HWY_EXPORT(ConvolveAnyLine);
HWY_EXPORT(SumBlock);
HWY_EXPORT(MaxBlock);

void WindowWeightedSum(const WindowBlock& block, const float* weights, const float* bias,
                       Activation activation) {
  HWY_DYNAMIC_DISPATCH(WeightedSumBlock)(block, weights, bias, activation);
}

void Depthwise(const DepthwiseLine& line) { HWY_DYNAMIC_DISPATCH(ConvolveAnyLine)(line); }
void WindowSum(const WindowBlock& block, float scale) {
  HWY_DYNAMIC_DISPATCH(SumBlock)(block, scale);
}
void WindowMax(const WindowBlock& block) { HWY_DYNAMIC_DISPATCH(MaxBlock)(block); }

}  // namespace pteron::kernels::simd
#endif
