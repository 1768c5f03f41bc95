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

// One vector of channels, for the outputs from `position` on. Their inputs slide through registers.
HWY_INLINE void SlideVector(const AxisFilter& filter, const InlineClamp& clamp, int64_t position,
                            int64_t end, int64_t pixel, int64_t c) {
  constexpr int kAtOnce = AxisFilter::kAtOnce;
  const int64_t channels = filter.channels;
  const int64_t offset = pixel * channels + c;
  int64_t source = position - filter.pad_before;
  const auto next = [&]() PTERON_INLINED {
    const bool is_inside = static_cast<uint64_t>(source) < static_cast<uint64_t>(filter.length);
    const float* const from =
        is_inside ? filter.input + source * filter.pitch + offset : filter.zeros;
    source += filter.dilation;
    __builtin_prefetch(from + kFetchedAhead, 0, 2);
    return hn::LoadU(kFloats, from);
  };
  const Vec bias = filter.bias == nullptr ? Splat(0) : hn::LoadU(kFloats, filter.bias + c);
  Vec sums[kAtOnce];
  Vec window[kAtOnce];
  PTERON_UNROLL for (int p = 0; p < kAtOnce; ++p) {
    sums[p] = bias;
    window[p] = p == 0 ? bias : next();
  }
  for (int64_t tap = 0; tap < filter.taps; ++tap) {
    const Vec weight = hn::LoadU(kFloats, filter.weights + tap * channels + c);
    PTERON_UNROLL for (int p = 0; p < kAtOnce; ++p) {
      window[p] = p + 1 < kAtOnce ? window[p + 1] : next();
      sums[p] = hn::MulAdd(window[p], weight, sums[p]);
    }
  }
  PTERON_UNROLL for (int p = 0; p < kAtOnce; ++p, position += filter.dilation) {
    if (position >= end) break;
    hn::StoreU(ClampTo(sums[p], Splat(clamp.low), Splat(clamp.high)), kFloats,
               filter.out + position * filter.pitch + offset);
  }
}

// The copy tells the compiler that no store to the output changes it.
void SlideAlongAxis(const AxisFilter filter, int64_t begin, int64_t end) {
  const InlineClamp clamp(filter.clamp);
  for (int64_t position = begin; position < std::min(begin + filter.dilation, end); ++position) {
    for (int64_t pixel = 0; pixel < filter.pixels; ++pixel) {
      // The last vector overlaps its neighbour.
      for (int64_t c = 0; c < filter.channels; c += kLanes)
        SlideVector(filter, clamp, position, end, pixel, std::min(c, filter.channels - kLanes));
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
