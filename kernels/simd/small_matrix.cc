// Widening small weights: into a panel in cache, or into registers for a product of a few rows.
#include "kernels/simd/targets.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/small_matrix.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/small_matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

// A panel is a run of lines, in which each row has kRowBytes for kSteps of the depth. Load takes
// those of kLanes rows, and Element gives one step of them.
struct Float16Lines {
  static constexpr int kSteps = 1;
  static constexpr int64_t kRowBytes = 2;
  static constexpr bool kHasScales = false;
  static constexpr bool kHasZeroPoints = false;

  static HWY_INLINE WordVec Load(const std::byte* from) {
    return hn::BitCast(kWords, LoadFloat16(from));
  }
  template <int kStep>
  static HWY_INLINE Vec Element(WordVec words) {
    return hn::BitCast(kFloats, words);
  }
};

struct BFloat16Lines {
  static constexpr int kSteps = 2;
  static constexpr int64_t kRowBytes = 4;
  static constexpr bool kHasScales = false;
  static constexpr bool kHasZeroPoints = false;

  static HWY_INLINE WordVec Load(const std::byte* from) { return LoadWords(from); }
  template <int kStep>
  static HWY_INLINE Vec Element(WordVec words) {
    return kStep == 0 ? LowBFloat16(words) : HighBFloat16(words);
  }
};

template <int kElementBits, bool kWithZeroPoints>
struct IntegerLines {
  static constexpr int kBits = kElementBits;
  static constexpr int kSteps = 32 / kBits;
  static constexpr int64_t kRowBytes = 4;
  static constexpr bool kHasScales = true;
  static constexpr bool kHasZeroPoints = kWithZeroPoints;

  static HWY_INLINE WordVec Load(const std::byte* from) {
    return hn::Xor(LoadWords(from), SplatBits(kBits == 4 ? 0x88888888 : 0));
  }
  template <int kStep>
  static HWY_INLINE Vec Element(WordVec words) {
    constexpr int kLowest = kBits == 4 ? kStep % 4 * 8 + kStep / 4 * 4 : kStep * kBits;
    return hn::ConvertTo(kFloats,
                         hn::ShiftRight<32 - kBits>(hn::ShiftLeft<32 - kBits - kLowest>(words)));
  }
};

// Calls visit(step) for those of a line, as constants.
template <typename Lines, int kStep = 0, typename Visitor>
HWY_INLINE void ForSteps(Visitor visit) {
  visit(std::integral_constant<int, kStep>());
  if constexpr (kStep + 1 < Lines::kSteps) ForSteps<Lines, kStep + 1>(visit);
}

// Calls visit(the matrix's kind of lines).
template <typename Visitor>
HWY_INLINE void WithLinesOf(const SmallMatrix& matrix, Visitor visit) {
  if (!matrix.integers) return matrix.is_bfloat16 ? visit(BFloat16Lines()) : visit(Float16Lines());
  if (matrix.bits == 16) return visit(IntegerLines<16, true>());
  // For x86 before AVX2, subtracting zeros is not worth a second copy of the loops.
  if constexpr (!HWY_ARCH_X86 || kLanes >= 8) {
    if (!matrix.integers->format.has_zero_points)
      return matrix.bits == 8 ? visit(IntegerLines<8, false>()) : visit(IntegerLines<4, false>());
  }
  return matrix.bits == 8 ? visit(IntegerLines<8, true>()) : visit(IntegerLines<4, true>());
}

// Of kLanes rows from `row` on.
template <typename Lines>
struct Rows {
  Rows() = default;
  HWY_INLINE Rows(const SmallMatrix& matrix, int64_t row)
      : lines(matrix.ElementsAt(row / kPanelWidth) + row % kPanelWidth * Lines::kRowBytes),
        first_group(Lines::kHasScales ? FirstGroupOf(*matrix.integers, row) : 0) {}

  HWY_INLINE Vec Scales(const SmallMatrix& matrix, int64_t group) const {
    if constexpr (!Lines::kHasScales) return Splat(1);
    return LoadScales(matrix.integers->format, matrix.data, first_group + group * kPanelWidth);
  }
  HWY_INLINE Vec ZeroPoints(const SmallMatrix& matrix, int64_t group) const {
    if constexpr (Lines::kHasZeroPoints) {
      if (matrix.integers->format.has_zero_points) {
        return LoadZeroPoints<Lines::kBits>(matrix.data + matrix.integers->zero_points_at,
                                            first_group + group * kPanelWidth);
      }
    }
    return Splat(0);
  }
  // The line that starts at step k.
  HWY_INLINE WordVec Load(int64_t k) const {
    return Lines::Load(lines + k * (Lines::kRowBytes * kPanelWidth / Lines::kSteps));
  }
  template <int kStep>
  static HWY_INLINE Vec Unscaled(WordVec words, Vec zero_points) {
    const Vec element = Lines::template Element<kStep>(words);
    return Lines::kHasZeroPoints ? hn::Sub(element, zero_points) : element;
  }

  const std::byte* lines = nullptr;
  int64_t first_group = 0;
};

// 0 if a row is one group.
int64_t GroupSizeOf(const SmallMatrix& matrix) {
  return matrix.integers ? matrix.integers->format.group : 0;
}

// From step `first` to `end`, both at the start of a line.
template <typename Lines>
HWY_NOINLINE void WidenLines(const SmallMatrix& matrix, int64_t panel, int64_t first, int64_t end,
                             float* HWY_RESTRICT out) {
  const int64_t size = GroupSizeOf(matrix);
  for (int64_t group = size == 0 ? 0 : first / size; first < end; ++group) {
    const int64_t stop = size == 0 ? end : std::min(end, (group + 1) * size);
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      const Rows<Lines> rows(matrix, panel * kPanelWidth + lane);
      const Vec scales = rows.Scales(matrix, group);
      const Vec zero_points = rows.ZeroPoints(matrix, group);
      float* to = out + lane;
      _Pragma("GCC unroll 2") for (int64_t k = first; k < stop; k += Lines::kSteps) {
        const WordVec words = rows.Load(k);
        ForSteps<Lines>([&](auto step) PTERON_INLINED {
          const Vec weights = Rows<Lines>::template Unscaled<step>(words, zero_points);
          hn::StoreU(Lines::kHasScales ? hn::Mul(weights, scales) : weights, kFloats, to);
          to += kPanelWidth;
        });
      }
    }
    out += (stop - first) * kPanelWidth;
    first = stop;
  }
}

template <typename Lines>
void WidenSteps(const SmallMatrix& matrix, int64_t panel, int64_t first, int64_t end, float* out) {
  constexpr int64_t kSteps = Lines::kSteps;
  for (int64_t steps = 0; first < end; first += steps, out += steps * kPanelWidth) {
    const int64_t skipped = first % kSteps;
    if (skipped == 0 && end - first >= kSteps) {
      steps = (end - first) / kSteps * kSteps;
      WidenLines<Lines>(matrix, panel, first, first + steps, out);
    } else {
      float line[kSteps * kPanelWidth];
      steps = std::min(kSteps - skipped, end - first);
      WidenLines<Lines>(matrix, panel, first - skipped, first - skipped + kSteps, line);
      std::copy_n(line + skipped * kPanelWidth, steps * kPanelWidth, out);
    }
  }
}

void Widen(const SmallMatrix& matrix, int64_t panel, int64_t first, int64_t steps, float* out) {
  WithLinesOf(matrix, [&]<typename Lines>(Lines) HWY_ATTR {
    WidenSteps<Lines>(matrix, panel, first, first + steps, out);
  });
}

constexpr int kMostRows = kLanes == 1 ? 1 : (kFewSums ? 2 : 4);
// Of a row without groups. Rounding error grows with the length of a sum.
constexpr int64_t kStepsPerSum = 256;
// Such a tile is fastest if it reads four panels at once, and leaves fetching them to the CPU.
template <typename Lines, int kRows>
constexpr bool kIsMemoryBound = kRows == 1 && !Lines::kHasScales;
// Enough to keep the multipliers busy, with registers to spare for decoding.
template <typename Lines, int kRows>
constexpr int kTileVectors = kLanes != 8 ? (kFewSums&& kRows > 1 ? 2 : 4)
                                         : (kIsMemoryBound<Lines, kRows> ? 8 : (kRows > 2 ? 2 : 4));

// Adds the steps that do not fill a line to the totals of some rows, and stores them.
template <typename Lines>
HWY_NOINLINE void FinishVector(const GemmBlock& block, const SmallMatrix& matrix, int64_t origin,
                               int64_t first_row, int64_t rows, int64_t column,
                               const float* totals) {
  if (column >= block.columns) return;
  const int64_t rest = block.segment_length % Lines::kSteps;
  const int64_t done = block.segment_length - rest;
  float weights[Lines::kSteps * kPanelWidth];
  if (rest != 0)
    WidenLines<Lines>(matrix, (origin + column) / kPanelWidth, done, done + Lines::kSteps, weights);
  for (int64_t row = first_row; row < first_row + rows; ++row, totals += kLanes) {
    Vec total = hn::LoadU(kFloats, totals);
    for (int64_t s = 0; s < rest; ++s) {
      total =
          hn::MulAdd(Splat(block.left[row * block.left_stride + done + s]),
                     hn::LoadU(kFloats, weights + s * kPanelWidth + column % kPanelWidth), total);
    }
    StoreSum(total, block, row, column);
  }
}

#define PTERON_FOR_V PTERON_UNROLL for (int v = 0; v < kVectors; ++v)
#define PTERON_FOR_R PTERON_UNROLL for (int r = 0; r < kRows; ++r)

// It fetches as many bytes as it reads, from the panels that follow its own.
template <typename Lines, int kRows>
HWY_NOINLINE void FewRowsTile(const GemmBlock& block, const SmallMatrix& matrix, int64_t origin,
                              int64_t row, int64_t column) {
  constexpr int kVectors = kTileVectors<Lines, kRows>;
  constexpr int kSteps = Lines::kSteps;
  constexpr int64_t kBytesFetched =
      kIsMemoryBound<Lines, kRows> ? 0 : kVectors * kLanes * Lines::kRowBytes;
  const int64_t depth = block.segment_length;
  const int64_t size = GroupSizeOf(matrix);
  const std::byte* ahead = matrix.ShareOf(origin + column + kVectors * kLanes);
  Rows<Lines> rows[kVectors];
  Vec totals[kRows][kVectors];
  PTERON_FOR_V {
    const int64_t own = ColumnOf(column, v, block.columns);
    rows[v] = Rows<Lines>(matrix, origin + own);
    PTERON_FOR_R totals[r][v] = BiasAt(block, own);
  }
  const float* left[kRows];
  PTERON_FOR_R left[r] = block.left + (row + r) * block.left_stride;

  for (int64_t k = 0, group = 0; k < depth; group += size != 0 ? 1 : 0) {
    const int64_t end = std::min(depth, k + (size != 0 ? size : kStepsPerSum));
    Vec zero_points[kVectors];
    Vec sums[kRows][kVectors];
    PTERON_FOR_V {
      zero_points[v] = rows[v].ZeroPoints(matrix, group);
      PTERON_FOR_R sums[r][v] = Splat(0);
    }
    for (; k + kSteps <= end; k += kSteps, ahead += kBytesFetched) {
      PTERON_UNROLL for (int64_t i = 0; i < kBytesFetched; i += kLineBytes)
          __builtin_prefetch(ahead + i, 0, 2);
      WordVec words[kVectors];
      PTERON_FOR_V words[v] = rows[v].Load(k);
      ForSteps<Lines>([&](auto step) PTERON_INLINED {
        PTERON_FOR_V {
          const Vec weights = Rows<Lines>::template Unscaled<step>(words[v], zero_points[v]);
          PTERON_FOR_R sums[r][v] = hn::MulAdd(Splat(left[r][k + step]), weights, sums[r][v]);
        }
      });
    }
    PTERON_FOR_V {
      const Vec scales = rows[v].Scales(matrix, group);
      PTERON_FOR_R totals[r][v] = hn::MulAdd(sums[r][v], scales, totals[r][v]);
    }
    if (k < end) break;
  }

  PTERON_FOR_V {
    float spilled[kRows * kLanes];
    PTERON_FOR_R hn::StoreU(totals[r][v], kFloats, spilled + r * kLanes);
    FinishVector<Lines>(block, matrix, origin, row, kRows, column + v * kLanes, spilled);
  }
}

#undef PTERON_FOR_V
#undef PTERON_FOR_R

// The tiles of `rows` rows, for the columns up to `end`.
template <typename Lines, int kRows = kMostRows>
void FewRowsTiles(const GemmBlock& block, const SmallMatrix& matrix, int64_t origin, int64_t row,
                  int64_t rows, int64_t column, int64_t end) {
  if constexpr (kRows > 1) {
    if (rows < kRows)
      return FewRowsTiles<Lines, kRows - 1>(block, matrix, origin, row, rows, column, end);
  }
  for (; column < end; column += kTileVectors<Lines, kRows> * kLanes)
    FewRowsTile<Lines, kRows>(block, matrix, origin, row, column);
}

void FewRows(const GemmBlock& block, const SmallMatrix& matrix, int64_t origin) {
  constexpr int64_t kStrip = 4 * kPanelWidth;
  const int64_t tiles = CeilDiv(block.rows, kMostRows);
  WithLinesOf(matrix, [&]<typename Lines>(Lines) HWY_ATTR {
    for (int64_t column = 0; column < block.columns; column += kStrip) {
      for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
        const int64_t rows = CeilDiv(block.rows - row, tiles - tile);
        FewRowsTiles<Lines>(block, matrix, origin, row, rows, column,
                            std::min(column + kStrip, block.columns));
        row += rows;
      }
    }
  });
  ActivateColumns(block, 0, block.columns);
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(Widen);
HWY_EXPORT(FewRows);

void WidenPanel(const SmallMatrix& matrix, int64_t panel, int64_t first, int64_t steps,
                float* out) {
  HWY_DYNAMIC_DISPATCH(Widen)(matrix, panel, first, steps, out);
}

void MultiplyFewRows(const GemmBlock& block, const SmallMatrix& matrix, int64_t column) {
  HWY_DYNAMIC_DISPATCH(FewRows)(block, matrix, column);
}

}  // namespace pteron::kernels::simd
#endif
