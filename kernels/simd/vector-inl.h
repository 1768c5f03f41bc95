// Vector helpers and elementary functions. Included once for each Highway target.
#if defined(PTERON_KERNELS_SIMD_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PTERON_KERNELS_SIMD_VECTOR_INL_H_
#undef PTERON_KERNELS_SIMD_VECTOR_INL_H_
#else
#define PTERON_KERNELS_SIMD_VECTOR_INL_H_
#endif

#include <hwy/highway.h>

#include <cstring>

#include "kernels/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

#if HWY_ARCH_ARM_V7 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
// These hide Highway's own, which 32-bit NEON can only estimate.
namespace hn {
using namespace hwy::HWY_NAMESPACE;

HWY_INLINE Vec128<float> Div(Vec128<float> a, Vec128<float> b) {
  PTERON_UNROLL for (int i = 0; i < 4; ++i) a.raw[i] /= b.raw[i];
  return a;
}
HWY_INLINE Vec128<float> Sqrt(Vec128<float> x) {
  PTERON_UNROLL for (int i = 0; i < 4; ++i) x.raw[i] = __builtin_sqrtf(x.raw[i]);
  return x;
}
}  // namespace hn
#else
namespace hn = hwy::HWY_NAMESPACE;
#endif

using Floats = hn::CappedTag<float, kPanelWidth>;
using Vec = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
// With 16 registers of four lanes, as SSE4 and 32-bit Arm have, two rows of a panel fill half.
inline constexpr bool kFewSums = kLanes == 4 && !HWY_ARCH_ARM_A64;

HWY_INLINE Vec Splat(float value) { return hn::Set(kFloats, value); }

HWY_INLINE float Total(Vec value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

// Highway promises masked access only from AVX-512 on, but AVX2's does not fault either, and is far
// faster than a copy through the stack. A sanitizer can check only the copy.
#undef PTERON_MASKS_MEMORY
#if HWY_TARGET == HWY_AVX2 && !defined(PTERON_SANITIZED)
#define PTERON_MASKS_MEMORY 1
#else
#define PTERON_MASKS_MEMORY !HWY_MEM_OPS_MIGHT_FAULT
#endif

#if !PTERON_MASKS_MEMORY
// Inlined at every edge of every tile, these would be a good part of the library's size.
HWY_NOINLINE inline Vec LoadPart(const float* from, int64_t count) {
  float lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof(float));
  return hn::LoadU(kFloats, lanes);
}

HWY_NOINLINE inline void StorePart(Vec value, float* to, int64_t count) {
  float lanes[kLanes];
  hn::StoreU(value, kFloats, lanes);
  std::memcpy(to, lanes, count * sizeof(float));
}
#endif

// The first `count` lanes; the rest are zero. A count below 0 or above kLanes is cut to fit.
HWY_INLINE Vec LoadUpTo(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::LoadU(kFloats, from);
  if (count <= 0) return hn::Zero(kFloats);
#if !PTERON_MASKS_MEMORY
  return LoadPart(from, count);
#else
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#endif
}

HWY_INLINE void StoreUpTo(Vec value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(value, kFloats, to);
  if (count <= 0) return;
#if !PTERON_MASKS_MEMORY
  StorePart(value, to, count);
#elif HWY_TARGET == HWY_AVX2
  // Up to Zen 3, a masked store takes as long as twenty plain ones.
  __m128 part = _mm256_castps256_ps128(value.raw);
  if ((count & 4) != 0) {
    _mm_storeu_ps(to, part);
    part = _mm256_extractf128_ps(value.raw, 1);
  }
  if ((count & 2) != 0) {
    _mm_storeu_si64(to + (count & 4), _mm_castps_si128(part));
    part = _mm_movehl_ps(part, part);
  }
  if ((count & 1) != 0) _mm_store_ss(to + count - 1, part);
#else
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
#endif
}

// Moves on to the next row. Hiding the sum stops the compiler from working out every row's address
// ahead, which would take more registers than there are.
template <typename T>
HWY_INLINE void Advance(T*& pointer, int64_t stride) {
  pointer += stride;
  asm("" : "+r"(pointer));
}

// Gets the cache line of a result ahead of its use, and spoils the result. A prefetch will not do:
// it leaves a line that another core has read shared, and the real stores then wait for that core.
HWY_INLINE void ClaimLine(float* result) { *static_cast<volatile float*>(result) = 0; }

// Calls body(offset, lanes) for each vector of an array, the last of which may be short.
template <typename Body>
HWY_INLINE void ForVectors(int64_t count, Body body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, kLanes);
  if (i < count) body(i, count - i);
}

// In all three, NaN stays NaN.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// These instructions give their second operand if either is NaN.
HWY_INLINE Vec AtLeast(Vec x, Vec low) { return hn::Max(low, x); }
HWY_INLINE Vec AtMost(Vec x, Vec high) { return hn::Min(high, x); }
#else
HWY_INLINE Vec AtLeast(Vec x, Vec low) { return hn::IfThenElse(hn::Lt(x, low), low, x); }
HWY_INLINE Vec AtMost(Vec x, Vec high) { return hn::IfThenElse(hn::Gt(x, high), high, x); }
#endif
HWY_INLINE Vec ClampTo(Vec x, Vec low, Vec high) { return AtMost(AtLeast(x, low), high); }

// The coefficients start with the highest power.
template <typename... Rest>
HWY_INLINE Vec Polynomial(Vec x, float first, Rest... rest) {
  Vec sum = Splat(first);
  ((sum = hn::MulAdd(sum, x, Splat(rest))), ...);
  return sum;
}

// The polynomials below are minimax fits. Their errors are under 1.5e-7, before rounding.

// For a whole number n in [-126, 127].
HWY_INLINE Vec PowerOfTwo(Vec n) {
  // The sum has the biased exponent in its lowest bits.
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats>(), hn::Add(n, Splat(0x1p23F + 127)));
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(bits));
}

// For |x| < 2^22.
HWY_INLINE Vec RoundToWhole(Vec x) {
  return hn::Sub(hn::Add(x, Splat(0x1.8p23F)), Splat(0x1.8p23F));
}

// exp(x) / 2^n, for the whole n that is nearest to x / log(2).
HWY_INLINE Vec ExpOfRest(Vec x, Vec n) {
  const Vec r = hn::NegMulAdd(n, Splat(1.428606820e-6F), hn::NegMulAdd(n, Splat(0x1.62e4p-1F), x));
  return Polynomial(r, 1.381457177e-3F, 8.368717914e-3F, 4.166838848e-2F, 1.666652062e-1F,
                    4.999999345e-1F, 1.0F, 1.0F);
}

// exp(x) is the result times 2^n.
HWY_INLINE Vec ExpFraction(Vec x, Vec& n) {
  n = RoundToWhole(hn::Mul(x, Splat(1.442695041F)));
  return ExpOfRest(x, n);
}

HWY_INLINE Vec Exp(Vec x) {
  Vec n;
  const Vec fraction = ExpFraction(ClampTo(x, Splat(-104), Splat(89)), n);
  // In two steps, to reach both infinity and the subnormals.
  const Vec half = RoundToWhole(hn::Mul(n, Splat(0.5F)));
  return hn::Mul(hn::Mul(fraction, PowerOfTwo(half)), PowerOfTwo(hn::Sub(n, half)));
}

// For x <= 0. Gives 0 below e^-80, since subnormals are slow on many CPUs.
HWY_INLINE Vec ExpOfNegative(Vec x) {
  const auto vanishes = hn::Lt(x, Splat(-80));
  Vec n;
  const Vec fraction = ExpFraction(hn::IfThenZeroElse(vanishes, x), n);
  return hn::IfThenZeroElse(vanishes, hn::Mul(fraction, PowerOfTwo(n)));
}

// 2^x is 2^fraction * scale, for x in [-126, 128]. At 128 the scale is infinite.
struct SplitPower {
  HWY_INLINE explicit SplitPower(Vec x) {
    // In this sum, the lowest bits are the biased exponent.
    const Vec shift = Splat(0x1.8p23F + 127);
    const Vec shifted = hn::Add(x, shift);
    fraction = hn::Sub(x, hn::Sub(shifted, shift));
    scale = hn::BitCast(kFloats,
                        hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)));
  }

  // To 1e-7, in the fewest steps.
  HWY_INLINE Vec OfFraction() const {
    return Polynomial(fraction, 1.326473874e-3F, 9.671516672e-3F, 5.550733753e-2F, 2.402224202e-1F,
                      6.931469776e-1F, 1.0F);
  }

  Vec fraction;  // from -1/2 to 1/2
  Vec scale;
};

// Where two NaNs meet, the compiler's order of operands picks one, and that order differs between
// the copies of a loop. So the activations never let a NaN meet itself with the other sign.

// Gives 0 below e^-80.
HWY_INLINE Vec Sigmoid(Vec x) {
  // In this sum, the lowest bits are the biased exponent.
  const Vec shift = Splat(0x1.8p23F + 127);
  const Vec cut = ClampTo(hn::Sub(Splat(0), x), Splat(-80), Splat(80));
  const Vec shifted = hn::MulAdd(cut, Splat(1.442695041F), shift);
  const Vec scale =
      hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)));
  const Vec bottom = hn::MulAdd(ExpOfRest(cut, hn::Sub(shifted, shift)), scale, Splat(1));
  return hn::IfThenZeroElse(hn::Lt(x, Splat(-80)), hn::Div(Splat(1), bottom));
}

// x / (1 + 2^power). Far below zero, the rounding of the power shows in the result's last digits.
HWY_INLINE Vec Damped(Vec x, Vec power) {
  const SplitPower split(ClampTo(power, Splat(-64), Splat(128)));
  return hn::Div(x, hn::MulAdd(split.OfFraction(), split.scale, Splat(1)));
}

HWY_INLINE Vec Silu(Vec x) { return Damped(x, hn::Mul(x, Splat(-1.442695041F))); }

// 2^x - 1, which keeps its digits near zero. For x in [-126, 127].
HWY_INLINE Vec PowerLessOne(Vec x) {
  const SplitPower split(x);
  const Vec slope = Polynomial(split.fraction, 1.539647013e-4F, 1.338664842e-3F, 9.618252140e-3F,
                               5.550369905e-2F, 2.402264981e-1F, 6.931471806e-1F);
  return hn::MulAdd(hn::Mul(split.scale, split.fraction), slope, hn::Sub(split.scale, Splat(1)));
}

// It is m / (m + 2) for m = exp(2x) - 1.
HWY_INLINE Vec Tanh(Vec x) {
  const Vec m = PowerLessOne(AtMost(hn::Mul(hn::Abs(x), Splat(2.885390082F)), Splat(32)));
  return hn::CopySignToAbs(hn::Div(m, hn::Add(m, Splat(2))), x);
}

// For a >= 0. Beyond the fit the exponent keeps falling, so the result goes on to 0.
HWY_INLINE Vec Erfc(Vec a) {
  const Vec cut = hn::Min(a, Splat(4.2F));
  return ExpOfNegative(hn::Mul(
      a, Polynomial(cut, -7.975896808e-6F, 1.001353680e-4F, -3.093915573e-4F, -1.777036642e-3F,
                    2.069551684e-2F, -1.034246856e-1F, -6.364948929e-1F, -1.128386926F)));
}

HWY_INLINE Vec Erf(Vec x) {
  const Vec a = hn::Abs(x);
  const Vec near_zero = hn::Mul(a, Polynomial(hn::Mul(a, a), 4.158774695e-3F, -2.636019757e-2F,
                                              1.127373389e-1F, -3.761192947e-1F, 1.128379086F));
  const Vec far = hn::Sub(Splat(1), Erfc(a));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(a, Splat(0.75F)), near_zero, far), x);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Vec GeluTanh(Vec x) {
  return Damped(x, hn::Mul(x, Polynomial(hn::Mul(x, x), -0.102943240F, -2.302208198F)));
}

// The part of an activation that register tiles apply themselves, and whether any is left.
struct InlineClamp {
  explicit InlineClamp(Activation activation)
      : needs_pass(activation.kind != Activation::Kind::kNone &&
                   activation.kind != Activation::Kind::kClamp) {
    if (activation.kind != Activation::Kind::kClamp) return;
    low = activation.alpha;
    high = activation.beta;
  }

  float low = -Activation::kInfinity;
  float high = Activation::kInfinity;
  bool needs_pass;
};

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
