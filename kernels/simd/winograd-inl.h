// What the steps of Winograd's method share. Included once for each Highway target.
#if defined(PTERON_KERNELS_SIMD_WINOGRAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PTERON_KERNELS_SIMD_WINOGRAD_INL_H_
#undef PTERON_KERNELS_SIMD_WINOGRAD_INL_H_
#else
#define PTERON_KERNELS_SIMD_WINOGRAD_INL_H_
#endif

#include <algorithm>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

// The polynomials are evaluated at 0, +-a, +-b and infinity. These points round several times less
// than 1 and 2 do.
inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;

inline constexpr int64_t kStrip = std::max(kPanelWidth, 2 * kLanes);

// From the sums of one position to those of the next. The extra tile keeps them out of each other's
// cache sets.
constexpr int64_t SumsStride(int64_t tiles) { return (tiles + 1) * kStrip; }

HWY_INLINE Vec Plus(Vec sum, float factor, Vec x) { return hn::MulAdd(Splat(factor), x, sum); }
HWY_INLINE Vec Minus(Vec sum, float factor, Vec x) { return hn::NegMulAdd(Splat(factor), x, sum); }

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
