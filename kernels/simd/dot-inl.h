// Dot products of small integers. Included once for each Highway target.
//
// Operands are vectors of 32-bit words, each of which holds four bytes or two int16. Sums wrap.
#if defined(PTERON_KERNELS_SIMD_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PTERON_KERNELS_SIMD_DOT_INL_H_
#undef PTERON_KERNELS_SIMD_DOT_INL_H_
#else
#define PTERON_KERNELS_SIMD_DOT_INL_H_
#endif

#include "kernels/simd/extensions.h"
#include "kernels/simd/vector-inl.h"

// PTERON_FOR_ACTIVE_DOT(F) is the instance of `template <Dot> F` for the instruction set in use.
#undef PTERON_FOR_ACTIVE_DOT
#undef PTERON_X86_VECTORS
#undef PTERON_ARM_VECTORS
#define PTERON_X86_VECTORS (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)
#define PTERON_ARM_VECTORS \
  (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)
#if PTERON_X86_VECTORS
#define PTERON_FOR_ACTIVE_DOT(F) \
  (ActiveExtensions().dot == Dot::kVnni ? F<Dot::kVnni> : F<Dot::kNone>)
#elif PTERON_ARM_VECTORS
#define PTERON_FOR_ACTIVE_DOT(F)         \
  (ActiveExtensions().dot == Dot::kUsdot \
       ? F<Dot::kUsdot>                  \
       : (ActiveExtensions().dot == Dot::kSdot ? F<Dot::kSdot> : F<Dot::kNone>))
#else
#define PTERON_FOR_ACTIVE_DOT(F) (F<Dot::kNone>)  // NOLINT(bugprone-macro-parentheses)
#endif

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

using Words = hn::RebindToSigned<Floats>;
using WordVec = hn::Vec<Words>;
inline constexpr Words kWords;

HWY_INLINE WordVec SplatWord(int32_t word) { return hn::Set(kWords, word); }

// The memory may be of any type and alignment.
HWY_INLINE WordVec BroadcastWord(const void* from) {
  int32_t word;
  std::memcpy(&word, from, sizeof(word));
  return SplatWord(word);
}
HWY_INLINE WordVec LoadWords(const void* from) {
#if HWY_TARGET == HWY_SCALAR
  return BroadcastWord(from);
#else
  return hn::BitCast(
      kWords, hn::LoadU(hn::Repartition<uint8_t, Words>(), static_cast<const uint8_t*>(from)));
#endif
}
HWY_INLINE void StoreWords(WordVec words, void* to) {
#if HWY_TARGET == HWY_SCALAR
  std::memcpy(to, &words.raw, sizeof(words.raw));
#else
  const hn::Repartition<uint8_t, Words> bytes;
  hn::StoreU(hn::BitCast(bytes, words), bytes, static_cast<uint8_t*>(to));
#endif
}

// Bytes 0 and 2 of each word, or 1 and 3, as two int16.
HWY_INLINE WordVec EvenUnsigned(WordVec bytes) { return hn::And(bytes, SplatWord(0x00ff00ff)); }
#if HWY_TARGET == HWY_SCALAR
HWY_INLINE WordVec OddUnsigned(WordVec bytes) { return EvenUnsigned(hn::ShiftRight<8>(bytes)); }
HWY_INLINE WordVec EvenSigned(WordVec bytes) {
  const WordVec signs = hn::And(bytes, SplatWord(0x00800080));
  return hn::Or(EvenUnsigned(bytes), hn::Mul(signs, SplatWord(0x1fe)));
}
HWY_INLINE WordVec OddSigned(WordVec bytes) { return EvenSigned(hn::ShiftRight<8>(bytes)); }
#else
inline constexpr hn::Repartition<int16_t, Words> kHalfWords;
HWY_INLINE WordVec OddUnsigned(WordVec bytes) {
  return hn::BitCast(kWords,
                     hn::ShiftRight<8>(hn::BitCast(hn::Repartition<uint16_t, Words>(), bytes)));
}
HWY_INLINE WordVec OddSigned(WordVec bytes) {
  return hn::BitCast(kWords, hn::ShiftRight<8>(hn::BitCast(kHalfWords, bytes)));
}
HWY_INLINE WordVec EvenSigned(WordVec bytes) { return OddSigned(hn::ShiftLeft<8>(bytes)); }
#endif

// Adds to each sum the two products of a word's int16.
template <Dot kDot = Dot::kNone>
HWY_INLINE WordVec DotPairs(WordVec sums, WordVec a, WordVec b) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kDot == Dot::kNone) return hn::Add(sums, WordVec{_mm512_madd_epi16(a.raw, b.raw)});
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kDot == Dot::kNone) return hn::Add(sums, WordVec{_mm256_madd_epi16(a.raw, b.raw)});
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
  return sums;
#elif HWY_TARGET == HWY_SSE4
  return hn::Add(sums, WordVec{_mm_madd_epi16(a.raw, b.raw)});
#elif HWY_TARGET == HWY_WASM
  return hn::Add(sums, WordVec{wasm_i32x4_dot_i16x8(a.raw, b.raw)});
#elif PTERON_ARM_VECTORS
  const int16x8_t x = vreinterpretq_s16_s32(a.raw);
  const int16x8_t y = vreinterpretq_s16_s32(b.raw);
  return hn::Add(
      sums, WordVec(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y))));
#else
  const WordVec low =
      hn::Mul(hn::ShiftRight<16>(hn::ShiftLeft<16>(a)), hn::ShiftRight<16>(hn::ShiftLeft<16>(b)));
  return hn::Add(sums, hn::Add(low, hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b))));
#endif
}

// What DotQuads takes from each unsigned byte, where the instruction wants both sides signed.
template <Dot kDot>
inline constexpr int32_t kDotOffset = PTERON_ARM_VECTORS&& kDot != Dot::kUsdot ? 128 : 0;

// Adds to each sum the four products (unsigned byte - kDotOffset) * signed byte, exactly. x86's
// vpmaddubsw would saturate.
template <Dot kDot>
HWY_INLINE WordVec DotQuads(WordVec sums, WordVec unsigned_bytes, WordVec signed_bytes) {
  const WordVec a = hn::Xor(unsigned_bytes, SplatWord(kDotOffset<kDot> == 0 ? 0 : ~0x7f7f7f7f));
  const WordVec b = signed_bytes;
#if PTERON_ARM_VECTORS
  if constexpr (kDot == Dot::kUsdot) {
    asm(PTERON_ARM_EXTENSION("i8mm") "usdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw)
        : "w"(a.raw), "w"(b.raw));
  } else if constexpr (kDot == Dot::kSdot) {
    asm(PTERON_ARM_EXTENSION("dotprod") "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw)
        : "w"(a.raw), "w"(b.raw));
  } else {
    const int8x16_t x = vreinterpretq_s8_s32(a.raw);
    const int8x16_t y = vreinterpretq_s8_s32(b.raw);
    sums = hn::Add(sums, WordVec(vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y))),
                                            vpaddlq_s16(vmull_high_s8(x, y)))));
  }
#else
  if constexpr (kDot == Dot::kNone) {
    sums = DotPairs(DotPairs(sums, EvenUnsigned(a), EvenSigned(b)), OddUnsigned(a), OddSigned(b));
  } else {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#endif
  }
#endif
  return sums;
}

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
