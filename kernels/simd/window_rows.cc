#include "kernels/simd/targets.h"

#include <algorithm>

#include "kernels/simd/window_rows.h"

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

HWY_INLINE Vec LargerOrNaN(Vec x, Vec largest) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // This instruction gives its second operand if either is NaN.
  const Vec larger = hn::Max(x, largest);
  if constexpr (kLanes == 8) return hn::Or(larger, hn::VecFromMask(kFloats, hn::IsNaN(x)));
  return hn::IfThenElse(hn::IsNaN(x), x, larger);
#else
  return hn::IfThenElse(hn::Or(hn::Gt(x, largest), hn::IsNaN(x)), x, largest);
#endif
}

template <Combine kCombine>
HWY_INLINE Vec StartOf(const Weighting& weighting, int64_t channel, int64_t lanes) {
  if (weighting.bias != nullptr) return LoadUpTo(weighting.bias + channel, lanes);
  return Splat(kCombine == Combine::kMax ? -Activation::kInfinity : 0);
}

template <Combine kCombine>
HWY_INLINE Vec WithTap(Vec result, Vec x, [[maybe_unused]] Vec weight) {
  if constexpr (kCombine == Combine::kWeightedSum) return hn::MulAdd(x, weight, result);
  if constexpr (kCombine == Combine::kSum) return hn::Add(x, result);
  return LargerOrNaN(x, result);
}

template <Combine kCombine>
HWY_INLINE Vec Finished(Vec result, [[maybe_unused]] const Weighting& weighting) {
  if constexpr (kCombine == Combine::kWeightedSum)
    return ClampTo(result, Splat(weighting.clamp.low), Splat(weighting.clamp.high));
  if constexpr (kCombine == Combine::kSum) return hn::Mul(result, Splat(weighting.scale));
  return result;
}

template <Combine kCombine, int kPixels>
HWY_INLINE void CombinePixels(const WindowBlock& block, const Weighting& weighting, int64_t pixel) {
  const int64_t channels = block.channels;
  ForVectors(channels, [&](int64_t c, int64_t lanes) HWY_ATTR {
    const Vec start = StartOf<kCombine>(weighting, c, lanes);
    Vec results[kPixels];
    PTERON_UNROLL for (int p = 0; p < kPixels; ++p) results[p] = start;
    const float* const* rows = block.row_table + pixel;
    int64_t tap = 0;
    if constexpr (kCombine == Combine::kMax) {
      PTERON_UNROLL for (int p = 0; p < kPixels; ++p) results[p] = LoadUpTo(rows[p] + c, lanes);
      ++tap, rows += block.pixels;
    }
    for (; tap < block.taps; ++tap, rows += block.pixels) {
      Vec weight = start;
      if constexpr (kCombine == Combine::kWeightedSum) {
        weight = LoadUpTo(weighting.weights + tap * channels + c, lanes);
      }
      PTERON_UNROLL for (int p = 0; p < kPixels; ++p) results[p] =
          WithTap<kCombine>(results[p], LoadUpTo(rows[p] + c, lanes), weight);
    }
    PTERON_UNROLL for (int p = 0; p < kPixels; ++p) StoreUpTo(
        Finished<kCombine>(results[p], weighting), block.out + (pixel + p) * channels + c, lanes);
  });
}

// Where the independent sums are neighbouring channels of one pixel.
constexpr int kReachVectors = kLanes == 8 ? 8 : 4;
static_assert(kReachVectors * kLanes <= WindowReach::kFewestChannels);

template <Combine kCombine>
HWY_INLINE void CombineReach(const WindowBlock& block, const Weighting& weighting, int64_t pixel,
                             int64_t c) {
  const int64_t channels = block.channels;
  const WindowReach reach = block.reaches[pixel];
  Vec results[kReachVectors];
  PTERON_UNROLL for (int v = 0; v < kReachVectors; ++v) results[v] =
      StartOf<kCombine>(weighting, c + v * kLanes, kLanes);
  const float* const* line = block.row_table;
  for (int64_t first = 0; first < block.taps; first += block.kernel_width, ++line) {
    if (*line == nullptr) continue;
    for (int64_t i = 0; i < reach.taps; ++i) {
      const float* const in = *line + reach.offset + i * block.dilation * channels + c;
      const float* const weights =
          kCombine == Combine::kWeightedSum
              ? weighting.weights + (first + reach.first_tap + i) * channels + c
              : in;
      PTERON_UNROLL for (int v = 0; v < kReachVectors; ++v) results[v] =
          WithTap<kCombine>(results[v], hn::LoadU(kFloats, in + v * kLanes),
                            hn::LoadU(kFloats, weights + v * kLanes));
    }
  }
  float* const out = block.out + pixel * channels + c;
  PTERON_UNROLL for (int v = 0; v < kReachVectors; ++v)
      hn::StoreU(Finished<kCombine>(results[v], weighting), kFloats, out + v * kLanes);
}

// The pixels share as many channels as keep their windows in cache. The last overlap those before.
template <Combine kCombine>
HWY_INLINE void CombineReaches(const WindowBlock& block, const Weighting& weighting) {
  constexpr int64_t kAtOnce = kReachVectors * kLanes;
  constexpr int64_t kFloatsOfWindow = 3072;
  const int64_t shared = std::max<int64_t>(kFloatsOfWindow / block.taps / kAtOnce, 1) * kAtOnce;
  for (int64_t first = 0; first < block.channels; first += shared) {
    for (int64_t pixel = 0; pixel < block.pixels; ++pixel) {
      for (int64_t c = first; c < std::min(first + shared, block.channels); c += kAtOnce)
        CombineReach<kCombine>(block, weighting, pixel, std::min(c, block.channels - kAtOnce));
    }
  }
}

// The last pixels overlap those before, as do the last channels if they can fill a vector.
template <Combine kCombine>
HWY_NOINLINE void CombineJoined(const WindowBlock block, const Weighting weighting) {
  constexpr int kAtOnce = WindowBlock::kFewestJoined;
  const int64_t width = block.joined * block.channels;
  const int64_t last = block.pixels * block.channels - kAtOnce * width;
  const int64_t step = block.dilation * block.channels;
  const auto combine = [&](int64_t first, int64_t c, int64_t lanes) PTERON_INLINED {
    Vec results[kAtOnce];
    PTERON_UNROLL for (Vec& result : results) result = StartOf<kCombine>(weighting, c, lanes);
    const float* const* line = block.row_table;
    for (int64_t tap = 0; tap < block.taps; tap += block.kernel_width, ++line) {
      for (int64_t i = 0; *line != nullptr && i < block.kernel_width; ++i) {
        const float* in = *line + first + c + i * step;
        const Vec weight = kCombine == Combine::kWeightedSum
                               ? LoadUpTo(weighting.weights + (tap + i) * width + c, lanes)
                               : Splat(0);
        PTERON_UNROLL for (int p = 0; p < kAtOnce; ++p, Advance(in, width)) results[p] =
            WithTap<kCombine>(results[p], LoadUpTo(in, lanes), weight);
      }
    }
    float* out = block.out + first + c;
    PTERON_UNROLL for (int p = 0; p < kAtOnce; ++p, Advance(out, width))
        StoreUpTo(Finished<kCombine>(results[p], weighting), out, lanes);
  };
  for (int64_t first = 0; first < last + kAtOnce * width; first += kAtOnce * width) {
    for (int64_t c = 0; c < width; c += kLanes) {
      if (kLanes <= WindowBlock::kNarrowestJoined || width >= kLanes) {
        combine(std::min(first, last), std::min(c, width - kLanes), kLanes);
      } else {
        combine(std::min(first, last), 0, width);
      }
    }
  }
}

// The copies tell the compiler that no store to the output changes them.
template <Combine kCombine>
HWY_INLINE void CombineBlock(const WindowBlock block, const Weighting weighting) {
  if (block.reaches != nullptr) return CombineReaches<kCombine>(block, weighting);
  if (block.joined > 0) return CombineJoined<kCombine>(block, weighting);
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

void SumBlock(const WindowBlock& block, float scale) {
  CombineBlock<Combine::kSum>(block, {.scale = scale});
}
void MaxBlock(const WindowBlock& block) { CombineBlock<Combine::kMax>(block, {}); }

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(WeightedSumBlock);
HWY_EXPORT(SumBlock);
HWY_EXPORT(MaxBlock);

void WindowWeightedSum(const WindowBlock& block, const float* weights, const float* bias,
                       Activation activation) {
  HWY_DYNAMIC_DISPATCH(WeightedSumBlock)(block, weights, bias, activation);
}

void WindowSum(const WindowBlock& block, float scale) {
  HWY_DYNAMIC_DISPATCH(SumBlock)(block, scale);
}
void WindowMax(const WindowBlock& block) { HWY_DYNAMIC_DISPATCH(MaxBlock)(block); }

}  // namespace pteron::kernels::simd
#endif
