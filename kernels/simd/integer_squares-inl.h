// A register tile with Arm's usmmla, the form of smmla whose left side is unsigned. It multiplies
// two rows by two columns over eight of depth, which is twice the work of a dot product. Zipping
// two lines of weights gives it its operands, so the file needs no order of its own:
//
//     line k       a b c d        a a' b b'    rows r, s    ra rb sa sb
//     line k + 1   a'b'c'd'       c c' d d'                 rc rd sc sd
//
// Included once for each Highway target.
#if defined(PTERON_KERNELS_SIMD_INTEGER_SQUARES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PTERON_KERNELS_SIMD_INTEGER_SQUARES_INL_H_
#undef PTERON_KERNELS_SIMD_INTEGER_SQUARES_INL_H_
#else
#define PTERON_KERNELS_SIMD_INTEGER_SQUARES_INL_H_
#endif

#include "kernels/simd/dot-inl.h"
#include "kernels/simd/integer_gemm.h"

#if PTERON_ARM_VECTORS

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

HWY_INLINE WordVec LowerHalves(WordVec a, WordVec b) {
  return WordVec(vcombine_s32(vget_low_s32(a.raw), vget_low_s32(b.raw)));
}
HWY_INLINE WordVec UpperHalves(WordVec a, WordVec b) {
  return WordVec(vcombine_s32(vget_high_s32(a.raw), vget_high_s32(b.raw)));
}

// Adds the products of kLines lines of a panel, 1 or 2, and the rows' bytes from `k` on.
template <int kLines, int kPairs>
HWY_INLINE void AddSquares(const uint8_t* const (&rows)[kPairs][2], int64_t k,
                           const std::byte* weights, WordVec (&squares)[kPairs][8]) {
  WordVec left[kPairs];
  PTERON_UNROLL for (int p = 0; p < kPairs; ++p) {
    if constexpr (kLines == 2) {
      left[p] = WordVec(
          vreinterpretq_s32_u8(vcombine_u8(vld1_u8(rows[p][0] + k), vld1_u8(rows[p][1] + k))));
    } else {
      left[p] = LowerHalves(BroadcastWord(rows[p][0] + k), BroadcastWord(rows[p][1] + k));
    }
  }
  PTERON_UNROLL for (int v = 0; v < 4; ++v) {
    const WordVec first = LoadWords(weights + v * 16);
    const WordVec second = kLines == 2 ? LoadWords(weights + kLineBytes + v * 16) : SplatWord(0);
    const int32x4_t right[] = {vzip1q_s32(first.raw, second.raw),
                               vzip2q_s32(first.raw, second.raw)};
    PTERON_UNROLL for (int i = 0; i < 2 * kPairs; ++i) {
      asm(PTERON_ARM_EXTENSION("i8mm") "usmmla %0.4s, %1.16b, %2.16b"
          : "+w"(squares[i / 2][2 * v + i % 2].raw)
          : "w"(left[i / 2].raw), "w"(right[i % 2]));
    }
  }
}

// The sums of one panel, for the rows whose first runs are `runs`. An odd last row is taken twice.
template <int kRows>
HWY_INLINE void SumInSquares(const InputRows& input, const uint8_t* const* runs,
                             const std::byte* weights, WordVec (&sums)[kRows][4]) {
  constexpr int kPairs = (kRows + 1) / 2;
  WordVec squares[kPairs][8];
  PTERON_UNROLL for (int i = 0; i < 8 * kPairs; ++i) squares[i / 8][i % 8] = SplatWord(0);
  const int64_t length = input.segment_length;
  for (int64_t segment = 0; segment < input.segments; ++segment, runs += input.table_stride) {
    const uint8_t* rows[kPairs][2];
    PTERON_UNROLL for (int r = 0; r < 2 * kPairs; ++r) rows[r / 2][r % 2] =
        runs[std::min(r, kRows - 1)];
    int64_t k = 0;
    for (; k + 4 < length; k += 8, weights += 2 * kLineBytes)
      AddSquares<2>(rows, k, weights, squares);
    if (k < length) {
      AddSquares<1>(rows, k, weights, squares);
      weights += kLineBytes;
    }
  }
  PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
    PTERON_UNROLL for (int v = 0; v < 4; ++v) {
      const WordVec a = squares[r / 2][2 * v];
      const WordVec b = squares[r / 2][2 * v + 1];
      sums[r][v] = r % 2 == 0 ? LowerHalves(a, b) : UpperHalves(a, b);
    }
  }
}

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // PTERON_ARM_VECTORS

#endif
