#include "kernels/simd/targets.h"

#include "kernels/simd/resample.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/resample.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

void ResampleScalars(const ResampleLine line) {
  for (int64_t i = 0; i < line.count; ++i) {
    const auto [first, taps] = line.taps[i];
    const float* const weights = line.weights + i * line.room;
    float sum = taps > 0 ? line.in[first] * weights[0] : line.extrapolation;
    _Pragma("GCC unroll 1") for (int64_t tap = 1; tap < taps; ++tap) {
      sum += line.in[first + tap] * weights[tap];
      asm("" : "+r"(tap));  // too short a loop to vectorise
    }
    line.out[i] = sum;
  }
}

void ResampleVectors(const ResampleLine line) {
  const int64_t inner = line.inner;
  for (int64_t i = 0; i < line.count; ++i) {
    const int64_t taps = line.taps[i].count;
    const float* const in = line.in + line.taps[i].first * inner;
    const float* const weights = line.weights + i * line.room;
    float* const out = line.out + i * inner;
    ForVectors(inner, [=](int64_t c, int64_t lanes) PTERON_INLINED {
      Vec sum = taps > 0 ? hn::Mul(LoadUpTo(in + c, lanes), Splat(weights[0]))
                         : Splat(line.extrapolation);
      for (int64_t tap = 1; tap < taps; ++tap)
        sum = hn::Add(sum, hn::Mul(LoadUpTo(in + tap * inner + c, lanes), Splat(weights[tap])));
      StoreUpTo(sum, out + c, lanes);
    });
  }
}

void ResampleAny(const ResampleLine& line) {
  line.inner == 1 ? ResampleScalars(line) : ResampleVectors(line);
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(ResampleAny);

void Resample(const ResampleLine& line) { HWY_DYNAMIC_DISPATCH(ResampleAny)(line); }

}  // namespace pteron::kernels::simd
#endif
