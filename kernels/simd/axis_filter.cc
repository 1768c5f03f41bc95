#include "kernels/simd/targets.h"

#include <algorithm>

#include "kernels/simd/axis_filter.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/axis_filter.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

// Down the columns, a filter reads more lines at once than a CPU will follow.
constexpr int64_t kFetchedAhead = 64;

// Where positions lie a power of two apart, their cache lines compete for one set, and would be
// gone before AVX2 came back for their second halves.
constexpr int kVectors = kLanes == 8 || kLanes == 4 ? 2 : 1;
static_assert(kVectors * kLanes <= AxisFilter::kFewestChannels);

// Some channels of the outputs from `position` on. Each input is loaded once, and goes to all the
// outputs whose windows have it.
HWY_INLINE void FilterChannels(const AxisFilter& filter, const InlineClamp& clamp, int64_t position,
                               int64_t end, int64_t pixel, int64_t c) {
  constexpr int kAtOnce = AxisFilter::kAtOnce;
  const int64_t channels = filter.channels;
  const int64_t taps = filter.taps;
  const int64_t offset = pixel * channels + c;
  Vec sums[kAtOnce][kVectors];
  PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vec bias =
        filter.bias == nullptr ? Splat(0) : hn::LoadU(kFloats, filter.bias + c + v * kLanes);
    PTERON_UNROLL for (int p = 0; p < kAtOnce; ++p) sums[p][v] = bias;
  }
  int64_t source = position - filter.pad_before;
  const float* weights = filter.weights + c;  // of the tap that the next input is to output `first`
  const auto add_input = [&](int64_t first, int64_t last) PTERON_INLINED {
    const bool is_inside = static_cast<uint64_t>(source) < static_cast<uint64_t>(filter.length);
    const float* const from =
        is_inside ? filter.input + source * filter.pitch + offset : filter.zeros;
    source += filter.dilation;
    __builtin_prefetch(from + kFetchedAhead, 0, 2);
    Vec x[kVectors];
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v) x[v] = hn::LoadU(kFloats, from + v * kLanes);
    const float* tap = weights;
    PTERON_UNROLL for (int p = 0; p < kAtOnce; ++p) {
      if (p < first || p > last) continue;
      PTERON_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] =
          hn::MulAdd(x[v], hn::LoadU(kFloats, tap + v * kLanes), sums[p][v]);
      if (p < last) Advance(tap, -channels);
    }
  };
  if (taps >= kAtOnce) {
    PTERON_UNROLL for (int last = 0; last < kAtOnce - 1; ++last, Advance(weights, channels))
        add_input(0, last);
    for (int64_t tap = kAtOnce - 1; tap < taps; ++tap, weights += channels)
      add_input(0, kAtOnce - 1);
    weights -= channels;
    PTERON_UNROLL for (int first = 1; first < kAtOnce; ++first) add_input(first, kAtOnce - 1);
  } else {
    PTERON_UNROLL for (int step = 0; step < 2 * (kAtOnce - 1); ++step) {
      if (step + 1 - taps == kAtOnce) break;
      add_input(step + 1 - taps, std::min(step, kAtOnce - 1));
      if (step + 1 < taps) weights += channels;
    }
  }
  PTERON_UNROLL for (int p = 0; p < kAtOnce; ++p, position += filter.dilation) {
    if (position >= end) break;
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v)
        hn::StoreU(ClampTo(sums[p][v], Splat(clamp.low), Splat(clamp.high)), kFloats,
                   filter.out + position * filter.pitch + offset + v * kLanes);
  }
}

// The copy tells the compiler that no store to the output changes it.
void SlideAlongAxis(const AxisFilter filter, int64_t begin, int64_t end) {
  const InlineClamp clamp(filter.clamp);
  for (int64_t position = begin; position < std::min(begin + filter.dilation, end); ++position) {
    for (int64_t pixel = 0; pixel < filter.pixels; ++pixel) {
      // The last channels overlap their neighbours.
      for (int64_t c = 0; c < filter.channels; c += kVectors * kLanes) {
        FilterChannels(filter, clamp, position, end, pixel,
                       std::min(c, filter.channels - kVectors * kLanes));
      }
    }
  }
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(SlideAlongAxis);

void FilterAlongAxis(const AxisFilter& filter, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(SlideAlongAxis)(filter, begin, end);
}

}  // namespace pteron::kernels::simd
#endif
